"""The explorer's data and scripts, compressed for the page."""

import base64
import json
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl
from isal import igzip

from prism_assets.pipeline.stage import ReportSection
from prism_assets.stages.explorer.assets import KIND
from prism_assets.stages.layers.arrays import split_by_cohort
from prism_assets.stages.layers.cells import CELL_KEY_COLUMNS
from prism_assets.stages.layers.clusters import list_oriented_pairs
from prism_assets.stats.maps import compute_ci_half_width
from prism_resources.naming.categories import KINDS

TEMPLATES = Path(__file__).parent / "templates"
DOSE = pl.format("σ {}, ρ {}", pl.col("sigma").round_sig_figs(9), pl.col("rho").round_sig_figs(9))


def build_variables(
    layer_maps: pl.DataFrame,
    clusters: pl.DataFrame,
    seed_summaries: pl.DataFrame,
    explorer_responses: pl.DataFrame | None = None,
) -> dict[str, Any]:
    from prism_assets.plotting.style import COLOURS  # imports matplotlib, which is slow

    confirmatory = set(layer_maps.filter("confirmatory").select("a", "b").rows())
    maps = [
        table.with_columns(half_width=compute_ci_half_width(*table["se", "seeds"].to_numpy().T))
        for _, table in split_by_cohort(layer_maps)
    ]
    points = (pl.col("mean", "half_width") * 100).round(3).fill_nan(None)
    counts = (
        seed_summaries.filter(pl.col("Total") > 0)
        .select(*KINDS, "Total", **CELL_KEY_COLUMNS)
        .group_by("cohort", "layer", "sigma", "rho")
        .agg(pl.col(*KINDS, "Total").cast(pl.Float64).sum().round(4))
        .sort("sigma", "rho", "cohort", "layer")
        .with_columns(dose=DOSE)
    )
    tables = {
        "maps": pl.concat(maps).select("cohort", "a", "b", "layer", points),
        "clusters": clusters.filter(rule="calibrated", cohort="discovery")[
            "favoured", "other", "start", "end", "peak"
        ],
        "counts": counts.drop("sigma", "rho"),
    }
    if explorer_responses is not None:
        responses = explorer_responses.with_columns(dose=DOSE, kind=KIND)
        tables["responses"] = responses.drop("sigma", "rho", "response")
    data = {name: _encode_columns(table) for name, table in tables.items()} | {"colours": COLOURS}
    return {
        "pairs": [
            (a, b, bool({(a, b), (b, a)} & confirmatory))
            for a, b in list_oriented_pairs(layer_maps, clusters)
        ],
        "kinds": KINDS,
        "has_responses": explorer_responses is not None,
        "data": _compress(json.dumps(data, ensure_ascii=False, separators=(",", ":"))),
        "plotly": _compress_plotly(),
        "script": (TEMPLATES / "explorer.js").read_text(encoding="utf-8"),
    }


def _encode_columns(table: pl.DataFrame) -> dict[str, Any]:
    """Return each column as its distinct `values`, and each row's index in them."""
    encoded = {}
    for column in table:
        values = column.unique(maintain_order=True).to_frame().with_row_index("_code")
        codes = column.to_frame().join(values, column.name, maintain_order="left", nulls_equal=True)
        encoded[column.name] = {
            "values": values[column.name].to_list(),
            "codes": codes["_code"].to_list(),
        }
    return encoded


def _compress(text: str) -> str:
    """Base64 also keeps any markup in `text` from ending its script element."""
    return base64.b64encode(igzip.compress(text.encode(), mtime=0)).decode()


@cache
def _compress_plotly() -> str:
    from plotly.offline import get_plotlyjs

    return _compress(get_plotlyjs())


SECTION = ReportSection("explorer", "Explorer", TEMPLATES / "explorer.html", build_variables)
