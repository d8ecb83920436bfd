"""Snapshots of a transformers model, compared to detect hooks, patches and weight edits."""

import hashlib
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from inspect import ismethod
from itertools import chain
from types import FunctionType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from prism_resources.errors import PrismError

# By (module path, property name). The path of the top-level module and of global hooks is "".
Snapshot = dict[tuple[str, str], object]

CPU_BLOCK_WORDS = 2**15  # fits the L2 cache, and torch starts no threads for it
ACCELERATOR_BLOCK_WORDS = 2**22
# transformers installs these at the first call with output_hidden_states, and never removes them.
RECORDING_HOOK_MODULE = "transformers.utils.output_capturing"


class Changes(NamedTuple):
    """How a network differs from its state at load."""

    structure: list[tuple[str, str]]  # snapshot keys of hooks, code, settings and shapes
    values: Snapshot  # the current checksums of the tensors that differ
    affects_encoding: bool  # whether any change precedes the first decoder layer

    def raise_if_any(self) -> None:
        if keys := [*self.structure, *self.values]:
            path, name = keys[0]
            raise PrismError(
                f"model.network was modified in this process ({path or 'network'}: {name}), so its "
                "responses cannot be saved as the unmodified model's. Undo the change or start a "
                "new process. To study modified weights, write them with save_pretrained and set "
                "model to that directory."
            )


@lru_cache
def _get_multipliers(device: torch.device) -> Tensor:
    count = CPU_BLOCK_WORDS if device.type == "cpu" else ACCELERATOR_BLOCK_WORDS
    generator = torch.Generator().manual_seed(0)
    multipliers = torch.empty(count, dtype=torch.int64, device="cpu").random_(generator=generator)
    return (multipliers | 1).to(device)


def compute_checksum(tensor: Tensor) -> str:
    """Hash the tensor's bits on its device, as sums of 64-bit words times random odd multipliers.

    The multipliers make the sums depend on the order of the words. The shift folds the high bits
    into the low ones, since an even number of sign flips would cancel modulo 2**64.
    """
    data = tensor.detach().contiguous().view(-1).view(torch.uint8)
    if len(data) % 8 or data.storage_offset() % 8 or not len(data):
        data = torch.cat([data, data.new_zeros(8 - len(data) % 8)])
    multipliers = _get_multipliers(data.device)
    sums = [
        (block >> 29).bitwise_xor_(block).mul_(multipliers[: len(block)]).sum()
        for block in data.view(torch.int64).split(len(multipliers))
    ]
    return hashlib.sha256(torch.stack(sums).cpu().numpy().tobytes()).hexdigest()


def get_tensors(network: nn.Module) -> dict[str, Tensor]:
    """Return the parameters and buffers by path. A tied weight appears under each of its paths."""
    parameters = network.named_parameters(remove_duplicate=False)
    return dict(chain(parameters, network.named_buffers(remove_duplicate=False)))


def capture_values(network: nn.Module, *, all_buffers: bool) -> Snapshot:
    """Checksum each parameter and buffer.

    Non-persistent buffers count only with `all_buffers`: some architectures use them as caches.
    """
    tensors = get_tensors(network) if all_buffers else network.state_dict(keep_vars=True)
    get_checksum = lru_cache(maxsize=None)(compute_checksum)  # once for a tied weight
    return {
        (path.rpartition(".")[0], path.rpartition(".")[2]): get_checksum(tensor)
        for path, tensor in tensors.items()
        if isinstance(tensor, Tensor)
    }


def capture_structure(network: nn.Module) -> Snapshot:
    """Record classes, methods, settings and parameter shapes: all but hooks and tensor values."""
    snapshot: Snapshot = {}
    config_ids = set()
    get_code: Callable[[Any], object] = lru_cache(maxsize=None)(_get_code)
    for path, module in network.named_modules(remove_duplicate=False):
        properties = {"class": get_code(type(module)), **_get_settings(vars(module))}
        for name, value in list(properties.items()):  # a patch undone by assigning the method back
            if (
                ismethod(value)
                and value.__self__ is module
                and value.__func__ is getattr(type(module), name, None)
            ):
                del properties[name]
        if (config := vars(module).get("config")) is not None and id(config) not in config_ids:
            config_ids.add(id(config))
            properties["config"] = _get_settings(getattr(config, "__dict__", {}), (list, dict))
        for name, weight in module.named_parameters(recurse=False, remove_duplicate=False):
            properties[name] = weight.shape, weight.dtype, weight.device
        snapshot |= {(path, name): value for name, value in properties.items()}
    return snapshot


def _get_code(module_class: type[nn.Module]) -> object:
    """Return the class and its `forward`, with the functions of its file in transformers."""
    functions = []
    if module_class.__module__.startswith("transformers."):
        names = vars(sys.modules[module_class.__module__]) | vars(module_class)
        functions = [value for value in names.values() if isinstance(value, FunctionType)]
    return module_class, module_class.forward, functions


def _get_settings(attributes: dict[str, Any], types: tuple[type, ...] = ()) -> dict[str, object]:
    """Select the public scalars and callables. transformers itself updates those named *cache*."""
    return {
        name: value if callable(value) else repr(value)
        for name, value in attributes.items()
        if not name.startswith("_")
        and "cache" not in name
        and (callable(value) or isinstance(value, (int, float, str, *types)))
    }


def find_hooks(network: nn.Module) -> list[tuple[str, str]]:
    """Return a snapshot key for each forward hook or pre-hook, of a module or global."""
    registry = nn.modules.module
    hooks: list[tuple[str, str, Iterable[object]]] = [
        ("", "global hook", registry._global_forward_hooks.values()),
        ("", "global hook", registry._global_forward_pre_hooks.values()),
    ]
    for path, module in network.named_modules(remove_duplicate=False):
        hooks.append((path, "hook", module._forward_hooks.values()))
        hooks.append((path, "hook", module._forward_pre_hooks.values()))
    return [
        (path, kind)
        for path, kind, functions in hooks
        if any(getattr(hook, "__module__", None) != RECORDING_HOOK_MODULE for hook in functions)
    ]


def find_differences(before: Snapshot, after: Snapshot) -> list[tuple[str, str]]:
    return [key for key in before | after if before.get(key) != after.get(key)]
