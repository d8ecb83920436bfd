"""Percentile bootstrap intervals. A resample is a vector of draw counts, one per subject."""

import numpy as np

from prism_assets.stats.tfce import Floats

RANDOM_SEED = 2
INTERVAL_QUANTILES = np.array([0.025, 0.975])


def draw_bootstrap_weights(subject_count: int, resample_count: int) -> Floats:
    """Return draw counts [resamples, subjects], from a fixed random stream."""
    rng = np.random.default_rng(RANDOM_SEED)
    probabilities = np.full(subject_count, 1 / subject_count)
    return rng.multinomial(subject_count, probabilities, size=resample_count).astype(float)


def compute_percentile_interval(estimates: Floats) -> Floats:
    """Return the 95% interval [(low, high), ...] of `estimates` [..., resamples], skipping NaN.

    The result equals `np.nanpercentile` bit for bit, without its Python loop over the rows. A row
    with no estimate gives NaN.
    """
    if not estimates.shape[-1]:
        return np.full((2, *estimates.shape[:-1]), np.nan)
    ordered = np.sort(estimates)  # NaN sorts last
    last_index = np.maximum(ordered.shape[-1] - 1 - np.isnan(ordered).sum(-1, keepdims=True), 0)
    positions = last_index * INTERVAL_QUANTILES
    indices = positions.astype(int)
    below = np.take_along_axis(ordered, indices, axis=-1)
    above = np.take_along_axis(ordered, np.minimum(indices + 1, last_index), axis=-1)
    fraction, gap = positions - indices, above - below
    # NumPy interpolates from the nearer of the two values.
    bounds = np.where(fraction < 0.5, below + gap * fraction, above - gap * (1 - fraction))
    return np.moveaxis(bounds, -1, 0)
