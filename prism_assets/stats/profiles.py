"""Reduce a seed's cells to its profile along the layers. NaN is missing throughout."""

import numpy as np

from prism_assets.stats.tfce import Floats


def compute_nanmean(values: Floats, axis: int = -1) -> Floats:
    """Return the mean over `axis`, like `np.nanmean` but with no warning for an all-NaN slice."""
    present = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(present, values, 0).sum(axis) / present.sum(axis)


def compute_weighted_nanmean(values: Floats, weights: Floats, axis: int = -1) -> Floats:
    """Return the mean over `axis` of the values that are not NaN. `weights` broadcast to them."""
    present = ~np.isnan(values)
    total, weight = (np.where(present, terms, 0).sum(axis) for terms in (values * weights, weights))
    with np.errstate(invalid="ignore"):
        return total / weight


def is_sparse(has_dose: np.ndarray) -> bool:
    """Return whether the mask `has_dose` [seeds, doses] is an incomplete but balanced design."""
    has_dose = has_dose[has_dose.any(axis=1)][:, has_dose.any(axis=0)]
    return not has_dose.all() and not any(np.ptp(has_dose.sum(axis)) for axis in (0, 1))


def fit_repeated_measures(cells: Floats, doses: Floats) -> Floats:
    """Return profiles [..., seeds, layers] from `cells` [..., seeds, layers, doses].

    Each seed is fitted by least squares on layer intercepts and `doses` [doses, (σ, ρ)], and
    evaluated at the mean dose of all cells. On a complete grid that equals the average. The leading
    axes must lack the same cells.

    In a sparse design each seed is evaluated at the mean of its doses. It has too few to
    extrapolate from, and the seeds' subsets are balanced.
    """
    present = ~np.isnan(cells[(0,) * (cells.ndim - 3)])
    mean_dose = present.sum(axis=(0, 1)) @ doses / max(present.sum(), 1)
    scale = np.where(np.ptp(doses, axis=0) > 0, np.ptp(doses, axis=0), 1)
    has_dose = present.any(axis=1)
    sparse = is_sparse(has_dose)
    profiles = compute_nanmean(cells)
    for seed, seed_present in enumerate(present):
        centre = has_dose[seed] @ doses / max(has_dose[seed].sum(), 1) if sparse else mean_dose
        scaled = (doses - centre) / scale
        layer_dose = seed_present @ scaled / np.maximum(seed_present.sum(axis=1, keepdims=True), 1)
        within_layer = (scaled - layer_dose[:, None])[seed_present]
        within_layer[abs(within_layer) < 1e-12] = 0
        slopes = (
            cells[..., seed, :, :][..., seed_present] @ np.linalg.pinv(within_layer, rtol=1e-9).T
        )
        profiles[..., seed, :] -= slopes @ layer_dose.T
    return profiles


def centre_profiles(profiles: Floats) -> Floats:
    """Return each profile [..., layers] minus its mean over layers."""
    return profiles - compute_nanmean(profiles)[..., None]


def compute_excess(profiles: Floats, layers: slice) -> float:
    """Return the mean of `profiles` [seeds, layers] in `layers`, minus that in the other layers."""
    means = compute_nanmean(profiles, axis=0)
    return float(compute_nanmean(means[layers]) - compute_nanmean(np.delete(means, layers)))


def compute_selectivity(a: Floats, b: Floats) -> Floats:
    """Return (a − b) / (a + b), which is invariant to a common factor. NaN where both are 0."""
    with np.errstate(invalid="ignore"):
        return (a - b) / (a + b)


def find_half_maximum(profile: Floats) -> tuple[int, int, int] | None:
    """Return the indices (peak, first, last) of the run around the peak that reaches half of it.

    Return None if `profile` [layers] has no positive value.
    """
    if not (profile > 0).any():
        return None
    peak = int(np.nanargmax(profile))
    below_half = np.flatnonzero(~np.pad(profile >= profile[peak] / 2, 1)) - 1
    return (
        peak,
        int(below_half[below_half < peak].max()) + 1,
        int(below_half[below_half > peak].min()) - 1,
    )
