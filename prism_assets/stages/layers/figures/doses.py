"""The dose figure: the leading clusters' surfaces over σ and ρ, and against σ·√ρ."""

import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from prism_assets.plotting import style
from prism_assets.stages.layers.arrays import get_unique_values, split_by_cohort, to_dense_array
from prism_assets.stages.layers.clusters import CLUSTER_KEY, format_ruled_label

MAX_CLUSTERS = 3
MAX_TICKS = 5


def draw_doses(surfaces: pl.DataFrame, ranked_clusters: pl.DataFrame, title: str) -> Figure | None:
    leading = ranked_clusters.head(MAX_CLUSTERS)
    if leading.is_empty() or surfaces.n_unique(["sigma", "rho"]) < 2:
        return None
    figure = style.create_figure(title, 6 + 52 * len(leading))
    rows, panels = figure.subfigures(len(leading), squeeze=False)[:, 0], []
    for row, cluster in zip(rows, leading.iter_rows(named=True), strict=True):
        surface = surfaces.filter(**{name: cluster[name] for name in CLUSTER_KEY})
        row.suptitle(format_ruled_label(cluster), x=0.005, ha="left", size=8, weight="bold")
        *grid_axes, curve_axes = row.subplots(1, surface["cohort"].n_unique() + 1)
        panels += [*grid_axes, curve_axes]
        for axes, (cohort, table) in zip(grid_axes, split_by_cohort(surface), strict=True):
            image = draw_surface(axes, surface, cohort)
            _draw_curve(curve_axes, cohort, table)
        row.colorbar(image, ax=grid_axes, label="Percentage points", pad=0.02)
        curve_axes.axhline(0, **style.REFERENCE_LINE)
        curve_axes.set(xlabel="σ·√ρ", ylabel=style.POINTS_LABEL, title="By combined dose")
        curve_axes.legend()
    style.letter_panels(panels)
    return figure


def draw_surface(axes: Axes, surface: pl.DataFrame, cohort: str) -> AxesImage:
    """Draw one cluster's mean contrast by σ and ρ. Both cohorts of `surface` set the scale."""
    table = surface.filter(cohort=cohort)
    rho, sigma = get_unique_values(table, "rho"), get_unique_values(table, "sigma")
    for axis, name, doses in ((axes.xaxis, "σ", sigma), (axes.yaxis, "ρ", rho)):
        ticks = range(0, len(doses), -(-len(doses) // MAX_TICKS))
        axis.set_ticks(ticks, [f"{doses[tick]:g}" for tick in ticks])
        axis.set_label_text(name)
    axes.set_title(cohort.title())
    return axes.imshow(
        100 * to_dense_array(table, ["mean"], rho=rho, sigma=sigma)[0],
        cmap=style.DIVERGING,
        norm=CenteredNorm(
            halfrange=100 * float(abs(surface["mean"].drop_nulls().to_numpy()).max()) or 1
        ),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
    )


def _draw_curve(axes: Axes, cohort: str, table: pl.DataFrame) -> None:
    line, table = style.COHORT_LINES[cohort], table.sort("severity")
    axes.plot(table["severity"], 100 * table["mean"], "o", color=line["color"], alpha=0.6)
    axes.plot(table["severity"], 100 * table["curve"], label=f"{cohort.title()}, fitted", **line)
