"""The layer analysis in the report: its sections and its methods paragraph."""

from pathlib import Path
from typing import Any

import polars as pl

from prism_assets.pipeline.stage import LINK_COLUMN, ReportSection
from prism_assets.plotting.formatting import (
    format_count,
    format_layers,
    join_with_and,
)
from prism_assets.stages.layers.bands import format_explorer_link
from prism_assets.stages.layers.clusters import CLUSTER_KEY, list_tested_layers, rank_clusters
from prism_assets.stages.layers.controls import list_checks
from prism_assets.stages.layers.findings import describe_exploratory_bands
from prism_assets.stages.layers.sensitivity import describe_widespread_differences
from prism_resources.config.study import Study

TEMPLATES = Path(__file__).parent / "templates"
MAX_DETAILED_CLUSTERS = 8  # with slopes
DIRECTION = pl.format("{} > {}", "favoured", "other").alias("Cluster")
LAYER_RANGE = pl.format("{}–{}", "start", "end").alias("Layers")
RULE = (
    pl.col("rule")
    .replace({"calibrated": "permutation test", "paper": "paper's rule"})
    .alias("Found by")
)


def build_cluster_tables(
    clusters: pl.DataFrame,
    layer_replication: pl.DataFrame,
    layer_maps: pl.DataFrame,
    network_differences: pl.DataFrame,
    settings: Study,
) -> dict[str, Any]:
    ranked = rank_clusters(clusters, layer_replication)
    tested = ranked.filter(rule="calibrated")
    tokenization = tested.filter(
        pl.col("beyond_tokenization").is_not_null(), "confirmatory"
    ).select(
        DIRECTION,
        LAYER_RANGE,
        (100 * pl.col("continuation_share")).alias("Continuation share, %"),
        (100 * pl.col("effect_without_continuations")).alias("Without continuation errors, points"),
        (100 * pl.col("effect_single_token")).alias("Single-token items, points"),
        (100 * pl.col("effect_multi_token")).alias("Multi-token items, points"),
        pl.col("token_effect_p").alias("p of the difference"),
    )
    return {
        "layers": format_layers(list_tested_layers(layer_maps)),
        "confirmatory": _build_check_table(tested.filter("confirmatory"), settings),
        "exploratory": _build_check_table(tested.filter(confirmatory=False), settings),
        "paper": _build_check_table(ranked.filter(rule="paper"), settings).drop("p"),
        "checks": list_checks(ranked, settings.has_sweep),
        "widespread": describe_widespread_differences(network_differences),
        "bands": describe_exploratory_bands(ranked, layer_maps),
        "tokenization": tokenization,
    }


def _build_check_table(ranked: pl.DataFrame, settings: Study) -> pl.DataFrame:
    rows = ranked.to_dicts()
    table = ranked.select(
        DIRECTION,
        LAYER_RANGE,
        pl.col("validation_layers").alias("In validation"),
        (100 * pl.col("effect")).alias("Effect, points"),
        "p",
    )
    columns = {
        check.title: [check.evaluate(row).text for row in rows]
        for check in list_checks(ranked, settings.has_sweep)
    }
    columns[LINK_COLUMN] = list(map(format_explorer_link, rows))
    return table.hstack(pl.DataFrame(columns, dict.fromkeys(columns, pl.String)))


def build_slope_table(
    clusters: pl.DataFrame, layer_replication: pl.DataFrame, dose_response: pl.DataFrame
) -> dict[str, Any]:
    leading = _select_leading(dose_response, clusters, layer_replication)
    labels = [LAYER_RANGE, RULE, pl.col("cohort").alias("Cohort")]
    slopes = leading.select(
        DIRECTION,
        *labels,
        _format_slope("beta_sigma", 100, 1).alias("Slope on σ, points"),
        _format_slope("beta_rho", 100, 1).alias("Slope on ρ, points"),
        pl.col("r2").alias("R², plane"),
        pl.col("curve_r2").alias("R², curve"),
    )
    paper_slopes = leading.select(
        pl.col("paper_contrast").str.replace("-", " − ").alias("Contrast"),
        *labels,
        _format_slope("paper_beta_sigma", 1, 3).alias("Slope on σ"),
        _format_slope("paper_beta_rho", 1, 3).alias("Slope on ρ"),
        _format_slope("paper_beta_interaction", 1, 3).alias("Slope on σ·ρ"),
        pl.col("paper_r2").alias("R²"),
    )
    return {"slopes": slopes, "paper_slopes": paper_slopes}


def describe_methods(seed_summaries: pl.DataFrame, settings: Study) -> str:
    sizes = seed_summaries.group_by("Cohort").agg(pl.col("Seed").n_unique()).sort("Cohort")
    subjects = join_with_and(f"{count} {cohort}" for cohort, count in sizes.iter_rows())
    source = f"Seed summaries were read from {settings.source_name}. " if settings.summaries else ""
    return (
        f"{source}The subjects were {subjects} seeds, over "
        f"layers {format_layers(seed_summaries['Layer'].unique().sort())}. Of "
        f"{format_count(len(seed_summaries), 'cell')}, {len(seed_summaries.filter(Total=0)):,} had "
        "no scored item and were treated as missing. "
        "For each of the 15 pairs of errors, the difference in proportions was averaged over doses "
        "per seed and layer, and its one-sample t across seeds was enhanced along the layers by "
        "threshold-free cluster enhancement (TFCE; E = 0.5, H = 2). "
        "A cluster was 2 or more adjacent layers passing two label-swap "
        f"tests at 0.05 ({settings.permutations:,} permutations, or all if fewer): one on the "
        "contrast, and one on its departure from the seed's mean over those layers. "
        "Both were corrected by the maximum over layers and over the family of contrasts. "
        f"The confirmatory family was {join_with_and(settings.confirmatory)}. The paper's rule, "
        "the top tenth of |TFCE|, is reported beside it. A cluster replicated if one of the same "
        "direction overlapped it in the validation seeds. Dose slopes' intervals are from "
        f"{settings.bootstraps:,} bootstraps of seeds."
    )


def describe_tokenization_methods(item_tokens: pl.DataFrame) -> str:
    token_counts = item_tokens["token_count"]
    unknown = f", and {token_counts.null_count()} were undetermined" * token_counts.has_nulls()
    return (
        f"In the intact model's answers, {(token_counts > 1).sum()} of "
        f"{format_count(len(item_tokens), 'name')} took several tokens{unknown}. A continuation "
        "error was an error on such an item whose attempt began with the name's first token. A "
        "cluster went beyond tokenization if it recurred, by the same two tests, with those errors "
        "in no category. Its effects on single-token and multi-token items were compared by "
        "permuting items, with Welch's t as the statistic."
    )


def _select_leading(
    table: pl.DataFrame, clusters: pl.DataFrame, replication: pl.DataFrame
) -> pl.DataFrame:
    """Return the rows of `table` that belong to the leading clusters, in their order."""
    keys = rank_clusters(clusters, replication).select(CLUSTER_KEY).head(MAX_DETAILED_CLUSTERS)
    return keys.join(table, CLUSTER_KEY, maintain_order="left_right")


def _format_slope(name: str, scale: int, decimals: int) -> pl.Expr:
    columns = (scale * pl.col(f"{name}{suffix}") for suffix in ("", "_ci_low", "_ci_high"))
    return pl.format("{} ({} to {})", *(column.round(decimals) + 0.0 for column in columns))


SECTIONS = [
    ReportSection("layers", "Layers", TEMPLATES / "layers.html", build_cluster_tables),
    ReportSection("doses", "Doses", TEMPLATES / "doses.html", build_slope_table),
]
