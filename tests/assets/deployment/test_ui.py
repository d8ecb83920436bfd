"""`prism ui` with its real web server and daemons, driven in a real browser.

A server takes long to start, so each test follows a user through several steps.
"""

import re
import socket
from pathlib import Path

import polars as pl
from distributed import LocalCluster

from prism_assets.deployment.instance import open_instance, open_ui_instance
from prism_resources.storage.output_directory import OutputDirectory
from tests.assets.deployment.server import find_free_port, serve_ui
from tests.browser import needs_browser
from tests.outputs import read_response_files, read_result

FAULTY_DEFINITIONS = Path(__file__).with_name("faulty_definitions.py")
PARTITIONS_PAGE = "/assets/responses?view=partitions"


def list_statuses(ui, job_name):
    return [run["status"] for run in ui.list_runs() if run["jobName"] == job_name]


@needs_browser
def test_a_study_is_run_edited_interrupted_and_resumed(write_study, out, tmp_path):
    with open_instance(OutputDirectory(out)) as instance:
        instance.add_dynamic_partitions("seeds", ["0", "10-11"])  # as a released version allowed
    (tmp_path / "fail-analysis").touch()
    study, pids = write_study(), tmp_path / "worker-pids"
    with serve_ui(study, "--out", out, "--definitions", FAULTY_DEFINITIONS) as ui:
        # One click gives the report, although the analysis fails once.
        ui.open("/")
        ui.expect_text(f"Directory: {out}")
        assert ui.page.request.get(f"{ui.address}/report.html").status == 404
        ui.click("Materialize")
        ui.expect_text("Launched run")
        ui.wait_until(lambda: list_statuses(ui, "analyze") == ["FAILURE", "SUCCESS"])
        assert len(pids.read_text().split()) == 2
        assert len(set(pids.read_text().split())) == 1
        assert "Interim" not in (out / "report.html").read_text()

        # New seeds show as missing, and no partition can be added by hand.
        write_study(seeds=3)
        ui.reload_definitions()
        ui.open(PARTITIONS_PAGE)
        ui.expect_text("Missing (1)")
        ui.expect_text("Materialized (2)")
        selector = '{repositoryName: "__repository__", repositoryLocationName: "prism"}'
        arguments = f'repositorySelector: {selector}, partitionsDefName: "seeds", partitionKey: "7"'
        result = ui.query(f"mutation {{addDynamicPartition({arguments}) {{__typename}}}}")
        assert result["addDynamicPartition"]["__typename"] != "AddDynamicPartitionSuccess"

        # A preview of the schedule changes nothing.
        ui.open("/locations/prism/schedules/add_seeds")
        ui.click("Preview tick result")
        ui.click("Continue")
        ui.expect_text("1 run request")
        assert not list_statuses(ui, "baseline_and_seed")

        # After a new sigma, no seed is complete.
        ui.wait_until(lambda: list_statuses(ui, "analyze")[2:] == ["SUCCESS"])
        assert "Interim: 2 of 3" in (out / "report.html").read_text()
        saved_files = read_response_files(out)
        write_study(sigma=[1.0, 2.0])
        ui.reload_definitions()
        ui.wait_until(lambda: not ui.count_materialized("responses"))
        ui.open(PARTITIONS_PAGE)
        ui.expect_text("Missing (2)")

        # The backfill that completes them has a run terminated, and then re-executed.
        pids.unlink()
        (tmp_path / "block-seeds").touch()
        ui.open("/")
        ui.click("Materialize")
        ui.expect_text("Launched run")
        ui.wait_until(pids.exists)
        (run,) = (run for run in ui.list_runs() if run["status"] == "STARTED")
        ui.open(f"/runs/{run['id']}")
        ui.click("Terminate")
        ui.page.get_by_role("dialog").get_by_role("button", name="Terminate 1 run").click()
        ui.click("Done")
        (tmp_path / "block-seeds").unlink()
        ui.click("Re-execute all")
        ui.page.wait_for_url(lambda url: run["id"] not in url)
        ui.wait_until(lambda: ui.count_materialized("seed_summary") == 2)
        ui.wait_until(lambda: list_statuses(ui, "analyze")[3:] == ["SUCCESS"])
        assert list_statuses(ui, "run_seed")[2:] == ["CANCELED", "SUCCESS", "SUCCESS"]

        # A typo in the study file is the first thing that the error says.
        write_study(sigmaa=[1.0])
        ui.reload_definitions()
        ui.expect_text(re.compile(r"^\S+ .*study.toml: unknown key 'sigmaa'"))
    assert saved_files.items() < read_response_files(out).items()
    assert len(read_result(out, "seed_summary.csv")) == 2 * 2 * 2


