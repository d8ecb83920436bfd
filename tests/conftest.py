import gc
import signal

import pytest
from click.testing import CliRunner
from hypothesis import settings

from prism_assets.cli import main
from tests.tiny import TRAINED_TARGETS, build_tiny_model

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # as the command does
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored


def pytest_collection_modifyitems(items):
    """Start the longest tests first, so that no worker is idle at the end."""
    items.sort(key=lambda item: item.path.name != "test_ui.py")


@pytest.fixture(autouse=True)
def _clear_environment(monkeypatch):
    for name in ("PRISM_OUT", "PRISM_INSTANCE", "PRISM_STUDY", "PRISM_SCHEDULER", "DAGSTER_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def _skip_fsync(monkeypatch):
    """A small run would wait for the disk over a hundred times."""
    monkeypatch.setattr("os.fsync", lambda _: None)


@pytest.fixture(scope="session")
def tiny_directory(tmp_path_factory):
    return build_tiny_model(tmp_path_factory.mktemp("tiny-model"))


@pytest.fixture
def prism():
    """Run the command in this process. Any exception but a clean exit fails the test."""

    def invoke(*args, code=0):
        result = CliRunner().invoke(main, [str(arg) for arg in args], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return invoke


@pytest.fixture
def write_study(tmp_path, tiny_directory):
    """A small study of the tiny model. Keywords replace its settings, and None removes one."""
    import tomli_w

    def write(**changes):
        study = {
            "model": str(tiny_directory),
            "device": "cpu",
            "dtype": "float32",
            "max_items": len(TRAINED_TARGETS),
            "layers": [0, 1],
            "sigma": [2.0],
            "rho": [1.0],
            "seeds": 2,
            "permutations": 100,
        } | changes
        path = tmp_path / "study.toml"
        path.write_text(tomli_w.dumps({k: v for k, v in study.items() if v is not None}))
        return path

    return write
