"""Make the shipped atlas from Debian's mricron-data package.

    python -m scripts.make_atlas [/usr/share/mricron/templates/jhu189.nii.gz]

The image is copied unchanged. Its regions' names are text between the header and the voxels.
"""

import argparse
import gzip
import shutil
from pathlib import Path

import polars as pl

from prism_resources.patients.regions import JHU_IMAGE, JHU_LABELS
from prism_resources.result_csv import write_csv

DEFAULT_SOURCE = Path("/usr/share/mricron/templates/jhu189.nii.gz")
HEADER_BYTES = 352
REGION_COUNT = 189


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", type=Path, default=DEFAULT_SOURCE)
    source = parser.parse_args().source
    text = gzip.decompress(source.read_bytes())[HEADER_BYTES:].partition(b"\0")[0]
    rows = [line.split() for line in text.decode("ascii").splitlines()[:REGION_COUNT]]
    write_csv(pl.DataFrame(rows, schema=["index", "name"], orient="row"), JHU_LABELS)
    shutil.copyfile(source, JHU_IMAGE)


if __name__ == "__main__":
    main()
