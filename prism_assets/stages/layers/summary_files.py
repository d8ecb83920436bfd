"""Reading and validation of users' seed summaries in the paper's format."""

from collections.abc import Sequence
from math import prod
from pathlib import Path

import polars as pl

from prism_assets.stages.layers.rho_units import check_cohort_units, infer_rho_scale
from prism_resources.config.study import COHORTS
from prism_resources.errors import PrismError
from prism_resources.naming.categories import CATEGORIES
from prism_resources.naming.category_counts import (
    FURTHER_CATEGORIES,
    MAX_ROUNDING_RATIO,
    NO_TOTAL_PROBLEM,
    REQUIRED_CATEGORIES,
    derive_absent_columns,
    has_missing_code,
    has_non_integer,
    select_category_columns,
)
from prism_resources.tables import (
    MISSING_VALUES,
    parse_numbers,
    raise_on_invalid_row,
    read_raw_table,
    select_columns,
)

MAX_BYTES = 1_000_000_000
MAX_LAYER = 999
MAX_GRID_CELLS = 10_000_000  # seeds × layers × values of σ × values of ρ, in one file

CELL_COLUMNS = ["Seed", "Layer", "NoiseStd", "Percent"]
COLUMNS: dict[str, tuple[str, ...]] = dict.fromkeys(
    [*CELL_COLUMNS, *CATEGORIES, "Phonemic", "Total"], ()
)
COLUMNS |= {"NoiseStd": ("sigma", "σ"), "Percent": ("rho", "ρ"), "Total": ("items", "n items")}
REQUIRED_COLUMNS = [*CELL_COLUMNS, *REQUIRED_CATEGORIES]
FURTHER_COLUMNS = FURTHER_CATEGORIES | {"Description": (*FURTHER_CATEGORIES["Description"], "D")}
MAX_TOTAL_RATIO = 3  # of a row's total to the 90th percentile of the totals


def read_summaries(paths: Sequence[Path]) -> pl.DataFrame:
    """Return the rows of all `paths` as one table, sorted by CELL_COLUMNS.

    `Cohort` comes from a file's column of that name, or else from the file's index in `paths`.
    `Percent` is from 0 to 100. A category's share is its value divided by `Total`, which is 0 in a
    missing cell.
    """
    tables = [
        _read_summary(path, cohort, is_only_file=len(paths) == 1)
        for path, cohort in zip(paths, COHORTS, strict=False)
    ]
    for path, table in zip(paths[1:], tables[1:], strict=True):
        is_discovery_seed = pl.col("Seed").is_in(tables[0]["Seed"].unique().to_list())
        problem = "seed {Seed} is in the discovery file too. Each cohort needs seeds of its own."
        raise_on_invalid_row(path, table, is_discovery_seed, "Seed", problem)
        check_cohort_units(path, table, tables[0])
        check_cohort_units(paths[0], tables[0], table)
    return pl.concat(tables).select(*COLUMNS, "Cohort").sort(CELL_COLUMNS)


def _read_summary(path: Path, cohort: str, *, is_only_file: bool) -> pl.DataFrame:
    columns = COLUMNS | FURTHER_COLUMNS | {"Cohort": ()}
    raw_table = read_raw_table(path, columns, REQUIRED_COLUMNS, MAX_BYTES)
    is_export = {*COLUMNS, "Cohort"} <= set(raw_table.titles)  # PRISM's own seed_summary.csv
    text = select_columns(path, raw_table, columns)
    # A Description column without any number holds notes.
    further = [name for name in FURTHER_COLUMNS if text[name].str.contains(r"^[\d.,\s]+%?$").any()]
    table = text.select("row", "Cohort", *COLUMNS, *further)
    table = parse_numbers(path, table, [*COLUMNS, *further])
    table = _parse_cell_columns(
        path, table, text["Percent"].str.ends_with("%"), is_export=is_export
    )
    table = _resolve_totals(path, table, further, is_export=is_export)
    table = _assign_cohorts(path, table, cohort, is_only_file=is_only_file)
    for name in dict.fromkeys([cohort, *table["Cohort"].unique()]):
        seed_count = table.filter(pl.col("Total") > 0, Cohort=name)["Seed"].n_unique()
        if seed_count < 2:
            raise PrismError(
                f"{path}, column Seed: {seed_count} scored seed{'s' * (seed_count != 1)}. A cohort "
                f"needs at least 2, because seeds are the subjects. This is the {name} cohort."
            )
    return table


