"""False clusters and power of both cluster rules, on simulated studies.

    python -m benchmarks.calibration [--studies 1000]

A study is six kinds of error over 40 layers, analysed by both rules with 1,000
permutations. A band lies in layers 22–31, and its size is in SDs of one seed's contrast.
"""

import argparse
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d

from prism_assets.stages.layers.arrays import A_INDICES, B_INDICES, compute_contrasts
from prism_assets.stats.clusters import Cluster, find_clusters
from prism_assets.stats.profiles import compute_selectivity
from prism_assets.stats.tfce import Floats
from prism_resources.config.study import Study
from prism_resources.naming.categories import KINDS

LAYER_COUNT = 40
PERMUTATIONS = 1000
BAND_START, BAND_END = 22, 31
IN_BAND = (np.arange(LAYER_COUNT) >= BAND_START) & (np.arange(LAYER_COUNT) <= BAND_END)
CONFIRMATORY = np.array(Study().get_confirmatory_mask())
PHONEMIC, SEMANTIC = KINDS.index("Phonemic"), KINDS.index("Semantic")
OFFSETS = np.array([0, 0.3, 1.5, 0.1, 0.6, 1, 3])[:, None, None]

Case = Callable[[Generator, int], Floats]  # (rng, seed_count) -> [kinds, seeds, layers]


def simulate_noise(rng: Generator, seed_count: int) -> Floats:
    return rng.normal(0, np.sqrt(0.5), (len(KINDS), seed_count, LAYER_COUNT))


def simulate_counts(
    rng: Generator, seed_count: int, rate: Floats | float, shape: Floats | float = 0.5
) -> Floats:
    """Return Poisson counts with a gamma-distributed rate. A smaller `shape` gives more skew."""
    multipliers = rng.gamma(shape, 1 / shape, (len(KINDS), seed_count, LAYER_COUNT))
    return rng.poisson(rate * multipliers).astype(float)


def simulate_band(
    rng: Generator, seed_count: int, size: float, offset: float = 0, opposite: float = 0
) -> Floats:
    values = simulate_noise(rng, seed_count)
    values[PHONEMIC] += size * IN_BAND + offset
    values[SEMANTIC, :, 5:13] += opposite
    return values


def simulate_tripled_rates(
    rng: Generator, seed_count: int, rate: float, affected_kinds: int | slice
) -> Floats:
    rates = np.broadcast_to(rate * OFFSETS, (len(KINDS), 1, LAYER_COUNT)).copy()
    rates[affected_kinds] *= 1 + 2 * IN_BAND
    return simulate_counts(rng, seed_count, rates, shape=10)


NULL_CASES: dict[str, Case] = {
    "Noise": simulate_noise,
    "Smooth noise": lambda rng, n: gaussian_filter1d(simulate_noise(rng, n), 3),
    "Flat offset": lambda rng, n: simulate_noise(rng, n) + OFFSETS,
    "Skewed rare counts": lambda rng, n: simulate_counts(rng, n, 0.3),
    "Skewed rare counts on an offset": lambda rng, n: simulate_counts(rng, n, OFFSETS),
    "Unequal variance by layer": lambda rng, n: (
        simulate_noise(rng, n) * np.geomspace(0.2, 5, LAYER_COUNT)
    ),
    "Unequal variance on an offset": lambda rng, n: (
        simulate_noise(rng, n) * (1 + 4 * IN_BAND) + OFFSETS
    ),
    "Counts on an offset, more skewed in a band": lambda rng, n: simulate_counts(
        rng, n, OFFSETS, np.where(IN_BAND, 0.25, 2)
    ),
}
BAND_CASES: dict[str, Case] = {
    "2 SD": partial(simulate_band, size=2),
    "2 SD on an offset of 1 SD": partial(simulate_band, size=2, offset=1),
    "2 SD beside an opposite band of 4 SD": partial(simulate_band, size=2, opposite=4),
    "1 SD": partial(simulate_band, size=1),
    "0.5 SD": partial(simulate_band, size=0.5),
}
RATIO_CASES: dict[str, Case] = {
    "Fragile: all errors triple": partial(
        simulate_tripled_rates, rate=20, affected_kinds=slice(None)
    ),
    "Fragile, with rare errors": partial(
        simulate_tripled_rates, rate=1, affected_kinds=slice(None)
    ),
    "Selective: only Phonemic triples": partial(
        simulate_tripled_rates, rate=20, affected_kinds=PHONEMIC
    ),
}


