"""Layer inference: from seed summaries to maps, nulls, clusters, replication and dose surfaces."""

import polars as pl

from prism_assets.pipeline.checks import Checks
from prism_assets.pipeline.metadata import Plot, Spans
from prism_assets.pipeline.stage import Output, stage_asset
from prism_assets.stages.layers import maps, profiles, robustness, tokenization
from prism_assets.stages.layers.checks import clusters_replicate
from prism_assets.stages.layers.clusters import build_cluster_table, build_replication_table
from prism_assets.stages.layers.dose import build_dose_tables
from prism_assets.stages.layers.samples import build_sample_table
from prism_resources.config.study import Study
from prism_resources.naming.categories import ERRORS
from prism_resources.resources.table_cache import TableCache

CLUSTER_COUNTS = {f"{r} rule": (pl.col("rule") == r).sum() for r in ("calibrated", "paper")}
NULL_QUANTILE = {"95th percentile": pl.col("max_tfce").quantile(0.95)}
CLUSTER_PLOT = Spans(
    pl.format("{} > {}", "favoured", "other"),
    "favoured",
    (pl.col("rule") == "calibrated") & (pl.col("cohort") == "discovery"),
)
IS_MAIN_CONTRAST = pl.col("confirmatory") & (pl.col("cohort") == "discovery")


@stage_asset(
    Output("tables/seed_profiles.csv", plot=Plot("layer", tuple(ERRORS))), group="profiles"
)
def seed_profiles(seed_summaries: pl.DataFrame) -> pl.DataFrame:
    """Each seed's share of each response by layer, as an average and by repeated measures."""
    return profiles.build_profile_table(seed_summaries)


@stage_asset(
    Output("tables/category_profiles.csv", plot=Plot("layer", "mean", ("category",))),
    group="profiles",
)
def category_profiles(seed_profiles: pl.DataFrame) -> pl.DataFrame:
    """Each cohort's mean share of each response by layer, with its 95% interval."""
    return profiles.build_category_table(seed_profiles)


@stage_asset(Output("tables/category_peaks.csv"), group="profiles")
def category_peaks(category_profiles: pl.DataFrame) -> pl.DataFrame:
    """The layer where each response peaks, and the span around it above half of that peak."""
    return profiles.build_peak_table(category_profiles)


@stage_asset(
    Output("tables/label_swap_null.parquet", key_figures=NULL_QUANTILE, plot=Plot("max_tfce")),
    settings=["permutations"],
    group="nulls",
)
def label_swap_null(seed_profiles: pl.DataFrame, settings: Study) -> pl.DataFrame:
    """The largest |TFCE| when a contrast's two labels are swapped within random seeds."""
    return maps.build_swap_null_table(seed_profiles, settings.permutations)


@stage_asset(
    Output("tables/layer_order_null.parquet", key_figures=NULL_QUANTILE, plot=Plot("max_tfce")),
    settings=["permutations"],
    group="nulls",
)
def layer_order_null(seed_profiles: pl.DataFrame, settings: Study) -> pl.DataFrame:
    """The largest TFCE in each direction when layers are shuffled within each seed."""
    return maps.build_order_null_table(seed_profiles, settings.permutations)


@stage_asset(
    Output("tables/layer_order_tests.csv", key_figures={"least p": pl.col("p_bonferroni").min()}),
    group="nulls",
)
def layer_order_tests(layer_order_null: pl.DataFrame) -> pl.DataFrame:
    """The paper's stage 2: whether the layers differ at all, in each direction of a contrast."""
    return maps.build_order_test_table(layer_order_null)


@stage_asset(
    Output(
        "tables/layer_maps.csv",
        has_interim_column=True,
        key_figures={"largest |t|": pl.col("t").abs().max(), "least p": pl.col("p").min()},
        plot=Plot("layer", "t", ("a", "b"), IS_MAIN_CONTRAST),
    ),
    settings=["confirmatory"],
)
def layer_maps(
    seed_profiles: pl.DataFrame, label_swap_null: pl.DataFrame, settings: Study
) -> pl.DataFrame:
    """Mean, t, signed TFCE and corrected p of each contrast along the layers, in each cohort."""
    return maps.build_map_table(seed_profiles, label_swap_null, settings.get_confirmatory_mask())


