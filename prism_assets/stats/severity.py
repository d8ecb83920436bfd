"""The model's error shares at patients' accuracies, and their difference from the patients'."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from prism_assets.stats.clusters import ALPHA
from prism_assets.stats.tfce import Floats

ACCURACY_WINDOW = 0.1  # a condition's weight falls linearly to 0 at this distance
MIN_ERRORS = 20  # the model's weighted errors near an accuracy, for it to be compared


class Comparison(NamedTuple):
    """Mean shares over the matched patients. Each array has shape [errors]."""

    matched_count: int
    accuracy: float
    patient_share: Floats
    model_share: Floats
    ci_low: Floats  # of model_share − patient_share
    ci_high: Floats
    p: Floats


def compare_at_equal_accuracy(
    counts: Floats, error_counts: Floats, trial_counts: Floats, accuracy: Floats, shares: Floats
) -> Comparison:
    """Compare the model with patients' `accuracy` [patients] and `shares` [patients, errors].

    `counts` [seeds, conditions, errors] has each error's count, and `error_counts` and
    `trial_counts` [seeds, conditions] have those of all errors and all trials. The model's share at
    a patient's accuracy is the error's part of all errors in the nearby conditions, times the
    patient's error rate. The variance is the jackknife's over seeds plus that between patients.
    """
    condition_errors = error_counts.sum(axis=0)
    condition_accuracy = 1 - condition_errors / trial_counts.sum(axis=0)
    levels, level_indices = np.unique(accuracy.round(2), return_inverse=True)
    weights = (1 - abs(levels[:, None] - condition_accuracy) / ACCURACY_WINDOW).clip(0)
    is_matched = (weights @ condition_errors >= MIN_ERRORS)[level_indices]
    if not is_matched.any():
        return Comparison(0, np.nan, *np.full((5, shares.shape[1]), np.nan))
    accuracy, shares = accuracy[is_matched], shares[is_matched]
    matched_levels, level_indices = np.unique(level_indices[is_matched], return_inverse=True)
    weights, error_rates = weights[matched_levels], 1 - accuracy
    level_counts = weights @ counts  # [seeds, levels, errors]
    level_errors = (error_counts @ weights.T)[..., None]
    parts = level_counts.sum(axis=0) / level_errors.sum(axis=0)  # [levels, errors]
    expected = error_rates[:, None] * parts[level_indices]
    differences, level_rates = expected - shares, np.bincount(level_indices, error_rates)
    level_rates /= len(shares)

    remaining_counts, remaining_errors = (a.sum(axis=0) - a for a in (level_counts, level_errors))
    jackknife_parts = np.divide(
        remaining_counts,
        remaining_errors,
        out=np.broadcast_to(parts, level_counts.shape).copy(),
        where=remaining_errors > 1e-9,
    )
    seed_count = np.count_nonzero(level_errors.sum(axis=(1, 2)))
    estimates = level_rates @ jackknife_parts
    model_variance = (len(counts) - 1) * estimates.var(axis=0)
    # The jackknife gives 0 for an error that the model never made, so counting noise is a floor.
    pooled_errors = condition_errors[weights.any(axis=0)].sum() + 4
    pooled_part = (counts[:, weights.any(axis=0)].sum(axis=(0, 1)) + 2) / pooled_errors
    floor = error_rates.mean() ** 2 * pooled_part * (1 - pooled_part) / pooled_errors
    model_variance = np.maximum(model_variance, floor)
    patient_df = max(len(shares) - 1, 1)
    patient_variance = differences.var(axis=0) / patient_df
    variance = model_variance + patient_variance
    with np.errstate(invalid="ignore", divide="ignore"):  # one seed, or no error, gives NaN
        seed_df = seed_count - 1 or np.nan
        df = variance**2 / (model_variance**2 / seed_df + patient_variance**2 / patient_df)
        mean, margin = differences.mean(axis=0), stdtrit(df, 1 - ALPHA / 2) * np.sqrt(variance)
        p = 2 * stdtr(df, -abs(mean) / np.sqrt(variance))
    means = shares.mean(axis=0), expected.mean(axis=0)
    return Comparison(len(shares), accuracy.mean(), *means, mean - margin, mean + margin, p)
