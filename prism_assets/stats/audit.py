"""Stratified sampling, and the difference estimator of a scorer's bias."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv, gammaincinv

from prism_assets.stats.tfce import Floats

QUANTILES = np.array([0.025, 0.975])
PRIOR_COUNT = 0.5  # Jeffreys's, of disagreements in each direction


class Correction(NamedTuple):
    """An estimate with its 95% interval."""

    estimate: float
    low: float
    high: float


def allocate_sample(stratum_sizes: np.ndarray, priorities: Floats, size: int) -> np.ndarray:
    """Return each stratum's sample size: one, and the rest in proportion to `priorities`.

    This is Wright's exact allocation. No stratum gets more than its size.
    """
    limits = np.minimum(stratum_sizes, size)
    strata = np.repeat(np.arange(len(limits)), limits)
    counts = np.concatenate(list(map(np.arange, limits)))
    costs = np.sqrt(counts * (counts + 1)) / priorities[strata]
    return np.bincount(strata[np.argsort(costs, kind="stable")[:size]], minlength=len(limits))


def draw_stratified_sample(
    group_sizes: np.ndarray, strata: np.ndarray, sample_sizes: np.ndarray, random_state: int
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a simple random sample from each stratum, given only the sizes of its groups of units.

    `group_sizes` and `strata` are [groups]. Returns each drawn unit's group and its index in that
    group, in random order.
    """
    rng, drawn = np.random.default_rng(random_state), []
    for stratum, sample_size in enumerate(sample_sizes):
        groups = np.flatnonzero(strata == stratum)
        ends = np.cumsum(group_sizes[groups])
        units = rng.choice(ends[-1], sample_size, replace=False)
        indices = np.searchsorted(ends, units, side="right")
        drawn.append([groups[indices], units - (ends - group_sizes[groups])[indices]])
    groups, offsets = rng.permutation(np.hstack(drawn), axis=1)
    return groups, offsets


def estimate_correction(
    differences: Floats,
    weights: Floats,
    strata: np.ndarray,
    stratum_sizes: Floats,
    frame_shares: Floats,
) -> Correction:
    """Estimate the population's total of `weights` × `differences` from a stratified sample.

    The arrays are [sampled units]. A difference is rater minus scorer, or NaN if the unit is not
    rated. `stratum_sizes` has the population size of each unit's stratum. `frame_shares` has the
    share of the population that existed when the unit was drawn.

    A normal interval is too short when disagreements are few, and empty when there are none. So
    the positive and the negative total each get a gamma interval, as weighted counts do (Fay and
    Feuer), with Jeffreys's prior. The two are combined by Zou and Donner's MOVER. A stratum with no
    rated unit widens the interval by its whole weight.
    """
    is_rated = ~np.isnan(differences)
    counts = np.bincount(strata, is_rated)[strata]
    unrated_weight = (weights * stratum_sizes / np.bincount(strata)[strata])[counts == 0].sum()
    differences, weights, stratum_sizes = (
        v[is_rated] for v in (differences, weights, stratum_sizes)
    )
    strata, counts = strata[is_rated], counts[is_rated]
    expanded = weights * stratum_sizes / counts
    unsampled_share = 1 - frame_shares[is_rated] * counts / stratum_sizes
    parts = expanded * np.clip([differences, -differences], 0, None)  # [(positive, negative), n]
    means = np.array([np.bincount(strata, part)[strata] for part in parts]) / counts
    residuals = np.where(
        counts > 1, (parts - means) * np.sqrt(counts / (counts - 1).clip(1)), parts
    )
    covariance = (unsampled_share * residuals) @ residuals.T
    totals, variances = parts.sum(axis=1), np.diag(covariance)
    estimate = totals[0] - totals[1]
    margins = np.zeros(2)
    # The weight that a disagreement at a random unit of the population would have in the sample.
    if step := (expanded**2 * unsampled_share).sum() / (expanded.sum() or 1):
        mean, variance = totals + PRIOR_COUNT * step, variances + PRIOR_COUNT * step**2
        limits = gammaincinv(mean**2 / variance, QUANTILES[:, None]) * variance / mean
        below, above = (totals - limits[0]).clip(0), limits[1] - totals
        correlation = covariance[0, 1] / (np.sqrt(variances.prod()) or 1)
        first, second = np.array([[below[0], above[0]], [above[1], below[1]]])
        margins = np.sqrt(first**2 + second**2 - 2 * correlation * first * second)
    low, high = estimate + (margins + unrated_weight) * [-1, 1]
    return Correction(float(estimate), float(low), float(high))


def compute_proportion_interval(outcomes: np.ndarray, weights: Floats) -> tuple[float, float]:
    """Return the 95% interval of the proportion of true `outcomes`, under sampling `weights`.

    It is Clopper and Pearson's at the effective sample size (Korn and Graubard). That size is at
    most Kish's, since the variance is underestimated if no heavily weighted unit is an exception.
    """
    weights = weights / weights.sum()
    proportion, size = np.average(outcomes, weights=weights), 1 / (weights**2).sum()
    if outcomes.all() or not outcomes.any():
        limit = float(QUANTILES[0] ** (1 / size))
        return (limit, 1.0) if outcomes.all() else (0.0, 1 - limit)
    variance = ((weights * (outcomes - proportion)) ** 2).sum()
    size = min(size, proportion * (1 - proportion) / variance)
    low, high = betaincinv(size * proportion + [0, 1], size * (1 - proportion) + [1, 0], QUANTILES)
    return float(low), float(high)
