import shutil

import polars as pl
import pytest
from alembic.script import ScriptDirectory

from benchmarks.simulate import simulate_summaries
from prism_assets.cli.runner import JobRunner, open_runner
from prism_assets.deployment import instance
from prism_resources.config.study_file import read_study
from prism_resources.model.trial import INTACT
from prism_resources.storage.output_directory import OutputDirectory
from prism_resources.sweep.trial_runner import TrialRunner
from tests.assets.placeholders import replace_figures, replace_maps
from tests.outputs import EXAMPLES


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out [1] 100% ü"


@pytest.fixture
def computed_cells(monkeypatch):
    """The lesioned cells that reach the model."""
    cells, original = [], TrialRunner.run_cells

    def run_cells(self, requested_cells, *arguments, **options):
        cells.extend(cell for cell in requested_cells if cell is not INTACT)
        return original(self, requested_cells, *arguments, **options)

    monkeypatch.setattr(TrialRunner, "run_cells", run_cells)
    return cells


@pytest.fixture
def skip_analysis(monkeypatch):
    """For tests of the sweep alone: `prism run` ends after its seeds, at half the cost."""
    run_job = JobRunner.run_job
    monkeypatch.setattr(
        JobRunner,
        "run_job",
        lambda self, name, *seed: None if name == "analyze" else run_job(self, name, *seed),
    )
    monkeypatch.setattr("prism_assets.cli.session._print_summary", lambda _: None)


@pytest.fixture
def open_study_runner(write_study, out):
    """A runner of the small study, to launch single jobs with."""
    return lambda **keys: open_runner(
        read_study(write_study(**keys)), OutputDirectory(out), print, None
    )


@pytest.fixture(scope="session")
def finished_template(tmp_path_factory):
    return tmp_path_factory.mktemp("finished") / "out"


@pytest.fixture
def finished_out(prism, write_study, out, finished_template, computed_cells):
    """`out` after a run of the small study. The first test to need it runs it for all."""
    if not finished_template.exists():
        prism("run", write_study(), "--out", out)
        computed_cells.clear()
        shutil.copytree(out, finished_template)
        return out
    return shutil.copytree(finished_template, out)


@pytest.fixture
def project(tmp_path):
    """A directory with small simulated inputs: scores.csv, loads.csv, a.csv and b.csv."""
    (directory := tmp_path / "project").mkdir()
    pl.read_csv(EXAMPLES / "simulated-scores.csv")[:12].write_csv(directory / "scores.csv")
    pl.read_csv(EXAMPLES / "simulated-loads.csv")[:12, :5].write_csv(directory / "loads.csv")
    for name, seeds in {"a": range(3), "b": range(3, 6)}.items():
        simulate_summaries(seeds, layers=4, steps=1).write_csv(directory / f"{name}.csv")
    return directory


@pytest.fixture(autouse=True)
def _skip_drawing(request, monkeypatch):
    """Drawing is most of a small study's time, so only tests marked `pictures` do it.

    The others get short files with the figures' names.
    """
    if request.node.get_closest_marker("pictures"):
        return
    replace_figures(monkeypatch)


@pytest.fixture
def small_maps(monkeypatch):
    """Cortical maps as short files with their real names."""
    replace_maps(monkeypatch)


@pytest.fixture(scope="session")
def instance_template(tmp_path_factory):
    instance._create_instance(home := tmp_path_factory.mktemp("instance"))
    return home


@pytest.fixture(autouse=True)
def _copy_instance_template(instance_template, monkeypatch):
    """Creating Dagster's databases takes a second. Commands in a subprocess still create them."""

    def copy_template(home):
        ignore = shutil.ignore_patterns(*(path.name for path in home.glob("dagster.yaml")))
        shutil.copytree(instance_template, home, ignore=ignore, dirs_exist_ok=True)

    monkeypatch.setattr(instance, "_create_instance", copy_template)


@pytest.fixture(autouse=True, scope="session")
def _cache_migration_scripts():
    """Dagster imports its hundred migration scripts anew for each run's database."""
    scripts, from_config = {}, ScriptDirectory.from_config

    def get_scripts(config):
        return scripts.setdefault(config.get_main_option("script_location"), from_config(config))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ScriptDirectory, "from_config", get_scripts)
        yield
