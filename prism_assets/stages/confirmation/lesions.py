"""Run and count stage 3's lesions with the study's model, items and scorer."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import polars as pl

from prism_assets.stages.confirmation.plan import DOSE_SCHEMA, build_plan_table
from prism_assets.stages.confirmation.windows import WINDOW_KEY, WINDOW_SCHEMA
from prism_assets.stages.sweep.tables import count_categories, score_responses, select_items
from prism_resources.config.study import FIRST_PILOT_SEED
from prism_resources.files import compute_digest
from prism_resources.model.trial import Cell
from prism_resources.naming.categories import KINDS
from prism_resources.resources.model import StudyModel
from prism_resources.resources.study import StudyContext
from prism_resources.storage.records import Manifest, read_record, write_record
from prism_resources.storage.trial_set import TrialSet
from prism_resources.sweep.scheduler import Design

MIN_PILOT_TRIALS, MIN_PILOT_SEEDS = 48, 2  # per dose
Lesions = Sequence[tuple[tuple[int, ...], float]]  # layers and σ


def build_design(lesions: Lesions, study: StudyContext) -> Design:
    """Return a function from a seed to each window's trials, on every kept item.

    Each pattern of layer offsets is a separate sweep. Stage 3's seeds lie outside both cohorts,
    so its responses never mix with theirs.
    """

    def list_sweeps(seed: int) -> list[TrialSet]:
        return [
            TrialSet(
                _build_window_manifest(layers, study),
                [Cell(seed, layers[0], sigma, _get_max_rho(study)) for _, sigma in group],
            )
            for layers, group in groupby(lesions, lambda lesion: lesion[0])
        ]

    return list_sweeps


def count_responses(
    lesions: Lesions, seed: int, study: StudyContext, *, all_items: bool = False
) -> pl.DataFrame:
    """Count the stored responses. The columns are seed, layers, sigma, KINDS and Total.

    `all_items` ignores `include_items` and `exclude_items`.
    """
    schema = {"seed": pl.Int32(), "layers": WINDOW_SCHEMA["layers"], "sigma": pl.Float64()}
    tables = [pl.DataFrame(schema=schema | dict.fromkeys([*KINDS, "Total"], pl.UInt32()))]
    windows = dict.fromkeys(layers for layers, _ in lesions)
    for layers, trials in zip(windows, build_design(lesions, study)(seed), strict=True):
        responses = study.output_directory.open_responses(trials.manifest).read(seed, trials)
        responses = responses if all_items else select_items(responses, study)
        counts = count_categories(score_responses(responses, study)).with_columns(
            sigma="NoiseStd", layers=pl.lit(list(layers), WINDOW_SCHEMA["layers"])
        )
        tables.append(counts.select(tables[0].columns))
    return pl.concat(tables)


def list_response_files(lesions: Lesions, seed: int, study: StudyContext) -> pl.DataFrame:
    manifests = [
        study.manifest,
        *(trials.manifest for trials in build_design(lesions, study)(seed)),
    ]
    return pl.concat(
        study.output_directory.open_responses(manifest).list_files(seed) for manifest in manifests
    ).unique("file")


def load_or_create_plan(
    windows: pl.DataFrame, study: StudyContext, model: StudyModel
) -> pl.DataFrame:
    """Return the plan for `windows`. The first call pilots it and stores it with the sweep.

    The pilot counts every kept item, so a selection of items changes no dose and needs no new cell.
    A stored plan for the same clusters stays in force, although rescoring may move the controls:
    choosing again after its seeds have run would be a second look.
    """
    file_name = f"confirmation-{compute_digest(windows.rows(), _get_max_rho(study))}.json"
    plan_path = study.output_directory.get_sweep_directory(study.manifest) / file_name
    seed_count = max(-(-MIN_PILOT_TRIALS // len(study.manifest.items)), MIN_PILOT_SEEDS)

    def measure_accuracy(layers: tuple[int, ...], sigma: float) -> float:
        lesions, correct_count = [(layers, sigma)], 0
        for seed in range(FIRST_PILOT_SEED, FIRST_PILOT_SEED + seed_count):
            model.run_seed(build_design(lesions, study), seed)
            correct_count += count_responses(lesions, seed, study, all_items=True)["Correct"].item()
        return correct_count / (seed_count * len(study.manifest.items))

    for path in sorted(
        plan_path.parent.glob("confirmation-*.json"), key=lambda p: (p != plan_path, p)
    ):
        plan = _read_plan(path)
        has_same_rho = (plan["rho"] == _get_max_rho(study)).all()
        if has_same_rho and _list_clusters(plan) == _list_clusters(windows):
            return plan
    with model.progress.track_count("Pilot", "trials"):
        plan = build_plan_table(windows, measure_accuracy, _get_max_rho(study))
    write_record(plan_path, plan=plan.to_dicts())
    return _read_plan(plan_path)


def _read_plan(path: Path) -> pl.DataFrame:
    return pl.DataFrame(read_record(path)["plan"], WINDOW_SCHEMA | DOSE_SCHEMA)


def _list_clusters(windows: pl.DataFrame) -> set[tuple[object, ...]]:
    return set(windows.select(*WINDOW_KEY, "source").rows())


def _get_max_rho(study: StudyContext) -> float:
    return study.settings.rho[-1]


def _build_window_manifest(layers: tuple[int, ...], study: StudyContext) -> Manifest:
    lesion_spec = study.settings.lesion_spec
    offsets = sorted(
        {layer - layers[0] + offset for layer in layers for offset in lesion_spec.offsets}
    )
    return study.manifest.with_lesion(lesion_spec._replace(offsets=tuple(offsets)))
