"""The permutation nulls of the discovery seeds, with the observed values."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prism_assets.plotting import style
from prism_assets.stages.layers.arrays import select_contrast
from prism_assets.stages.layers.clusters import is_pair

TEST_TITLES = ("labels swapped", "labels swapped, profiles centred", "layers shuffled")


def draw_nulls(
    swap_null: pl.DataFrame, order_null: pl.DataFrame, pairs: Sequence[tuple[str, str]], title: str
) -> Figure:
    figure = style.create_figure(title, 8 + 40 * len(pairs))
    panels = iter(style.add_panels(figure, len(pairs) * len(TEST_TITLES), len(TEST_TITLES)))
    for a, b in pairs:
        swapped = select_contrast(swap_null, a, b)
        nulls = swapped.filter(test="plain"), swapped.filter(test="centred")
        for test, null in zip(TEST_TITLES, (*nulls, order_null.filter(is_pair(a, b))), strict=True):
            _draw_null(axes := next(panels), null.filter(cohort="discovery"))
            axes.set_title(f"{a} − {b}\n{test.capitalize()}")
    return figure


def _draw_null(axes: Axes, null: pl.DataFrame) -> None:
    """Draw a histogram of `null`, on a log scale because the observed value can far exceed it."""
    maxima = null.group_by("arrangement").agg(pl.col("max_tfce").max()).sort("arrangement")
    values = maxima["max_tfce"].to_numpy()
    log_values = np.log10(values.clip(0.1))
    axes.hist(log_values, 30, histtype="stepfilled", color="#aaaaaa")
    label = f"Observed: {style.format_rounded(values[0])}"
    axes.axvline(log_values[0], 0, 0.8, color="black", label=label)
    axes.locator_params(nbins=4, integer=True)
    axes.xaxis.set_major_formatter(style.format_power)
    axes.set(ymargin=0.3, xlabel="Largest |TFCE| (log scale)", ylabel="Permutations")
    axes.legend(loc="upper left", handlelength=1, borderaxespad=0.1)
