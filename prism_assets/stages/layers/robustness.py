"""Robustness checks. Each table has a row per cluster, in the order of the cluster table."""

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

import numpy as np
import polars as pl

from prism_assets.stages.layers.arrays import (
    A_INDICES,
    B_INDICES,
    build_layer_axis,
    compute_contrast,
    compute_contrasts,
    get_layer_slice,
    get_unique_values,
    split_by_cohort,
    to_dense_array,
)
from prism_assets.stages.layers.clusters import CLUSTER_KEY, parse_cluster
from prism_assets.stages.layers.profiles import get_profile_array
from prism_assets.stats.clusters import (
    MIN_SEEDS,
    Cluster,
    find_clusters,
    mask_clusters,
    select_strongest_direction,
)
from prism_assets.stats.items import bootstrap_items
from prism_assets.stats.profiles import (
    compute_nanmean,
    compute_selectivity,
    compute_weighted_nanmean,
)
from prism_assets.stats.tfce import Floats
from prism_resources.config.study import Study
from prism_resources.naming.categories import KINDS

PROFILE_CHECK_SCHEMA = pl.Schema(
    dict.fromkeys(["selective", "above_background", "repeated_measures"], pl.Boolean)
    | dict.fromkeys(["favoured_share", "favoured_share_elsewhere"], pl.Float64)
)
ITEM_CHECK_SCHEMA = pl.Schema(
    {"holds_across_items": pl.Boolean}
    | dict.fromkeys(["item_ci_low", "item_ci_high", "item_excess_ci_low"], pl.Float64)
    | {"influential_item": pl.String, "effect_without_item": pl.Float64}
    | {"found_without_item": pl.Boolean}
)
CHANCE_CHECK_SCHEMA = pl.Schema({"beats_chance": pl.Boolean, "chance_effect": pl.Float64})
TOKEN_CHECK_SCHEMA = pl.Schema(
    {"beyond_tokenization": pl.Boolean, "continuation_share": pl.Float64}
    | dict.fromkeys(["effect_single_token", "effect_multi_token", "token_effect_p"], pl.Float64)
    | {"effect_without_continuations": pl.Float64}
)

ClusterCheck = Callable[[dict[str, Any]], tuple[object, ...]]  # cluster row -> check columns


def join_checks(clusters: pl.DataFrame, *checks: pl.DataFrame) -> pl.DataFrame:
    """Return `clusters` with the columns of `checks`. A check that was not run is null."""
    for table in checks:
        clusters = clusters.join(
            table, on=["cohort", *CLUSTER_KEY], how="left", maintain_order="left"
        )
    missing_columns = {
        name: dtype
        for schema in (ITEM_CHECK_SCHEMA, CHANCE_CHECK_SCHEMA, TOKEN_CHECK_SCHEMA)
        for name, dtype in schema.items()
        if name not in clusters.columns
    }
    return clusters.with_columns(
        pl.lit(None, dtype).alias(name) for name, dtype in missing_columns.items()
    )


def build_profile_check_table(
    clusters: pl.DataFrame, profiles: pl.DataFrame, study: Study
) -> pl.DataFrame:
    """Check that each cluster is selective, exceeds its background, and survives dose gaps."""

    def build_check(cohort: str, cohort_profiles: pl.DataFrame) -> ClusterCheck:
        shares, layers = get_profile_array(cohort_profiles), build_layer_axis(cohort_profiles)
        calibrated = clusters.filter(cohort=cohort, rule="calibrated").iter_rows(named=True)
        cohort_clusters = [parse_cluster(row, layers) for row in calibrated]
        strongest = select_strongest_direction(compute_contrasts(shares), cohort_clusters)
        variants = {
            "ratio": compute_selectivity(shares[A_INDICES], shares[B_INDICES]),
            "masked": mask_clusters(compute_contrasts(shares), strongest),
            "fitted": compute_contrasts(get_profile_array(cohort_profiles, "repeated measures")),
        }
        has_recurrence = build_recurrence_test(variants.__getitem__, layers, study)

        def check_cluster(row: dict[str, Any]) -> tuple[object, ...]:
            cluster = parse_cluster(row, layers)
            is_opposed = any(
                (s.contrast, s.sign) == (cluster.contrast, -cluster.sign) for s in strongest
            )
            above_background = not is_opposed or has_recurrence(row, "calibrated", "masked")
            return (
                has_recurrence(row, "calibrated", "ratio"),
                above_background,
                has_recurrence(row, row["rule"], "fitted"),
                *_compute_favoured_shares(shares, row, slice(cluster.start, cluster.end + 1)),
            )

        return check_cluster

    checks = {
        cohort: build_check(cohort, cohort_profiles)
        for cohort, cohort_profiles in split_by_cohort(profiles)
    }
    return run_checks(clusters, checks, PROFILE_CHECK_SCHEMA).fill_nan(None)


def _compute_favoured_shares(shares: Floats, row: dict[str, Any], layers: slice) -> Floats:
    """Return the favoured error's fraction of the two errors, inside `layers` and outside them."""
    means = compute_nanmean(shares[[KINDS.index(row["favoured"]), KINDS.index(row["other"])]], 1)
    parts = means[:, layers], np.delete(means, layers, axis=1)
    favoured, other = np.array([np.nansum(part, axis=1) for part in parts]).T
    return (1 + compute_selectivity(favoured, other)) / 2


