"""`prism run --scheduler`, with two worker processes on loopback."""

import os
import shutil
import signal
from contextlib import closing
from pathlib import Path
from unittest.mock import create_autospec

import pytest
from distributed import Client, LocalCluster

from prism_resources.config.study_file import read_study
from prism_resources.resources.model import StudyModel
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import OutputDirectory
from prism_resources.storage.response_store import ResponseStore
from tests.outputs import read_response_files, read_result
from tests.tiny import TRAINED_TARGETS


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
    directory = tmp_path_factory.mktemp("workers")
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, local_directory=directory, **options
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_worker_with_another_revision_or_device_is_refused(prism, write_study, out, client):
    def patch_worker(name, value):
        from unittest.mock import patch

        from prism_resources.model import loading  # noqa: F401  it must bind the real functions
        from prism_resources.sweep import dask_workers

        with patch(f"prism_resources.model.{name}", lambda *_: value):
            dask_workers._find_mismatch.cache_clear()
            dask_workers._find_mismatch(model_spec)  # a worker caches this

    arguments = ["run", write_study(), "--out", out, "--scheduler", client.scheduler.address]
    study = StudyContext(read_study(write_study()), OutputDirectory(out))
    model_spec = StudyModel(study).ensure_baseline().manifest.model_spec
    client.run(patch_worker, "source.resolve_revision", "other")
    assert "its copy of the model is revision other" in prism(*arguments, code=1).stderr
    client.run(patch_worker, "device.list_available_devices", ["mps"])
    assert "is refused: the sweep runs on cpu" in prism(*arguments, code=1).stderr
    client.run(patch_worker, "device.list_available_devices", ["cpu"])
    assert not read_response_files(out)


def test_two_workers_equal_one_process_though_one_is_killed(
    prism, write_study, out, client, computed_cells, tmp_path, monkeypatch
):
    worker_pids, save = [min(client.run(os.getpid).values())], ResponseStore.save

    def save_and_kill(*arguments):
        save(*arguments)
        if worker_pids:
            os.kill(worker_pids.pop(), signal.SIGKILL)

    study = write_study(seeds=4, layers=None)
    monkeypatch.setattr(ResponseStore, "save", save_and_kill)
    prism("run", study, "--out", out, "--scheduler", client.scheduler.address)
    assert not computed_cells
    assert not worker_pids
    assert len(list(out.glob("encoded/*"))) == len(TRAINED_TARGETS)
    prism("run", study, "--out", tmp_path / "local")
    assert read_result(out, "responses.parquet").equals(
        read_result(tmp_path / "local", "responses.parquet")
    )


def test_workers_encode_each_picture_once_and_never_a_cached_one(write_study, out, client):
    def count_encodings():
        from prism_resources.model.loaded import Model

        if not hasattr(Model.embed, "call_count"):
            Model.embed = create_autospec(Model.embed, side_effect=Model.embed)
        return Model.embed.call_count

    def run_seeds(seeds):
        study = StudyContext(read_study(write_study(prompt="Name it.")), OutputDirectory(out))
        with closing(StudyModel(study, client.scheduler.address)) as model:
            model.ensure_baseline()
            for seed in seeds:
                model.run_seed(study.get_design, seed)
        return sum(client.run(count_encodings).values())

    client.wait_for_workers(2)
    client.run(count_encodings)
    assert run_seeds([0]) == len(TRAINED_TARGETS)
    for directory in client.run(lambda dask_worker: dask_worker.local_directory).values():
        shutil.rmtree(Path(directory) / "prism", ignore_errors=True)
    assert run_seeds([1]) == len(TRAINED_TARGETS)


def test_a_wrong_address_is_named(prism, write_study, out):
    result = prism("run", write_study(), "--out", out, "--scheduler", "wrong://127.0.0.1:1", code=1)
    assert "No Dask scheduler answers at wrong://127.0.0.1:1" in result.stderr
