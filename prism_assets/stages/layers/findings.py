"""The findings of the layer analysis, as lines of plain text."""

from collections.abc import Iterator, Sequence

import polars as pl

from prism_assets.pipeline.summary import GridCheck, Row
from prism_assets.plotting.formatting import (
    format_count,
    format_layers,
    format_points,
    join_with_and,
)
from prism_assets.stages.layers.bands import format_band_layers, group_into_bands
from prism_assets.stages.layers.clusters import (
    format_ruled_label,
    list_tested_layers,
    rank_clusters,
)
from prism_assets.stages.layers.controls import is_word_completion, list_checks
from prism_assets.stages.layers.sensitivity import (
    compute_detectable_effects,
    describe_widespread_differences,
    has_enough_seeds,
)
from prism_assets.stats.clusters import BAND_WIDTH
from prism_resources.config.study import Study

MAX_LISTED = 6  # clusters or bands, of each kind


def describe_clusters(
    layer_maps: pl.DataFrame,
    label_swap_null: pl.DataFrame,
    network_differences: pl.DataFrame,
    clusters: pl.DataFrame,
    layer_replication: pl.DataFrame,
    settings: Study,
) -> list[str]:
    ranked = rank_clusters(clusters, layer_replication)
    confirmatory = ranked.filter("confirmatory", rule="calibrated")
    checks = list_checks(confirmatory, settings.has_sweep)
    lines = [
        f"Confirmatory contrasts: {_describe_count(confirmatory)}",
        *_truncate([_describe_cluster(row, checks) for row in confirmatory.to_dicts()]),
    ]
    if not has_enough_seeds(layer_maps):
        lines = ["Permutation test: too few seeds to test."]
    elif confirmatory.is_empty():
        lines += _describe_sensitivity(layer_maps, label_swap_null)
    paper = ranked.filter(rule="paper")
    return [
        *lines,
        *describe_widespread_differences(network_differences),
        *describe_exploratory_bands(ranked, layer_maps) * has_enough_seeds(layer_maps),
        "The paper's rule (the top tenth of TFCE, not a test): "
        f"{format_count(len(paper), 'cluster')}, {paper['confirmatory'].sum()} confirmatory.",
        *_truncate(
            [_describe_cluster(row, checks) for row in paper.filter("confirmatory").to_dicts()]
        ),
    ]


def describe_exploratory_bands(ranked: pl.DataFrame, layer_maps: pl.DataFrame) -> list[str]:
    exploratory = ranked.filter(rule="calibrated", confirmatory=False)
    layers = list_tested_layers(layer_maps)
    lines = [_describe_band(band, layers) for band in group_into_bands(exploratory)]
    return [f"Exploratory contrasts: {_describe_count(exploratory)}", *_truncate(lines)]


def _describe_count(clusters: pl.DataFrame) -> str:
    if clusters.is_empty():
        return "no cluster in the discovery seeds."
    explained_count = sum(map(is_word_completion, clusters.to_dicts()))
    return (
        f"{format_count(len(clusters), 'cluster')} in the discovery seeds, forming "
        f"{format_count(len(group_into_bands(clusters)), 'band')}."
    ) + f" Tokenization explains {explained_count} of the {len(clusters)}." * bool(explained_count)


def _describe_sensitivity(maps: pl.DataFrame, swap_null: pl.DataFrame) -> Iterator[str]:
    if effects := compute_detectable_effects(maps, swap_null):
        sizes = ", ".join(f"{100 * effect:.2g} for {name}" for name, effect in effects.items())
        yield (
            f"  That does not rule one out: a band of {BAND_WIDTH} layers would need to stand out "
            f"from the mean of layers {format_layers(list_tested_layers(maps))} by about this many "
            f"percentage points: {sizes}."
        )


def _truncate(lines: list[str]) -> list[str]:
    remainder = [f"See clusters.csv for {len(lines) - MAX_LISTED} more."]
    return [f"  {line}" for line in lines[:MAX_LISTED] + remainder * (len(lines) > MAX_LISTED)]


def _describe_cluster(cluster: Row, checks: Sequence[GridCheck]) -> str:
    is_tested = cluster["rule"] == "calibrated"
    p = f" (p = {cluster['p']:.2g})" * is_tested
    effect = format_points(cluster["effect"], "percentage points")
    cells = {check.title: check.evaluate(cluster) for check in checks}
    sentences = [
        f"{format_ruled_label(cluster)}, by {effect}{p}.",
        *([_describe_completion(cluster)] if is_word_completion(cluster) else []),
        *(f"{title}: {cell.text}." for title, cell in cells.items()),
    ]
    return " ".join(sentences)


def _describe_band(band: Sequence[Row], layers: Sequence[int]) -> str:
    others = join_with_and(dict.fromkeys(cluster["other"] for cluster in band))
    largest = format_points(max(cluster["effect"] for cluster in band), "percentage points")
    explained_count = sum(map(is_word_completion, band))
    return (
        f"{band[0]['favoured']} > {others} within layers {format_band_layers(band, layers)}, by "
        f"{'up to ' * (len(band) > 1)}{largest}. Replicated: "
        f"{sum(bool(cluster['replicated']) for cluster in band)} of "
        f"{format_count(sum(c['replicated'] is not None for c in band), 'tested cluster')}."
    ) + f" Tokenization explains {explained_count}." * bool(explained_count)


def _describe_completion(cluster: Row) -> str:
    text = "This is the completion of sub-word tokens, not evidence of phonology: "
    single, multi, p = (
        cluster[name] for name in ("effect_single_token", "effect_multi_token", "token_effect_p")
    )
    if single is not None and multi is not None:
        text += (
            f"the effect is {format_points(multi)} on names of several tokens and "
            f"{format_points(single, '')} on names of one"
            f"{'' if p is None else f' (p = {p:.2g})'}, and "
        )
    share = cluster["continuation_share"]
    return (
        f"{text}errors that keep the name's first token make up "
        f"{'all' if share >= 1 else f'{share:.0%}'} of its excess over other layers."
    )
