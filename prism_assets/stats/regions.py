"""Resampling tests, over patients, of whether a region correlates more with one of two scores."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from prism_assets.stats.correlations import (
    build_nuisance_basis,
    compute_rank_influence,
    standardize_ranks,
)
from prism_assets.stats.tfce import Floats

MIN_LESIONED = 10  # patients with a lesion in a region, for it to be tested
MAX_BLOCK_ELEMENTS = 2**18
PERMUTATION_RANDOM_SEED = 3
THINNING_RANDOM_SEED = 4
SIGN_FLIP_RANDOM_SEED = 5


class Comparison(NamedTuple):
    """The inputs of a test of correlation differences. NaN marks a constant error or region."""

    differences: Floats  # [contrasts, patients]: A's standardized ranks minus B's
    loads: Floats  # [regions, patients]: standardized ranks
    basis: Floats  # [1 + covariates, patients]: the nuisance basis removed from both
    testable: np.ndarray  # [regions]
    standard_errors: Floats  # [contrasts, regions], of the observed d_r

    @classmethod
    def from_rates(
        cls, a: Floats, b: Floats, loads: Floats, covariates: Floats | None = None
    ) -> Comparison:
        """Rank the rates `a` and `b` [contrasts, patients]. `covariates` are partialled out."""
        basis = build_nuisance_basis(loads[:0] if covariates is None else covariates)
        ranked = standardize_ranks(loads, basis)
        testable = ((loads > 0).sum(axis=1) >= MIN_LESIONED) & ~np.isnan(ranked[:, 0])
        differences = standardize_ranks(a, basis) - standardize_ranks(b, basis)
        standard_errors = np.empty((len(differences), len(ranked)))
        for index, difference in enumerate(differences):
            products = difference * ranked
            influence = products + compute_rank_influence(a[index], ranked, basis)
            influence -= compute_rank_influence(b[index], ranked, basis)
            # Never below the resampled statistics' divisor, so the test stays valid at any size.
            standard_errors[index] = np.linalg.norm([products, influence], axis=-1).max(axis=0)
        return cls(differences, ranked, basis, testable, standard_errors)

    def compute_d_r(self) -> Floats:
        """Return r(A) − r(B), [contrasts, regions]."""
        return self.differences @ self.loads.T

    def compute_t(self) -> Floats:
        """Return t [contrasts, regions], with NaN where there is no test."""
        d_r = self.compute_d_r()
        return np.where(self.testable & ~np.isnan(d_r), _divide(d_r, self.standard_errors), np.nan)

    def compute_permutation_null(self, resample_count: int) -> Floats:
        """Return `_compute_null` for permuted patients: exact if scores do not follow lesions."""
        rng, patient_count = np.random.default_rng(PERMUTATION_RANDOM_SEED), self.loads.shape[1]

        def permute_patients(count: int) -> Floats:
            orders = rng.permuted(np.tile(np.arange(patient_count), (count, 1)), axis=1)
            return self.differences.take(orders, axis=1)

        return self._compute_null(permute_patients, resample_count)

    def compute_sign_flip_null(self, resample_count: int) -> Floats:
        """Return `_compute_null` for flipped signs, which keep each patient's own variance."""
        rng, patient_count = np.random.default_rng(SIGN_FLIP_RANDOM_SEED), self.loads.shape[1]

        def flip_signs(count: int) -> Floats:
            return self.differences[:, None] * np.sign(rng.random((count, patient_count)) - 0.5)

        return self._compute_null(flip_signs, resample_count)

    def _compute_null(self, resample: Callable[[int], Floats], resample_count: int) -> Floats:
        """Return the largest |t| over testable regions, [contrasts, 1 + resample_count].

        Arrangement 0 is the observed one. `resample` returns differences [contrasts, count,
        patients]. Patients with large lesions vary more, so they are not exchangeable even where
        d_r is 0. Studentizing allows for that in large samples (DiCiccio and Romano, 2017). The
        resampled residuals are fitted to the covariates again, as in Freedman and Lane's scheme.
        """
        loads = self.loads[self.testable]
        blocks = [np.nan_to_num(abs(self.compute_t())).max(axis=1, keepdims=True)]
        block_size = max(MAX_BLOCK_ELEMENTS // self.differences.size, 16)
        for start in range(0, resample_count, block_size):
            resampled = resample(min(block_size, resample_count - start))
            resampled = resampled.reshape(-1, loads.shape[1])
            resampled -= resampled @ self.basis.T @ self.basis
            t = _divide(resampled @ loads.T, np.sqrt(resampled**2 @ (loads**2).T))
            blocks.append(abs(t).max(axis=1, initial=0).reshape(len(self.differences), -1))
        return np.concatenate(blocks, axis=1)


def _divide(d_r: Floats, standard_errors: Floats) -> Floats:
    return np.divide(d_r, standard_errors, out=np.zeros_like(d_r), where=standard_errors > 0)


def thin_counts(a: Floats, b: Floats, item_counts: Floats) -> tuple[Floats, Floats]:
    """Binomially thin the commoner of rates `a` and `b` [contrasts, patients] to equal totals."""
    counts = np.rint(np.stack([a, b]) * item_counts).astype(np.int64)
    totals = counts.sum(axis=-1, keepdims=True)
    rng = np.random.default_rng(THINNING_RANDOM_SEED)
    thinned = rng.binomial(counts, totals.min(axis=0) / totals.clip(1))
    return thinned[0] / item_counts, thinned[1] / item_counts
