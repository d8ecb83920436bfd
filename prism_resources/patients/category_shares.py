"""Each patient's share of each kind of response, from counts, proportions or percentages."""

from itertools import chain
from pathlib import Path

import polars as pl

from prism_resources.errors import PrismError
from prism_resources.naming.categories import ERRORS, KINDS
from prism_resources.naming.category_counts import (
    MAX_ROUNDING_RATIO,
    NO_TOTAL_PROBLEM,
    has_non_integer,
)
from prism_resources.naming.codes import CODE_CATEGORIES
from prism_resources.patients.category_titles import CATEGORY_COLUMNS
from prism_resources.patients.further_categories import (
    is_further_category,
    read_numeric_columns,
    select_by_row_sums,
    select_by_total,
)
from prism_resources.patients.missing_codes import PATIENT_CODES, reject_score_codes
from prism_resources.patients.schemes import infer_scheme
from prism_resources.tables import parse_numbers, raise_on_invalid_row


def compute_category_shares(path: Path, text: pl.DataFrame, item_count: int | None) -> pl.DataFrame:
    """Return patient, scheme, the scheme's kinds as proportions (null where missing), and items.

    `text` has row, patient, CATEGORY_COLUMNS and any other columns, as text.
    """
    table = parse_numbers(path, text.select("row", *CATEGORY_COLUMNS), list(CATEGORY_COLUMNS))
    sources = _select_disjoint_categories(path, table)
    used_columns = list(chain(*sources.values()))
    has_percent_sign = any(text[name].str.ends_with("%").any() for name in used_columns)
    titles = text.drop("row", "patient", "Total", *used_columns).columns
    total = pl.col("Total").fill_null(pl.lit(item_count, pl.Float64))
    sums = {name: pl.sum_horizontal(parts, ignore_nulls=False) for name, parts in sources.items()}
    scores = table.select("row", total, **sums)
    further = read_numeric_columns(path, text, titles)
    scores = _merge_further_categories(path, scores, further, has_percent_sign=has_percent_sign)
    return text.select("patient").hstack(
        _compute_shares(path, scores, has_percent_sign=has_percent_sign)
    )


def _select_disjoint_categories(path: Path, table: pl.DataFrame) -> dict[str, list[str]]:
    """Return the columns of each category that `table` has, so that no response is in two.

    Phonemic may be a total that includes Formal and Nonword, or another name for one of them.
    """
    sources = {name: [name] for name in CODE_CATEGORIES if table[name].count()}
    parts = [name for name in ERRORS["Phonemic"] if name in sources]
    if "Phonemic" in sources and parts:
        excess = table["Phonemic"] - table.select(parts).sum_horizontal(ignore_nulls=False)
        is_total = (excess > -1e-9).all()
        if len(parts) == 2 and ("Neologism" in sources or not is_total):
            del sources["Phonemic"]
        elif parts == ["Nonword"] and "Neologism" not in sources:
            sources["Formal"] = sources.pop("Phonemic")
        else:
            sources = {name: sources[name] for name in sources if name not in parts}
            sources["Phonemic"] += [] if is_total else parts
    if {"Correct", "Nonword"} <= sources.keys():
        other_sums = table.select(chain(*sources.values())).drop("Nonword").sum_horizontal()
        if (table["Nonword"] >= other_sums).all():
            raise PrismError(
                f"{path}: the column read as Nonword is at least the sum of the other categories "
                "in every row. If it is the number of items, title it 'Total'."
            )
    return sources


def _merge_further_categories(
    path: Path, table: pl.DataFrame, further: pl.DataFrame, *, has_percent_sign: bool
) -> pl.DataFrame:
    """Add the categories in `further` to NoResponse. `table` has row, Total and the categories."""
    categories = table.columns[2:]
    selected = list(filter(is_further_category, further.columns))
    sums = table.select(pl.sum_horizontal(categories, ignore_nulls=False)).to_series()
    for title in selected:  # a code must not make its column look like an overlapping one
        sums = sums.set(further[title].is_in(PATIENT_CODES), None)
    if "Correct" in categories:
        sums_with_further = sum((further[title] for title in selected), sums)
        scales = (
            _infer_scale(table.with_columns(sum=row_sums), categories)
            for row_sums in (sums, sums_with_further)
        )
        if scale := 100 if has_percent_sign else next(filter(None, scales), None):
            selected = select_by_total(further, scale - sums)
        elif table["Total"].has_nulls():
            selected = select_by_row_sums(path, further, sums)
        else:
            selected = select_by_total(further, table["Total"] - sums)
    columns = [further[title] for title in selected]
    reject_score_codes(path, table.with_columns(columns), [*categories, *selected])
    if "NoResponse" in categories:
        return table.with_columns(sum(columns, table["NoResponse"]))
    # Without NoResponse, they are in the denominator and in no kind.
    return table.with_columns(Other=pl.sum_horizontal(columns)) if columns else table


