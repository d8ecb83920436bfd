"""Compare the power that `prism plan --effect` predicts with that of trial-level simulations.

    python -m benchmarks.power [--studies 200]

Each simulated trial has a category. The planner gets a pilot of those trials, with no band. Its
design is then simulated with the band, PRISM's own item sampling and the calibrated rule.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.simulate import parse_study_count
from benchmarks.token_counts import load_reference
from prism_assets.stages.layers.power import estimate_variances, recommend_design
from prism_assets.stages.sweep.tables import score_responses
from prism_assets.stats.clusters import BAND_WIDTH, Cluster, find_clusters
from prism_assets.stats.power import Design, PowerModel, simulate_power
from prism_resources.config.item_sampling import assign_offsets, sample_items
from prism_resources.naming.categories import CONFIRMATORY, ERRORS

KINDS = ["Semantic", "Phonemic", "Neologism", "Correct"]  # the last stands for every other response
PAIRS = [tuple(map(KINDS.index, name.split("-"))) for name in CONFIRMATORY]
# Maps item indices [seeds, doses, items] to indices into KINDS [seeds, layers, doses, items].
Responder = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]


class Case(NamedTuple):
    respond: Responder
    points: float
    layer_count: int
    dose_count: int
    item_count: int


def respond_at_random(items: np.ndarray, layer_count: int, rng: np.random.Generator) -> np.ndarray:
    """Errors rise with the dose, and vary between items and between lesions."""
    seed_count, dose_count, _ = items.shape
    item_factors = np.random.default_rng(0).gamma(2, 1 / 2, 1000)
    dose_factors = 2 * (np.arange(dose_count) + 0.5) / dose_count
    lesion_factors = rng.gamma(2, 1 / 2, (3, seed_count, layer_count, dose_count, 1))
    rates = 0.04 * (dose_factors[:, None] * item_factors[items])[:, None] * lesion_factors
    bounds = (rates / np.maximum(rates.sum(axis=0), 1)).cumsum(axis=0)
    return (rng.random(bounds.shape[1:]) > bounds).sum(axis=0)


@cache
def load_reference_kinds() -> np.ndarray:
    """Return the reference study's real responses, as indices into KINDS [doses, cells, items]."""
    study, responses = load_reference()
    scores = score_responses(responses, study).sort("sigma", "rho", "seed", "layer", "item")
    codes = {name: KINDS.index(kind) for kind in KINDS[:3] for name in ERRORS[kind]}
    kinds = scores["category"].replace_strict(codes, default=3).fill_null(3).to_numpy()
    return kinds.reshape(scores.n_unique(["sigma", "rho"]), -1, len(study.manifest.items))


def resample_reference(items: np.ndarray, layer_count: int, rng: np.random.Generator) -> np.ndarray:
    """Each cell is a real cell of the same dose, from any seed and layer."""
    kinds, (seed_count, dose_count, _) = load_reference_kinds(), items.shape
    cells = rng.integers(kinds.shape[1], size=(seed_count, layer_count, dose_count, 1))
    return kinds[np.arange(-dose_count, 0)[:, None], cells, items[:, None]]


def draw_trials(
    case: Case, seed_count: int, items_per_cell: int, rng: np.random.Generator
) -> np.ndarray:
    doses = [(float(index), 1.0) for index in range(case.dose_count)]
    item_ids, items = list(map(str, range(case.item_count))), []
    for seed in rng.integers(1_000_000, size=seed_count).tolist():
        offsets = assign_offsets(seed, doses, case.item_count, {})
        items_by_dose = sample_items(seed, item_ids, offsets, items_per_cell)
        items.append([items_by_dose[dose] for dose in doses])
    return case.respond(np.array(items), case.layer_count, rng)


def build_model(case: Case, rng: np.random.Generator) -> PowerModel:
    """Estimate the first contrast's variances from about 20,000 trials."""
    seed_count = max(2500 // (case.layer_count * case.dose_count), 2)
    kinds = draw_trials(case, seed_count, 8, rng)
    seed, layer, dose, _ = np.indices(kinds.shape).reshape(4, -1)
    categories = np.array(["Semantic", "Formal", "Neologism", "Correct"])[kinds.ravel()]
    scores = pl.DataFrame(
        {"seed": seed, "layer": layer, "sigma": dose, "rho": dose, "category": categories}
    )
    variances = estimate_variances(scores, CONFIRMATORY[0], case.item_count)
    return PowerModel(case.points / 100, variances, case.layer_count, case.dose_count, len(PAIRS))


def measure_power(
    case: Case, design: Design, study_count: int, rng: np.random.Generator, permutations: int = 1000
) -> float:
    """In the band, other responses become Phonemic errors, at the rate that adds `case.points`."""
    start = int(rng.integers(case.layer_count - BAND_WIDTH + 1))
    band, hit_count = Cluster(0, -1, start, start + BAND_WIDTH - 1, start, 0), 0
    for _ in range(study_count):
        kinds = draw_trials(case, design.seed_count, design.item_count, rng)
        band_kinds = kinds[:, band.start : band.end + 1]
        rate = case.points / 100 / (kinds == 3).mean()
        band_kinds[(band_kinds == 3) & (rng.random(band_kinds.shape) < rate)] = 1
        shares = [(kinds == kind).mean(axis=(2, 3)) for kind in range(3)]
        profiles = np.array([shares[a] - shares[b] for a, b in PAIRS])
        clusters = find_clusters("calibrated", profiles, np.ones(len(PAIRS), bool), permutations)
        hit_count += band.recurs_in(clusters)
    return hit_count / study_count


CASES = {
    "Simulated, the paper's size": Case(respond_at_random, 2, 40, 100, 158),
    "Simulated, the paper's size, a large effect": Case(respond_at_random, 8, 40, 100, 158),
    "Simulated, 8 layers": Case(respond_at_random, 10, 8, 4, 24),
    "Reference cells": Case(resample_reference, 5, 30, 9, 24),
    "Reference cells, a large effect": Case(resample_reference, 15, 30, 9, 24),
    "Reference cells, one dose": Case(resample_reference, 25, 30, 1, 24),
}


def main() -> None:
    study_count = parse_study_count(__doc__, 200)
    print("| Trials | Points | Seeds × items | Predicted | Simulated | With 2/3 of the seeds |")
    print("|---" * 6 + "|")
    for index, (name, case) in enumerate(CASES.items()):
        rng = np.random.default_rng(index)
        model = build_model(case, rng)
        design = recommend_design(model, case.item_count, case.item_count)
        power = measure_power(case, design, study_count, rng)
        smaller = design._replace(seed_count=round(design.seed_count * 2 / 3))
        predicted = simulate_power(model, smaller.seed_count, smaller.item_count)
        print(
            f"| {name} | {case.points} | {2 * design.seed_count} × {design.item_count} | "
            f"{design.power:.0%} | {power:.0%} | {predicted:.0%} predicted, "
            f"{measure_power(case, smaller, study_count, rng):.0%} simulated |",
            flush=True,
        )


if __name__ == "__main__":
    main()
