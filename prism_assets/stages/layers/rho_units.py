"""The unit of ρ in seed summaries: a fraction up to 1, or a percentage up to 100."""

from pathlib import Path

import polars as pl

from prism_resources.tables import raise_on_invalid_row

RHO = pl.col("Percent")
MAY_BE_FRACTION = RHO.is_between(0, 1, closed="right")
AS_PERCENT = pl.when(MAY_BE_FRACTION).then((RHO * 100).round_sig_figs(6)).otherwise(RHO)
REMEDY = "Give ρ in one unit. If all values are percentages, write a % sign after each."


def infer_rho_scale(
    path: Path, table: pl.DataFrame, has_percent_sign: pl.Series, *, is_export: bool
) -> int:
    """Return the factor that converts `Percent` to percentages. Raise PrismError on mixed units.

    If `is_export`, PRISM wrote the file, so a seed may have only doses of 1% or less.
    """
    if has_percent_sign.all():
        return 1
    table = table.select("row", "Seed", "Layer", "NoiseStd", RHO, has_sign=has_percent_sign)
    lacks_sign = ~pl.col("has_sign")
    if not table.select((lacks_sign & (RHO > 1)).any()).item():
        if not has_percent_sign.any():
            return 1 if is_export else 100
        problem = "{Percent:g} has no % sign, though other rows have one. "
        raise_on_invalid_row(path, table, lacks_sign & MAY_BE_FRACTION, "Percent", problem + REMEDY)
    if table.select(MAY_BE_FRACTION.any()).item():
        fraction_masks = [_find_scattered_fractions(table)]
        if not is_export:
            fraction_masks += [_find_fraction_groups(table, key) for key in ("Seed", "Layer")]
        problem = "{Percent:g} looks like a fraction of 1, though other rows give ρ up to 100. "
        raise_on_invalid_row(
            path, table, pl.any_horizontal(fraction_masks) & lacks_sign, "Percent", problem + REMEDY
        )
    return 1


def check_cohort_units(path: Path, table: pl.DataFrame, other_table: pl.DataFrame) -> None:
    """Raise PrismError if `table` was read as fractions but may hold percentages.

    That is so if its unconverted doses match `other_table` as well as the converted ones do.
    """
    if table["rho_scale"][0] <= other_table["rho_scale"][0]:
        return
    doses, other_doses = table["Percent"].unique(), set(other_table["Percent"]) - {0}
    unconverted = other_doses.intersection((doses / 100).round_sig_figs(6))
    if unconverted and len(unconverted) >= len(other_doses.intersection(doses)):
        problem = "{Percent:g} may be a fraction of 1, or a percentage as in the other file. "
        raise_on_invalid_row(
            path, table.with_columns(RHO / 100), RHO > 0, "Percent", problem + REMEDY
        )


def _find_scattered_fractions(table: pl.DataFrame) -> pl.Expr:
    """Match values up to 1, if the grid of ρ is incomplete and converting them completes it."""
    value_count, converted_count = table.select(RHO.n_unique(), n=AS_PERCENT.n_unique()).row(0)
    series = (
        table.with_columns(AS_PERCENT.alias("Percent"))
        .group_by("Seed", "Layer", "NoiseStd")
        .agg(complete=(RHO.n_unique() == converted_count) & (pl.len() == converted_count))
    )
    return MAY_BE_FRACTION & (1 < converted_count < value_count and series["complete"].all())


def _find_fraction_groups(table: pl.DataFrame, key: str) -> pl.Expr:
    """Match values that occur only in groups of `key` whose ρ never exceeds 1.

    In a sparse design a group can have only the smallest dose, so at least two such values, times
    100, must equal percentages of other groups.
    """
    groups = [set(doses) for doses in table.group_by(key).agg(RHO.unique())["Percent"]]
    percent_groups = [doses for doses in groups if max(doses) > 1]
    percentages = set().union(*percent_groups)
    fractions = set().union(*groups) - percentages - {0}
    is_sparse = any(doses != percentages for doses in percent_groups)
    matches = percentages & {round(value * 100, 6) for value in fractions}
    return RHO.is_in(list(fractions) if len(matches) > 1 or not is_sparse else [])
