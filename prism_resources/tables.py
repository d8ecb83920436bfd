"""Reading of users' tables."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import fastexcel
import polars as pl

from prism_resources.errors import MissingColumnError, PrismError
from prism_resources.table_grids import MAX_HEADER_ROW, read_grids

MISSING_VALUES = ("", "na", "n/a", "#n/a", "nan", "null", "none")

# Each entry is a column's name, or a tuple of names of which one is enough.
Required = Sequence[str | tuple[str, ...]]
# Takes a row's titles and the name that each matches, or None. Returns the names to use.
HeaderRule = Callable[[list[str], list[str | None]], list[str | None]]


class RawTable(NamedTuple):
    """A table with its columns by index, so that titles may be empty or repeated."""

    header_row: int
    titles: list[str]
    names: list[str | None]  # the requested column that each title matches
    cells: pl.DataFrame  # a column of trimmed text for each title, then `row`


def read_table(
    path: Path,
    columns: Mapping[str, Sequence[str]],
    required: Required,
    max_bytes: int,
    *,
    keep_extra_columns: bool = False,
    header_rule: HeaderRule | None = None,
) -> pl.DataFrame:
    """Return `columns` as trimmed text, and `row`, each row's number in the file.

    `columns` maps each name to its aliases. The header is the first row that has all the `required`
    names, in any order, letter case or spacing. Empty rows and repeats of the header are dropped,
    and an absent column is returned as empty text. `keep_extra_columns` also returns the remaining
    columns, under their titles. `header_rule` names columns that aliases alone cannot decide.
    """
    table = read_raw_table(path, columns, required, max_bytes, header_rule=header_rule)
    header = _name_extra_columns(table.names, table.titles) if keep_extra_columns else table.names
    selected = dict.fromkeys([*filter(None, header if keep_extra_columns else []), *columns])
    return select_columns(path, table._replace(names=header), selected)


def read_raw_table(
    path: Path,
    columns: Mapping[str, Sequence[str]],
    required: Required,
    max_bytes: int,
    *,
    keep_untitled: bool = False,
    header_rule: HeaderRule | None = None,
) -> RawTable:
    """Return every column below the header. See `read_table` for how the header is found.

    Raise PrismError on values after the last title. `keep_untitled` allows them under empty header
    cells.
    """
    names = {
        normalize_header(alias): name
        for name, aliases in columns.items()
        for alias in (name, *aliases)
    }
    choices = [(entry,) if isinstance(entry, str) else entry for entry in required]
    fewest_missing, required_names = choices, ", ".join(choice[0] for choice in choices)
    sheets: dict[str, RawTable] = {}
    hidden_sheets = []
    try:
        for grid in read_grids(path, max_bytes):
            first_batch = next(grid.batches, pl.DataFrame())
            for row_number, cells in enumerate(first_batch.head(MAX_HEADER_ROW).iter_rows(), 1):
                titles = pl.Series(cells, dtype=pl.String).drop_nulls().str.strip_chars().to_list()
                header = [names.get(normalize_header(title)) for title in titles]
                header = header_rule(titles, header) if header_rule else header
                if missing := [choice for choice in choices if set(choice).isdisjoint(header)]:
                    fewest_missing = min(fewest_missing, missing, key=len)
                    continue
                if grid.is_hidden:
                    hidden_sheets.append(grid.sheet_name)
                    break
                while not (keep_untitled or titles[-1]):
                    del titles[-1], header[-1]
                batches = chain([first_batch[row_number - 1 :]], grid.batches)
                body = pl.concat(_extract_data_rows(path, batches, row_number, titles, header))
                if grid.sheet_name is None:
                    return RawTable(row_number, titles, header, body)
                sheets[grid.sheet_name] = RawTable(row_number, titles, header, body)
                break
    except (OSError, csv.Error, fastexcel.FastExcelError, pl.exceptions.PolarsError) as error:
        reason = str(error).partition("\n")[0]
        raise PrismError(f"{path}: cannot read this table ({reason}).") from error
    if sheets:
        return _select_sheet(path, sheets)
    if hidden_sheets:
        raise PrismError(
            f"{path}: only the hidden sheet {hidden_sheets[0]!r} has the columns "
            f"{required_names}. Unhide it, or add the columns to a visible sheet."
        )
    missing_names = " or ".join(repr(name) for choice in fewest_missing for name in choice)
    raise MissingColumnError(
        f"{path}: no column is named {missing_names}. The table needs a header row with: "
        f"{required_names}."
    )


def select_columns(path: Path, table: RawTable, names: Iterable[str]) -> pl.DataFrame:
    """Return `row` and the columns in `names`. An absent column is returned as empty text."""
    selected = {}
    for name in names:
        if table.names.count(name) > 1:
            raise PrismError(
                f"{path}, row {table.header_row}: two columns give {name!r}. Keep one."
            )
        selected[name] = pl.nth(table.names.index(name)) if name in table.names else pl.lit("")
    return table.cells.select("row", **selected)


def raise_on_invalid_row(
    path: Path, table: pl.DataFrame, is_invalid: pl.Expr, column: str, problem: str
) -> None:
    """Raise PrismError for the first row that matches `is_invalid`.

    `problem` is a format string whose fields are columns of `table`.
    """
    for row in table.lazy().filter(is_invalid).head(1).collect().iter_rows(named=True):
        raise PrismError(f"{path}, row {row['row']}, column {column}: {problem.format_map(row)}")


def parse_numbers(
    path: Path, table: pl.DataFrame, columns: Sequence[str], *, signed: bool = False
) -> pl.DataFrame:
    """Parse `columns` as floats, with null for missing values. Only `signed` allows negatives.

    Decimal commas and a trailing % are accepted. Raise PrismError if a comma or point may be a
    thousands separator.
    """
    text = pl.col(columns).str.strip_chars_end("% \u00a0")
    thousands_pattern = r"^[1-9]\d{0,2}(MARK\d{3})+$"
    has_decimal_comma = text.str.contains(r"^\d*,\d") & ~text.str.contains(
        thousands_pattern.replace("MARK", ",")
    )
    thousands_mark = (
        r"\." if table.select(pl.any_horizontal(has_decimal_comma.any())).item() else ","
    )
    for name in columns:
        stripped = pl.col(name).str.strip_chars_end("% \u00a0")
        number = stripped.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        table = table.with_columns(number=number.fill_nan(None) + 0.0, given=pl.col(name))
        value, quoted_text = pl.col("number"), "{given!r:.60}"
        is_unparsed = value.is_null() & ~stripped.str.to_lowercase().is_in(MISSING_VALUES)
        is_ambiguous = stripped.str.contains(thousands_pattern.replace("MARK", thousands_mark))
        raise_on_invalid_row(
            path,
            table,
            is_ambiguous,
            name,
            f"{quoted_text} may be thousands or decimals. Ungroup it.",
        )
        raise_on_invalid_row(
            path, table, is_unparsed | value.is_infinite(), name, f"{quoted_text} is not a number."
        )
        if not signed:
            raise_on_invalid_row(
                path, table, value < 0, name, f"{quoted_text} is negative. Give 0 or more."
            )
        table = table.with_columns(value.alias(name)).drop("number", "given")
    return table


def normalize_header(name: str) -> str:
    """Return `name` case-folded, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.casefold())


