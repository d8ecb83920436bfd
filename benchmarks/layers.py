"""Time the layer nulls beside MNE, and `prism analyze` as a user runs it, on simulated summaries.

    python -m benchmarks.layers [--seeds 40 400]

Both sides run the label-swap null of 15 contrasts over 40 layers with 1,000 permutations. MNE
takes one contrast at a time, with 200 thresholds up to the observed maximum, and is timed with one
job and with a job per core. The faster time is reported.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import mne
import numpy as np

from benchmarks.command import measure_tables
from benchmarks.simulate import simulate_summaries
from prism_assets.stats.maps import layer_map
from prism_assets.stats.nulls import compute_label_swap_null, compute_layer_order_null
from prism_assets.stats.tfce import THRESHOLD_COUNT, Floats

PERMUTATIONS = 1000
RANDOM_SEED = 0


def measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def compute_mne_null(profiles: Floats, job_count: int) -> None:
    for contrast in profiles:
        step = abs(layer_map(contrast).t).max() / THRESHOLD_COUNT
        threshold = {"start": step, "step": step, "h_power": 2, "e_power": 0.5}
        mne.stats.permutation_cluster_1samp_test(
            contrast, threshold, PERMUTATIONS, n_jobs=job_count, verbose="error"
        )


def compare_nulls() -> None:
    """The profiles have a band of 2 SD. On noise alone MNE would use far over 200 thresholds."""
    noise = np.random.default_rng(RANDOM_SEED).normal(size=(15, 40, 40))
    profiles = noise + 2 * (abs(np.arange(40) - 26.5) < 5)
    mne_seconds = min(
        measure_seconds(partial(compute_mne_null, profiles, job_count)) for job_count in (1, -1)
    )
    swap_seconds, order_seconds = (
        np.median(
            [measure_seconds(partial(compute_null, profiles, PERMUTATIONS)) for _ in range(5)]
        )
        for compute_null in (compute_label_swap_null, compute_layer_order_null)
    )
    print("| MNE | Label-swap null | Ratio | Layer-order null |\n" + "|---" * 4 + "|")
    ratio = mne_seconds / swap_seconds
    print(f"| {mne_seconds:.1f} s | {swap_seconds:.3f} s | {ratio:.0f}× | {order_seconds:.3f} s |")


def time_analyze(seed_count: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        files = [Path(directory, f"simulated-{cohort}.csv") for cohort in range(2)]
        for cohort, file in enumerate(files):
            simulate_summaries(range(cohort * seed_count, (cohort + 1) * seed_count)).write_csv(
                file
            )
        cost, tables = measure_tables("analyze", *files, out=Path(directory))
    print(f"| {seed_count} | {2 * seed_count * 4000:,} | {tables} | {cost} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[4, 40, 400], help="per cohort")
    args = parser.parse_args()
    print(f"Simulated data, MNE {mne.__version__}, {os.cpu_count()} cores\n")
    print("| Seeds a cohort | Rows | Tables | With the report | Peak memory |\n" + "|---" * 5 + "|")
    for seed_count in args.seeds:
        time_analyze(seed_count)
    print()
    compare_nulls()


if __name__ == "__main__":
    main()