def _compute_shares(path: Path, table: pl.DataFrame, *, has_percent_sign: bool) -> pl.DataFrame:
    """Return scheme, its kinds as proportions, and items. `table` has row, Total and categories."""
    categories = table.columns[2:]
    scheme = infer_scheme(categories)
    errors = [kind for kind in scheme.kinds if kind in ERRORS]
    if len(errors) < 2:
        raise PrismError(
            f"{path}: a contrast needs two of the errors {', '.join(ERRORS)}, and this table has "
            f"{''.join(errors) or 'none'}. List other scores in `measures`."
        )
    table = table.with_columns(sum=pl.sum_horizontal(categories, ignore_nulls=False))
    total = pl.col("Total")
    raise_on_invalid_row(
        path, table, total % 1 != 0, "Total", "{Total:g} is not a number of items."
    )
    scale = 100 if has_percent_sign else _infer_scale(table, categories)
    if scale:
        unit = "proportions" if scale == 1 else "percentages"
        problem = f"the row adds up to {{sum:g}}, though this table holds {unit}."
        raise_on_invalid_row(
            path, table, pl.col("sum") > scale * MAX_ROUNDING_RATIO, categories[0], problem
        )
        denominator = pl.lit(scale)
    else:
        _check_counts(path, table, categories)
        total = denominator = total.fill_null(pl.col("sum")) if "Correct" in categories else total
    # With Correct among the columns, a row of zeros is a test that was not administered.
    is_scored = ((pl.col("sum") > 0) | ("Correct" not in categories)) & total.ne_missing(0)
    counts = dict(zip(scheme.kinds, scheme.sum_categories(categories), strict=True))
    if len(errors) == len(ERRORS):
        counts.setdefault("Correct", (denominator - pl.col("sum")).clip(0))
    # Rounded, so that 0.1 + 0.2 ties with 0.3 when they are ranked.
    shares = {
        kind: pl.when(is_scored).then((counts[kind] / denominator).round(12))
        for kind in KINDS
        if kind in counts
    }
    return table.select(scheme=pl.lit(scheme.name), **shares, items=total.cast(pl.Int64))


def _infer_scale(table: pl.DataFrame, categories: list[str]) -> int | None:
    """Return 1 for proportions, 100 for percentages or None for counts, judged by most rows."""
    rows = table.filter(pl.col("sum") > 0)

    def compute_share(condition: pl.Expr) -> float:
        return rows.select(condition.fill_null(False).mean()).item() or 0

    row_sum = pl.col("sum")
    if compute_share(has_non_integer(categories)) > 0.25:
        if compute_share(row_sum <= MAX_ROUNDING_RATIO) > 0.5:
            return 1
        near_100_share = compute_share(row_sum.is_between(50, 100 * MAX_ROUNDING_RATIO))
        has_percent_sums = "Correct" not in categories or near_100_share > 0.5
        return 100 if has_percent_sums and compute_share(row_sum == pl.col("Total")) < 0.5 else None
    is_integer_percent = row_sum.is_between(96, 104) & ~pl.col("Total").is_between(96, 104)
    return 100 if "Correct" in categories and compute_share(is_integer_percent) > 0.9 else None


def _check_counts(path: Path, table: pl.DataFrame, categories: list[str]) -> None:
    for name in categories:
        problem = f"{{{name}:g}} is not a whole number, though this table holds counts."
        raise_on_invalid_row(path, table, pl.col(name) % 1 != 0, name, problem)
    problem = "the row adds up to {sum:g}, which is more than the {Total:g} items administered."
    raise_on_invalid_row(path, table, pl.col("sum") > pl.col("Total"), "Total", problem)
    if "Correct" in categories:
        return
    if not table["Total"].count():
        raise PrismError(f"{path}: {NO_TOTAL_PROBLEM} Or set `items` under [patients].")
    if (table["sum"] == table["Total"]).all():
        raise PrismError(
            f"{path}, column Total: is the sum of the errors in every row. Give the number of "
            "items administered there, or add 'Correct'."
        )
