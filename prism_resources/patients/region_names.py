"""An atlas's label file, with or without a header, as each region's name."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import fastexcel
import polars as pl

from prism_resources.errors import PrismError
from prism_resources.table_grids import EXCEL_SUFFIXES, read_grids
from prism_resources.tables import normalize_header
from prism_resources.text_decoding import read_text_file

MAX_BYTES = 1_000_000
MAX_COLUMNS = 20  # that are searched for the indices
INDEX_TITLES = ("index", "id", "number", "value")
NAME_TITLES = ("name", "label", "region", "roi")
# The normalized names of a lesion table's columns other than regions.
RESERVED_NAMES = (
    *("patient", "row", "volume", "empty", "right", "runs"),
    *("maskfile", "maskproblem", "maskthreshold", "maskversion"),
)
COLOUR = r"#[\da-f]{6,8}\b"
COMMENT = re.compile(rf"\s*(?!{COLOUR})#", re.IGNORECASE)
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
NOT_A_NAME = re.compile(rf"\W*|{NUMBER.pattern}|{COLOUR}", re.IGNORECASE)


class Row(NamedTuple):
    number: int
    cells: list[str]
    names: list[str]  # the candidates for the region's name, best first


def read_region_names(path: Path, indices: Sequence[int], image_name: str) -> dict[int, str]:
    """Return the name of each of `indices`, the labels in the image `image_name`.

    Without a header, the indices are in the first column that has all of them, and the names are
    each row's first text that is distinct between regions.
    """
    try:
        candidates = [rows for grid in _generate_grids(path) for rows in _index_rows(grid, indices)]
    except (OSError, csv.Error, fastexcel.FastExcelError, pl.exceptions.PolarsError) as error:
        reason = str(error).partition("\n")[0]
        raise PrismError(f"{path}: cannot read this label file ({reason}).") from error
    indexed_rows = max(candidates, key=lambda rows: len(dict(rows)), default=[])
    rows = dict(reversed(indexed_rows))
    if unnamed := [index for index in indices if index not in rows]:
        raise PrismError(
            f"{path}: has no row for index {unnamed[0]} of {image_name}. Give a row for each "
            "region, with its index and its name, as in 1,Precentral_L."
        )
    for index, row in indexed_rows:
        if row.names != rows[index].names:
            raise PrismError(
                f"{path}, row {row.number}: index {index} is in row {rows[index].number} too. "
                "Keep one."
            )
    return _select_names(path, {index: rows[index] for index in indices})


def is_valid_name(name: str) -> bool:
    """Return whether `name` is safe as a column name and in a message template."""
    return normalize_header(name) not in ("", *RESERVED_NAMES) and not re.search(r"^\^|[{}]", name)


def _generate_grids(path: Path) -> Iterator[list[Row]]:
    """Yield the rows of each visible sheet, or of a text file under each possible separator."""
    if path.suffix.lower() in (*EXCEL_SUFFIXES, ".parquet"):
        for grid in read_grids(path, MAX_BYTES):
            lines = (cells for batch in grid.batches for cells in batch.iter_rows())
            if not grid.is_hidden:
                yield [_build_row(number, cells) for number, cells in enumerate(lines, 1)]
        return
    if path.stat().st_size > MAX_BYTES:
        raise PrismError(f"{path}: larger than the limit of {MAX_BYTES / 1e6:g} MB.")
    text_lines = read_text_file(path).replace("\ufeff", "").splitlines()
    numbered = [(n, line) for n, line in enumerate(text_lines, 1) if not COMMENT.match(line)]
    for separator in "\t|;,":
        yield [_build_row(number, _split_line(line, separator)) for number, line in numbered]
    yield [_parse_spaced_row(number, line) for number, line in numbered]


def _split_line(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _build_row(number: int, cells: Sequence[str]) -> Row:
    stripped = [" ".join(cell.replace("\0", "").split()) for cell in cells]
    return Row(number, stripped, [cell for cell in stripped if not NOT_A_NAME.fullmatch(cell)])


def _parse_spaced_row(number: int, line: str) -> Row:
    """A name is a word with an underscore, or else a run of words, or else the rest of `line`."""
    row = _build_row(number, _split_line(" ".join(line.split()), " "))
    if not row.names:
        return row
    rest = row.cells[row.cells.index(row.names[0]) :]
    _, words = next(groupby(rest, row.names.__contains__))
    phrase = " ".join(words)
    return row._replace(names=[rest[0] if "_" in rest[0] else phrase, phrase, " ".join(rest)])


def _index_rows(grid: list[Row], indices: Sequence[int]) -> Iterator[list[tuple[int, Row]]]:
    """Yield, for each column that may hold indices, its named rows of `indices`."""
    columns: Sequence[int] = [*range(MAX_COLUMNS), -1]
    for position, header in enumerate(grid):
        titles = list(map(normalize_header, header.cells))
        index_columns, name_columns = (
            [titles.index(title) for title in aliases if title in titles]
            for aliases in (INDEX_TITLES, NAME_TITLES)
        )
        if index_columns and name_columns:
            columns, name_column = index_columns[:1], name_columns[0]
            grid = [
                row._replace(names=row.cells[name_column : name_column + 1])
                if len(row.cells) <= len(titles) or row.names[:1] == row.cells[name_column:][:1]
                else row
                for row in grid[position + 1 :]
            ]
            break
    expected = set(indices)
    for column in columns:
        numbered = [
            (float(row.cells[column].replace(",", ".")), row)
            for row in grid
            if row.names and column < len(row.cells) and NUMBER.fullmatch(row.cells[column])
        ]
        yield [(int(index), row) for index, row in numbered if index in expected]


def _select_names(path: Path, rows: dict[int, Row]) -> dict[int, str]:
    choices = list(zip(*(row.names for row in rows.values()), strict=False))
    distinct = (names for names in choices if len(set(map(normalize_header, names))) == len(rows))
    names, first_rows = next(distinct, choices[0]), dict[str, int]()
    for name, row in zip(names, rows.values(), strict=True):
        location = f"{path}, row {row.number}"
        if not is_valid_name(name):
            raise PrismError(f"{location}: {name!r:.60} is not a valid region name. Rename it.")
        if (first_row := first_rows.setdefault(normalize_header(name), row.number)) != row.number:
            raise PrismError(f"{location}: the name {name!r:.60} is in row {first_row} too.")
    return dict(zip(rows, names, strict=True))
