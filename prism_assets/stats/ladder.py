"""Dose ladders: the values of σ at which a lesion leaves each of the target accuracies."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit, logit

from prism_assets.stats.pilot import bracket_accuracy

TARGET_ACCURACIES = np.linspace(0.85, 0.25, 6)
REFINED_TARGET_INDICES = (2, 4, 1)  # the targets whose σ is measured after bracketing
MAX_DOUBLINGS = 6  # of the initial σ, in each direction
# Without an upper bound, a few noisy lesions can fit a step, which gives every target the same σ.
SLOPE_BOUNDS = (1, 6)
MAX_EXTRAPOLATION_FACTOR = 1.5  # beyond the measured range of σ


class AccuracyCurve(NamedTuple):
    """A logistic curve of accuracy in log σ."""

    midpoint: float  # the log σ at which accuracy is 0.5
    slope: float
    min_sigma: float
    max_sigma: float

    @classmethod
    def from_accuracies(cls, accuracies: dict[float, float]) -> AccuracyCurve:
        """Fit the curve to the accuracy by σ, by least squares."""
        sigma, accuracy = np.array(list(accuracies.items())).T
        log_sigma = np.log(sigma)

        def compute_residuals(parameters: np.ndarray) -> np.ndarray:
            return expit(parameters[1] * (parameters[0] - log_sigma)) - accuracy

        midpoint = log_sigma.min() + np.ptp(log_sigma) * accuracy.mean()
        initial = np.array([midpoint, np.mean(SLOPE_BOUNDS)])
        low, high = np.transpose([(log_sigma.min() - 2, log_sigma.max() + 2), SLOPE_BOUNDS])
        midpoint, slope = least_squares(compute_residuals, initial, bounds=(low, high)).x
        factor = MAX_EXTRAPOLATION_FACTOR
        return cls(midpoint, slope, sigma.min() / factor, sigma.max() * factor)

    def predict_accuracy(self, sigma: float) -> float:
        return float(expit(self.slope * (self.midpoint - np.log(sigma))))

    def select_doses(self) -> list[float]:
        """Return a σ for each of TARGET_ACCURACIES, clipped to [min_sigma, max_sigma]."""
        sigmas = np.exp(self.midpoint - logit(TARGET_ACCURACIES) / self.slope)
        return list(map(_round_sigma, sigmas.clip(self.min_sigma, self.max_sigma)))


def run_pilot(measure_accuracy: Callable[[float], float], initial_sigma: float) -> AccuracyCurve:
    """Halve and double σ until the target accuracies are bracketed, then refine the fit."""
    sigmas = [_round_sigma(initial_sigma)]
    for _ in range(MAX_DOUBLINGS):
        sigmas = [_round_sigma(sigmas[0] / 2), *sigmas, _round_sigma(sigmas[-1] * 2)]
    accuracies = bracket_accuracy(
        measure_accuracy, sigmas, MAX_DOUBLINGS, TARGET_ACCURACIES[-1], TARGET_ACCURACIES[0]
    )
    for index in REFINED_TARGET_INDICES:
        sigma = AccuracyCurve.from_accuracies(accuracies).select_doses()[index]
        if sigma not in accuracies:
            accuracies[sigma] = measure_accuracy(sigma)
    return AccuracyCurve.from_accuracies(accuracies)


def _round_sigma(sigma: float) -> float:
    return float(f"{sigma:.3g}")