def _assign_cohorts(
    path: Path, table: pl.DataFrame, default_cohort: str, *, is_only_file: bool
) -> pl.DataFrame:
    """Validate `Cohort`, or fill it with `default_cohort` if it is empty."""
    cohort = pl.col("Cohort").str.to_lowercase()
    if table.select(cohort.is_in(MISSING_VALUES).all()).item():
        return table.with_columns(Cohort=pl.lit(default_cohort))
    problem = f"{{Cohort!r:.60}} is no cohort. Give {' or '.join(COHORTS)}, or remove this column."
    raise_on_invalid_row(path, table, ~cohort.is_in(COHORTS), "Cohort", problem)
    problem = "seed {Seed} is in both cohorts. Each cohort needs seeds of its own."
    raise_on_invalid_row(path, table, cohort != cohort.first().over("Seed"), "Cohort", problem)
    if not is_only_file:
        problem = (
            f"is {{Cohort!r}}, but this file is given as the {default_cohort} cohort. Give the "
            "discovery file first, or one file with both cohorts."
        )
        raise_on_invalid_row(path, table, cohort != default_cohort, "Cohort", problem)
    problem = "no seed is in the discovery cohort. Give that file first, or remove this column."
    raise_on_invalid_row(
        path, table, (cohort != default_cohort).all() & is_only_file, "Cohort", problem
    )
    return table.with_columns(cohort)


def _parse_cell_columns(
    path: Path, table: pl.DataFrame, has_percent_sign: pl.Series, *, is_export: bool
) -> pl.DataFrame:
    """Validate CELL_COLUMNS, convert `Percent` to percentages, and add the factor `rho_scale`."""
    for name in CELL_COLUMNS:
        raise_on_invalid_row(
            path, table, pl.col(name).is_null(), name, "is empty. Every row needs it."
        )
    for name, maximum in {"Seed": 10**15, "Layer": MAX_LAYER}.items():
        is_invalid = (pl.col(name) % 1 != 0) | (pl.col(name) > maximum)
        raise_on_invalid_row(
            path, table, is_invalid, name, f"{{{name}:g}} is not a whole number up to {maximum:,}."
        )
    raise_on_invalid_row(
        path, table, pl.col("Percent") > 100, "Percent", "{Percent:g} is above 100."
    )
    table = table.with_columns(
        pl.col("Seed", "Layer").cast(pl.Int64), pl.col("NoiseStd", "Percent").round_sig_figs(6)
    )
    scale = infer_rho_scale(path, table, has_percent_sign, is_export=is_export)
    table = table.with_columns((pl.col("Percent") * scale).round_sig_figs(6), rho_scale=scale)
    raise_on_invalid_row(
        path,
        table.with_columns(first_row=pl.col("row").first().over(CELL_COLUMNS)),
        pl.col("row") != pl.col("first_row"),
        "Seed",
        "repeats the cell in row {first_row} (seed {Seed}, layer {Layer}, NoiseStd {NoiseStd:g}, "
        "Percent {Percent:g}). Keep one.",
    )
    sizes = [table[name].n_unique() for name in CELL_COLUMNS]
    if prod(sizes) > MAX_GRID_CELLS:
        grid = " × ".join(
            f"{size:,} {name}" for size, name in zip(sizes, CELL_COLUMNS, strict=True)
        )
        raise PrismError(
            f"{path}: a grid of {grid} values is over the limit of {MAX_GRID_CELLS:,} cells."
        )
    return table


