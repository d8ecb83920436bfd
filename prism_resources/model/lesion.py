"""Validating, drawing and applying lesions."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor, nn

from prism_resources.errors import SettingError, suggest_choice
from prism_resources.files import compute_digest
from prism_resources.model.groups import (
    MATRIX_GROUPS,
    UNCLASSIFIED,
    classify_weights,
    matches_selector,
    select_layer_weights,
)
from prism_resources.model.lesion_kinds import LesionKind, get_lesion_kind
from prism_resources.model.noise import CounterNoise, GeneratorNoise, StratifiedNoise, build_key
from prism_resources.model.trial import DEFAULT_LESION, Cell, LesionSpec
from prism_resources.model.units import find_output_matrix

# Weights drawn at a time: few enough for a CPU's cache, or to bound an accelerator's temporaries.
CPU_SLICE_SIZE, ACCELERATOR_SLICE_SIZE = 2**17, 2**25
SliceKernel = Callable[..., Tensor]  # `multiply_slice`, or its compiled form


def find_decoder_layers(network: Any) -> nn.ModuleList:
    """Return the decoder's list of layers, whose attribute name depends on the architecture."""
    layer_count = network.config.get_text_config().num_hidden_layers
    for path, module in network.get_decoder().named_modules():
        # Idefics keeps its vision encoder, which may have as many layers, inside its decoder.
        if (
            isinstance(module, nn.ModuleList)
            and len(module) == layer_count
            and "vision" not in path
        ):
            return module
    raise ValueError(f"its decoder has no stack of {layer_count} layers to lesion.")


def select_weights(layer: nn.Module, index: int, lesion_spec: LesionSpec) -> dict[str, Tensor]:
    """Return the weights that `lesion_spec` selects in layer `index`, or raise SettingError."""
    if (unit := get_lesion_kind(lesion_spec.kind).unit) != "weight":
        matrix = find_output_matrix(layer, index, unit)
        return {matrix.name: matrix.weight}
    if selected := select_layer_weights(layer, lesion_spec.matrices):
        return selected
    names = list(select_layer_weights(layer))[:12]
    raise SettingError(
        f"matrices: layer {index} has none of {', '.join(lesion_spec.matrices)}. Leave that layer "
        f"out, or list its module names in matrices: {', '.join(names)}."
    )


def validate_lesion(
    layers: nn.ModuleList, lesion_spec: LesionSpec, studied_layers: Sequence[int] | None = None
) -> None:
    """Raise SettingError unless each of `studied_layers` (if None, any layer) can be lesioned."""
    weight_labels = [
        (group, name) for layer in layers for group, name, _ in classify_weights(layer)
    ]
    selects_all = set(MATRIX_GROUPS) <= set(lesion_spec.matrices)
    for selector in lesion_spec.matrices:
        if selector in MATRIX_GROUPS and (selects_all or UNCLASSIFIED in dict(weight_labels)):
            continue
        if not any(matches_selector(selector, *label) for label in weight_labels):
            names = [group for group, _ in weight_labels if group != UNCLASSIFIED]
            names += [name.rpartition(".")[2] for _, name in weight_labels]
            raise SettingError(
                f"matrices: nothing in this model's layers is called {selector!r}. "
                + suggest_choice(selector, dict.fromkeys(names))
            )
    if studied_layers is None:
        for index, layer in enumerate(layers):
            with suppress(SettingError):
                select_weights(layer, index, lesion_spec)
                return
    for first_layer in studied_layers or [0]:
        for index in get_layer_indices(layers, first_layer, lesion_spec):
            select_weights(layers[index], index, lesion_spec)


def get_layer_indices(
    layers: nn.ModuleList, first_layer: int, lesion_spec: LesionSpec
) -> list[int]:
    """Return the indices of the layers that a lesion starting at `first_layer` covers."""
    indices = [first_layer + offset for offset in lesion_spec.offsets]
    if first_layer < 0 or indices[-1] >= len(layers):
        raise SettingError(
            f"layers: a lesion from layer {first_layer} would reach layer {indices[-1]}, but the "
            f"model's layers are 0 to {len(layers) - 1}."
        )
    return indices


