"""Bands: the clusters that favour one error in overlapping layers, and so restate one finding."""

from collections.abc import Sequence

import polars as pl

from prism_assets.pipeline.summary import Row
from prism_assets.plotting.formatting import format_layers


def group_into_bands(ranked: pl.DataFrame) -> list[list[Row]]:
    """Return the bands in the order of their leading clusters, each in the order of `ranked`."""
    family = ["rule", "confirmatory", "favoured"]
    is_after_gap = pl.col("start") > pl.col("end").cum_max().shift()
    bands = (
        ranked.with_row_index("rank")
        .sort("start")
        .with_columns(band=is_after_gap.fill_null(False).cum_sum().over(family))
        .sort("rank")
    )
    return [band.to_dicts() for band in bands.partition_by(*family, "band")]


def format_band_layers(band: Sequence[Row], layers: Sequence[int]) -> str:
    """Name those of the lesioned `layers` that are in a cluster of `band`."""
    return format_layers(n for n in layers if any(c["start"] <= n <= c["end"] for c in band))


def format_explorer_link(cluster: Row) -> str:
    return "#explorer/{favoured}/{other}/{peak}".format(**cluster)
