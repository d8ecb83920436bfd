"""Two studies' profiles, overlaid on relative depth."""

from collections.abc import Sequence
from textwrap import fill
from typing import Any

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from prism_assets.plotting import style
from prism_assets.stages.comparison.pairs import PAIR_KEY
from prism_assets.stages.layers.clusters import is_pair

# From Okabe and Ito's palette, one for each of MAX_COMPARED_STUDIES.
STUDY_COLOURS = ("#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = ("o", "s")  # of the pair's two studies
CLUSTER_SHADING: dict[str, Any] = {"color": "#000000", "alpha": 0.09, "linewidth": 0}
BAR_COLOUR = "#333333"
MAX_LABELLED_CLUSTERS = 3  # in a panel
MAX_SUMMARY_PANELS = 3


def draw_summary(
    profiles: pl.DataFrame,
    clusters: pl.DataFrame,
    contrasts: Sequence[str],
    studies: Sequence[str],
    title: str,
) -> Figure:
    """Draw the first `contrasts` of one pair in a column, those with a cluster first."""
    clusters = select_pair_clusters(profiles, clusters).filter("confirmatory")
    ordered = sorted(contrasts, key=lambda c: clusters.filter(is_pair(*c.split("-"))).is_empty())
    return style.draw_contrast_column(
        title,
        [_orient_measure(contrast, clusters) for contrast in ordered[:MAX_SUMMARY_PANELS]],
        lambda axes, kinds: draw_measure(axes, profiles, clusters, kinds, studies),
        build_legend(profiles, clusters, studies),
    )


def draw_overlay(
    profiles: pl.DataFrame,
    clusters: pl.DataFrame,
    measures: Sequence[str],
    studies: Sequence[str],
    title: str,
) -> Figure:
    """Draw a panel for each of `measures`, from one pair's `profiles`. `studies` sets colours."""
    clusters = select_pair_clusters(profiles, clusters)
    column_count, row_mm = (2, 48) if len(measures) <= 4 else (3, 32)
    figure = style.create_figure(title, 12 + row_mm * -(-len(measures) // column_count))
    panels = style.add_panels(figure, len(measures), column_count)
    for axes, measure in zip(panels, measures, strict=True):
        draw_measure(axes, profiles, clusters, _orient_measure(measure, clusters), studies)
        if column_count > 2 and axes.get_ylabel() == style.POINTS_LABEL:
            axes.set_ylabel("Percentage points")
    for axes in panels[:-column_count]:
        axes.set_xlabel("")
    style.add_legend(figure, build_legend(profiles, clusters, studies))
    return figure


def select_pair_clusters(profiles: pl.DataFrame, clusters: pl.DataFrame) -> pl.DataFrame:
    return clusters.join(profiles.select(PAIR_KEY).head(1), PAIR_KEY, "semi")


def draw_measure(
    axes: Axes,
    profiles: pl.DataFrame,
    clusters: pl.DataFrame,
    kinds: Sequence[str],
    studies: Sequence[str],
) -> None:
    """Draw one kind of response in both studies, or the difference between two `kinds`."""
    is_reversed = "-".join(kinds) not in profiles["measure"]
    profiles = profiles.filter(measure="-".join(kinds[::-1] if is_reversed else kinds))
    for name, line in _build_lines(profiles, studies).items():
        rows = profiles.filter(study=name)
        values = rows.select("mean", "ci_low", "ci_high").to_numpy().T
        mean, low, high = (-100 if is_reversed else 100) * values
        axes.fill_between(rows["depth"], low, high, color=line["color"], alpha=0.18, linewidth=0)
        axes.plot(rows["depth"], mean, **line)
    axes.set(title=" − ".join(kinds), xlabel="Relative depth of the lesion", xlim=(-0.025, 1.025))
    style.use_round_ticks(axes)
    if len(kinds) == 1:
        axes.set(ylabel=style.SHARE_LABEL, ylim=(0, max(axes.get_ylim()[1], 1)))
        return
    axes.axhline(0, **style.REFERENCE_LINE)
    low, high = axes.get_ylim()
    clusters = clusters.filter(is_pair(*kinds))
    label_margin = 0.2 * (high - low) * bool(len(clusters))
    axes.set(ylabel=style.POINTS_LABEL, ylim=(low, high + label_margin))
    _draw_clusters(axes, clusters, profiles.filter(study=pl.col("study_a")))


def build_legend(
    profiles: pl.DataFrame, clusters: pl.DataFrame, studies: Sequence[str]
) -> list[Artist]:
    lines = _build_lines(profiles, studies).items()
    handles: list[Artist] = [Line2D([], [], label=fill(name, 28), **line) for name, line in lines]
    if len(clusters):
        handles.append(Patch(label="The studies differ", **CLUSTER_SHADING))
    if clusters["at_equal_accuracy"].any():
        handles.append(Patch(label="Also at equal accuracy", color=BAR_COLOUR))
    return handles


def _build_lines(profiles: pl.DataFrame, studies: Sequence[str]) -> dict[str, dict[str, Any]]:
    return {
        name: {"color": STUDY_COLOURS[studies.index(name)], "marker": marker}
        for name, marker in zip(profiles.select(PAIR_KEY).row(0), MARKERS, strict=True)
    }


def _orient_measure(measure: str, clusters: pl.DataFrame) -> list[str]:
    """Return the kinds in `measure`, in the order of its first cluster if it has one."""
    kinds = measure.split("-")
    matches = clusters.filter(is_pair(kinds[0], kinds[-1]))
    return list(matches.select("favoured", "other").row(0)) if len(matches) else kinds


def _draw_clusters(axes: Axes, clusters: pl.DataFrame, layers: pl.DataFrame) -> None:
    """`layers` has the depth of each layer of study_a, in which the clusters are given."""
    depths = dict(layers.select("layer", "depth").rows())
    padding = np.diff(layers["depth"]).min(initial=1) / 2
    for row in clusters.iter_rows(named=True):
        start, end = depths[row["start"]] - padding, depths[row["end"]] + padding
        axes.axvspan(start, end, zorder=0, **CLUSTER_SHADING)
        if row["at_equal_accuracy"]:
            first, last = depths[row["equal_accuracy_start"]], depths[row["equal_accuracy_end"]]
            axes.axvspan(first - padding, last + padding, 0.975, 1, color=BAR_COLOUR, linewidth=0)
        if len(clusters) <= MAX_LABELLED_CLUSTERS:
            label = f"{'layers ' * (len(clusters) == 1)}{row['start']}–{row['end']}"
            position = (start + end) / 2, 0.955
            transform = axes.get_xaxis_transform()
            axes.text(*position, label, transform=transform, ha="center", va="top")
