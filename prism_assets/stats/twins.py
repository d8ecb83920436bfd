"""Distances between error profiles [..., kinds], and tests of them against sampling noise."""

import numpy as np
from scipy.special import chdtrc, rel_entr

from prism_assets.stats.tfce import Floats


def compute_hellinger_distance(first: Floats, second: Floats) -> Floats:
    """Return the distance [...]: 0 for equal profiles, 1 for profiles with disjoint support."""
    return np.linalg.norm(np.sqrt(first) - np.sqrt(second), axis=-1) / np.sqrt(2)


def estimate_noise_distance(item_count: Floats, trial_counts: Floats, kind_count: int) -> Floats:
    """Return the approximate distance between two samples of one profile with no zero share."""
    return np.sqrt((kind_count - 1) / 8 * (1 / item_count + 1 / trial_counts))


def find_nearest_conditions(patients: Floats, conditions: Floats) -> np.ndarray:
    """Return the index [patients] of each patient's nearest condition. A tie gives the first."""
    roots = np.sqrt(conditions)
    return np.array(
        [(roots @ patient_roots).round(12).argmax() for patient_roots in np.sqrt(patients)]
    )


def compute_g_test_p(
    patient: Floats, item_count: float, conditions: Floats, trial_counts: Floats
) -> Floats:
    """Return p [conditions] of a G test that the patient and the condition have one profile."""
    pooled = (item_count * patient + trial_counts[:, None] * conditions) / (
        item_count + trial_counts[:, None]
    )
    patient_kl, condition_kl = (
        rel_entr(shares, pooled).sum(axis=1) for shares in (patient, conditions)
    )
    g = 2 * (item_count * patient_kl + trial_counts * condition_kl)
    return chdtrc(len(patient) - 1, np.maximum(g, 0))
