"""Selection of each patient's lesion mask in the atlas's space, from file paths alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl

from prism_resources.config.patients import PatientSettings
from prism_resources.errors import PrismError
from prism_resources.patients.ids import MAX_PATIENTS, normalize_patient_id
from prism_resources.patients.images import list_images
from prism_resources.patients.mask_names import (
    NATIVE,
    NORMALIZED,
    NOT_A_MASK,
    UNNAMED,
    MaskPattern,
    Reading,
    generate_directory_readings,
    generate_name_readings,
    parse_patient_id,
)
from prism_resources.patients.regions import load_atlas

NATIVE_DIRECTORY = re.compile(r"(?<![a-z])native([-_ ]?space)?$", re.IGNORECASE)
# The values of the column `status`.
SELECTED, NOT_SELECTED, UNMATCHED = "selected", "not the lesion mask", "matches no patient"
FILE_SCHEMA = pl.Schema(dict.fromkeys(["mask_file", "patient", "status", "mask_problem"], str))
PATTERN_HINT = "or give the masks' paths as mask_pattern, such as {id}/lesion.nii"


class MaskFile(NamedTuple):
    path: Path  # relative to the masks directory
    name: Reading
    problem: str | None = None


def select_masks(settings: PatientSettings, patient_ids: Sequence[str] = ()) -> pl.DataFrame:
    """Return a row of FILE_SCHEMA for each image below the masks directory.

    An image is assigned to one of `patient_ids`, or else to an id of the same format. Without
    `patient_ids`, they are taken from the file names. A selected mask has a `mask_problem` if its
    path shows that it is not in the atlas's space.
    """
    directory, atlas_space = Path(str(settings.masks)), load_atlas(settings).space
    paths = _list_relative_paths(directory)
    patient_ids = patient_ids or [parse_patient_id(path.name) for path in paths]
    pattern = MaskPattern(settings.mask_pattern) if settings.mask_pattern else None
    matched_paths = list(filter(pattern.matches, paths)) if pattern else paths
    if not matched_paths:
        raise PrismError(
            f"{directory}: no image matches mask_pattern {settings.mask_pattern!r}. "
            f"One of its images is {paths[0].as_posix()}."
        )
    groups, scored_keys = _group_by_patient(matched_paths, patient_ids, pattern)
    selected = {}
    for key, files in groups.items():
        if NATIVE_DIRECTORY.search(directory.name):
            files = [f._replace(name=f.name._replace(space=f.name.space or NATIVE)) for f in files]
        if masks := [file for file in files if file.name.priority != NOT_A_MASK]:
            best, rival = _rank_files(masks, atlas_space)
            if rival and key in scored_keys:
                raise PrismError(
                    f"{directory}: {best.path} and {rival.path} repeat a patient id. Keep the one "
                    f"that is the lesion in the atlas's space, {PATTERN_HINT}."
                )
            selected[key] = best
    if not scored_keys & selected.keys():
        raise PrismError(
            f"{directory}: no patient id is in common with the scores: no image, such as "
            f"{matched_paths[0]}, is named as the lesion of a patient such as {patient_ids[0]!r}. "
            f"Name the files as in P01.nii.gz or sub-P01_lesion.nii.gz, {PATTERN_HINT}."
        )
    if len(selected) > MAX_PATIENTS:
        raise PrismError(f"{directory}: has more than the limit of {MAX_PATIENTS:,} masks.")
    rows: dict[Path, tuple[str | None, ...]] = dict.fromkeys(paths, (None, NOT_SELECTED, None))
    rows |= dict.fromkeys(matched_paths, (None, UNMATCHED, None))
    rows |= {f.path: (f.name.patient, NOT_SELECTED, None) for f in chain(*groups.values())}
    rows |= {
        f.path: (f.name.patient, SELECTED, f.problem) for f in _mark_unwarped(selected, groups)
    }
    return pl.DataFrame(
        [(path.as_posix(), *row) for path, row in rows.items()], FILE_SCHEMA, orient="row"
    )


def _list_relative_paths(directory: Path) -> list[Path]:
    if not directory.is_dir():
        raise PrismError(f"{directory}: not a directory. Give the directory of the lesion masks.")
    if paths := [path.relative_to(directory) for path in list_images(directory)]:
        return paths
    raise PrismError(
        f"{directory}: holds no .nii, .nii.gz, .hdr or .voi file. Give a mask for each patient."
    )


def _compute_keys(patient_ids: Iterable[str]) -> dict[str, str]:
    ids = pl.DataFrame({"id": list(set(patient_ids))}, {"id": pl.String})
    return dict(ids.with_columns(key=normalize_patient_id(pl.col("id"))).rows())


def _get_id_format(key: str) -> str:
    return re.sub(r"\d+", "0", key)


def _group_by_patient(
    paths: list[Path], patient_ids: Sequence[str], pattern: MaskPattern | None
) -> tuple[dict[str, list[MaskFile]], set[str]]:
    """Return the files of each normalized id, and the normalized `patient_ids`."""
    generators = (
        [pattern.generate_readings]
        if pattern and pattern.has_id
        else [generate_name_readings, generate_directory_readings]
    )
    sources = [[list(generate(path)) for path in paths] for generate in generators]
    candidate_ids = (reading.patient for reading in chain(*chain(*sources)))
    keys = _compute_keys(chain(patient_ids, candidate_ids))
    scored_ids = {keys[patient]: patient for patient in patient_ids}
    scored_keys = set(scored_ids)
    id_formats = set(map(_get_id_format, scored_keys))

    def select_reading(candidates: list[Reading]) -> Reading | None:
        in_format = [r for r in candidates if _get_id_format(keys[r.patient]) in id_formats]
        # A shortened id never overrides a complete one of the cohort's format.
        in_format = [r for r in in_format if r.is_exact] or in_format
        scored = (r for r in in_format if keys[r.patient] in scored_keys)
        return next(chain(scored, in_format), None)

    by_source = [[select_reading(readings) for readings in source] for source in sources]
    # Where a file's name and its directory disagree, the source that finds more patients decides.
    counts = [len({keys[r.patient] for r in source if r} & scored_keys) for source in by_source]
    groups = defaultdict(list)
    for path, *readings in zip(paths, *by_source, strict=True):
        if found := list(filter(None, readings)):
            is_disputed = keys[found[0].patient] != keys[found[-1].patient]
            name = found[-1 if is_disputed and counts[-1] > counts[0] else 0]
            key = keys[name.patient]
            name = name._replace(patient=scored_ids.get(key, name.patient))
            groups[key].append(MaskFile(path, name))
    return groups, scored_keys


def _rank_files(files: list[MaskFile], atlas_space: str) -> tuple[MaskFile, MaskFile | None]:
    """Return the best of a patient's `files`, and another that ties with or beats it anywhere."""
    matching_spaces = {atlas_space, NORMALIZED} - {""}
    usable = [
        file
        for file in files
        if file.name.space in {"", *matching_spaces}
        or (not atlas_space and file.name.space != NATIVE)
    ]
    if not usable:
        problem = (
            f"its path indicates {files[0].name.space} space, not the atlas's. Normalize the "
            f"lesion to the atlas's space ({atlas_space or 'its template'})."
        )
        return files[0]._replace(problem=problem), None

    def get_rank(file: MaskFile) -> tuple[int, ...]:
        name = file.name
        last_steps = name.prefix.partition("w")[0]  # those after warping
        step_rank = 1 if last_steps.startswith("b") else -bool(last_steps)
        return name.space in matching_spaces, name.priority, name.is_exact, step_rank

    best, *others = sorted(usable, key=get_rank, reverse=True)
    rivals = (
        file
        for file in others
        if get_rank(file) == get_rank(best)
        or file.name.priority > best.name.priority
        or (file.name.is_exact > best.name.is_exact and file.name.priority > UNNAMED)
    )
    return best, next(rivals, None)


def _mark_unwarped(
    selected: dict[str, MaskFile], groups: dict[str, list[MaskFile]]
) -> list[MaskFile]:
    """Add a problem to each mask that names no space, if the cohort's paths mark normalization."""
    labelled = {key: f for key, f in selected.items() if f.name.space and not f.problem}
    unlabelled_count = sum(not file.name.space for file in selected.values())
    examples = [
        file.path
        for key, file in labelled.items()
        if "w" in file.name.prefix
        or len(labelled) > unlabelled_count
        or any(
            other.name.space != file.name.space
            for other in groups[key]
            if other.name.priority != NOT_A_MASK
        )
    ]
    if not examples:
        return list(selected.values())
    problem = (
        f"{examples[0]} is named as normalized, but this file is not, so it may be in native "
        "space. Normalize it, or name it like the others."
    )
    return [f if f.name.space else f._replace(problem=problem) for f in selected.values()]
