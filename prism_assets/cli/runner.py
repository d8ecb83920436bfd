"""A whole study in one process, as the same Dagster jobs that the UI launches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from uuid import uuid4

import dagster as dg

from prism_assets.cli.interrupts import is_interrupted
from prism_assets.cli.last_run import save_last_run
from prism_assets.definitions import (
    STAGE_MODULES,
    build_definitions,
    build_graph,
    check_output_paths,
    load_stages,
    prepare_output_directory,
)
from prism_assets.deployment.instance import get_instance_home, open_instance
from prism_assets.pipeline.code_version import PACKAGES, compute_package_version, list_source_files
from prism_assets.pipeline.graph import AssetGraph, collect_results
from prism_assets.plotting.formatting import join_with_and
from prism_assets.stages.audit.assets import is_audit_outdated
from prism_assets.stages.confirmation import stage as confirmation_stage
from prism_assets.stages.confirmation.lesions import build_design
from prism_assets.stages.confirmation.plan import list_planned_lesions
from prism_assets.stages.sweep.assets import SEED_TABLES, list_changed_seeds
from prism_resources.config.study import Study
from prism_resources.model.trial import ModelSpec
from prism_resources.resources.model import StudyModel
from prism_resources.resources.runs import get_process_tag
from prism_resources.storage.output_directory import DATA_KINDS, OutputDirectory
from prism_resources.sweep.scheduler import count_missing_trials

QUIET_RUN_CONFIG = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}

Log = Callable[[str], None]


class JobRunner:
    """Runs a study's jobs in this process. They share one model, so workers can run ahead."""

    def __init__(
        self, graph: AssetGraph, instance: dg.DagsterInstance, log: Log, scheduler: str | None
    ) -> None:
        self.study, self.table_cache = graph.study, graph.table_cache
        self.definitions, self.instance, self._log = build_definitions(graph), instance, log
        self.model = StudyModel(self.study, scheduler, cache(lambda m: log(_describe_model(m))))
        self._warnings: dict[str, str] = {}  # by check name

    def run_job(self, job_name: str, seed: int | None = None) -> None:
        if is_interrupted():  # its exception was discarded
            raise KeyboardInterrupt
        run_id = str(uuid4())
        result = self.definitions.resolve_job_def(job_name).execute_in_process(
            QUIET_RUN_CONFIG,
            self.instance,
            None if seed is None else str(seed),
            run_id=run_id,
            tags=get_process_tag(self.instance, run_id),
            resources={"model": self.model},
        )
        for check in result.get_asset_check_evaluations():
            if not check.passed and (name := check.check_name) not in self._warnings:
                self._warnings[name] = f"Warning from the check {name}: {check.description}"
                self._log(self._warnings[name])

    def take_baseline(self) -> None:
        previous = self.study.output_directory.get_current_manifest()
        self.run_job("take_baseline")
        if previous and (differences := self.study.manifest.list_differences(previous)):
            self._log(f"The {join_with_and(differences)} changed, so this is another sweep.")

    def run_seeds(self, seeds: Sequence[int]) -> None:
        backlog = self.model.enqueue_seeds(self.study.get_design, seeds)
        self._log(self._describe_cells(backlog.cell_count, len(seeds)))
        for seed in list_changed_seeds(self.table_cache):
            self.table_cache.invalidate("responses", seed)
        self._run_partitions("run_seed", backlog.trial_counts, SEED_TABLES)

    def run_study(
        self, seed_count: int | None = None, source: OutputDirectory | None = None
    ) -> None:
        """Run the first `seed_count` seeds, and analyse. `source` is where --from copied from."""
        settings = self.study.settings
        if settings.has_sweep:
            self.take_baseline()
        if source and (reason := self._explain_unused_responses(source)):
            self._log(f"Warning: the responses copied from {source.root} are not used: {reason}")
        if settings.has_sweep:
            if settings.patients:  # an invalid file is reported before the sweep
                self.run_job("read_patients")
            self.run_seeds(list(self.study.cohorts)[:seed_count])
        self.run_job("analyze")
        if is_audit_outdated(self.table_cache):
            self.run_job("judge_audit")
        self._record_run(seed_count)

    def run_confirmation(self) -> None:
        """Run stage 3, on a study whose analysis is final."""
        study = self.study
        results = collect_results([confirmation_stage.STAGE])
        study.output_directory.check_paths(study.settings, results.values())
        self.table_cache.scan_table("layer_replication")  # raises unless the analysis is current
        self.run_job("plan_confirmation")
        lesions = list_planned_lesions(self.table_cache.scan_table("confirmation_plan").collect())
        seeds = study.settings.confirm.planned_seeds
        backlog = self.model.enqueue_seeds(build_design(lesions, study), seeds)
        planned_count = len(lesions) * len(seeds)
        self._log(f"Stage 3: {backlog.cell_count:,} of {planned_count:,} cells to run.")
        self._run_partitions("confirm", backlog.trial_counts, ["confirmation_counts"])
        self.run_job("judge_confirmation")

    def _describe_cells(self, missing_count: int, seed_count: int) -> str:
        return f"{missing_count:,} of {seed_count * self.study.cells_per_seed:,} cells to compute."

    def _record_run(self, seed_count: int | None) -> None:
        study, messages = self.study, []
        if study.settings.has_sweep:
            messages.append(_describe_model(study.manifest.model_spec))
            messages.append(self._describe_cells(0, len(list(study.cohorts)[:seed_count])))
        results = collect_results(load_stages()).values()
        paths = [path for result in results for path in result.list_files(Path())]
        for module in STAGE_MODULES:
            if module.partition(".")[0] not in PACKAGES:
                paths += list_source_files(module)
        save_last_run(
            study, seed_count, list(map(str, paths)), [*messages, *self._warnings.values()]
        )

    def _explain_unused_responses(self, source: OutputDirectory) -> str | None:
        """Return why no response in `source` belongs to this study, or None if some do."""
        study = self.study
        if not study.settings.has_sweep:
            return "this study has no sweep."
        if not source.open_responses(study.manifest).is_empty():
            missing = (
                count_missing_trials(source, study.get_design, seed) for seed in study.cohorts
            )
            if any(count < study.trials_per_seed for count in missing):
                return None
            return "they are of other seeds, layers, sigma or rho. Every cell will be computed."
        differences = map(study.manifest.list_differences, source.list_sweeps())
        if not (closest := min(differences, key=len, default=None)):
            return "there are none for this sweep. Every cell will be computed."
        return (
            f"this study differs from theirs in its {join_with_and(closest)}. A new sweep starts. "
            "To use them, run with --from and no study file."
        )

    def _run_partitions(
        self, job_name: str, missing_counts: dict[int, int], table_names: Sequence[str]
    ) -> None:
        """Run the job for each seed that lacks a trial or a table, or is missing in the UI."""
        cached_seeds = self.table_cache.list_seeds(*table_names)
        materialized = self.instance.get_materialized_partitions(dg.AssetKey(table_names[-1]))
        trial_count = sum(missing_counts.values())
        with self.model.progress.track_task("Sweep", trial_count, "trials"):
            for seed, missing_count in missing_counts.items():
                if missing_count or seed not in cached_seeds or str(seed) not in materialized:
                    self.run_job(job_name, seed)


