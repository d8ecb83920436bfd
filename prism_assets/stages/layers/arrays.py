"""Conversions between long tables and dense arrays, in which NaN is missing."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from prism_assets.stats.tfce import Floats
from prism_resources.naming.categories import CONTRASTS, KINDS

PAIRS = pl.DataFrame(CONTRASTS, schema=["a", "b"], orient="row")
# The indices in KINDS of each contrast's two kinds.
A_INDICES, B_INDICES = np.array([[KINDS.index(kind) for kind in pair] for pair in CONTRASTS]).T


def split_by_cohort(table: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    for cohort in table["cohort"].unique().sort():
        yield cohort, table.filter(cohort=cohort)


def select_contrast(table: pl.DataFrame, a: str, b: str, *signed_columns: str) -> pl.DataFrame:
    """Return the rows of `a` − `b`. If `table` has `b` − `a`, `signed_columns` are negated."""
    reversed_rows = table.filter(a=b, b=a).with_columns(-pl.col(signed_columns), a="b", b="a")
    return pl.concat([table.filter(a=a, b=b), reversed_rows])


def get_unique_values(table: pl.DataFrame, column: str) -> np.ndarray:
    return table[column].unique().sort().to_numpy()


def build_layer_axis(table: pl.DataFrame) -> np.ndarray:
    """Return evenly spaced layers that cover `table`, at the largest possible step.

    Adjacent entries can form a cluster, so sampling every second layer leaves no gap. A layer that
    is missing from the even spacing stays on the axis, with no data.
    """
    layers = get_unique_values(table, "layer")
    return np.arange(layers[0], layers[-1] + 1, max(int(np.gcd.reduce(np.diff(layers))), 1))


def to_dense_array(table: pl.DataFrame, columns: Sequence[str], **axes: np.ndarray) -> Floats:
    """Return an array [columns, *axes]. Each of `axes` is a column's name and its sorted values."""
    array = np.full((len(columns), *map(len, axes.values())), np.nan)
    indices = [np.searchsorted(axis, table[name].to_numpy()) for name, axis in axes.items()]
    flat_indices = np.ravel_multi_index(indices, array.shape[1:])
    for plane, column in zip(array, columns, strict=True):
        plane.ravel()[flat_indices] = table[column].to_numpy()
    return array


def to_long_table(axes: Sequence[Any], **arrays: np.ndarray) -> pl.DataFrame:
    """Return a row per element of `arrays`. Each of `axes` is a table or dict of label columns."""
    table, *other_axes = map(pl.DataFrame, axes)
    for labels in other_axes:
        table = table.join(labels, how="cross", maintain_order="left_right")
    columns = (pl.Series(name, array.ravel(), nan_to_null=True) for name, array in arrays.items())
    return table.with_columns(columns)


def compute_contrasts(shares: Floats) -> Floats:
    """Return all contrasts [contrasts, ...] of `shares` [kinds, ...]."""
    return shares[A_INDICES] - shares[B_INDICES]


def compute_contrast(shares: Floats, favoured: str, other: str) -> Floats:
    """Return the contrast `favoured` − `other` [...] of `shares` [kinds, ...]."""
    return shares[KINDS.index(favoured)] - shares[KINDS.index(other)]


def get_layer_slice(layers: np.ndarray, start: int, end: int) -> slice:
    """Return the slice of the axis `layers` from layer `start` to layer `end`, inclusive."""
    return slice(np.searchsorted(layers, start), np.searchsorted(layers, end, side="right"))
