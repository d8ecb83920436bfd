"""Item sampling: each dose of a seed gets a run of consecutive items in the seed's shuffled list.

A run's offset does not depend on its length, so raising `items_per_cell` only adds items.
"""

from collections.abc import Mapping, Sequence
from math import sqrt

from prism_resources.config.sparse import shuffle_by_hash

DosePair = tuple[float, float]  # σ and ρ
Offsets = dict[DosePair, int]  # the index in the shuffled list at which each dose's run starts
GOLDEN_FRACTION = (sqrt(5) - 1) / 2


def assign_offsets(
    seed: int, doses: Sequence[DosePair], item_count: int, recorded: Mapping[DosePair, int]
) -> Offsets:
    """Return `recorded`, with an offset for each of `doses` that it lacks.

    The new doses are evenly spaced in random order, so their runs of any one length contain each
    item equally often, to within 1. Each extension of the grid starts at another phase.
    """
    new_doses = shuffle_by_hash([dose for dose in doses if dose not in recorded], f"{seed} doses")
    phase = int(len(recorded) * GOLDEN_FRACTION % 1 * item_count)
    return dict(recorded) | {
        dose: (phase + index * item_count // len(new_doses)) % item_count
        for index, dose in enumerate(new_doses)
    }


def sample_items(
    seed: int, items: Sequence[str], offsets: Mapping[DosePair, int], items_per_cell: int
) -> dict[DosePair, list[int]]:
    """Return each dose's ascending indices into `items`, the item ids.

    The doses are in order of offset, so that consecutive ones share items.
    """
    indices = {item: index for index, item in enumerate(items)}
    shuffled = [indices[item] for item in shuffle_by_hash(items, f"{seed} items")]
    run_length = min(items_per_cell, len(items))
    return {
        dose: sorted((shuffled * 2)[offsets[dose] :][:run_length])
        for dose in sorted(offsets, key=lambda dose: (offsets[dose], dose))
    }
