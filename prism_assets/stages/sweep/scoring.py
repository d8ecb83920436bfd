"""Each seed's scores, and their summaries."""

import gc

import dagster as dg
import polars as pl

from prism_assets.pipeline.metadata import Plot
from prism_assets.pipeline.partitions import build_seed_partitions
from prism_assets.pipeline.stage import Output, stage_asset
from prism_assets.stages.sweep import tables
from prism_resources.config.study import ITEM_KEYS
from prism_resources.naming.categories import ERRORS
from prism_resources.naming.chance import compute_chance_shares
from prism_resources.resources.study import StudyContext
from prism_resources.resources.table_cache import TableCache

MIN_TRIALS_FOR_COLLECTION = 100_000  # in a seed; smaller tables do not repay a full collection


@stage_asset(
    Output(
        key_figures={
            "share correct": (pl.col("category") == "Correct").mean(),
            "non-finite trials": pl.col("finite").not_().sum(),
        }
    ),
    inputs={"overrides": "Your own categories."},
    settings=ITEM_KEYS,
    deps=["responses"],
    partitions=build_seed_partitions,
    group="scoring",
)
def scores(
    context: dg.AssetExecutionContext, study: StudyContext, table_cache: TableCache
) -> pl.DataFrame:
    """One seed's responses, each with its category and the reason. Loads no model."""
    seed = int(context.partition_key)
    table_cache.scan_table("responses", [seed])  # raises unless the seed passed its checks
    (trials,) = study.get_design(seed)
    if trials.trial_count >= MIN_TRIALS_FOR_COLLECTION:
        gc.collect()  # earlier runs in this process hold their tables in reference cycles
    saved = study.output_directory.open_responses(trials.manifest).read(seed, trials)
    return tables.score_responses(tables.select_items(saved, study), study)


@stage_asset(
    {
        "seed_summary": Output(
            description="One seed's count of each category in each cell.",
            key_figures={"share correct": tables.SHARE_CORRECT},
            plot=Plot("Layer", tuple(ERRORS)),
        ),
        "item_summary": Output(
            description="One seed's share of each kind of response to each item, by layer."
        ),
        "chance_summary": Output(
            description="One seed's shares by layer, with its errors scored against other targets."
        ),
    },
    partitions=build_seed_partitions,
    group="scoring",
)
def summaries(
    context: dg.AssetExecutionContext, scores: pl.DataFrame, study: StudyContext
) -> tuple[pl.DataFrame, ...]:
    """One seed's scores, aggregated for the layer analysis and its robustness checks."""
    names = [(trial.target, *trial.alternatives) for trial in study.select_trials()]
    target_count = len({target for target, *_ in names})
    return (
        tables.add_empty_cells(tables.count_categories(scores), int(context.partition_key), study),
        tables.compute_item_shares(scores),
        tables.compute_chance_profile(scores, compute_chance_shares(scores, names), target_count),
    )
