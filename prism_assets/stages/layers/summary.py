"""The layer analysis on the report's first screen: its conclusion, and its part of the grid."""

from collections.abc import Iterator, Sequence

import polars as pl

from prism_assets.pipeline.summary import Claim, GridCheck, Row, Summary
from prism_assets.plotting.formatting import format_points, join_with_and
from prism_assets.stages.layers.bands import (
    format_band_layers,
    format_explorer_link,
    group_into_bands,
)
from prism_assets.stages.layers.clusters import list_tested_layers, rank_clusters
from prism_assets.stages.layers.controls import (
    REPLICATION,
    TOKENIZATION,
    is_word_completion,
    list_checks,
)
from prism_assets.stages.layers.sensitivity import (
    compute_detectable_effects,
    describe_widespread_differences,
    has_enough_seeds,
)
from prism_assets.stats.clusters import BAND_WIDTH, MIN_SEEDS
from prism_resources.config.study import Study

FIGURE = ("layers/summary", "Differences between error rates, by lesioned layer.")
ERROR_GLOSSES = {
    "Semantic": "related words",
    "Phonemic": "similar in sound",
    "Mixed": "related in meaning and sound",
    "Neologism": "nonwords unlike the name",
    "Unrelated": "unrelated words",
    "NoResponse": "no attempt at a name",
}
REPLICATION_CLAUSES = {
    True: "and this replicated in held-out seeds",
    False: "but this did not replicate in held-out seeds",
    None: "with too few held-out seeds to test replication",
}
REPLICATION_LABELS = {True: "replicated", False: "not replicated", None: "replication not run"}


def summarize_layers(
    layer_maps: pl.DataFrame,
    label_swap_null: pl.DataFrame,
    network_differences: pl.DataFrame,
    clusters: pl.DataFrame,
    layer_replication: pl.DataFrame,
    settings: Study,
) -> Summary:
    tested = rank_clusters(clusters, layer_replication).filter(rule="calibrated")
    confirmatory, layers = tested.filter("confirmatory"), list_tested_layers(layer_maps)
    if not (bands := group_into_bands(confirmatory)):
        exploratory = _describe_next_band(
            group_into_bands(tested), layers, "in exploratory tests, "
        )
        widespread = describe_widespread_differences(network_differences)[:1]
        clauses = [*(line.removesuffix(".") for line in widespread), *exploratory]
        return _summarize_null_result(layer_maps, label_swap_null, clauses)
    # The conclusion speaks of those of the leading band's clusters for which all of it is true.
    leading = [c for c in bands[0] if _get_outcomes(c) == _get_outcomes(bands[0][0])]
    claims = [_build_claim(cluster, band, layers) for band in bands for cluster in band]
    checks = list_checks(confirmatory, settings.has_sweep)
    conclusion = [
        _describe_leading(leading, layers),
        _describe_tokenization(leading, settings.has_sweep),
        *_describe_other_checks(leading, checks),
        *_describe_next_band(bands[1:], layers),
    ]
    return Summary(conclusion=conclusion, figure=FIGURE, claims=claims, checks=checks)


def format_effect(cluster: Row) -> str:
    return f"{format_points(cluster['effect'])}, p\u00a0=\u00a0{cluster['p']:.2g}"


def _summarize_null_result(
    maps: pl.DataFrame, swap_null: pl.DataFrame, other_clauses: list[str]
) -> Summary:
    if not has_enough_seeds(maps):
        conclusion = [
            "there are too few seeds to test for clusters",
            f"the test needs {MIN_SEEDS} scored seeds in a cohort, so {2 * MIN_SEEDS} in a sweep",
        ]
        return Summary(conclusion=conclusion, figure=FIGURE)
    effects = compute_detectable_effects(maps, swap_null)
    conclusion = [
        "no confirmatory contrast favoured one error in a cluster of layers",
        f"a band of {BAND_WIDTH} layers could have been missed if it is under about "
        f"{format_points(max(effects.values()), 'percentage points')}"
        if effects
        else "those contrasts never vary between seeds",
    ]
    sensitivity = [(name, f"about {format_points(effect)}") for name, effect in effects.items()]
    return Summary(conclusion=conclusion + other_clauses, figure=FIGURE, sensitivity=sensitivity)


def _build_claim(cluster: Row, band: Sequence[Row], layers: Sequence[int]) -> Claim:
    band_span, span = format_band_layers(band, layers), format_band_layers([cluster], layers)
    return Claim(
        f"{cluster['favoured']}, layers {band_span}",
        f"> {cluster['other']}" + f", {span}" * (span != band_span),
        format_effect(cluster),
        cluster,
        format_explorer_link(cluster),
    )


def _get_outcomes(cluster: Row) -> tuple[object, ...]:
    names = "start", "end", "replicated", "beyond_tokenization"
    return *(cluster[name] for name in names), is_word_completion(cluster)


def _format_range(effects: Sequence[float]) -> str:
    """Return "2.0", or "2.0 to 3.5", in percentage points."""
    ends = (format_points(effect, "") for effect in (min(effects), max(effects)))
    return " to ".join(dict.fromkeys(ends))


def _describe_leading(band: Sequence[Row], layers: Sequence[int]) -> str:
    favoured, p = band[0]["favoured"], max(cluster["p"] for cluster in band)
    others = join_with_and(dict.fromkeys(cluster["other"] for cluster in band))
    relation = "=" if all(cluster["p"] == p for cluster in band) else "≤"
    return (
        f"lesions in layers {format_band_layers(band, layers)} caused more {favoured} errors "
        f"({ERROR_GLOSSES[favoured]}) than {others} errors, by "
        f"{_format_range([cluster['effect'] for cluster in band])} percentage points (corrected "
        f"p {relation} {p:.2g}), {REPLICATION_CLAUSES[band[0]['replicated']]}"
    )


def _describe_tokenization(band: Sequence[Row], has_responses: bool) -> str:
    if (passed := band[0]["beyond_tokenization"]) is None:
        reason = "the names' tokens are unknown" if has_responses else "summaries hold no responses"
        return f"the tokenization check was not run, because {reason}"
    points = _format_range([cluster["effect_without_continuations"] for cluster in band])
    remainder = f"without errors after a name's correct first token, {points} points remain"
    if is_word_completion(band[0]):
        return f"tokenization explains it, so it is not evidence of phonology: {remainder}"
    outcome = "goes" if passed else "was not shown to go"
    return f"it {outcome} beyond tokenization: {remainder}"


def _describe_other_checks(band: Sequence[Row], checks: Sequence[GridCheck]) -> Iterator[str]:
    """Yield a clause on the checks that a cluster did not pass, unless tokenization explains it."""
    titles = [
        f"“{check.title}”"
        for check in checks
        if check not in (REPLICATION, TOKENIZATION)
        and any(check.evaluate(cluster).passed is False for cluster in band)
    ]
    if titles and not is_word_completion(band[0]):
        yield f"it did not pass {join_with_and(titles)}"


def _describe_next_band(
    bands: Sequence[Sequence[Row]], layers: Sequence[int], prefix: str = ""
) -> Iterator[str]:
    """Yield a clause on the leading cluster of the first of `bands`, if that stands alone."""
    if bands and (cluster := bands[0][0])["above_background"]:
        notes = [REPLICATION_LABELS[cluster["replicated"]]]
        notes += ["explained by tokenization"] * is_word_completion(cluster)
        yield (
            f"{prefix}layers {format_band_layers([cluster], layers)} favoured "
            f"{cluster['favoured']} over {cluster['other']} errors ({', '.join(notes)})"
        )
