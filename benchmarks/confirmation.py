"""Measure stage 3's power and false-positive rate on simulated responses.

    python -m benchmarks.confirmation [--studies 300]

Each study runs PRISM's window selection, pilot (3 seeds), plan and verdict for Phonemic > Semantic
in layers 12–17 of 30. In every window, errors shift from Semantic through Phonemic to Neologism as
severity increases, so severity alone favours Phonemic.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.special import expit, softmax

from benchmarks.simulate import parse_study_count, print_shares
from prism_assets.stages.confirmation import effects
from prism_assets.stages.confirmation.plan import build_plan_table, list_planned_lesions
from prism_assets.stages.confirmation.windows import build_window_table
from prism_assets.stages.layers import clusters
from prism_resources.naming.categories import KINDS

LAYER_COUNT, CLUSTER_START, CLUSTER_END = 30, 12, 17
PILOT_SEED_COUNT = 3
WINDOW_FRAGILITY = {6: 1.25, CLUSTER_START: 1, 18: 0.7}  # of each window, by its first layer
NO_CLUSTERS = clusters.CLUSTER_SCHEMA.to_frame().with_columns(
    above_background=True, replicated=True
)
WINDOWS = build_window_table(
    NO_CLUSTERS, NO_CLUSTERS, LAYER_COUNT, [("Phonemic", "Semantic", CLUSTER_START, CLUSTER_END)]
)
# Log odds of the six errors, and their change with each unit of log severity.
BASE_LOG_ODDS = np.array([0, 0.5, -1.5, -1, -0.5, -1])
LOG_ODDS_SLOPES = np.array([-1.5, 1.5, 0, 2.5, 0.5, 1])


@dataclass(frozen=True)
class SimulatedModel:
    """The first four fields apply to the cluster only. Other layers use their defaults."""

    odds: float = 1  # of a Phonemic error among errors, at any severity
    fragility: float = 1  # multiplies σ
    steepness: float = 1  # of severity against σ
    spread: float = 1  # of severity between the lesions of one dose
    drift: float = 1  # multiplies LOG_ODDS_SLOPES
    seed_count: int = 12
    item_count: int = 24

    def draw_counts(
        self, rng: Generator, layers: tuple[int, ...], sigma: float, seed_count: int
    ) -> np.ndarray:
        """Return response counts, with shape [seeds, categories]."""
        parameters = self if CLUSTER_START in layers else SimulatedModel()
        dose = sigma * np.sqrt(len(layers)) * parameters.fragility * WINDOW_FRAGILITY[layers[0]]
        noise = rng.normal(0, 0.2 * parameters.spread, seed_count)
        severity = parameters.steepness * np.log(dose / 0.8) + noise
        log_odds = (
            BASE_LOG_ODDS
            + self.drift * np.outer(severity, LOG_ODDS_SLOPES)
            + np.log([1, parameters.odds, 1, 1, 1, 1])
        )
        error_rate = expit(5 * severity)[:, None]
        return rng.multinomial(
            self.item_count, np.hstack([1 - error_rate, error_rate * softmax(log_odds, axis=1)])
        )

    def run_study(self, rng: Generator) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return the plan and the counts of the confirmation seeds."""

        def measure_accuracy(layers: tuple[int, ...], sigma: float) -> float:
            counts = self.draw_counts(rng, layers, sigma, PILOT_SEED_COUNT)
            return counts[:, 0].mean() / self.item_count

        plan = build_plan_table(WINDOWS, measure_accuracy)
        rows = [
            (seed, list(layers), sigma, *counts, self.item_count)
            for layers, sigma in list_planned_lesions(plan)
            for seed, counts in enumerate(
                self.draw_counts(rng, layers, sigma, self.seed_count).tolist()
            )
        ]
        return plan, pl.DataFrame(rows, ["seed", "layers", "sigma", *KINDS, "Total"], orient="row")


CASES = {
    "Specific: Phonemic odds × 3": SimulatedModel(odds=3),
    "Specific, and twice as fragile": SimulatedModel(odds=3, fragility=2),
    "Specific, and half as fragile": SimulatedModel(odds=3, fragility=0.5),
    "Specific: Phonemic odds × 2": SimulatedModel(odds=2),
    "The same, with 158 items": SimulatedModel(odds=2, item_count=158),
    "Like every other layer": SimulatedModel(),
    "Twice as fragile, with a fixed mix of errors": SimulatedModel(fragility=2, drift=0),
    "Twice as fragile": SimulatedModel(fragility=2),
    "Four times as fragile": SimulatedModel(fragility=4),
    "Twice as fragile, and twice as steep": SimulatedModel(fragility=2, steepness=2),
    "Twice as fragile, with lesions three times as varied": SimulatedModel(fragility=2, spread=3),
    "Twice as fragile, with 40 seeds and 158 items": SimulatedModel(
        fragility=2, seed_count=40, item_count=158
    ),
    "Twice as fragile, with 40 seeds and 8 items": SimulatedModel(
        fragility=2, seed_count=40, item_count=8
    ),
}


def measure_outcomes(model: SimulatedModel, rng: Generator) -> list[float]:
    table = effects.build_confirmation_table(*model.run_study(rng))
    equal_dose, equal_accuracy = (
        table.filter(comparison=comparison) for comparison in effects.COMPARISONS
    )
    effect = equal_accuracy["effect"].to_numpy().mean()
    return [effect, equal_dose["passes"].all(), table["outcome"][0] == effects.CONFIRMED]


def main() -> None:
    title = "Cluster | Mean effect at equal accuracy | Passes at equal dose | Confirmed"
    print_shares(title, measure_outcomes, CASES, parse_study_count(__doc__, 300))


if __name__ == "__main__":
    main()
