"""Make the simulated patients of the example.

python -m scripts.make_patients [OUTPUT_DIRECTORY] [--patients 213] [--masks]
"""

import argparse
from pathlib import Path

from benchmarks.simulated_patients import write_simulated_patients

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "data" / "examples"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", nargs="?", type=Path, default=EXAMPLES_DIRECTORY)
    parser.add_argument("--patients", type=int, default=213)
    parser.add_argument("--masks", action="store_true", help="write NIfTI masks too")
    args = parser.parse_args()
    write_simulated_patients(args.output_directory, args.patients, masks=args.masks)


if __name__ == "__main__":
    main()
