"""The audit's sample of trials, stratified by the scorer's category and by scope."""

import polars as pl

from prism_assets.stats.audit import allocate_sample, draw_stratified_sample
from prism_resources.files import compute_digest
from prism_resources.storage.audit_store import KEY_SCHEMA, Frame, Sample

SCOPE_SHARES = {"leading clusters": 0.65, "other clusters": 0.28, "outside clusters": 0.07}
# Within a scope, a category's share is its size to this power. At 0.5, so few Correct trials are
# drawn that errors among them go unseen, and the interval misses too often.
ALLOCATION_POWER = 0.75
GROUP_KEY = ["seed", "layer", "category"]


def select_leading_clusters(clusters: pl.DataFrame) -> pl.DataFrame:
    """Return the discovery clusters: the calibrated ones if any, and of those any confirmatory."""
    leading = clusters.filter(cohort="discovery")
    for condition in (pl.col("rule") == "calibrated", pl.col("confirmatory")):
        if len(selected := leading.filter(condition)):
            leading = selected
    return leading


def read_frame(scores: pl.LazyFrame) -> Frame:
    items, cells = (
        scores.select(columns).unique().collect(engine="streaming").sort(columns)
        for columns in (["item"], ["seed", "sigma", "rho", "layer"])
    )
    doses = cells.drop("layer").unique(maintain_order=True).rows_by_key("seed")
    layers = cells["layer"].unique().sort().to_list()
    return Frame(items=items["item"].to_list(), layers=layers, doses=doses)


def draw_sample(
    scores: pl.LazyFrame, clusters: pl.DataFrame, size: int, fingerprint: str, frame: Frame
) -> Sample:
    """Draw `size` scored trials, or all if there are fewer. The same inputs give the same sample.

    The draw needs only counts. The drawn trials are then read one seed at a time.
    """
    groups = _count_trials(scores, clusters)
    scaled_size = pl.col("size") ** ALLOCATION_POWER
    strata = (
        groups.group_by("index", "scope")
        .agg(size=pl.col("len").sum())
        .sort("index")
        .with_columns(
            priority=pl.col("scope").replace_strict(SCOPE_SHARES)
            * (scaled_size / scaled_size.sum().over("scope"))
        )
    )
    group_indices, offsets = draw_stratified_sample(
        groups["len"].to_numpy(),
        groups["index"].to_numpy(),
        allocate_sample(strata["size"].to_numpy(), strata["priority"].to_numpy(), size),
        int(compute_digest(fingerprint, size, groups.rows()), 16),
    )
    drawn = groups[group_indices].with_columns(offset=offsets).with_row_index("number", 1)
    key = pl.concat(_read_drawn_trials(scores, rows) for rows in drawn.partition_by("seed")).sort(
        "number"
    )
    columns = key.select(KEY_SCHEMA.names()[1:]).to_dict(as_series=False)
    # The letter stops a spreadsheet from reading an id as a number or a date.
    name = f"r{compute_digest(fingerprint, frame.model_dump(exclude_defaults=True), columns)[:7]}"
    ids = [f"{name}-{number:0{len(str(size))}}" for number in key["number"]]
    return Sample(name=name, frame=frame, key={"id": ids, **columns})


def _count_trials(scores: pl.LazyFrame, clusters: pl.DataFrame) -> pl.DataFrame:
    """Return the number of scored trials, `len`, for each GROUP_KEY, with its stratum."""

    def is_inside(table: pl.DataFrame) -> pl.Expr:
        spans = table.select("cohort", "start", "end").unique().rows()
        return pl.any_horizontal(
            False,
            *((pl.col("cohort") == c) & pl.col("layer").is_between(a, b) for c, a, b in spans),
        )

    leading, other, outside = map(pl.lit, SCOPE_SHARES)
    scope = pl.when(is_inside(select_leading_clusters(clusters))).then(leading)
    counts = scores.group_by("cohort", *GROUP_KEY).len().collect(engine="streaming")
    return (
        counts.drop_nulls("category")
        .sort(GROUP_KEY)
        .cast({"len": pl.Int64})
        .with_columns(scope=scope.when(is_inside(clusters)).then(other).otherwise(outside))
        .with_columns(stratum=pl.format("{}, {}", "category", "scope"))
        .with_columns(
            index=pl.col("stratum").rank("dense") - 1,
            stratum_size=pl.col("len").sum().over("stratum"),
        )
    )


def _read_drawn_trials(scores: pl.LazyFrame, drawn: pl.DataFrame) -> pl.DataFrame:
    """`drawn` has one seed's rows, each with the trial's `offset` in its group."""
    trials = scores.filter(pl.col("layer").is_in(drawn["layer"].implode()), seed=drawn["seed"][0])
    columns = [*GROUP_KEY, "sigma", "rho", "item", "target", "response"]
    offset = pl.int_range(pl.len()).over("layer", "category")
    indexed = trials.select(columns).collect().with_columns(offset=offset)
    return drawn.join(indexed, [*GROUP_KEY, "offset"])
