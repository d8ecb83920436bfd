"""Clusters by both rules, and their replication."""

from typing import Any

import numpy as np
import polars as pl

from prism_assets.plotting.formatting import format_cluster_label, join_with_and
from prism_assets.stages.layers.arrays import (
    PAIRS,
    build_layer_axis,
    get_unique_values,
    select_contrast,
    split_by_cohort,
)
from prism_assets.stats.clusters import (
    MIN_SEEDS,
    Cluster,
    Evidence,
    find_calibrated_clusters,
    find_paper_clusters,
)
from prism_assets.stats.maps import LayerMap
from prism_resources.naming.categories import CONTRASTS

# The columns that identify a cluster within its cohort.
CLUSTER_KEY = ["rule", "favoured", "other", "start", "end"]
CLUSTER_SCHEMA = pl.Schema(
    dict.fromkeys(["cohort", "rule", "favoured", "other"], pl.String)
    | dict.fromkeys(["start", "end", "peak"], pl.Int64)
    | dict.fromkeys(["mass", "p", "effect", "peak_t"], pl.Float64)
    | {"confirmatory": pl.Boolean}
)
REPLICATION_SCHEMA = pl.Schema(
    {name: CLUSTER_SCHEMA[name] for name in CLUSTER_KEY}
    | {"replicated": pl.Boolean, "validation_start": pl.Int64, "validation_end": pl.Int64}
    | {"validation_layers": pl.String, "validation_effect": pl.Float64}
)


def is_pair(a: str, b: str) -> pl.Expr:
    """Select the rows of the contrast between `a` and `b`, in either direction."""
    return pl.col("favoured").is_in([a, b]) & pl.col("other").is_in([a, b])


def format_ruled_label(cluster: dict[str, Any]) -> str:
    """Return the label of a row of the cluster table, with its rule and family if they need one."""
    label = format_cluster_label(*(cluster[name] for name in CLUSTER_KEY[1:]))
    notes = ["paper's rule"] * (cluster["rule"] == "paper")
    notes += ["exploratory"] * (cluster.get("confirmatory") is False)
    return label + f" ({', '.join(notes)})" * bool(notes)


def build_cluster_table(maps: pl.DataFrame, order_tests: pl.DataFrame) -> pl.DataFrame:
    """Return a row per cluster, by descending mass within each cohort and rule.

    The paper's rule has no test, so its p is the layer-order p of the cluster's direction.
    """
    rows = []
    for cohort, cohort_maps in split_by_cohort(maps):
        arrays = {
            name: cohort_maps[name].to_numpy().reshape(len(PAIRS), -1)
            for name in cohort_maps.columns
        }
        plain = LayerMap(*(arrays[name] for name in LayerMap._fields))
        evidence = Evidence(*(arrays[name] for name in Evidence._fields))
        rules = {
            "calibrated": find_calibrated_clusters(plain, evidence),
            "paper": find_paper_clusters(plain),
        }
        for rule, clusters in rules.items():
            for cluster in clusters:
                favoured, other = CONTRASTS[cluster.contrast][:: cluster.sign]
                peak = cluster.contrast, cluster.peak
                if rule == "calibrated":
                    p = max(evidence.p[peak], evidence.centred_p[peak])
                else:
                    test = order_tests.filter(cohort=cohort, favoured=favoured, other=other)
                    p = test["p_bonferroni"].item()
                means = plain.mean[cluster.contrast, cluster.start : cluster.end + 1]
                effect = cluster.sign * means.mean()
                indices = [cluster.start, cluster.end, cluster.peak]
                layers = build_layer_axis(cohort_maps)[indices].tolist()
                statistics = (cluster.mass, p, effect, cluster.sign * plain.t[peak])
                is_confirmatory = bool(arrays["confirmatory"][peak])
                rows.append((cohort, rule, favoured, other, *layers, *statistics, is_confirmatory))
    table = pl.DataFrame(rows, schema=CLUSTER_SCHEMA, orient="row")
    return table.sort("cohort", "rule", -pl.col("mass").round_sig_figs(9), maintain_order=True)


