"""The windows of layers that stage 3 lesions: each cluster, and controls of its width."""

from collections.abc import Sequence
from itertools import groupby, zip_longest

import polars as pl

from prism_assets.plotting.formatting import format_cluster_label
from prism_assets.stages.layers.clusters import CLUSTER_SCHEMA, rank_clusters
from prism_resources.errors import PrismError
from prism_resources.naming.categories import ERRORS

WINDOW_KEY = ["favoured", "other", "start", "end"]
MAX_CONTROLS = 2
READY, NO_CONTROL = "ready", "no room for a control"  # the values of the column `status`
WINDOW_SCHEMA = pl.Schema(
    {name: CLUSTER_SCHEMA[name] for name in WINDOW_KEY}
    | dict.fromkeys(["source", "status", "role", "window"], pl.String)
    | {"layers": pl.List(pl.Int64)}
)

WindowSpec = tuple[str, str, int, int]  # favoured, other, start, end


def build_window_table(
    clusters: pl.DataFrame,
    replication: pl.DataFrame,
    layer_count: int,
    named_windows: Sequence[WindowSpec] = (),
    limit: int | None = None,
) -> pl.DataFrame:
    """Return a row per cluster or control window, for at most `limit` clusters.

    The clusters are `named_windows` if there are any, and otherwise the replicated calibrated ones.
    """
    calibrated = clusters.filter(rule="calibrated")
    selected = [_validate_window(window, layer_count) for window in named_windows]
    if not selected:
        replicated = rank_clusters(calibrated, replication).filter("replicated")
        selected = replicated.select(WINDOW_KEY).rows()
    rows = []
    for cluster in list(dict.fromkeys(selected))[:limit]:
        favoured, other, start, end = cluster
        same_direction = (
            calibrated.filter(favoured=favoured, other=other).select("start", "end").rows()
        )
        avoided_layers = {
            layer for first, last in same_direction for layer in range(first, last + 1)
        }
        controls = select_control_windows(start, end, layer_count, avoided_layers)
        labels = (
            *cluster,
            "named" if named_windows else "replicated",
            READY if controls else NO_CONTROL,
        )
        windows = [
            ("cluster", list(range(start, end + 1))),
            *(("control", control) for control in controls),
        ]
        rows += [(*labels, role, format_window(layers), layers) for role, layers in windows]
    return pl.DataFrame(rows, schema=WINDOW_SCHEMA, orient="row")


def select_control_windows(
    start: int, end: int, layer_count: int, avoided_layers: set[int]
) -> list[list[int]]:
    """Return the layers of up to MAX_CONTROLS windows as wide as the cluster `start`–`end`.

    They are the nearest contiguous window on each side, or the two nearest if only one side has
    any. If neither has, a single control combines the nearest layers of both sides.
    `avoided_layers` are used only if no control exists without them.
    """
    width = end - start + 1
    for excluded in (avoided_layers, set()):
        sides = [
            [layer for layer in side if layer not in excluded]
            for side in (range(start - 1, -1, -1), range(end + 1, layer_count))
        ]
        if contiguous := _interleave([_split_contiguous_windows(side, width) for side in sides]):
            return sorted(map(sorted, contiguous[:MAX_CONTROLS]))
        if len(nearest := _interleave(sides)) >= width:
            return [sorted(nearest[:width])]
    return []


def format_window(layers: Sequence[int]) -> str:
    """Format ascending `layers` as ranges, such as "0–2 and 9–11"."""
    # layer − index is constant within a run of consecutive layers.
    groups = groupby(enumerate(layers), lambda pair: pair[1] - pair[0])
    runs = [[layer for _, layer in run] for _, run in groups]
    return " and ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _validate_window(window: WindowSpec, layer_count: int) -> WindowSpec:
    """Return `window`. Raise PrismError if its categories or its layer range are invalid."""
    favoured, other, start, end = window
    name = f"The window {format_cluster_label(*window)}"
    if favoured == other or not {favoured, other} <= set(ERRORS):
        raise PrismError(f"{name} needs two different errors. Choose from: {', '.join(ERRORS)}.")
    if not 0 <= start <= end < layer_count:
        raise PrismError(
            f"{name} is not in the model. Give its first and last layer, from 0 to "
            f"{layer_count - 1}."
        )
    return favoured, other, start, end


def _split_contiguous_windows(layers: list[int], width: int) -> list[list[int]]:
    """Return disjoint windows of `width` consecutive layers, in the order of `layers`."""
    windows: list[list[int]] = []
    while len(layers) >= width:
        is_contiguous = abs(layers[width - 1] - layers[0]) == width - 1
        windows += [layers[:width]] * is_contiguous
        layers = layers[width if is_contiguous else 1 :]
    return windows


def _interleave[T](sequences: list[list[T]]) -> list[T]:
    return [item for group in zip_longest(*sequences) for item in group if item is not None]
