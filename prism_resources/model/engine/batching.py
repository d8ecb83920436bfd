"""Dividing work into batches."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence


def split_evenly[T](values: Sequence[T], max_size: int) -> list[Sequence[T]]:
    """Split `values` into the minimum number of near-equal slices of at most max(max_size, 1)."""
    part_count = -(-len(values) // max(max_size, 1))
    return [
        values[len(values) * i // part_count : len(values) * (i + 1) // part_count]
        for i in range(part_count)
    ]


def group_by_key[T](values: Iterable[T], get_key: Callable[[T], Hashable]) -> list[list[T]]:
    """Return the groups of `values` that have equal keys, each in its original order."""
    groups = defaultdict(list)
    for value in values:
        groups[get_key(value)].append(value)
    return list(groups.values())
