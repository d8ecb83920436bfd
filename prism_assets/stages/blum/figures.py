"""The BLUM and twin figures. They show regions, layers and counts, and no patient ID."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from prism_assets.plotting import style
from prism_assets.plotting.formatting import label_simulated_title
from prism_assets.stages.blum.findings import MAX_REPORTED_CLUSTERS, TWIN_DISCLAIMER
from prism_assets.stages.cortex.brain import ROW_MM, ColorScale, paint_regions
from prism_assets.stages.layers.clusters import CLUSTER_KEY, format_ruled_label
from prism_assets.stats.clusters import ALPHA
from prism_resources.patients.ids import has_simulated_data
from prism_resources.patients.regions import Atlas

MAX_PLOTTED_REGIONS = 20
DARK_GREY, MID_GREY, LIGHT_GREY = "#222222", "#888888", "#cccccc"
FIT_STYLES = {
    True: ("Some condition fits", DARK_GREY),
    False: ("No condition fits", LIGHT_GREY),
    None: ("Fit not tested", MID_GREY),
}


def draw_blum(accuracy: pl.DataFrame, conditions: pl.DataFrame, source_name: str) -> Figure | None:
    if conditions.is_empty():
        return None
    figure = _create_figure(source_name, accuracy, 85)
    region_axes, layer_axes = style.add_panels(figure, 2, 2)
    best = accuracy.drop_nulls("r2").sort("r2", "roi").tail(MAX_PLOTTED_REGIONS)
    region_axes.barh(range(len(best)), best["r2"], color=MID_GREY)
    region_axes.set_yticks(range(len(best)), best["roi"])
    region_axes.set(xlabel="Cross-validated R² of the load", title="The regions predicted best")
    for rows, (colour, line_style) in zip(
        conditions.partition_by("against"), ((DARK_GREY, "-"), (MID_GREY, "--")), strict=True
    ):
        shares = rows.group_by("layer").agg(share=100 * pl.col("above_chance").mean()).sort("layer")
        label = f"Against {rows['against'][0]}"
        layer_axes.plot(*shares, line_style, color=colour, marker="o", label=label)
    layer_axes.axhline(100 * ALPHA, color=LIGHT_GREY, label="Expected by chance")
    layer_axes.set(xlabel=style.LAYER_LABEL, ylabel="Conditions (%)", ylim=(0, None))
    layer_axes.set_title("Conditions that predict above chance")
    style.use_integer_ticks(layer_axes)
    style.add_legend(figure, layer_axes.lines)
    return figure


def draw_predicted_maps(
    maps: pl.DataFrame, source_name: str, atlas: Atlas | None = None
) -> Figure | None:
    """Draw the predicted load and excess of the first clusters in `maps`, on shared scales."""
    cluster_maps = maps.partition_by(CLUSTER_KEY)[:MAX_REPORTED_CLUSTERS]
    if not cluster_maps:
        return None
    title = f"{source_name}: lesions predicted from each cluster's errors, not tested"
    figure = _create_figure(title, maps, 6 + 2 * ROW_MM * len(cluster_maps))
    plotted = pl.concat(cluster_maps)
    max_load, max_excess = plotted.select(pl.col("load", "excess_sd").abs().max()).row(0)
    scales = {
        "load": ("predicted load", ColorScale("Load", limit=max_load)),
        "excess_sd": (
            "excess over the other layers",
            ColorScale("Excess (SD)", ("More damage", "Less damage"), max_excess),
        ),
    }
    panels = iter(style.add_panels(figure, len(cluster_maps) * len(scales), 1))
    for cluster_map in cluster_maps:
        name = format_ruled_label(cluster_map.row(0, named=True))
        for column, (heading, scale) in scales.items():
            values = dict(cluster_map.select("roi", column).rows())
            paint_regions(next(panels), values, scale, atlas=atlas, title=f"{name}: {heading}")
    return figure


def draw_twins(twins: pl.DataFrame, source_name: str) -> Figure:
    figure = _create_figure(f"{source_name}. {TWIN_DISCLAIMER}", twins, 65)
    layer_axes, distance_axes = style.add_panels(figure, 2, 2)
    has_validation = twins["distance"].count() > 0
    distance_column = "distance" if has_validation else "discovery_distance"
    groups = {
        verdict: twins.filter(pl.col("any_fits").eq_missing(verdict)) for verdict in FIT_STYLES
    }
    groups = {verdict: group for verdict, group in groups.items() if len(group)}
    labels, colours = zip(*(FIT_STYLES[verdict] for verdict in groups), strict=True)
    layers = twins["layer"].to_numpy()
    edges = np.arange(layers.min(), layers.max() + 2) - 0.5
    for axes, column, bins in (
        (layer_axes, "layer", edges.tolist()),
        (distance_axes, distance_column, 20),
    ):
        stacks = [group[column].drop_nulls().to_numpy() for group in groups.values()]
        axes.hist(stacks, bins, stacked=True, color=colours, label=labels, rwidth=0.9)
        axes.set_ylabel("Patients")
        style.use_integer_ticks(axes, "y")
    layer_axes.set(title="The twins' layers", xlabel=style.LAYER_LABEL)
    style.use_integer_ticks(layer_axes)
    cohort = "validation" if has_validation else "discovery"
    distance_axes.set(
        title="Distance to the twin", xlabel=f"Distance on {cohort} seeds", xlim=(0, None)
    )
    style.add_legend(figure, layer_axes.get_legend_handles_labels()[0])
    return figure


def _create_figure(title: str, source_table: pl.DataFrame, height_mm: float) -> Figure:
    title = label_simulated_title(title, has_simulated_data(source_table))
    return style.create_figure(title, height_mm)