def _name_extra_columns(header: list[str | None], titles: Sequence[str]) -> list[str | None]:
    """Fill each None in `header` with its title, made unique and not a Polars column pattern."""
    names = list(header)
    for index, title in enumerate(title.strip().lstrip("^*") for title in titles):
        if title and not names[index]:
            while title in (*names, "row"):
                title += "_"
            names[index] = title
    return names


def _select_sheet(path: Path, sheets: Mapping[str, RawTable]) -> RawTable:
    """Return the only distinct non-empty table in `sheets`. Raise PrismError if there are more."""
    non_empty = {name: table for name, table in sheets.items() if len(table.cells)}
    first_table, *other_tables = (non_empty or sheets).values()
    for table in other_tables if non_empty else ():
        if table.names != first_table.names or not table.cells.drop("row").equals(
            first_table.cells.drop("row")
        ):
            raise PrismError(
                f"{path}: the sheets {', '.join(map(repr, non_empty))} have the required columns "
                "and differ. Hide or delete all but one."
            )
    return first_table


def _extract_data_rows(
    path: Path,
    batches: Iterable[pl.DataFrame],
    row_number: int,
    titles: list[str],
    header: list[str | None],
) -> Iterator[pl.DataFrame]:
    """Yield the data rows of `batches`, which start at the header, in row `row_number`."""
    width = len(titles)
    for batch in batches:
        cells = [pl.nth(index).fill_null("").str.strip_chars() for index in range(batch.width)]
        cells += [pl.lit("")] * (width - len(cells))
        is_header = pl.all_horizontal(
            cells[index] == titles[index] for index, name in enumerate(header) if name
        )
        table = batch.select(
            *(cell.alias(str(index)) for index, cell in enumerate(cells[:width])),
            row=pl.int_range(row_number, row_number + len(batch)),
            _has_surplus=pl.any_horizontal(False, *(cell != "" for cell in cells[width:])),
            _is_data=pl.any_horizontal(cell != "" for cell in cells) & ~is_header,
        )
        hint = (
            "more cells than the header has. Give the column a title, or put quotes around a value "
            "with the separator in it."
        )
        raise_on_invalid_row(path, table, pl.col("_has_surplus"), str(width + 1), hint)
        yield table.filter("_is_data").drop("_has_surplus", "_is_data")
        row_number += len(batch)
