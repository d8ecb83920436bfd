"""Sample responses from each cluster's layers, so that a reader can verify the scoring."""

import polars as pl

from prism_assets.stages.layers.clusters import CLUSTER_KEY, CLUSTER_SCHEMA
from prism_resources.naming.categories import ERRORS

MAX_SEEDS = 5  # only the first discovery seeds are read, which bounds memory
SAMPLES_PER_ERROR = 5
SAMPLE_COLUMNS = ["target", "response", "category", "reason"]


def build_sample_table(
    clusters: pl.DataFrame, scores: pl.LazyFrame, cohorts: pl.DataFrame
) -> pl.DataFrame:
    """Return the commonest responses, one per target, for both errors of each discovery cluster."""
    seeds = cohorts.filter(cohort="discovery")["seed"].head(MAX_SEEDS).to_list()
    errors = scores.filter(pl.col("seed").is_in(seeds), pl.col("category") != "Correct")
    response_counts = errors.group_by("layer", *SAMPLE_COLUMNS).len("trials").collect()
    schema = {name: CLUSTER_SCHEMA[name] for name in CLUSTER_KEY} | dict.fromkeys(
        SAMPLE_COLUMNS, pl.String
    )
    tables = [pl.DataFrame(schema=schema | {"trials": pl.UInt32})]
    for cluster in clusters.filter(cohort="discovery").select(CLUSTER_KEY).iter_slices(1):
        _, favoured, other, start, end = cluster.row(0)
        cluster_counts = (
            response_counts.filter(pl.col("layer").is_between(start, end))
            .group_by(SAMPLE_COLUMNS)
            .sum()
        )
        ranked = cluster_counts.drop("layer").sort(
            -pl.col("trials").cast(pl.Int64), *SAMPLE_COLUMNS
        )
        for kind in (favoured, other):
            responses = ranked.filter(pl.col("category").is_in(ERRORS[kind]))
            tables.append(
                cluster.join(
                    responses.unique("target", keep="first", maintain_order=True).head(
                        SAMPLES_PER_ERROR
                    ),
                    how="cross",
                    maintain_order="right",
                )
            )
    return pl.concat(tables)
