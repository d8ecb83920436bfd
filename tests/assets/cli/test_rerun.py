"""A rerun is skipped if nothing has changed, and only then."""

import os
import subprocess

import polars as pl
import pytest

from prism_assets.cli import last_run
from prism_resources.config.study_file import read_study
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import OutputDirectory
from tests.outputs import COMMAND, read_response_files, read_result, read_result_tables, read_tree

pytestmark = pytest.mark.usefixtures("finished_out")


def is_skipped(out, study_file, seed_count=None):
    study = StudyContext(read_study(study_file), OutputDirectory(out))
    return last_run.read_messages_if_current(study, seed_count) is not None


def test_an_unchanged_rerun_prints_its_results_and_writes_nothing(prism, out):
    before = read_tree(out)
    output = prism("run", "--out", out).stdout
    assert "0 of 4 cells to compute" in output
    assert "Warning from the check enough_seeds" in output
    assert f"Set seeds = 12 or more in {out / 'resolved-study.toml'}" in output
    assert (out / "findings.txt").read_text().partition("\n\n")[0] in output
    assert read_tree(out) == before


def test_a_rerun_loads_neither_model_nor_torch(out):
    before = read_result_tables(out)
    (out / "tables/clusters.csv").unlink()
    written_at = (out / "tables/responses.parquet").stat().st_mtime_ns
    report = "print({'torch', 'dagster'} & set(sys.modules))"
    script = f"import atexit, sys; atexit.register(lambda: {report}); {COMMAND[-1]}"
    for expected_modules in (b"{'dagster'}", b"set()"):
        rerun = subprocess.run([*COMMAND[:-1], script, "run", "--out", out], capture_output=True)
        assert b"0 of 4 cells to compute" in rerun.stdout, rerun.stderr
        assert (rerun.returncode, rerun.stdout.split()[-1]) == (0, expected_modules)
        assert read_result_tables(out) == before
    assert (out / "tables/responses.parquet").stat().st_mtime_ns == written_at


def test_each_changed_file_is_noticed_even_with_the_same_size_and_date(out, write_study):
    patterns = ["findings.txt", "report.html", "tables/*", "figures/*/*", "current.json"]
    patterns += ["baselines/*", "sweeps/*/*.json", "sweeps/*/responses/*/*", "derived/scores/*/*"]
    study_file = write_study()
    for path in (max(out.glob(pattern)) for pattern in patterns):
        content, stat = path.read_bytes(), path.stat()
        path.unlink()
        assert not is_skipped(out, study_file), path
        path.write_bytes(content[:-1] + b"\t")
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        assert not is_skipped(out, study_file), path
        path.write_bytes(content)
    assert is_skipped(out, study_file)


def test_other_settings_code_and_runs_are_noticed(out, write_study, open_study_runner, monkeypatch):
    assert not is_skipped(out, write_study(bootstraps=200))
    assert not is_skipped(out, write_study(), seed_count=1)
    with monkeypatch.context() as patch:
        patch.setattr(last_run, "compute_package_version", lambda: "edited")
        assert not is_skipped(out, write_study())
    with monkeypatch.context() as patch:
        patch.setenv("PRISM_INSTANCE", str(out / "another instance"))
        assert not is_skipped(out, write_study())
    assert is_skipped(out, write_study())
    with open_study_runner() as runner:
        runner.run_job("take_baseline")
    assert not is_skipped(out, write_study())


def test_a_replaced_response_file_is_scored_again(prism, out, computed_cells):
    path = min(read_response_files(out))
    table, metadata = (
        pl.read_parquet(path.read_bytes()),
        pl.read_parquet_metadata(path.read_bytes()),
    )
    with path.open("wb") as file:
        table.with_columns(response=pl.lit("Blick.")).write_parquet(file, metadata=metadata)
    prism("run", "--out", out)
    assert len(read_result(out, "responses.parquet").filter(response="Blick.")) == len(table)
    assert not computed_cells
