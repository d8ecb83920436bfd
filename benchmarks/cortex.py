"""Time the cortex bootstrap against SciPy's, and the `prism cortex` command.

    python -m benchmarks.cortex [--patients 213 2130] [--transcripts 1500]
                                [--masks DIR [--expected LOADS.csv]]

Both bootstrap 15 contrasts in 64 regions with 1,000 resamples of 213 simulated patients. SciPy
runs one test at a time, vectorized over its resamples. --transcripts times the command on 175
uncoded responses from each of that many patients. With --masks, reading the masks is timed
in their stored orientation, and again with their axes flipped and reordered.
"""

import argparse
import os
import tempfile
import time
from itertools import combinations
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import polars as pl
from scipy import stats

from benchmarks.command import measure_command
from benchmarks.simulated_patients import (
    draw_error_counts,
    simulate_loads,
    simulate_transcripts,
    write_simulated_patients,
)
from prism_assets.stages.cortex.estimates import compute_difference_intervals
from prism_assets.stats.tfce import Floats
from prism_resources.config.patients import PatientSettings
from prism_resources.patients.images import list_images
from prism_resources.patients.lesions import list_regions, read_lesions
from prism_resources.patients.matching import select_patient_rows

RESAMPLE_COUNT = 1000


def compute_r_difference(a: Floats, b: Floats, load: Floats, axis: int) -> Floats:
    a, b, load = (stats.zscore(stats.rankdata(x, axis=axis), axis=axis) for x in (a, b, load))
    return ((a - b) * load).mean(axis=axis)


def compare_bootstraps() -> None:
    loads = simulate_loads(213).drop("patient", "lesion_mm3").to_numpy().T
    rates = draw_error_counts(np.random.default_rng(0), np.full((213, 6), 0.03))[:, 1:].T / 175
    options: Any = {"paired": True, "vectorized": True, "method": "percentile"}
    start = time.perf_counter()
    for a, b in combinations(rates, 2):
        for load in loads:
            stats.bootstrap(
                (a, b, load),
                compute_r_difference,
                n_resamples=RESAMPLE_COUNT,
                **options,
            )
    scipy_end = time.perf_counter()
    compute_difference_intervals(rates, loads, RESAMPLE_COUNT)
    scipy_seconds, prism_seconds = scipy_end - start, time.perf_counter() - scipy_end
    speedup = scipy_seconds / prism_seconds
    print(f"\nBootstrap: SciPy {scipy_seconds:.1f} s, PRISM {prism_seconds:.2f} s, {speedup:.0f}×")


def time_transcripts(patient_count: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        write_simulated_patients(Path(directory), patient_count, masks=True)
        scores = pl.read_csv(f"{directory}/simulated-scores.csv")
        transcripts = simulate_transcripts(scores).drop("code")
        transcripts.write_csv(f"{directory}/trials.csv")
        files = [f"--trials={directory}/trials.csv", f"--masks={directory}/simulated-masks"]
        cost = measure_command("cortex", *files, "--out", f"{directory}/out")
        print(f"| {patient_count:,} masks, {len(transcripts):,} responses | {cost} |", flush=True)


def time_masks(mask_directory: Path, expected_path: str | None) -> None:
    start = time.perf_counter()
    lesions = read_lesions(PatientSettings(scores="unused", masks=str(mask_directory)))
    report = f"{len(lesions)} masks: {time.perf_counter() - start:.1f} s"
    if expected_path:
        expected_lesions = select_patient_rows(
            lesions, read_lesions(PatientSettings(scores="unused", loads=expected_path))
        )
        actual, expected = (
            table.select(list_regions(lesions)).to_numpy() for table in (lesions, expected_lesions)
        )
        report += f", largest error {abs(actual - expected).max():.1g}"
    print(report, flush=True)


def write_reoriented_masks(mask_directory: Path, output_directory: Path) -> None:
    for path in list_images(mask_directory):
        image: Any = nibabel.load(path)
        reoriented = image.as_reoriented(np.array([[2, -1], [0, 1], [1, -1]]))
        nibabel.save(reoriented, output_directory / path.name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", nargs="*", type=int, default=[213, 2130])
    parser.add_argument("--transcripts", type=int, default=1500)
    parser.add_argument("--masks", type=Path)
    parser.add_argument("--expected", help="the masks' loads, from another program")
    args = parser.parse_args()
    print(f"Simulated patients, {os.cpu_count()} cores\n")
    print("| Patients | `prism cortex` | Peak memory |\n|---|---|---|")
    for patient_count in args.patients:
        with tempfile.TemporaryDirectory() as directory:
            write_simulated_patients(Path(directory), patient_count)
            files = [f"--{kind}={directory}/simulated-{kind}.csv" for kind in ("scores", "loads")]
            print(
                f"| {patient_count:,} | {measure_command('cortex', *files, '--out', directory)} |",
                flush=True,
            )
    if args.transcripts:
        time_transcripts(args.transcripts)
    compare_bootstraps()
    if args.masks:
        time_masks(args.masks, args.expected)
        with tempfile.TemporaryDirectory() as directory:
            write_reoriented_masks(args.masks, Path(directory))
            time_masks(Path(directory), args.expected)


if __name__ == "__main__":
    main()
