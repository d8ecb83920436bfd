"""A sweep's audit: each exported sample's key, and each rater's codes. Nothing here is deleted.

The records lie beside the sweep's manifest, so they apply to no other sweep, and `--from` copies
them. The raters' sheets are apart, in audit/.
"""

import re
from pathlib import Path

import polars as pl
from pydantic import BaseModel, ValidationError

from prism_resources.errors import PrismError
from prism_resources.files import DIGEST_GLOB, compute_digest, find_unused_path, write_atomically
from prism_resources.storage.output_directory import AUDIT_DIRECTORY, OutputDirectory
from prism_resources.storage.records import Manifest, read_record, write_record

DEFAULT_SAMPLE_SIZE = 400
MIN_SAMPLE_SIZE = 24  # one trial per stratum
MAX_SAMPLE_SIZE = 100_000
MAX_LABEL_LENGTH = 40  # of a rater in a file name
KEY_SCHEMA = pl.Schema(
    {"id": pl.String, "seed": pl.Int32, "layer": pl.Int32, "sigma": pl.Float64, "rho": pl.Float64}
    | dict.fromkeys(["item", "target", "response", "stratum"], pl.String)
    | {"stratum_size": pl.Int64}
)
CODE_SCHEMA = pl.Schema(dict.fromkeys(["id", "rater", "code"], pl.String))


class Frame(BaseModel, frozen=True):
    """The trials that a sample was drawn from."""

    items: list[str]
    layers: list[int]
    doses: dict[int, list[tuple[float, float]]]  # each seed's (σ, ρ)
    item_fraction: float = 1.0  # of the kept items that a cell has, under `items_per_cell`


class Sample(BaseModel, frozen=True):
    name: str
    frame: Frame
    key: dict[str, list[str | int | float]]  # the columns of KEY_SCHEMA


class Ratings(BaseModel, frozen=True):
    rater: str
    file: str  # the last one imported
    codes: dict[str, str]  # a category by row id
    replaced: list[tuple[str, str]] = []  # the (id, category) that later files changed


class AuditStore:
    def __init__(self, output_directory: OutputDirectory, manifest: Manifest) -> None:
        self._sheet_directory = output_directory.root / AUDIT_DIRECTORY
        self._directory = output_directory.get_sweep_directory(manifest)

    def save_sample_size(self, size: int) -> None:
        write_record(self._directory / "audit-size.json", size=size)

    def read_sample_size(self) -> int:
        return read_record(self._directory / "audit-size.json").get("size", DEFAULT_SAMPLE_SIZE)

    def save_sample(self, sample: Sample) -> None:
        """A sample's name is a digest of its content, so a saved key never changes."""
        if not (path := self._directory / f"audit-key-{sample.name}.json").exists():
            write_record(path, **sample.model_dump())

    def list_samples(self) -> list[Sample]:
        return self._read_records("audit-key-*.json", Sample)

    def read_keys(self) -> pl.DataFrame:
        """Return every exported row, with the name of its `sample`."""
        keys = [(sample.key, sample.name) for sample in self.list_samples()] or [({}, "")]
        return pl.concat(
            pl.DataFrame(key, KEY_SCHEMA).with_columns(sample=pl.lit(name)) for key, name in keys
        )

    def write_rater_file(self, name: str, content: bytes) -> Path:
        """Write a file for raters. If an edited one has its name, this one goes beside it."""
        for path in sorted(self._sheet_directory.glob(f"*{name}")):
            if path.is_file() and path.read_bytes() == content:
                return path
        path = find_unused_path(self._sheet_directory / name)
        with write_atomically(path) as temp_path:
            temp_path.write_bytes(content)
        return path

    def save_ratings(self, ratings: Ratings) -> Path:
        rater = ratings.rater.casefold()
        label = re.sub("[^a-z0-9]+", "-", rater)[:MAX_LABEL_LENGTH]
        path = self._directory / f"audit-ratings-{label}-{compute_digest(rater)}.json"
        write_record(path, **ratings.model_dump())
        return path

    def list_ratings(self) -> list[Ratings]:
        return self._read_records(f"audit-ratings-*-{DIGEST_GLOB}.json", Ratings)

    def read_codes(self) -> pl.DataFrame:
        rows = [
            (row_id, ratings.rater, code)
            for ratings in self.list_ratings()
            for row_id, code in ratings.codes.items()
        ]
        return pl.DataFrame(rows, CODE_SCHEMA, orient="row").sort("id", "rater")

    def _read_records[T: BaseModel](self, pattern: str, record_type: type[T]) -> list[T]:
        records = []
        for path in sorted(self._directory.glob(pattern)):
            try:
                records.append(record_type.model_validate(read_record(path)))
            except ValidationError as error:
                raise PrismError(f"{path}: this file is damaged. Restore or move it.") from error
        return records
