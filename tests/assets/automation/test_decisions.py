"""The schedule's and the sensors' decisions."""

import shutil
import subprocess
import sys
from unittest.mock import patch

import dagster as dg
import polars as pl
from dagster._core.definitions.reconstruct import ReconstructableRepository

from prism_assets.automation import sensors
from prism_resources.resources import runs
from tests.outputs import read_response_files, read_result


def create_run(daemon, status="STARTED", job_name="baseline_and_seed", tags=None):
    job = daemon.repository.get_job(job_name)
    origin = ReconstructableRepository.for_module("prism_assets.definitions", "defs")
    return daemon.instance.create_run_for_job(
        job,
        status=dg.DagsterRunStatus(status),
        tags=tags,
        job_code_origin=origin.get_reconstructable_job(job_name).get_python_origin(),
    )


def test_the_schedule_adds_seeds_up_to_the_total_and_retries_failed_ones(start_daemon):
    daemon = start_daemon(seeds=5, schedule={"seeds": 2})
    assert daemon.tick_schedule() == daemon.tick_schedule() == [0, 1]  # a preview has no effect
    daemon.execute_runs(1)
    create_run(daemon, "FAILURE", tags={"dagster/partition": "1"})
    assert daemon.tick_schedule() == [1, 2, 3]
    create_run(daemon, tags={"dagster/partition": "2"})
    assert daemon.tick_schedule() == [1, 3, 4]


def test_the_analysis_follows_new_seeds_and_is_interim_until_all_are_in(
    start_daemon, out, monkeypatch
):
    daemon = start_daemon(seeds=3)
    daemon.launch_backfill([1, 0])
    daemon.execute_runs(1)
    assert "Too few discovery seeds" in daemon.tick_sensor("follow_seeds")
    daemon.execute_runs()
    unfinished_run = create_run(daemon)
    assert "Waiting" in daemon.tick_sensor("follow_seeds")
    monkeypatch.setattr(sensors, "INTERIM_INTERVAL_SECONDS", 0)
    daemon.tick_sensor("follow_seeds")
    assert daemon.execute_runs() == [True]
    assert "cover every finished seed" in daemon.tick_sensor("follow_seeds")
    assert (out / "findings.txt").read_text().startswith("Interim: 2 of 3 planned seeds.")
    assert read_result(out, "layer_maps.csv")["interim"].all()
    key = dg.AssetCheckKey(dg.AssetKey("report"), "all_seeds_included")
    assert not daemon.instance.get_latest_asset_check_evaluation_record(key).evaluation.passed
    daemon.instance.report_run_failed(unfinished_run)
    daemon.launch_backfill([2])
    daemon.execute_runs()
    daemon.tick_sensor("follow_seeds")
    assert daemon.execute_runs() == [True]
    assert "Interim" not in (out / "findings.txt").read_text()
    assert not read_result(out, "layer_maps.csv")["interim"].any()
    assert daemon.instance.get_latest_asset_check_evaluation_record(key).evaluation.passed


def test_an_analysis_is_tried_three_times_and_not_again_once_terminated(start_daemon, write_study):
    def finish_requested_run(status):
        assert daemon.tick_sensor("follow_seeds") is None
        create_run(daemon, status, "analyze", daemon.queue.pop()[2])

    daemon = start_daemon()
    daemon.launch_backfill([0])
    daemon.execute_runs()
    for _ in range(3):
        finish_requested_run("FAILURE")
    assert "3 runs gave no result" in daemon.tick_sensor("follow_seeds")
    write_study(permutations=200)
    assert "Reload definitions" in daemon.tick_sensor("follow_seeds")
    daemon.reload_definitions()
    finish_requested_run("CANCELED")
    assert "terminated" in daemon.tick_sensor("follow_seeds")
    create_run(daemon, "SUCCESS", "run_study")
    assert daemon.tick_sensor("follow_seeds") is None


