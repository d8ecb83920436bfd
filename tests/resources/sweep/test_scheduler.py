"""Batches and missing trials, with the reference study's format 1 files and no model."""

from pathlib import Path

import polars as pl
import pytest

from prism_resources.config.study_file import read_study
from prism_resources.errors import SettingError
from prism_resources.model.trial import BATCH_TRIALS, split_into_batches
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import OutputDirectory
from prism_resources.storage.response_store import RESPONSE_SCHEMA, TRIAL_COLUMNS
from prism_resources.storage.trial_set import TrialSet
from prism_resources.sweep.scheduler import build_batches, find_missing_trials
from tests.outputs import read_response_files

REFERENCE = OutputDirectory(Path(__file__).parents[3] / "data/reference")
SIGMAS = [0.58, 0.75, 0.93]


def open_reference(output_directory=REFERENCE, **changes):
    settings = read_study(REFERENCE.get_study_file()).model_copy(update=changes)
    return StudyContext(settings, output_directory)


def list_trials(trials):
    return [
        (*cell, trials.manifest.items[item_index])
        for cell_index, cell in enumerate(trials.cells)
        for item_index in trials.get_item_indices(cell_index)
    ]


def save_missing_trials(study):
    """Save an empty response to each missing trial of seed 0, and return their number."""
    study.record_item_offsets()
    (missing,) = find_missing_trials(study.output_directory, study.get_design, 0)
    for batch in build_batches(missing):
        trials = list_trials(TrialSet(batch.manifest, batch.cells, batch.item_indices))
        rows = [(*trial, "", "", True, []) for trial in trials]
        responses = pl.DataFrame(rows, RESPONSE_SCHEMA, orient="row")
        study.output_directory.open_responses(study.manifest).save(responses, {})
    return missing.trial_count


@pytest.mark.parametrize("items_per_cell", [None, 24, 1000])
def test_whole_cells_are_batched_by_layer(items_per_cell):
    (trials,) = open_reference(items_per_cell=items_per_cell).get_design(0)
    batches = build_batches(trials)
    assert [batch.cells for batch in batches] == list(split_into_batches(trials.cells, 24))
    assert all(batch.item_indices is None for batch in batches)


@pytest.mark.parametrize(("items_per_cell", "dose_counts"), [(1, [9]), (4, [4, 5]), (23, [1] * 9)])
def test_a_sampled_batch_has_a_few_doses_in_all_layers(items_per_cell, dose_counts):
    (trials,) = open_reference(items_per_cell=items_per_cell).get_design(0)
    parts = [TrialSet(b.manifest, b.cells, b.item_indices) for b in build_batches(trials)]
    assert [len(part.cells) for part in parts] == [30 * count for count in dose_counts]
    assert min(part.trial_count for part in parts) >= min(BATCH_TRIALS, trials.trial_count)
    assert sorted(t for part in parts for t in list_trials(part)) == sorted(list_trials(trials))
    assert len({trial[2:] for trial in list_trials(trials)}) == 9 * items_per_cell


def test_format_1_is_extended_with_sampled_cells_and_then_completed(tmp_path):
    (directory := OutputDirectory(tmp_path)).copy_sweeps(REFERENCE)
    original_files, previous_trials = read_response_files(tmp_path), set()
    steps = [
        ({"sigma": SIGMAS, "items_per_cell": 4}, 0),
        ({"sigma": [0.1, *SIGMAS], "items_per_cell": 4}, 30 * 3 * 4),
        ({"sigma": [0.05, 0.1, *SIGMAS], "items_per_cell": 6}, 30 * 3 * (6 + 2)),
        ({"sigma": [0.05, 0.1, *SIGMAS]}, 30 * 6 * 18),
    ]
    for changes, expected_count in steps:
        study = open_reference(directory, **changes)
        assert save_missing_trials(study) == expected_count
        responses = directory.open_responses(study.manifest).read(0, study.get_design(0)[0])
        assert len(responses) == study.trials_per_seed
        trials = set(responses.select(TRIAL_COLUMNS).iter_rows())
        assert previous_trials < trials
        previous_trials = trials
    assert original_files.items() < read_response_files(tmp_path).items()


def test_a_narrower_grid_keeps_its_items_unless_the_seed_has_no_responses(tmp_path):
    (directory := OutputDirectory(tmp_path)).copy_sweeps(REFERENCE)
    (wide := open_reference(directory, seeds=21, items_per_cell=4)).record_item_offsets()
    narrow, fresh = (
        open_reference(path, seeds=21, items_per_cell=4, sigma=SIGMAS[1:])
        for path in (directory, REFERENCE)
    )
    assert narrow.sample_items(0).items() < wide.sample_items(0).items()
    assert narrow.sample_items(0) != fresh.sample_items(0)
    assert narrow.sample_items(20) == fresh.sample_items(20)


def test_each_seed_s_share_of_the_doses_is_dealt_evenly():
    study = open_reference(seeds=6, shares=3, items_per_cell=8)
    for seed in study.cohorts:
        deal = study.sample_items(seed)
        assert sorted(deal) == study.settings.list_doses(seed)
        assert sorted(index for indices in deal.values() for index in indices) == list(range(24))


def test_a_selection_that_no_discovery_seed_is_dealt_is_an_error():
    study = open_reference(items_per_cell=1, rho=[1.0], include_items=["pig", "tree"])
    study.check_item_sample(study.cohorts)
    with pytest.raises(SettingError, match="items_per_cell: no discovery seed"):
        study.check_item_sample(range(6))
