"""Detection of missing-value codes, such as 999, in patients' tables."""

from pathlib import Path

import polars as pl

from prism_resources.naming.category_counts import (
    MAX_ROUNDING_RATIO,
    MISSING_CODES,
    has_missing_code,
)
from prism_resources.tables import raise_on_invalid_row

# 77 and 98 are too common as ages, scores and percent loads to be treated as codes.
PATIENT_CODES = [code for code in MISSING_CODES if code not in (77, 98)]
MIN_LARGE_CODE = 777  # smaller codes are also ordinary counts and measurements
OUTLIER_RATIO = 2
PNT_ITEM_COUNT = 175
CODE_PROBLEM = "looks like a missing-value code. Leave the cell empty if the value is missing."


def reject_outlying_codes(path: Path, table: pl.DataFrame, name: str) -> None:
    """Raise PrismError if a code in column `name` is an outlier, or repeats among unique values."""
    value = pl.col(name)
    is_code = value.abs().is_in([9.0, *PATIENT_CODES]) | (value == -1)
    measurements = value.filter(~is_code)
    is_large = value.abs() >= MIN_LARGE_CODE
    is_outlier = (
        (
            (value != -1)
            & (value.abs() > OUTLIER_RATIO * measurements.abs().max())
            & (measurements != 0).any()
        )
        | ((value < 0) & (measurements.min() >= pl.when(value == -1).then(2).otherwise(0)))
        | ((value >= 99) & (OUTLIER_RATIO * value < measurements.min()))
        | (is_large & value.is_duplicated() & (measurements.n_unique() > 0.9 * measurements.len()))
    )
    cells = table.select("row", value=value, is_invalid=is_code & is_outlier)
    hint = "If it is a measurement, add 0.01 to it."
    raise_on_invalid_row(
        path, cells, pl.col("is_invalid"), name, f"{{value:.0f}} {CODE_PROBLEM} {hint}"
    )


def reject_score_codes(path: Path, table: pl.DataFrame, categories: list[str]) -> None:
    """Raise PrismError if `categories` hold a code, unless its row's sum matches other rows'."""
    row_sum, total, first_value = (
        pl.sum_horizontal(categories),
        pl.col("Total"),
        pl.col(categories[0]),
    )
    row_codes = [9.0, *PATIENT_CODES] if "Correct" in categories else PATIENT_CODES
    is_uniform = pl.all_horizontal(pl.col(categories) == first_value) & first_value.is_in(row_codes)
    raise_on_invalid_row(
        path,
        table,
        is_uniform,
        categories[0],
        f"{{{categories[0]}:.0f}} in every category {CODE_PROBLEM}",
    )
    is_total_code = total.is_in(PATIENT_CODES) & (total >= MIN_LARGE_CODE) & (total != row_sum)
    raise_on_invalid_row(path, table, is_total_code, "Total", f"{{Total:.0f}} {CODE_PROBLEM}")
    has_code = has_missing_code(categories, PATIENT_CODES)
    sums = table.drop_nulls(categories).filter(~has_code, row_sum > 0).select(row_sum).to_series()
    largest_sum = max(sums, default=PNT_ITEM_COUNT)
    is_expected = row_sum.is_in([*sums.unique(), float(PNT_ITEM_COUNT)])
    is_expected |= row_sum.eq_missing(total) & (row_sum <= largest_sum)
    if sums.is_between(96, 104).sum() > len(sums) / 2:  # rounded percentages
        is_expected |= row_sum.is_between(96, 104)
    # Where nearly all rows have one of a few test lengths, any other sum is suspect.
    is_regular = sums.is_duplicated().sum() >= 0.8 * len(sums) and sums.n_unique() <= 4
    for name in categories:
        value = pl.col(name)
        if "Correct" in categories:
            is_suspect = (row_sum > MAX_ROUNDING_RATIO * largest_sum) | ((value == 99) & is_regular)
            is_invalid = is_suspect & ~is_expected
        else:  # no sum to compare; a nearly mute patient has an outlying NoResponse
            is_invalid = value > OUTLIER_RATIO * value.filter(~value.is_in(PATIENT_CODES)).max()
            is_invalid &= (value >= MIN_LARGE_CODE) | (name != "NoResponse")
        cells = table.select("row", value=value, is_invalid=value.is_in(PATIENT_CODES) & is_invalid)
        hint = "If it is a score, give the patient's 'Correct' and 'Total'."
        raise_on_invalid_row(
            path, cells, pl.col("is_invalid"), name, f"{{value:.0f}} {CODE_PROBLEM} {hint}"
        )
