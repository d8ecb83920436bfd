"""The model resource: the study's model on CUDA, MPS or the CPU, here or on Dask workers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property

import dagster as dg
from pydantic import Field

from prism_resources.config.study_file import read_study
from prism_resources.errors import PrismError
from prism_resources.model.trial import DEFAULT_LESION, ModelSpec
from prism_resources.naming.battery import Item
from prism_resources.naming.overrides import read_overrides
from prism_resources.resources.study import DEVICES, StudyContext
from prism_resources.storage.records import Baseline
from prism_resources.sweep.baseline import read_study_battery, reuse_baseline, take_baseline
from prism_resources.sweep.encoding import ENCODED_DIRECTORY
from prism_resources.sweep.progress import Progress
from prism_resources.sweep.scheduler import Backlog, Design, SweepScheduler
from prism_resources.sweep.workers import LocalWorkers, select_device, validate_lesion


class StudyModel:
    """Runs a study's missing trials. The model is loaded once per process, and only if needed.

    `report_model` is called with the model's device and dtype as soon as they are known.
    """

    def __init__(
        self,
        study: StudyContext,
        scheduler_address: str | None = None,
        report_model: Callable[[ModelSpec], object] = lambda _: None,
    ) -> None:
        self._study, self._scheduler_address = study, scheduler_address
        self._report_model = report_model
        self._queue: SweepScheduler | None = None
        self.progress = Progress()

    @cached_property
    def workers(self) -> LocalWorkers:
        cache_directory = self._study.output_directory.root / ENCODED_DIRECTORY
        if not self._scheduler_address:
            return LocalWorkers(cache_directory)
        try:
            from prism_resources.sweep.dask_workers import DaskWorkers
        except ModuleNotFoundError as error:
            message = "A scheduler needs Dask. Install it: pip install distributed"
            raise PrismError(message) from error
        return DaskWorkers(self._scheduler_address, cache_directory)

    @cached_property
    def items(self) -> list[Item]:
        """The items kept at baseline."""
        battery = {item.id: item for item in read_study_battery(self._study.settings)}
        return [battery[item_id] for item_id in self._study.manifest.items]

    def ensure_baseline(self) -> Baseline:
        """Read or take the baseline, and validate every setting that could stop the sweep."""
        study, settings = self._study, self._study.settings
        output_directory = study.output_directory
        read_overrides(settings.overrides)
        study.check_item_selection()
        if not study.find_baseline() and (reused := self._find_reusable_baseline()):
            study.save_baseline(reused)
        if not (baseline := study.find_baseline()) or self._has_better_device(baseline):
            earlier = output_directory.list_baseline_manifests(settings.model)
            study.save_baseline(
                take_baseline(settings, earlier, self.workers, self.progress, self._report_model)
            )
            study.check_item_selection()
        manifest = study.manifest
        self._report_model(manifest.model_spec)
        layers = settings.list_layers(manifest.layer_count)
        study.check_item_sample(study.cohorts)
        sweep_directory = output_directory.get_sweep_directory(manifest)
        if manifest.damage != DEFAULT_LESION and not sweep_directory.exists():
            self.workers.call(validate_lesion, manifest.model_spec, manifest.damage, layers)
        output_directory.write_manifest(manifest)
        study.record_cohorts()
        study.record_item_offsets()
        return study.baseline

    def enqueue_seeds(self, design: Design, seeds: Sequence[int]) -> Backlog:
        """Let workers run ahead through `seeds`, in order. Returns what they lack."""
        self._queue = SweepScheduler(self._study.output_directory, design, seeds)
        return self._queue.initial_backlog

    def run_seed(self, design: Design, seed: int) -> None:
        """Compute and save the seed's missing trials."""
        queue = self._queue
        if not queue or seed not in queue.missing_counts:
            queue = SweepScheduler(self._study.output_directory, design, [seed])
        if queue.missing_counts[seed]:
            queue.run_seed(seed, self.workers, self.items, self.progress)

    def close(self) -> None:
        if workers := vars(self).pop("workers", None):
            workers.close()

    def _find_reusable_baseline(self) -> Baseline | None:
        output_directory = self._study.output_directory
        if not (key := output_directory.read_data_locations().get("baseline")):
            return None
        previous = StudyContext(read_study(output_directory.find_study_file()), output_directory)
        previous.baseline_key = key
        baseline = previous.find_baseline()
        return baseline and reuse_baseline(baseline, previous.settings, self._study.settings)

    def _has_better_device(self, baseline: Baseline) -> bool:
        """Whether a sweep with no responses yet can move, as from a login node to a GPU node."""
        if self._study.settings.device != "auto" or self._study.has_responses(baseline):
            return False
        better_devices = DEVICES[: DEVICES.index(baseline.manifest.device)]
        return self.workers.call(select_device) in better_devices


class ModelResource(dg.ConfigurableResource[StudyModel]):
    """The study's model on CUDA, MPS or the CPU. It is loaded only if a cell is missing."""

    study: dg.ResourceDependency[StudyContext]
    scheduler: str | None = Field(
        None, description="The address of a Dask scheduler whose workers run the model."
    )

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[StudyModel]:
        with closing(StudyModel(self.study, self.scheduler)) as model:
            yield model
