"""PRISM's own CSV files: written safely for spreadsheets, and read back with their types."""

from collections.abc import Mapping
from pathlib import Path

import polars as pl

from prism_resources.files import write_atomically

# Text with a leading sign that is no formula: a number, or signs alone.
SIGNED_LITERAL = r"(?i)^\s*(?:[+-](?:[.,]?\d[\d.,\s]*(?:e[+-]?\d+)?\s*%?|inf)|[+-]+)\s*$"


def escape_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """Prefix an apostrophe to cells and titles that a spreadsheet would evaluate as formulas."""
    text = pl.col(pl.String)
    is_formula = text.str.contains(r"^\s*[=+\-@]") & ~text.str.contains(SIGNED_LITERAL)
    escaped = pl.when(is_formula).then("'" + text).otherwise(text).name.keep()
    titles = pl.DataFrame([table.columns]).select(escaped).to_series()
    return table.with_columns(escaped).rename(dict(zip(table.columns, titles, strict=True)))


def write_csv(table: pl.DataFrame, path: Path) -> None:
    """Write `table` atomically, with formulas escaped and null Booleans as "not run"."""
    verdicts = pl.col(pl.Boolean).cast(pl.String).fill_null("not run")
    with write_atomically(path) as temp_path:
        escape_formulas(table).with_columns(verdicts).write_csv(temp_path)


def read_result_csv(path: Path, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Read a file written by `write_csv`. The types of columns not in `schema` are inferred."""
    overrides = {
        name: pl.String if dtype == pl.Boolean else dtype for name, dtype in schema.items()
    }
    table = pl.read_csv(path.read_bytes(), schema_overrides=overrides, infer_schema_length=None)
    verdicts = {"true": True, "false": False, "not run": None}
    verdict_columns = [
        column.replace_strict(verdicts, return_dtype=pl.Boolean)
        for column in table.select(pl.col(pl.String))
        if schema.get(column.name) == pl.Boolean
        or (not schema and column.is_in(list(verdicts)).fill_null(False).all())
    ]
    unescaped = pl.col(pl.String).str.replace(r"^'(\s*[=+\-@])", "${1}")
    return table.with_columns(verdict_columns).with_columns(unescaped)
