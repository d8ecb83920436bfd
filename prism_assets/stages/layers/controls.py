"""The checks on a cluster in words, for the grid, the tables and the findings alike."""

import polars as pl

from prism_assets.pipeline.summary import GridCell, GridCheck, Row
from prism_assets.plotting.formatting import format_points


def is_word_completion(cluster: Row) -> bool:
    """A cluster can also fail the tokenization control for lack of power, with few such errors."""
    return cluster["beyond_tokenization"] is False and (cluster["continuation_share"] or 0) > 0.5


def list_checks(ranked: pl.DataFrame, has_responses: bool) -> list[GridCheck]:
    """Return the checks that apply to the study, with those of RARE_CHECKS that a cluster fails."""
    checks = [REPLICATION, TOKENIZATION, ERROR_RATIO, *[CHANCE, ITEMS] * has_responses]
    return checks + [check for column, check in RARE_CHECKS.items() if not ranked[column].all()]


def _evaluate_replication(cluster: Row) -> GridCell:
    if cluster["replicated"] is None:
        return GridCell(None, "too few seeds")
    return GridCell(cluster["replicated"], format_points(cluster["validation_effect"]))


def _evaluate_tokenization(cluster: Row) -> GridCell:
    if cluster["beyond_tokenization"] is None:
        return GridCell(None)
    detail = _format_remainder(cluster["effect_without_continuations"])
    return GridCell(cluster["beyond_tokenization"], detail, "failed" * is_word_completion(cluster))


def _evaluate_ratio(cluster: Row) -> GridCell:
    inside, outside = cluster["favoured_share"], cluster["favoured_share_elsewhere"]
    detail = "" if None in (inside, outside) else f"{inside:.0%} here, {outside:.0%} elsewhere"
    return GridCell(cluster["selective"], detail)


def _evaluate_chance(cluster: Row) -> GridCell:
    if cluster["beats_chance"] is None:
        return GridCell(None, "cannot test NoResponse" * (cluster["favoured"] == "NoResponse"))
    remainder = cluster["effect"] - cluster["chance_effect"]
    return GridCell(cluster["beats_chance"], _format_remainder(remainder))


def _evaluate_items(cluster: Row) -> GridCell:
    if cluster["holds_across_items"] is None:
        return GridCell(None, "too few items")
    points = format_points(cluster["effect_without_item"])
    return GridCell(
        cluster["holds_across_items"], f"{points} without “{cluster['influential_item']}”"
    )


def _format_remainder(effect: float | None) -> str:
    return "" if effect is None else f"{format_points(effect)} remain"


REPLICATION = GridCheck("Replicates", "It recurs in held-out seeds.", _evaluate_replication)
TOKENIZATION = GridCheck(
    "Beyond tokenization",
    "It recurs without word-completion errors.",
    _evaluate_tokenization,
)
ERROR_RATIO = GridCheck(
    "Error ratio changes", "Its share of the two errors rises there.", _evaluate_ratio
)
CHANCE = GridCheck(
    "Beats chance", "It exceeds rescoring against the wrong targets.", _evaluate_chance
)
ITEMS = GridCheck("Holds across items", "It does not rest on a few items.", _evaluate_items)
RARE_CHECKS = {
    "above_background": GridCheck(
        "Stands alone",
        "It recurs without a stronger opposite cluster.",
        lambda cluster: GridCell(cluster["above_background"]),
    ),
    "repeated_measures": GridCheck(
        "Not from missing doses",
        "It recurs in a repeated-measures fit.",
        lambda cluster: GridCell(cluster["repeated_measures"]),
    ),
}
