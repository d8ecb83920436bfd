"""Copy a finished study into data/reference, with each seed's response files joined into one.

python -m scripts.keep_reference DIR
"""

import shutil
import sys
from pathlib import Path

import polars as pl

from prism_resources.storage.output_directory import CURRENT_FILE, STUDY_FILE
from prism_resources.storage.response_store import AUDIT_KEYS

REFERENCE = Path(__file__).parents[1] / "data/reference"
TABLES = ("clusters", "layer_replication", "category_peaks", "dose_response", "confirmation*")
COPIED_GLOBS = (
    *(CURRENT_FILE, STUDY_FILE, "findings.txt", "baselines/*.json", "sweeps/*/*.json"),
    *(f"tables/{name}.csv" for name in TABLES),
)


def merge_files(files: list[Path], merged_path: Path) -> None:
    """The merged file's metadata has the maximum of each audit count."""
    file_metadata = [pl.read_parquet_metadata(file) for file in files]
    metadata = {
        key: value for key, value in file_metadata[0].items() if not key.startswith("ARROW")
    }
    metadata |= {
        name: str(max(int(entry.get(name, 0)) for entry in file_metadata)) for name in AUDIT_KEYS
    }
    pl.read_parquet(files).write_parquet(merged_path, metadata=metadata, compression_level=19)


def main(source: Path) -> None:
    def get_destination(file: Path) -> Path:
        destination = REFERENCE / file.relative_to(source)
        destination.parent.mkdir(parents=True, exist_ok=True)
        return destination

    for pattern in COPIED_GLOBS:
        for file in source.glob(pattern):
            shutil.copyfile(file, get_destination(file))
    for directory in source.glob("sweeps/*/responses/*"):
        files = sorted(directory.glob("layer*.parquet"))
        merge_files(files, get_destination(directory / "layers.parquet"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
