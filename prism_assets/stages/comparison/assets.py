"""The assets of a comparison, from the studies' directories to its clusters."""

import polars as pl

from prism_assets.pipeline.metadata import Plot, Spans
from prism_assets.pipeline.stage import Output, stage_asset
from prism_assets.stages.comparison import tables
from prism_assets.stages.comparison.pairs import build_pair_tables
from prism_assets.stages.comparison.studies import open_compared_study
from prism_resources.config.study import Study


@stage_asset(
    {
        "compared_studies": Output(
            "tables/compared_studies.csv", description="Each study's model, prompt and design."
        ),
        "comparison_pairs": Output(
            "tables/comparison_pairs.csv",
            description="The items, doses and depths by which each pair of studies is compared.",
        ),
        "comparison_summaries": Output(
            description="Both studies' counts in each cell, on the items in common, for each pair."
        ),
    },
    inputs={"compare": "A study's output directory, which is only read."},
    extra_version=lambda study: list(study.settings.compared_directories),
)
def comparison_inputs(settings: Study) -> tuple[pl.DataFrame, ...]:
    """The studies' settings and seed summaries. Loads no model."""
    studies = [open_compared_study(*entry) for entry in settings.compared_directories.items()]
    rows = [pl.DataFrame({"study": study.name} | study.list_properties()) for study in studies]
    return pl.concat(rows, how="diagonal_relaxed"), *build_pair_tables(studies)


@stage_asset(
    Output(
        "tables/comparison_profiles.csv",
        has_interim_column=True,
        plot=Plot("depth", "mean", ("study",), pl.col("measure") == "Correct"),
    ),
    deps=["compared_studies"],
)
def comparison_profiles(comparison_summaries: pl.DataFrame) -> pl.DataFrame:
    """Each study's mean of each response and contrast by layer, with its 95% interval."""
    return tables.build_profile_table(comparison_summaries)


@stage_asset(
    Output(
        "tables/comparison_maps.csv",
        has_interim_column=True,
        key_figures={"least p": pl.col("p").min()},
    ),
    settings=["confirmatory", "permutations"],
    deps=["compared_studies"],
)
def comparison_maps(comparison_summaries: pl.DataFrame, settings: Study) -> pl.DataFrame:
    """The studies' difference in each contrast: in each cohort, and at equal accuracy."""
    mask = settings.get_confirmatory_mask()
    return tables.build_map_table(comparison_summaries, mask, settings.permutations)


@stage_asset(
    Output(
        "tables/comparison_clusters.csv",
        has_interim_column=True,
        key_figures={
            "replicated": pl.col("replicated").sum(),
            "at equal accuracy": pl.col("at_equal_accuracy").sum(),
        },
        plot=Spans(pl.format("{} > {}", "favoured", "other"), "favoured", pl.col("confirmatory")),
    )
)
def comparison_clusters(comparison_maps: pl.DataFrame) -> pl.DataFrame:
    """Runs of layers where a contrast differs between two studies, with their verdicts."""
    return tables.build_cluster_table(comparison_maps)
