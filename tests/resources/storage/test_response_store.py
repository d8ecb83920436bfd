import polars as pl
import pytest

from prism_resources.errors import PrismError
from prism_resources.files import write_atomically
from prism_resources.model.trial import Cell
from prism_resources.result_csv import write_csv
from prism_resources.storage.response_store import RESPONSE_SCHEMA, ResponseStore
from prism_resources.storage.trial_set import TrialSet
from tests.outputs import build_manifest

MANIFEST = build_manifest("abc")
CELLS = [Cell(0, layer, sigma, 1.0) for layer in (0, 1) for sigma in (0.1, 0.7)]
ALL_TRIALS = TrialSet(MANIFEST, CELLS)


def build_responses(cells, item_indices=None):
    items = [["abc"[i] for i in row] for row in item_indices or [range(3)] * len(cells)]
    rows = [
        (*cell, item, item, "Dog.", True, [1])
        for cell, cell_items in zip(cells, items, strict=True)
        for item in cell_items
    ]
    return pl.DataFrame(rows, schema=RESPONSE_SCHEMA, orient="row")


@pytest.fixture
def store(tmp_path):
    store = ResponseStore(tmp_path, MANIFEST)
    store.save(build_responses(CELLS[:3]), {})
    return store


def test_only_unsaved_cells_are_missing(store):
    assert store.find_missing_trials(0, ALL_TRIALS) == TrialSet(MANIFEST, CELLS[3:])
    with pytest.raises(PrismError, match="lacks 3 of its 12 trials"):
        store.read(0, ALL_TRIALS)


def test_a_cell_saved_twice_is_read_once_and_others_are_left_out(store):
    store.save(build_responses(CELLS[1:]), {})
    assert store.read(0, TrialSet(MANIFEST, CELLS[1:])).equals(build_responses(CELLS[1:]))


def test_a_sample_of_whole_cells_needs_no_trial(store):
    sample = TrialSet(MANIFEST, CELLS[:2], [[0, 2], [1]])
    assert store.find_missing_trials(0, sample).trial_count == 0
    assert store.read(0, sample).equals(build_responses(sample.cells, sample.item_indices))


def test_widening_sampled_cells_adds_one_file_per_batch(tmp_path):
    store = ResponseStore(tmp_path, MANIFEST)
    steps = [[[0], [1]] * 2, [[0, 1], [1, 2]] * 2, None]
    expected_missing = [[[0], [1]] * 2, [[1], [2]] * 2, [[2], [0]] * 2]
    for item_indices, expected in zip(steps, expected_missing, strict=True):
        trials = TrialSet(MANIFEST, CELLS, item_indices)
        with pytest.raises(PrismError, match="lacks 4 of"):
            store.read(0, trials)
        assert store.find_missing_trials(0, trials) == TrialSet(MANIFEST, CELLS, expected)
        store.save(build_responses(CELLS, expected), {})
        assert store.read(0, trials).equals(build_responses(CELLS, item_indices))
    assert store.list_files(0)["trials"].to_list() == [4, 4, 4]
    assert store.find_missing_trials(0, ALL_TRIALS).trial_count == 0


def test_another_sweeps_file_is_refused(store, tmp_path):
    other = build_manifest("abd")
    with pytest.raises(PrismError, match=f"not from sweep {other.fingerprint}"):
        ResponseStore(tmp_path, other).read(0, TrialSet(other, CELLS[:1]))


def test_a_damaged_or_newer_file_is_named_and_kept(store, tmp_path):
    file = next(tmp_path.rglob("layer-001-*"))
    build_responses(CELLS).write_parquet(file, metadata={"format_version": "99"})
    with pytest.raises(PrismError, match="format 99 by a newer PRISM"):
        store.find_missing_trials(0, ALL_TRIALS)
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(PrismError, match=f"{file.name}: this file is damaged"):
        store.find_missing_trials(0, ALL_TRIALS)
    assert file.with_suffix(".damaged").exists()
    assert store.find_missing_trials(0, ALL_TRIALS).cells == CELLS[2:]


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    def write_half():
        with write_atomically(tmp_path / "a") as temp_path:
            temp_path.write_text("ne")
            raise KeyboardInterrupt

    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_text_is_no_formula_in_a_csv(tmp_path):
    write_csv(pl.DataFrame({"said": ["=1+1", "@a", "cat"], "t": [-1, 0, 1]}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "said,t\n'=1+1,-1\n'@a,0\ncat,1\n"
