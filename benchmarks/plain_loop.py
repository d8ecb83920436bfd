"""The plain transformers loop that the engines are measured and tested against."""

from collections import defaultdict
from collections.abc import Sequence

from torch import Tensor

from prism_resources.model.engine.batching import split_evenly
from prism_resources.model.engine.general import generate_greedy
from prism_resources.model.loaded import Model
from prism_resources.model.prompts import PADDABLE_KEYS, Inputs, collate_inputs, to_model_inputs
from prism_resources.model.trial import DEFAULT_LESION, Cell, LesionSpec


def generate_reference_tokens(
    model: Model,
    prompts: Sequence[Tensor],
    cell: Cell,
    lesion_spec: LesionSpec = DEFAULT_LESION,
    batch_items: int | None = None,
) -> list[tuple[int, ...]]:
    """Return each prompt's tokens under `cell`, from batched, left-padded calls to `generate`."""
    inputs, output_tokens = (
        [to_model_inputs(prompt) for prompt in model.restore_inputs(prompts)],
        {},
    )
    groups = group_batchable_inputs(inputs)
    with model.lesioned(cell, lesion_spec):
        for items in (
            part for group in groups for part in split_evenly(group, batch_items or len(group))
        ):
            batch = collate_inputs([inputs[item] for item in items])
            start = batch["input_ids"].shape[1] if "input_ids" in batch else 0
            for item, row in zip(
                items, generate_greedy(model, batch)[:, start:].tolist(), strict=True
            ):
                stop_offsets = (
                    index + 1 for index, token in enumerate(row) if token in model.stop_tokens
                )
                output_tokens[item] = tuple(row[: next(stop_offsets, len(row))])
    return [output_tokens[item] for item in range(len(prompts))]


def group_batchable_inputs(inputs: Sequence[Inputs]) -> list[list[int]]:
    """Group the indices of `inputs` that can share a batch: equal in shape, or paddable."""
    groups = defaultdict(list)
    for index, row in enumerate(inputs):
        shapes = {key: None if row.keys() <= PADDABLE_KEYS else row[key].shape for key in row}
        groups[frozenset(shapes.items())].append(index)
    return list(groups.values())
