"""A sweep's raw responses, in immutable Parquet files. The files decide what is done."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl

from prism_resources.errors import PrismError
from prism_resources.files import (
    DIGEST_GLOB,
    FORMAT_VERSION,
    compute_digest,
    find_unused_path,
    hash_file,
    write_atomically,
    write_text,
)
from prism_resources.storage.records import Manifest, check_format
from prism_resources.storage.trial_set import TrialSet

CELL_SCHEMA = pl.Schema(
    {"seed": pl.Int32, "layer": pl.Int32, "sigma": pl.Float64, "rho": pl.Float64}
)
RESPONSE_SCHEMA = pl.Schema(
    [
        *CELL_SCHEMA.items(),
        ("item", pl.String),
        ("target", pl.String),
        ("response", pl.String),
        ("finite", pl.Boolean),
        ("tokens", pl.List(pl.Int32)),
    ]
)
CELL_COLUMNS = CELL_SCHEMA.names()
TRIAL_COLUMNS = [*CELL_COLUMNS, "item"]

# Counts in a file's metadata: trials compared with the plain transformers model, those of them
# that differed, and 1 if the model's weight tensors were not restored afterwards.
AUDIT_KEYS = ("compared", "differed", "weights_changed")
PROVISIONAL_FILE = ".provisional"
SOFTWARE_KEYS = ("torch", "transformers")


class ResponseFile(NamedTuple):
    file: Path
    metadata: dict[str, str]
    table: pl.DataFrame


class ResponseStore:
    """A batch of cells with all items has a file per layer, and any other batch has one file.

    A file is named by a digest of its trials. A cell's items can be spread over several files.
    With `is_read_only`, a damaged file is reported and not renamed.
    """

    def __init__(
        self, sweep_directory: Path, manifest: Manifest, *, is_read_only: bool = False
    ) -> None:
        self._is_read_only = is_read_only
        self._directory = sweep_directory / "responses"
        self._fingerprint, self._item_count = manifest.fingerprint, len(manifest.items)

    def save(self, responses: pl.DataFrame, metadata: dict[str, str]) -> None:
        """Every file gets all of `metadata`, so a failed audit marks the whole batch."""
        metadata = metadata | {
            "format_version": str(FORMAT_VERSION),
            "fingerprint": self._fingerprint,
        }
        is_sampled = len(responses) < responses.n_unique(CELL_COLUMNS) * self._item_count
        for table in responses.partition_by(["seed"] if is_sampled else ["seed", "layer"]):
            label = "sampled" if is_sampled else f"{table['layer'][0]:03}"
            keys = table.select(TRIAL_COLUMNS if is_sampled else ["sigma", "rho"]).unique()
            name = f"layer-{label}-{compute_digest(sorted(keys.rows()))}.parquet"
            with (
                write_atomically(self.get_seed_directory(table["seed"][0]) / name) as temp_path,
                temp_path.open("wb") as file,
            ):
                table.write_parquet(file, metadata=metadata, statistics=False)

    def has_seed(self, seed: int) -> bool:
        """Whether the seed has responses that commit it to its cohort and its items."""
        return self.get_seed_directory(seed).exists() and not self.is_provisional

    @property
    def is_provisional(self) -> bool:
        """Whether only `prism plan` has saved responses, so that the design can still change."""
        return (self._directory / PROVISIONAL_FILE).exists()

    def set_provisional(self, is_provisional: bool) -> None:
        if is_provisional:
            write_text(self._directory / PROVISIONAL_FILE, "")
        else:
            (self._directory / PROVISIONAL_FILE).unlink(missing_ok=True)

    def hash_files(self, seed: int) -> list[str]:
        """Return the checksum of each of the seed's files, in the order of `list_files`."""
        return list(map(hash_file, self._list_paths(seed)))

    def is_empty(self) -> bool:
        return not any(self._directory.glob("seed-*/layer*.parquet"))

    def find_missing_trials(self, seed: int, trials: TrialSet) -> TrialSet:
        """Return those of the seed's `trials` that are not saved, in the same order."""
        saved = self._read_trial_keys(seed)
        cells = saved.group_by(CELL_COLUMNS).agg(pl.col("item").n_unique())
        whole_cells = set(cells.filter(item=self._item_count).drop("item").iter_rows())
        trials = trials.select_cells(i for i, c in enumerate(trials.cells) if c not in whole_cells)
        if len(whole_cells) == len(cells):
            return trials
        missing = (
            _tabulate_trials(trials)
            .join(saved, TRIAL_COLUMNS, "anti", maintain_order="left")
            .group_by("cell_index", maintain_order=True)
            .agg("item_index")
        )
        return trials.select_cells(missing["cell_index"])._replace(
            item_indices=missing["item_index"].to_list()
        )

    def _read_trial_keys(self, seed: int) -> pl.DataFrame:
        """One scan of all files is fastest. If it fails, `_read_files` names the damaged one."""
        with suppress(pl.exceptions.PolarsError, OSError):
            paths = self._list_paths(seed)
            if contents := {path: path.read_bytes() for path in paths}:
                for path, content in contents.items():
                    _read_metadata(path, content)
                return pl.scan_parquet(list(contents.values())).select(TRIAL_COLUMNS).collect()
        tables = (response_file.table for response_file in self._read_files(seed, TRIAL_COLUMNS))
        return pl.concat([RESPONSE_SCHEMA.to_frame().select(TRIAL_COLUMNS), *tables])

    def list_files(self, seed: int) -> pl.DataFrame:
        """Return a row per file of the seed, with its audit counts and whether it is foreign."""
        rows = [
            {
                "seed": seed,
                "file": str(file),
                "trials": len(table),
                "software": ", ".join(f"{name} {metadata.get(name)}" for name in SOFTWARE_KEYS),
                "foreign": metadata.get("fingerprint") != self._fingerprint,
                **{name: int(metadata.get(name, 0)) for name in AUDIT_KEYS},
            }
            for file, metadata, table in self._read_files(seed, ["seed"])
        ]
        schema = {"seed": int, "file": str, "trials": int, "software": str, "foreign": bool}
        return pl.DataFrame(rows, schema | dict.fromkeys(AUDIT_KEYS, int))

    def read_all(self, seed: int) -> pl.DataFrame:
        """Return every saved trial of the seed, one row each."""
        files = list(self._read_files(seed, None))
        for file, metadata, _ in files:
            if metadata.get("fingerprint") != self._fingerprint:
                raise PrismError(
                    f"{file}: this file is not from sweep {self._fingerprint}. Move it elsewhere."
                )
        saved = pl.concat(
            [RESPONSE_SCHEMA.to_frame(), *(response_file.table for response_file in files)]
        )
        return saved.unique(TRIAL_COLUMNS, keep="first", maintain_order=True)

    def read(self, seed: int, trials: TrialSet) -> pl.DataFrame:
        """Return the seed's responses in exactly these trials, one row each."""
        responses = self.read_all(seed).join(_tabulate_trials(trials), TRIAL_COLUMNS, "semi")
        if missing_count := trials.trial_count - len(responses):
            raise PrismError(
                f"Seed {seed} lacks {missing_count:,} of its {trials.trial_count:,} trials. "
                "Materialize its responses first, or use `prism run`."
            )
        return responses.sort(*CELL_COLUMNS, "target", "item")

    def get_seed_directory(self, seed: object) -> Path:
        return self._directory / f"seed-{seed:04}"

    def _list_paths(self, seed: int) -> list[Path]:
        return sorted(self.get_seed_directory(seed).glob("layer*.parquet"))

    def _read_files(self, seed: int, columns: list[str] | None) -> Iterator[ResponseFile]:
        for file in self._list_paths(seed):
            content = file.read_bytes()
            try:
                metadata = _read_metadata(file, content)
                table = pl.read_parquet(content, columns=columns)
            except (pl.exceptions.PolarsError, OSError) as error:
                if self._is_read_only or not file.match(f"layer-*-{DIGEST_GLOB}.parquet"):
                    raise PrismError(
                        f"{file}: this file is damaged, or holds no responses. Restore it from a "
                        "backup, or move it elsewhere and run again to recompute its cells."
                    ) from error
                renamed = file.replace(find_unused_path(file.with_suffix(".damaged")))
                raise PrismError(
                    f"{file}: this file is damaged, and has been set aside as {renamed.name}. Run "
                    "again to recompute its cells, or restore it from a backup first."
                ) from error
            yield ResponseFile(file, metadata, table)


def _read_metadata(file: Path, content: bytes) -> dict[str, str]:
    """Raise PrismError if `file` has a newer format."""
    metadata = pl.read_parquet_metadata(content)
    check_format(file, int(metadata.get("format_version", FORMAT_VERSION)))
    return metadata


def _tabulate_trials(trials: TrialSet) -> pl.DataFrame:
    """Return a row per trial, with TRIAL_COLUMNS, cell_index and item_index."""
    cells = pl.DataFrame(trials.cells, CELL_SCHEMA, orient="row").with_row_index("cell_index")
    items = pl.DataFrame({"item": trials.manifest.items}).with_row_index("item_index")
    if trials.item_indices is None:
        return cells.join(items, how="cross", maintain_order="left_right")
    cell_indices = [index for index, row in enumerate(trials.item_indices) for _ in row]
    return cells[cell_indices].hstack(items[list(chain.from_iterable(trials.item_indices))])
