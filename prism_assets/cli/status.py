"""`prism status`. It reads files only: it loads no model, waits for no lock and writes nothing."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from prism_assets.cli.options import out_option, study_argument
from prism_assets.cli.session import convert_errors
from prism_assets.plotting.formatting import format_count, format_truncated_list
from prism_resources.config.study import COHORTS
from prism_resources.config.study_file import read_study
from prism_resources.storage.output_directory import LOCK_FILE, OutputDirectory

if TYPE_CHECKING:
    from prism_resources.resources.study import StudyContext
    from prism_resources.resources.table_cache import TableCache


@click.command("status")
@study_argument
@out_option
def command(study_file: Path | None, output_directory: OutputDirectory) -> None:
    """Show how far the study in the output directory has come."""
    from prism_assets.definitions import build_graph
    from prism_assets.stages.sweep.assets import SEED_TABLES

    with convert_errors(study_file or output_directory.find_study_file()):
        settings = read_study(study_file or output_directory.get_study_file())
        graph = build_graph(settings, output_directory)
        click.echo(f"{output_directory.root}: {_describe_lock(output_directory)}")
        scored_seeds: set[int] = set()
        if graph.study.find_baseline():
            scored_seeds = graph.table_cache.list_seeds(*SEED_TABLES) & graph.study.cohorts.keys()
            click.echo("\n".join(_describe_sweep(graph.study, scored_seeds)))
        elif settings.has_sweep:
            click.echo("Baseline: not taken yet with these files and settings.")
        click.echo(f"Results:  {_describe_results(graph.table_cache, scored_seeds)}")


def _describe_lock(output_directory: OutputDirectory) -> str:
    from prism_resources.resources.runs import is_locked

    try:
        has_lock_file = (output_directory.root / LOCK_FILE).exists()
        is_running = has_lock_file and is_locked(output_directory.get_lock())
    except OSError:
        return "read-only, so whether a run is working here is unknown."
    return f"{'a' if is_running else 'no'} run is working here."


def _describe_sweep(study: StudyContext, scored_seeds: set[int]) -> Iterator[str]:
    from prism_resources.sweep.scheduler import count_missing_trials

    manifest, cohorts = study.manifest, study.cohorts
    missing_counts = {
        seed: count_missing_trials(study.output_directory, study.get_design, seed)
        for seed in cohorts
    }
    finished = {seed for seed in scored_seeds if not missing_counts[seed]}
    by_cohort = ", ".join(f"{sum(cohorts[s] == c for s in finished)} {c}" for c in COHORTS)
    yield f"Sweep:    {manifest.fingerprint}, {manifest.model} on {manifest.device}"
    yield f"Seeds:    {len(finished):,} of {len(cohorts):,} finished ({by_cohort})."
    trials_per_seed = study.trials_per_seed
    started = [s for s in cohorts if missing_counts[s] < trials_per_seed and s not in finished]
    if started:
        yield f"Begun:    {format_truncated_list('seed', started)}."
    planned_trials = trials_per_seed * len(cohorts)
    saved_trials = planned_trials - sum(missing_counts.values())
    percent = 100 * saved_trials // planned_trials
    yield f"Trials:   {saved_trials:,} of {planned_trials:,} saved ({percent}%)."


def _describe_results(table_cache: TableCache, scored_seeds: set[int]) -> str:
    from prism_assets.definitions import list_run_results

    settings, output_directory = table_cache.study.settings, table_cache.study.output_directory
    results = list_run_results(settings)
    are_current = list(map(table_cache.is_current, results))
    files = [output_directory.root / spec.path for spec in results.values() if not spec.file_names]
    if not any(are_current):
        return "none that are current. `prism run` makes them."
    if not all(are_current) or output_directory.ledger.select_owned(files) != files:
        return "incomplete, edited or out of date. `prism run` makes them."
    if output_directory.is_superseded():
        return "of an earlier study. The last run, with other settings, is unfinished."
    cohorts = table_cache.read_if_current("cohorts")
    if cohorts is not None and len(cohorts) < len(settings.select_analysable_seeds(scored_seeds)):
        return f"from {format_count(len(cohorts), 'seed')}. `prism run` adds the rest."
    return table_cache.describe_interim() or "final."
