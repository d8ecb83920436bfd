"""A comparison's findings, report section and methods paragraph."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from prism_assets.plotting.formatting import (
    format_count,
    format_flag,
    format_verdict,
    join_with_and,
)
from prism_assets.stages.comparison.pairs import PAIR_KEY
from prism_assets.stats.clusters import ALPHA, MIN_LAYERS, MIN_SEEDS
from prism_assets.stats.equal_accuracy import MIN_ACCURACY, OVERLAP_MARGIN
from prism_resources.config.study import Study

MAX_LISTED_CLUSTERS = 8  # of a pair
# The columns of compared_studies that repeat others, or are not settings.
DERIVED_PROPERTIES = ("study", "source", "lesion_description", "finished_seeds", "planned_seeds")
REPLICATION_PHRASES = {
    True: "replicated",
    False: "did not replicate",
    None: "was not tested for replication",
}


def describe_studies(compared_studies: pl.DataFrame) -> list[str]:
    """Say what each study lesioned, and list the settings in which the studies differ."""
    lines, rows = [], compared_studies.to_dicts()
    for row in rows:
        seeds = format_count(row["planned_seeds"], "seed")
        if row["finished_seeds"] < row["planned_seeds"]:
            seeds = f"{row['finished_seeds']:,} of {seeds}"
        source = f"seed summaries from {row['source']}, whose model, items and lesion are unknown"
        if lesion := row.get("lesion_description"):
            source = f"{row['source']}, lesioned by {lesion}"
        lines.append(f"{row['study']}: {source}; {seeds}.")
    differences = [
        f"  {key}: "
        + "; ".join(f"{_format_value(key, row[key])} in {row['study']}" for row in rows)
        + "."
        for key in list_differing_settings(compared_studies)
    ]
    summary = "They differ in:" if differences else "They differ in no recorded setting."
    return [*lines, summary, *differences]


def list_differing_settings(compared_studies: pl.DataFrame) -> list[str]:
    settings = compared_studies.drop(DERIVED_PROPERTIES, strict=False)
    return [column.name for column in settings if column.drop_nulls().n_unique() > 1]


def _format_value(key: str, value: object) -> str:
    is_quoted = key in ("prompt", "system_prompt", "answer_prefix") and value != "none"
    return "unknown" if value is None else f"“{value}”" if is_quoted else str(value)


def describe_differences(
    comparison_pairs: pl.DataFrame,
    comparison_profiles: pl.DataFrame,
    comparison_maps: pl.DataFrame,
    comparison_clusters: pl.DataFrame,
) -> list[str]:
    lines = []
    for pair in comparison_pairs.iter_rows(named=True):
        key = {name: pair[name] for name in PAIR_KEY}
        correct = comparison_profiles.filter(measure="Correct", **key)
        accuracies = correct.group_by("study", maintain_order=True).agg(pl.col("mean").mean())
        discovery = comparison_maps.filter(test="discovery", **key)
        clusters = comparison_clusters.filter(**key)
        lines += [
            f"{pair['study_a']} against {pair['study_b']}. {' '.join(_describe_basis(pair))}",
            "Lesioned, "
            + join_with_and(f"{name} was {mean:.0%} correct" for name, mean in accuracies.rows())
            + ".",
            describe_test(discovery, clusters),
            *(_describe_cluster(row, pair) for row in clusters[:MAX_LISTED_CLUSTERS].to_dicts()),
        ]
        if (unlisted_count := len(clusters) - MAX_LISTED_CLUSTERS) > 0:
            lines.append(f"  {unlisted_count} more in comparison_clusters.csv.")
    if len(comparison_pairs) > 1:
        lines.append(f"p is corrected within a pair, not over the {len(comparison_pairs)} pairs.")
    return lines


def _describe_basis(pair: dict[str, Any]) -> Iterator[str]:
    """Yield sentences on the items, doses and layers by which the pair is compared."""
    if pair["items_a"] is None:
        yield "Seed summaries name no items, so each study has all of its own."
    elif pair["items_a"] == pair["items_b"] == pair["identical_items"]:
        yield f"They are compared on the {format_count(pair['items_a'], 'item')} in common."
    else:
        yield (
            f"They are compared on the targets in common: {pair['items_a']} and {pair['items_b']} "
            f"items, {pair['identical_items'] or 'none'} of them with the same stimulus."
        )
    if not pair["common_doses"]:
        yield "They have no dose in common, so each profile is the mean over its own doses."
    elif pair["common_doses"] < max(pair["doses_a"], pair["doses_b"]):
        doses = format_count(pair["common_doses"], "dose")
        yield f"Profiles use the {doses} in common, and the test at equal accuracy uses all."
    if pair["depth_a"] != pair["depth_b"]:
        yield (
            f"Their {pair['depth_a']} and {pair['depth_b']} layers are aligned by relative depth, "
            f"and numbered as in {pair['study_a']}."
        )


def describe_test(discovery: pl.DataFrame, clusters: pl.DataFrame) -> str:
    if discovery["p"].is_null().all():
        return f"Too few seeds to test. Give each study {MIN_SEEDS} discovery seeds or more."
    first_count, second_count = discovery.select("seeds_a", "seeds_b").max().row(0)
    seeds = f"the {first_count} and {second_count} unpaired discovery seeds"
    if discovery["paired"][0]:
        seeds = f"the {first_count} paired discovery seeds"
    if discovery.drop_nulls("p")["depth"].n_unique() < MIN_LAYERS:
        return f"Too few layers in common to test. A cluster needs {MIN_LAYERS}."
    if clusters.is_empty():
        return f"No cluster in {seeds}. That does not show that the studies are equal."
    counts = clusters.select("confirmatory", "replicated", "at_equal_accuracy").sum().row(0)
    return (
        f"{format_count(len(clusters), 'cluster')} in {seeds}. Confirmatory: {counts[0]}. "
        f"Replicated: {counts[1]}. Holding at equal accuracy: {counts[2]}."
    )


def _describe_cluster(cluster: dict[str, Any], pair: dict[str, Any]) -> str:
    layers = f"layers {cluster['start']}–{cluster['end']}"
    if pair["depth_a"] != pair["depth_b"]:
        layers += f" ({cluster['start_b']}–{cluster['end_b']} of {pair['study_b']})"
    matched_span = cluster["equal_accuracy_start"], cluster["equal_accuracy_end"]
    if cluster["at_equal_accuracy"] is None:
        verdict = "The test at equal accuracy was not run: the accuracies do not overlap there"
    elif not cluster["at_equal_accuracy"]:
        verdict = "It was not shown to hold at equal accuracy, so severity may explain it"
    elif matched_span == (cluster["start"], cluster["end"]):
        points = 100 * cluster["effect_at_equal_accuracy"]
        verdict = f"It holds at equal accuracy, by {points:.1f} points"
    else:
        verdict = "It holds at equal accuracy within layers {}–{}".format(*matched_span)
    return (
        f"  {cluster['favoured']} − {cluster['other']} is larger in {cluster['larger_in']} at "
        f"{layers}, by {100 * cluster['effect']:.1f} percentage points (p = {cluster['p']:.2g}"
        f"{', exploratory' * (not cluster['confirmatory'])}). "
        f"It {REPLICATION_PHRASES[cluster['replicated']]}. {verdict}."
    )


def build_section_variables(
    compared_studies: pl.DataFrame,
    comparison_pairs: pl.DataFrame,
    comparison_clusters: pl.DataFrame,
) -> dict[str, Any]:
    columns = {
        "Contrast": pl.format("{} − {}", "favoured", "other"),
        "Larger in": pl.col("larger_in"),
        "Layers": pl.format("{}–{}", "start", "end"),
        "Points": 100 * pl.col("effect"),
        "p": pl.col("p"),
        "Confirmatory": format_flag("confirmatory"),
        "Replicated": format_verdict("replicated"),
        "Holds at equal accuracy": format_verdict("at_equal_accuracy"),
        "Points at equal accuracy": 100 * pl.col("effect_at_equal_accuracy"),
    }
    settings = compared_studies.drop(DERIVED_PROPERTIES, strict=False).cast(pl.String)
    titles = [f"In {name}" for name in compared_studies["study"]]
    return {
        "settings": settings.transpose(
            include_header=True, header_name="Setting", column_names=titles
        ),
        "pairs": [
            (a, b, comparison_clusters.filter(study_a=a, study_b=b).select(**columns))
            for a, b in comparison_pairs.select(PAIR_KEY).rows()
        ],
    }


def describe_methods(comparison_maps: pl.DataFrame, settings: Study) -> str:
    confirmatory = join_with_and(name.replace("-", " − ") for name in settings.confirmatory)
    return (
        "Each pair of studies was compared on the items that both analysed, where those were "
        "known, and on the doses in common, if there were any. Where depths differed, the study "
        "with the closer layers was interpolated linearly on relative depth. For each contrast, "
        "the difference of the seeds' layer profiles was enhanced with TFCE and tested against the "
        f"maximum over layers and contrasts ({settings.permutations:,} permutations, or all if "
        "fewer). Signs were flipped within seeds where both studies had the same seeds. Otherwise "
        f"seeds were permuted between studies, with Welch's t, and p was the larger of that test's "
        f"and a wild bootstrap's. {confirmatory} formed the "
        "confirmatory family, and the other contrasts were corrected over all 15. A cluster was "
        f"{MIN_LAYERS} or more adjacent layers with p ≤ {ALPHA} in the discovery seeds, and "
        "replicated if an overlapping one of the same sign was found in the validation seeds. The "
        "test was repeated at equal accuracy on all seeds. In each layer, each dose's mean "
        "contrast was regressed on the study and on a penalized polynomial in the dose's mean "
        f"accuracy, over doses that were at least {MIN_ACCURACY:.0%} correct and within "
        f"{100 * OVERLAP_MARGIN:.0f} points of the other study's range. The study's coefficient "
        "was tested by its jackknife pseudo-values, with the curve's uncertainty added to its "
        "variance."
    )
