"""Studies that move: to another directory, with --from, or to a machine with a GPU."""

import json
import shutil
from contextlib import chdir

import polars as pl
import pytest

from prism_resources.config.study_file import parse_study, read_study
from prism_resources.model.trial import PROCEDURE, LesionSpec
from prism_resources.resources import model as model_resource
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import STUDY_FILE, OutputDirectory
from prism_resources.storage.records import Manifest
from prism_resources.sweep import baseline
from tests.outputs import read_result
from tests.tiny import PROMPTS


@pytest.mark.parametrize("has_directory", [True, False], ids=["recorded", "inferred"])
@pytest.mark.parametrize("transfer", [shutil.copytree, shutil.move])
@pytest.mark.parametrize("output", [".", "prism-out", "runs/first"])
def test_a_copied_or_moved_project_uses_its_own_files(
    project, tmp_path, transfer, output, has_directory
):
    shared = shutil.copy(project / "b.csv", tmp_path / "shared.csv")
    directory = OutputDirectory((project / output).resolve())
    directory.save_study(parse_study({"summaries": ["a.csv", str(shared)]}, project))
    if not has_directory:
        header, _, settings = directory.find_study_file().read_text().split("\n", 2)
        directory.find_study_file().write_text(f"{header}\n{settings}")
    assert read_study(directory.find_study_file()).summaries == [
        str(project / "a.csv"),
        str(shared),
    ]
    transfer(project, copy := tmp_path / "elsewhere/deeper/copy")
    assert read_study(copy / output / STUDY_FILE).summaries == [str(copy / "a.csv"), str(shared)]


def test_only_an_output_directory_that_moved_alone_keeps_the_original_files(project, tmp_path):
    OutputDirectory(project / "out").save_study(
        parse_study({"summaries": ["a.csv", "b.csv"]}, project)
    )
    alone = shutil.copytree(project / "out", tmp_path / "out")
    assert read_study(alone / STUDY_FILE).summaries == [str(project / f"{n}.csv") for n in "ab"]
    copy = shutil.copytree(project, tmp_path / "copy")
    (copy / "b.csv").unlink()
    assert read_study(copy / "out" / STUDY_FILE).summaries == [str(copy / f"{n}.csv") for n in "ab"]


def test_a_run_in_a_copy_reads_and_prints_the_copys_inputs(prism, project, tmp_path):
    with chdir(project):
        prism("analyze", "a.csv")
    copy = shutil.copytree(project, tmp_path / "copy")
    pl.read_csv(copy / "b.csv").write_csv(copy / "a.csv")
    with chdir(copy):
        assert f"Input: summaries = {copy / 'a.csv'}" in prism("run").stdout
    assert set(read_result(copy / "prism-out", "seed_summary.csv")["Seed"]) == {3, 4, 5}


@pytest.mark.usefixtures("skip_analysis")
def test_a_copied_model_or_a_spelled_out_device_keeps_the_baseline(
    prism, write_study, out, tiny_directory, tmp_path, monkeypatch, computed_cells
):
    output = prism("run", write_study(seeds=1, device=None), "--out", out).stdout
    assert f"Model: {tiny_directory} on " in output
    assert output.index(", in float32.") < output.index("cells to compute")
    device = OutputDirectory(out).get_current_manifest().device
    copy = shutil.copytree(tiny_directory, tmp_path / "model", copy_function=shutil.copyfile)
    monkeypatch.setattr(model_resource, "take_baseline", None)
    prism("run", write_study(seeds=2, model="model", device=device), "--out", out)
    assert StudyContext(read_study(out / STUDY_FILE), OutputDirectory(out)).manifest.model == str(
        copy
    )
    assert len(computed_cells) == 4


@pytest.mark.usefixtures("skip_analysis")
def test_unused_copied_responses_are_reported_with_the_reason(prism, write_study, out, tmp_path):
    prism("run", write_study(seeds=1), "--out", source := tmp_path / "source")

    def run_from_source(**changes):
        return prism("run", write_study(**changes), "--from", source, "--out", out).stdout

    assert "not used" not in run_from_source(seeds=1, layers=[0, 2])
    assert "not used: they are of other seeds, layers, sigma" in run_from_source(seeds=1, rho=[0.5])
    output = run_from_source(seeds=1, prompt=PROMPTS[1])
    assert "not used: this study differs from theirs in its prompt." in output


@pytest.mark.parametrize(("seeds", "expected"), [([], "cuda"), ([0], "cpu")])
def test_a_sweep_takes_a_gpu_only_before_its_first_response(
    open_study_runner, monkeypatch, seeds, expected
):
    monkeypatch.setattr("prism_resources.model.device.list_available_devices", lambda: ["cpu"])
    with open_study_runner(device="auto") as runner:
        runner.take_baseline()
        on_cpu = runner.study.baseline
        for seed in seeds:
            runner.run_seeds([seed])
    on_gpu = on_cpu.model_copy(
        update={"manifest": on_cpu.manifest.model_copy(update={"device": "cuda"})}
    )
    monkeypatch.setattr(
        "prism_resources.model.device.list_available_devices", lambda: ["cuda", "cpu"]
    )
    monkeypatch.setattr(model_resource, "take_baseline", lambda *_: on_gpu)
    for _ in range(2):
        with open_study_runner(device="auto") as runner:
            runner.take_baseline()
            assert runner.study.manifest.device == expected
        monkeypatch.setattr(model_resource, "take_baseline", None)
    assert (
        runner.study.output_directory.read_baseline(
            baseline.compute_baseline_key(runner.study.settings)
        )
        == on_cpu
    )


def test_a_manifest_describes_its_lesion_and_keeps_its_fingerprint(tmp_path):
    settings = {"model": "m", "revision": "r", "dtype": "float32", "device": "cpu", "prompt": "p"}
    procedure = PROCEDURE | {"draw_version": 1, "picture_version": 1}  # as released
    intact = Manifest(**settings, layer_count=4, items=["a"], procedure=procedure)
    assert intact.with_lesion(LesionSpec()) == intact
    OutputDirectory(tmp_path).write_manifest(intact.with_lesion(LesionSpec("zero", ("mlp",))))
    record = json.loads((tmp_path / "sweeps/e28e14271aec5974/manifest.json").read_text())
    assert record["procedure"]["lesion"] == "random zeroing of the MLP matrices"
