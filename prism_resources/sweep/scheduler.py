"""Scheduling a sweep's missing trials on workers, and saving each batch as it returns."""

from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import NamedTuple

from prism_resources.model.trial import BATCH_TRIALS, split_into_batches
from prism_resources.naming.battery import Item
from prism_resources.storage.output_directory import OutputDirectory
from prism_resources.storage.trial_set import TrialSet
from prism_resources.sweep.progress import Progress
from prism_resources.sweep.workers import BatchResult, LocalWorkers, WorkBatch

Design = Callable[[int], list[TrialSet]]  # a seed's trials, by kind of lesion


class Backlog(NamedTuple):
    cell_count: int  # cells that lack at least one trial
    trial_counts: dict[int, int]  # missing trials by seed


def find_missing_trials(
    output_directory: OutputDirectory, design: Design, seed: int
) -> list[TrialSet]:
    return [
        output_directory.open_responses(trials.manifest).find_missing_trials(seed, trials)
        for trials in design(seed)
    ]


def count_missing_trials(output_directory: OutputDirectory, design: Design, seed: int) -> int:
    return sum(trials.trial_count for trials in find_missing_trials(output_directory, design, seed))


def build_batches(trials: TrialSet) -> list[WorkBatch]:
    """Batch the cells that need every item by layer, and the others by dose."""
    item_count = len(trials.manifest.items)
    whole_cells, partial_indices = [], []
    for index, cell in enumerate(trials.cells):
        if len(trials.get_item_indices(index)) == item_count:
            whole_cells.append(cell)
        else:
            partial_indices.append(index)
    return [
        *(WorkBatch(trials.manifest, c) for c in split_into_batches(whole_cells, item_count)),
        *(
            WorkBatch(part.manifest, part.cells, item_indices=part.item_indices)
            for part in _split_by_dose(trials.select_cells(partial_indices))
        ),
    ]


def _split_by_dose(trials: TrialSet) -> list[TrialSet]:
    """Join consecutive doses, with all of their layers, into parts of BATCH_TRIALS or more.

    A dose has the same items in every layer, so a part has many trials of each of its items.
    """
    indices_by_dose: dict[tuple[float, float], list[int]] = {}
    for index, cell in enumerate(trials.cells):
        indices_by_dose.setdefault((cell.sigma, cell.rho), []).append(index)
    parts: list[list[int]] = []
    part_trial_count, remaining_count = 0, trials.trial_count
    for indices in indices_by_dose.values():
        if not parts or min(part_trial_count, remaining_count) >= BATCH_TRIALS:
            parts.append([])
            part_trial_count = 0
        parts[-1] += indices
        dose_trial_count = trials.select_cells(indices).trial_count
        part_trial_count += dose_trial_count
        remaining_count -= dose_trial_count
    return [trials.select_cells(sorted(part, key=trials.cells.__getitem__)) for part in parts]


class SweepScheduler:
    """Completes seeds in order. Idle workers start on the later ones."""

    def __init__(
        self, output_directory: OutputDirectory, design: Design, seeds: Sequence[int]
    ) -> None:
        self._output_directory, self._design = output_directory, design
        self.missing_counts = dict.fromkeys(seeds, 0)  # of trials
        cell_count = 0
        for seed in self.missing_counts:
            for trials in find_missing_trials(output_directory, design, seed):
                self.missing_counts[seed] += trials.trial_count
                cell_count += len(trials.cells)
        self.initial_backlog = Backlog(cell_count, dict(self.missing_counts))
        self._results: Iterator[BatchResult] | None = None

    def run_seed(
        self, seed: int, workers: LocalWorkers, items: Sequence[Item], progress: Progress
    ) -> None:
        self._results = self._results or workers.run_batches(self._generate_batches(), items)
        with progress.track_task(f"Seed {seed}", self.missing_counts[seed], "trials"):
            while self.missing_counts[seed]:
                batch, responses, metadata = next(self._results)
                self._output_directory.write_manifest(batch.manifest)
                self._output_directory.open_responses(batch.manifest).save(responses, metadata)
                self.missing_counts[batch.cells[0].seed] -= len(responses)
                progress.advance(len(responses))

    def _generate_batches(self) -> Iterator[WorkBatch]:
        """One random batch of each seed is compared with the plain transformers model."""
        for seed in [seed for seed, count in self.missing_counts.items() if count]:
            missing = find_missing_trials(self._output_directory, self._design, seed)
            batches = [batch for trials in missing for batch in build_batches(trials)]
            audited_index = Random(seed).randrange(len(batches))
            for index, batch in enumerate(batches):
                yield batch._replace(compare=index == audited_index)
