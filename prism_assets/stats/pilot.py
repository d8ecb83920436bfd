"""The pilot's search for the range of σ, from a dose that is harmless to one that is fatal."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import NamedTuple

HARMLESS_ACCURACY, FATAL_ACCURACY = 0.9, 0.1  # proportions of correct responses
CANDIDATE_SIGMAS = tuple(float(f"{0.1 * 2 ** (step / 2):.2g}") for step in range(-6, 17))
START_INDEX = CANDIDATE_SIGMAS.index(0.8)


class DoseRange(NamedTuple):
    accuracy: dict[float, float]  # by σ, ascending

    @property
    def harmless(self) -> float | None:
        """The first σ whose accuracy is at least HARMLESS_ACCURACY."""
        return next((s for s, share in self.accuracy.items() if share >= HARMLESS_ACCURACY), None)

    @property
    def fatal(self) -> float | None:
        """The first σ whose accuracy is at most FATAL_ACCURACY."""
        return next((s for s, share in self.accuracy.items() if share <= FATAL_ACCURACY), None)

    def suggest_grid(self, count: int) -> list[float]:
        """Return `count` evenly spaced values of σ strictly inside the range."""
        low, high = min(self.accuracy), max(self.accuracy)
        sigmas = (low + (high - low) * step / (count + 1) for step in range(1, count + 1))
        return [float(f"{sigma:.{2 if count < 6 else 3}g}") for sigma in sigmas]


def bracket_accuracy(
    measure_accuracy: Callable[[float], float],
    sigmas: Sequence[float],
    start_index: int,
    lower_bound: float,
    upper_bound: float,
) -> dict[float, float]:
    """Search the ascending `sigmas` outwards from `start_index`, and return the accuracy by σ.

    Step down until the accuracy reaches `upper_bound`, and up until it falls to `lower_bound`.
    The two directions alternate, and the result is in order of measurement.
    """
    accuracies = {sigmas[start_index]: measure_accuracy(sigmas[start_index])}
    for smaller, larger in zip_longest(reversed(sigmas[:start_index]), sigmas[start_index + 1 :]):
        if smaller is not None and accuracies[min(accuracies)] < upper_bound:
            accuracies[smaller] = measure_accuracy(smaller)
        if larger is not None and accuracies[max(accuracies)] > lower_bound:
            accuracies[larger] = measure_accuracy(larger)
    return accuracies


def find_dose_range(measure_accuracy: Callable[[float], float]) -> DoseRange:
    """Return the accuracies from the largest harmless σ to the next fatal σ.

    Where the search finds no such σ, the range ends at the most extreme σ measured.
    """
    accuracies = bracket_accuracy(
        measure_accuracy, CANDIDATE_SIGMAS, START_INDEX, FATAL_ACCURACY, HARMLESS_ACCURACY
    )
    sigmas = sorted(accuracies)
    low = max((s for s in sigmas if accuracies[s] >= HARMLESS_ACCURACY), default=sigmas[0])
    high = min(
        (s for s in sigmas if accuracies[s] <= FATAL_ACCURACY and s > low), default=sigmas[-1]
    )
    return DoseRange({sigma: accuracies[sigma] for sigma in sigmas if low <= sigma <= high})
