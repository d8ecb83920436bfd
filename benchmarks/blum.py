"""Measure BLUM's false-positive rate and power, twin recovery, and run time, on simulated data.

    python -m benchmarks.blum [--studies 500]    # 0 measures the run time only

BLUM studies have 213 patients, 160 conditions and 200 permutations. Twin studies have 213
patients, 10 seeds per cohort and 158 items. The timed run has 4,000 conditions, 80 seeds and 1,000
permutations.
"""

import time
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.stats import binomtest

from benchmarks import simulated_patients as simulate
from benchmarks.simulate import ITEM_COUNT, parse_study_count, print_shares, simulate_summaries
from prism_assets.stages.blum import projection
from prism_assets.stages.blum.profiles import (
    build_cell_profiles,
    build_condition_profiles,
    build_patient_profiles,
    get_share_array,
)
from prism_assets.stages.blum.twins import build_twin_table
from prism_assets.stats.clusters import ALPHA
from prism_assets.stats.tfce import Floats
from prism_assets.stats.twins import compute_hellinger_distance
from prism_resources.config.study import COHORTS
from prism_resources.naming.categories import KINDS

PATIENT_COUNT = 213
PHONEMIC_COLUMN = (pl.col("Formal") + pl.col("Nonword")).alias("Phonemic")
COHORT_COLUMN = (pl.col("Seed") % 2).replace_strict(dict(enumerate(COHORTS))).alias("Cohort")
RANKED_CLUSTERS = pl.DataFrame(
    [("discovery", "calibrated", "Phonemic", "Semantic", 22, 31, True, True)],
    "cohort rule favoured other start end confirmatory above_background".split(),
    orient="row",
)


@cache
def build_grid_summaries(seed_count: int, steps: int) -> pl.DataFrame:
    table = simulate_summaries(range(seed_count), steps=steps)
    return table.with_columns(PHONEMIC_COLUMN, COHORT_COLUMN, Total=ITEM_COUNT)


@cache
def get_simulated_loads(patient_count: int) -> pl.DataFrame:
    return simulate.simulate_loads(patient_count)


