"""The regression that compares two groups of lesions at equal accuracy. NaN is missing.

Stage 3's groups are two windows of layers, and those of a comparison are two studies.
"""

import numpy as np

from prism_assets.stats.dose import RANK_TOLERANCE
from prism_assets.stats.tfce import Floats

# Below this floor, accuracy no longer distinguishes lesions of different severity.
MIN_ACCURACY = 0.1
OVERLAP_MARGIN = 0.1  # how far a dose's mean accuracy may lie outside the other group's range


def find_overlapping_doses(first: Floats, second: Floats) -> np.ndarray:
    """Return a mask [..., doses of both] of the mean accuracies in the other group's range."""
    masks = []
    for means, reference in ((first, second), (second, first)):
        low = np.fmin.reduce(reference, axis=-1, keepdims=True) - OVERLAP_MARGIN
        high = np.fmax.reduce(reference, axis=-1, keepdims=True) + OVERLAP_MARGIN
        masks.append((means >= low) & (means <= high))
    return np.concatenate(masks, axis=-1)


def compute_matching_weights(
    in_first: np.ndarray, basis: Floats, precision: Floats, penalties: Floats | float = 0
) -> Floats:
    """Return the weights [..., points] that sum an outcome to the groups' adjusted difference.

    That is the coefficient of `in_first` [points] in a regression on it and on the functions of
    accuracy in `basis` [..., points, terms]. `precision` [..., points] weights the points, and
    `penalties` [terms] are ridge penalties. The weights are NaN if it cannot be estimated.
    """
    design = np.insert(basis, 0, in_first, axis=-1)
    gram = np.einsum("...p,...pi,...pj->...ij", precision, design, design)
    gram[..., 1:, 1:] += penalties * np.eye(basis.shape[-1])
    inverse = np.linalg.pinv(gram, rtol=RANK_TOLERANCE, hermitian=True)[..., 0]
    weights = np.matvec(design, inverse) * precision
    return np.where(np.isclose(weights @ in_first, 1)[..., None], weights, np.nan)


def build_jackknife_masks(seed_count: int) -> Floats:
    """Return [1 + seeds, seeds]: a row of ones, and then a row that leaves out each seed."""
    return np.vstack([np.ones(seed_count), 1 - np.eye(seed_count)])


def compute_jackknife_deviations(leave_one_out: Floats) -> Floats:
    """Return each seed's deviation from an estimate, given the estimates [seeds, ...] without it.

    The standard error of their mean is the estimate's jackknife standard error.
    """
    return (len(leave_one_out) - 1) * (leave_one_out.mean(axis=0) - leave_one_out)
