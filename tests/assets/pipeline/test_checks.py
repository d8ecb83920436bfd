"""Each asset check passes on a valid study, and fails on the fault that it is for."""

import shutil
from itertools import count

import dagster as dg
import polars as pl
import pytest

from prism_assets.stages.blum import checks as blum_checks
from prism_assets.stages.layers import checks as layer_checks
from prism_assets.stages.layers.assets import layer_replication
from prism_assets.stages.sweep import tables as sweep_tables
from prism_resources.config.study import Study
from prism_resources.errors import PrismError
from prism_resources.model.engine.fast import FastEngine
from prism_resources.model.loading import Model
from prism_resources.model.trial import INTACT
from prism_resources.naming import BUNDLED
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import OutputDirectory
from prism_resources.sweep.trial_runner import get_trial_runner
from tests.outputs import read_response_files


def read_check_results(runner):
    """The latest of each check, as the UI has it."""
    keys = list(runner.definitions.resolve_asset_graph().asset_check_keys)
    records = runner.instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    return {
        (key.asset_key.path[-1], key.name): record.evaluation.passed
        for key, record in records.items()
        if record.status.value != "PLANNED"
    }


def list_failed_checks(runner):
    return {name for (_, name), passed in read_check_results(runner).items() if not passed}


def test_a_small_valid_study_lacks_only_seeds(open_study_runner):
    with open_study_runner(sigma=[0.0, 2.0]) as runner:
        runner.run_study()
        assert list_failed_checks(runner) == {"enough_seeds"}
        assert len(read_check_results(runner)) == 18


def test_weak_data_only_warns(open_study_runner, out, tmp_path):
    (tmp_path / "battery").mkdir()
    for name in ("candle", "anchor", "apple"):
        shutil.copy(BUNDLED / "candle.png", tmp_path / "battery" / f"{name}.png")
    with open_study_runner(battery="battery", sigma=[1e39]) as runner:
        runner.run_study()
        assert list_failed_checks(runner) == {
            "baseline_accuracy",
            "doses_informative",
            "logits_finite",
            "enough_seeds",
        }
    assert (out / "tables/clusters.csv").exists()


def inject_wrong_lesion(monkeypatch):
    answer = FastEngine.answer
    monkeypatch.setattr(
        FastEngine, "answer", lambda self, cells, *rest: answer(self, [INTACT] * len(cells), *rest)
    )


def inject_changed_weights(monkeypatch):
    counter = count()
    monkeypatch.setattr(Model, "get_tensor_addresses", lambda _: [next(counter)])


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        (inject_wrong_lesion, "engine_agrees_with_transformers"),
        (inject_changed_weights, "weights_restored"),
    ],
)
def test_a_faulty_sweep_blocks_its_seed_and_the_analysis(
    open_study_runner, out, monkeypatch, fault, check
):
    with open_study_runner(sigma=[8.0]) as runner:
        runner.take_baseline()
        runner.run_seeds([0])
        with monkeypatch.context() as patch:
            fault(patch)
            get_trial_runner.cache_clear()
            with pytest.raises(PrismError, match=r"seed-0001.*move those files away|Move those"):
                runner.run_seeds([1])
        get_trial_runner.cache_clear()
        assert list_failed_checks(runner) == {check}
        assert runner.table_cache.list_seeds("scores") == {0}
        with pytest.raises(PrismError, match="seed-0001"):
            runner.run_job("analyze")
        assert not read_check_results(runner)["cohorts", check]
    assert not (out / "tables/clusters.csv").exists()


def test_another_sweeps_file_blocks_even_a_later_run_of_the_assets_below(open_study_runner, out):
    with open_study_runner() as runner:
        runner.run_study()
        file = min(read_response_files(out))
        foreign_table = pl.read_parquet(file.read_bytes())
        foreign_table.write_parquet(
            file.with_name("layer-009.parquet"), metadata={"fingerprint": "other"}
        )
        with pytest.raises(PrismError, match="Not from sweep"):
            runner.run_job("analyze")
        assert not read_check_results(runner)["cohorts", "one_fingerprint"]
        job = runner.definitions.resolve_job_def("analyze")
        with pytest.raises(PrismError, match="seed_profiles is missing or out of date"):
            job.execute_in_process(asset_selection=[dg.AssetKey("label_swap_null")])


@pytest.mark.parametrize(
    ("corrupt", "check"),
    [
        (lambda counts: counts[1:], "planned_cells_present"),
        (lambda counts: counts.with_columns(pl.col("Mixed") + 1), "counts_add_up"),
    ],
)
def test_broken_counts_block_the_analysis(open_study_runner, out, monkeypatch, corrupt, check):
    original = sweep_tables.count_categories
    monkeypatch.setattr(sweep_tables, "count_categories", lambda scores: corrupt(original(scores)))
    with open_study_runner(seeds=1, sigma=[0.0, 2.0]) as runner:
        with pytest.raises(PrismError, match="seed 0"):
            runner.run_study()
        assert list_failed_checks(runner) == {check, "enough_seeds"}
    assert not (out / "tables/seed_summary.csv").exists()


def test_a_seed_cannot_change_cohort(open_study_runner):
    with open_study_runner() as runner:
        runner.take_baseline()
        runner.run_seeds([0, 1])
    with open_study_runner(seeds=None, discovery_seeds=[0, 1]) as runner:
        with pytest.raises(PrismError, match="seed 1 is a validation seed"):
            runner.take_baseline()
        with pytest.raises(PrismError, match="Both cohorts have had seed 1"):
            runner.run_job("analyze")
        assert not read_check_results(runner)["seed_summaries", "cohorts_disjoint"]


@pytest.mark.parametrize(("correct", "passes"), [(10, False), (5, True), (0, False)])
def test_doses_may_be_neither_all_harmless_nor_all_fatal(correct, passes, out):
    study = StudyContext(Study(), OutputDirectory(out))
    cells = {"NoiseStd": [1.0, 2.0], "Percent": 100, "Correct": correct, "Total": 10}
    table = pl.DataFrame(cells).with_columns(NonFinite=0)
    empty_dose = table[0].with_columns(pl.col("NoiseStd", "Correct", "Total") * 0)
    assert layer_checks.doses_informative(table.vstack(empty_dose), study).passed == passes


@pytest.mark.parametrize(("replicated", "passes"), [([True, None], True), ([True, False], False)])
def test_a_cluster_that_does_not_replicate_warns(replicated, passes):
    table = pl.DataFrame({"rule": "calibrated", "replicated": replicated})
    assert layer_checks.clusters_replicate(table, None).passed == passes
    assert not layer_replication.checks.blocking


@pytest.mark.parametrize("passes", [True, False])
def test_blum_warns_when_errors_predict_no_lesion_or_no_condition_fits(passes):
    accuracy = pl.DataFrame({"r2": [-0.1, None, 0.2 if passes else -0.2]})
    assert blum_checks.errors_predict_lesions(accuracy, None).passed == passes
    twins = pl.DataFrame({"any_fits": [False, None, passes]})
    assert blum_checks.twins_fit(twins, None).passed == passes
