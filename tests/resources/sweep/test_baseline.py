"""A new baseline shows no retired picture, and a sweep that has one keeps it."""

from pathlib import Path
from types import SimpleNamespace

import polars as pl
import pytest

from prism_resources.config.study_file import read_study
from prism_resources.naming import BUNDLED
from prism_resources.naming.battery import read_battery
from prism_resources.naming.pictures import open_picture
from prism_resources.resources.model import StudyModel
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import OutputDirectory
from prism_resources.sweep.baseline import read_study_battery, reuse_baseline, take_baseline
from prism_resources.sweep.progress import Progress

REFERENCE = OutputDirectory(Path(__file__).parents[3] / "data/reference")
SETTINGS = read_study(REFERENCE.get_study_file())
FINGERPRINT = "28cd74bf61f27224"


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"seeds": 22},
        {"revision": StudyContext(SETTINGS, REFERENCE).manifest.revision},
        {"battery": str(BUNDLED)},
    ],
    ids=["unchanged", "more seeds", "pinned revision", "named battery"],
)
def test_a_stored_sweep_keeps_its_fingerprint_and_its_retired_picture(changes, tmp_path):
    output_directory = OutputDirectory(tmp_path)
    output_directory.copy_sweeps(REFERENCE)
    study = StudyContext(SETTINGS.model_copy(update=changes), output_directory)
    model = StudyModel(study)
    model.workers = None  # a new baseline would raise
    model.ensure_baseline()
    assert study.manifest.fingerprint == FINGERPRINT
    assert [item.id for item in model.items] == study.manifest.items
    (calendar,) = [item for item in model.items if item.target == "calendar"]
    assert open_picture(calendar.picture).size == (160, 160)


def test_a_new_baseline_shows_no_retired_picture_and_can_be_reused():
    model_spec = StudyContext(SETTINGS, REFERENCE).manifest.model_spec
    workers = SimpleNamespace(
        call=lambda *_: (model_spec, 30, True),
        run_batches=lambda _, items: [
            SimpleNamespace(
                responses=pl.DataFrame([{"response": item.target, "tokens": [1]} for item in items])
            )
        ],
    )
    settings = SETTINGS.model_copy(update={"max_items": 26})
    baseline = take_baseline(settings, [], workers, Progress(), lambda _: None)
    assert [trial.target for trial in baseline.trials[23:]] == ["dice", "knife", "vest"]
    assert reuse_baseline(baseline, settings, settings) == baseline


def test_only_the_bundled_battery_has_retired_pictures():
    assert "calendar" not in {item.target for item in read_battery(BUNDLED)}
    assert {item.picture for item in read_battery(BUNDLED)} == set(BUNDLED.glob("*.png"))
    sentences = BUNDLED.with_name("sentences")
    settings = SETTINGS.model_copy(update={"battery": str(sentences)})
    assert read_study_battery(settings) == read_battery(sentences)
