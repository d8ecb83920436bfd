"""`prism plan --effect`: the cheapest seeds × items_per_cell that find a band of layers."""

from collections.abc import Iterator
from math import ceil

import numpy as np
import polars as pl

from prism_assets.plotting.formatting import format_count
from prism_assets.stages.layers.arrays import build_layer_axis
from prism_assets.stages.sweep.planning import Planner, select_sample
from prism_assets.stages.sweep.tables import score_responses, select_items
from prism_assets.stats.clusters import BAND_WIDTH, MIN_SEEDS
from prism_assets.stats.power import (
    TARGET_POWER,
    Design,
    PowerModel,
    Variances,
    find_cheapest_design,
    simulate_power,
)
from prism_resources.config.study import MAX_CELLS
from prism_resources.errors import SettingError
from prism_resources.naming.categories import ERRORS
from prism_resources.resources.study import StudyContext

MAX_COHORT_SEEDS = 500
MAX_READ_TRIALS = 2_000_000
PILOT_CELL_COUNT, PILOT_ITEMS_PER_CELL = 256, 8
# The fixed costs of a lesion and of a seed, in trials on a CPU. They only rank the designs.
CELL_COST, SEED_COST = 0.5, 10
STRATUM = ["layer", "sigma", "rho"]


def estimate_variances(scores: pl.DataFrame, contrast: str, item_count: int) -> Variances:
    """Estimate both variances of `contrast` from scored trials of a battery of `item_count`.

    Seeds are compared within a layer and dose, and each layer and dose has equal weight.
    """
    a, b = (pl.col("category").is_in(ERRORS[name]).cast(pl.Float64) for name in contrast.split("-"))
    cells = scores.group_by("seed", *STRATUM).agg(
        mean=(a - b).mean(), within=(a - b).var(), size=pl.len()
    )
    within = pl.col("within").fill_null(0)  # null with a battery of one item
    strata = cells.group_by(STRATUM).agg(
        lesion=pl.col("mean").var() - (within / pl.col("size")).mean(), trial=within.mean()
    )
    lesion, trial = strata.select("lesion", "trial").mean().row(0)
    return Variances(max(lesion, -trial / item_count), trial)


