"""Selection of the device and dtype, and the memory limits of a sweep."""

import ctypes
import platform
from collections.abc import Callable, Sequence
from math import prod
from typing import NamedTuple

import torch

from prism_resources.errors import PrismError, SettingError

MIB = 2**20
ACCELERATOR_TILE_TOKENS = 16384
WEIGHT_MEMORY_FRACTION = 0.9  # of a card; trials need the rest
# The allocator of MPS raises a plain RuntimeError with one of these texts.
MPS_MEMORY_ERRORS = ("MPS backend out of memory", "Invalid buffer size")
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


class MemoryBudget(NamedTuple):
    """The fast engine's limits. It always runs at least one item under one lesion."""

    batch_bytes: int  # keys, values and lesioned layers of the trials decoded together
    prefix_cache_bytes: int  # prefix caches retained between calls
    tile_tokens: int  # prompt tokens in one matmul

    def halve_limits(self) -> "MemoryBudget":
        return MemoryBudget(*(limit // 2 for limit in self))


class KVCacheBuffer:
    """KV cache storage for one batch at a time, with the device and dtype of `template`.

    Every batch reuses one allocation, which avoids a CPU's page faults and a GPU's fragmentation.
    """

    def __init__(self, template: torch.Tensor) -> None:
        self._storage = template.new_empty(0)

    def allocate(self, shapes: Sequence[tuple[int, ...]]) -> list[torch.Tensor]:
        sizes = [prod(shape) for shape in shapes]
        if sum(sizes) > len(self._storage):
            self._storage = self._storage.new_empty(0)  # both might not fit
            self._storage = self._storage.new_empty(sum(sizes))
        parts = self._storage[: sum(sizes)].split(sizes)
        return [part.view(shape) for part, shape in zip(parts, shapes, strict=True)]


def reuse_freed_memory() -> None:
    """Configure glibc's malloc to retain freed memory, which avoids page faults in each layer.

    Dask starts its workers with the opposite setting, which halves the speed of a sweep on a CPU.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 * MIB)
        libc.mallopt(M_TRIM_THRESHOLD, 256 * MIB)


def list_available_devices() -> list[str]:
    """Return this machine's device types, in order of preference."""
    availability = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    return [device for device, is_available in availability.items() if is_available] + ["cpu"]


def choose_device(requested: str) -> str:
    available = list_available_devices()
    if requested == "auto":
        return available[0]
    if requested not in available:
        raise PrismError(
            f"This sweep runs on {requested}, which this machine lacks. Run it where there is one, "
            f'or set device = "{available[0]}" in the study file to start a separate sweep.'
        )
    return requested


def choose_dtype(requested: str, device: str) -> str:
    """Resolve "auto" to bfloat16 if `device` supports it: severe lesions need float32's range."""
    if requested != "auto":
        return requested
    if device == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    if device == "mps":
        return "bfloat16" if torch.backends.mps.is_macos_or_newer(14, 0) else "float32"
    return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"


def choose_device_map(model: str, weight_bytes: int, device: str) -> dict[str, object]:
    """Return the options of `from_pretrained` that fit `weight_bytes` on one card, or on all.

    Raise SettingError if the weights need more than WEIGHT_MEMORY_FRACTION of the memory.
    """
    if device == "cuda":
        cards = range(torch.cuda.device_count())
        capacities = [torch.cuda.get_device_properties(card).total_memory for card in cards]
    else:
        capacities = [torch.mps.recommended_max_memory()]
    limits = [int(capacity * WEIGHT_MEMORY_FRACTION) for capacity in capacities]
    if weight_bytes <= limits[0]:
        return {"device_map": device}
    if weight_bytes <= sum(limits):
        return {"device_map": "balanced", "max_memory": dict(enumerate(limits))}
    raise SettingError(
        f"model: the weights of {model} take {weight_bytes / 1e9:.1f} GB, and at most "
        f"{sum(limits) / 1e9:.1f} GB fit on this machine's {device} devices. Use more or larger "
        "GPUs, a 16-bit dtype, or a smaller model."
    )


def compute_memory_budget(device: torch.device) -> MemoryBudget:
    """Return fractions of an accelerator's free memory, or fixed limits for a CPU.

    Larger limits gain little speed on a CPU.
    """
    if device.type == "cpu":
        return MemoryBudget(640 * MIB, 2048 * MIB, tile_tokens=1024)
    if device.type == "cuda":
        torch.cuda.empty_cache()
        free_bytes = torch.cuda.mem_get_info(device)[0]
    else:
        free_bytes = torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()
    return MemoryBudget(free_bytes * 2 // 3, free_bytes // 6, ACCELERATOR_TILE_TOKENS)


def retry_on_oom[T](function: Callable[[], T], reduce_batch: Callable[[], bool]) -> T:
    """Return `function()`, calling `reduce_batch` and retrying after each out-of-memory error.

    Raise PrismError when `reduce_batch` returns False.
    """
    while True:
        try:
            return function()
        except RuntimeError as error:
            is_mps_error = any(text in str(error) for text in MPS_MEMORY_ERRORS)
            if not (is_mps_error or isinstance(error, torch.OutOfMemoryError)):
                raise
        # The failed attempt's tensors are freed only after the exception is cleared.
        if not reduce_batch():
            raise PrismError(
                "The device ran out of memory on a single trial. Close other programs that use "
                'it, set dtype = "bfloat16", or use a smaller model or a larger device.'
            )
        (torch.mps if torch.backends.mps.is_available() else torch.cuda).empty_cache()
