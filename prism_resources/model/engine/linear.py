"""Linear maps, with the fastest matmul kernel that the device supports."""

from collections.abc import Callable
from functools import wraps

import torch
from torch import Tensor
from torch.nn.functional import linear

TYPICAL_ROW_COUNT = 512


def _is_on_x86(tensor: Tensor) -> bool:
    return tensor.is_cpu and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def has_onednn(tensor: Tensor) -> bool:
    """Return whether oneDNN has a native matmul for the device and dtype of `tensor`."""
    if not _is_on_x86(tensor) or not torch.backends.mkldnn.is_available():
        return False
    if tensor.dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return tensor.dtype == torch.float32


def _needs_upcast(x: Tensor) -> bool:
    return x.dtype != torch.float32 and _is_on_x86(x) and not has_onednn(x)


def upcast_to_float32(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Decorate `function` to compute in float32 if an x86 CPU lacks its first argument's dtype.

    The result is rounded once, as on 16-bit hardware, which also accumulates in float32. torch's
    emulation of that hardware is several times slower.
    """

    @wraps(function)
    def call_upcast(x: Tensor, *args: Tensor | None) -> Tensor:
        if not _needs_upcast(x):
            return function(x, *args)
        upcast_args = (
            arg.float() if arg is not None and arg.is_floating_point() else arg for arg in args
        )
        return function(x.float(), *upcast_args).to(x.dtype)

    return call_upcast


_apply_linear = upcast_to_float32(linear)


class Linear:
    """The map x ↦ x·Wᵀ + b, for x of shape [tokens, width].

    On an x86 CPU, W is packed once for the oneDNN operator that torch.compile emits. Repacking it
    in every matmul would take most of a decoding step. Other devices use `weight` without a copy.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        self._weight, self._bias = weight.detach(), bias
        if has_onednn(weight):
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, TYPICAL_ROW_COUNT)

    def __call__(self, x: Tensor) -> Tensor:
        if self._weight.is_mkldnn:
            onednn_linear = torch.ops.mkldnn._linear_pointwise.default
            return onednn_linear(x, self._weight, self._bias, "none", [], "")
        return _apply_linear(x, self._weight, self._bias)

    def add_to(self, residual: Tensor, x: Tensor) -> Tensor:
        """Add the map of `x` to `residual` in place, inside the matmul where that is possible."""
        if self._bias is not None or self._weight.is_mkldnn or _needs_upcast(x):
            return residual.add_(self(x))
        return residual.addmm_(x, self._weight.T)