def test_the_status_keeps_a_failed_check_and_recovers_from_a_wipe(start_daemon, out):
    daemon = start_daemon(seeds=1)
    daemon.queue += [("baseline_and_seed", "0", {}), ("analyze", None, {})]
    daemon.execute_runs()
    daemon.instance.wipe_assets([dg.AssetKey("responses"), dg.AssetKey("report")])
    assert daemon.tick_sensor("follow_files") == "Tables newly found: 2."
    assert daemon.list_materialized_seeds("responses") == {0}
    event = daemon.instance.get_latest_materialization_event(dg.AssetKey("report"))
    assert event.asset_materialization.metadata["open"].value == "/report.html"
    file = min(read_response_files(out))
    pl.read_parquet(file.read_bytes()).write_parquet(file)  # without its fingerprint
    daemon.queue.append(("analyze", None, {}))
    assert daemon.execute_runs() == [False]
    daemon.tick_sensor("follow_files")
    key = dg.AssetCheckKey(dg.AssetKey("cohorts"), "one_fingerprint")
    assert not daemon.instance.get_latest_asset_check_evaluation_record(key).evaluation.passed
    assert daemon.tick_sensor("follow_files") == "Tables newly found: 0."


def test_a_result_whose_file_is_gone_shows_as_missing_and_is_made_again(start_daemon, out):
    daemon = start_daemon(seeds=1)
    daemon.queue += [("baseline_and_seed", "0", {}), ("analyze", None, {})]
    daemon.execute_runs()
    files = {
        "clusters": out / "tables/clusters.csv",
        "layer_figures": min(out.glob("figures/layers/*")),
    }
    for file in files.values():
        file.unlink()
    daemon.tick_sensor("follow_files")
    assert not any(map(daemon.is_materialized, files))
    daemon.tick_sensor("follow_seeds")
    assert daemon.execute_runs() == [True]
    assert all(file.exists() for file in files.values())
    assert "cover every finished seed" in daemon.tick_sensor("follow_seeds")
    with patch.object(daemon.instance, "get_run_by_id", wraps=daemon.instance.get_run_by_id) as spy:
        assert daemon.tick_sensor("follow_files") == "Tables newly found: 0."
    assert 0 < spy.call_count <= daemon.instance.get_runs_count()  # not one query for each asset


def test_no_sensor_replaces_the_results_of_a_later_command(start_daemon, prism, out, tmp_path):
    daemon = start_daemon()
    (other := tmp_path / "other.toml").write_text(
        "bootstraps = 200\n" + (tmp_path / "study.toml").read_text()
    )
    prism("run", other, "--out", out)
    assert "another study" in daemon.tick_sensor("follow_seeds")


def test_a_seed_whose_responses_were_deleted_is_missing_and_scheduled(start_daemon, out):
    daemon = start_daemon(seeds=3)
    daemon.tick_schedule()
    daemon.execute_runs()
    _, second, third = sorted(out.glob("sweeps/*/responses/seed-*"))
    shutil.rmtree(second)
    min(third.iterdir()).unlink()
    daemon.tick_sensor("follow_files")
    assert daemon.list_materialized_seeds("responses") == {0}
    assert daemon.tick_schedule() == [1, 2]


def test_a_run_is_marked_failed_when_its_own_process_dies_and_not_before(start_daemon):
    daemon = start_daemon()
    instance, run = daemon.instance, create_run(daemon)
    script = (
        "import sys; from prism_resources.resources.runs import _acquire_process_lock;"
        "print(_acquire_process_lock(sys.argv[1]).lock_file, flush=True); input()"
    )
    command = [sys.executable, "-c", script, instance.root_directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process_id = process.stdout.readline().decode().strip()[-37:-5]
        tags = {runs.PROCESS_TAG: f"{process_id}:{run.run_id}"}
        instance.add_run_tags(run.run_id, tags)
        runs.fail_orphaned_runs(instance)
        assert not instance.get_run_by_id(run.run_id).is_finished
        process.kill()
    reexecution = create_run(daemon, "STARTING", tags=tags)
    runs.fail_orphaned_runs(instance)
    assert instance.get_run_by_id(run.run_id).is_failure
    assert not instance.get_run_by_id(reexecution.run_id).is_finished
