"""Stage 3: each replicated cluster's layers lesioned together, against control windows."""

import dagster as dg
import polars as pl

from prism_assets.pipeline.checks import CheckedTable, Checks
from prism_assets.pipeline.figures import figure_asset
from prism_assets.pipeline.metadata import Plot
from prism_assets.pipeline.stage import Output, stage_asset
from prism_assets.plotting.rendering import Figures, format_title
from prism_assets.stages.confirmation import effects, lesions
from prism_assets.stages.confirmation.checks import clusters_tested
from prism_assets.stages.confirmation.plan import list_planned_lesions
from prism_assets.stages.confirmation.windows import build_window_table
from prism_assets.stages.sweep.checks import RESPONSE_CHECKS
from prism_assets.stages.sweep.tables import SHARE_CORRECT
from prism_resources.config.study import Study, parse_window
from prism_resources.errors import PrismError, SettingError
from prism_resources.resources.model import StudyModel
from prism_resources.resources.study import StudyContext
from prism_resources.resources.table_cache import TableCache


def build_partitions(settings: Study) -> dg.PartitionsDefinition:
    return dg.StaticPartitionsDefinition(list(map(str, settings.confirm.planned_seeds)))


@stage_asset(settings=["confirm.clusters", "confirm.windows"])
def confirmation_plan(
    clusters: pl.DataFrame,
    layer_replication: pl.DataFrame,
    model: StudyModel,
    study: StudyContext,
    table_cache: TableCache,
) -> pl.DataFrame:
    """The windows, and their doses from a pilot. It is fixed before any confirmation seed runs."""
    settings = study.settings
    if interim := table_cache.describe_interim():
        raise PrismError(f"{interim} Stage 3 needs final clusters, so finish the study first.")
    if not settings.uses_sigma:
        raise SettingError('lesion: stage 3 matches accuracy through σ, so it needs "noise".')
    windows = build_window_table(
        clusters,
        layer_replication,
        study.manifest.layer_count - settings.width + 1,
        list(map(parse_window, settings.confirm.windows)),
        settings.confirm.clusters,
    )
    return lesions.load_or_create_plan(windows, study, model)


@stage_asset(
    Output(key_figures={"share correct": SHARE_CORRECT}),
    checks=RESPONSE_CHECKS,
    partitions=build_partitions,
)
def confirmation_counts(
    context: dg.AssetExecutionContext,
    confirmation_plan: pl.DataFrame,
    model: StudyModel,
    study: StudyContext,
) -> CheckedTable:
    """One new seed's count of each category under each planned lesion."""
    seed, planned = int(context.partition_key), list_planned_lesions(confirmation_plan)
    model.run_seed(lesions.build_design(planned, study), seed)
    counts = lesions.count_responses(planned, seed, study)
    return CheckedTable(counts, evidence=lesions.list_response_files(planned, seed, study))


@stage_asset(
    Output(
        "tables/confirmation.csv",
        key_figures={"least p": pl.col("p").min(), "any confirmed": pl.col("confirmed").any()},
    ),
    settings=["confirm.seeds"],
    checks=Checks(warning=[clusters_tested]),
)
def confirmation(
    confirmation_plan: pl.DataFrame, confirmation_counts: pl.DataFrame
) -> pl.DataFrame:
    """Each cluster against its controls, at equal dose and at equal accuracy."""
    return effects.build_confirmation_table(confirmation_plan, confirmation_counts)


@stage_asset(
    Output("tables/confirmation_curves.csv", plot=Plot("accuracy", "contrast", ("window",))),
    settings=["confirm.seeds"],
)
def confirmation_curves(
    confirmation_plan: pl.DataFrame, confirmation_counts: pl.DataFrame
) -> pl.DataFrame:
    """Each window's accuracy and contrast at each of its doses."""
    return effects.build_curve_table(confirmation_plan, confirmation_counts)


@figure_asset("confirmation", ["windows"])
def confirmation_figures(
    confirmation: pl.DataFrame, confirmation_curves: pl.DataFrame, table_cache: TableCache
) -> Figures:
    """The contrast against dose and against accuracy, in each cluster and its controls."""
    from prism_assets.stages.confirmation.figures import draw_confirmation

    title = format_title(table_cache)
    return {"windows": lambda: draw_confirmation(confirmation, confirmation_curves, title)}
