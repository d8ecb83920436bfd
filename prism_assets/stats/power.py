"""The calibrated rule's power to find a band of layers, and the cheapest design that has it.

The band exceeds a flat background of zero by `effect`, a proportion of the trials.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from prism_assets.stats.clusters import ALPHA, BAND_WIDTH, MIN_SEEDS, Cluster, find_clusters
from prism_assets.stats.tfce import Floats

TARGET_POWER = 0.9
STUDY_COUNT = 400  # simulated for a design, which gives a standard error of 1.5 points at 90%
BLOCK_STUDY_COUNT = 40
PERMUTATION_COUNT = 199
COST_STEP = 1.05  # the ratio between the costs of consecutive candidates


class Variances(NamedTuple):
    """The variance of one contrast's mean in a cell of k items is `lesion` + `trial` / k.

    `lesion` is net of the fixed differences between items, so it can be slightly negative.
    """

    lesion: float
    trial: float

    def compute_seed_variance(self, effect: float, dose_count: int, item_counts: Floats) -> Floats:
        """Return the variance of a seed's mean in a layer of the band, whose errors add to it."""
        return (self.lesion + (self.trial + effect * (1 - effect)) / item_counts) / dose_count


class PowerModel(NamedTuple):
    """All that decides the power, except the numbers of seeds and of items."""

    effect: float
    variances: Variances
    layer_count: int
    dose_count: int
    contrast_count: int  # in the family that the rule corrects over


class Design(NamedTuple):
    seed_count: int  # in one cohort
    item_count: int  # per cell
    power: float


def simulate_power(
    model: PowerModel, seed_count: int, item_count: float, threshold: float | None = None
) -> float:
    """Return the proportion of simulated cohorts in which a cluster overlaps the band.

    With `threshold`, stop as soon as the power is 3 standard errors from it.
    """
    start = (model.layer_count - BAND_WIDTH) // 2
    band = Cluster(contrast=0, sign=1, start=start, end=start + BAND_WIDTH - 1, peak=start, mass=0)
    standardized_effect = _standardize_effect(model, np.array(item_count))
    family, rng, hit_count = np.ones(model.contrast_count, bool), np.random.default_rng(0), 0
    for study_count in range(1, STUDY_COUNT + 1):
        profiles = rng.standard_normal((model.contrast_count, seed_count, model.layer_count))
        profiles[0, :, band.start : band.end + 1] += standardized_effect
        clusters = find_clusters("calibrated", profiles, family, PERMUTATION_COUNT)
        hit_count += band.recurs_in(clusters)
        if threshold is not None and study_count % BLOCK_STUDY_COUNT == 0:
            margin = 3 * np.sqrt(threshold * (1 - threshold) / study_count)
            if abs(hit_count / study_count - threshold) > margin:
                break
    return hit_count / study_count


def find_cheapest_design(
    model: PowerModel,
    max_seed_count: int,
    item_counts: Floats,
    compute_seed_cost: Callable[[np.ndarray], np.ndarray],
) -> Design:
    """Return the cheapest design with TARGET_POWER, or the largest if none has it.

    `item_counts[k - 1]` is the number of analysed items in a cell of k items, and
    `compute_seed_cost` maps k to the cost of one seed. An approximation picks the best design at
    each cost, and simulation bisects those.
    """
    seeds, items = np.mgrid[MIN_SEEDS : max_seed_count + 1, 1 : len(item_counts) + 1].reshape(2, -1)
    scores = _approximate_probit(model, seeds, item_counts[items - 1])
    cost_steps = np.floor(np.log(seeds * compute_seed_cost(items)) / np.log(COST_STEP))
    order = np.lexsort((-scores, cost_steps))
    best_cheaper_scores = np.r_[-np.inf, np.maximum.accumulate(scores[order])[:-1]]
    candidates = order[scores[order] > best_cheaper_scores]

    def simulate_candidate(index: int, threshold: float | None) -> Design:
        seed_count, item_count = int(seeds[candidates[index]]), int(items[candidates[index]])
        power = simulate_power(model, seed_count, item_counts[item_count - 1], threshold)
        return Design(seed_count, item_count, power)

    low, high, best = 0, len(candidates), None
    while low < high:
        middle = (low + high) // 2
        if (design := simulate_candidate(middle, TARGET_POWER)).power >= TARGET_POWER:
            high, best = middle, design
        else:
            low = middle + 1
    return best or design


def _standardize_effect(model: PowerModel, item_counts: Floats) -> Floats:
    variance = model.variances.compute_seed_variance(model.effect, model.dose_count, item_counts)
    return model.effect / np.sqrt(variance)


def _approximate_probit(model: PowerModel, seed_counts: np.ndarray, item_counts: Floats) -> Floats:
    """Return the probit of a t test's power on the centred profile, with Bonferroni's correction.

    TFCE lowers a band's threshold by the sixth root of its width.
    """
    centred_effect = _standardize_effect(model, item_counts) * (1 - BAND_WIDTH / model.layer_count)
    tail = ALPHA / (2 * model.contrast_count * model.layer_count)
    threshold = stdtrit(seed_counts - 1.0, 1 - tail) / BAND_WIDTH ** (1 / 6)
    spread = np.sqrt(1 + threshold**2 / (2 * (seed_counts - 1)))
    return (centred_effect * np.sqrt(seed_counts) - threshold) / spread
