"""Compare a cluster with a control window, at equal dose and at equal accuracy. NaN is missing."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from prism_assets.stats.equal_accuracy import (
    MIN_ACCURACY,
    build_jackknife_masks,
    compute_jackknife_deviations,
    compute_matching_weights,
    find_overlapping_doses,
)
from prism_assets.stats.maps import Sums, compute_ci_half_width
from prism_assets.stats.profiles import compute_nanmean
from prism_assets.stats.tfce import Floats

ACCURACY_KNOTS = np.linspace(MIN_ACCURACY, 1, 7)


class WindowOutcomes(NamedTuple):
    """The outcomes of one window's lesions, each [seeds, doses]."""

    accuracy: Floats
    contrast: Floats


class Effect(NamedTuple):
    """A difference with its 95% interval and p, all NaN if the windows cannot be compared."""

    effect: float
    low: float
    high: float
    p: float
    seeds: int


def compare_at_equal_dose(cluster: Floats, control: Floats) -> Effect:
    """Run a paired t test of two contrasts [seeds, doses], over the doses that both have."""
    return _run_t_test(compute_nanmean(cluster - control))


def compare_at_equal_accuracy(cluster: WindowOutcomes, control: WindowOutcomes) -> Effect:
    """Test the cluster's term in a regression of each lesion's contrast on a spline in accuracy.

    The predictor is the lesion's accuracy, not its dose's mean: a window with all-or-nothing
    lesions has a different mix of errors at the same mean. The standard error is a jackknife over
    seeds.
    """
    accuracy, contrast = map(np.hstack, zip(cluster, control, strict=True))
    means = (compute_nanmean(window.accuracy, axis=0) for window in (cluster, control))
    is_included = find_overlapping_doses(*means) & (accuracy >= MIN_ACCURACY) & (accuracy < 1)
    seeds, doses = np.nonzero(is_included)
    hat_basis = [
        np.interp(accuracy[is_included], ACCURACY_KNOTS, knot_values)
        for knot_values in np.eye(len(ACCURACY_KNOTS))
    ]
    included_seeds, seed_indices = np.unique(seeds, return_inverse=True)
    weights = compute_matching_weights(
        doses < cluster.accuracy.shape[1],
        np.column_stack(hat_basis),
        build_jackknife_masks(len(included_seeds))[:, seed_indices],
    )
    if not weights.size or np.isnan(weights).any():
        return _run_t_test(np.array([]))
    estimates = weights @ contrast[is_included]
    return _run_t_test(estimates[0] + compute_jackknife_deviations(estimates[1:]))


def _run_t_test(differences: Floats) -> Effect:
    """Run a two-sided t test on `differences` [seeds]. p is at least a sign test's minimum."""
    sums = Sums.from_values(differences[:, None], axis=0)
    seed_count = int(sums.n.item())
    if seed_count < 2:
        return Effect(np.nan, np.nan, np.nan, np.nan, seed_count)
    mean, se, t = sums.estimate()
    half_width = compute_ci_half_width(se, sums.n)
    p = max(2 * stdtr(seed_count - 1, -abs(t.item())), 2.0 ** (1 - seed_count))
    return Effect(
        mean.item(), (mean - half_width).item(), (mean + half_width).item(), float(p), seed_count
    )
