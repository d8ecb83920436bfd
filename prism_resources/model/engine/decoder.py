"""The forward pass of a Llama or Qwen decoder, split into the steps that the fast engine schedules.

It reads a transformers model's weights and never modifies them: a lesioned layer is a new `Block`.
"""

from typing import Any

from torch import Tensor, nn

from prism_resources.model.engine.kernels import (
    EAGER_KERNELS,
    NO_ACCELERATION,
    Acceleration,
    Kernels,
    Rotation,
    normalize,
)
from prism_resources.model.engine.linear import Linear
from prism_resources.model.groups import select_layer_weights
from prism_resources.model.lesion import draw_lesions
from prism_resources.model.trial import Cell, LesionSpec

DECODER_TYPES = ("llama", "mistral", "qwen2", "qwen3", "qwen2_vl_text", "qwen2_5_vl_text")


def is_supported(config: Any) -> bool:
    """Return whether `config` uses only the operations that this module implements."""
    return (
        config.model_type in DECODER_TYPES
        and not getattr(config, "sliding_window", None)
        and config.hidden_act == "silu"
        and config.rope_parameters["rope_type"] not in ("dynamic", "longrope")
    )


class Block:
    """One decoder layer, split into the computation before attention and after it.

    `replacements` are used in place of the weights of `layer` that have the same names.
    """

    def __init__(self, layer: Any, epsilon: float, replacements: dict[str, Tensor]) -> None:
        self._head_width, self._epsilon = layer.self_attn.head_dim, epsilon
        self._linears: dict[str, Linear] = {}
        self._norms: dict[str, Tensor] = {}
        for path, weight in (select_layer_weights(layer) | replacements).items():
            module, name = layer.get_submodule(path), path.rpartition(".")[2]
            if isinstance(module, nn.Linear):
                self._linears[name] = Linear(weight, module.bias)
            else:
                self._norms[name] = weight

    def project_qkv(self, x: Tensor, kernels: Kernels = EAGER_KERNELS) -> list[Tensor]:
        """Map `x`, [rows, positions, width], to [rows, positions, heads, head width] each."""
        normalized = kernels.normalize(
            x.flatten(0, 1), self._norms["input_layernorm"], self._epsilon
        )
        parts = []
        for name in "qkv":
            heads = self._linears[f"{name}_proj"](normalized)
            heads = heads.view(*x.shape[:2], -1, self._head_width)
            weight = self._norms.get(f"{name}_norm")  # Qwen3 normalizes queries and keys
            parts.append(heads if weight is None else normalize(heads, weight, self._epsilon))
        return parts

    def add_output(self, x: Tensor, attended: Tensor, kernels: Kernels = EAGER_KERNELS) -> Tensor:
        """Turn the layer's input `x`, which must be contiguous, into its output in place."""
        linears, tokens = self._linears, x.view(-1, x.shape[-1])
        linears["o_proj"].add_to(tokens, attended.reshape(len(tokens), -1))
        weight = self._norms["post_attention_layernorm"]
        normalized = kernels.normalize(tokens, weight, self._epsilon)
        gated = kernels.apply_gate(linears["gate_proj"](normalized), linears["up_proj"](normalized))
        linears["down_proj"].add_to(tokens, gated)
        return x


class Decoder:
    """A model's layers as blocks, with its embedding, rotary encoding, final norm and head."""

    def __init__(self, network: Any, acceleration: Acceleration = NO_ACCELERATION) -> None:
        self.acceleration = acceleration
        self._backbone = network.get_decoder()
        config, layers = self._backbone.config, self._backbone.layers
        self._epsilon = config.rms_norm_eps
        self._has_position_axes = config.model_type.endswith("vl_text")
        self._lm_head = Linear(network.get_output_embeddings().weight)
        self.embed = network.get_input_embeddings()
        self.blocks = [Block(layer, self._epsilon, {}) for layer in layers]
        self.block_bytes = sum(weight.nbytes for weight in layers[0].parameters())
        # The KV cache of one position in one layer: key heads, and then value heads.
        self.kv_shape = 2 * config.num_key_value_heads, layers[0].self_attn.head_dim

    def build_lesioned_blocks(self, cell: Cell, lesion_spec: LesionSpec) -> dict[int, Block]:
        """Return the blocks that `cell` replaces, by layer index."""
        layers, multiply_slice = self._backbone.layers, self.acceleration.kernels.multiply_slice
        return {
            index: Block(layers[index], self._epsilon, lesioned_weights)
            for index, lesioned_weights in draw_lesions(layers, cell, lesion_spec, multiply_slice)
            if lesioned_weights
        }

    def compute_rotation(self, positions: Tensor) -> Rotation:
        """Return the rotation, [rows, positions, 1, head width], for [axes, rows, positions].

        Qwen-VL gives a picture's tokens three axes: time, height and width. Text has one.
        """
        positions = positions.expand(3, -1, -1) if self._has_position_axes else positions[0]
        cos, sin = self._backbone.rotary_emb(self.embed.weight, positions)
        sin[..., : sin.shape[-1] // 2] *= -1
        return cos[:, :, None], sin[:, :, None]

    def compute_logits(self, x: Tensor) -> Tensor:
        """Return the logits, [rows, vocabulary], from the top layer's output, [rows, width]."""
        return self._lm_head(self._backbone.norm(x))
