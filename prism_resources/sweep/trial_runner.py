"""Running trials on a loaded model and tabulating the responses. Imports torch."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from random import Random

import polars as pl
import torch
import transformers
from safetensors import SafetensorError
from safetensors.torch import load, save

from prism_resources.files import write_bytes
from prism_resources.model.loaded import Model
from prism_resources.model.loading import load_model
from prism_resources.model.prompts import has_embeddings, to_model_inputs
from prism_resources.model.reference import disagreements
from prism_resources.model.trial import Answer, Cell, ItemIndices, LesionSpec, list_item_indices
from prism_resources.naming.battery import Item
from prism_resources.naming.pictures import open_picture
from prism_resources.storage.response_store import RESPONSE_SCHEMA
from prism_resources.sweep.encoding import Encoding

VERSIONS = {"torch": str(torch.__version__), "transformers": transformers.__version__}
AUDITED_ITEM_COUNT = 2


class TrialRunner:
    """Runs cells on `items`. Encoded pictures are cached in `cache_directory`, if not None."""

    def __init__(
        self, encoding: Encoding, items: Sequence[Item], cache_directory: Path | None
    ) -> None:
        self._items, self._model = items, load_model(encoding.model_spec)
        self._model.find_changes().raise_if_any()  # before any picture is encoded into the cache
        # The model references the picture of each result of `embed`. Cloning lets it be freed.
        self._prompts = [
            encode_item(self._model, encoding, item, cache_directory).clone() for item in items
        ]
        self._engine = self._model.engine(self._prompts, require_intact=True)

    def run_cells(
        self,
        cells: Sequence[Cell],
        lesion_spec: LesionSpec,
        item_indices: ItemIndices = None,
        *,
        compare: bool,
    ) -> tuple[pl.DataFrame, dict[str, str]]:
        """Return one row per trial, and the metadata for their response files.

        If `compare`, AUDITED_ITEM_COUNT trials of a random cell are checked against transformers.
        """
        addresses = self._model.get_tensor_addresses()
        answers = self._engine.answer(cells, lesion_spec, item_indices)
        cell_items = list_item_indices(cells, item_indices, len(self._items))
        trials = [
            (cell, dict(zip(items, row, strict=True)))
            for (cell, items), row in zip(cell_items, answers, strict=True)
        ]
        rows = [
            (*cell, *self._describe_trial(self._items[index], answer))
            for cell, item_answers in trials
            for index, answer in item_answers.items()
        ]
        audit = {}
        if compare:
            rng = Random(cells[0].seed)
            cell, item_answers = rng.choice(trials)
            audited = rng.sample(list(item_answers), min(AUDITED_ITEM_COUNT, len(item_answers)))
            sample = {index: item_answers[index] for index in audited}
            audit["compared"] = len(sample)
            audit["differed"] = self.count_disagreements(cell, lesion_spec, sample)
        audit["weights_changed"] = int(self._model.get_tensor_addresses() != addresses)
        metadata = VERSIONS | {name: str(count) for name, count in audit.items()}
        return pl.DataFrame(rows, schema=RESPONSE_SCHEMA, orient="row"), metadata

    def count_disagreements(
        self, cell: Cell, lesion_spec: LesionSpec, answers: dict[int, Answer]
    ) -> int:
        """Return how many of `answers`, by item index, transformers would not give in `cell`."""
        prompts = [self._prompts[index] for index in answers]
        return disagreements(self._model, prompts, [cell], [list(answers.values())], lesion_spec)

    def _describe_trial(self, item: Item, answer: Answer) -> tuple[object, ...]:
        return item.id, item.target, self._model.text(answer), answer.finite, list(answer.tokens)


def encode_item(
    model: Model, encoding: Encoding, item: Item, cache_directory: Path | None
) -> torch.Tensor:
    """Return the encoded prompt of `item`, from `cache_directory` if it is there."""
    _, prompt, prompt_format = encoding
    if item.picture is None:
        return model.embed(None, f"{prompt} {item.sentence}".strip(), prompt_format)
    if cache_directory is None:
        return model.embed(open_picture(item.picture), prompt, prompt_format)
    path = encoding.get_cache_path(cache_directory, item)
    try:
        encoded = load(path.read_bytes())["prompt"]
    except FileNotFoundError, SafetensorError:
        encoded = model.embed(open_picture(item.picture), prompt, prompt_format)
    else:
        if not model.uses_embeddings or has_embeddings(encoded):
            return encoded
        encoded = model.encode_inputs(to_model_inputs(encoded))  # cached by a release without them
    write_bytes(path, save({"prompt": encoded}))
    return encoded


# Cached so that all seeds in this process reuse the engine's prefix caches.
get_trial_runner = lru_cache(maxsize=1)(TrialRunner)
