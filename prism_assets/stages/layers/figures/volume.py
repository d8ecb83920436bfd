"""A contrast over layer × σ × ρ, with the doses in order of severity."""

from collections.abc import Sequence

import polars as pl
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from prism_assets.plotting import style
from prism_assets.stages.layers.arrays import build_layer_axis, select_contrast, to_dense_array
from prism_assets.stats.dose import compute_severity

MAX_TICKS = 12


def draw_volume(
    volume: pl.DataFrame, pairs: Sequence[tuple[str, str]], title: str
) -> Figure | None:
    if (volume := volume.filter(cohort="discovery")).is_empty():
        return None
    figure = style.create_figure(title, 75, style.get_column_width(len(pairs)))
    severity = compute_severity(pl.col("sigma"), pl.col("rho"))
    doses = volume.select("sigma", "rho").unique().sort(severity, "sigma").with_row_index("dose")
    volume, layers = volume.join(doses, ["sigma", "rho"]), build_layer_axis(volume)
    half_step = (layers[1] - layers[0]) / 2 if len(layers) > 1 else 0.5
    panels = style.add_panels(figure, len(pairs), len(pairs))
    for axes, (a, b) in zip(panels, pairs, strict=True):
        contrast = select_contrast(volume, a, b, "tfce")
        image = axes.imshow(
            to_dense_array(contrast, ["tfce"], dose=doses["dose"].to_numpy(), layer=layers)[0],
            cmap=style.DIVERGING,
            norm=CenteredNorm(halfrange=float(abs(contrast["tfce"].to_numpy()).max()) or 1),
            origin="lower",
            aspect="auto",
            interpolation="nearest",
            extent=(layers[0] - half_step, layers[-1] + half_step, -0.5, len(doses) - 0.5),
        )
        axes.set(title=f"{a} − {b}", xlabel=style.LAYER_LABEL, yticks=[])
        style.use_integer_ticks(axes)
        colorbar = figure.colorbar(image, location="bottom", label=f"← {b}    TFCE    {a} →")
        colorbar.ax.locator_params(nbins=4)
    ticks = doses.gather_every(-(-len(doses) // MAX_TICKS))
    labels = [f"σ {sigma:g}, ρ {rho:g}" for _, sigma, rho in ticks.iter_rows()]
    panels[0].set_yticks(ticks["dose"], labels)
    panels[0].set_ylabel("Dose, in order of σ·√ρ")
    return figure
