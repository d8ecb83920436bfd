"""The seed summaries that the layer analysis starts from: a sweep's, or imported ones."""

from pathlib import Path

import polars as pl

from prism_assets.pipeline.checks import CheckedTable, Checks
from prism_assets.pipeline.metadata import Plot
from prism_assets.pipeline.stage import Output, stage_asset
from prism_assets.stages.layers.checks import (
    IMPORTED_SUMMARY_CHECKS,
    SWEEP_SUMMARY_CHECKS,
    token_counts_known,
)
from prism_assets.stages.layers.summary_files import read_summaries
from prism_assets.stages.layers.tokens import build_token_table, mark_first_tokens
from prism_assets.stages.sweep.assets import SEED_TABLES
from prism_assets.stages.sweep.checks import RESPONSE_CHECKS
from prism_assets.stages.sweep.tables import SHARE_CORRECT
from prism_resources.config.study import COHORTS, Study
from prism_resources.errors import PrismError
from prism_resources.naming.categories import ERRORS
from prism_resources.resources.study import StudyContext
from prism_resources.resources.table_cache import TableCache

SEED_SUMMARIES = Output(
    "tables/seed_summary.csv",
    key_figures={"seeds": pl.col("Seed").n_unique(), "share correct": SHARE_CORRECT},
    plot=Plot("Layer", tuple(ERRORS)),
)


@stage_asset(
    Output(key_figures={name: (pl.col("cohort") == name).sum() for name in COHORTS}),
    settings=["seeds", "discovery_seeds", "validation_seeds"],
    deps=["seed_summary"],
    checks=RESPONSE_CHECKS,
    is_enabled=lambda settings: settings.has_sweep,
    group="cohorts",
)
def cohorts(study: StudyContext, table_cache: TableCache) -> CheckedTable:
    """The finished seeds, each with its cohort. Until all are in, every result is interim."""
    seeds = study.settings.select_analysable_seeds(table_cache.list_seeds(*SEED_TABLES))
    names = [study.cohorts[seed] for seed in seeds]
    if "discovery" not in names:
        raise PrismError(
            "Too few discovery seeds are finished. Launch the job run_study, or use `prism run`."
        )
    study.check_item_sample(seeds)
    store = study.output_directory.open_responses(study.manifest)
    table = pl.DataFrame({"seed": seeds, "cohort": names}).cast({"seed": pl.Int32})
    return CheckedTable(table, evidence=pl.concat(map(store.list_files, study.cohorts)))


@stage_asset(
    SEED_SUMMARIES,
    deps=["cohorts"],
    checks=SWEEP_SUMMARY_CHECKS,
    is_enabled=lambda settings: settings.has_sweep,
    group="cohorts",
)
def seed_summaries(seed_summary: pl.DataFrame) -> pl.DataFrame:
    """The seeds' counts in one table, in the paper's format."""
    return seed_summary.rename({"seed": "Seed", "cohort": "Cohort"})


@stage_asset(
    {"seed_summaries": SEED_SUMMARIES},
    inputs={"summaries": "One cohort's seed summaries."},
    checks=IMPORTED_SUMMARY_CHECKS,
    is_enabled=lambda settings: bool(settings.summaries),
    group="cohorts",
)
def imported_summaries(settings: Study) -> pl.DataFrame:
    """The files' counts in one table, in the paper's format."""
    return read_summaries([Path(name) for name in settings.summaries or ()])


@stage_asset(
    Output(key_figures={"multi-token items": (pl.col("token_count") > 1).sum()}),
    deps=["cohorts"],
    checks=Checks(warning=[token_counts_known]),
    is_enabled=lambda settings: settings.has_sweep,
    group="cohorts",
)
def item_tokens(scores: pl.LazyFrame, study: StudyContext) -> pl.DataFrame:
    """The tokens of each item's name in the intact answer. Loads no model or tokenizer."""
    return build_token_table(scores, study.select_trials())


@stage_asset(
    Output("tables/responses.parquet"),
    deps=["seed_summaries"],
    is_enabled=lambda settings: settings.has_sweep,
    group="cohorts",
)
def response_table(scores: pl.LazyFrame, item_tokens: pl.DataFrame) -> pl.LazyFrame:
    """The seeds' scored responses, streamed into one Parquet file."""
    return mark_first_tokens(scores, item_tokens)
