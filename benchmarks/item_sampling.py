"""Item sampling against `shares` on real responses, and its power at the paper's size.

    python -m benchmarks.item_sampling [--studies 300]

The first table subsamples the reference study. In the others, a study is one simulated cohort of
40 seeds × 40 layers × 100 doses and 158 items. Each cell has the responses of a random real lesion,
from any seed and layer, so it has the variances that those have. Clusters are by the calibrated
rule.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from benchmarks.calibration import CONFIRMATORY, LAYER_COUNT, PERMUTATIONS, PHONEMIC
from benchmarks.simulate import ITEM_COUNT, parse_study_count, print_shares
from benchmarks.token_counts import load_reference
from prism_assets.stages.layers.arrays import compute_contrasts
from prism_assets.stages.sweep.tables import CATEGORY_GROUPS, score_responses
from prism_assets.stats.clusters import Cluster, find_clusters
from prism_assets.stats.maps import Sums
from prism_assets.stats.tfce import Floats
from prism_resources.config.item_sampling import assign_offsets, sample_items
from prism_resources.config.sparse import assign_doses
from prism_resources.naming.categories import CONTRASTS, KINDS

SEED_COUNT, DOSE_COUNT, BAND_START = 40, 100, 22
SHARE_COUNT = 3  # the reference grid is 3 × 3
CORRECT = KINDS.index("Correct")


@cache
def load_kind_indices() -> np.ndarray:
    """Return each real response's index in KINDS [seeds, layers, doses, items]."""
    study, responses = load_reference()
    indices = {c: KINDS.index(kind) for kind, names in CATEGORY_GROUPS.items() for c in names}
    scores = score_responses(responses, study).sort("seed", "layer", "sigma", "rho", "item")
    kinds = scores["category"].replace_strict(indices, return_dtype=pl.Int8).to_numpy()
    return kinds.reshape(len(study.cohorts), study.manifest.layer_count, -1, study.items_per_cell)


def draw_item_indices(
    rng: Generator, seed_count: int, dose_count: int, item_count: int, items_per_cell: int
) -> np.ndarray:
    """Return the product's deal for random seeds [seeds, 1, doses, items_per_cell]."""
    doses, items = [(float(i), 1.0) for i in range(dose_count)], list(map(str, range(item_count)))
    deals = (
        sample_items(seed, items, assign_offsets(seed, doses, item_count, {}), items_per_cell)
        for seed in rng.integers(10**9, size=seed_count).tolist()
    )
    return np.array([[deal[dose] for dose in doses] for deal in deals])[:, None]


def compute_seed_contrasts(kinds: np.ndarray) -> Floats:
    """Return [contrasts, seeds, layers] from `kinds` [seeds, layers, doses, items]."""
    return compute_contrasts(np.array([(kinds == i).mean((2, 3)) for i in range(len(KINDS))]))


