"""The stage 3 figure: contrast by dose and by accuracy for each window, and the effects."""

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from prism_assets.plotting import style
from prism_assets.stages.confirmation.findings import format_cluster_title
from prism_assets.stages.confirmation.windows import WINDOW_KEY

MAX_PLOTTED_CLUSTERS = 3
CONTROL_LINES = (("#222222", "--"), ("#888888", ":"))


def draw_confirmation(
    confirmation: pl.DataFrame, curves: pl.DataFrame, source_name: str
) -> Figure | None:
    tested = confirmation.drop_nulls("control").partition_by(WINDOW_KEY)[:MAX_PLOTTED_CLUSTERS]
    if not tested:
        return None
    figure = style.create_figure(source_name, 6 + 62 * len(tested))
    for row, rows in zip(figure.subfigures(len(tested), squeeze=False)[:, 0], tested, strict=True):
        cluster = rows.row(0, named=True)
        title = f"{format_cluster_title(cluster)}: {cluster['outcome']}"
        row.suptitle(title, x=0.005, ha="left", size=8, weight="bold")
        dose_axes, accuracy_axes, effect_axes = row.subplots(1, 3, width_ratios=(4, 4, 3))
        cluster_curves = curves.filter(**{name: cluster[name] for name in WINDOW_KEY})
        _draw_curves(dose_axes, accuracy_axes, cluster_curves)
        _draw_effects(effect_axes, rows)
        style.add_legend(row, dose_axes.get_legend_handles_labels()[0])
    style.letter_panels(figure.axes)
    return figure


def _draw_curves(dose_axes: Axes, accuracy_axes: Axes, curves: pl.DataFrame) -> None:
    favoured = curves["favoured"][0]
    points = curves.with_columns(pl.col("accuracy", "contrast", "ci_low", "ci_high") * 100)
    line_styles = [(style.COLOURS[favoured], "-"), *CONTROL_LINES]
    windows = points.partition_by("window")
    for window, (colour, line_style) in zip(windows, line_styles, strict=False):
        label = f"{window['role'][0].title()}, layers {window['window'][0]}"
        for axes, x_column, rows in (
            (dose_axes, "sigma", window),
            (accuracy_axes, "accuracy", window.filter("ladder").sort("accuracy")),
        ):
            x, mean, low, high = rows.select(x_column, "contrast", "ci_low", "ci_high").to_numpy().T
            axes.plot(x, mean, line_style, color=colour, marker="o", label=label)
            axes.fill_between(x, low, high, color=colour, alpha=0.12, linewidth=0)
    dose_axes.set(xscale="log", xlabel="σ", ylabel=style.POINTS_LABEL, title="By dose")
    dose_axes.xaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    dose_axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    dose_axes.xaxis.set_minor_formatter(NullFormatter())
    accuracy_axes.set(xlabel="Correct (%)", xlim=(100, 0), title="By accuracy")
    accuracy_axes.sharey(dose_axes)
    for axes in (dose_axes, accuracy_axes):
        axes.axhline(0, **style.REFERENCE_LINE)


def _draw_effects(axes: Axes, rows: pl.DataFrame) -> None:
    effect, low, high = 100 * rows.select("effect", "ci_low", "ci_high").to_numpy().T
    positions, colour = range(len(rows)), style.COLOURS[rows["favoured"][0]]
    axes.hlines(positions, low, high, color=colour)
    axes.plot(effect, positions, "o", color=colour, markersize=3)
    axes.axvline(0, **style.REFERENCE_LINE)
    pairs = rows.select("comparison", "control").rows()
    labels = [f"At {comparison},\nagainst {control}" for comparison, control in pairs]
    axes.set_yticks(positions, labels)
    axes.set(title="Cluster − control", xlabel="Percentage points", ylim=(len(rows) - 0.5, -0.5))
