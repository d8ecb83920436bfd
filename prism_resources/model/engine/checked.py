"""The engine that `Model.engine` returns. It detects a user's changes to the network."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from prism_resources.model.engine.decoder import Decoder
from prism_resources.model.engine.fast import FastEngine
from prism_resources.model.engine.general import GeneralEngine, GenerativeModel
from prism_resources.model.prompts import has_embeddings
from prism_resources.model.state import Changes
from prism_resources.model.trial import DEFAULT_LESION, Answer, Cell, ItemIndices, LesionSpec

NO_CHANGES = Changes([], {}, affects_encoding=False)


class TrackedModel(GenerativeModel, Protocol):
    """A model that detects changes to its network. `Model` documents the members."""

    fast: bool

    def find_changes(self) -> Changes: ...

    def refresh_decoder(self, changes: Changes) -> Decoder: ...

    def restore_inputs(self, prompts: Sequence[Tensor], changes: Changes) -> Sequence[Tensor]: ...


class CheckedEngine:
    """Compares the network with its state at load in every call, and then selects an engine."""

    def __init__(
        self, model: TrackedModel, prompts: Sequence[Tensor], *, require_intact: bool
    ) -> None:
        self._model, self._prompts, self._require_intact = model, prompts, require_intact
        self._can_be_fast = bool(model.fast and prompts) and all(map(has_embeddings, prompts))
        self._engine: FastEngine | GeneralEngine | None = None

    def answer(
        self,
        cells: Sequence[Cell],
        lesion_spec: LesionSpec = DEFAULT_LESION,
        item_indices: ItemIndices = None,
    ) -> list[list[Answer]]:
        """Return the answers, indexed [cell][prompt], of the network in its current state.

        `item_indices` has, for each cell, the indices of the prompts to answer. Default: all.
        """
        arguments = cells, lesion_spec, item_indices
        if not self._require_intact:
            return self._select_engine(self._model.find_changes()).answer(*arguments)
        # One check after the run finds both an earlier change and one during it.
        answers = self._select_engine(NO_CHANGES).answer(*arguments)
        if (changes := self._model.find_changes()) != NO_CHANGES:
            self._engine = None  # its prefix caches may come from the modified weights
        changes.raise_if_any()
        return answers

    def _select_engine(self, changes: Changes) -> FastEngine | GeneralEngine:
        model = self._model
        if (
            changes.structure
            or changes.affects_encoding
            or (changes.values and not self._can_be_fast)
        ):
            # Unbatched, because a hook may index positions or rows, which padding would shift.
            prompts = model.restore_inputs(self._prompts, changes)
            return GeneralEngine(model, prompts, batched=False)
        if self._can_be_fast:
            decoder = model.refresh_decoder(changes)
            if not isinstance(self._engine, FastEngine) or self._engine.decoder is not decoder:
                self._engine = None  # frees its prefix caches before the budget is measured
                self._engine = FastEngine(decoder, self._prompts, model.stop_tokens)
        elif self._engine is None:
            self._engine = GeneralEngine(model, self._prompts)
        return self._engine
