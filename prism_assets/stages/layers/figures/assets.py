"""The asset of the layer figures. It has its own module so that no table's version follows them."""

import polars as pl

from prism_assets.pipeline.figures import figure_asset
from prism_assets.plotting.rendering import Figures, format_title
from prism_assets.stages.layers.clusters import rank_clusters
from prism_resources.resources.table_cache import TableCache

FIGURE_NAMES = ("summary", "overview", "profiles", "contrasts", "nulls", "doses", "volume")


@figure_asset("layers", FIGURE_NAMES)
def layer_figures(
    category_profiles: pl.DataFrame,
    layer_maps: pl.DataFrame,
    clusters: pl.DataFrame,
    layer_replication: pl.DataFrame,
    label_swap_null: pl.DataFrame,
    layer_order_null: pl.DataFrame,
    dose_surfaces: pl.DataFrame,
    tfce_volume: pl.DataFrame,
    table_cache: TableCache,
) -> Figures:
    """Profiles, contrasts, nulls, dose surfaces and the layer × σ × ρ view."""
    from prism_assets.stages.layers.figures import contrasts, doses, nulls, profiles, volume

    title = format_title(table_cache)
    ranked = rank_clusters(clusters, layer_replication)
    pairs = contrasts.list_main_pairs(layer_maps, clusters)
    return {
        "summary": lambda: contrasts.draw_summary(layer_maps, clusters, pairs, title),
        "overview": lambda: profiles.draw_overview(category_profiles, layer_maps, clusters, title),
        "profiles": lambda: profiles.draw_profiles(category_profiles, title),
        "contrasts": lambda: contrasts.draw_all_contrasts(layer_maps, clusters, title),
        "nulls": lambda: nulls.draw_nulls(label_swap_null, layer_order_null, pairs, title),
        "doses": lambda: doses.draw_doses(dose_surfaces, ranked, title),
        "volume": lambda: volume.draw_volume(tfce_volume, pairs, title),
    }
