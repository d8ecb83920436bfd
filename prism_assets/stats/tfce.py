"""Signed threshold-free cluster enhancement: Σ extent(h)^0.5 · h² · dh, separately by sign.

dh is that sign's maximum / 200, h runs from dh to the maximum, and an element counts where t ≥ h.
The paper specifies only the exponents and the number of thresholds.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Floats = NDArray[np.float64]

THRESHOLD_COUNT = 200
TOLERANCE = 1e-9  # values this close count as tied, so rounding error cannot change a result
_CUMULATIVE_SQUARES = np.cumsum(np.arange(THRESHOLD_COUNT + 1.0) ** 2)


def compute_tfce(t: Floats) -> Floats:
    """Return the TFCE along the last axis of `t` [..., layers], without a pass per threshold.

    Each layer represents the run around it that is at least as high. That run is a cluster at the
    thresholds that the layer reaches and the run's two neighbours do not. Of layers that tie, the
    first represents the run and the others contribute nothing.
    """
    maps = np.ascontiguousarray(t.reshape(-1, t.shape[-1]).T)
    layer_count, map_count = maps.shape
    positive, dh_positive = _quantize_heights(maps, axis=0)
    negative, dh_negative = _quantize_heights(-maps, axis=0)
    before = _count_run_ahead(positive[::-1], np.greater)
    before += _count_run_ahead(negative[::-1], np.greater)
    before = before[::-1].astype(np.intp)
    after = _count_run_ahead(positive, np.greater_equal)
    after += _count_run_ahead(negative, np.greater_equal)
    level = positive.astype(np.int16) - negative
    sign = np.sign(level)
    # Flat indices of the run's first layer and of the layer past its last.
    start = np.arange(maps.size).reshape(maps.shape) - before * map_count
    extent = before + after + 1
    stop = start + extent * map_count
    padded = np.pad(level, ((1, 1), (0, 0))).ravel()
    neighbour = np.maximum(np.maximum(padded[start] * sign, padded[stop + map_count] * sign), 0)
    gain = _CUMULATIVE_SQUARES[positive + negative] - _CUMULATIVE_SQUARES[neighbour]
    gain *= np.sqrt(extent)
    start_gains, stop_gains = (
        np.bincount(i.ravel(), gain.ravel(), maps.size + map_count) for i in (start, stop)
    )
    total = (start_gains - stop_gains).reshape(layer_count + 1, map_count)[:-1].cumsum(axis=0)
    scale = (positive > 0) * dh_positive**3 - (negative > 0) * dh_negative**3
    return (total * scale).T.reshape(t.shape)


def compute_volume_tfce(t: Floats) -> Floats:
    """Return the TFCE of one map `t` of any number of dimensions, with face connectivity."""
    total = np.zeros(t.shape)
    connectivity = ndimage.generate_binary_structure(t.ndim, 1)
    for sign in (1, -1):
        level, dh = _quantize_heights(sign * t, axis=None)
        distinct_levels = np.unique(level[level > 0])
        weights = np.diff(_CUMULATIVE_SQUARES[distinct_levels], prepend=0)
        for threshold, weight in zip(distinct_levels, weights, strict=True):
            mask = level >= threshold
            labels = ndimage.label(mask, connectivity)[0][mask]
            total[mask] += (sign * weight * dh**3 * np.sqrt(np.bincount(labels)))[labels]
    return total


def _quantize_heights(t: Floats, axis: int | None) -> tuple[NDArray[np.uint8], Floats]:
    """Return the number of positive thresholds that each value reaches, and dh. NaN counts as 0."""
    height = np.fmax(t, 0)
    dh = np.asarray(height.max(axis=axis) / THRESHOLD_COUNT)
    return (height / np.where(dh > 0, dh, 1) + TOLERANCE).astype(np.uint8), dh


def _count_run_ahead(level: NDArray[np.uint8], compare: np.ufunc) -> np.ndarray:
    """Count the consecutive following layers for which `compare(following, current)` is true.

    `level` and the result have shape [layers, maps].
    """
    length = np.zeros(level.shape, np.min_scalar_type(len(level)))
    in_run = level > 0
    for step in range(1, len(level)):
        in_run = in_run[:-1] & compare(level[step:], level[:-step])
        if not in_run.any():
            break
        length[:-step] += in_run.view(np.uint8)
    return length
