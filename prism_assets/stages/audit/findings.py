"""The audit in the findings and the report."""

from typing import Any

import polars as pl

from prism_assets.plotting.formatting import format_count
from prism_assets.stages.audit.agreement import build_confusion_table
from prism_assets.stages.audit.effects import NOT_RATED, NOT_SAMPLED
from prism_assets.stages.audit.sampling import select_leading_clusters
from prism_assets.stages.layers.clusters import format_ruled_label
from prism_assets.stages.layers.sections import DIRECTION, LAYER_RANGE, RULE
from prism_resources.naming.categories import ERRORS

MAX_LISTED_CLUSTERS = 6
MAX_LISTED_DISAGREEMENTS = 20
OUTCOME_DESCRIPTIONS = {
    NOT_RATED: "none of its trials is rated",
    NOT_SAMPLED: "its items, layers, doses or seeds are not those that were sampled",
}


def describe_audit(
    audit_ratings: pl.DataFrame, audit_agreement: pl.DataFrame, audit_effects: pl.DataFrame
) -> list[str]:
    if audit_ratings.is_empty():
        return ["Scorer audit: no ratings are imported."]
    leading = select_leading_clusters(audit_effects).head(MAX_LISTED_CLUSTERS)
    lines = [
        f"Scorer audit: {_describe_size(audit_ratings)}.",
        *map(_describe_agreement, audit_agreement.drop_nulls("agreement").iter_rows(named=True)),
        *map(_describe_effect, leading.iter_rows(named=True)),
    ]
    if len(audit_effects) > len(leading):
        lines.append("  The other clusters are in audit_effects.csv.")
    return lines


def describe_methods(audit_ratings: pl.DataFrame) -> str:
    if audit_ratings.is_empty():
        return ""
    return (
        f"To audit the scorer, {_describe_size(audit_ratings)}, drawn at random within strata of "
        "category and cluster membership. Raters saw only targets and responses, in random order. "
        "Each cluster's effect was corrected by the difference estimator: the mean of rater minus "
        "scorer, weighted by inverse inclusion probability, was added to it. Its interval combines "
        "gamma intervals for the disagreements in each direction. Clusters were not found again."
    )


def build_section_tables(
    audit_ratings: pl.DataFrame, audit_agreement: pl.DataFrame, audit_effects: pl.DataFrame
) -> dict[str, Any] | None:
    if audit_ratings.is_empty():
        return None
    agreement = audit_agreement.select(
        pl.col("rater").alias("Rater"),
        pl.col("other_rater").fill_null("The scorer").alias("Against"),
        pl.col("rated").alias("Trials"),
        (100 * pl.col("agreement")).alias("Agreement, %"),
        pl.col("kappa").alias("Kappa"),
        (100 * pl.col("weighted_agreement")).alias("Agreement in all trials, %"),
        pl.format(
            "{} to {}",
            _to_points("weighted_agreement_ci_low"),
            _to_points("weighted_agreement_ci_high"),
        ).alias("Its 95% interval"),
        pl.col("weighted_kappa").alias("Kappa in all trials"),
    )
    effects = audit_effects.filter(cohort="discovery").sort(
        "rule", ~pl.col("confirmatory"), maintain_order=True
    )
    disagreements = (
        audit_ratings.filter(
            pl.col("code") != pl.col("category"),
            (pl.col("code") != "Phonemic") | ~pl.col("category").is_in(ERRORS["Phonemic"]),
        )
        .group_by("target", "response", scorer="category", rater="code", maintain_order=True)
        .len("ratings")
        .sort("ratings", descending=True, maintain_order=True)
    )
    return {
        "agreement": agreement,
        "effects": effects.select(
            DIRECTION,
            LAYER_RANGE,
            RULE,
            _to_points("effect").alias("Effect, points"),
            _to_points("corrected_effect").alias("Corrected"),
            pl.format("{} to {}", _to_points("ci_low"), _to_points("ci_high"))
            .fill_null(pl.col("outcome"))
            .alias("95% interval"),
            pl.format("{} to {}", _to_points("total_ci_low"), _to_points("total_ci_high")).alias(
                "With seeds' variance"
            ),
            pl.col("rated").alias("Rated trials"),
        ),
        "confusion": build_confusion_table(audit_ratings).rename(
            {"rater": "Rater", "scorer": "Scorer"}
        ),
        "disagreements": disagreements.head(MAX_LISTED_DISAGREEMENTS).rename(str.capitalize),
    }


def _to_points(column: str) -> pl.Expr:
    return ((100 * pl.col(column)).round(1) + 0.0).cast(pl.String)


def _describe_size(ratings: pl.DataFrame) -> str:
    coded = ratings.drop_nulls("code")
    return (
        f"{format_count(coded['rater'].n_unique(), 'rater')} coded {coded['id'].n_unique():,} of "
        f"{format_count(ratings['id'].n_unique(), 'sampled trial')}"
    )


def _describe_agreement(row: dict[str, Any]) -> str:
    kappa = "undefined" if row["kappa"] is None else f"{row['kappa']:z.2f}"
    return (
        f"  {row['rater']} and {row['other_rater'] or 'the scorer'} agree on "
        f"{row['agreement']:.1%} of {format_count(row['rated'], 'trial')} (kappa {kappa}), and on "
        f"an estimated {row['weighted_agreement']:.1%} of all trials (95% interval "
        f"{row['weighted_agreement_ci_low']:.1%} to {row['weighted_agreement_ci_high']:.1%})."
    )


def _describe_effect(row: dict[str, Any]) -> str:
    label = format_ruled_label(row)
    if reason := OUTCOME_DESCRIPTIONS.get(row["outcome"]):
        return f"  {label}: not corrected, as {reason}."
    effect, corrected, low, high = (
        f"{100 * row[name]:z.1f}" for name in ("effect", "corrected_effect", "ci_low", "ci_high")
    )
    verdict = " It was not shown to survive the correction." * (row["ci_low"] <= 0)
    return (
        f"  {label}: {effect} points as scored, and {corrected} corrected for the scorer's errors "
        f"(95% interval {low} to {high}, {format_count(row['rated'], 'rated trial')}).{verdict}"
    )
