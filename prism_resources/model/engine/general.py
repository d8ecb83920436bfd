"""The general engine, which runs any transformers model through its `generate` method."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

import torch
from torch import Tensor

from prism_resources.model.device import retry_on_oom
from prism_resources.model.engine.batching import split_evenly
from prism_resources.model.engine.decode import NON_FINITE, select_greedy_tokens
from prism_resources.model.prompts import (
    PADDABLE_KEYS,
    Inputs,
    collate_inputs,
    move_inputs,
    to_model_inputs,
)
from prism_resources.model.trial import (
    DEFAULT_LESION,
    MAX_TOKENS,
    Answer,
    Cell,
    ItemIndices,
    LesionSpec,
    list_item_indices,
)

MAX_BATCH_SIZE = 32


class GenerativeModel(Protocol):
    """What the general engine needs from a model. `Model` documents the members."""

    network: Any
    tokenizer: Any

    @property
    def stop_tokens(self) -> frozenset[int]: ...

    @property
    def supports_batching(self) -> bool: ...

    def build_greedy_config(self) -> Any: ...

    def lesioned(self, cell: Cell, lesion_spec: LesionSpec) -> AbstractContextManager[None]: ...


@torch.inference_mode()
def generate_greedy(model: GenerativeModel, inputs: Inputs, **options: Any) -> Any:
    """Call `network.generate` on the current weights, with the stop tokens and MAX_TOKENS."""
    device_inputs = move_inputs(inputs, model.network)
    stop_options = {"max_new_tokens": MAX_TOKENS, "eos_token_id": sorted(model.stop_tokens)}
    user_config = model.network.generation_config  # penalties in it would override greedy decoding
    model.network.generation_config = model.build_greedy_config()
    try:
        return model.network.generate(**device_inputs, do_sample=False, **stop_options | options)
    finally:
        model.network.generation_config = user_config


def compute_step_logits(model: GenerativeModel, inputs: Inputs, **options: Any) -> Tensor:
    """Return the raw logits of each decoding step, [rows, steps, vocabulary]."""
    output = generate_greedy(
        model, inputs, return_dict_in_generate=True, output_logits=True, **options
    )
    return torch.stack(output.logits, dim=1)


def compute_teacher_forced_logits(
    model: GenerativeModel, inputs: Inputs, tokens: Sequence[int]
) -> Tensor:
    """Force every row to emit `tokens`, and return logits, [rows, len(tokens) + 1, vocabulary]."""
    remaining_tokens = iter([*tokens, 0])

    def force_next_token(_ids: Tensor, scores: Tensor) -> Tensor:
        forced = torch.zeros_like(scores)
        forced[:, next(remaining_tokens)] = 1
        return forced

    return compute_step_logits(
        model, inputs, logits_processor=[force_next_token], max_new_tokens=len(tokens) + 1
    )


class GeneralEngine:
    """Draws each lesion once, and runs the full forward pass with the lesioned weights."""

    def __init__(
        self, model: GenerativeModel, prompts: Sequence[Tensor], *, batched: bool = True
    ) -> None:
        self._model = model
        self._inputs = [to_model_inputs(prompt) for prompt in prompts]
        batched = batched and all(inputs.keys() <= PADDABLE_KEYS for inputs in self._inputs)
        self._batch_size = (
            min(MAX_BATCH_SIZE, len(prompts)) if batched and model.supports_batching else 1
        )

    def answer(
        self,
        cells: Sequence[Cell],
        lesion_spec: LesionSpec = DEFAULT_LESION,
        item_indices: ItemIndices = None,
    ) -> list[list[Answer]]:
        """Return each cell's answers to its items in `item_indices`, or else to all prompts."""
        rows = list_item_indices(cells, item_indices, len(self._inputs))
        return retry_on_oom(
            lambda: [self._answer_cell(cell, items, lesion_spec) for cell, items in rows],
            self._halve_batch_size,
        )

    def _halve_batch_size(self) -> bool:
        self._batch_size //= 2
        return self._batch_size > 0

    def _answer_cell(
        self, cell: Cell, items: Sequence[int], lesion_spec: LesionSpec
    ) -> list[Answer]:
        answers: list[Answer] = []
        with self._model.lesioned(cell, lesion_spec):
            for batch in split_evenly([self._inputs[item] for item in items], self._batch_size):
                answers += map(
                    self._decode_answer, compute_step_logits(self._model, collate_inputs(batch))
                )
        return answers

    def _decode_answer(self, logits: Tensor) -> Answer:
        output_tokens: list[int] = []
        for token in select_greedy_tokens(logits).tolist():
            if token == NON_FINITE:
                return Answer(tuple(output_tokens), finite=False)
            output_tokens.append(token)
            if token in self._model.stop_tokens:
                break
        return Answer(tuple(output_tokens), finite=True)