def recommend_design(model: PowerModel, item_count: int, analysed_count: int) -> Design:
    """`analysed_count` of the `item_count` kept items are analysed. All of them cost time."""
    cell_count = model.layer_count * model.dose_count
    return find_cheapest_design(
        model,
        max(min(MAX_COHORT_SEEDS, MAX_CELLS // (2 * cell_count)), MIN_SEEDS),
        np.arange(1, item_count + 1) * analysed_count / item_count,
        lambda item_counts: SEED_COST + cell_count * (CELL_COST + item_counts),
    )


def check_layers(study: StudyContext) -> None:
    """Raise SettingError unless a band fits among the study's layers, with one layer to spare."""
    layers = study.settings.list_layers(study.manifest.layer_count)
    is_present = np.isin(build_layer_axis(pl.DataFrame({"layer": layers})), layers)
    if len(layers) <= BAND_WIDTH or np.convolve(is_present, np.ones(BAND_WIDTH)).max() < BAND_WIDTH:
        raise SettingError(
            f"layers: --effect is for a band of {BAND_WIDTH} adjacent layers that stands out from "
            f"the others. Give at least {BAND_WIDTH + 1} evenly spaced layers."
        )


def describe_power(planner: Planner, points: float) -> Iterator[str]:
    """Yield lines with the study's power for a band of `points`, and the cheapest design."""
    study, settings = planner.study, planner.study.settings
    scores, source = _collect_scores(planner)
    if scores.is_empty():
        yield "Power:  not estimated, because too few of the pilot's trials could be scored."
        return
    item_count, analysed_count = len(study.manifest.items), len(study.select_trials())
    dose_count = len(settings.sigmas) * len(settings.rho)
    layer_count = len(settings.list_layers(study.manifest.layer_count))
    variances = {c: estimate_variances(scores, c, analysed_count) for c in settings.confirmatory}
    contrast = max(variances, key=lambda c: sum(variances[c]))
    if not any(variances[contrast]):
        yield (
            f"Power:  not estimated. No confirmatory contrast varies in {len(scores):,} {source}, "
            "so the doses are harmless or fatal. Change sigma or rho."
        )
        return
    model = PowerModel(points / 100, variances[contrast], layer_count, dose_count, len(variances))
    yield (
        f"Power:  for a band of {BAND_WIDTH} layers and {points:g} points in "
        f"{contrast.replace('-', ' − ')}"
        f"{', the noisiest confirmatory contrast' * (len(variances) > 1)}."
    )
    yield (
        f"        Its variance is {model.variances.trial:.3f} between trials and "
        f"{max(model.variances.lesion, 0):.4f} between lesions, from {len(scores):,} {source}."
    )
    planned_power = simulate_power(
        model._replace(dose_count=dose_count // settings.shares),
        len(settings.cohort_seeds[0]),
        study.items_per_cell * analysed_count / item_count,
    )
    yield f"        As written, the study has {planned_power:.0%} power in its discovery seeds."
    design = recommend_design(model, item_count, analysed_count)
    keys = f"seeds = {2 * design.seed_count}, items_per_cell = {design.item_count}"
    keys += ", shares = 1" * (settings.shares > 1)
    if design.power < TARGET_POWER:
        yield (
            f"Design: none reaches {TARGET_POWER:.0%} power. The largest ({keys}) has "
            f"{design.power:.0%}. Add doses or items, or plan for a larger effect."
        )
        return
    recommended = _replace_design(study, 2 * design.seed_count, design.item_count)
    trials = format_count(len(recommended.cohorts) * recommended.trials_per_seed, "trial")
    yield f"Design: {keys} is the cheapest with {TARGET_POWER:.0%} power ({design.power:.0%})."
    yield f"        It has {trials}. {planner.describe_time(recommended)}"


def _replace_design(study: StudyContext, seed_count: int, item_count: int) -> StudyContext:
    """Return the study with `seed_count` seeds that each have every dose."""
    update = {"seeds": seed_count, "items_per_cell": item_count, "shares": 1}
    settings = study.settings.model_copy(
        update=update | {"discovery_seeds": None, "validation_seeds": None}
    )
    return StudyContext(settings, study.output_directory, study.file)


def _collect_scores(planner: Planner) -> tuple[pl.DataFrame, str]:
    """Return scored trials and the name of their source. Too few saved ones need a pilot."""
    study = planner.study
    analysed_count = len(study.select_trials())
    cells_per_seed = study.cells_per_seed * study.settings.shares
    cell_count = min(PILOT_CELL_COUNT // 2, cells_per_seed)
    seed_count = min(ceil(PILOT_CELL_COUNT / cell_count), 2 * MIN_SEEDS)
    item_count = min(PILOT_ITEMS_PER_CELL, analysed_count)
    items_per_cell = ceil(item_count * len(study.manifest.items) / analysed_count)
    pilot = _replace_design(study, seed_count, items_per_cell)
    seeds = list(study.cohorts | pilot.cohorts)
    scores = _read_replicated_scores(study, seeds)
    if len(scores) >= seed_count * cell_count * item_count:
        return scores, "saved trials"
    samples = [select_sample(pilot.get_design(seed)[0], cell_count) for seed in pilot.cohorts]
    planner.run_trials(pilot, samples)
    return _read_replicated_scores(study, seeds), "trials of a pilot"


def _read_replicated_scores(study: StudyContext, seeds: list[int]) -> pl.DataFrame:
    """Return the scored trials of the study's grid that `estimate_variances` can use.

    Those are in cells of at least two items, at a layer and dose that two seeds have.
    """
    settings, store = study.settings, study.output_directory.open_responses(study.manifest)
    tables: list[pl.DataFrame] = []
    for seed in seeds:
        if sum(map(len, tables)) >= MAX_READ_TRIALS and len(tables) > 2 * settings.shares:
            break
        table = select_items(store.read_all(seed), study).filter(
            "finite",
            pl.col("layer").is_in(settings.list_layers(study.manifest.layer_count)),
            pl.col("sigma").is_in(settings.sigmas),
            pl.col("rho").is_in(settings.rho),
        )
        tables.append(table)
    responses = (
        pl.concat(tables)
        .filter(pl.len().over("seed", *STRATUM) >= min(2, len(study.select_trials())))
        .filter(pl.col("seed").n_unique().over(STRATUM) >= 2)
    )
    return responses if responses.is_empty() else score_responses(responses, study)
