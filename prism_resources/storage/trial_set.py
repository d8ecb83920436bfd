"""The trials that are planned, or missing, in one sweep."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from prism_resources.model.trial import Cell
from prism_resources.storage.records import Manifest


class TrialSet(NamedTuple):
    """Cells of one seed, each with its items."""

    manifest: Manifest
    cells: list[Cell]
    item_indices: list[list[int]] | None = None  # per cell, into manifest.items; None: all items

    @property
    def trial_count(self) -> int:
        if self.item_indices is None:
            return len(self.cells) * len(self.manifest.items)
        return sum(map(len, self.item_indices))

    def get_item_indices(self, cell_index: int) -> Sequence[int]:
        if self.item_indices is None:
            return range(len(self.manifest.items))
        return self.item_indices[cell_index]

    def select_cells(self, cell_indices: Iterable[int]) -> TrialSet:
        indices = list(cell_indices)
        item_indices = self.item_indices and [self.item_indices[index] for index in indices]
        return TrialSet(self.manifest, [self.cells[index] for index in indices], item_indices)
