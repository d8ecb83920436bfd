"""A study as Dagster definitions. Loading them imports no torch."""

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path

import dagster as dg

from prism_assets.automation.seeds import build_backfill_hook, build_schedule
from prism_assets.automation.sensors import build_sensors
from prism_assets.pipeline.graph import AssetGraph, collect_results
from prism_assets.pipeline.io_manager import TableIOManager
from prism_assets.pipeline.markdown import describe_study
from prism_assets.pipeline.stage import Stage
from prism_assets.report.stage import build_report_stage
from prism_resources.config.study import Study
from prism_resources.config.study_file import read_study
from prism_resources.errors import PrismError
from prism_resources.resources.model import ModelResource
from prism_resources.resources.study import StudyContext
from prism_resources.resources.study_resource import StudyResource
from prism_resources.resources.table_cache import TableCacheResource
from prism_resources.storage.output_directory import OutputDirectory, ResultSpec

# Each module defines STAGE. The report follows this order.
STAGE_MODULES = [
    "prism_assets.stages.sweep.stage",
    "prism_assets.stages.layers.stage",
    "prism_assets.stages.explorer.stage",
    "prism_assets.stages.items.stage",
    "prism_assets.stages.audit.stage",
    "prism_assets.stages.confirmation.stage",
    "prism_assets.stages.cortex.stage",
    "prism_assets.stages.blum.stage",
    "prism_assets.stages.severity.stage",
    "prism_assets.stages.comparison.stage",
]


def load_stages(settings: Study | None = None) -> list[Stage]:
    """Return every stage. The last one reports on those that `settings` enables, or on all."""
    stages = [import_module(module).STAGE for module in STAGE_MODULES]
    reported = [stage for stage in stages if settings is None or stage.is_enabled(settings)]
    return [*stages, build_report_stage(reported)]


def list_run_results(settings: Study) -> dict[str, ResultSpec]:
    """Return the results that `prism run` writes, by asset name."""
    stages = [stage for stage in load_stages() if not stage.is_on_request]
    return collect_results(stages, settings)


def check_output_paths(settings: Study, output_directory: OutputDirectory) -> None:
    output_directory.check_paths(settings, list_run_results(settings).values())


def build_graph(
    settings: Study, output_directory: OutputDirectory, study_file: Path | None = None
) -> AssetGraph:
    return AssetGraph(load_stages(settings), StudyContext(settings, output_directory, study_file))


def prepare_output_directory(settings: Study, output_directory: OutputDirectory) -> set[Path]:
    """Check the output paths, and archive the results that no longer follow from their inputs.

    Returns the directories that received results.
    """
    check_output_paths(settings, output_directory)
    output_directory.ledger.create()
    try:
        previous = build_graph(read_study(output_directory.get_study_file()), output_directory)
    except PrismError:  # there is no previous study, or its inputs can no longer be read
        return output_directory.archive_results(collect_results(load_stages()).values(), {})
    if previous.study.settings.to_toml() != settings.to_toml():
        output_directory.mark_superseded()
    return previous.table_cache.archive_outdated_results()


def build_definitions(
    graph: AssetGraph,
    scheduler: str | None = None,
    needs_reload: Callable[[], bool] = lambda: False,
) -> dg.Definitions:
    """`scheduler` is the address of the Dask scheduler that runs the model, if any."""
    study, table_cache = graph.study, graph.table_cache
    stages = [stage for stage in load_stages() if stage.is_enabled(study.settings)]
    jobs = [
        dg.define_asset_job(
            "run_study",
            graph.seed_independent_names,
            description=describe_study(study),
            hooks={build_backfill_hook(table_cache)},
        ),
        dg.define_asset_job(
            "analyze",
            graph.analysis_names,
            description="Every result but stage 3 and the audit, from the finished seeds.",
        ),
    ]
    study_resource = StudyResource(
        study=study,
        prepare=partial(prepare_output_directory, study.settings, study.output_directory),
    )
    cache_resource = TableCacheResource(study=study_resource, table_cache=table_cache)
    return dg.Definitions(
        assets=[*graph.sources, *graph.assets],
        jobs=[*jobs, *(job for stage in stages for job in stage.jobs)],
        schedules=[build_schedule(table_cache)] if study.settings.has_sweep else [],
        sensors=build_sensors(graph, needs_reload),
        resources={
            "study": study_resource,
            "model": ModelResource(study=study_resource, scheduler=scheduler),
            "table_cache": cache_resource,
            "io_manager": TableIOManager(table_cache=cache_resource, outputs=graph.outputs),
        },
        executor=dg.in_process_executor,
    )


@dg.definitions
def defs() -> dg.Definitions:
    """The study in PRISM_STUDY, or else the one in PRISM_OUT, or else the quick start."""
    try:
        study = _read_configured_study()
        graph = AssetGraph(load_stages(study.settings), study)
    except PrismError as error:
        raise dg.DagsterInvalidDefinitionError(str(error)) from None
    return build_definitions(
        graph, os.environ.get("PRISM_SCHEDULER"), partial(_has_study_changed, study)
    )


def _read_configured_study() -> StudyContext:
    output_directory = OutputDirectory.resolve()
    path = Path(name) if (name := os.environ.get("PRISM_STUDY")) else None
    settings = read_study(path or output_directory.find_study_file())
    return StudyContext(settings, output_directory, path)


def _has_study_changed(loaded: StudyContext) -> bool:
    try:
        study = _read_configured_study()
        return (study.version, study.find_baseline()) != (loaded.version, loaded.find_baseline())
    except PrismError:
        return True
