"""One cohort's seed summaries as an array of proportions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from prism_assets.stages.layers.arrays import (
    build_layer_axis,
    get_unique_values,
    split_by_cohort,
    to_dense_array,
)
from prism_assets.stats.tfce import Floats
from prism_resources.naming.categories import KINDS

# The columns that identify a cell, as expressions on the seed summaries.
CELL_KEY_COLUMNS: dict[str, pl.Expr] = {
    "cohort": pl.col("Cohort"),
    "seed": pl.col("Seed"),
    "layer": pl.col("Layer"),
    "sigma": pl.col("NoiseStd"),
    "rho": (pl.col("Percent") / 100).round_sig_figs(12),
}


class Cells(NamedTuple):
    cohort: str
    shares: Floats  # [kinds, seeds, layers, doses]
    seeds: np.ndarray
    layers: np.ndarray
    sigma: Floats
    rho: Floats

    @property
    def doses(self) -> Floats:
        """The σ × ρ grid [doses, (σ, ρ)], with ρ varying fastest."""
        return np.stack(np.meshgrid(self.sigma, self.rho, indexing="ij"), axis=-1).reshape(-1, 2)


def split_cells_by_cohort(summaries: pl.DataFrame) -> Iterator[Cells]:
    """Yield each cohort's Cells. A cell with no scored item is NaN."""
    table = summaries.select(pl.col(KINDS) / pl.col("Total").replace(0, None), **CELL_KEY_COLUMNS)
    for cohort, cohort_table in split_by_cohort(table):
        axes = {
            "seed": get_unique_values(cohort_table, "seed"),
            "layer": build_layer_axis(cohort_table),
        }
        axes |= {name: get_unique_values(cohort_table, name) for name in ("sigma", "rho")}
        shares = to_dense_array(cohort_table, KINDS, **axes)
        yield Cells(cohort, shares.reshape(*shares.shape[:3], -1), *axes.values())
