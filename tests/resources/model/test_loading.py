import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file, save_file

from prism_resources.errors import PrismError
from prism_resources.model import device, loading, source
from prism_resources.model.loading import choose_setup, load_model, open_model
from prism_resources.model.trial import DEFAULT_MODEL, Answer
from tests.tiny import open_bundled_picture


@pytest.fixture
def model_copy(tiny_directory, tmp_path):
    return shutil.copytree(tiny_directory, tmp_path / "model")


def edit_config(directory, text=None, **settings):
    config = json.loads((directory / "config.json").read_text())
    config["text_config"] |= text or {}
    (directory / "config.json").write_text(json.dumps(config | settings))


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_the_best_device_is_chosen(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert device.choose_device("auto") == expected


def test_an_absent_device_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(PrismError, match="runs on cuda, which this machine lacks"):
        device.choose_device("cuda")


@pytest.mark.parametrize(("native", "expected"), [(True, "bfloat16"), (False, "float32")])
def test_a_cpu_uses_bfloat16_only_with_native_support(monkeypatch, native, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    assert device.choose_dtype("auto", "cpu") == expected


def test_a_model_loads_once(tiny_directory):
    assert load_model(choose_setup(str(tiny_directory))) is load_model(
        choose_setup(str(tiny_directory))
    )


def test_a_directory_path_loads_the_same_instance_as_its_model_spec(tiny_directory, monkeypatch):
    expected = load_model(choose_setup(str(tiny_directory)))
    monkeypatch.chdir(tiny_directory.parent)
    monkeypatch.setenv("HOME", str(tiny_directory.parent))
    name = tiny_directory.name
    for path in (tiny_directory, str(tiny_directory), Path(name), name, f"./{name}", f"~/{name}"):
        assert load_model(path) is expected


def test_a_hub_name_or_no_argument_loads_from_the_hub(tiny_directory, monkeypatch):
    model_spec, names = choose_setup(str(tiny_directory)), []
    monkeypatch.setattr(loading, "choose_setup", lambda name: names.append(name) or model_spec)
    assert load_model() is load_model("lab/model") is load_model(model_spec)
    assert names == [DEFAULT_MODEL, "lab/model"]


@pytest.mark.parametrize("path", [Path("lab/missing"), "./missing"])
def test_a_missing_directory_is_not_treated_as_a_hub_name(path):
    with pytest.raises(PrismError, match=r"missing has no config\.json"):
        load_model(path)


def test_a_directorys_revision_depends_on_its_contents(tiny_directory, model_copy):
    assert choose_setup(str(model_copy)).revision == choose_setup(str(tiny_directory)).revision
    edit_config(model_copy, {"rms_norm_eps": 0.1})
    assert choose_setup(str(model_copy)).revision != choose_setup(str(tiny_directory)).revision


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "bert"}, "type 'bert'"),
        ({"quantization_config": {"bits": 4}}, "quantized"),
        ({"model_type": "t5", "is_encoder_decoder": True}, "an encoder-decoder"),
        ({"model_type": "marian"}, "an encoder-decoder"),
        ({"text": {"quantization_config": {"bits": 4}}}, "quantized"),
    ],
)
def test_an_unsupported_config_is_refused(model_copy, change, message):
    edit_config(model_copy, **change)
    with pytest.raises(PrismError, match=message):
        open_model(choose_setup(str(model_copy)))


def test_missing_weights_are_not_randomly_initialized(model_copy):
    weights = load_file(model_copy / "model.safetensors")
    del weights[next(name for name in weights if "down_proj" in name)]
    save_file(weights, model_copy / "model.safetensors")
    with pytest.raises(PrismError, match="lack 1 weights"):
        open_model(choose_setup(str(model_copy)))


def test_remote_code_is_not_run(model_copy):
    (model_copy / "custom.py").write_text("raise SystemExit('ran')")
    edit_config(
        model_copy, auto_map={"AutoConfig": "custom.A", "AutoModelForImageTextToText": "custom.B"}
    )
    assert type(open_model(choose_setup(str(model_copy))).network).__module__.startswith(
        "transformers."
    )


def test_markup_in_the_prompt_is_refused(tiny):
    with pytest.raises(PrismError, match="remove '<image>'"):
        tiny.build_inputs(open_bundled_picture("candle"), "<image> What is it?")


def test_stray_special_tokens_stay_in_the_text_and_do_not_stop_it(tiny):
    image, end = tiny.tokenizer.convert_tokens_to_ids(["<image>", "<end_of_utterance>"])
    assert image not in tiny.stop_tokens
    assert {end, *tiny.tokenizer.encode("."), *tiny.tokenizer.encode("?")} <= tiny.stop_tokens
    assert tiny.text(Answer((image, end), finite=True)) == "<image>"


@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn])
def test_quantized_tensors_are_refused_without_a_quantization_config(model_copy, dtype):
    weights = load_file(model_copy / "model.safetensors")
    name = next(name for name in weights if "down_proj" in name)
    save_file(weights | {name: weights[name].to(dtype)}, model_copy / "model.safetensors")
    with pytest.raises(PrismError, match=r"is quantized: .*down_proj"):
        open_model(choose_setup(str(model_copy)))


def test_gguf_is_refused(tmp_path):
    (tmp_path / "model-q4.gguf").write_bytes(b"GGUF")
    for path in (tmp_path, tmp_path / "model-q4.gguf"):
        with pytest.raises(PrismError, match="GGUF format"):
            choose_setup(str(path))


def test_a_picture_model_refuses_a_sentence_item(tiny):
    with pytest.raises(PrismError, match="takes pictures"):
        tiny.embed(None, "She lit a")


def test_a_download_works_with_a_very_large_timeout(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    file = source.fetch_files(DEFAULT_MODEL, None, source.CONFIG_GLOBS) / "config.json"
    assert file.is_relative_to(tmp_path)
    assert json.loads(file.read_text())["model_type"] == "idefics3"


def test_a_model_too_large_for_the_gpus_is_refused_before_its_weights_are_fetched(monkeypatch):
    model_spec = choose_setup(DEFAULT_MODEL)._replace(dtype="float32", device="cuda")
    loading.read_config(model_spec)
    monkeypatch.setattr(loading.source, "fetch_files", None)
    monkeypatch.setattr(loading, "choose_device", lambda device: device)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=1e9)
    )
    with pytest.raises(PrismError, match=r"take 1\.0 GB, and at most 0\.9 GB fit"):
        loading.open_model(model_spec)
