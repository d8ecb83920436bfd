"""Storage for the assets that a user merges with PRISM's: tables as Parquet, the rest pickled."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import polars as pl

from prism_resources.errors import PrismError
from prism_resources.storage.output_directory import OutputDirectory

USER_ASSETS_DIRECTORY = "user-assets"
SUFFIXES = (".parquet", ".pickle")


def write_user_asset(
    output_directory: OutputDirectory, name: str, partition: str | None, value: Any
) -> Path:
    import pandas as pd  # slow to import

    parquet_path, pickle_path = _list_paths(output_directory, name, partition)
    is_table = isinstance(value, pl.DataFrame | pl.LazyFrame | pd.DataFrame)
    path, other_path = (parquet_path, pickle_path) if is_table else (pickle_path, parquet_path)
    with output_directory.ledger.write(path) as temp_path, temp_path.open("wb") as file:
        if isinstance(value, pd.DataFrame):
            value.to_parquet(file)
        elif is_table:
            value.lazy().sink_parquet(file)
        else:
            pickle.dump(value, file)
    for outdated_path in output_directory.ledger.select_owned([other_path]):
        outdated_path.unlink()
    return path


def read_user_asset(
    output_directory: OutputDirectory, name: str, partitions: Sequence[str] | None
) -> Any:
    """Return the value, or as Dagster's own IO manager does, a dict for several partitions."""
    if partitions is not None and len(partitions) != 1:
        return {key: _collect(read_user_asset(output_directory, name, [key])) for key in partitions}
    candidates = _list_paths(output_directory, name, partitions[0] if partitions else None)
    # Unpickling runs code, so only a file with the checksum that was recorded for it is read.
    if not (paths := output_directory.ledger.select_owned(candidates)):
        raise PrismError(f"{name} has not been stored in {candidates[0].parent}. Materialize it.")
    content = paths[0].read_bytes()
    if paths[0].suffix == ".pickle":
        return pickle.loads(content)
    if "pandas" in pl.read_parquet_metadata(content):
        import pandas as pd

        return pd.read_parquet(paths[0])
    return pl.scan_parquet(content)


def _collect(value: Any) -> Any:
    return value.collect() if isinstance(value, pl.LazyFrame) else value


def _list_paths(output_directory: OutputDirectory, name: str, partition: str | None) -> list[Path]:
    stem = name if partition is None else f"{name}/{quote(partition, safe='')}"
    return [output_directory.root / USER_ASSETS_DIRECTORY / f"{stem}{end}" for end in SUFFIXES]
