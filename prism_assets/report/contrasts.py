"""Each contrast in the model's layers, above the same contrast in the patients' cortex."""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from prism_assets.pipeline.figures import figure_asset
from prism_assets.pipeline.stage import ReportSection
from prism_assets.plotting.rendering import Figures, format_file_stem, format_title
from prism_assets.stages.layers.clusters import is_pair, orient_pair
from prism_resources.config.study import Study
from prism_resources.naming.categories import CONTRASTS
from prism_resources.patients.regions import load_atlas
from prism_resources.resources.table_cache import TableCache

COMBINED_PDF = "all.pdf"
LAYER_PANEL_MM = 55


class Contrast(NamedTuple):
    a: str
    b: str
    is_confirmatory: bool
    has_layers: bool
    has_cortex: bool

    @property
    def name(self) -> str:
        return format_file_stem(self.a, self.b)


@figure_asset(
    "contrasts",
    [format_file_stem(*pair) for pair in CONTRASTS],
    COMBINED_PDF,
    is_enabled=lambda settings: not settings.compare,
)
def contrast_figures(
    settings: Study,
    table_cache: TableCache,
    layer_maps: pl.DataFrame | None = None,
    clusters: pl.DataFrame | None = None,
    cortex_contrasts: pl.DataFrame | None = None,
) -> Figures:
    """Each contrast, with the cortex under the layers."""
    from matplotlib.figure import Figure

    from prism_assets.plotting import style
    from prism_assets.stages.cortex.brain import ROW_MM
    from prism_assets.stages.cortex.figures import paint_contrast
    from prism_assets.stages.layers.figures import contrasts as layers

    title = format_title(table_cache)
    atlas = load_atlas(settings.patients) if settings.patients else None

    def draw_pair(contrast: Contrast) -> Figure:
        a, b, _, has_layers, has_cortex = contrast
        heights = [LAYER_PANEL_MM] * has_layers + [ROW_MM] * has_cortex
        width = style.DOUBLE_COLUMN_MM if has_cortex else style.SINGLE_COLUMN_MM
        figure = style.create_figure(title * has_layers, sum(heights) + 12 * has_layers, width)
        rows = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        panels = [row.add_subplot() for row in rows]
        style.letter_panels(panels)
        if has_layers and layer_maps is not None and clusters is not None:
            a, b = orient_pair(layer_maps, clusters, a, b)
            layers.draw_contrast(panels[0], layer_maps, clusters, a, b)
            handles = layers.build_contrast_legend(layer_maps, clusters.filter(is_pair(a, b)))
            style.add_legend(figure, handles, 5 if has_cortex else 2)
        if has_cortex and cortex_contrasts is not None:
            paint_contrast(panels[-1], cortex_contrasts, a, b, atlas)
        return figure

    contrasts = _list_contrasts(cortex_contrasts, layer_maps is not None)
    return {contrast.name: partial(draw_pair, contrast) for contrast in contrasts}


def _list_contrasts(
    cortex_contrasts: pl.DataFrame | None, has_layers: bool, confirmatory: Collection[str] = ()
) -> list[Contrast]:
    """Return the layers' contrasts, then those that only the patients have."""
    layer_pairs = {pair: "-".join(pair) in confirmatory for pair in CONTRASTS if has_layers}
    rows = (
        []
        if cortex_contrasts is None
        else cortex_contrasts.select("a", "b", "confirmatory").unique(maintain_order=True).rows()
    )
    cortex_pairs = {(a, b): is_confirmatory for a, b, is_confirmatory in rows}
    return [
        Contrast(a, b, is_confirmatory, (a, b) in layer_pairs, (a, b) in cortex_pairs)
        for (a, b), is_confirmatory in (layer_pairs | cortex_pairs | layer_pairs).items()
    ]


def list_contrast_options(
    settings: Study, cortex_contrasts: pl.DataFrame | None = None
) -> dict[str, Any] | None:
    """Return the contrasts for the page's selector, with the confirmatory ones first."""
    if settings.compare:
        return None
    contrasts = _list_contrasts(cortex_contrasts, settings.has_layers, settings.confirmatory)
    return {"contrasts": sorted(contrasts, key=lambda contrast: not contrast.is_confirmatory)}


CONTRAST_SECTION = ReportSection(
    "pairs",
    "Each contrast",
    Path(__file__).parent / "templates/contrasts.html",
    list_contrast_options,
)
