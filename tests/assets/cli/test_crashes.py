"""Whatever stops a run, it resumes with all that it saved."""

import errno
import logging
import os
import signal
import subprocess
from contextlib import suppress
from importlib.util import find_spec

import pytest

from prism_assets.cli import status
from prism_assets.pipeline import stage
from prism_resources.storage.output_directory import OutputDirectory
from tests.outputs import COMMAND, read_response_files, read_result, wait_until


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT], ids=lambda stop: stop.name)
def test_a_stopped_run_resumes_with_all_that_it_saved(
    prism, write_study, out, computed_cells, stop
):
    study = write_study(seeds=3)
    command = [*COMMAND, "run", study, "--out", out]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: len(read_response_files(out)) >= 3)
        process.send_signal(stop)
        output = process.stderr.read()
    assert "Traceback" not in output
    assert ("Finished work is saved" in output) == (stop == signal.SIGINT)
    saved_files = read_response_files(out)
    assert f"Trials:   {3 * len(saved_files)} of 18 saved" in prism("status", "--out", out).stdout
    prism("run", study, "--out", out)
    assert len(computed_cells) == 6 - len(saved_files) > 0
    assert len(read_result(out, "seed_summary.csv")) == 6
    assert "Results:  final" in prism("status", "--out", out).stdout


def replace_interrupt(*_):
    """As Polars does when the signal arrives while its native code calls into Python."""
    with suppress(BaseException):
        signal.raise_signal(signal.SIGINT)
    raise TypeError("not a Polars data type")


def discard_interrupt(*_):
    class Finalizer:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    Finalizer()
    return {}


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("interrupt", [replace_interrupt, discard_interrupt])
def test_ctrl_c_stops_a_run_even_if_a_library_loses_its_exception(
    prism, write_study, out, computed_cells, monkeypatch, interrupt
):
    monkeypatch.setattr(stage, "build_metadata", interrupt)
    assert "Stopped." in prism("run", write_study(), "--out", out, code=130).stderr
    assert not computed_cells


def test_only_an_error_that_follows_ctrl_c_is_reported_as_an_interrupt(prism, monkeypatch):
    monkeypatch.setattr(status.command, "callback", lambda **_: replace_interrupt())
    assert prism("status", code=1).stderr.strip() == "Aborted!"
    monkeypatch.setattr(status.command, "callback", lambda **_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        prism("status")


def test_a_library_s_log_is_printed_only_until_ctrl_c(prism, monkeypatch):
    def log_and_interrupt(**_):
        logger = logging.Logger("without handlers")
        logger.error("before")
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            logger.exception("after")

    monkeypatch.setattr(status.command, "callback", log_and_interrupt)
    assert prism("status", code=1).stderr.split() == ["before", "Aborted!"]


def test_a_second_run_in_the_directory_is_refused(write_study, out):
    with OutputDirectory(out).get_lock():
        second = subprocess.run([*COMMAND, "run", write_study(), "--out", out], capture_output=True)
    assert second.returncode == 1
    assert b"another run is working here" in second.stderr


@pytest.mark.usefixtures("skip_analysis")
def test_a_full_disk_is_named_and_leaves_no_partial_file(prism, write_study, out, monkeypatch):
    def fsync(_):
        if len(read_response_files(out)) == 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "No space left" in prism("run", write_study(), "--out", out, code=1).stderr
    assert not list(out.rglob("*.draft"))
    assert "1 of 4 cells to compute" in prism("run", "--out", out).stdout


@pytest.mark.usefixtures("finished_out")
def test_a_truncated_file_is_named_and_then_recomputed(prism, out, computed_cells):
    before = read_result(out, "responses.parquet")
    for file in (min(read_response_files(out)), max(out.glob("derived/scores/*/*"))):
        file.write_bytes(file.read_bytes()[:200])
        assert f"{file}: this file" in prism("run", "--out", out, code=1).stderr
    prism("run", "--out", out)
    assert len(computed_cells) == 1
    assert read_result(out, "responses.parquet").equals(before)


def test_a_damaged_history_is_named(prism, write_study, out):
    for name in ("history", "processes"):
        (out / "dagster" / name).mkdir(parents=True)
    (out / "dagster/history/runs.db").write_text("not a database" * 100)
    assert "delete that directory" in prism("run", write_study(), "--out", out, code=1).stderr


@pytest.mark.skipif(not find_spec("triton"), reason="torch installs triton only on Linux")
def test_a_command_that_loaded_triton_exits_without_reports_of_leaks():
    command = [*COMMAND[:-1], f"import triton; {COMMAND[-1]}", "status", "--help"]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