def parse_cluster(row: dict[str, Any], layers: np.ndarray) -> Cluster:
    """Convert a `row` of the cluster table to a Cluster with indices on the axis `layers`."""
    pair = row["favoured"], row["other"]
    sign = 1 if pair in CONTRASTS else -1
    start, end, peak = np.searchsorted(layers, [row["start"], row["end"], row["peak"]]).tolist()
    return Cluster(CONTRASTS.index(pair[::sign]), sign, start, end, peak, row["mass"])


def build_replication_table(clusters: pl.DataFrame, maps: pl.DataFrame) -> pl.DataFrame:
    """Return a row per discovery cluster. `replicated` is null with too few validation seeds.

    The paper also requires the means to agree in sign on the overlap. That is implied, because
    every layer of a cluster has the cluster's sign.
    """
    validation_maps = maps.filter(cohort="validation")
    min_seeds = {"calibrated": MIN_SEEDS, "paper": 2}
    layers, rows = get_unique_values(maps, "layer"), []
    for row in clusters.filter(cohort="discovery").iter_rows(named=True):
        cluster = parse_cluster(row, layers)
        candidates = clusters.filter(cohort="validation", rule=row["rule"]).iter_rows(named=True)
        matches = [
            match for match in candidates if cluster.recurs_in([parse_cluster(match, layers)])
        ]
        is_inside = pl.col("layer").is_between(row["start"], row["end"])
        has_seeds = pl.col("seeds") >= min_seeds[row["rule"]]
        is_tested = matches or len(validation_maps.filter(is_inside, has_seeds))
        spans = sorted((match["start"], match["end"]) for match in matches)
        means = select_contrast(validation_maps, row["favoured"], row["other"], "mean")
        rows.append(
            {name: row[name] for name in CLUSTER_KEY}
            | {
                "replicated": bool(matches) if is_tested else None,
                "validation_start": spans[0][0] if spans else None,
                "validation_end": spans[-1][1] if spans else None,
                "validation_layers": join_with_and(f"{a}–{b}" for a, b in spans) or None,
                "validation_effect": means.filter(is_inside)["mean"].mean(),
            }
        )
    return pl.DataFrame(rows, REPLICATION_SCHEMA)


def list_tested_layers(maps: pl.DataFrame) -> list[int]:
    """Return the layers that have data in the discovery seeds."""
    return maps.filter(pl.col("seeds") > 0, cohort="discovery")["layer"].unique().sort().to_list()


def rank_clusters(clusters: pl.DataFrame, replication: pl.DataFrame) -> pl.DataFrame:
    """Return the discovery clusters joined with their replication, the leading ones first.

    The order is: calibrated rule, confirmatory, above background, replicated, then largest mass.
    """
    joined = clusters.filter(cohort="discovery").join(
        replication, CLUSTER_KEY, maintain_order="left"
    )
    order = [
        pl.col("rule") == "calibrated",
        "confirmatory",
        "above_background",
        "replicated",
        "mass",
    ]
    return joined.sort(order, descending=True, nulls_last=True, maintain_order=True)


def orient_pair(maps: pl.DataFrame, clusters: pl.DataFrame, a: str, b: str) -> tuple[str, str]:
    """Put first the error that the leading discovery cluster favours, or else the commoner one."""
    tested = clusters.filter(is_pair(a, b), rule="calibrated", cohort="discovery")
    if len(tested):
        return tested.sort("above_background", "mass").select("favoured", "other").row(-1)
    means = select_contrast(maps, a, b, "mean").filter(cohort="discovery")["mean"]
    return (b, a) if means.sum() < 0 else (a, b)


def list_oriented_pairs(maps: pl.DataFrame, clusters: pl.DataFrame) -> list[tuple[str, str]]:
    """Return all contrasts: the confirmatory ones first, and in a family those with a cluster."""
    confirmatory = set(maps.filter("confirmatory").select("a", "b").rows())
    tested = clusters.filter(rule="calibrated", cohort="discovery")
    pairs = sorted(
        CONTRASTS, key=lambda p: (p not in confirmatory, tested.filter(is_pair(*p)).is_empty())
    )
    return [orient_pair(maps, clusters, *pair) for pair in pairs]
