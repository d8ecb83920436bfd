"""Rules for category counts, proportions and percentages, in summaries and patients' scores."""

from pathlib import Path

import polars as pl

from prism_resources.errors import PrismError
from prism_resources.naming.categories import ERRORS

REQUIRED_CATEGORIES = [kind for kind in ERRORS if kind != "Phonemic"]
# Further categories of the Philadelphia Naming Test, with title aliases. They count as NoResponse.
FURTHER_CATEGORIES = {
    "Description": ("descriptions", "descr", "desc"),
    "Circumlocution": ("circumlocutions",),
    "Miscellaneous": ("misc",),
    "Other": ("others", "other error", "other errors"),
    "Blend": ("blends",),
    "PicturePart": ("picture parts",),
    "Omission": ("omissions",),
    "Perseveration": ("perseverations",),
}
MISSING_CODES = [
    *(float(digit * length) for digit in "789" for length in range(2, 10)),  # 77, 888, 9999
    *(10.0**length - 2 for length in range(2, 10)),  # 98, 998
    997.0,
]
MAX_ROUNDING_RATIO = 1.05  # of the sum of a row's rounded values to its total
NO_TOTAL_PROBLEM = (
    "no column gives 'Correct' or 'Total'. Counts need one of them, because proportions are of the "
    "items administered."
)


def select_category_columns(path: Path, table: pl.DataFrame) -> list[str]:
    """Return the category columns whose sum is a row's responses. An all-null column is absent."""
    present = {column.name for column in table if column.count() or table.is_empty()}
    absent = [name for name in ERRORS["Phonemic"] if name not in present]
    if absent and "Phonemic" not in present:
        names = " or ".join(map(repr, absent))
        raise PrismError(f"{path}: no column gives {names}. Give both of them, or 'Phonemic'.")
    phonemic = ["Phonemic"] if absent else ERRORS["Phonemic"]
    return [*REQUIRED_CATEGORIES, *phonemic, *present & {"Correct"}]


def derive_absent_columns(
    categories: list[str], total: pl.Expr, *, ignore_nulls: bool
) -> dict[str, pl.Expr]:
    """Return Correct (`total` minus column `sum`) and Phonemic, unless `categories` has them."""
    derived = {
        "Correct": (total - pl.col("sum")).clip(0),
        "Phonemic": pl.sum_horizontal(ERRORS["Phonemic"], ignore_nulls=ignore_nulls),
    }
    return {name: column for name, column in derived.items() if name not in categories}


def has_non_integer(columns: list[str]) -> pl.Expr:
    """Match rows that cannot be counts."""
    return pl.any_horizontal(pl.col(columns) % 1 != 0)


def has_missing_code(columns: list[str], codes: list[float] = MISSING_CODES) -> pl.Expr:
    return pl.any_horizontal(pl.col(columns).is_in(codes).fill_null(False))
