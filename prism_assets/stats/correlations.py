"""Spearman correlations of error rates [kinds, patients] with loads [regions, patients].

A correlation with a constant is NaN, and does not affect any other correlation.
"""

import numpy as np
from scipy.special import stdtr
from scipy.stats import rankdata

from prism_assets.stats.tfce import Floats

MAX_BLOCK_ELEMENTS = 2**15  # patients × resamples per block, which fits the CPU cache
NORM_TOLERANCE = 1e-9  # a smaller relative norm is rounding error


def build_nuisance_basis(covariates: Floats) -> Floats:
    """Return orthonormal rows spanning a constant and the ranks of `covariates` [k, patients]."""
    design = np.vstack([np.ones(covariates.shape[1]), rankdata(covariates, axis=1)])
    _, singular_values, basis = np.linalg.svd(design, full_matrices=False)
    return basis[singular_values > NORM_TOLERANCE * singular_values[0]]


def standardize_ranks(values: Floats, basis: Floats | None = None) -> Floats:
    """Return the ranks of `values` [rows, patients], residualized and scaled to unit norm.

    The projection on `basis` is removed, or the mean if `basis` is None. The dot product of two
    rows is then their Spearman correlation, partial if there is a `basis`.
    """
    ranks = rankdata(values, axis=1)
    fitted = ranks.mean(axis=1, keepdims=True) if basis is None else ranks @ basis.T @ basis
    residuals = ranks - fitted
    norm = np.linalg.norm(residuals, axis=1, keepdims=True)
    varies = norm > NORM_TOLERANCE * np.linalg.norm(ranks, axis=1, keepdims=True)
    return residuals / np.where(varies, norm, np.nan)


def compute_spearman_r(rates: Floats, loads: Floats, basis: Floats | None = None) -> Floats:
    """Return r [kinds, regions], partial if there is a nuisance `basis`."""
    return (standardize_ranks(rates, basis) @ standardize_ranks(loads, basis).T).clip(-1, 1)


def compute_spearman_p(r: Floats, patient_count: int) -> Floats:
    """Return the two-sided p of each `r`, from Student's t."""
    with np.errstate(divide="ignore"):
        return 2 * stdtr(patient_count - 2, -abs(r) * np.sqrt((patient_count - 2) / (1 - r**2)))


def bootstrap_spearman_r(rates: Floats, loads: Floats, weights: Floats) -> Floats:
    """Return r [kinds, regions, resamples] for the draw counts `weights` [resamples, patients].

    Each resample is re-ranked without sorting: a patient's rank follows from the number of draws
    below that patient's value and the number equal to it.
    """
    rate_orders, load_orders = ([_SortOrder(row) for row in rows] for rows in (rates, loads))
    r = np.empty((len(rates), len(loads), len(weights)))
    block_size = max(MAX_BLOCK_ELEMENTS // weights.shape[1], 32)
    for start in range(0, len(weights), block_size):
        block = slice(start, start + block_size)
        draws = np.ascontiguousarray(weights[block].T)
        ranked = [order.compute_centred_ranks(draws) for order in rate_orders]
        with np.errstate(invalid="ignore"):
            weighted = np.stack(
                [draws * ranks / _compute_weighted_norm(ranks, draws) for ranks in ranked]
            )
            for region, order in enumerate(load_orders):
                ranks = order.compute_centred_ranks(draws)
                products = np.einsum("kpb,pb->kb", weighted, ranks)
                r[:, region, block] = products / _compute_weighted_norm(ranks, draws)
    return r


def compute_rank_influence(values: Floats, loads: Floats, basis: Floats) -> Floats:
    """Return each patient's effect on r through the other patients' ranks, [regions, patients].

    r is that of `values` [patients] with `loads` [regions, patients], which are standardized ranks.
    A patient's value raises the rank of every patient above it by 1.
    """
    norm = standardize_ranks(values[None], basis)[0] @ rankdata(values)
    influence = -_SortOrder(values).compute_centred_ranks(loads.T).T / (2 * norm)
    return influence - influence.mean(axis=1, keepdims=True)


class _SortOrder:
    """The sort order of one variable [patients], with the bounds of each patient's run of ties."""

    def __init__(self, values: Floats) -> None:
        self.indices = np.argsort(values)
        self.tie_start = np.searchsorted(values[self.indices], values, side="left")
        self.tie_stop = np.searchsorted(values[self.indices], values, side="right")

    def compute_centred_ranks(self, draws: Floats) -> Floats:
        """Return 2 · (rank − mean rank), an integer, for `draws` [patients, resamples]."""
        draws_below = np.zeros((len(draws) + 1, draws.shape[1]))
        np.cumsum(draws[self.indices], axis=0, out=draws_below[1:])
        draws_below -= draws_below[-1] / 2
        return draws_below[self.tie_start] + draws_below[self.tie_stop]


def _compute_weighted_norm(ranks: Floats, draws: Floats) -> Floats:
    return np.sqrt(np.einsum("pb,pb,pb->b", ranks, ranks, draws))