@needs_browser
def test_materialize_all_gives_the_report_with_patients_dask_and_postgres(
    write_study, out, project, postgres_home, tmp_path
):
    patients = {"scores": str(project / "scores.csv"), "loads": str(project / "loads.csv")}
    schedule = {"cron": "0 0 29 2 *"}
    study = write_study(lesion="zero", sigma=None, schedule=schedule, patients=patients)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    options |= {"processes": False, "protocol": "tcp://"}  # this process has torch loaded
    arguments = [study, "--out", out, "--definitions", FAULTY_DEFINITIONS]
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit=0, **options) as cluster,
        serve_ui(*arguments, "--scheduler", cluster.scheduler_address) as ui,
    ):
        ui.open("/asset-groups/")
        ui.click("Materialize all")
        ui.click("Launch backfill")
        ui.expect_text("Created backfill")
        query = "{partitionBackfillsOrError {... on PartitionBackfills {results {status}}}}"
        ui.wait_until(lambda: "REQUESTED" not in str(ui.query(query)))
        assert "COMPLETED_SUCCESS" in str(ui.query(query))
        runs = ui.list_runs()  # how the daemon groups assets into runs depends on its timing
        assert {(run["jobName"], run["status"]) for run in runs} == {("__ASSET_JOB", "SUCCESS")}
        assert not (out / "derived/confirmation_plan").exists()
        assert list(tmp_path.glob("dask-scratch-space/*/prism/*.safetensors"))

        ui.open("/assets/report")
        with ui.page.expect_popup() as popup:
            ui.page.get_by_role("link", name="/report.html").click()
        text = popup.value.locator("body").inner_text()
        assert "Cortex" in text
        assert "Interim" not in text
        with popup.value.expect_download() as download:  # the sandbox allows scripts and downloads
            popup.value.locator("a[download$='.csv']").first.dispatch_event("click")
        assert not pl.read_csv(download.value.path()).is_empty()
        popup.value.click("nav >> text=Explorer")
        popup.value.wait_for_selector("#explorer-contrast .main-svg")
        patient_ids = pl.read_csv(project / "scores.csv").to_series().cast(str)
        identifier = re.compile("|".join(map(re.escape, patient_ids)))
        assert identifier.search((out / "tables/patients.csv").read_text())
        for path in ("report.html", "tables/patients.csv", "report.html/../tables/patients.csv"):
            page = ui.page.request.get(f"{ui.address}/{path}").text()
            assert not identifier.search(re.sub(r'"data:image[^"]*"', "", page))
    with open_instance(OutputDirectory(out)) as instance:
        assert "Postgres" in type(instance.event_log_storage).__name__
        assert instance.get_runs_count() == len(runs)


def test_a_port_in_use_is_refused_before_any_work(prism, write_study, out):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        result = prism("ui", write_study(), "--out", out, "--port", port, code=1)
    assert result.output == f"Error: --port {port}: Address already in use. Give another port.\n"
    assert not out.exists()


def test_a_second_ui_for_the_directory_is_refused(prism, write_study, out):
    with open_ui_instance(OutputDirectory(out)):
        result = prism("ui", write_study(), "--out", out, "--port", find_free_port(), code=1)
    assert "another `prism ui` is serving it" in result.stderr


def test_telemetry_is_off_whatever_the_path_and_the_saved_settings(out):
    with open_instance(OutputDirectory(out)):
        (out / "dagster/dagster.yaml").write_text("telemetry: {enabled: true}")
    for open_function in (open_instance, open_ui_instance):
        with open_function(OutputDirectory(out)) as instance:
            assert not instance.telemetry_enabled


def test_invalid_instance_settings_are_named(prism, write_study, out, tmp_path, monkeypatch):
    monkeypatch.setenv("PRISM_INSTANCE", str(tmp_path))
    (tmp_path / "dagster.yaml").write_text("storage: {postgress: {}}")
    result = prism("run", write_study(), "--out", out, code=1)
    assert f"{tmp_path / 'dagster.yaml'}: Dagster cannot start" in result.stderr
