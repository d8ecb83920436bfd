"""A comparison on the report's first screen."""

import polars as pl

from prism_assets.pipeline.summary import Claim, GridCell, GridCheck, Row, Summary
from prism_assets.plotting.formatting import (
    format_count,
    format_points,
    join_truncated,
    join_with_and,
)
from prism_assets.stages.comparison.findings import describe_test, list_differing_settings
from prism_assets.stages.layers.summary import REPLICATION_CLAUSES, format_effect

FIGURE = ("comparison/summary", "Differences between error rates, with 95% confidence intervals.")
MAX_LISTED_SETTINGS = 3
ACCURACY_CLAUSES = {
    True: "it holds at equal accuracy, so it is not only that one study's lesions are more severe",
    False: "it was not shown to hold at equal accuracy, so severity may explain it",
    None: "it could not be tested at equal accuracy, because the accuracies do not overlap",
}


def summarize_comparison(
    compared_studies: pl.DataFrame, comparison_maps: pl.DataFrame, comparison_clusters: pl.DataFrame
) -> Summary:
    settings = join_truncated(list_differing_settings(compared_studies), MAX_LISTED_SETTINGS)
    design = [
        f"The errors of {join_with_and(compared_studies['study'])} were compared by lesioned "
        f"layer. They differ in {settings or 'no recorded setting'}."
    ]
    sources = {
        (row["source"], row.get("lesion_description")) for row in compared_studies.to_dicts()
    }
    if len(sources) == 1 and all(source := sources.pop()):
        design.append("Each lesioned {} by {}.".format(*source))
    clusters = comparison_clusters.filter("confirmatory").to_dicts()
    if clusters:
        conclusion = [
            _describe_cluster(clusters[0]),
            ACCURACY_CLAUSES[clusters[0]["at_equal_accuracy"]],
        ]
    elif (discovery := comparison_maps.filter(test="discovery"))["p"].count():
        conclusion = [
            "no confirmatory contrast differed between the studies in a cluster of layers",
            "that does not show that the studies are equal",
        ]
    else:
        conclusion = [describe_test(discovery, comparison_clusters).removesuffix(".")]
    if exploratory_count := len(comparison_clusters) - len(clusters):
        conclusion.append(f"exploratory tests found {format_count(exploratory_count, 'cluster')}")
    return Summary([], design, conclusion, FIGURE, list(map(_build_claim, clusters)), CHECKS)


def _get_smaller_study(cluster: Row) -> str:
    return str(cluster["study_b" if cluster["larger_in"] == cluster["study_a"] else "study_a"])


def _describe_cluster(cluster: Row) -> str:
    return (
        "after lesions in layers {start}–{end}, the excess of {favoured} over {other} errors was "
        "{points} larger in {larger_in} than in {smaller_in} (corrected p = {p:.2g}), {clause}"
    ).format(
        **cluster,
        points=format_points(cluster["effect"], "percentage points"),
        smaller_in=_get_smaller_study(cluster),
        clause=REPLICATION_CLAUSES[cluster["replicated"]],
    )


def _build_claim(cluster: Row) -> Claim:
    return Claim(
        f"{cluster['larger_in']} > {_get_smaller_study(cluster)}",
        "{favoured} − {other}, layers {start}–{end}".format(**cluster),
        format_effect(cluster),
        cluster,
    )


def _evaluate_accuracy(cluster: Row) -> GridCell:
    effect = cluster["effect_at_equal_accuracy"]
    detail = "" if effect is None else f"{format_points(effect)} remain"
    return GridCell(cluster["at_equal_accuracy"], detail)


CHECKS = [
    GridCheck(
        "Replicates", "It recurs in held-out seeds.", lambda row: GridCell(row["replicated"])
    ),
    GridCheck(
        "Holds at equal accuracy",
        "It remains between equally severe lesions.",
        _evaluate_accuracy,
    ),
]
