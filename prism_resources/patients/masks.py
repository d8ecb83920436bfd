"""Regional lesion loads from a directory of masks."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from prism_resources.config.patients import PatientSettings
from prism_resources.errors import PrismError
from prism_resources.files import compute_digest
from prism_resources.patients.images import Volume, get_image_version, read_volume
from prism_resources.patients.mask_selection import SELECTED
from prism_resources.patients.regions import Atlas, load_atlas, load_jhu_atlas

DEFAULT_THRESHOLD = 0.5
BINARY_TOLERANCE = 1e-3  # relative to the mask's maximum
MAX_OVERSHOOT = 0.4  # of spline interpolation, relative to the lesion's value
BYTE_MAXIMUM = 255
THREAD_COUNT = 3  # decompression dominates, and each thread holds a full image in memory
MAX_SAMPLE_VOXELS = 20_000  # sampled to estimate a lesion's side and its share inside the atlas
MIN_LESION_MM3 = 10  # about one voxel of 2 mm
# A stroke is smaller than both limits. White matter alone has over 200 cm³ a hemisphere.
MAX_BILATERAL_MM3 = 150_000  # on the less affected side of the midline
MAX_LESION_MM3 = 1_100_000
MASK_SCHEMA = pl.Schema(
    {
        "mask_file": pl.String(),
        "mask_problem": pl.String(),  # why the mask is unusable; its measurements are then null
        "mask_threshold": pl.Float64(),  # null for a binary mask
        "mask_version": pl.String(),  # a digest of all that the measurements depend on
        "right": pl.Boolean(),
        "runs": pl.List(pl.UInt32),
    }
)
SCHEMA = pl.Schema(
    {"patient": pl.String(), "volume": pl.Float64(), "empty": pl.Boolean(), **MASK_SCHEMA}
)


class MeasurementCache(NamedTuple):
    """An earlier result of `measure_masks`, and the version of the code that is running now."""

    table: pl.DataFrame | None = None
    code_version: str = ""


def measure_masks(
    settings: PatientSettings, mask_files: pl.DataFrame, cache: MeasurementCache | None = None
) -> pl.DataFrame:
    """Return a row per selected mask: the SCHEMA columns, then each region's lesioned fraction.

    Raise PrismError if half of the masks or more are unusable, which suggests a common cause.
    """
    directory, atlas = Path(str(settings.masks)), load_atlas(settings)
    regions = atlas.select_regions(settings.regions)
    schema = pl.Schema({**SCHEMA, **dict.fromkeys(regions, pl.Float64())})
    previous, code_version = cache or MeasurementCache()
    if previous is None or previous.schema != schema:
        previous = schema.to_frame()
    previous_indices = {version: index for index, version in enumerate(previous["mask_version"])}
    atlas_digest = hashlib.sha256(b"".join(array.tobytes("A") for array in atlas.labels))
    common_version = code_version, atlas_digest.hexdigest(), atlas.names, settings.mask_threshold

    def measure_file(file: dict[str, Any]) -> pl.DataFrame:
        path = directory / file["mask_file"]
        row = file | {"mask_version": compute_digest(common_version, file, get_image_version(path))}
        if (index := previous_indices.get(row["mask_version"])) is not None:
            return previous[index]
        try:
            if not row["mask_problem"]:
                row |= _measure_mask(path, atlas, settings.mask_threshold)
        except PrismError as error:
            # Without a version it is read again, since the fault may be the disk's.
            row |= {"mask_problem": str(error).removeprefix(f"{path}: "), "mask_version": None}
        return pl.DataFrame([row], schema=schema)

    selected = mask_files.filter(status=SELECTED).drop("status")
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        table = pl.concat(pool.map(measure_file, selected.iter_rows(named=True)))
    problems = table.select("mask_file", "mask_problem").drop_nulls()
    if 2 * len(problems) >= len(table):
        name, problem = problems.row(0)
        raise PrismError(
            f"{directory / name}: {problem} Unusable masks: {len(problems):,} of {len(table):,}."
        )
    return table


def compute_overlap(runs: pl.Series, atlas: Atlas) -> Volume:
    """Return the number of lesions that cover each atlas voxel. `runs` has one list per lesion."""
    grid = atlas.labels
    increments = np.zeros(grid.voxels.size + 1, np.int16)
    for lesion in runs:
        edges = lesion.to_numpy()
        increments[edges[::2]] += 1
        increments[edges[1::2]] -= 1
    counts = increments[:-1].cumsum(dtype=np.int16)
    return Volume(counts.reshape(grid.voxels.shape, order="F"), grid.affine)


def _measure_mask(path: Path, atlas: Atlas, threshold: float | None) -> dict[str, Any]:
    mask, applied_threshold = _read_mask(path, threshold)
    lesion_indices = np.flatnonzero(mask.voxels.ravel(order="F"))
    lesion, is_right = np.zeros(atlas.labels.voxels.shape, bool, order="F"), False
    if len(lesion_indices):
        sample = lesion_indices[:: -(-len(lesion_indices) // MAX_SAMPLE_VOXELS)]
        points = mask.to_world(np.array(np.unravel_index(sample, mask.voxels.shape, order="F")))
        volume, right_share = len(lesion_indices) * mask.voxel_mm3, (points[0] > 0).mean()
        bilateral_volume = volume * min(right_share, 1 - right_share)
        if volume < MIN_LESION_MM3:
            raise PrismError(
                f"{path}: has {volume:.2g} mm³, under the minimum of {MIN_LESION_MM3} mm³. Check "
                "that it is the whole lesion."
            )
        if volume > MAX_LESION_MM3 or bilateral_volume > MAX_BILATERAL_MM3:
            raise PrismError(
                f"{path}: covers {volume / 1000:,.0f} cm³ of both hemispheres, so it is a brain, "
                "tissue or inverted mask and not a lesion. Replace it."
            )
        # An atlas of a few regions leaves most of the brain unlabelled, so JHU's counts too.
        if (
            max(
                _compute_labelled_share(candidate.labels, points)
                for candidate in {atlas, load_jhu_atlas()}
            )
            < 0.5
        ):
            raise PrismError(
                f"{path}: most of this lesion lies outside the atlas. Register the mask to the "
                "atlas's space (MNI), and check its header."
            )
        is_right = bool(right_share > 0.5)
        start, stop = _compute_bounding_box(mask, atlas.labels)
        box = atlas.labels.crop(start, stop)
        if box.voxels.size:
            box_slices = tuple(map(slice, start, stop, strict=True))
            lesion[box_slices] = mask.resample(box.voxels.shape, box.affine)
    covered = np.flatnonzero(lesion.ravel(order="F"))
    loads = atlas.count_voxels(atlas.labels.voxels.ravel(order="F")[covered]) / atlas.voxel_counts
    starts, ends = np.diff(covered, prepend=-2) != 1, np.diff(covered, append=-2) != 1
    return dict(zip(atlas.names, loads, strict=True)) | {
        "volume": round(len(lesion_indices) * mask.voxel_mm3, 1),
        "empty": not len(lesion_indices),
        "right": is_right,
        "mask_threshold": applied_threshold,
        "runs": pl.Series(np.column_stack([covered[starts], covered[ends] + 1]).ravel()),
    }


def _read_mask(path: Path, threshold: float | None) -> tuple[Volume, float | None]:
    """Return the binary mask in its bounding box, and the threshold if one was applied.

    NaN is background, as SPM writes it. A threshold up to 1 is a fraction of the lesion's value,
    which is 1 or 255.
    """
    voxels, affine = read_volume(path)
    is_nonzero = (voxels > 0) | (voxels < 0)
    if not is_nonzero.any():
        return Volume(is_nonzero.view(np.uint8), affine), None
    spans = [np.flatnonzero(is_nonzero.any(axis=axes)) for axes in ((1, 2), (0, 2), (0, 1))]
    start, last = np.array([span[[0, -1]] for span in spans]).T
    voxels, affine = Volume(voxels, affine).crop(start, last + 1)
    if np.isinf(voxels).any():
        raise PrismError(f"{path}: not a binary mask: it has infinite values. Export it again.")
    voxels = np.nan_to_num(voxels.astype(np.float32))
    minimum, maximum = float(voxels.min()), float(voxels.max())
    if maximum > 0:
        normalized = voxels / maximum
        is_lesioned = normalized > 0.5
        if (abs(normalized - is_lesioned) <= BINARY_TOLERANCE).all():
            return Volume(is_lesioned.view(np.uint8), affine), None
    is_byte_range = 0.9 <= maximum / BYTE_MAXIMUM <= 1 + MAX_OVERSHOOT
    scale = BYTE_MAXIMUM if is_byte_range and (threshold or 0) <= 1 else 1
    if (
        not threshold
        and not -MAX_OVERSHOOT <= minimum / scale < maximum / scale <= 1 + MAX_OVERSHOOT
    ):
        raise PrismError(
            f"{path}: not a binary mask, nor an interpolated one: its values run from "
            f"{minimum:.3g} to {maximum:.3g}. Give the lowest value of a lesion as mask_threshold."
        )
    threshold = threshold or DEFAULT_THRESHOLD
    return Volume((voxels >= threshold * scale).view(np.uint8), affine), threshold


def _compute_labelled_share(labels: Volume, points: np.ndarray) -> float:
    """Return the share of `points` [3, points], in millimetres, that have a non-zero label."""
    indices = np.rint(labels.to_indices(points))
    on_grid = ((indices >= 0) & (labels.voxels.shape > indices.T).T).all(axis=0)
    labelled_count = np.count_nonzero(labels.voxels[tuple(indices[:, on_grid].astype(int))])
    return float(labelled_count / len(on_grid))


def _compute_bounding_box(mask: Volume, grid: Volume) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and stop indices [3] of a box of `grid` that contains `mask`."""
    corners = np.array(list(product(*((-1, size) for size in mask.voxels.shape)))).T
    indices = grid.to_indices(mask.to_world(corners))
    edges = np.array([np.floor(indices.min(axis=1)), np.ceil(indices.max(axis=1)) + 1])
    start, stop = edges.clip(0, grid.voxels.shape).astype(int)
    return start, stop
