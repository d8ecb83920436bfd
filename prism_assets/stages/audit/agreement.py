"""Agreement of each rater with the scorer, and of raters with each other."""

from itertools import combinations

import polars as pl

from prism_assets.stats.audit import compute_proportion_interval
from prism_resources.naming.categories import CATEGORIES, ERRORS

AGREEMENT_SCHEMA = pl.Schema(
    dict.fromkeys(["rater", "other_rater", "against"], pl.String)
    | {"rated": pl.Int64}
    | dict.fromkeys(["agreement", "kappa", "weighted_agreement", "weighted_kappa"], pl.Float64)
    | dict.fromkeys(["weighted_agreement_ci_low", "weighted_agreement_ci_high"], pl.Float64)
)
MERGE_PHONEMIC = dict.fromkeys(ERRORS["Phonemic"], "Phonemic")


def build_agreement_table(ratings: pl.DataFrame) -> pl.DataFrame:
    """Return a row per rater against the scorer, then one per pair of raters with common trials.

    The plain figures describe the sample, in which errors are over-represented. The weighted ones
    estimate those of all the study's trials.
    """
    by_rater = ratings.drop_nulls("code").sort("rater").partition_by("rater", as_dict=True)
    rows = [
        (rater, None, "scorer", *_compare_codes(table.with_columns(other="category")))
        for (rater,), table in by_rater.items()
    ]
    for ((rater,), table), ((other,), other_table) in combinations(by_rater.items(), 2):
        if len(common := table.join(other_table.select("id", other="code"), "id").sort("id")):
            rows.append((rater, other, "rater", *_compare_codes(common)))
    return pl.DataFrame(rows, AGREEMENT_SCHEMA, orient="row")


def build_confusion_table(ratings: pl.DataFrame) -> pl.DataFrame:
    """Return each rater's count of each code, in a row for each of the scorer's categories."""
    codes = [*CATEGORIES, *["Phonemic"] * ("Phonemic" in ratings["code"])]
    return (
        ratings.drop_nulls(["code", "category"])
        .group_by("rater", scorer="category")
        .agg((pl.col("code") == code).sum().alias(code) for code in codes)
        .sort("rater", pl.col("scorer").cast(pl.Enum(CATEGORIES)))
    )


def _compare_codes(table: pl.DataFrame) -> list[float | None]:
    """Compare `code` with `other`. If either has Phonemic, Formal and Nonword are merged."""
    from sklearn.metrics import cohen_kappa_score  # slow to import

    sample_share = pl.len().over("sample") / pl.len()
    table = table.with_columns(
        weight=pl.col("stratum_size") / pl.len().over("sample", "stratum") * sample_share
    ).drop_nulls("other")
    if "Phonemic" in table["code"] or "Phonemic" in table["other"]:
        table = table.with_columns(pl.col("code", "other").replace(MERGE_PHONEMIC))
    codes, others = table["code"].to_numpy(), table["other"].to_numpy()
    values: list[float | None] = [len(table)]
    for weights in (table["weight"].to_numpy() ** power for power in (0, 1)):
        values.append(weights[codes == others].sum() / weights.sum() if len(table) else None)
        is_defined = len({*codes, *others}) > 1
        values.append(
            cohen_kappa_score(codes, others, sample_weight=weights) if is_defined else None
        )
    if table.is_empty():
        return [*values, None, None]
    return [*values, *compute_proportion_interval(codes == others, table["weight"].to_numpy())]
