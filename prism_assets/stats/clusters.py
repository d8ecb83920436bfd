"""The two rules that turn layer maps [contrasts, layers] into clusters."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from prism_assets.stats.maps import LayerMap, layer_map
from prism_assets.stats.nulls import compute_family_p, compute_label_swap_null
from prism_assets.stats.profiles import centre_profiles, compute_nanmean
from prism_assets.stats.tfce import TOLERANCE, Floats

ALPHA = 0.05
PAPER_PERCENTILE = 90
MIN_LAYERS = 2
BAND_WIDTH = 3  # layers, of the band that power and detectable effects are stated for
# A two-sided test of n seeds' signs can reach p = 2 / 2ⁿ at best.
MIN_SEEDS = int(np.ceil(np.log2(2 / ALPHA)))


@dataclass(frozen=True)
class Cluster:
    """A run of layers in one contrast. `start`, `end` and `peak` are indices on the layer axis."""

    contrast: int
    sign: int
    start: int
    end: int  # inclusive
    peak: int
    mass: float

    def recurs_in(self, others: Iterable[Cluster]) -> bool:
        """Return whether a cluster in `others` has the same direction and overlaps this one."""
        return any(
            (other.contrast, other.sign) == (self.contrast, self.sign)
            and other.start <= self.end
            and self.start <= other.end
            for other in others
        )


class Evidence(NamedTuple):
    """The results of the calibrated rule's two tests, each [contrasts, layers]."""

    p: Floats  # null hypothesis: the contrast is zero
    centred_t: Floats
    centred_p: Floats  # null hypothesis: the contrast equals its mean over layers


def _stack_test_inputs(profiles: Floats) -> Floats:
    """Return both tests' inputs [(plain, centred), contrasts, seeds, layers], with NaN as 0.

    If missing values were dropped, a layer with only two similar seeds would reach the t cap in
    half of all swaps, and would dominate the null of the maximum.
    """
    return np.nan_to_num([profiles, centre_profiles(profiles)])


def compute_swap_nulls(profiles: Floats, permutations: int) -> Floats:
    """Return the nulls of both tests, [(plain, centred), contrasts, arrangements]."""
    return np.array(
        [compute_label_swap_null(values, permutations) for values in _stack_test_inputs(profiles)]
    )


def compute_evidence(
    profiles: Floats, nulls: Floats, confirmatory: np.ndarray
) -> tuple[LayerMap, Evidence]:
    """Return the map of `profiles` [contrasts, seeds, layers], and both tests against `nulls`."""
    plain, centred = map(layer_map, _stack_test_inputs(profiles))
    p, centred_p = (
        compute_family_p(test_map.tfce, null, confirmatory)
        for test_map, null in zip((plain, centred), nulls, strict=True)
    )
    return layer_map(profiles), Evidence(p, centred.t, centred_p)


def find_calibrated_clusters(plain: LayerMap, evidence: Evidence) -> list[Cluster]:
    """Return the runs of layers that pass both tests with the same sign."""
    signs_agree = np.sign(plain.t) == np.sign(evidence.centred_t)
    return list(
        _find_runs(plain, signs_agree & (evidence.p <= ALPHA) & (evidence.centred_p <= ALPHA))
    )


def find_paper_clusters(plain: LayerMap) -> list[Cluster]:
    """Return the runs that reach the 90th percentile of their contrast's |TFCE|, ties included."""
    passes = np.zeros(plain.tfce.shape, bool)
    for row, magnitude, mean in zip(passes, abs(plain.tfce), plain.mean, strict=True):
        if len(sampled := magnitude[~np.isnan(mean)]):
            row[:] = magnitude >= np.percentile(sampled, PAPER_PERCENTILE) * (1 - TOLERANCE)
    return list(_find_runs(plain, passes))


def find_clusters(
    rule: str, profiles: Floats, confirmatory: np.ndarray, permutations: int
) -> list[Cluster]:
    """Apply `rule`, "calibrated" or "paper", to `profiles` [contrasts, seeds, layers]."""
    if rule == "paper":
        return find_paper_clusters(layer_map(profiles))
    return find_calibrated_clusters(
        *compute_evidence(profiles, compute_swap_nulls(profiles, permutations), confirmatory)
    )


def select_strongest_direction(profiles: Floats, clusters: list[Cluster]) -> list[Cluster]:
    """Return each contrast's clusters that have the sign of its cluster with the largest |mean|.

    These shift the mean over layers, so a flat background of the opposite sign passes both tests.
    With them masked, only what exceeds that background still passes.
    """
    magnitude = abs(compute_nanmean(profiles, axis=1))
    ranked = sorted(clusters, key=lambda c: magnitude[c.contrast, c.start : c.end + 1].mean())
    signs = {c.contrast: c.sign for c in ranked}
    return [c for c in clusters if c.sign == signs[c.contrast]]


def mask_clusters(profiles: Floats, clusters: Iterable[Cluster]) -> Floats:
    """Return a copy of `profiles` [contrasts, seeds, layers] with NaN in the clusters' layers."""
    remaining = profiles.copy()
    for cluster in clusters:
        remaining[cluster.contrast, :, cluster.start : cluster.end + 1] = np.nan
    return remaining


def compute_detectable_t(null: Floats, width: int) -> float:
    """Return the t at which a flat band of `width` layers passes. Its TFCE is √width · t³ / 3."""
    return float(np.cbrt(3 * np.quantile(null, 1 - ALPHA, method="higher") / np.sqrt(width)))


def _find_runs(plain: LayerMap, passes: np.ndarray) -> Iterator[Cluster]:
    """Yield each run of at least MIN_LAYERS layers of one sign in `passes` [contrasts, layers]."""
    for contrast, signs in enumerate(np.where(passes, np.sign(plain.tfce), 0).astype(int).tolist()):
        for sign, run in groupby(range(len(signs)), signs.__getitem__):
            layers = list(run)
            if sign and len(layers) >= MIN_LAYERS:
                magnitude = abs(plain.tfce[contrast, layers])
                tied = np.array(layers)[magnitude >= magnitude.max() * (1 - TOLERANCE)]
                peak = int(tied[abs(plain.uncapped_t[contrast, tied]).argmax()])
                yield Cluster(contrast, sign, layers[0], layers[-1], peak, float(magnitude.sum()))
