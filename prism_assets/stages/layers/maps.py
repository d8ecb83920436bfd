"""Tables of the 15 contrasts' layer maps, their nulls, and the tests that combine the two."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from prism_assets.stages.layers.arrays import (
    PAIRS,
    build_layer_axis,
    compute_contrast,
    compute_contrasts,
    split_by_cohort,
    to_long_table,
)
from prism_assets.stages.layers.cells import split_cells_by_cohort
from prism_assets.stages.layers.profiles import get_profile_array
from prism_assets.stats.clusters import ALPHA, compute_evidence, compute_swap_nulls
from prism_assets.stats.maps import Sums, clip_t, layer_map
from prism_assets.stats.nulls import compute_layer_order_null
from prism_assets.stats.tfce import TOLERANCE, Floats, compute_volume_tfce

TEST_NAMES = ("plain", "centred")


def _split_contrasts_by_cohort(
    profiles: pl.DataFrame,
) -> Iterator[tuple[dict[str, list[str]], Floats]]:
    """Yield each cohort's label column and its contrasts [contrasts, seeds, layers]."""
    for cohort, cohort_profiles in split_by_cohort(profiles):
        yield {"cohort": [cohort]}, compute_contrasts(get_profile_array(cohort_profiles))


def _build_null_table(null: Floats, *axes: pl.DataFrame | dict[str, list[str]]) -> pl.DataFrame:
    return to_long_table([*axes, {"arrangement": np.arange(null.shape[-1])}], max_tfce=null)


def build_swap_null_table(profiles: pl.DataFrame, permutations: int) -> pl.DataFrame:
    return pl.concat(
        _build_null_table(
            compute_swap_nulls(contrasts, permutations), cohort, {"test": list(TEST_NAMES)}, PAIRS
        )
        for cohort, contrasts in _split_contrasts_by_cohort(profiles)
    )


def build_order_null_table(profiles: pl.DataFrame, permutations: int) -> pl.DataFrame:
    directions = pl.DataFrame(
        [direction for pair in PAIRS.rows() for direction in (pair, pair[::-1])],
        schema=["favoured", "other"],
        orient="row",
    )
    return pl.concat(
        _build_null_table(compute_layer_order_null(contrasts, permutations), cohort, directions)
        for cohort, contrasts in _split_contrasts_by_cohort(profiles)
    )


def build_order_test_table(null: pl.DataFrame) -> pl.DataFrame:
    """Return the paper's stage 2 test for each direction, with Bonferroni over the contrasts."""
    observed = pl.col("max_tfce").first()
    return (
        null.group_by("cohort", "favoured", "other", maintain_order=True)
        .agg(observed, p=(pl.col("max_tfce") >= observed * (1 - TOLERANCE)).mean())
        .with_columns(p_bonferroni=(pl.col("p") * len(PAIRS)).clip(upper_bound=1))
    )


def build_map_table(
    profiles: pl.DataFrame, nulls: pl.DataFrame, confirmatory: list[bool]
) -> pl.DataFrame:
    tables = []
    for cohort, cohort_profiles in split_by_cohort(profiles):
        contrasts = compute_contrasts(get_profile_array(cohort_profiles))
        null = (
            nulls.filter(cohort=cohort)["max_tfce"]
            .to_numpy()
            .reshape(len(TEST_NAMES), len(PAIRS), -1)
        )
        plain, evidence = compute_evidence(contrasts, null, np.array(confirmatory))
        fitted = layer_map(
            compute_contrasts(get_profile_array(cohort_profiles, "repeated measures"))
        )
        pairs = PAIRS.with_columns(confirmatory=pl.Series(confirmatory))
        table = to_long_table(
            [{"cohort": [cohort]}, pairs, {"layer": build_layer_axis(cohort_profiles)}],
            **plain._asdict(),
            **evidence._asdict(),
            seeds=(~np.isnan(contrasts)).sum(axis=1),
            repeated_mean=fitted.mean,
            repeated_t=fitted.t,
        )
        leading_columns = ["cohort", "a", "b", "layer", "mean", "se", "t", "tfce", "p"]
        tables.append(table.select(*leading_columns, pl.exclude(leading_columns)))
    return pl.concat(tables)


def build_network_table(maps: pl.DataFrame) -> pl.DataFrame:
    """Return the number of layers in which one error exceeds another. It localizes nothing."""
    favours_a = pl.col("t") > 0
    return (
        maps.with_columns(tested=(pl.col("seeds") > 1).sum().over("cohort", "a", "b"))
        .filter(pl.col("p") <= ALPHA, pl.col("seeds") > 1)
        .group_by(
            "cohort",
            favoured=pl.when(favours_a).then("a").otherwise("b"),
            other=pl.when(favours_a).then("b").otherwise("a"),
            maintain_order=True,
        )
        .agg(
            pl.col("confirmatory", "tested").first(),
            layers=pl.len(),
            effect=pl.col("mean").abs().mean(),
            p=pl.col("p").min(),
        )
        .with_columns(network_wide=pl.col("layers") > pl.col("tested") / 2)
    )


def build_volume_table(summaries: pl.DataFrame) -> pl.DataFrame:
    """Return the mean, t and TFCE over layer × σ × ρ. It is for figures, and has no test."""
    tables = []
    for cells in split_cells_by_cohort(summaries):
        volumes = cells.shares.reshape(*cells.shares.shape[:3], len(cells.sigma), len(cells.rho))
        for a, b in PAIRS.rows():
            contrast = compute_contrast(volumes, a, b)
            mean, _, t = Sums.from_values(contrast, axis=0).estimate()
            labels = {"cohort": [cells.cohort], "a": [a], "b": [b]}
            axes = [labels, {"layer": cells.layers}, {"sigma": cells.sigma}, {"rho": cells.rho}]
            tables.append(
                to_long_table(axes, mean=mean, t=clip_t(t), tfce=compute_volume_tfce(clip_t(t)))
            )
    return pl.concat(tables).drop_nulls("mean")
