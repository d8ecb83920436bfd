"""The sensitivity of a cluster to the choice of items."""

from typing import NamedTuple

import numpy as np
from scipy.stats import permutation_test, ttest_ind_from_stats

from prism_assets.stats.bootstrap import compute_percentile_interval, draw_bootstrap_weights
from prism_assets.stats.clusters import MIN_SEEDS
from prism_assets.stats.profiles import centre_profiles, compute_nanmean, compute_weighted_nanmean
from prism_assets.stats.tfce import Floats

ITEM_PERMUTATION_RANDOM_SEED = 3
PERMUTATION_BATCH_SIZE = 1000  # bounds memory
MIN_STANDARD_ERROR = 1e-9
# A bootstrap interval excludes 0 if all items share a sign, so the sign test's bound applies.
MIN_ITEMS = MIN_SEEDS


class ItemSpread(NamedTuple):
    effect: tuple[float, float]  # the 95% interval of the cluster's mean contrast
    excess: tuple[float, float]  # the same for its excess over the mean of all layers
    influential: int  # the index of the item whose removal minimizes min(effect, excess)
    effect_without: float  # the mean contrast without that item


def bootstrap_items(
    profiles: Floats, trial_counts: Floats, layers: slice, bootstraps: int
) -> ItemSpread | None:
    """Resample the items of a contrast [items, seeds, layers] that is positive in `layers`.

    Every mean is weighted by `trial_counts` [items, seeds]. Return None if fewer than MIN_ITEMS
    items are scored.
    """
    by_item = np.array(
        [
            compute_weighted_nanmean(compute_nanmean(values[..., layers]), trial_counts)
            for values in (profiles, centre_profiles(profiles))
        ]
    )
    scored = np.flatnonzero(~np.isnan(by_item[0]))
    if len(scored) < MIN_ITEMS:
        return None
    weights = trial_counts[scored].sum(axis=1)
    totals, draws = by_item[:, scored] * weights, draw_bootstrap_weights(len(scored), bootstraps).T
    resampled = totals @ draws / (weights @ draws)
    effect, excess = map(tuple, compute_percentile_interval(resampled).T.tolist())
    leave_one_out = (totals.sum(axis=1, keepdims=True) - totals) / (weights.sum() - weights)
    item = int(leave_one_out.min(axis=0).argmin())
    return ItemSpread(effect, excess, int(scored[item]), float(leave_one_out[0, item]))


def compare_item_groups(first: Floats, second: Floats, permutations: int) -> float | None:
    """Return the two-sided p of the difference of two groups' means, by permuting their items.

    The statistic is Welch's t, because the groups' variances differ. Permuting is still liberal if
    a small group has the larger variance, so p is at least that of Welch's test. Return None if a
    group has fewer than two items.
    """
    if min(len(first), len(second)) < 2:
        return None

    def compute_t(a: Floats, b: Floats, axis: int) -> Floats:
        variance = sum(group.var(axis, ddof=1) / group.shape[axis] for group in (a, b))
        return abs(a.mean(axis) - b.mean(axis)) / np.maximum(np.sqrt(variance), MIN_STANDARD_ERROR)

    result = permutation_test(
        (first, second),
        compute_t,
        n_resamples=permutations,
        batch=PERMUTATION_BATCH_SIZE,
        alternative="greater",
        rng=ITEM_PERMUTATION_RANDOM_SEED,
    )
    moments = [(g.mean(), max(g.std(ddof=1), MIN_STANDARD_ERROR), len(g)) for g in (first, second)]
    welch = ttest_ind_from_stats(*moments[0], *moments[1], equal_var=False)
    return float(max(result.pvalue, welch.pvalue))
