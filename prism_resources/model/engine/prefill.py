"""Prefill of prompts of equal length, each under its own lesion, one layer at a time."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from torch import Tensor

from prism_resources.model.engine.attention import (
    attend_all_positions,
    attend_last_position,
    select_backends,
)
from prism_resources.model.engine.batching import split_evenly
from prism_resources.model.engine.decoder import Block, Decoder
from prism_resources.model.engine.kernels import EAGER_KERNELS, Rotation


class Lesion(NamedTuple):
    first_layer: int
    blocks: dict[int, Block]  # by layer


def run_layer(
    decoder: Decoder, block: Block, hidden: Tensor, cache: Tensor, rotation: Rotation, is_top: bool
) -> None:
    """Run `hidden`, [rows, positions, width], through `block` in place.

    Its keys and values go into the last positions of `cache`, after those of any earlier tokens.
    The top layer computes an output only for the last position.
    """
    kernels, min_elements, _ = decoder.acceleration
    kernels = kernels if hidden.numel() >= min_elements else EAGER_KERNELS
    queries, keys, values = block.project_qkv(hidden, kernels)
    kernels.store_keys_values(cache[:, -hidden.shape[1] :], keys, values, rotation)
    queries = kernels.rotate_heads(queries, rotation)
    with select_backends(1 if is_top else cache.shape[1]):
        if is_top:
            attended = attend_last_position(queries[:, -1:], cache, None)
            hidden[:, -1:] = block.add_output(hidden[:, -1:].clone(), attended)
        else:
            block.add_output(hidden, attend_all_positions(queries, cache), kernels)


def run_prefill(
    decoder: Decoder,
    lesions: Sequence[Lesion],
    hidden: Tensor,
    cache: Tensor,
    rotation: Rotation,
    tile_tokens: int,
) -> Tensor:
    """Run each row from its lesion's first layer up, and return the last outputs, [rows, width].

    `lesions` has one entry per row, in ascending order of `first_layer`. `hidden` holds each row's
    input to that layer, and `cache`, [layers, rows, positions, ...], its keys and values below it.
    Neighbouring rows share a matmul in every layer that their lesions leave intact.
    """
    first_layers = [lesion.first_layer for lesion in lesions]
    for layer, intact_block in enumerate(decoder.blocks):
        blocks = [lesion.blocks.get(layer, intact_block) for lesion in lesions]
        for block, rows in groupby(range(bisect_right(first_layers, layer)), blocks.__getitem__):
            for tile in split_evenly(list(rows), tile_tokens // hidden.shape[1]):
                span, is_top = slice(tile[0], tile[-1] + 1), layer == len(cache) - 1
                run_layer(decoder, block, hidden[span], cache[layer, span], rotation, is_top)
    return hidden[:, -1].clone()
