"""The tokenization control: whether a cluster is more than the completion of sub-word tokens."""

from typing import Any

import numpy as np
import polars as pl

from prism_assets.stages.layers.arrays import (
    build_layer_axis,
    compute_contrast,
    compute_contrasts,
    get_layer_slice,
    split_by_cohort,
)
from prism_assets.stages.layers.cells import CELL_KEY_COLUMNS, split_cells_by_cohort
from prism_assets.stages.layers.robustness import (
    TOKEN_CHECK_SCHEMA,
    ClusterCheck,
    build_recurrence_test,
    get_item_arrays,
    run_checks,
)
from prism_assets.stages.layers.tokens import IS_CONTINUATION_ERROR, mark_first_tokens
from prism_assets.stats.items import compare_item_groups
from prism_assets.stats.profiles import compute_excess, compute_nanmean, compute_weighted_nanmean
from prism_assets.stats.tfce import Floats
from prism_resources.config.study import Study
from prism_resources.naming.categories import ERRORS

CELL_COLUMNS = ["seed", "layer", "sigma", "rho"]


def count_continuation_errors(scores: pl.LazyFrame, item_tokens: pl.DataFrame) -> pl.DataFrame:
    """Count each error by cell and by `is_certain`, which is false where tokens are unknown."""
    attempts = scores.filter(pl.col("category") != "Correct", pl.col("attempt").is_not_null())
    return (
        mark_first_tokens(attempts, item_tokens)
        .filter(IS_CONTINUATION_ERROR.fill_null(True))
        .group_by(*CELL_COLUMNS, is_certain=IS_CONTINUATION_ERROR.is_not_null())
        .agg(pl.col("category").is_in(names).sum().alias(kind) for kind, names in ERRORS.items())
        .collect(engine="streaming")
    )


def build_token_check_table(
    clusters: pl.DataFrame,
    summaries: pl.DataFrame,
    continuations: pl.DataFrame,
    items: pl.DataFrame,
    item_tokens: pl.DataFrame,
    study: Study,
) -> pl.DataFrame:
    """Check that each cluster recurs without `continuations`, and split its effect by token count.

    The verdict is null if it depends on the errors that may be continuation errors, or if no
    item's tokens are known.
    """
    observed = _compute_profiles(summaries)
    bounds = [continuations.filter("is_certain")]
    bounds += [continuations] * (len(continuations) > len(bounds[0]))
    remaining = [_compute_profiles(_subtract_counts(summaries, counts)) for counts in bounds]

    def build_check(cohort: str, cohort_items: pl.DataFrame) -> ClusterCheck:
        if not item_tokens["token_count"].count():
            return lambda _: (None,) * len(TOKEN_CHECK_SCHEMA)
        layers = build_layer_axis(cohort_items)
        shares, trial_counts = get_item_arrays(cohort_items)
        item_shares = compute_weighted_nanmean(shares, trial_counts[..., None], axis=2)
        labels = (
            item_tokens.join(cohort_items, "item", "semi")
            .sort("item")
            .select("target", is_multi=pl.col("token_count") > 1, trials=trial_counts.sum(axis=1))
        )
        has_recurrence = build_recurrence_test(
            lambda bound: compute_contrasts(remaining[bound][cohort]), layers, study
        )

        def check_cluster(row: dict[str, Any]) -> tuple[object, ...]:
            pair = row["favoured"], row["other"]
            layer_slice = get_layer_slice(layers, row["start"], row["end"])
            verdicts = {has_recurrence(row, "calibrated", bound) for bound in range(len(bounds))}
            verdict = verdicts.pop() if len(verdicts) == 1 else None
            excess, remaining_excess = (
                compute_excess(compute_contrast(profiles[cohort], *pair), layer_slice)
                for profiles in (observed, remaining[0])
            )
            share = 1 - remaining_excess / excess if excess > 0 and verdict is not None else None
            effects = compute_nanmean(compute_contrast(item_shares, *pair)[:, layer_slice])
            remaining_means = compute_nanmean(compute_contrast(remaining[0][cohort], *pair), axis=0)
            remainder = None if verdict is None else compute_nanmean(remaining_means[layer_slice])
            return verdict, share, *_split_effect(labels, effects, study.permutations), remainder

        return check_cluster

    checks = {cohort: build_check(cohort, table) for cohort, table in split_by_cohort(items)}
    return run_checks(clusters, checks, TOKEN_CHECK_SCHEMA).fill_nan(None)


def _compute_profiles(summaries: pl.DataFrame) -> dict[str, Floats]:
    """Return each cohort's shares [kinds, seeds, layers]."""
    return {c.cohort: compute_nanmean(c.shares) for c in split_cells_by_cohort(summaries)}


def _subtract_counts(summaries: pl.DataFrame, counts: pl.DataFrame) -> pl.DataFrame:
    """Return `summaries` with `counts` in no category. They stay in Total."""
    totals = counts.group_by(CELL_COLUMNS).agg(pl.col(ERRORS).sum())
    keys = {name: CELL_KEY_COLUMNS[name].cast(totals.schema[name]) for name in CELL_COLUMNS}
    removed = summaries.select(**keys).join(totals, CELL_COLUMNS, "left", maintain_order="left")
    return summaries.with_columns(pl.col(kind) - removed[kind].fill_null(0) for kind in ERRORS)


def _split_effect(labels: pl.DataFrame, effects: Floats, permutations: int) -> list[object]:
    """Return the mean of `effects` on single-token and multi-token items, and the difference's p.

    The means are weighted by trials. The test counts items with the same target as one.
    """
    table = labels.with_columns(effect=effects).drop_nans("effect")
    groups = [table.filter(is_multi=is_multi) for is_multi in (False, True)]
    single, multi = (
        np.array(group.group_by("target", maintain_order=True).mean()["effect"]) for group in groups
    )
    p = compare_item_groups(single, multi, permutations)
    mean = pl.col("effect").dot("trials") / pl.col("trials").sum()
    return [*(group.select(mean).item() for group in groups), p]