def build_item_check_table(
    clusters: pl.DataFrame, items: pl.DataFrame, study: Study
) -> pl.DataFrame:
    """Check that both item intervals exclude 0, and that no single item produces the cluster."""

    def build_check(cohort_items: pl.DataFrame) -> ClusterCheck:
        layers = build_layer_axis(cohort_items)
        targets = cohort_items.unique("item").sort("item")["target"]
        shares, trial_counts = get_item_arrays(cohort_items)

        def compute_contrasts_without(item: int) -> Floats:
            weights = np.delete(trial_counts, item, 0)[..., None]
            return compute_contrasts(
                compute_weighted_nanmean(np.delete(shares, item, 1), weights, 1)
            )

        has_recurrence = build_recurrence_test(compute_contrasts_without, layers, study)

        def check_cluster(row: dict[str, Any]) -> tuple[object, ...]:
            contrast = compute_contrast(shares, row["favoured"], row["other"])
            layer_slice = get_layer_slice(layers, row["start"], row["end"])
            spread = bootstrap_items(contrast, trial_counts, layer_slice, study.bootstraps)
            if spread is None:
                return (None,) * len(ITEM_CHECK_SCHEMA)
            found_without_item = has_recurrence(row, row["rule"], spread.influential)
            holds = found_without_item and spread.effect[0] > 0 and spread.excess[0] > 0
            leave_one_out = targets[spread.influential], spread.effect_without, found_without_item
            return holds, *spread.effect, spread.excess[0], *leave_one_out

        return check_cluster

    checks = {cohort: build_check(cohort_items) for cohort, cohort_items in split_by_cohort(items)}
    return run_checks(clusters, checks, ITEM_CHECK_SCHEMA)


def build_chance_check_table(
    clusters: pl.DataFrame, profiles: pl.DataFrame, chance: pl.DataFrame, study: Study
) -> pl.DataFrame:
    """Check that each cluster recurs after subtracting its contrast against the other targets."""

    def build_check(cohort: str, cohort_chance: pl.DataFrame) -> ClusterCheck:
        if cohort_chance["targets"][0] < 2:
            return lambda _: (None, None)
        layers, cohort_profiles = build_layer_axis(cohort_chance), profiles.filter(cohort=cohort)
        seeds = get_unique_values(cohort_profiles, "seed")  # one may have no analysed trial
        expected = to_dense_array(cohort_chance, KINDS, seed=seeds, layer=layers)
        excess = compute_contrasts(get_profile_array(cohort_profiles) - expected)
        has_recurrence = build_recurrence_test(lambda _: excess, layers, study)

        def check_cluster(row: dict[str, Any]) -> tuple[object, ...]:
            contrast = compute_contrast(expected, row["favoured"], row["other"])
            layer_slice = get_layer_slice(layers, row["start"], row["end"])
            effect = compute_nanmean(contrast, axis=0)[layer_slice].mean()
            is_testable = row["favoured"] != "NoResponse"  # the control holds its share fixed
            return has_recurrence(row, "calibrated", None) if is_testable else None, effect

        return check_cluster

    checks = {
        cohort: build_check(cohort, cohort_chance)
        for cohort, cohort_chance in split_by_cohort(chance)
    }
    return run_checks(clusters, checks, CHANCE_CHECK_SCHEMA)


def get_item_arrays(items: pl.DataFrame) -> tuple[Floats, Floats]:
    """Return one cohort's shares [kinds, items, seeds, layers] and trial counts [items, seeds].

    The items are sorted by id. An item has the same number of trials in each layer of a seed.
    """
    items = items.with_columns(pl.col("item").rank("dense"))
    axes = {name: get_unique_values(items, name) for name in ("item", "seed")}
    shares = to_dense_array(items, KINDS, **axes, layer=build_layer_axis(items))
    return shares, np.nan_to_num(to_dense_array(items, ["trials"], **axes)[0])


def build_recurrence_test(
    get_variant: Callable[[Any], Floats], layers: np.ndarray, study: Study
) -> Callable[[dict[str, Any], str, Hashable], bool | None]:
    """Return a function of (row, rule, key): whether the cluster recurs in `get_variant(key)`.

    A variant has shape [contrasts, seeds, layers]. Its clusters are cached by rule and key. The
    result is None if the variant has too few seeds for any cluster to pass.
    """
    confirmatory = np.array(study.get_confirmatory_mask())

    @cache
    def find_variant_clusters(rule: str, key: Hashable) -> list[Cluster] | None:
        variant = get_variant(key)
        if rule == "calibrated" and variant.shape[1] < MIN_SEEDS:
            return None
        return find_clusters(rule, variant, confirmatory, study.permutations)

    def has_recurrence(row: dict[str, Any], rule: str, key: Hashable) -> bool | None:
        clusters = find_variant_clusters(rule, key)
        return None if clusters is None else parse_cluster(row, layers).recurs_in(clusters)

    return has_recurrence


def run_checks(
    clusters: pl.DataFrame, checks: dict[str, ClusterCheck], schema: pl.Schema
) -> pl.DataFrame:
    rows = [checks[row["cohort"]](row) for row in clusters.iter_rows(named=True)]
    return clusters.select("cohort", *CLUSTER_KEY).hstack(
        pl.DataFrame(rows, schema=schema, orient="row")
    )