def _describe_model(model_spec: ModelSpec) -> str:
    return f"Model: {model_spec.model} on {model_spec.device}, in {model_spec.dtype}."


@contextmanager
def open_runner(
    settings: Study,
    output_directory: OutputDirectory,
    log: Log,
    scheduler: str | None = None,
    source: OutputDirectory | None = None,
    study_file: Path | None = None,
) -> Iterator[JobRunner]:
    """Lock `output_directory` until the block exits, after copying the sweeps of `source` in."""
    check_output_paths(settings, output_directory)
    get_instance_home(output_directory)  # raises on a foreign instance
    compute_package_version()  # now, since the source may be edited during a long run
    with output_directory.lock_or_raise(), open_instance(output_directory) as instance:
        if source:
            output_directory.copy_sweeps(source)
        for archive in sorted(prepare_output_directory(settings, output_directory)):
            log(f"Results that are out of date have moved to {archive}")
        previous_locations = output_directory.read_data_locations()
        graph = build_graph(settings, output_directory, study_file)
        runner = JobRunner(graph, instance, log, scheduler)
        with closing(runner.model):
            yield runner
        locations = output_directory.read_data_locations()
        for kind in DATA_KINDS:
            if (location := previous_locations.get(kind)) and location != locations.get(kind):
                log(f"The earlier results are kept in {output_directory.root / location}")
