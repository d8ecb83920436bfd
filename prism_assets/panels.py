"""Single panels of the report's figures, drawn from published tables onto a user's axes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import polars as pl
from matplotlib import pyplot
from matplotlib.axes import Axes

from prism_assets.plotting.style import POINTS_LABEL
from prism_assets.stages.comparison import figures as comparison
from prism_assets.stages.comparison.pairs import PAIR_KEY
from prism_assets.stages.cortex.figures import paint_contrast
from prism_assets.stages.layers.clusters import (
    CLUSTER_KEY,
    format_ruled_label,
    is_pair,
    rank_clusters,
)
from prism_assets.stages.layers.figures import contrasts, doses, profiles
from prism_resources.config.study import Study
from prism_resources.errors import PrismError
from prism_resources.naming.categories import ERRORS, KINDS
from prism_resources.patients.regions import load_atlas


@dataclass(frozen=True)
class Panels:
    """Each method draws on `axes`, or else on a new pyplot figure, and returns the axes."""

    get_table: Callable[[str], pl.DataFrame]
    settings: Study
    axes: Axes | None

    def draw_contrast(self, a: str, b: str) -> Axes:
        pair = _match_pair(a, b, ERRORS)
        if self.settings.compare:
            return self._draw_comparison(*pair)
        maps, clusters = self.get_table("layer_maps"), self.get_table("clusters")
        contrasts.draw_contrast(axes := self._get_axes(), maps, clusters, *pair)
        axes.legend(handles=contrasts.build_contrast_legend(maps, clusters.filter(is_pair(*pair))))
        return self._mark_interim(axes)

    def draw_profile(self, kind: str) -> Axes:
        kind = _match_name(kind, KINDS)
        if self.settings.compare:
            return self._draw_comparison(kind)
        table = self.get_table("category_profiles")
        profiles.draw_profile(axes := self._get_axes(), table, kind)
        axes.legend(handles=contrasts.build_cohort_legend(table))
        return self._mark_interim(axes)

    def draw_doses(self, a: str, b: str, cohort: str) -> Axes:
        a, b = _match_pair(a, b, ERRORS)
        ranked = rank_clusters(self.get_table("clusters"), self.get_table("layer_replication"))
        leading = ranked.filter(favoured=a, other=b).head(1)
        surface = self.get_table("dose_surfaces").join(leading, CLUSTER_KEY, "semi")
        if surface.is_empty():
            raise PrismError(f"No discovery cluster has {a} > {b}, so there is no dose surface.")
        cohort = _match_name(cohort, surface["cohort"].unique().sort())
        image = doses.draw_surface(axes := self._get_axes(), surface, cohort)
        axes.figure.colorbar(image, ax=axes, label=POINTS_LABEL)
        axes.set_title(f"{format_ruled_label(leading.row(0, named=True))}, {cohort}")
        return self._mark_interim(axes)

    def draw_cortex(self, a: str, b: str) -> Axes:
        table = self.get_table("cortex_contrasts")
        pair = _match_pair(a, b, dict.fromkeys([*table["a"], *table["b"]]))
        atlas = load_atlas(self.settings.patients) if self.settings.patients else None
        paint_contrast(axes := self._get_axes(), table, *pair, atlas)
        return axes

    def _draw_comparison(self, *kinds: str) -> Axes:
        """Draw the first pair of studies."""
        table = self.get_table("comparison_profiles").partition_by(PAIR_KEY)[0]
        clusters = comparison.select_pair_clusters(table, self.get_table("comparison_clusters"))
        clusters = clusters.filter(is_pair(kinds[0], kinds[-1]))
        studies = list(self.settings.compared_directories)
        comparison.draw_measure(axes := self._get_axes(), table, clusters, kinds, studies)
        for text in axes.legend(handles=comparison.build_legend(table, clusters, studies)).texts:
            text.set_parse_math(False)
        return self._mark_interim(axes)

    def _get_axes(self) -> Axes:
        return self.axes or pyplot.subplots(figsize=(7, 4), layout="constrained")[1]

    def _mark_interim(self, axes: Axes) -> Axes:
        maps = self.get_table("comparison_maps" if self.settings.compare else "layer_maps")
        if maps["interim"].any():
            location = pyplot.rcParams["axes.titlelocation"]
            axes.set_title(f"Interim: {axes.get_title(location)}")
        return axes


def _match_name(name: str, choices: Iterable[str]) -> str:
    by_key = {choice.casefold(): choice for choice in choices}
    if name.casefold() not in by_key:
        raise PrismError(f"{name!r} must be one of: {', '.join(by_key.values())}.")
    return by_key[name.casefold()]


def _match_pair(a: str, b: str, choices: Iterable[str]) -> tuple[str, str]:
    if a.casefold() == b.casefold():
        raise PrismError(f"a and b are both {a!r}, and must differ.")
    return _match_name(a, choices), _match_name(b, choices)
