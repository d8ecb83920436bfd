"""Figures of each kind of response by layer: separately, and above the main contrasts."""

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prism_assets.plotting import style
from prism_assets.stages.layers.arrays import split_by_cohort
from prism_assets.stages.layers.figures import contrasts
from prism_resources.naming.categories import KINDS

# The first two are usually far commoner than the others, and would flatten them.
POOLED_PANELS = {
    "Accuracy and omissions, all seeds": ("Correct", "NoResponse"),
    "Naming errors, all seeds": ("Semantic", "Phonemic", "Mixed", "Neologism", "Unrelated"),
}
MARKERS = "osD^v"


def draw_overview(
    profiles: pl.DataFrame, maps: pl.DataFrame, clusters: pl.DataFrame, title: str
) -> Figure:
    pairs = contrasts.list_main_pairs(maps, clusters)
    figure = style.create_figure(title, 115)
    top, bottom = figure.subfigures(2, squeeze=False)[:, 0]
    pooled_panels = top.subplots(1, len(POOLED_PANELS))
    for axes, (heading, kinds) in zip(pooled_panels, POOLED_PANELS.items(), strict=True):
        _draw_pooled_profiles(axes, profiles, kinds)
        axes.set_title(heading)
    tested = clusters.filter(contrasts.IS_MAIN)
    panels = bottom.subplots(1, len(pairs), squeeze=False)[0]
    for axes, pair in zip(panels, pairs, strict=True):
        contrasts.draw_contrast(axes, maps, tested, *pair)
    style.letter_panels([*pooled_panels, *panels])
    style.add_legend(figure, contrasts.build_contrast_legend(maps, tested))
    return figure


def draw_profiles(profiles: pl.DataFrame, title: str) -> Figure:
    figure = style.create_figure(title, 90)
    for axes, kind in zip(style.add_panels(figure, len(KINDS), 4), KINDS, strict=True):
        draw_profile(axes, profiles, kind)
    style.add_legend(figure, contrasts.build_cohort_legend(profiles))
    return figure


def draw_profile(axes: Axes, profiles: pl.DataFrame, kind: str) -> None:
    """Draw one kind's percentage of responses in each cohort, with its 95% interval."""
    colour = style.COLOURS[kind]
    for cohort, profile in split_by_cohort(profiles.filter(category=kind)):
        mean, low, high = 100 * profile.select("mean", "ci_low", "ci_high").to_numpy().T.clip(0, 1)
        axes.fill_between(profile["layer"], low, high, color=colour, alpha=0.15, linewidth=0)
        line_style = style.COHORT_LINES[cohort]["linestyle"]
        axes.plot(profile["layer"], mean, marker="o", color=colour, linestyle=line_style)
    axes.set(title=kind, ylabel=style.SHARE_LABEL, ylim=(0, max(1.1 * axes.dataLim.ymax, 1)))
    contrasts.format_layer_axes(axes, profiles)


def _draw_pooled_profiles(axes: Axes, profiles: pl.DataFrame, kinds: tuple[str, ...]) -> None:
    pooled = 100 * (pl.col("mean") * pl.col("seeds")).sum() / pl.col("seeds").sum()
    for kind, marker in zip(kinds, MARKERS, strict=False):
        means = profiles.filter(category=kind).group_by("layer").agg(mean=pooled).sort("layer")
        axes.plot(*means, color=style.COLOURS[kind], label=kind, marker=marker)
    axes.set(
        ylabel=style.SHARE_LABEL, ylim=(0, 1.25 * max(axes.get_ylim()[1], 1))
    )  # for the legend
    axes.legend(loc="upper left", ncols=3, borderaxespad=0.2)
    contrasts.format_layer_axes(axes, profiles)
    axes.set_yticks([tick for tick in axes.get_yticks() if tick <= min(axes.get_ylim()[1], 100)])
