"""The intact model's baseline, then each seed's lesioned responses."""

import dagster as dg
import polars as pl

from prism_assets.pipeline.checks import Checks
from prism_assets.pipeline.partitions import build_seed_partitions
from prism_assets.pipeline.stage import Output, stage_asset
from prism_assets.stages.sweep.checks import RESPONSE_CHECKS, baseline_accuracy
from prism_resources.model.trial import FORMAT_KEYS
from prism_resources.resources.model import StudyModel
from prism_resources.resources.study import StudyContext
from prism_resources.resources.table_cache import TableCache

SEED_TABLES = ("responses", "scores", "seed_summary", "item_summary", "chance_summary")


@stage_asset(
    Output("tables/baseline.csv", key_figures={"items kept": pl.col("kept").sum()}),
    inputs={
        "model": "The intact model.",
        "battery": "The pictures or sentences, with their targets.",
    },
    settings=["revision", "device", "dtype", "prompt", *FORMAT_KEYS, "max_items"],
    checks=Checks(warning=[baseline_accuracy]),
    group="naming",
)
def baseline(
    context: dg.AssetExecutionContext, model: StudyModel, study: StudyContext
) -> pl.DataFrame:
    """The intact model names the items. Only those that it names correctly are kept."""
    record = model.ensure_baseline()
    model_spec = record.manifest.model_spec._asdict()
    context.add_asset_metadata({"fingerprint": study.manifest.fingerprint} | model_spec)
    trials = pl.DataFrame([t.model_dump(exclude={"alternatives", "tokens"}) for t in record.trials])
    is_kept = pl.col("item").is_in(record.manifest.items)
    return trials.drop(pl.selectors.by_dtype(pl.Null)).with_columns(kept=is_kept)


@stage_asset(
    Output(key_figures={"trials": pl.col("trials").sum()}),
    settings=["lesion", "matrices", "width", "layers", "sigma", "rho", "shares", "items_per_cell"],
    deps=["baseline"],
    checks=RESPONSE_CHECKS,
    partitions=build_seed_partitions,
    group="naming",
)
def responses(
    context: dg.AssetExecutionContext, model: StudyModel, study: StudyContext
) -> pl.DataFrame:
    """The items, named under each of one seed's lesions. Its table lists the saved files."""
    seed = int(context.partition_key)
    model.ensure_baseline()
    store = study.output_directory.open_responses(study.manifest)
    store.set_provisional(False)
    model.run_seed(study.get_design, seed)
    return store.list_files(seed).with_columns(checksum=pl.Series(store.hash_files(seed)))


def list_changed_seeds(table_cache: TableCache) -> set[int]:
    """Return the seeds with a file that has changed or gone since `responses` listed it."""
    study = table_cache.study
    store = study.output_directory.open_responses(study.manifest)
    return {
        seed
        for seed in table_cache.list_seeds("responses")
        if set(table_cache.scan_table("responses", [seed]).collect()["checksum"]).difference(
            store.hash_files(seed)
        )
    }