def simulate_cohort(
    effect: float, seed: int, patient_count: int = PATIENT_COUNT
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return patient profiles and lesion loads."""
    loads = get_simulated_loads(patient_count)
    table = simulate.simulate_scores(loads, seed, effect).with_columns(PHONEMIC_COLUMN)
    scores = pl.col(KINDS) / simulate.ITEM_COUNT
    table = table.select("patient", scores, items=simulate.ITEM_COUNT, volume=loads["lesion_mm3"])
    return build_patient_profiles(table), loads.drop("lesion_mm3")


def draw_summaries(
    conditions: Floats, rng: Generator, seed_count: int, items_per_cell: int = ITEM_COUNT
) -> pl.DataFrame:
    """Return seed summaries with one layer per row of `conditions` [conditions, categories]."""
    seed, layer = np.indices((seed_count, len(conditions))).reshape(2, -1)
    summaries = pl.DataFrame(
        rng.multinomial(items_per_cell, conditions[layer]), KINDS, orient="row"
    )
    summaries = summaries.with_columns(
        Seed=seed, Layer=layer, NoiseStd=1.0, Percent=100.0, Total=items_per_cell
    )
    return summaries.with_columns(COHORT_COLUMN)


class LinkScenario(NamedTuple):
    effect: float  # of two regions on Phonemic odds. Every error also grows with lesion volume
    shuffled: bool = False
    resembles_patients: bool = True  # whether the conditions' profiles are those of other patients

    def draw(self, rng: Generator) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
        """Return seed summaries, patient profiles and lesion loads."""
        (profiles, loads), (other_profiles, _) = (
            simulate_cohort(self.effect, int(seed)) for seed in rng.integers(2**32, size=2)
        )
        if self.shuffled:
            permuted = profiles.select("patient", "volume")[rng.permutation(PATIENT_COUNT)]
            profiles = profiles.with_columns(permuted)
        if self.resembles_patients:
            return draw_summaries(get_share_array(other_profiles)[:160], rng, 4), profiles, loads
        return build_grid_summaries(4, 2), profiles, loads


LINK_SCENARIOS = {
    "Lesions shuffled": LinkScenario(12, shuffled=True),
    "Lesions shuffled, conditions unlike patients": LinkScenario(
        12, shuffled=True, resembles_patients=False
    ),
    "Errors follow lesion volume alone": LinkScenario(0),
    "Two regions raise Phonemic odds up to × 3": LinkScenario(2),
    "Up to × 5": LinkScenario(4),
    "Up to × 13": LinkScenario(12),
    "Up to × 13, conditions unlike patients": LinkScenario(12, resembles_patients=False),
}


def measure_rejections(scenario: LinkScenario, rng: Generator) -> list[float]:
    _, test = projection.build_chance_tables(*scenario.draw(rng), permutations=200)
    share, condition_count = test.select("share", "conditions").row(0)
    binomial_p = binomtest(round(share * condition_count), condition_count, ALPHA, "greater").pvalue
    return [share, *(test["p"] <= ALPHA), binomial_p <= ALPHA]


class TwinScenario(NamedTuple):
    """Patients drawn from known conditions [conditions, categories]."""

    conditions: Floats
    item_count: int = 175
    category_order: slice = slice(None)  # reversed, no condition fits any patient
    seed_count: int = 20
    items_per_cell: int = ITEM_COUNT

    def draw(self, rng: Generator) -> tuple[pl.DataFrame, pl.DataFrame, np.ndarray]:
        """Return seed summaries, patient profiles and each patient's source condition index."""
        source_indices = rng.integers(len(self.conditions), size=PATIENT_COUNT)
        source_shares = self.conditions[source_indices, self.category_order]
        shares = rng.multinomial(self.item_count, source_shares) / self.item_count
        patients = pl.DataFrame(shares, KINDS, orient="row").with_columns(
            patient=pl.format(simulate.SIMULATED_PREFIX + "-{}", pl.int_range(PATIENT_COUNT)),
            items=self.item_count,
            volume=None,
        )
        summaries = draw_summaries(self.conditions, rng, self.seed_count, self.items_per_cell)
        return summaries, build_patient_profiles(patients), source_indices


def measure_recovery(scenario: TwinScenario, rng: Generator) -> list[float]:
    """Return the shares of patients with an exact, equivalent, chance-equivalent or fitting twin.

    A condition is equivalent if its distance to the source condition is within the 95th percentile
    of the distances of patients drawn from that source.
    """
    summaries, profiles, source_indices = scenario.draw(rng)
    twins = build_twin_table(summaries, profiles)
    source_shares = scenario.conditions[source_indices]
    twin_indices = twins["layer"].to_numpy()
    retests = (
        rng.multinomial(scenario.item_count, source_shares, size=(200, PATIENT_COUNT))
        / scenario.item_count
    )
    noise_threshold = np.quantile(
        compute_hellinger_distance(retests, source_shares), 1 - ALPHA, axis=0
    )
    twin_equivalent, random_equivalent = (
        compute_hellinger_distance(scenario.conditions[indices], source_shares) <= noise_threshold
        for indices in (twin_indices, np.roll(source_indices, 1))
    )
    fits = twins.select("twin_fits", "any_fits").to_numpy().T
    outcomes = twin_indices == source_indices, twin_equivalent, random_equivalent, *fits
    return [outcome.mean() for outcome in outcomes]


def build_twin_scenarios() -> dict[str, TwinScenario]:
    distinct = np.random.default_rng(0).dirichlet(np.ones(len(KINDS)), 100)
    grid = get_share_array(
        build_condition_profiles(build_cell_profiles(build_grid_summaries(80, 10)))
    )
    return {
        "100 distinct conditions, 175 items": TwinScenario(distinct),
        "100 distinct conditions, 24 items": TwinScenario(distinct, 24),
        "A grid of 4,000, 175 items": TwinScenario(grid),
        "A grid of 4,000, 24 items": TwinScenario(grid, 24),
        "Patients unlike the grid, 175 items": TwinScenario(
            grid, category_order=slice(None, None, -1)
        ),
        **{
            f"The grid, 175 items, {seed_count // 2} seeds of 4 items per cell": TwinScenario(
                grid, seed_count=seed_count, items_per_cell=4
            )
            for seed_count in (80, 20)
        },
    }


def time_analysis() -> float:
    """Return the seconds taken to build all BLUM and twin tables."""
    summaries = build_grid_summaries(80, 10)
    profiles, loads = simulate_cohort(12, 0)
    start = time.perf_counter()
    projection.build_accuracy_table(profiles, loads)
    projection.build_chance_tables(summaries, profiles, loads)
    projection.build_map_table(summaries, RANKED_CLUSTERS, profiles, loads)
    build_twin_table(summaries, profiles)
    return time.perf_counter() - start


def main() -> None:
    study_count = parse_study_count(__doc__, 500)
    print(f"BLUM and twins, 4,000 conditions × {PATIENT_COUNT} patients: {time_analysis():.1f} s")
    if study_count:
        title = (
            "Link | Conditions above chance | Rejects | Rejects at similar volume | A binomial test"
        )
        print_shares(title, measure_rejections, LINK_SCENARIOS, study_count)
        title = "Source | The same | Equivalent | Equivalent by luck | The twin fits | Any fits"
        print_shares(title, measure_recovery, build_twin_scenarios(), -(-study_count // 25))


if __name__ == "__main__":
    main()
