"""Load-time checks, on two short prompts, that an optimization reproduces transformers' logits."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from prism_resources.model.device import ACCELERATOR_TILE_TOKENS, MIB, MemoryBudget
from prism_resources.model.engine.decode import NON_FINITE
from prism_resources.model.engine.decoder import Decoder
from prism_resources.model.engine.fast import FastEngine
from prism_resources.model.engine.general import GenerativeModel, compute_teacher_forced_logits
from prism_resources.model.engine.kernels import (
    NO_ACCELERATION,
    Acceleration,
    Kernels,
    compile_kernels,
)
from prism_resources.model.lesion import draw_lesion
from prism_resources.model.prompts import collate_inputs
from prism_resources.model.trial import INTACT, Cell

# A step that reads more takes longer on the device than Python takes to launch its kernels.
MAX_GRAPH_BYTES = 8192 * MIB
FORCED_TOKEN_COUNT = 2
PROBE_TEXTS = ("The cat sat on the cat that", "The cat that I saw today was sitting on a")
# The rounding error allowed, as std(error) / std(logits).
RELATIVE_TOLERANCES = {torch.float32: 1e-3, torch.float16: 0.04, torch.bfloat16: 0.25}


def _is_close(actual: Tensor, expected: Tensor, dtype: torch.dtype) -> bool:
    actual, expected = actual.float(), expected.float()
    tolerance = RELATIVE_TOLERANCES[dtype] * expected.std(dim=-1)
    return bool(((actual - expected).std(dim=-1) <= tolerance).all())


@torch.inference_mode()
def is_fast_engine_equivalent(network: Any, tokenizer: Any, decoder: Decoder) -> bool:
    """Return whether the fast engine's prefill and two decoding steps match `network`'s logits."""
    token_ids = [
        torch.tensor(tokenizer.encode(text), device=network.device) for text in PROBE_TEXTS
    ]
    embeddings = [network.get_input_embeddings()(row) for row in token_ids]
    # Row counts and lengths vary, so that kernels are compiled for any. Rows go by prompt.
    cells = [INTACT._replace(seed=seed) for seed in range(3)]
    item_indices, row_items = [[0, 1], [0, 1], [1]], [0, 0, 1, 1, 1]
    last_tokens = torch.stack([token_ids[item][-FORCED_TOKEN_COUNT:] for item in row_items])
    forced_tokens = [*last_tokens.T, torch.full_like(last_tokens[:, 0], NON_FINITE)]
    logits_by_step: list[Tensor] = []

    def force_tokens(logits: Tensor) -> Tensor:
        logits_by_step.append(logits)
        return forced_tokens[len(logits_by_step) - 1]

    budget = MemoryBudget(
        1024 * MIB + len(cells) * decoder.block_bytes, 1024 * MIB, tile_tokens=1024
    )
    prompts = [row[:-FORCED_TOKEN_COUNT].cpu() for row in embeddings]
    FastEngine(decoder, prompts, (), budget, force_tokens).answer(cells, item_indices=item_indices)
    expected = torch.stack(
        [network(inputs_embeds=row[None]).logits[0, -len(forced_tokens) :] for row in embeddings]
    )
    return _is_close(torch.stack(logits_by_step, dim=1), expected[row_items], network.dtype)


@torch.inference_mode()
def _is_draw_equivalent(network: Any, kernels: Kernels) -> bool:
    layer, cell = network.get_decoder().layers[0], Cell(seed=0, layer=0, sigma=1.0, rho=0.5)
    actual = draw_lesion(layer, cell, kernel=kernels.multiply_slice)
    return all(
        _is_close(actual[name].flatten(), expected.flatten(), network.dtype)
        for name, expected in draw_lesion(layer, cell).items()
    )


def select_acceleration(network: Any, tokenizer: Any) -> Acceleration:
    """Return the optimizations that run here and reproduce `network`'s logits."""

    def is_equivalent(acceleration: Acceleration) -> bool:
        decoder = Decoder(network, acceleration._replace(min_kernel_elements=0))
        return is_fast_engine_equivalent(network, tokenizer, decoder)

    selected = Acceleration(compile_kernels())
    tile_elements = ACCELERATOR_TILE_TOKENS * network.get_input_embeddings().embedding_dim
    if tile_elements < selected.min_kernel_elements or not _run_probe(
        "compiled kernels",
        lambda: is_equivalent(selected) and _is_draw_equivalent(network, selected.kernels),
    ):
        selected = NO_ACCELERATION
    if _run_probe("CUDA graphs", lambda: is_equivalent(Acceleration(max_graph_bytes=2**63))):
        selected = selected._replace(max_graph_bytes=MAX_GRAPH_BYTES)
    return selected


def _run_probe(optimization: str, probe: Callable[[], bool]) -> bool:
    try:
        if probe():
            return True
        reason = "their results differ from those of transformers"
    except Exception as error:  # the compiler and the driver raise many types
        reason = str(error).strip().partition("\n")[0]
    logging.getLogger(__name__).warning("Running without %s: %s", optimization, reason)
    return False


@torch.inference_mode()
def is_batching_equivalent(model: GenerativeModel) -> bool:
    """Return whether `generate` gives the same logits in a left-padded batch as unbatched."""
    prompts = [torch.tensor([model.tokenizer.encode(text)]) for text in PROBE_TEXTS]
    inputs = [{"input_ids": ids, "attention_mask": torch.ones_like(ids)} for ids in prompts]
    forced_tokens = prompts[0][0, -2:].tolist()
    unbatched = torch.cat(
        [compute_teacher_forced_logits(model, row, forced_tokens) for row in inputs]
    )
    batched = compute_teacher_forced_logits(model, collate_inputs(inputs), forced_tokens)
    return _is_close(batched, unbatched, model.network.dtype)