@stage_asset(
    Output(
        "tables/network_differences.csv", key_figures={"network-wide": pl.col("network_wide").sum()}
    )
)
def network_differences(layer_maps: pl.DataFrame) -> pl.DataFrame:
    """In how many layers one error is commoner than another. It does not localize the effect."""
    return maps.build_network_table(layer_maps)


@stage_asset(
    Output(
        "tables/clusters.csv",
        has_interim_column=True,
        key_figures=CLUSTER_COUNTS,
        plot=CLUSTER_PLOT,
    ),
    settings=["bootstraps"],
    deps=["scores"],
)
def clusters(
    layer_maps: pl.DataFrame,
    layer_order_tests: pl.DataFrame,
    seed_profiles: pl.DataFrame,
    seed_summaries: pl.DataFrame,
    settings: Study,
    table_cache: TableCache,
    item_summary: pl.DataFrame | None = None,
    chance_summary: pl.DataFrame | None = None,
    item_tokens: pl.DataFrame | None = None,
) -> pl.DataFrame:
    """Runs of layers where one error beats another, with the verdict of each robustness check."""
    extents = build_cluster_table(layer_maps, layer_order_tests)
    checks = [robustness.build_profile_check_table(extents, seed_profiles, settings)]
    if item_summary is not None and chance_summary is not None:
        checks += [
            robustness.build_item_check_table(extents, item_summary, settings),
            robustness.build_chance_check_table(extents, seed_profiles, chance_summary, settings),
        ]
    if item_summary is not None and item_tokens is not None:
        scores = table_cache.scan_table("scores", seed_summaries["Seed"].unique())
        continuations = tokenization.count_continuation_errors(scores, item_tokens)
        checks.append(
            tokenization.build_token_check_table(
                extents, seed_summaries, continuations, item_summary, item_tokens, settings
            )
        )
    return robustness.join_checks(extents, *checks)


@stage_asset(
    Output(
        "tables/layer_replication.csv",
        has_interim_column=True,
        key_figures={"replicated": pl.col("replicated").sum()},
    ),
    checks=Checks(warning=[clusters_replicate]),
)
def layer_replication(clusters: pl.DataFrame, layer_maps: pl.DataFrame) -> pl.DataFrame:
    """Whether each discovery cluster recurs in the validation seeds."""
    return build_replication_table(clusters, layer_maps)


@stage_asset(
    {
        "dose_response": Output(
            "tables/dose_response.csv",
            description="Each discovery cluster's slopes on σ and ρ, and its curve in σ·√ρ.",
            has_interim_column=True,
            key_figures={"median R²": pl.col("r2").median()},
        ),
        "dose_surfaces": Output(
            "tables/dose_surfaces.csv",
            description="Each discovery cluster's mean contrast at each dose, beside both fits.",
            plot=Plot("severity", "mean", ("cohort",)),
        ),
    },
    settings=["bootstraps"],
    group="doses",
)
def dose_fits(
    seed_summaries: pl.DataFrame, clusters: pl.DataFrame, settings: Study
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The paper's stage 2.5, on both cohorts."""
    return build_dose_tables(seed_summaries, clusters, settings.bootstraps)


@stage_asset(
    Output(
        "tables/tfce_volume.parquet",
        plot=Plot("layer", "tfce", ("a", "b"), pl.col("a") == "Semantic"),
    ),
    group="doses",
)
def tfce_volume(seed_summaries: pl.DataFrame) -> pl.DataFrame:
    """Each contrast's TFCE over layer × σ × ρ. For figures only: it is not tested."""
    return maps.build_volume_table(seed_summaries)


@stage_asset(
    Output("tables/sample_responses.csv"),
    is_enabled=lambda settings: settings.has_sweep,
    is_slow=True,
    group="results",
)
def sample_responses(
    clusters: pl.DataFrame, scores: pl.LazyFrame, cohorts: pl.DataFrame
) -> pl.DataFrame:
    """The commonest responses behind each discovery cluster, with the scorer's reasons."""
    return build_sample_table(clusters, scores, cohorts)
