"""Time the full report at the paper's size, layers and cortex together, on simulated data.

python -m benchmarks.report [--out DIR]
"""

import argparse
import tempfile
from pathlib import Path

import tomli_w

from benchmarks.command import measure_tables
from benchmarks.simulate import simulate_summaries

EXAMPLES = Path(__file__).parents[1] / "data/examples"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="where to keep the results")
    with tempfile.TemporaryDirectory() as temp_directory:
        out = parser.parse_args().out or Path(temp_directory, "out")
        files = [str(Path(temp_directory, f"simulated-{cohort}.csv")) for cohort in ("a", "b")]
        for first_seed, file in zip((0, 40), files, strict=True):
            simulate_summaries(range(first_seed, first_seed + 40)).write_csv(file)
        patients = {kind: str(EXAMPLES / f"simulated-{kind}.csv") for kind in ("scores", "loads")}
        study = Path(temp_directory, "study.toml")
        study.write_text(tomli_w.dumps({"summaries": files, "patients": patients}))
        cost, tables_time = measure_tables("run", study, out=out)
        megabytes = (out / "report.html").stat().st_size / 1e6
    print("| Tables | Whole command | Peak memory | report.html |\n" + "|---" * 4 + "|")
    print(f"| {tables_time} | {cost} | {megabytes:.1f} MB |")


if __name__ == "__main__":
    main()
