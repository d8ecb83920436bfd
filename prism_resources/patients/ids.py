"""Normalization of patient ids, and reading of tables with one row per patient."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from prism_resources.errors import PrismError
from prism_resources.tables import HeaderRule, Required, raise_on_invalid_row, read_table

MAX_PATIENTS = 20_000
MAX_BYTES = 100_000_000
SIMULATED_PREFIX = "simulated"  # the prefix of a simulated patient's id
ID_HEADERS = (
    "id",
    "sub",
    *(f"{noun} {suffix}" for noun in ("subject", "subj", "participant") for suffix in ("", "id")),
    "patient id",
    "anonymous subject id",
)
SUMMARY_WORD = (
    "totals?|subtotal|sum|means?|average|avg|median|sd|std|stdev|sem|min|minimum|max|maximum|range"
    "|count|variance|standard-deviation|std-dev|overall"
)
# Matches a normalized id, such as that of "Grand total", "Mean (SD)" or "Total (n = 12)".
SUMMARY_ROW = rf"^((grand|group|column)-)?({SUMMARY_WORD})(-({SUMMARY_WORD}|all|n-\d+))*$"


def normalize_patient_id(patient_id: pl.Expr) -> pl.Expr:
    """Return a join key for `patient_id`, so that `sub-P007`, `p_7` and `P 07` are equal.

    Letter case, separators, a BIDS `sub-`, leading zeros and an integer's `.0` are ignored. Digit
    groups stay separate, so `1-12` differs from `11-2`.
    """
    text = patient_id.cast(pl.String).str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    unprefixed = text.str.replace(r"^sub[-_]", "").str.replace(r"^(\d+)\.0$", "${1}")
    tokens = unprefixed.str.extract_all(r"\d+|[\p{L}\p{M}]+")
    return tokens.list.eval(pl.element().str.replace(r"^0+(\d)", "${1}")).list.join("-")


PATIENT_KEY = normalize_patient_id(pl.col("patient"))


def is_simulated(table: pl.DataFrame) -> bool:
    """Return whether any id in the `patient` column starts with the simulated prefix."""
    return bool(table.select(PATIENT_KEY.str.starts_with(SIMULATED_PREFIX).any()).item())


def read_patient_rows(
    path: Path,
    columns: Mapping[str, Sequence[str]],
    required: Required = (),
    *,
    keep_extra_columns: bool = False,
    header_rule: HeaderRule | None = None,
) -> pl.DataFrame:
    """Read a table with one row per patient as text, without summary rows such as totals."""
    titles = {"patient": ID_HEADERS, **columns}
    table = read_table(
        path,
        titles,
        ["patient", *required],
        MAX_BYTES,
        keep_extra_columns=keep_extra_columns,
        header_rule=header_rule,
    )
    table = table.filter(~PATIENT_KEY.str.contains(SUMMARY_ROW))
    if not 0 < len(table) <= MAX_PATIENTS:
        raise PrismError(f"{path}: has {len(table):,} patients. Give 1 to {MAX_PATIENTS:,}.")
    ids = table.select("row", key=PATIENT_KEY).with_columns(
        first_row=pl.col("row").first().over("key")
    )
    raise_on_invalid_row(
        path, ids, pl.col("key") == "", "patient", "has no id. Every row needs one."
    )
    problem = "repeats the id in row {first_row}. Keep one row for each patient."
    raise_on_invalid_row(path, ids, pl.col("row") != pl.col("first_row"), "patient", problem)
    return table


def has_simulated_data(table: pl.DataFrame) -> bool:
    """Return whether a patient table has a simulated id, or a result table a `data` column."""
    return is_simulated(table) if "patient" in table.columns else "data" in table.columns
