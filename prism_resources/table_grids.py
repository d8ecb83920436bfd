"""Text files, workbooks and Parquet files as grids of text cells."""

import csv
import io
from collections.abc import Iterator
from itertools import chain, islice, tee, zip_longest
from pathlib import Path
from typing import NamedTuple

import fastexcel
import polars as pl

from prism_resources.csv_quotes import QuoteChecker
from prism_resources.errors import PrismError
from prism_resources.text_decoding import read_text_file

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
EXCEL_SUFFIXES = (".xlsx", ".xls", ".ods")
SUFFIXES = (*TEXT_SUFFIXES, *EXCEL_SUFFIXES, ".parquet")
MAX_HEADER_ROW = 50
BATCH_CELLS = 50_000
MIN_BATCH_ROWS = 4096
MAX_COLUMNS = 5000


class Grid(NamedTuple):
    batches: Iterator[pl.DataFrame]  # the first holds any header; short rows are padded with null
    sheet_name: str | None = None
    is_hidden: bool = False


def read_grids(path: Path, max_bytes: int) -> Iterator[Grid]:
    """Yield the candidate grids of a file: one per separator, or one per sheet."""
    suffix = path.suffix.lower()
    if path.stat().st_size > max_bytes:
        raise PrismError(f"{path}: larger than the limit of {max_bytes / 1e6:,g} MB.")
    if suffix in TEXT_SUFFIXES:
        # UTF-8 bytes take a quarter of StringIO's memory. Concatenated files have inner BOMs.
        content = read_text_file(path).replace("\ufeff", "").encode()
        if b"\0" in content[:100]:
            raise PrismError(f"{path}: has NUL bytes, like UTF-16 without a BOM. Save it as UTF-8.")
        yield from (Grid(_parse_text(path, content, separator)) for separator in ",;\t|")
    elif suffix in EXCEL_SUFFIXES:
        workbook = fastexcel.read_excel(path)
        for name in workbook.sheet_names:
            sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            cells = sheet.to_polars().cast(pl.String).fill_null("")
            yield Grid(iter([cells]), name, sheet.visible != "visible")
    elif suffix == ".parquet":
        table = pl.read_parquet(path, glob=False).cast(pl.String).fill_null("")
        yield Grid(iter([pl.DataFrame({name: [name] for name in table.columns}), table]))
    else:
        raise PrismError(f"{path}: not a supported table format ({', '.join(SUFFIXES)}).")


def _parse_text(path: Path, content: bytes, separator: str) -> Iterator[pl.DataFrame]:
    file = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    lines, raw_lines = tee(chain(file, "\n"))  # an unclosed quote consumes the added line
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    quotes = QuoteChecker(path, separator)
    row_count, line_count, batch_size = 0, 0, MAX_HEADER_ROW
    while True:
        try:
            batch = list(islice(rows, batch_size))
        except csv.Error:  # a field over the size limit, which an open quote can cause
            text = "".join(islice(raw_lines, rows.line_num - line_count))
            quotes.check_text(text, row_count, line_count)
            quotes.check_suspects()
            raise
        if not batch:
            quotes.check_suspects()
            return
        if max(map(len, batch)) > MAX_COLUMNS:
            raise PrismError(f"{path}: has more than the limit of {MAX_COLUMNS:,} columns.")
        columns = list(zip_longest(*batch)) or [(None,) * len(batch)]
        yield pl.DataFrame(
            [pl.Series(str(index), cells, pl.String) for index, cells in enumerate(columns)]
        )
        # Checked after the yield: only the right separator's generator is resumed.
        batch_lines = list(islice(raw_lines, rows.line_num - line_count))
        if len(batch_lines) > len(batch):
            quotes.check_text("".join(batch_lines), row_count, line_count)
        row_count, line_count = row_count + len(batch), rows.line_num
        batch_size = max(MIN_BATCH_ROWS, BATCH_CELLS // len(columns))
