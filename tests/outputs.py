"""Helpers that run the command in a subprocess and read its output files."""

import sys
import time
from pathlib import Path

import polars as pl

from prism_resources.model.trial import PROCEDURE
from prism_resources.storage.records import Manifest

EXAMPLES = Path(__file__).parents[1] / "data/examples"
COMMAND = [sys.executable, "-c", "from prism_assets.cli import main; main()"]


def build_manifest(items, layer_count=4):
    names = dict.fromkeys(["model", "revision", "dtype", "device", "prompt"], "test")
    return Manifest(**names, layer_count=layer_count, items=list(items), procedure=PROCEDURE)


def read_response_files(out):
    return {file: file.read_bytes() for file in out.glob("sweeps/*/responses/*/*.parquet")}


def read_findings(out):
    return (out / "findings.txt").read_text(encoding="utf-8")


def read_result(out, name):
    read = pl.read_csv if name.endswith("csv") else pl.read_parquet
    return read((out / "tables" / name).read_bytes())


def read_result_tables(out):
    return {file.name: file.read_bytes() for file in (out / "tables").glob("[!.]*")}


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def wait_until(condition, timeout=240):
    """Poll `condition` until it is true. `timeout`, in seconds, stops a broken test."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
