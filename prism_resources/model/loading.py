"""Loading a model once per process, and rejecting models that cannot be lesioned."""

from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError, safe_open
from transformers import AutoConfig, PreTrainedConfig
from transformers.utils import logging

from prism_resources.errors import SettingError
from prism_resources.model import source
from prism_resources.model.device import (
    choose_device,
    choose_device_map,
    choose_dtype,
    reuse_freed_memory,
)
from prism_resources.model.engine.general import GeneralEngine
from prism_resources.model.families import Family, get_family
from prism_resources.model.loaded import Model
from prism_resources.model.trial import DEFAULT_MODEL, DEFAULT_PROMPT, INTACT, ModelSpec

FLOAT_DTYPES = ("F64", "F32", "F16", "BF16")
# What transformers raises on files or an architecture that it cannot handle.
LOAD_ERRORS = (
    OSError,
    ValueError,
    TypeError,
    AttributeError,
    ImportError,
    RuntimeError,
    SafetensorError,
)


def choose_setup(
    model: str, revision: str | None = None, dtype: str = "auto", device: str = "auto"
) -> ModelSpec:
    """Resolve `revision` and each "auto" for `model`, a hub name or an absolute directory path."""
    device = choose_device(device)
    revision = source.resolve_revision(model, revision)
    return ModelSpec(model, revision, choose_dtype(dtype, device), device)


@lru_cache(maxsize=1)
def read_config(model_spec: ModelSpec) -> tuple[Any, Family]:
    """Return the model's config and family without fetching weights, or raise SettingError."""
    logging.set_verbosity_error()
    directory = source.fetch_files(model_spec.model, model_spec.revision, source.CONFIG_GLOBS)
    if "gguf" in model_spec.model.lower() and not source.is_directory(model_spec.model):
        raise source.build_quantization_error(model_spec.model, "is in GGUF format")
    try:
        settings, _ = PreTrainedConfig.get_config_dict(directory)
    except OSError as error:
        raise SettingError(
            f"model: cannot read the config.json of {model_spec.model}: {error}"
        ) from error
    sections = (settings, settings.get("text_config") or {})
    if any(
        section.get(key) for section in sections for key in ("quantization_config", "quantization")
    ):
        raise source.build_quantization_error(model_spec.model)
    remedy = "Use a decoder-only language model or image-text model that transformers includes."
    encoder_decoder_error = SettingError(
        f"model: {model_spec.model} is an encoder-decoder. {remedy}"
    )
    if any(section.get("is_encoder_decoder") for section in sections):
        raise encoder_decoder_error
    family = get_family(settings.get("model_type", ""))
    if family is None:
        raise SettingError(
            f"model: {model_spec.model} is of type {settings.get('model_type')!r}, which PRISM "
            f"cannot run. {remedy}"
        )
    config = AutoConfig.from_pretrained(directory, trust_remote_code=False)
    if config.is_encoder_decoder or config.get_text_config().is_encoder_decoder:
        raise encoder_decoder_error
    return config, family


def read_layer_count(model_spec: ModelSpec) -> int:
    return int(read_config(model_spec)[0].get_text_config().num_hidden_layers)


def accepts_pictures(model_spec: ModelSpec) -> bool:
    return read_config(model_spec)[1].takes_pictures


def open_model(model_spec: ModelSpec) -> Model:
    """Load a new instance of the model, bypassing the cache of `load_model`."""
    if choose_device(model_spec.device) == "cpu":
        reuse_freed_memory()
    config, family = read_config(model_spec)
    logging.disable_progress_bar()
    try:
        placement = _choose_placement(config, family, model_spec)
        directory = source.fetch_files(
            model_spec.model, model_spec.revision, source.CONFIG_GLOBS + source.WEIGHT_GLOBS
        )
        _raise_on_quantized_weights(directory, model_spec.model)
        processor = _load_processor(directory, family)
        model = Model(_load_weights(directory, family, model_spec, placement), processor, family)
        if not model.fast:
            _run_smoke_test(model, family)
    except LOAD_ERRORS as error:
        reason = str(error).strip().partition("\n")[0]
        raise SettingError(f"model: cannot load {model_spec.model}: {reason}") from error
    return model


_open_cached_model = lru_cache(maxsize=1)(open_model)


def load_model(model: ModelSpec | str | Path = DEFAULT_MODEL) -> Model:
    """Return the loaded model. The process caches the most recent one, by its ModelSpec.

    `model` is a hub name, a directory written by `save_pretrained`, or a ModelSpec from
    `choose_setup`, which also sets the revision, dtype and device.
    """
    if not isinstance(model, ModelSpec):
        model = choose_setup(source.resolve_model_name(model))
    return _open_cached_model(model)


def _raise_on_quantized_weights(directory: Path, model: str) -> None:
    """Raise SettingError on quantized tensors, which transformers would cast without scaling."""
    for file in directory.glob(*source.WEIGHT_GLOBS):
        with safe_open(file, "pt") as tensors:
            for name in filter(lambda key: "weight" in key, tensors.keys()):
                if (dtype := tensors.get_slice(name).get_dtype()) not in FLOAT_DTYPES:
                    raise source.build_quantization_error(
                        model, f"is quantized: {name} is stored as {dtype}"
                    )


def _get_model_class(family: Family) -> Any:
    class_name = "AutoModelForImageTextToText" if family.takes_pictures else "AutoModelForCausalLM"
    return getattr(transformers, class_name)


def _choose_placement(config: Any, family: Family, model_spec: ModelSpec) -> dict[str, object]:
    """Size the model from its config alone, so that one that cannot fit is never downloaded."""
    if model_spec.device == "cpu":
        return {}
    with torch.device("meta"):
        skeleton = _get_model_class(family).from_config(deepcopy(config), trust_remote_code=False)
    weight_bytes = skeleton.num_parameters() * getattr(torch, model_spec.dtype).itemsize
    return choose_device_map(model_spec.model, weight_bytes, model_spec.device)


def _load_processor(directory: Path, family: Family) -> Any:
    processor_class = getattr(transformers, family.processor_class)
    processor = processor_class.from_pretrained(directory, trust_remote_code=False)
    if hasattr(processor, "image_processor"):
        # The default backend depends on what is installed, and each resizes to other pixels.
        processor.image_processor = transformers.AutoImageProcessor.from_pretrained(
            directory, backend="pil", trust_remote_code=False
        )
    return processor


def _load_weights(
    directory: Path, family: Family, model_spec: ModelSpec, placement: dict[str, object]
) -> Any:
    network, loading_info = _get_model_class(family).from_pretrained(
        directory,
        dtype=getattr(torch, model_spec.dtype),
        **placement,
        trust_remote_code=False,
        use_safetensors=True,
        output_loading_info=True,
    )
    if missing := sorted(
        loading_info["missing_keys"]
    ):  # transformers would initialize them randomly
        raise ValueError(f"its files lack {len(missing)} weights, such as {missing[0]}.")
    return network


def _run_smoke_test(model: Model, family: Family) -> None:
    """Run one intact trial, so that an unsupported architecture fails at load, not in a sweep."""
    from PIL import Image

    picture = Image.new("RGB", (224, 224), "white") if family.takes_pictures else None
    GeneralEngine(model, [model.embed(picture, DEFAULT_PROMPT)]).answer([INTACT])
    model.record_intact_state()  # RWKV rescales its weights in its first forward pass
