"""A layer's neurons and attention heads, as inputs of the matrix that writes their output."""

from typing import NamedTuple

from torch import Tensor, nn

from prism_resources.errors import SettingError
from prism_resources.model.groups import classify_weights

# By unit: the group of its output matrix, and that matrix's names in transformers.
OUTPUT_MATRICES = {
    "neuron": ("mlp", ("down_proj", "c_proj", "fc2", "fc_out", "dense_4h_to_h")),
    "head": ("attention", ("o_proj", "out_proj", "c_proj", "dense")),
}
HEAD_WIDTH_ATTRIBUTES = ("v_head_dim", "head_dim", "head_size")


class OutputMatrix(NamedTuple):
    name: str
    weight: Tensor
    input_axis: int
    unit_width: int  # inputs per unit

    @property
    def unit_count(self) -> int:
        return self.weight.shape[self.input_axis] // self.unit_width

    def scale_units(self, factors: Tensor) -> Tensor:
        """Return a copy of `weight` in which each unit's inputs are multiplied by its factor."""
        factors = factors.to(self.weight.device).repeat_interleave(self.unit_width)
        return (factors.unsqueeze(1 - self.input_axis) * self.weight).to(self.weight.dtype)


def find_output_matrix(layer: nn.Module, index: int, unit: str) -> OutputMatrix:
    """Return the matrix that takes the output of each `unit` of `layer`, or raise SettingError."""
    expected_group, names = OUTPUT_MATRICES[unit]
    candidates = [
        (name, weight)
        for group, name, weight in classify_weights(layer)
        if group == expected_group and name.rpartition(".")[2] in names
    ]
    if len(candidates) == 1 and candidates[0][1].ndim == 2:
        ((name, weight),) = candidates
        parent = layer.get_submodule(name.rpartition(".")[0])
        head_widths = (getattr(parent, attribute, None) for attribute in HEAD_WIDTH_ATTRIBUTES)
        if unit_width := 1 if unit == "neuron" else next(filter(None, head_widths), None):
            is_linear = isinstance(layer.get_submodule(name), nn.Linear)  # GPT-2's are transposed
            return OutputMatrix(name, weight, int(is_linear), unit_width)
    raise SettingError(
        f"lesion: layer {index} has no single matrix that takes the output of its {unit}s, as with "
        'a mixture of experts. Leave that layer out, or use lesion = "zero" with matrices.'
    )
