"""Dose surfaces: how a cluster's contrast [seeds, doses] varies with doses [doses, (σ, ρ)].

The plane and the curve are fitted by least squares to all seeds' cells at once. NaN is missing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import BSpline

from prism_assets.stats.bootstrap import compute_percentile_interval
from prism_assets.stats.tfce import Floats

TERMS = ("sigma", "rho", "interaction")
MAX_CURVE_COEFFICIENTS = 6
RANK_TOLERANCE = 1e-10

DesignBuilder = Callable[[Floats], Floats]  # doses -> [doses, coefficients]


class Fit(NamedTuple):
    build_design: DesignBuilder
    coefficients: Floats

    def predict(self, doses: Floats) -> Floats:
        return self.build_design(doses) @ self.coefficients

    def compute_r2(self, surface: Floats, doses: Floats) -> float:
        """Return R² on `surface` [seeds, doses]. It is negative if the mean predicts better."""
        observed = surface[~np.isnan(surface)]
        if not len(observed) or np.ptp(observed) < 1e-12:
            return np.nan
        return float(1 - np.nanmean((surface - self.predict(doses)) ** 2) / observed.var())


class Slope(NamedTuple):
    """A slope with its 95% interval. NaN if the grid cannot identify it, as with a single ρ."""

    estimate: float
    low: float
    high: float


def fit_plane(surface: Floats, doses: Floats, bootstrap_weights: Floats) -> tuple[Fit, list[Slope]]:
    """Fit the paper's model, on σ, ρ and their product, and return it with a Slope per term.

    The doses are centred (our choice), so the slopes apply at the mean dose.
    `bootstrap_weights` has shape [resamples, seeds].
    """
    centre = np.average(doses, axis=0, weights=(~np.isnan(surface)).sum(axis=0))

    def build_design(query_doses: Floats) -> Floats:
        offset = query_doses - centre
        offset[abs(offset) < 1e-12] = 0
        return _build_plane_design(offset)

    weights = np.vstack([np.ones(len(surface)), bootstrap_weights])
    coefficients, estimable = _solve_least_squares(build_design(doses), surface, weights)
    return Fit(build_design, coefficients[0]), _build_slopes(surface, coefficients, estimable)


def fit_mean_plane(
    surface: Floats, doses: Floats, bootstrap_weights: Floats
) -> tuple[list[Slope], float]:
    """Fit the plane in the paper's form, and return a Slope per term and R².

    It is fitted to the mean over seeds, with uncentred doses: the slope on σ applies at ρ = 0, and
    the slope on ρ at σ = 0. The arguments are those of `fit_plane`.
    """
    weights = np.vstack([np.ones(len(surface)), bootstrap_weights])
    with np.errstate(invalid="ignore"):
        means = (weights @ np.nan_to_num(surface)) / (weights @ ~np.isnan(surface))
    coefficients, estimable = _solve_least_squares(_build_plane_design(doses), means, None)
    r2 = Fit(_build_plane_design, coefficients[0]).compute_r2(means[:1], doses)
    return _build_slopes(surface, coefficients, estimable), r2


def _build_plane_design(doses: Floats) -> Floats:
    return np.column_stack([np.ones(len(doses)), doses, doses.prod(axis=1)])


def _build_slopes(surface: Floats, coefficients: Floats, estimable: np.ndarray) -> list[Slope]:
    """Row 0 of `coefficients` is the estimate, and the other rows are bootstrap resamples."""
    slopes = np.where(estimable, coefficients, np.nan)[:, 1:].T
    has_several_seeds = (~np.isnan(surface)).any(axis=1).sum() > 1
    bounds = compute_percentile_interval(slopes[:, 1:] if has_several_seeds else slopes[:, :0])
    return [Slope(*row) for row in np.column_stack([slopes[:, 0], *bounds]).tolist()]


def compute_severity(sigma: Any, rho: Any) -> Any:
    """Return σ·√ρ, the root mean square of the weights' relative change.

    `sigma` and `rho` are both NumPy arrays or both Polars expressions. Rounding makes equal
    severities tie.
    """
    return (sigma * rho**0.5).round(12)


def fit_curve(surface: Floats, doses: Floats) -> Fit:
    """Fit a cubic spline in severity, with knots at its quantiles and constant extrapolation."""
    severities = np.unique(compute_severity(*doses.T)[~np.isnan(surface).all(axis=0)])
    coefficient_count = min(MAX_CURVE_COEFFICIENTS, len(severities))
    degree = min(3, coefficient_count - 1)
    quantiles = np.linspace(0, 1, coefficient_count - degree + 1)
    knots = np.pad(np.quantile(severities, quantiles), degree, mode="edge")

    def build_design(query_doses: Floats) -> Floats:
        if coefficient_count == 1:
            return np.ones((len(query_doses), 1))
        severity = compute_severity(*query_doses.T).clip(*knots[[0, -1]])
        return BSpline.design_matrix(severity, knots, degree).toarray()

    coefficients, _ = _solve_least_squares(build_design(doses), surface, np.ones((1, len(surface))))
    return Fit(build_design, coefficients[0])


def compute_pearson_r(first: Floats, second: Floats) -> float:
    """Return Pearson's r of two mean surfaces [doses]. NaN with fewer than 3 doses in common."""
    paired = np.array([first, second])[:, ~np.isnan(first + second)]
    if paired.shape[1] < 3 or np.ptp(paired, axis=1).min() < 1e-12:
        return np.nan
    return float(np.corrcoef(paired[0], paired[1])[0, 1])


def _solve_least_squares(
    design: Floats, surface: Floats, weights: Floats | None
) -> tuple[Floats, np.ndarray]:
    """Return the coefficients [weightings, terms], and a mask of those that are estimable.

    `design` is [doses, terms], `surface` is [seeds, doses] and `weights` is [weightings, seeds].
    If `weights` is None, each row of `surface` is fitted by itself.
    """
    scale = np.where(design.any(axis=0), abs(design).max(axis=0), 1)
    x, term_count = design / scale, design.shape[1]
    products = ~np.isnan(surface) @ (x[:, :, None] * x[:, None]).reshape(len(x), -1)
    gram, moments = products, np.nan_to_num(surface) @ x
    if weights is not None:
        gram, moments = weights @ gram, weights @ moments
    gram = gram.reshape(-1, term_count, term_count)
    # Resamples of a complete grid share one matrix, which is then inverted once.
    is_balanced = (products == products[0]).all()
    inverse = np.linalg.pinv(gram[:1] if is_balanced else gram, rtol=RANK_TOLERANCE, hermitian=True)
    estimable = np.isclose(np.einsum("...ij,...ji->...i", inverse, gram), 1)
    return (inverse @ moments[..., None])[..., 0] / scale, estimable
