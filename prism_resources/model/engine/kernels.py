"""The elementwise passes of a decoder layer, and the optimizations that a GPU may use."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import rms_norm, silu

from prism_resources.model.lesion import multiply_slice

Rotation = tuple[Tensor, Tensor]  # cosines and signed sines, broadcastable to the heads


def normalize(x: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    if x.is_cpu:  # where rms_norm takes twice as long if it is given the weight
        return rms_norm(x, weight.shape, eps=epsilon).mul_(weight)
    return rms_norm(x, weight.shape, weight, epsilon)


def rotate_heads(heads: Tensor, rotation: Rotation) -> Tensor:
    """Return `heads`, [rows, positions, heads, head width], with the rotary encoding applied."""
    cos, sin = rotation
    return heads.roll(heads.shape[-1] // 2, dims=-1).mul_(sin).addcmul_(heads, cos)


def store_keys_values(cache: Tensor, keys: Tensor, values: Tensor, rotation: Rotation) -> None:
    cache.copy_(torch.cat([rotate_heads(keys, rotation), values], dim=2))


def apply_gate(gate: Tensor, up: Tensor) -> Tensor:
    """Return silu(gate)·up, in the memory of `gate`."""
    return silu(gate, inplace=True).mul_(up)


class Kernels(NamedTuple):
    normalize: Callable[..., Tensor] = normalize
    rotate_heads: Callable[..., Tensor] = rotate_heads
    store_keys_values: Callable[..., None] = store_keys_values
    apply_gate: Callable[..., Tensor] = apply_gate
    multiply_slice: Callable[..., Tensor] = multiply_slice


EAGER_KERNELS = Kernels()


def compile_kernels() -> Kernels:
    """Return the kernels fused by torch.compile, which compiles each at its first call."""
    options: dict[str, Any] = {"emulate_precision_casts": True}
    return Kernels._make(torch.compile(kernel, options=options) for kernel in EAGER_KERNELS)


class Acceleration(NamedTuple):
    """The optimizations in use. The probes at load select a GPU's."""

    kernels: Kernels = EAGER_KERNELS  # for prefill and lesion draws
    min_kernel_elements: int = 2**21  # below this, a compiled call costs more than it saves
    max_graph_bytes: int = 0  # a decoding step that reads at most this many runs as a CUDA graph


NO_ACCELERATION = Acceleration()