def measure_subsamples(rng: Generator) -> Floats:
    """Return the mean squares [(items, shares), (standard error, difference), contrasts].

    Both subsamples have a third of the trials. The difference is from the mean of all trials.
    """
    kinds = load_kind_indices()
    kinds = kinds[: len(kinds) // SHARE_COUNT * SHARE_COUNT]  # complete Latin squares
    seed_count, _, dose_count, item_count = kinds.shape
    items = draw_item_indices(rng, seed_count, dose_count, item_count, item_count // SHARE_COUNT)
    first_seed = SHARE_COUNT * int(rng.integers(10**9))
    grid_indices = [assign_doses(first_seed + s, 0, *[SHARE_COUNT] * 3) for s in range(seed_count)]
    doses = (np.array(grid_indices) @ [SHARE_COUNT, 1])[:, None, :, None]
    samples = kinds, np.take_along_axis(kinds, items, 3), np.take_along_axis(kinds, doses, 2)
    (full_mean, _, _), *estimates = (
        Sums.from_values(compute_seed_contrasts(sample)[CONFIRMATORY], axis=1).estimate()
        for sample in samples
    )
    return np.square([(se, mean - full_mean) for mean, se, _ in estimates]).mean(axis=-1)


def print_subsample_table(study_count: int) -> None:
    squares = [measure_subsamples(np.random.default_rng(index)) for index in range(study_count)]
    points = 100 * np.sqrt(np.mean(squares, axis=0)).T.reshape(-1, 4)
    print("\n| Contrast | Standard error, items | shares | Difference, items | shares |")
    print("|---" * 5 + "|")
    for pair, row in zip(np.array(CONTRASTS)[CONFIRMATORY], points, strict=True):
        print(f"| {' − '.join(pair)} | {' | '.join(f'{value:.2f}' for value in row)} |")


class Scenario(NamedTuple):
    items_per_cell: int
    effect: float = 0  # extra Phonemic errors in the band, as a share of its trials
    width: int = 3  # of the band, in layers
    has_interactions: bool = False  # whether each layer has its own hard items and doses

    def draw_contrasts(self, rng: Generator) -> Floats:
        """Return [contrasts, seeds, layers]. The band turns Correct responses into Phonemic."""
        real = load_kind_indices()
        real = real.reshape(-1, *real.shape[2:])
        doses, items = (
            np.tile(np.arange(count) % real_count, (LAYER_COUNT, 1))
            for count, real_count in zip((DOSE_COUNT, ITEM_COUNT), real.shape[1:], strict=True)
        )
        if self.has_interactions:
            doses, items = rng.permuted(doses, axis=1), rng.permuted(items, axis=1)
        dealt = draw_item_indices(rng, SEED_COUNT, DOSE_COUNT, ITEM_COUNT, self.items_per_cell)
        lesions = rng.integers(len(real), size=(SEED_COUNT, LAYER_COUNT, DOSE_COUNT, 1))
        layers = np.arange(LAYER_COUNT)[:, None, None]
        kinds = real[lesions, doses[..., None], items[layers, dealt]]
        band = kinds[:, BAND_START : BAND_START + self.width]
        is_correct = band == CORRECT
        band[is_correct & (rng.random(band.shape) < self.effect / is_correct.mean())] = PHONEMIC
        return compute_seed_contrasts(kinds)


def evaluate_recovery(scenario: Scenario, rng: Generator) -> list[float]:
    contrasts = scenario.draw_contrasts(rng)[CONFIRMATORY]
    clusters = find_clusters("calibrated", contrasts, CONFIRMATORY[CONFIRMATORY], PERMUTATIONS)
    planted = Cluster(0, -1, BAND_START, BAND_START + scenario.width - 1, BAND_START, 0)
    return [contrasts[0].std(axis=0, ddof=1).mean(), planted.recurs_in(clusters)]


def detect_false_clusters(scenario: Scenario, rng: Generator) -> list[float]:
    clusters = find_clusters("calibrated", scenario.draw_contrasts(rng), CONFIRMATORY, PERMUTATIONS)
    return [
        any(CONFIRMATORY[cluster.contrast] == is_confirmatory for cluster in clusters)
        for is_confirmatory in (True, False)
    ]


BANDS = {
    f"{100 * s.effect:g} | {s.width} | {s.items_per_cell}": s
    for s in [
        Scenario(4, 0.02, width=10),
        *(Scenario(count, 0.02) for count in (4, 2, 1)),
        *(Scenario(count, 0.01) for count in (16, 4)),
    ]
}
NO_BANDS = {
    "Layers alike | 4": Scenario(4),
    "Each layer has its own hard items and doses | 4": Scenario(4, has_interactions=True),
    "The same | 1": Scenario(1, has_interactions=True),
}


def main() -> None:
    study_count = parse_study_count(__doc__, 300)
    print_subsample_table(study_count)
    title = "Band, in points | Layers | Items per cell | SD of a seed's contrast | Found"
    print_shares(title, evaluate_recovery, BANDS, study_count)
    title = "No band | Items per cell | False, confirmatory | False, others"
    print_shares(title, detect_false_clusters, NO_BANDS, study_count)


if __name__ == "__main__":
    main()