def apply_both_rules(profiles: Floats, confirmatory: np.ndarray) -> list[list[Cluster]]:
    return [
        find_clusters(rule, profiles, confirmatory, PERMUTATIONS)
        for rule in ("calibrated", "paper")
    ]


def detect_false_clusters(values: Floats) -> list[bool]:
    """Return, per rule, whether any confirmatory and any exploratory contrast has a cluster."""
    return [
        any(CONFIRMATORY[c.contrast] == is_confirmatory for c in clusters)
        for clusters in apply_both_rules(compute_contrasts(values), CONFIRMATORY)
        for is_confirmatory in (True, False)
    ]


def evaluate_recovery(values: Floats) -> list[bool]:
    """Return, per rule, whether the band is found, and whether its edges are within one layer.

    Exploratory contrasts do not affect the confirmatory ones, and are omitted for speed.
    """
    planted = Cluster(contrast=0, sign=-1, start=BAND_START, end=BAND_END, peak=BAND_START, mass=0)
    outcomes = []
    for clusters in apply_both_rules(
        compute_contrasts(values)[CONFIRMATORY], CONFIRMATORY[CONFIRMATORY]
    ):
        matches = [c for c in clusters if planted.recurs_in([c])]
        outcomes += [
            bool(matches),
            any(max(abs(c.start - BAND_START), abs(c.end - BAND_END)) <= 1 for c in matches),
        ]
    return outcomes


def evaluate_selectivity(values: Floats) -> list[bool]:
    clusters, ratio_clusters = (
        find_clusters(
            "calibrated", profiles[CONFIRMATORY], CONFIRMATORY[CONFIRMATORY], PERMUTATIONS
        )
        for profiles in (
            compute_contrasts(values),
            compute_selectivity(values[A_INDICES], values[B_INDICES]),
        )
    )
    return [bool(clusters), any(c.recurs_in(ratio_clusters) for c in clusters)]


TABLES = {
    "No band | Seeds | Calibrated, confirmatory | Calibrated, others | Paper, confirmatory | "
    "Paper, others": (NULL_CASES, (6, 40), detect_false_clusters),
    "Band | Seeds | Calibrated, found | Within a layer | Paper, found | Within a layer": (
        BAND_CASES,
        (6, 10, 20, 40),
        evaluate_recovery,
    ),
    "Band | Seeds | Gives a cluster | Called selective": (
        RATIO_CASES,
        (6, 40),
        evaluate_selectivity,
    ),
}


def run_study(table: str, case: str, seed_count: int, study_index: int) -> list[bool]:
    cases, _, evaluate = TABLES[table]
    rng = np.random.default_rng([list(cases).index(case), seed_count, study_index])
    return evaluate(cases[case](rng, seed_count))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    study_count = parser.parse_args().studies
    os.environ["OMP_NUM_THREADS"] = "1"
    print(f"{study_count} simulated studies a row. Seeds are per cohort.")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for table, (cases, seed_counts, _) in TABLES.items():
            print(f"\n| {table} |\n{'|---' * (table.count('|') + 1)}|")
            for case in cases:
                for seed_count in seed_counts:
                    runs = pool.map(
                        partial(run_study, table, case, seed_count),
                        range(study_count),
                        chunksize=25,
                    )
                    shares = " | ".join(f"{share:.1%}" for share in np.mean(list(runs), axis=0))
                    print(f"| {case} | {seed_count} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
