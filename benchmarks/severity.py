"""Measure the severity comparison's false verdicts, coverage and power, on simulated data.

    python -m benchmarks.severity [--studies 500]

The model's conditions and the patients lie on one continuum, on which semantic errors give way to
neologisms as accuracy falls. Each lesion and each patient also has errors of its own.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from benchmarks.blum import COHORT_COLUMN, PHONEMIC_COLUMN
from benchmarks.simulate import parse_study_count, print_shares
from prism_assets.stages.blum.profiles import build_patient_profiles
from prism_assets.stages.severity.references import list_references
from prism_assets.stages.severity.tables import TOO_OFTEN, TOO_SELDOM, build_comparison_table
from prism_assets.stats.tfce import Floats
from prism_resources.naming.categories import CATEGORIES, KINDS
from prism_resources.patients.ids import SIMULATED_PREFIX

CONDITION_COUNT = 120
PATIENT_ITEM_COUNT = 175
# The errors' parts in the order of CATEGORIES, at an accuracy of 1 and of 0.
MILD = np.array([0.25, 0.05, 0.12, 0.2, 0.1, 0.03, 0.25])
SEVERE = np.array([0.05, 0.12, 0.1, 0.2, 0.03, 0.15, 0.35])
CONCENTRATION = 20  # of the Dirichlet distribution of one lesion's or one patient's errors


def draw_counts(
    rng: Generator, accuracy: Floats, item_count: int, shift: float = 0
) -> pl.DataFrame:
    """Return counts for each of `accuracy`. `shift` of the errors move from Nonword to Semantic."""
    parts = SEVERE + np.outer(accuracy, MILD - SEVERE) + shift * np.array([1, 0, 0, -1, 0, 0, 0])
    parts = rng.gamma(CONCENTRATION * parts)
    errors = parts / parts.sum(axis=1, keepdims=True) * (1 - accuracy[:, None])
    counts = rng.multinomial(item_count, np.column_stack([accuracy, errors]))
    return pl.DataFrame(counts, CATEGORIES, orient="row").with_columns(PHONEMIC_COLUMN)


class SeverityScenario(NamedTuple):
    seed_count: int = 20
    items_per_cell: int = 24
    patient_count: int = 100
    shift: float = 0

    def draw(self, rng: Generator) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Return seed summaries and patient profiles. The patients are milder than the model."""
        seed, layer = np.indices((self.seed_count, CONDITION_COUNT)).reshape(2, -1)
        accuracy = rng.beta(1, 1.5, CONDITION_COUNT)[layer]
        summaries = draw_counts(rng, accuracy, self.items_per_cell, self.shift).with_columns(
            Seed=seed, Layer=layer, NoiseStd=1.0, Percent=100.0, Total=self.items_per_cell
        )
        patients = draw_counts(
            rng, rng.beta(2, 1.3, self.patient_count), PATIENT_ITEM_COUNT
        ).select(
            pl.col(KINDS) / PATIENT_ITEM_COUNT,
            patient=pl.format(SIMULATED_PREFIX + "-{}", pl.int_range(self.patient_count)),
            items=PATIENT_ITEM_COUNT,
            volume=None,
        )
        return summaries.with_columns(COHORT_COLUMN), build_patient_profiles(patients)


SCENARIOS = {
    "One continuum: 20 seeds × 24 items, 100 patients": SeverityScenario(),
    "40 seeds × 4 items": SeverityScenario(40, 4),
    "4 seeds × 4 items": SeverityScenario(4, 4),
    "12 patients": SeverityScenario(patient_count=12),
    "1,000 patients": SeverityScenario(patient_count=1000),
    "A twentieth of errors Semantic instead of Nonword": SeverityScenario(shift=0.05),
}


def measure_verdicts(scenario: SeverityScenario, rng: Generator) -> list[float]:
    summaries, profiles = scenario.draw(rng)
    table = build_comparison_table(summaries, list_references(profiles))
    has_verdict = pl.col("verdict").is_in([TOO_OFTEN, TOO_SELDOM]).any()
    covers_zero = ((pl.col("ci_low") <= 0) & (pl.col("ci_high") >= 0)).mean()
    return list(table.select(has_verdict, covers_zero).row(0))


def main() -> None:
    title = "Scenario | Any verdict | Intervals that hold 0"
    print_shares(title, measure_verdicts, SCENARIOS, parse_study_count(__doc__, 500))


if __name__ == "__main__":
    main()
