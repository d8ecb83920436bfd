"""`prism plan`, on the tiny model."""

import re
from itertools import product

import pytest

from prism_assets.stages.sweep.planning import select_sample
from prism_assets.stats import power
from prism_resources.model.trial import Cell
from prism_resources.storage.trial_set import TrialSet


def test_plan_counts_the_trials_and_the_run_keeps_those_that_it_timed(
    prism, write_study, open_study_runner, out, computed_cells, monkeypatch
):
    monkeypatch.setattr("prism_assets.stages.sweep.planning.SAMPLE_TRIAL_COUNT", 12)
    design = {"seeds": 2, "sigma": [1, 2, 3], "items_per_cell": 2}
    output = prism("plan", write_study(**design), "--out", out).stdout
    assert "Trials: 24 = 2 seeds × 2 layers × 3 doses × 2 items.\n" in output
    expected_parts = (" hours", "12 trials not yet saved", " GB of RAM", "Disk: ", "sigma = [")
    assert all(part in output for part in expected_parts)
    assert "holds no study" in prism("status", "--out", out, code=1).stderr
    with open_study_runner(**design) as runner:
        assert not runner.study.has_responses(runner.study.baseline)  # so it can change device
        runner.take_baseline()
        runner.run_seeds([0, 1])
        assert runner.study.has_responses(runner.study.baseline)
    cells = [cell for cell in computed_cells if cell.seed in (0, 1)]
    assert len(cells) == len(set(cells)) == 12


def test_a_plan_commits_no_seed_to_a_cohort(prism, write_study, out):
    prism("plan", write_study(), "--no-pilot", "--out", out)
    swapped = write_study(seeds=None, discovery_seeds=[1], validation_seeds=[0])
    assert "Every trial is saved" in prism("plan", swapped, "--no-pilot", "--out", out).stdout


def test_an_effect_gets_a_design_from_a_pilot_and_then_from_saved_trials(
    prism, write_study, out, computed_cells, monkeypatch
):
    monkeypatch.setattr(power, "STUDY_COUNT", 10)
    monkeypatch.setattr("prism_assets.stages.layers.power.PILOT_CELL_COUNT", 48)
    monkeypatch.setattr("prism_assets.stages.layers.power.MAX_COHORT_SEEDS", 30)
    monkeypatch.setattr("prism_assets.stages.sweep.planning.SAMPLE_TRIAL_COUNT", 12)
    study_file = write_study(layers=None, sigma=[1, 2, 3], rho=[0.5, 1], seeds=1)
    output = prism("plan", study_file, "--effect", 60, "--out", out).stdout
    assert re.search(r"60 points in \w+ − \w+, the noisiest", output)
    assert "from 144 trials of a pilot" in output
    assert "the study has 0% power" in output
    seeds, items = map(int, re.findall(r"seeds = (\d+), items_per_cell = (\d+) is the", output)[0])
    assert re.search(rf"It has {seeds * 4 * 6 * items:,} trials\. [\d.]+ hours", output)
    assert len(computed_cells) == len(set(computed_cells))
    computed_cells.clear()
    output = prism("plan", study_file, "--effect", 0.1, "--out", out).stdout
    assert "saved trials" in output
    assert "none reaches 90% power. The largest (seeds = 60, items_per_cell = 3)" in output
    assert not computed_cells


@pytest.mark.parametrize("points", ["0", "-5", "100", "nan"])
def test_an_impossible_effect_is_refused(prism, points):
    assert "above 0" in prism("plan", "--effect", points, code=2).stderr


def test_an_effect_needs_room_for_a_band(prism, write_study, out, computed_cells):
    result = prism("plan", write_study(layers=[0, 1, 3]), "--effect", 5, "--out", out, code=1)
    assert "layers: --effect is for a band of 3 adjacent layers" in result.stderr
    assert not computed_cells


@pytest.mark.parametrize("cell_count", [6, 32, 192])
def test_a_sample_has_the_designs_mean_layer_and_dose(cell_count):
    steps = [step / 10 for step in range(1, 11)]
    cells = [Cell(0, *values) for values in product(range(40), steps, steps)]
    sample = select_sample(TrialSet(None, cells), cell_count).cells
    assert cell_count <= len(set(sample)) <= 1.15 * cell_count
    for get_value in (lambda cell: cell.layer, lambda cell: cell.sigma * cell.rho**0.5):
        expected = sum(map(get_value, cells)) / len(cells)
        assert sum(map(get_value, sample)) / len(sample) == pytest.approx(expected, rel=0.05)
