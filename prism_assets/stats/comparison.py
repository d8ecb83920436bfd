"""The difference between two studies' layer profiles. NaN is missing throughout."""

from collections.abc import Iterator
from itertools import combinations
from math import comb

import numpy as np
from numpy.polynomial.legendre import legvander

from prism_assets.stats.clusters import ALPHA, MIN_SEEDS
from prism_assets.stats.equal_accuracy import (
    MIN_ACCURACY,
    build_jackknife_masks,
    compute_jackknife_deviations,
    compute_matching_weights,
    find_overlapping_doses,
)
from prism_assets.stats.maps import ZERO_TOLERANCE, LayerMap, Sums, clip_t, layer_map
from prism_assets.stats.nulls import (
    BLOCK_SIZE,
    compute_family_p,
    compute_label_swap_null,
    generate_label_swaps,
)
from prism_assets.stats.profiles import compute_nanmean
from prism_assets.stats.tfce import Floats, compute_tfce

RANDOM_SEED = 3
# The prior standard deviations of the Legendre coefficients, from degree 1, of an error's share
# as a function of accuracy. The intercept has no prior.
CURVE_SCALES = 0.2 * 0.5 ** np.arange(7)
MIN_CELL_VARIANCE = 1e-5  # keeps the regression well conditioned on data with no noise


def interpolate_layers(cells: Floats, depths: Floats, grid: Floats) -> Floats:
    """Return `cells` [..., layers, doses], which lie at `depths`, at the depths in `grid`.

    The result is NaN outside the range of `depths`, and beside a missing layer.
    """
    indices = np.arange(len(depths))
    positions = np.interp(grid.round(12), depths.round(12), indices, np.nan, np.nan)
    lower, upper = (np.nan_to_num(bound(positions)).astype(int) for bound in (np.floor, np.ceil))
    fraction = (positions - lower)[:, None]
    return cells[..., lower, :] * (1 - fraction) + cells[..., upper, :] * fraction


def has_enough_seeds(first_count: int, second_count: int, is_paired: bool) -> bool:
    """Return whether the test of the difference can reach p ≤ ALPHA."""
    if is_paired:
        return first_count >= MIN_SEEDS
    tie_count = 1 + (first_count == second_count)  # exchanging equal groups keeps |t|
    arrangement_count = comb(first_count + second_count, first_count)
    return min(first_count, second_count) > 1 and tie_count / arrangement_count <= ALPHA


def compute_difference_map(
    first: Floats, second: Floats, is_paired: bool, confirmatory: np.ndarray, permutations: int
) -> tuple[LayerMap, Floats]:
    """Test `first` − `second`, each [contrasts, seeds, layers]. Return its map and corrected p.

    Paired differences have their signs flipped, with a missing one as 0. Otherwise the statistic is
    Welch's t, and seeds are permuted between the studies. That is too liberal if one study is much
    noisier, so p is at least that of a wild bootstrap, which keeps each study's own variance.
    """
    if is_paired:
        differences = np.nan_to_num(first - second)
        observed = layer_map(differences)._replace(mean=compute_nanmean(first - second, axis=1))
        nulls = [compute_label_swap_null(differences, permutations)]
    else:
        has_both = ~(np.isnan(first).all(axis=1) | np.isnan(second).all(axis=1))
        first, second = (np.where(has_both[:, None], study, np.nan) for study in (first, second))
        observed = _compute_welch_map(Sums.from_values(first, 1), Sums.from_values(second, 1))
        nulls = [
            compute_null(first, second, permutations)
            for compute_null in (_compute_permutation_null, _compute_wild_bootstrap_null)
        ]
    p_values = [compute_family_p(observed.tfce, null, confirmatory) for null in nulls]
    return observed, np.max(p_values, axis=0)


def _compute_permutation_null(first: Floats, second: Floats, permutations: int) -> Floats:
    """Return the largest |TFCE| [contrasts, arrangements], with seeds permuted between studies."""
    pooled = np.concatenate([first, second], axis=1)
    in_first = np.arange(pooled.shape[1]) < first.shape[1]
    blocks = [
        [_compute_max_tfce(values, masks, 1 - masks) for values in pooled]
        for masks in _generate_assignments(in_first, permutations)
    ]
    return np.concatenate(blocks, axis=1)


def _compute_wild_bootstrap_null(first: Floats, second: Floats, permutations: int) -> Floats:
    """Return the same, with random signs on each seed's residual from its study's mean."""
    residuals = np.concatenate(
        [study - compute_nanmean(study, axis=1)[:, None] for study in (first, second)], axis=1
    )
    in_first = np.arange(residuals.shape[1]) < first.shape[1]
    blocks = [
        [_compute_max_tfce(values, signs * in_first, signs * ~in_first) for values in residuals]
        for signs in generate_label_swaps(len(in_first), permutations)
    ]
    return np.concatenate(blocks, axis=1)


def _compute_max_tfce(values: Floats, *weights_by_study: Floats) -> Floats:
    """`values` is [seeds, layers]. A study's weights [arrangements, seeds] are 0, 1 or −1."""
    filled, present = np.nan_to_num(values), (~np.isnan(values)).astype(float)
    sums = (Sums(w @ filled, abs(w) @ filled**2, abs(w) @ present) for w in weights_by_study)
    return abs(_compute_welch_map(*sums).tfce).max(axis=-1)


