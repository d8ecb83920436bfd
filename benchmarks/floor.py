"""A lower bound on a sweep's time: its required FLOPs divided by the peak matmul throughput."""

import time
from collections.abc import Sequence

import torch

from prism_resources.model.engine.linear import Linear
from prism_resources.model.engine.prefix_cache import get_common_prefix_length
from prism_resources.model.lesion import select_layer_weights
from prism_resources.model.loaded import Model
from prism_resources.model.prompts import has_embeddings, to_embedded_prompt, to_model_inputs
from prism_resources.model.trial import DEFAULT_LESION, Answer, Cell


def measure_matmul_flops(model: Model) -> float:
    """Return the peak FLOPs per second of matmuls with a layer's largest matrix."""
    weight = max(
        (tensor for tensor in select_layer_weights(model.layers[0]).values() if tensor.ndim == 2),
        key=torch.numel,
    )
    linear, peak_flops = Linear(weight), 0.0
    for row_count in (512, 2048) if weight.device.type == "cpu" else (8192, 32768):
        x = weight.new_empty(row_count, weight.shape[1]).normal_()
        for _ in range(20):
            start = time.perf_counter()
            linear(x)[0, 0].item()  # waits for an accelerator
            peak_flops = max(
                peak_flops, 2 * row_count * weight.numel() / (time.perf_counter() - start)
            )
    return peak_flops


def count_required_flops(
    model: Model, prompts: Sequence[torch.Tensor], answers: dict[Cell, dict[int, Answer]]
) -> float:
    """Return the matmul and attention FLOPs that any engine needs for `answers`, by item.

    Prefill runs from the lesioned layer to below the top layer, with the common prefix counted once
    per cell. A prompt's last token also runs through the top layer, and each answer token but the
    last through every layer.
    """
    layer_count, width = len(model.layers), model.network.config.get_text_config().hidden_size
    block_flops = 2 * sum(
        weight.numel()
        for weight in select_layer_weights(model.layers[0], DEFAULT_LESION.matrices).values()
    )
    head_flops = 2 * model.network.get_output_embeddings().weight.numel()
    lengths = [to_model_inputs(prompt)["attention_mask"].shape[1] for prompt in prompts]
    prefix_length = 0
    if has_embeddings(prompts[0]):
        prefix_length = get_common_prefix_length(list(map(to_embedded_prompt, prompts)))
    total_flops = 0
    for cell, cell_answers in answers.items():
        cell_lengths = [lengths[item] for item in cell_answers]
        prefill_flops = block_flops * (sum(cell_lengths) - prefix_length * (len(cell_lengths) - 1))
        prefill_flops += sum(2 * width * length**2 for length in cell_lengths)
        total_flops += (layer_count - 1 - cell.layer) * prefill_flops
        for length, answer in zip(cell_lengths, cell_answers.values(), strict=True):
            step_count = len(answer.tokens) + (not answer.finite)
            total_flops += (1 + (step_count - 1) * layer_count) * (
                block_flops + 4 * width * length
            ) + step_count * head_flops
    return total_flops