def _resolve_totals(
    path: Path, table: pl.DataFrame, further: list[str], *, is_export: bool
) -> pl.DataFrame:
    """Set `Total` to each row's denominator, and add the `further` columns to NoResponse."""
    categories = select_category_columns(path, table)
    has_correct = "Correct" in categories
    if "Perseveration" in further:  # often a second code of responses that are counted already
        sums = table.select(
            pl.sum_horizontal(*categories, *further) - pl.col("Perseveration")
        ).to_series()
        if sums.filter(sums > 0).round(6).n_unique() == 1:
            table = table.with_columns(Perseveration=0.0)
    table = table.with_columns(sum=pl.sum_horizontal(*categories, *further))
    total, is_scored = pl.col("sum"), pl.any_horizontal(pl.col(categories).is_not_null())
    is_scored &= (total > 0) | pl.col("Total").ne_missing(0)
    for name in categories:
        problem = "is empty, though the row has other values. Write 0 for none."
        raise_on_invalid_row(path, table, is_scored & pl.col(name).is_null(), name, problem)
    categories += further
    is_counts = not table.select(has_non_integer(categories).any()).item()

    if is_counts and table["Total"].count():
        # A total of up to 99 is no code, because a battery may have 99 items.
        columns = categories + ["Total"] * (table["Total"] > 99).any()
        _check_outliers(path, table, columns, pl.max_horizontal(total, "Total") * is_scored)
        total = _resolve_count_total(path, table, is_scored, has_correct=has_correct)
    elif has_correct:
        _check_outliers(path, table, categories, total)
        if is_export:  # rounded shares keep the total that they were analysed with
            is_close = (total / pl.col("Total")).is_between(1 - 1e-9, MAX_ROUNDING_RATIO) & (
                pl.col("Total").is_in([1.0, 100.0]) | total.is_close(pl.col("Total"))
            )
            total = pl.when(is_close).then("Total").otherwise(total)
    elif is_counts:
        raise PrismError(f"{path}: {NO_TOTAL_PROBLEM}")
    else:
        total = is_scored * _infer_error_scale(path, table, categories, is_scored)
    return table.with_columns(
        Total=total,
        NoResponse=pl.col("NoResponse") + pl.sum_horizontal(0, *further),
        **derive_absent_columns(categories, total, ignore_nulls=True),
    ).drop("sum", *further)


def _resolve_count_total(
    path: Path, table: pl.DataFrame, is_scored: pl.Expr, *, has_correct: bool
) -> pl.Expr:
    """Validate `Total` against the sums of counts, and return it with 0 in missing cells."""
    row_sum, total = pl.col("sum"), pl.col("Total")
    raise_on_invalid_row(path, table, is_scored & total.is_null(), "Total", "is empty.")
    problem = "{Total:g} is less than the row's sum, {sum:g}."
    raise_on_invalid_row(path, table, row_sum > total, "Total", problem)
    if has_correct:
        is_scored = row_sum > 0
        problem = "no row's categories add up to it. Give counts, or remove this column."
        raise_on_invalid_row(path, table, is_scored & (row_sum != total).all(), "Total", problem)
    return pl.when(is_scored).then(total).otherwise(0)


def _infer_error_scale(
    path: Path, table: pl.DataFrame, categories: list[str], is_scored: pl.Expr
) -> pl.Expr:
    """Return 1 for proportions and 100 for percentages, in a table without Correct."""
    row_sum = pl.col("sum")
    max_sum = row_sum.filter(~has_missing_code(categories)).max()
    if table.select(max_sum <= MAX_ROUNDING_RATIO).item():
        _check_outliers(path, table, categories, row_sum.clip(1))
    problem = "is absent, so a row of zeros could be all correct or missing. Add the column."
    raise_on_invalid_row(path, table, is_scored & (row_sum == 0), "Correct", problem)
    problem = "is absent, and the row sums to over 100."
    raise_on_invalid_row(path, table, row_sum > 100 * MAX_ROUNDING_RATIO, "Correct", problem)
    return pl.when(row_sum.max() > MAX_ROUNDING_RATIO).then(100.0).otherwise(1.0)


def _check_outliers(path: Path, table: pl.DataFrame, columns: list[str], total: pl.Expr) -> None:
    """Raise PrismError if a row's `total` is a high outlier. A low one may have lost trials."""
    table = table.with_columns(total=total).filter(pl.col("total") > 0)
    total = pl.col("total")
    limit = (total.filter(~has_missing_code(columns)).max() * MAX_ROUNDING_RATIO).fill_null(
        total.min()
    )
    table = table.with_columns(limit=limit, percentile_90=total.quantile(0.9, "higher"))
    remedy = "Leave a missing cell's values blank."
    for name in columns:
        problem = (
            f"{{{name}:g}} looks like a missing-value code: the row's total, {{total:g}}, is above "
            f"that of other rows. {remedy}"
        )
        raise_on_invalid_row(
            path, table, has_missing_code([name]) & (total > pl.col("limit")), name, problem
        )
    problem = "the row's total is {total:g}, and most rows have up to {percentile_90:g}. " + remedy
    raise_on_invalid_row(
        path, table, total > pl.col("percentile_90") * MAX_TOTAL_RATIO, "Total", problem
    )
