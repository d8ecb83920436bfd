"""Measure the false-positive rate and power of the cortex tests, with simulated scores.

    python -m benchmarks.cortex_calibration [--loads FILE] [--cohorts 400]

The lesions are read from --loads or simulated. Each cohort reuses them, and draws new counts of 175
items. A rate is the share of cohorts with any significant region: confirmatory / exploratory.
Measures are normal scores whose contrasts are one family. They get five times as many cohorts.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from numpy.random import Generator

from benchmarks.simulated_patients import (
    ITEM_COUNT,
    PLANTED_REGIONS,
    draw_error_counts,
    simulate_loads,
    simulate_scores,
)
from prism_assets.stages.cortex.cohorts import Cohort
from prism_assets.stages.cortex.contrasts import (
    build_contrast_table,
    build_null_table,
    build_replication_table,
    compute_corrected_p,
    generate_comparisons,
)
from prism_assets.stages.cortex.estimates import build_interval_table
from prism_assets.stats.clusters import ALPHA
from prism_assets.stats.tfce import Floats
from prism_resources.config.patients import PatientSettings
from prism_resources.config.study import Study
from prism_resources.naming.categories import CONFIRMATORY, ERRORS
from prism_resources.patients.lesions import list_regions, read_lesions
from prism_resources.patients.matching import build_patient_table
from prism_resources.patients.scores import read_scores

RESAMPLE_COUNT = 199  # with the observed arrangement, p = 0.05 is attainable exactly
CONFIRMATORY_MASK = Study().get_confirmatory_mask()
EQUAL_ODDS = np.full(6, 0.03)
ONE_TO_TEN_ODDS = np.array([0.005, 0.05] * 3)
PHONEMIC_MASK = np.arange(6) == 1
CEILING_LIMITS = np.array([[-np.inf], [0], [1.28]])  # the least deficits, in SDs

# (mean load of the planted regions, volume), each [patients, 1] from 0 to 1 -> odds, gamma shape
CASES: dict[str, Callable[[Floats, Floats], tuple[Floats, float]]] = {
    "Random scores": lambda load, _: (EQUAL_ODDS + 0 * load, 4),
    "Equal correlations": lambda load, _: (EQUAL_ODDS * (1 + 4 * load), 4),
    "Equal correlations, no errors after small lesions": lambda _, volume: (
        4 * EQUAL_ODDS * volume**2,
        1,
    ),
    "Base rates 1:10, equal fold-change": lambda load, _: (ONE_TO_TEN_ODDS * (1 + 4 * load), 4),
    "Phonemic follows volume alone": lambda _, volume: (
        EQUAL_ODDS * (1 + 8 * volume * PHONEMIC_MASK),
        4,
    ),
}


# (noise [measures, patients], planted load, volume), the last two from 0 to 1 -> deficits
MEASURE_CASES: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "Random measures": lambda noise, _, __: noise,
    "Equal correlations": lambda noise, load, _: noise + 2 * load,
    "Random, with 0%, 50% and 90% at the ceiling": lambda noise, _, __: noise.clip(CEILING_LIMITS),
    "Equal correlations, about 75% at the ceiling": lambda noise, _, volume: (
        noise + 2 * volume
    ).clip(1.3),
    "Equal correlations, SD up to 21 times as large after damage": lambda noise, load, _: (
        noise * (0.05 + load)
    ),
}


def compute_significant_signs(
    cohort: Cohort, resample_count: int, confirmatory: list[bool]
) -> list[Floats]:
    """Return, for each test, the sign of each significant d_r and 0 elsewhere."""
    signs = []
    for _, comparison in generate_comparisons(cohort):
        nulls = [
            comparison.compute_permutation_null(resample_count),
            comparison.compute_sign_flip_null(resample_count),
        ]
        p = compute_corrected_p(comparison.compute_t(), nulls, confirmatory)
        signs.append(np.sign(comparison.compute_d_r()) * (p <= ALPHA))
    return signs


def detect_any_region(deficits: Floats, loads: Floats, volume: Floats) -> list[bool]:
    """Return whether the plain and the partial test report a region, for measures."""
    regions, names = (list(map(str, range(len(rows)))) for rows in (loads, deficits))
    cohort = Cohort("all", regions, names, deficits, loads, volume * np.nan, volume[None])
    confirmatory = [True] * len(cohort.get_pair_axis())
    return [
        bool(np.nansum(abs(signs)))
        for signs in compute_significant_signs(cohort, RESAMPLE_COUNT, confirmatory)
    ]


def print_measure_rates(lesions: pl.DataFrame, cohort_count: int) -> None:
    print("\n| Measures | Plain | Partial |\n|---|---|---|")
    loads, volume = lesions.select(list_regions(lesions)).to_numpy().T, lesions["volume"].to_numpy()
    planted_load = lesions.select(PLANTED_REGIONS).to_numpy().mean(axis=1)
    for seed, (case, simulate) in enumerate(MEASURE_CASES.items()):
        noises = np.random.default_rng(seed).normal(size=(cohort_count, 3, len(volume)))
        deficits = (simulate(noise, planted_load, volume / volume.max()) for noise in noises)
        plain, partial = np.mean([detect_any_region(d, loads, volume) for d in deficits], axis=0)
        print(f"| {case} | {plain:.1%} | {partial:.1%} |", flush=True)


def print_unequal_variance_rates(cohort_count: int) -> None:
    """One region and two measures, whose SD grows from 0.05 to 1.05 with the load."""
    print("\n| Lesioned, of 120 | Plain |\n|---|---|")
    for lesioned_count in (12, 25, 60, 120):
        rng, detections = np.random.default_rng(lesioned_count), []
        for _ in range(cohort_count):
            loads = (np.arange(120) < lesioned_count) * rng.random((1, 120))
            deficits = rng.normal(size=(2, 120)) * (0.05 + loads)
            detections.append(detect_any_region(deficits, loads, np.full(120, np.nan))[0])
        print(f"| {lesioned_count} | {np.mean(detections):.1%} |", flush=True)


def simulate_detections(
    case: str, lesions: pl.DataFrame, rng: Generator, permutations: int
) -> np.ndarray:
    """Return whether one simulated cohort has any significant region.

    The shape is [(plain, partial, selective), (confirmatory, exploratory)].
    """
    volume, regions = lesions["volume"].to_numpy(), list_regions(lesions)
    planted_load = lesions.select(PLANTED_REGIONS).to_numpy().mean(axis=1)
    counts = draw_error_counts(
        rng, *CASES[case](planted_load[:, None], volume[:, None] / volume.max())
    )
    loads, items = lesions.select(regions).to_numpy().T, np.full(len(volume), float(ITEM_COUNT))
    cohort = Cohort(
        "all", regions, list(ERRORS), counts[:, 1:].T / ITEM_COUNT, loads, items, volume[None]
    )
    plain, partial, thinned = compute_significant_signs(cohort, permutations, CONFIRMATORY_MASK)
    detections = np.array([abs(plain), abs(partial), plain * thinned]).clip(0)
    families = [np.equal(CONFIRMATORY_MASK, is_confirmatory) for is_confirmatory in (True, False)]
    return np.array([[detected[family].any() for family in families] for detected in detections])


def measure_recovery(settings: PatientSettings, lesions: pl.DataFrame, seed: int) -> list[float]:
    """Run the full analysis on a planted Phonemic > Semantic effect.

    Return whether both planted regions are significant, selective and replicated, and the count of
    significant regions.
    """
    loads = lesions.select("patient", *list_regions(lesions))
    simulate_scores(lesions.rename({"volume": "lesion_mm3"}), seed).write_csv(settings.scores)
    patients = build_patient_table(settings, read_scores(settings), lesions)
    intervals, nulls = (
        build_table(patients, loads, RESAMPLE_COUNT)
        for build_table in (build_interval_table, build_null_table)
    )
    contrasts = build_contrast_table(patients, loads, intervals, nulls, CONFIRMATORY)
    pair, planted = {"a": "Semantic", "b": "Phonemic"}, pl.col("roi").is_in(PLANTED_REGIONS)
    significant = contrasts.filter(pl.col("p") <= ALPHA, pl.col("d_r") < 0, cohort="all", **pair)
    replicated = build_replication_table(contrasts).filter("replicated", **pair)
    tables = (significant, significant.filter("selective"), replicated)
    return [
        *(len(table.filter(planted)) == len(PLANTED_REGIONS) for table in tables),
        len(significant),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loads", help="a table of lesion loads (default: simulated lesions)")
    parser.add_argument("--cohorts", type=int, default=400)
    parser.add_argument("--planted", type=int, default=50, help="cohorts with a planted effect")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        loads = args.loads or str(Path(directory, "loads.csv"))
        if not args.loads:
            simulate_loads(131).write_csv(loads)
        settings = PatientSettings(scores=str(Path(directory, "scores.csv")), loads=loads)
        lesions = read_lesions(settings).drop_nulls(["volume", *PLANTED_REGIONS])
        print(f"Simulated scores on {len(lesions)} lesions, {args.cohorts} cohorts a row.\n")
        print("| Scores | Plain | Partial | Selective |\n|---|---|---|---|")
        for seed, case in enumerate(CASES if args.cohorts else ()):
            rng = np.random.default_rng(seed)
            runs = [
                simulate_detections(case, lesions, rng, RESAMPLE_COUNT) for _ in range(args.cohorts)
            ]
            shares = " | ".join(f"{a:.1%} / {b:.1%}" for a, b in np.mean(runs, axis=0))
            print(f"| {case} | {shares} |", flush=True)
        if args.cohorts:
            print_measure_rates(lesions, 5 * args.cohorts)
            print_unequal_variance_rates(5 * args.cohorts)
        if args.planted:
            outcomes = [measure_recovery(settings, lesions, seed) for seed in range(args.planted)]
            detected, selective, replicated, region_count = np.mean(outcomes, axis=0)
            print(
                f"\nBoth planted regions, in {args.planted} cohorts: found {detected:.0%}, "
                f"selective {selective:.0%}, replicated {replicated:.0%}. "
                f"Regions reported: {region_count:.0f}."
            )


if __name__ == "__main__":
    main()
