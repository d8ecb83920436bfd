"""A loaded model: prompt encoding, answer decoding, change detection and engine selection."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary
from transformers import GenerationConfig

from prism_resources.errors import SettingError
from prism_resources.model import lesion, probes, state
from prism_resources.model.engine.checked import CheckedEngine
from prism_resources.model.engine.decoder import Decoder, is_supported
from prism_resources.model.engine.kernels import NO_ACCELERATION
from prism_resources.model.families import Family, shrink_picture
from prism_resources.model.prompts import Inputs, move_inputs, serialize_inputs, to_model_inputs
from prism_resources.model.trial import (
    DEFAULT_FORMAT,
    DEFAULT_LESION,
    FORMAT_KEYS,
    Answer,
    Cell,
    LesionSpec,
    PromptFormat,
)

if TYPE_CHECKING:
    from PIL.Image import Image

SENTENCE_END = re.compile(r"""[.!?]["')\]*\s]*$""")


class _EmbeddingsCaptured(Exception):
    """Raised by a pre-hook to abort the forward pass and return the decoder's keyword arguments."""


class Model:
    """A transformers model with its processor or tokenizer."""

    def __init__(self, network: Any, processor: Any, family: Family) -> None:
        self.network = network.eval().requires_grad_(False)
        self._processor, self.family = processor, family
        self.tokenizer = getattr(processor, "tokenizer", processor)
        paths = {module: path for path, module in network.named_modules()}
        self._layers_path = paths[lesion.find_decoder_layers(network)]
        # The modules that `embed` does not run.
        final_norm = getattr(network.get_decoder(), "norm", None)
        output_modules = final_norm, network.get_output_embeddings()
        self._decoding_paths = [self._layers_path]
        self._decoding_paths += [paths[module] for module in output_modules if module in paths]
        self._prompt_sources = WeakIdKeyDictionary()  # result of `embed` -> its arguments
        eos_ids = network.generation_config.eos_token_id
        eos_ids = eos_ids if isinstance(eos_ids, list) else [eos_ids]
        self._eos_tokens = frozenset([*eos_ids, self.tokenizer.eos_token_id]) - {None}
        # A release's config may set penalties or beams, which override greedy decoding.
        network.generation_config = self.build_greedy_config()
        self.acceleration = NO_ACCELERATION
        self.fast: bool = (
            (family.embeds or not family.takes_pictures)
            and is_supported(network.config.get_text_config())
            and len({weight.device for weight in network.parameters()}) == 1
            and (family.takes_pictures or network.config is network.config.get_text_config())
            and probes.is_fast_engine_equivalent(network, self.tokenizer, self.decoder)
        )
        if self.fast and network.device.type == "cuda":
            self.acceleration = probes.select_acceleration(network, self.tokenizer)
            self.decoder.acceleration = self.acceleration
        self.record_intact_state()
        self._decoder_key = self._get_decoder_key({})

    @property
    def layers(self) -> nn.ModuleList:
        return self.network.get_submodule(self._layers_path)

    @property
    def uses_embeddings(self) -> bool:
        """Whether an encoded prompt holds embeddings, and not token ids and pixels."""
        return self.fast or self.family.embeds

    def build_greedy_config(self) -> GenerationConfig:
        return GenerationConfig(pad_token_id=min(self._eos_tokens, default=0))

    def record_intact_state(self) -> None:
        """Take the snapshots that `find_changes` compares with."""
        self._intact_structure = state.capture_structure(self.network)
        self._intact_values = state.capture_values(self.network, all_buffers=self.fast)

    def find_structure_changes(self) -> list[tuple[str, str]]:
        """Return the hooks, and the changes to modules, code and settings. Reads no weights."""
        structure = state.capture_structure(self.network)
        return state.find_hooks(self.network) + state.find_differences(
            self._intact_structure, structure
        )

    def find_changes(self) -> state.Changes:
        """Compare `network` with its state at load, in one pass over the weights."""
        structure = self.find_structure_changes()
        current = state.capture_values(self.network, all_buffers=self.fast)
        values = {
            key: current.get(key) for key in state.find_differences(self._intact_values, current)
        }
        prefixes = tuple(f"{path}." for path in self._decoding_paths)
        affects_encoding = any(
            not f"{path}.".startswith(prefixes) for path, _ in [*structure, *values]
        )
        return state.Changes(structure, values, affects_encoding)

    def get_tensor_addresses(self) -> list[tuple[int, int]]:
        """Identify each tensor and its storage, which `lesioned` swaps and must restore."""
        return [
            (id(tensor), tensor.data_ptr()) for tensor in state.get_tensors(self.network).values()
        ]

    def _get_decoder_key(self, changed_values: state.Snapshot) -> object:
        # A decoder refers to modules and storages, so equal values in other ones invalidate it too.
        return changed_values, self.get_tensor_addresses(), list(self.network.modules())

    def refresh_decoder(self, changes: state.Changes) -> Decoder:
        """Return `decoder`, rebuilt if the weights are no longer those that it was built from."""
        key = self._get_decoder_key(changes.values)
        if key != self._decoder_key:
            self.decoder, self._decoder_key = Decoder(self.network, self.acceleration), key
        return self.decoder

    def restore_inputs(
        self, prompts: Sequence[Tensor], changes: state.Changes | None = None
    ) -> Sequence[Tensor]:
        """Replace results of `embed` by token ids and pixels, if the network's encoding changed."""
        sources = [self._prompt_sources.get(prompt) for prompt in prompts]
        if not any(sources) or not (changes or self.find_changes()).affects_encoding:
            return prompts
        return [
            serialize_inputs(self.build_inputs(*source)) if source else prompt
            for prompt, source in zip(prompts, sources, strict=True)
        ]

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.network, self.acceleration)

    @cached_property
    def supports_batching(self) -> bool:
        """Whether several prompts can be left-padded into one call to `generate`."""
        is_paddable = self.family.embeds or not self.family.takes_pictures
        return is_paddable and probes.is_batching_equivalent(self)

    def engine(self, prompts: Sequence[Tensor], *, require_intact: bool = False) -> CheckedEngine:
        """Return an engine for `prompts`, each a result of `embed`.

        With `require_intact`, its `answer` raises PrismError if `network` has been modified.
        """
        return CheckedEngine(self, prompts, require_intact=require_intact)

    def build_inputs(
        self, picture: "Image | None", prompt: str, prompt_format: PromptFormat = DEFAULT_FORMAT
    ) -> Any:
        """Return the keyword arguments for `network.generate`, on the CPU."""
        self._validate_item(picture, prompt, prompt_format)
        if picture is not None and prompt_format.image_size:
            picture = shrink_picture(picture, prompt_format.image_size)
        options = {"prompt_format": prompt_format} if self.family.takes_format else {}
        inputs = self.family.build_inputs(self._processor, picture, prompt, **options)
        if not inputs["input_ids"].numel():
            raise SettingError(f"battery: {prompt!r} encodes to no tokens. Write a sentence.")
        return inputs

    def _validate_item(self, picture: object, prompt: str, prompt_format: PromptFormat) -> None:
        takes_pictures = self.family.takes_pictures
        if (picture is not None) != takes_pictures:
            item_kind = "pictures" if takes_pictures else "sentences, not pictures"
            raise SettingError(f"battery: this model takes {item_kind}. Choose a battery of those.")
        supported_keys = (
            FORMAT_KEYS if self.family.takes_format else ["image_size"] * takes_pictures
        )
        if unused_keys := prompt_format.settings.keys() - supported_keys:
            raise SettingError(
                f"{min(unused_keys)}: this model's inputs have no use for it. Remove the key, and "
                "put any instructions in prompt."
            )
        texts = {"prompt" if takes_pictures else "battery": prompt} | prompt_format.settings
        for token, (key, text) in product(self.tokenizer.all_special_tokens, texts.items()):
            if token in str(text):
                raise SettingError(
                    f"{key}: remove {token!r}. PRISM adds the model's markup itself."
                )

    def embed(
        self, picture: "Image | None", prompt: str, prompt_format: PromptFormat = DEFAULT_FORMAT
    ) -> Tensor:
        """Encode an item for `engine`, on the CPU. If `picture` is None, `prompt` is a sentence."""
        encoded = self.encode_inputs(self.build_inputs(picture, prompt, prompt_format))
        if self.uses_embeddings:
            self._prompt_sources[encoded] = picture, prompt, prompt_format
        return encoded

    @torch.inference_mode()
    def encode_inputs(self, inputs: Inputs) -> Tensor:
        """Return the prompt for token ids and pixels: as embeddings, if the decoder takes those."""
        if not self.uses_embeddings:
            return serialize_inputs(inputs)
        inputs = move_inputs(inputs, self.network)
        if not self.family.takes_pictures:
            return self.network.get_input_embeddings()(inputs["input_ids"][0]).cpu()
        arguments = self._capture_decoder_arguments(inputs)
        embeddings, positions = arguments["inputs_embeds"][0].cpu(), arguments.get("position_ids")
        if positions is None or positions.ndim < 3:
            return embeddings
        return serialize_inputs(to_model_inputs(embeddings) | {"position_ids": positions.cpu()})

    def _capture_decoder_arguments(self, inputs: Inputs) -> dict[str, Any]:
        """Run the model's forward pass, which merges picture and text, up to the decoder."""

        def raise_arguments(_module: object, _args: object, kwargs: dict[str, Any]) -> None:
            raise _EmbeddingsCaptured(kwargs)

        with self.network.get_decoder().register_forward_pre_hook(
            raise_arguments, with_kwargs=True
        ):
            try:
                self.network(**inputs)
            except _EmbeddingsCaptured as captured:
                return dict(captured.args[0])
        raise AssertionError("The forward pass never reached the decoder.")

    def validate_lesion(self, lesion_spec: LesionSpec, layers: Sequence[int] | None = None) -> None:
        """Raise SettingError unless `lesion_spec.matrices` selects weights in each of `layers`."""
        lesion.validate_lesion(self.layers, lesion_spec, layers)

    def lesioned(
        self, cell: Cell, lesion_spec: LesionSpec = DEFAULT_LESION
    ) -> AbstractContextManager[None]:
        """Apply the lesion of `cell` to `network` until the block exits, even by an exception."""
        kernel = self.acceleration.kernels.multiply_slice
        return lesion.apply_lesion(self.layers, cell, lesion_spec, kernel)

    @cached_property
    def stop_tokens(self) -> frozenset[int]:
        """The ids of the EOS tokens and of the tokens that end a sentence."""
        texts = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        return self._eos_tokens | {i for i, text in enumerate(texts) if SENTENCE_END.search(text)}

    def text(self, answer: Answer) -> str | None:
        """Decode `answer`, keeping special tokens but EOS. Return None if it is not `finite`."""
        if not answer.finite:
            return None
        output_tokens = [token for token in answer.tokens if token not in self._eos_tokens]
        return str(self.tokenizer.decode(output_tokens)).strip()
