"""Layer profiles of each kind of response: per seed, and across a cohort."""

import polars as pl

from prism_assets.stages.layers.arrays import (
    build_layer_axis,
    get_unique_values,
    split_by_cohort,
    to_dense_array,
    to_long_table,
)
from prism_assets.stages.layers.cells import split_cells_by_cohort
from prism_assets.stats.maps import Sums, compute_ci_half_width
from prism_assets.stats.profiles import compute_nanmean, find_half_maximum, fit_repeated_measures
from prism_assets.stats.tfce import Floats
from prism_resources.naming.categories import KINDS


def build_profile_table(summaries: pl.DataFrame) -> pl.DataFrame:
    """Return each kind's share per seed and layer, by both methods of summarizing over doses."""
    tables = []
    for cells in split_cells_by_cohort(summaries):
        profiles_by_method = {
            "average": compute_nanmean(cells.shares),
            "repeated measures": fit_repeated_measures(cells.shares, cells.doses),
        }
        for method, profiles in profiles_by_method.items():
            labels = {"cohort": [cells.cohort], "summary": [method]}
            axes = [labels, {"seed": cells.seeds}, {"layer": cells.layers}]
            tables.append(to_long_table(axes, **dict(zip(KINDS, profiles, strict=True))))
    return pl.concat(tables)


def get_profile_array(profiles: pl.DataFrame, summary: str = "average") -> Floats:
    """Return one cohort's `profiles` as an array [kinds, seeds, layers]."""
    selected = profiles.filter(summary=summary)
    return to_dense_array(
        selected, KINDS, seed=get_unique_values(selected, "seed"), layer=build_layer_axis(selected)
    )


def build_category_table(profiles: pl.DataFrame) -> pl.DataFrame:
    tables = []
    for cohort, cohort_profiles in split_by_cohort(profiles):
        sums = Sums.from_values(get_profile_array(cohort_profiles), axis=1)
        mean, se, _ = sums.estimate()
        half_width = compute_ci_half_width(se, sums.n)
        axes = [
            {"cohort": [cohort]},
            {"category": KINDS},
            {"layer": build_layer_axis(cohort_profiles)},
        ]
        tables.append(
            to_long_table(
                axes, mean=mean, ci_low=mean - half_width, ci_high=mean + half_width, seeds=sums.n
            )
        )
    return pl.concat(tables)


def build_peak_table(categories: pl.DataFrame) -> pl.DataFrame:
    """Return each category's peak layer and half-maximum span, null if it never occurs."""
    rows = []
    for labels, profile in categories.group_by("cohort", "category", maintain_order=True):
        indices = find_half_maximum(profile["mean"].to_numpy())
        layers = [profile["layer"][index] for index in indices] if indices else [None] * 3
        rows.append((*labels, profile["mean"].max(), *layers))
    schema = pl.Schema(
        {"cohort": pl.String, "category": pl.String, "peak_share": pl.Float64}
        | dict.fromkeys(["peak", "half_max_start", "half_max_end"], pl.Int64)
    )
    return pl.DataFrame(rows, schema=schema, orient="row")
