"""BLUM: predict lesion loads [patients, regions] from error profiles [profiles, kinds].

The model is ridge regression on the square roots of the shares, which stabilizes their sampling
variance. Nothing is scaled or tuned on the data, so a held-out patient does not affect the fit.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from prism_assets.stats.clusters import ALPHA
from prism_assets.stats.nulls import compute_p_values
from prism_assets.stats.tfce import Floats

RIDGE_PENALTY = 0.25
MATCH_COUNT = 5  # patients matched to each condition
STRATUM_SIZE = 4  # patients. In a larger stratum, lesion volume would still vary
BLOCK_SIZE = 1024  # conditions per block, which bounds memory
PERMUTATION_RANDOM_SEED = 3


class Projection(NamedTuple):
    """One ridge fit per profile, each without its held-out patients. It is linear in the loads."""

    design: Floats  # [patients, terms]
    held_out: np.ndarray  # [profiles, patients held out]
    weights: Floats  # [profiles, terms]

    @classmethod
    def fit(cls, patients: Floats, profiles: Floats, held_out: np.ndarray) -> Projection:
        """Fit on `patients` [patients, kinds] for each of `profiles`, excluding `held_out`."""
        design, query_design = (
            np.insert(np.sqrt(shares), 0, 1, axis=1) for shares in (patients, profiles)
        )
        held_out_design = design[held_out]
        gram = design.T @ design - held_out_design.mT @ held_out_design
        offset = query_design - gram[:, 0] / gram[:, :1, 0]
        ridge = np.diag([0] + [RIDGE_PENALTY] * patients.shape[1])
        return cls(design, held_out, np.linalg.solve(gram + ridge, offset[..., None])[..., 0])

    def compute_held_out_weights(self) -> Floats:
        """Return the weights [profiles, held out] to subtract from a sum over all patients."""
        return np.einsum("phk,pk->ph", self.design[self.held_out], self.weights)

    def predict_deviation(self, loads: Floats) -> Floats:
        """Return the predicted loads [profiles, regions] minus the training patients' mean."""
        held_out_term = np.einsum(
            "ph,phr->pr", self.compute_held_out_weights(), loads[self.held_out]
        )
        return self.weights @ (self.design.T @ loads) - held_out_term


class ChanceResult(NamedTuple):
    """The permutation test's result. `r`, `chance_r` and `p` have shape [conditions]."""

    r: Floats
    chance_r: Floats
    p: Floats
    share: float
    chance_share: float
    share_p: float


def predict_loads(patients: Floats, loads: Floats, profiles: Floats) -> Floats:
    """Return the loads [profiles, regions] predicted by the fit to all patients."""
    held_out = np.empty((len(profiles), 0), int)
    projection = Projection.fit(patients, profiles, held_out)
    return loads.mean(axis=0) + projection.predict_deviation(loads)


def cross_validate(patients: Floats, loads: Floats) -> tuple[Floats, Floats]:
    """Return the leave-one-out r and R², each [regions]. Both are NaN for a constant region.

    They use deviations from the training patients' mean, which by itself would correlate at −1.
    """
    patient_count = len(patients)
    projection = Projection.fit(patients, patients, np.arange(patient_count)[:, None])
    predicted = projection.predict_deviation(loads)
    actual = (loads - loads.mean(axis=0)) * patient_count / (patient_count - 1)
    sum_of_squares = np.where(np.ptp(loads, axis=0) > 0, (actual**2).sum(axis=0), np.nan)
    norm_product = np.sqrt(sum_of_squares * patient_count * predicted.var(axis=0))
    r = (predicted * actual).sum(axis=0) / np.where(norm_product > 0, norm_product, np.nan)
    return r, 1 - ((actual - predicted) ** 2).sum(axis=0) / sum_of_squares


def find_nearest_patients(patients: Floats, profiles: Floats) -> tuple[Floats, np.ndarray]:
    """Return the nearest patients' Hellinger distances and indices, [profiles, MATCH_COUNT]."""
    distances, indices = KDTree(np.sqrt(patients / 2)).query(np.sqrt(profiles / 2), MATCH_COUNT)
    return np.asarray(distances), np.asarray(indices)


def stratify_by_volume(volume: Floats) -> list[np.ndarray]:
    """Return the patient indices of each stratum of similar lesion `volume` [patients]."""
    return np.array_split(volume.argsort(kind="stable"), max(len(volume) // STRATUM_SIZE, 1))


def compare_with_chance(
    projection: Projection, loads: Floats, strata: list[np.ndarray], permutations: int
) -> ChanceResult:
    """Test each prediction's correlation, over regions, with its held-out patients' loads.

    `loads` [patients, regions] are centred and permuted within `strata`. Each permutation gives
    every condition random patients' loads and a new fit. All conditions use the same permutations,
    so the null of the significant share preserves their dependence. The mean correlation breaks
    ties in that share.
    """
    rng = np.random.default_rng(PERMUTATION_RANDOM_SEED)
    orders = np.tile(np.arange(len(loads)), (1 + permutations, 1))
    centred = loads - loads.mean(axis=1, keepdims=True)
    for stratum in strata:
        orders[1:, stratum] = rng.permuted(orders[1:, stratum], axis=1)
        centred[stratum] -= centred[stratum].mean(axis=0)
    condition_count, columns = len(projection.weights), []
    significant_counts, r_sums = np.zeros((2, len(orders)))
    critical_rank = len(orders) - 1 - int(ALPHA * len(orders))
    for start in range(0, condition_count, BLOCK_SIZE):
        block = Projection(
            projection.design, *(array[start : start + BLOCK_SIZE] for array in projection[1:])
        )
        r = _compute_permuted_correlations(block, centred, orders)
        critical_r = np.partition(r, critical_rank, axis=0)[critical_rank]
        significant_counts += (r > critical_r).sum(axis=1)
        r_sums += r.sum(axis=1)
        columns.append([r[0], r[1:].mean(axis=0), (r >= r[0]).mean(axis=0)])
    score = significant_counts + (1 + r_sums / condition_count) / 4
    r, chance_r, p = np.concatenate(columns, axis=1)
    share = significant_counts / condition_count
    return ChanceResult(
        r, chance_r, p, share[0], share[1:].mean(), compute_p_values(score[:1], score)[0]
    )


def _compute_permuted_correlations(
    projection: Projection, centred: Floats, orders: np.ndarray
) -> np.ndarray:
    """Return r [orders, conditions] for the patient permutations `orders` [orders, patients].

    For speed, this computes `predict_deviation` with sparse products in single precision.
    """
    arrays = projection.design, projection.weights, centred, projection.compute_held_out_weights()
    design, weights, lesions, held_out_weights = (array.astype(np.float32) for array in arrays)
    csr_indices = (
        projection.held_out.ravel(),
        np.arange(0, held_out_weights.size + 1, held_out_weights.shape[1]),
    )
    held_out_matrix, match_matrix = (
        csr_array((array.ravel(), *csr_indices), (len(held_out_weights), len(design)))
        for array in (held_out_weights, np.ones_like(held_out_weights))
    )
    r = np.empty((len(orders), len(held_out_weights)), np.float32)
    for row, order in zip(r, orders, strict=True):
        loads = lesions[order]
        predicted, actual = weights @ (design.T @ loads), match_matrix @ loads
        predicted -= held_out_matrix @ loads
        norm_product = np.sqrt(np.vecdot(predicted, predicted) * np.vecdot(actual, actual))
        row[:] = np.vecdot(predicted, actual) / np.maximum(norm_product, 1e-12)
    return r