def multiply_slice(
    weights: Tensor, start: int, key: Tensor, kind: LesionKind, sigma: Tensor, rho: Tensor
) -> Tensor:
    """Return lesioned `weights`, which are a flattened matrix's elements from index `start` on."""
    factors = kind.compute_factors(CounterNoise(key, start, len(weights)), sigma, rho)
    return factors.mul_(weights).to(weights.dtype)


@torch.no_grad()
def draw_lesion(
    layer: nn.Module,
    cell: Cell,
    lesion_spec: LesionSpec = DEFAULT_LESION,
    kernel: SliceKernel = multiply_slice,
) -> dict[str, Tensor]:
    """Return lesioned copies of the selected weights of `layer`, by module name.

    Each matrix has its own key, a digest of its name and the fields of `cell`, so a draw is
    independent of earlier draws. The product is computed in float32 and then cast.
    """
    weights = select_weights(layer, cell.layer, lesion_spec)
    kind = get_lesion_kind(lesion_spec.kind)
    magnitude = float(cell.sigma) if kind.uses_sigma else kind.name
    if magnitude == 0:
        return {}
    lesioned_weights = {}
    for name, weight in weights.items():
        digest = compute_digest(int(cell.seed), int(cell.layer), magnitude, float(cell.rho), name)
        # Tensors, so that a compiled kernel serves every dose. `torch.tensor` would synchronize.
        dose = [weight.new_ones((), dtype=torch.float32) * x for x in (cell.sigma, cell.rho)]
        seed = int(digest, 16)
        if kind.unit != "weight":
            matrix = find_output_matrix(layer, cell.layer, kind.unit)
            noise = StratifiedNoise(build_key(seed, weight.device), 0, matrix.unit_count)
            lesioned_weights[name] = matrix.scale_units(kind.compute_factors(noise, *dose))
        elif lesion_spec.draw_version == 1:
            factors = kind.compute_factors(GeneratorNoise(seed, weight), *dose)
            lesioned_weights[name] = factors.mul_(weight).to(weight.dtype)
        else:
            key, elements = build_key(seed, weight.device), weight.detach().flatten()
            size = CPU_SLICE_SIZE if weight.is_cpu else ACCELERATOR_SLICE_SIZE
            slices = [
                kernel(elements[start : start + size], start, key, kind, *dose)
                for start in range(0, len(elements), size)
            ]
            lesioned_weights[name] = torch.cat(slices).view(weight.shape)
    return lesioned_weights


def draw_lesions(
    layers: nn.ModuleList, cell: Cell, lesion_spec: LesionSpec, kernel: SliceKernel
) -> Iterator[tuple[int, dict[str, Tensor]]]:
    """Yield (layer index, lesioned weights), drawn as for a single-layer cell at that index."""
    for index in get_layer_indices(layers, cell.layer, lesion_spec):
        yield index, draw_lesion(layers[index], cell._replace(layer=index), lesion_spec, kernel)


@contextmanager
def apply_lesion(
    layers: nn.ModuleList,
    cell: Cell,
    lesion_spec: LesionSpec = DEFAULT_LESION,
    kernel: SliceKernel = multiply_slice,
) -> Iterator[None]:
    """Swap the lesioned weights of `cell` into `layers` until the block exits.

    The original tensors are never written to, and are restored even after an exception.
    """
    originals = []
    try:
        for index, lesioned_weights in draw_lesions(layers, cell, lesion_spec, kernel):
            weights = select_layer_weights(layers[index])
            for name, lesioned_weight in lesioned_weights.items():
                originals.append((weights[name], weights[name].data))
                weights[name].data = lesioned_weight
        yield
    finally:
        for weight, data in reversed(originals):
            weight.data = data
