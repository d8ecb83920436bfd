"""A sweep finishes with the draw and the encoding that it began with."""

import polars as pl
import pytest
from safetensors.torch import load_file, save_file

from prism_resources.config.study_file import read_study
from prism_resources.errors import PrismError
from prism_resources.model import device
from prism_resources.model.loading import load_model
from prism_resources.model.prompts import serialize_inputs
from prism_resources.model.trial import DEFAULT_PROMPT, Cell, LesionSpec
from prism_resources.naming.pictures import open_picture
from prism_resources.resources import replay
from prism_resources.resources import study as study_module
from prism_resources.resources.model import StudyModel
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import OutputDirectory
from prism_resources.sweep import baseline
from prism_resources.sweep.encoding import Encoding
from prism_resources.sweep.trial_runner import encode_item

CELL = Cell(1, 0, 2.0, 1.0)


@pytest.fixture
def run_seed(write_study, tmp_path):
    def run(seed, **keys):
        study = StudyContext(read_study(write_study(**keys)), OutputDirectory(tmp_path / "out"))
        model = StudyModel(study)
        model.ensure_baseline()
        model.run_seed(study.get_design, seed)
        return study

    return run


@pytest.fixture
def old_manifest(run_seed, monkeypatch):
    """That of a sweep whose seed 0 was run with version 1 of the draw and of the encoding."""
    with monkeypatch.context() as patch:
        patch.setattr(study_module, "DRAW_VERSION", 1)
        patch.setattr(baseline, "PICTURE_VERSION", 1)
        return run_seed(0).manifest


def read_tokens(study, cell):
    (trials,) = study.get_design(cell.seed)
    responses = study.output_directory.open_responses(study.manifest).read(cell.seed, trials)
    return dict(responses.filter(pl.col("layer") == cell.layer).select("item", "tokens").rows())


def compute_tokens(study, cell, draw_version):
    model, items = load_model(study.manifest.model_spec), StudyModel(study).items
    prompts = [model.embed(open_picture(item.picture), DEFAULT_PROMPT) for item in items]
    (answers,) = model.engine(prompts).answer([cell], LesionSpec(draw_version=draw_version))
    return {item.id: list(answer.tokens) for item, answer in zip(items, answers, strict=True)}


def test_an_old_sweep_resumes_with_its_draw_and_a_new_one_takes_the_new_draw(
    run_seed, old_manifest
):
    study = run_seed(1, revision=old_manifest.revision)  # which takes a new baseline
    assert study.manifest.fingerprint == old_manifest.fingerprint
    assert read_tokens(study, CELL) == compute_tokens(study, CELL, 1)
    assert read_tokens(study, CELL) != compute_tokens(study, CELL, 2)
    assert run_seed(0, matrices=["mlp"]).manifest.lesion_spec.draw_version == 2
    study = run_seed(1, prompt="Name it.")
    assert study.manifest.lesion_spec.draw_version == study.manifest.prompt_format.version == 2


@pytest.mark.parametrize(
    "key", [{"image_size": 60}, {"system_prompt": "."}, {"answer_prefix": "C"}]
)
def test_each_format_key_has_its_own_baseline_sweep_and_encoded_pictures(run_seed, key, tmp_path):
    study = run_seed(0)
    settings, manifest = study.settings.model_copy(update=key), study.manifest
    assert baseline.compute_baseline_key(settings) != study.baseline_key
    assert baseline.reuse_baseline(study.baseline, study.settings, settings) is None
    other = manifest.model_copy(update=key)
    assert manifest.list_differences(other) == list(key)
    model, item = load_model(manifest.model_spec), StudyModel(study).items[0]
    first, second = (
        encode_item(model, Encoding.from_manifest(m), item, tmp_path) for m in (manifest, other)
    )
    assert not first.equal(second)


def test_cached_pixels_of_an_earlier_release_become_embeddings(run_seed, tmp_path):
    study = run_seed(0)
    model, encoding = load_model(study.manifest.model_spec), Encoding.from_manifest(study.manifest)
    item, other_item = StudyModel(study).items[:2]
    question = open_picture(other_item.picture), DEFAULT_PROMPT
    path = encoding.get_cache_path(tmp_path, item)
    save_file({"prompt": serialize_inputs(model.build_inputs(*question))}, path)
    assert encode_item(model, encoding, item, tmp_path).equal(model.embed(*question))
    assert load_file(path)["prompt"].equal(model.embed(*question))


def test_a_twins_lesion_is_refused_where_it_cannot_be_reproduced(
    run_seed, old_manifest, monkeypatch
):
    study = run_seed(1)
    assert replay.select_reproducing_manifest(study, CELL) == old_manifest
    assert replay.replay_errors(study, CELL)
    with monkeypatch.context() as patch:  # another GPU model draws other values for the same key
        patch.setattr("prism_resources.model.lesion.compute_digest", lambda *_: "1")
        assert not replay.replay_errors(study, CELL)

    on_gpu = old_manifest.model_copy(update={"device": "cuda"})
    monkeypatch.setattr(StudyContext, "manifest", on_gpu)
    monkeypatch.setattr(replay, "replay_errors", lambda *_: False)
    for devices in (["cpu"], ["cuda", "cpu"]):
        monkeypatch.setattr(device, "list_available_devices", devices.copy)
        with pytest.raises(PrismError, match="cannot be reproduced here"):
            replay.select_reproducing_manifest(study, CELL)
    monkeypatch.setattr(StudyContext, "manifest", on_gpu.with_draw_version(2))
    monkeypatch.setattr(device, "list_available_devices", lambda: ["cpu"])
    assert replay.select_reproducing_manifest(study, CELL).device == "cpu"
