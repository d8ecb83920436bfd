"""`prism plan`: a study's cost, from a timed sample of its own cells, and its dose pilot."""

import time
from collections.abc import Iterator, Sequence
from io import BytesIO
from math import ceil
from random import Random

import numpy as np
import polars as pl

from prism_assets.plotting.formatting import format_count, format_duration
from prism_assets.stages.sweep.tables import score_responses
from prism_assets.stats.dose import compute_severity
from prism_assets.stats.pilot import DoseRange, find_dose_range
from prism_resources.config.study import FIRST_PILOT_SEED
from prism_resources.model.trial import BATCH_TRIALS, DEFAULT_LESION, INTACT, Cell
from prism_resources.resources.model import StudyModel
from prism_resources.resources.study import StudyContext
from prism_resources.storage.trial_set import TrialSet
from prism_resources.sweep.encoding import ENCODED_DIRECTORY
from prism_resources.sweep.scheduler import count_missing_trials, find_missing_trials
from prism_resources.sweep.workers import WorkBatch, measure_peak_memory

SAMPLE_TRIAL_COUNT = 2 * BATCH_TRIALS
MIN_SAMPLE_CELLS = 6
PILOT_LAYER_COUNT = PILOT_ITEM_COUNT = 8
# Dagster's overhead per seed, and the cost of the analysis and report: see docs/performance.md.
SECONDS_PER_SEED, BYTES_PER_SEED = 1.0, 400_000
ANALYSIS_SECONDS, ANALYSIS_BYTES = 20.0, 20_000_000


class Planner:
    """Estimates the cost of `study`, or of another design in its sweep, by running some of it.

    The baseline and those trials are saved, and `prism run` reuses them.
    """

    def __init__(self, study: StudyContext, model: StudyModel) -> None:
        self.study, self._model = study, model
        model.ensure_baseline()
        self._store = study.output_directory.open_responses(study.manifest)
        self._rates: dict[int, float] = {}  # trials per second, by items per cell
        self._load_seconds: float | None = None

    def describe_cost(self) -> Iterator[str]:
        """Yield lines with the trial count and the estimated time, memory and disk space."""
        study, manifest = self.study, self.study.manifest
        layer_count = len(study.settings.list_layers(manifest.layer_count))
        sizes = {
            "seed": len(study.cohorts),
            "layer": layer_count,
            "dose": study.cells_per_seed // layer_count,
            "item": study.items_per_cell,
        }
        trial_count = len(study.cohorts) * study.trials_per_seed
        factors = " × ".join(format_count(size, noun) for noun, size in sizes.items())
        yield f"{manifest.model} ({manifest.device}, {manifest.dtype})"
        yield f"Trials: {trial_count:,} = {factors}."
        yield f"Time:   {self.describe_time(study)}"
        if self._rates:
            memory = self._model.workers.call(measure_peak_memory)
            peaks = (f"{size / 1e9:.1f} GB {kind}" for kind, size in memory.items())
            yield f"Memory: {' and '.join(peaks)}."
        disk_bytes = self._estimate_disk_bytes(trial_count, layer_count)
        yield f"Disk:   about {disk_bytes / 1e9:,.2f} GB, apart from the model's weights."

    def describe_time(self, design: StudyContext) -> str:
        """Return the time that `design` still needs, at the rate of cells with its item count."""
        missing_counts = _count_missing_trials(design)
        if any(missing_counts.values()) and design.items_per_cell not in self._rates:
            self._rates[design.items_per_cell] = self._measure_rate(design, missing_counts)
            missing_counts = _count_missing_trials(design)
        seconds = ANALYSIS_SECONDS + SECONDS_PER_SEED * len(design.cohorts)
        if not (missing_count := sum(missing_counts.values())):
            return f"{format_duration(seconds)} for the analysis. Every trial is saved."
        rate = self._rates[design.items_per_cell]
        duration = format_duration(seconds + self._load_model() + missing_count / rate)
        trials = format_count(missing_count, "trial")
        return f"{duration} on one device, at {rate:,.1f} trials/s, for the {trials} not yet saved."

    def describe_pilot(self) -> Iterator[str]:
        study, settings = self.study, self.study.settings
        if not settings.uses_sigma:
            yield "Pilot:  not run, because this kind of lesion has no σ."
            return
        layers = _select_evenly(settings.list_layers(study.manifest.layer_count), PILOT_LAYER_COUNT)
        rho, items = settings.rho[-1], self._model.items[:PILOT_ITEM_COUNT]

        def measure_accuracy(sigma: float) -> float:
            cells = [Cell(*entry, sigma, rho) for entry in enumerate(layers, FIRST_PILOT_SEED)]
            (result,) = self._model.workers.run_batches([WorkBatch(study.manifest, cells)], items)
            sample = score_responses(result.responses, study)
            return len(sample.filter(category="Correct")) / len(sample)

        dose_range = find_dose_range(measure_accuracy)
        accuracies = ", ".join(
            f"{share:.0%} at σ = {sigma:g}" for sigma, share in dose_range.accuracy.items()
        )
        yield f"Pilot:  with ρ = {rho:g}, answers were correct in {accuracies}."
        yield f"        {_format_advice(dose_range, len(settings.sigma))}"

    def run_trials(self, design: StudyContext, samples: Sequence[TrialSet]) -> None:
        """Compute and save those trials of `samples`, one for each seed, that are missing."""
        if self._store.is_empty():
            self._store.set_provisional(True)
        design.record_item_offsets()
        samples_by_seed = {sample.cells[0].seed: [sample] for sample in samples}
        backlog = self._model.enqueue_seeds(samples_by_seed.__getitem__, list(samples_by_seed))
        trial_count = sum(backlog.trial_counts.values())
        with self._model.progress.track_task("Sample", trial_count, "trials"):
            for seed in samples_by_seed:
                self._model.run_seed(samples_by_seed.__getitem__, seed)

    def _load_model(self) -> float:
        """Load the model and run its intact pass, once. Returns the seconds that it took."""
        if self._load_seconds is None:
            batch = WorkBatch(self.study.manifest.with_lesion(DEFAULT_LESION), [INTACT])
            start = time.perf_counter()
            list(self._model.workers.run_batches([batch], self._model.items))
            self._load_seconds = time.perf_counter() - start
        return self._load_seconds

    def _measure_rate(self, design: StudyContext, missing_counts: dict[int, int]) -> float:
        """Run about SAMPLE_TRIAL_COUNT trials of the least finished seeds, and return the rate."""
        cell_count = max(ceil(SAMPLE_TRIAL_COUNT / design.items_per_cell), MIN_SAMPLE_CELLS)
        seeds = sorted(filter(missing_counts.get, missing_counts), key=lambda s: -missing_counts[s])
        samples = [
            select_sample(trials, cell_count)
            for seed in seeds[: max(round(cell_count / design.cells_per_seed), 1)]
            for trials in find_missing_trials(design.output_directory, design.get_design, seed)
        ]
        self._load_model()
        start = time.perf_counter()
        self.run_trials(design, samples)
        return sum(sample.trial_count for sample in samples) / (time.perf_counter() - start)

    def _estimate_disk_bytes(self, trial_count: int, layer_count: int) -> float:
        study = self.study
        saved = next(filter(len, map(self._store.read_all, study.cohorts)))
        sample = score_responses(saved.head(SAMPLE_TRIAL_COUNT), study)
        file_overhead_bytes = _measure_parquet_bytes(sample.head(1))
        bytes_per_trial = (_measure_parquet_bytes(sample) - file_overhead_bytes) / len(sample)
        # Responses are stored three times: raw, scored by seed, and in tables/.
        return (
            3 * trial_count * bytes_per_trial
            + len(study.cohorts) * (layer_count * file_overhead_bytes + BYTES_PER_SEED)
            + sum(
                file.stat().st_size
                for file in study.output_directory.root.glob(f"{ENCODED_DIRECTORY}/*")
            )
            + ANALYSIS_BYTES
        )