def _generate_assignments(in_first: np.ndarray, permutations: int) -> Iterator[Floats]:
    """Yield blocks of masks [arrangements, seeds] of the first study, the observed one first."""
    seeds, first_count = np.arange(len(in_first)), int(in_first.sum())
    if comb(len(seeds), first_count) <= permutations:
        masks = np.array([np.isin(seeds, group) for group in combinations(seeds, first_count)])
    else:
        rng = np.random.default_rng(RANDOM_SEED)
        masks = np.vstack([in_first, rng.permuted(np.tile(in_first, (permutations, 1)), axis=1)])
    for start in range(0, len(masks), BLOCK_SIZE):
        yield masks[start : start + BLOCK_SIZE].astype(float)


def _compute_welch_map(first: Sums, second: Sums) -> LayerMap:
    (first_mean, first_se, _), (second_mean, second_se, _) = first.estimate(), second.estimate()
    mean, se = first_mean - second_mean, np.sqrt(first_se**2 + second_se**2)
    with np.errstate(divide="ignore", invalid="ignore"):
        uncapped = np.where((abs(mean) >= ZERO_TOLERANCE) & ~np.isnan(se), mean / se, 0)
    return LayerMap(mean, se, uncapped, t := clip_t(uncapped), compute_tfce(t))


def compute_equal_accuracy_map(
    first: Floats,
    second: Floats,
    contrast_matrix: Floats,
    is_paired: bool,
    confirmatory: np.ndarray,
    permutations: int,
) -> tuple[LayerMap, Floats]:
    """Repeat `compute_difference_map` at equal accuracy. The mean is NaN with no overlap.

    `first` and `second` are shares [kinds, seeds, layers, doses], of which kind 0 is accuracy.
    `contrast_matrix` is [contrasts, kinds]. The seeds' values are jackknife pseudo-values. Few
    doses leave the curve between them uncertain, and every seed shares that error. The tested mean
    is therefore scaled down, so that t has the variance of that error in its denominator too.
    """
    share_estimates, curve_error = _estimate_matched_differences(first, second, is_paired)
    estimates = contrast_matrix @ share_estimates  # [1 + seeds, contrasts, layers]
    mean = np.where(np.isnan(estimates).any(axis=0), np.nan, estimates[0])
    groups = [estimates[1:]] if is_paired else np.split(estimates[1:], [first.shape[1]])
    deviations = [compute_jackknife_deviations(group).swapaxes(0, 1) for group in groups]
    variance = sum(values.var(axis=1, ddof=1) / values.shape[1] for values in deviations)
    scale = np.sqrt((variance + ZERO_TOLERANCE) / (variance + curve_error**2 + ZERO_TOLERANCE))
    observed, p = compute_difference_map(
        (scale * mean)[:, None] + deviations[0],
        np.zeros_like(deviations[0]) if is_paired else -deviations[1],
        is_paired,
        confirmatory,
        permutations,
    )
    return observed._replace(mean=mean), p


def _estimate_matched_differences(
    first: Floats, second: Floats, is_paired: bool
) -> tuple[Floats, Floats]:
    """Return the jackknife's estimates [1 + seeds, kinds, layers], and the curve's error [layers].

    Each layer has its own regression, with a point for each study's dose. Accuracy is pooled over
    seeds, since that of a cell with few items is mostly noise.
    """
    first_count, second_count = first.shape[1], second.shape[1]
    masks = build_jackknife_masks(first_count + second_count * (not is_paired))
    (first_means, first_precision), (second_means, second_precision) = (
        _pool_seeds(first, masks[:, :first_count]),
        _pool_seeds(second, masks[:, -second_count:]),
    )
    means = np.concatenate([first_means, second_means], axis=-1)
    overlap = find_overlapping_doses(first_means[0, 0], second_means[0, 0])
    precision = np.concatenate([first_precision, second_precision], axis=-1)
    precision *= overlap & (means[0, 0] >= MIN_ACCURACY)
    means = np.nan_to_num(means)
    basis = legvander(2 * means[:, 0] - 1, len(CURVE_SCALES)) * np.append(1, CURVE_SCALES)
    in_first = np.arange(means.shape[-1]) < first.shape[-1]
    penalties = np.append(0, np.ones(len(CURVE_SCALES)))
    weights = compute_matching_weights(in_first, basis, precision, penalties)
    curve_error = np.linalg.norm(np.vecmat(weights[0], basis[0]), axis=-1)
    return np.vecdot(weights[:, None], means), curve_error


def _pool_seeds(shares: Floats, masks: Floats) -> tuple[Floats, Floats]:
    """Return means [masks, kinds, layers, doses], and a contrast's precision without the kinds."""
    counts = np.tensordot(masks, ~np.isnan(shares[0]), (1, 0))
    with np.errstate(invalid="ignore"):
        means = np.tensordot(masks, np.nan_to_num(shares), (1, 1)) / counts[:, None]
    share_variance = compute_nanmean(((shares[1:] - means[0, 1:, None]) ** 2).ravel())
    return means, counts / np.fmax(2 * share_variance, MIN_CELL_VARIANCE)
