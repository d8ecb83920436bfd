"""An encoded prompt is one tensor, so that it can be saved independently of the model.

It holds embeddings, [positions, width], if the decoder needs nothing else. Otherwise it holds
the model's inputs, serialized by safetensors, as uint8: embeddings with their positions, or else
token ids and pixels.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

Inputs = dict[str, Tensor]
PADDABLE_KEYS = frozenset({"input_ids", "inputs_embeds", "attention_mask"})


class EmbeddedPrompt(NamedTuple):
    embeddings: Tensor  # [tokens, width]
    positions: Tensor  # [axes, tokens], on the CPU


def serialize_inputs(inputs: Mapping[str, Tensor]) -> Tensor:
    serialized = save({key: value.contiguous() for key, value in inputs.items()})
    return torch.frombuffer(bytearray(serialized), dtype=torch.uint8)


def to_model_inputs(prompt: Tensor) -> Inputs:
    """Return the keyword arguments for `generate`, with a batch size of 1."""
    if not prompt.is_floating_point():
        # Sorted, because `generate` takes the batch size from the first tensor: never positions.
        return dict(sorted(load(prompt.numpy().tobytes()).items()))
    mask = torch.ones(1, len(prompt), dtype=torch.long)
    return {"inputs_embeds": prompt[None], "attention_mask": mask}


def move_inputs(inputs: Mapping[str, Tensor], network: Any) -> Inputs:
    """Return `inputs` on the device of `network`, and in its dtype if they are floating-point."""
    return {
        key: value.to(network.device, network.dtype if value.is_floating_point() else None)
        for key, value in inputs.items()
    }


def has_embeddings(prompt: Tensor) -> bool:
    return "inputs_embeds" in to_model_inputs(prompt)


def to_embedded_prompt(prompt: Tensor) -> EmbeddedPrompt:
    inputs = to_model_inputs(prompt)
    embeddings = inputs["inputs_embeds"][0]
    positions = inputs.get("position_ids", torch.arange(len(embeddings)))
    return EmbeddedPrompt(embeddings, positions.view(-1, len(embeddings)))


def collate_inputs(inputs: Sequence[Inputs]) -> Inputs:
    """Combine `inputs` into one left-padded batch. Positions are [axes, rows, tokens]."""
    return {
        key: pad_sequence([row[key][0] for row in inputs], batch_first=True, padding_side="left")
        if key in PADDABLE_KEYS
        else torch.cat([row[key] for row in inputs], dim=int(key == "position_ids"))
        for key in inputs[0]
    }