def select_sample(trials: TrialSet, cell_count: int) -> TrialSet:
    """Return about `cell_count` of the cells, spread evenly over the layers and the severities.

    It takes few doses with many layers each, as the batches of a run with sampled items do. Every
    seed with the same grid gets the same layers and doses.
    """
    if len(trials.cells) <= cell_count:
        return trials
    indices_by_dose: dict[tuple[float, float], list[int]] = {}
    for index, cell in sorted(enumerate(trials.cells), key=lambda entry: entry[1]):
        indices_by_dose.setdefault((cell.sigma, cell.rho), []).append(index)
    doses = sorted(indices_by_dose, key=lambda dose: (compute_severity(*np.array(dose)), dose))
    dose_count = max(ceil(cell_count * len(doses) / len(trials.cells)), MIN_SAMPLE_CELLS)
    dose_count = min(dose_count, len(doses))
    selected = set()
    for offset, dose in enumerate(Random(0).sample(_select_evenly(doses, dose_count), dose_count)):
        indices = _select_evenly(indices_by_dose[dose], ceil(cell_count / dose_count) * dose_count)
        selected.update(indices[offset::dose_count])
    return trials.select_cells(sorted(selected))


def _count_missing_trials(design: StudyContext) -> dict[int, int]:
    directory = design.output_directory
    return {s: count_missing_trials(directory, design.get_design, s) for s in design.cohorts}


def _format_advice(dose_range: DoseRange, sigma_count: int) -> str:
    harmless = (
        f"harmless up to σ = {dose_range.harmless:g}" if dose_range.harmless else "never harmless"
    )
    fatal = f"fatal from σ = {dose_range.fatal:g}" if dose_range.fatal else "never fatal"
    grid = dose_range.suggest_grid(sigma_count)
    return f"Lesions are {harmless}, and {fatal}. Suggested: sigma = {grid}"


def _select_evenly[T](values: Sequence[T], count: int) -> list[T]:
    """Return the middle element of each of `count` equal slices of `values`."""
    return [values[(2 * part + 1) * len(values) // (2 * count)] for part in range(count)]


def _measure_parquet_bytes(table: pl.DataFrame) -> int:
    table.write_parquet(file := BytesIO(), statistics=False)
    return file.tell()
