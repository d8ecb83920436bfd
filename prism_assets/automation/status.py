"""Making Dagster's record of materializations agree with the files in the output directory."""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import dagster as dg

from prism_assets.pipeline.graph import AssetGraph
from prism_resources.errors import PrismError
from prism_resources.resources.runs import ACTIVE_STATUSES
from prism_resources.resources.study import StudyContext
from prism_resources.resources.table_cache import TableCache
from prism_resources.sweep.scheduler import count_missing_trials

PARTITION_TAG = "dagster/partition"
MAX_REPORTED_EVENTS = 500  # in one call, since a sensor tick times out after a minute
Partition = str | None  # None for an asset with no partitions


def list_finished_seeds(table_cache: TableCache, *names: str) -> set[int]:
    """Return the seeds whose tables `names` are current. `responses` also needs saved trials."""
    seeds = table_cache.list_seeds(*names)
    if "responses" not in names:
        return seeds
    planned = seeds & table_cache.study.cohorts.keys()
    return {seed for seed in planned if _has_saved_trials(table_cache, seed)}


def sync_materializations(instance: dg.DagsterInstance, graph: AssetGraph) -> int:
    """Wipe the materializations of outdated tables, and report those that current tables lack.

    Returns the number of events reported. A run in progress writes a table before its event, so
    its partition is left alone.
    """
    active_runs = instance.get_runs(dg.RunsFilter(statuses=ACTIVE_STATUSES))
    active_partitions = {run.tags.get(PARTITION_TAG) for run in active_runs}
    if None in active_partitions:
        return 0
    materialized = _list_materialized(instance, graph.specs)
    events = (
        event
        for spec in graph.specs
        if materialized[spec.key] != set(_list_current(graph.table_cache, spec))
        for event in _sync_asset(instance, graph, spec, active_partitions)
    )
    event_count = 0
    for event in islice(events, MAX_REPORTED_EVENTS):
        instance.report_runless_asset_event(event)
        event_count += 1
    return event_count


def _sync_asset(
    instance: dg.DagsterInstance,
    graph: AssetGraph,
    spec: dg.AssetSpec,
    active_partitions: set[Partition],
) -> Iterator[dg.AssetMaterialization]:
    """Dagster cannot wipe one partition, so the current ones are reported again after a wipe."""
    materialized = _list_materialized(instance, [spec])[spec.key]
    current = _list_current(graph.table_cache, spec)  # second, since a run writes its file first
    if materialized.difference(current):
        instance.wipe_assets([spec.key])
        materialized = set()
    for partition in current:
        if partition not in materialized and partition not in active_partitions:
            yield dg.AssetMaterialization(
                spec.key,
                "Found in the output directory.",
                {} if partition else _read_metadata(graph, spec.key.to_user_string()),
                partition,
            )


def _list_current(table_cache: TableCache, spec: dg.AssetSpec) -> list[Partition]:
    name = spec.key.to_user_string()
    if not spec.partitions_def:
        return [None] * table_cache.is_published(name)
    seeds = list_finished_seeds(table_cache, name)
    return [key for key in spec.partitions_def.get_partition_keys() if int(key) in seeds]


def _list_materialized(
    instance: dg.DagsterInstance, specs: Sequence[dg.AssetSpec]
) -> dict[dg.AssetKey, set[Partition]]:
    """Return the partitions that the UI shows as materialized, and not as failed or running.

    A failure is not wiped, since that would delete the result of the check that caused it. The
    records are read in one query, since each query opens several connections.
    """
    records = instance.get_asset_records([spec.key for spec in specs])
    entries = {record.asset_entry.asset_key: record.asset_entry for record in records}
    get_run = cache(instance.get_run_by_id)

    def list_partitions(spec: dg.AssetSpec) -> set[Partition]:
        if not (entry := entries.get(spec.key)) or not (event := entry.last_materialization):
            return set()
        if partitions := spec.partitions_def:
            keys = partitions.get_partition_keys()
            statuses = instance.get_status_by_partition(spec.key, keys, partitions) or {}
            return {key for key, s in statuses.items() if s and s.name == "MATERIALIZED"}
        last_run = get_run(entry.last_run_id or event.run_id)
        has_failed_since = last_run and last_run.is_failure and last_run.run_id != event.run_id
        return set() if has_failed_since else {None}

    return {spec.key: list_partitions(spec) for spec in specs}


def _read_metadata(graph: AssetGraph, name: str) -> dict[str, Any]:
    try:
        return graph.outputs[name].build_metadata(graph.table_cache.scan_table(name).collect())
    except PrismError:  # damaged, or invalidated by a run that has just started
        return {}


def _has_saved_trials(table_cache: TableCache, seed: int) -> bool:
    """The response files are read only if their directory changed after they were listed."""
    study = table_cache.study
    try:
        store = study.output_directory.open_responses(study.manifest)
        changed_at = store.get_seed_directory(seed).stat().st_mtime_ns
        listed_at = table_cache.get_path("responses", seed).stat().st_mtime_ns
        return changed_at <= listed_at or not _count_missing_trials(study, seed, changed_at)
    except FileNotFoundError, PrismError:
        return False


@lru_cache(maxsize=20_000)
def _count_missing_trials(study: StudyContext, seed: int, _changed_at: int) -> int:
    return count_missing_trials(study.output_directory, study.get_design, seed)
