"""What a seed costs in `prism run` apart from the model, and the fan-in of many seeds.

    python -m benchmarks.seeds DIR [--seeds 800] [--out DIR2]

DIR is the output directory of a finished sweep. Its seeds' responses are copied under more seed
numbers, so the new seeds are simulated and their findings mean nothing.
"""

import argparse
import tempfile
import time
from pathlib import Path

import polars as pl

from benchmarks.command import measure_command
from prism_resources.config.study_file import read_study
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import OutputDirectory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("finished", type=Path)
    parser.add_argument("--seeds", type=int, default=800)
    parser.add_argument("--out", type=Path, help="a new directory in which to keep the results")
    args = parser.parse_args()
    source = OutputDirectory.resolve(args.finished)
    study = StudyContext(read_study(source.get_study_file()), source)
    store = source.open_responses(study.manifest)
    real_responses = [store.read(seed, study.get_design(seed)[0]) for seed in study.cohorts]
    with tempfile.TemporaryDirectory() as temp_directory:
        output_directory = OutputDirectory.resolve(args.out or Path(temp_directory))
        output_directory.root.mkdir(parents=True, exist_ok=not args.out)
        output_directory.save_baseline(study.baseline_key, study.baseline)
        output_directory.save_study(study.settings.model_copy(update={"seeds": args.seeds}))
        for seed in range(args.seeds):
            copy = real_responses[seed % len(real_responses)].with_columns(
                seed=pl.lit(seed, pl.Int32)
            )
            output_directory.open_responses(study.manifest).save(copy, {})
        cost = measure_command("run", "--out", output_directory.root)
        finish_times = sorted(
            f.stat().st_mtime for f in output_directory.root.glob("derived/chance_summary/*/*")
        )
        fan_in_seconds, tenth = time.time() - finish_times[-1], max(args.seeds // 10, 1)
        first, last = (
            (finish_times[tenth] - finish_times[0]) / tenth,
            (finish_times[-1] - finish_times[-1 - tenth]) / tenth,
        )
    print(
        "| Seeds | Trials | A seed, first tenth | Last tenth | Fan-in and report | Whole | Peak |"
    )
    print("|---" * 7 + "|")
    trials = args.seeds * len(real_responses[0])
    times = f"{first:.2f} s | {last:.2f} s | {fan_in_seconds:.0f} s"
    print(f"| {args.seeds} | {trials:,} | {times} | {cost} |")


if __name__ == "__main__":
    main()
