"""The asset of the comparison's figures, apart so that no table's version follows them."""

from functools import partial
from math import comb

import polars as pl

from prism_assets.pipeline.figures import figure_asset
from prism_assets.plotting.rendering import Figures
from prism_assets.stages.comparison.pairs import PAIR_KEY
from prism_resources.config.study import MAX_COMPARED_STUDIES, Study
from prism_resources.naming.categories import CONTRASTS, ERRORS
from prism_resources.resources.table_cache import TableCache

FIGURE_NAMES = [
    f"{name}-{pair_index + 1}"
    for pair_index in range(comb(MAX_COMPARED_STUDIES, 2))
    for name in ("overview", "details")
]


@figure_asset("comparison", ["summary", *FIGURE_NAMES])
def comparison_figures(
    comparison_profiles: pl.DataFrame,
    comparison_clusters: pl.DataFrame,
    settings: Study,
    table_cache: TableCache,
) -> Figures:
    """Each pair's profiles overlaid on relative depth: the main contrasts, then all others."""
    from prism_assets.stages.comparison.figures import draw_overlay, draw_summary

    contrasts = [f"{a}-{b}" for a, b in CONTRASTS]
    confirmatory = [name for name in contrasts if name in settings.confirmatory]
    panels = [*confirmatory, "Correct"], [*ERRORS, *(c for c in contrasts if c not in confirmatory)]
    studies, interim = list(settings.compared_directories), table_cache.describe_interim() or ""
    pairs = comparison_profiles.partition_by(PAIR_KEY)
    figures = [
        partial(draw_overlay, profiles, comparison_clusters, measures, studies, interim)
        for profiles in pairs
        for measures in panels
    ]
    leading = comparison_clusters.filter("confirmatory").select(PAIR_KEY).head(1)
    leading_pair = comparison_profiles.join(leading, PAIR_KEY, "semi") if len(leading) else pairs[0]
    summary = partial(
        draw_summary, leading_pair, comparison_clusters, confirmatory, studies, interim
    )
    return {"summary": summary, **dict(zip(FIGURE_NAMES, figures, strict=False))}
