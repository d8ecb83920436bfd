"""Group maps: the mean, t and TFCE of seeds' layer profiles. NaN is missing throughout."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from prism_assets.stats.tfce import Floats, compute_tfce

T_CAP = 50.0
ZERO_TOLERANCE = 1e-13  # a smaller mean of proportions is rounding error


class Sums(NamedTuple):
    """Sufficient statistics over seeds. Observed and null maps share this code path."""

    total: Floats
    squares: Floats
    n: np.ndarray

    @classmethod
    def from_values(cls, values: Floats, axis: int) -> Sums:
        present = ~np.isnan(values)
        filled = np.where(present, values, 0)
        return cls(filled.sum(axis), (filled**2).sum(axis), present.sum(axis))

    def estimate(self) -> tuple[Floats, Floats, Floats]:
        """Return the mean, se and uncapped t. With fewer than two seeds, se is NaN and t is 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = self.total / self.n
            mean *= abs(mean) >= ZERO_TOLERANCE
            squared_deviations = self.squares - self.total * mean
            squared_deviations = abs(squared_deviations) * (
                squared_deviations >= ZERO_TOLERANCE * self.squares
            )
            se = np.sqrt(squared_deviations / np.where(self.n > 1, self.n * (self.n - 1.0), np.nan))
            t = mean / se
        t[np.isnan(t)] = 0
        return mean, se, t


class LayerMap(NamedTuple):
    """Statistics over seeds, each [..., layers]."""

    mean: Floats
    se: Floats
    uncapped_t: Floats
    t: Floats
    tfce: Floats

    @classmethod
    def from_sums(cls, sums: Sums) -> LayerMap:
        mean, se, uncapped = sums.estimate()
        return cls(mean, se, uncapped, t := clip_t(uncapped), compute_tfce(t))


def layer_map(profiles: Floats) -> LayerMap:
    """Return the LayerMap of `profiles` [..., seeds, layers]."""
    return LayerMap.from_sums(Sums.from_values(profiles, axis=-2))


def clip_t(t: Floats) -> Floats:
    return np.clip(t, -T_CAP, T_CAP)


def compute_ci_half_width(se: Floats, seed_counts: np.ndarray) -> Floats:
    """Return the half-width of the 95% t interval of a mean. NaN with fewer than two seeds."""
    return se * stdtrit(seed_counts - 1.0, 0.975)
