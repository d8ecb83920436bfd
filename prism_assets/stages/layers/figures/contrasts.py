"""Contrasts along the layers, with their intervals and clusters."""

from collections.abc import Sequence
from typing import Any

import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from prism_assets.plotting import style
from prism_assets.stages.layers.arrays import select_contrast, split_by_cohort
from prism_assets.stages.layers.clusters import is_pair, list_oriented_pairs
from prism_assets.stats.maps import compute_ci_half_width

MAX_MAIN_CONTRASTS = 3
# The main figures omit a cluster that is only the flat remainder beside an opposite one.
IS_MAIN = (pl.col("rule") == "calibrated") & pl.col("confirmatory") & pl.col("above_background")
# By rule and cohort: the legend's label, the extent as fractions of the axes' height, and a style.
CLUSTER_MARKS: dict[tuple[str, str], tuple[str, tuple[float, float], dict[str, Any]]] = {
    ("calibrated", "discovery"): ("Cluster, discovery", (0, 1), {"alpha": 0.2, "linewidth": 0}),
    ("calibrated", "validation"): ("Cluster, validation", (0.96, 1), {"linewidth": 0}),
    ("paper", "discovery"): ("Paper's rule, discovery", (0.015, 0.05), {"fill": False}),
}


def list_main_pairs(maps: pl.DataFrame, clusters: pl.DataFrame) -> list[tuple[str, str]]:
    """Return the leading confirmatory contrasts, oriented."""
    confirmatory_count = maps.filter("confirmatory").n_unique(["a", "b"])
    return list_oriented_pairs(maps, clusters)[: min(confirmatory_count, MAX_MAIN_CONTRASTS)]


def draw_summary(
    maps: pl.DataFrame, clusters: pl.DataFrame, pairs: Sequence[tuple[str, str]], title: str
) -> Figure:
    tested = clusters.filter(IS_MAIN)
    return style.draw_contrast_column(
        title,
        pairs,
        lambda axes, pair: draw_contrast(axes, maps, tested, *pair),
        build_contrast_legend(maps, tested),
    )


def draw_all_contrasts(maps: pl.DataFrame, clusters: pl.DataFrame, title: str) -> Figure:
    figure = style.create_figure(title, 200)
    pairs = list_oriented_pairs(maps, clusters)
    for axes, pair in zip(style.add_panels(figure, len(pairs), 3), pairs, strict=True):
        draw_contrast(axes, maps, clusters, *pair)
        axes.set_ylabel("")
    figure.supylabel(style.POINTS_LABEL)
    style.add_legend(figure, build_contrast_legend(maps, clusters))
    return figure


def draw_contrast(axes: Axes, maps: pl.DataFrame, clusters: pl.DataFrame, a: str, b: str) -> None:
    """Draw `a` − `b` in percentage points. A cluster has the colour of its favoured error."""
    maps = select_contrast(maps, a, b, "mean").with_columns(pl.col("mean", "se") * 100)
    axes.axhline(0, **style.REFERENCE_LINE)
    for cohort, cohort_maps in split_by_cohort(maps):
        layers, mean, se, seeds = cohort_maps.select("layer", "mean", "se", "seeds").to_numpy().T
        line, half_width = style.COHORT_LINES[cohort], compute_ci_half_width(se, seeds)
        axes.fill_between(
            layers, mean - half_width, mean + half_width, color=line["color"], alpha=0.15, lw=0
        )
        axes.plot(layers, mean, marker="o", **line)
    for (rule, cohort), (_, extent, mark) in CLUSTER_MARKS.items():
        rows = clusters.filter(is_pair(a, b), rule=rule, cohort=cohort)
        for favoured, start, end in rows.select("favoured", "start", "end").iter_rows():
            axes.axvspan(start - 0.5, end + 0.5, *extent, color=style.COLOURS[favoured], **mark)
    axes.set_ymargin(0.1)
    axes.set_title(f"{a} − {b}" + " (exploratory)" * (not maps["confirmatory"][0]))
    axes.set_ylabel(style.POINTS_LABEL)
    format_layer_axes(axes, maps)


def format_layer_axes(axes: Axes, table: pl.DataFrame) -> None:
    """Fit the x axis to the layers of `table`. A few layers each get a tick."""
    layers = table["layer"].unique().sort().to_list()
    axes.set(xlim=(layers[0] - 0.5, layers[-1] + 0.5), xlabel=style.LAYER_LABEL)
    if len(layers) <= 8:
        axes.set_xticks(layers)
    else:
        style.use_integer_ticks(axes)
    style.use_round_ticks(axes)


def build_cohort_legend(table: pl.DataFrame) -> list[Artist]:
    return [
        Line2D([], [], label=f"{cohort.title()}, 95% CI", **style.COHORT_LINES[cohort])
        for cohort, _ in split_by_cohort(table)
    ]


def build_contrast_legend(maps: pl.DataFrame, clusters: pl.DataFrame) -> list[Artist]:
    """Return the legend handles for what `draw_contrast` draws of these tables."""
    handles = build_cohort_legend(maps)
    for (rule, cohort), (label, _, mark) in CLUSTER_MARKS.items():
        if errors := set(clusters.filter(rule=rule, cohort=cohort)["favoured"]):
            colour = style.COLOURS[errors.pop()] if len(errors) == 1 else "#555555"
            handles.append(Patch(color=colour, label=label, **mark))
    return handles
