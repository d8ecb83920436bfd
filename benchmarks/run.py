"""Time the sweep through `prism run` beside the best plain loop, with all items and with a few.

    python -m benchmarks.run [--items 100] [--items-per-cell 100 4] [--dtype float32] [--out DIR]

Each row runs the same number of trials: fewer items per cell get more values of ρ. The rate is of
every seed after the first, with its checks, storage, scoring and Dagster run. The plain loop, as in
benchmarks.sweep, runs cells of the same study and scores and stores nothing. DIR keeps baselines
and encoded pictures between benchmarks. Its sweeps are deleted.
"""

import argparse
import shutil
import subprocess
import tempfile
from itertools import product
from pathlib import Path

from safetensors.torch import load_file

from benchmarks.command import PRISM
from benchmarks.sweep import time_plain_loop
from prism_resources.config.study import Study
from prism_resources.model.loading import open_model
from prism_resources.model.trial import INTACT
from prism_resources.resources.model import StudyModel
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import OutputDirectory
from prism_resources.sweep.encoding import ENCODED_DIRECTORY, Encoding

LAYERS, SIGMA, PLAIN_TRIAL_COUNT = [5, 15, 25], 0.7, 100
COLUMNS = "dtype | Items per cell | Trials | Plain /s | `prism run` /s | Ratio"


def measure_plain_rate(study: StudyContext) -> float:
    """Its time depends on neither layer nor items, so a few cells of the first items suffice."""
    manifest, cache = study.manifest, study.output_directory.root / ENCODED_DIRECTORY
    encoding, items = Encoding.from_manifest(manifest), StudyModel(study).items
    prompts = [
        load_file(encoding.get_cache_path(cache, item))["prompt"]
        for item in items[: study.items_per_cell]
    ]
    cells = study.get_design(0)[0].cells[: -(-PLAIN_TRIAL_COUNT // len(prompts))]
    model = open_model(manifest.model_spec)
    time_plain_loop(model, prompts[:4], [INTACT])
    return len(cells) * len(prompts) / time_plain_loop(model, prompts, cells)[1]


def compare_rates(output_directory: OutputDirectory, study: Study) -> str:
    for name in ("sweeps", "derived", "dagster"):
        shutil.rmtree(output_directory.root / name, ignore_errors=True)
    (output_directory.root / "current.json").unlink(missing_ok=True)
    output_directory.save_study(study)
    subprocess.run([PRISM, "run", "--out", output_directory.root], check=True, capture_output=True)
    finish_times = sorted(
        file.stat().st_mtime for file in output_directory.root.glob("derived/chance_summary/*/*")
    )
    context = StudyContext(study, output_directory)
    rate = context.trials_per_seed * (study.seeds - 1) / (finish_times[-1] - finish_times[0])
    plain_rate = measure_plain_rate(context)
    return (
        f"{study.dtype} | {context.items_per_cell} | {study.seeds * context.trials_per_seed:,} | "
        f"{plain_rate:.1f} | {rate:.1f} | {rate / plain_rate:.2f}×"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", nargs="+", default=["float32"])
    parser.add_argument("--items", type=int, default=100)
    parser.add_argument("--items-per-cell", nargs="+", type=int, default=[100, 4])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path)
    args = parser.parse_args()
    print(f"| {COLUMNS} |\n" + "|---" * (COLUMNS.count("|") + 1) + "|")
    with tempfile.TemporaryDirectory() as temp_directory:
        output_directory = OutputDirectory.resolve(
            (args.out or Path(temp_directory)) / "prism-benchmark"
        )
        for dtype, items_per_cell in product(args.dtype, args.items_per_cell):
            dose_count = args.items // items_per_cell
            rho = [0.5 + 0.5 * (index + 0.5) / dose_count for index in range(dose_count)]
            settings = {"dtype": dtype, "max_items": args.items, "items_per_cell": items_per_cell}
            settings |= {"layers": LAYERS, "sigma": [SIGMA], "rho": rho, "seeds": args.seeds}
            print(f"| {compare_rates(output_directory, Study(**settings))} |", flush=True)


if __name__ == "__main__":
    main()
