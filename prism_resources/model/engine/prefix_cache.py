"""The prefix cache: each prompt's intact activations, from which a lesion's prefill starts."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from prism_resources.model.engine.batching import group_by_key, split_evenly
from prism_resources.model.engine.decoder import Decoder
from prism_resources.model.engine.kernels import Rotation
from prism_resources.model.engine.prefill import run_layer
from prism_resources.model.prompts import EmbeddedPrompt

COMMON = -1  # in place of an item's index: the tokens that all prompts start with
MIN_COMMON_FRACTION = 1 / 32  # a shorter common start saves less than its own pass costs


def get_common_prefix_length(prompts: Sequence[EmbeddedPrompt]) -> int:
    """Return the number of leading tokens that are equal in all `prompts`, short of any's last."""
    first = prompts[0]
    length = min(len(prompt.embeddings) for prompt in prompts) - 1
    for embeddings, positions in prompts[1:]:
        is_equal = (embeddings[:length] == first.embeddings[:length]).all(dim=1)
        is_equal &= (positions[:, :length] == first.positions[:, :length]).all(dim=0)
        length = int(is_equal.cumprod(0).sum())
    return length if len(prompts) > 1 else 0


class Segment(NamedTuple):
    """A prompt's tokens from index `start` on. Those with equal `layout` can share a batch."""

    embeddings: Tensor  # [tokens, width]
    positions: Tensor  # [axes, tokens]
    start: int
    layout: bytes

    @property
    def stop(self) -> int:
        return self.start + len(self.embeddings)


class Activations:
    """A segment's input to each layer up to `depth`, and its keys and values below `depth`."""

    def __init__(self, decoder: Decoder, segment: Segment) -> None:
        layer_count, (token_count, width) = len(decoder.blocks), segment.embeddings.shape
        template = decoder.embed.weight
        self.inputs = template.new_empty(layer_count, token_count, width)
        self.keys_values = template.new_empty(layer_count, token_count, *decoder.kv_shape)
        self.inputs[0], self.depth = segment.embeddings, 0


class PrefixCache:
    """The intact activations of `prompts`, computed as deep as lesions need them.

    `segments` has each item's own tokens, and under COMMON those that precede them, if any.
    """

    def __init__(self, decoder: Decoder, prompts: Sequence[EmbeddedPrompt]) -> None:
        self._decoder = decoder
        start = get_common_prefix_length(prompts)
        if start < MIN_COMMON_FRACTION * min(len(prompt.embeddings) for prompt in prompts):
            start = 0
        self.segments = {item: _slice_prompt(prompt, start) for item, prompt in enumerate(prompts)}
        if start:
            self.segments[COMMON] = _slice_prompt(prompts[0], 0, start)
        self.activations: dict[int, Activations] = {}

    def count_bytes(self, item: int) -> int:
        decoder, embeddings = self._decoder, self.segments[item].embeddings
        element_count = embeddings.numel() + len(embeddings) * prod(decoder.kv_shape)
        return len(decoder.blocks) * element_count * decoder.embed.weight.element_size()

    def compute_rotation(self, item: int) -> Rotation:
        positions = self.segments[item].positions.to(self._decoder.embed.weight.device)
        return self._decoder.compute_rotation(positions[:, None])

    def load(self, depths: Mapping[int, int], max_bytes: int, tile_tokens: int) -> None:
        """Compute each item's activations up to its layer in `depths`, and evict others to fit."""
        if COMMON in self.segments:
            depths = {COMMON: max(depths.values()), **depths}
        unused_items = [item for item in self.activations if item not in depths]
        excess_bytes = sum(map(self.count_bytes, [*depths, *unused_items])) - max_bytes
        while unused_items and excess_bytes > 0:
            excess_bytes -= self.count_bytes(unused_items[-1])
            del self.activations[unused_items.pop()]
        for item in depths.keys() - self.activations.keys():
            self.activations[item] = Activations(self._decoder, self.segments[item])
        for items in group_by_key(depths, lambda item: self.segments[item].layout):
            rotation, segment = self.compute_rotation(items[0]), self.segments[items[0]]
            for layer in range(max(depths[item] for item in items)):
                pending = [
                    self.activations[item]
                    for item in items
                    if self.activations[item].depth == layer < depths[item]
                ]
                for tile in split_evenly(pending, tile_tokens // len(segment.embeddings)):
                    self._extend_tile(tile, layer, segment, rotation)

    def _extend_tile(
        self, tile: Sequence[Activations], layer: int, segment: Segment, rotation: Rotation
    ) -> None:
        decoder = self._decoder
        hidden = torch.stack([activations.inputs[layer] for activations in tile])
        cache = hidden.new_empty(len(tile), segment.stop, *decoder.kv_shape)
        if segment.start:
            cache[:, : segment.start] = self.activations[COMMON].keys_values[layer]
        run_layer(decoder, decoder.blocks[layer], hidden, cache, rotation, is_top=False)
        for row, activations in enumerate(tile):
            activations.inputs[layer + 1] = hidden[row]
            activations.keys_values[layer] = cache[row, segment.start :]
            activations.depth += 1


def _slice_prompt(prompt: EmbeddedPrompt, start: int, stop: int | None = None) -> Segment:
    positions = prompt.positions[:, start:stop]
    return Segment(prompt.embeddings[start:stop], positions, start, positions.numpy().tobytes())
