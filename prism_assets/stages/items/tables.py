"""The table of items, and the regressions on it."""

from collections.abc import Sequence

import polars as pl

from prism_assets.stages.layers.arrays import to_long_table
from prism_assets.stages.sweep.tables import ITEM_SHARE_GROUPS
from prism_assets.stats.item_effects import fit_slopes
from prism_resources.naming.item_properties import count_phonemes, get_log_frequency
from prism_resources.storage.records import BaselineTrial

SHARE_COLUMNS = list(ITEM_SHARE_GROUPS)
PREDICTOR_LABELS = {
    "log_frequency": "log frequency",
    "phoneme_count": "phoneme count",
    "token_count": "token count",
}
RESERVED_NAMES = ("item", "intact_name", "trials", "interim", *PREDICTOR_LABELS, *SHARE_COLUMNS)
ALONE, TOGETHER = "alone", "together"  # the values of the column `model`
MIN_JOINT_COVERAGE = 0.8  # a predictor known for a smaller share of targets is only fitted alone


def build_item_table(
    trials: Sequence[BaselineTrial],
    item_tokens: pl.DataFrame,
    manifest_columns: pl.DataFrame,
    item_summary: pl.DataFrame,
) -> pl.DataFrame:
    """Return a row per trial's item. Shares are over its trials in both cohorts and all layers."""
    stimulus = "picture" if trials[0].picture else "sentence"
    schema = dict.fromkeys(["item", "target", stimulus], str)
    rows = [
        (
            t.item,
            t.target,
            getattr(t, stimulus),
            count_phonemes(t.target),
            get_log_frequency(t.target),
        )
        for t in trials
    ]
    table = pl.DataFrame(
        rows, schema | {"phoneme_count": int, "log_frequency": float}, orient="row"
    )
    shares = item_summary.group_by("item").agg(
        pl.col("trials").sum(), *(_compute_weighted_mean(name).round(12) for name in SHARE_COLUMNS)
    )
    for columns in (
        item_tokens.select("item", "token_count", "intact_name"),
        manifest_columns,
        shares,
    ):
        table = table.join(columns, "item", how="left", maintain_order="left")
    return table.with_columns(pl.col("trials").fill_null(0))


def _compute_weighted_mean(name: str) -> pl.Expr:
    """Weigh the column `name` by trials. The mean is null if the column has only nulls."""
    weights = pl.col("trials").filter(pl.col(name).is_not_null())
    return (pl.col(name) * pl.col("trials")).sum() / weights.sum().replace(0, None)


def build_effect_table(items: pl.DataFrame) -> pl.DataFrame:
    """Return a row per model, predictor and category. Items with one target are averaged first.

    `p_holm` is corrected over the predictors and categories of each model.
    """
    predictors = list(PREDICTOR_LABELS)
    predictors += [c.name for c in items.drop(RESERVED_NAMES, strict=False) if c.dtype.is_numeric()]
    targets = (
        items.drop_nulls(SHARE_COLUMNS)
        .group_by("target", maintain_order=True)
        .agg(pl.col(*predictors, *SHARE_COLUMNS).mean())
    )
    joint = [p for p in predictors if targets[p].count() >= MIN_JOINT_COVERAGE * len(targets)]
    fits = [_fit_model(targets, [predictor], ALONE) for predictor in predictors]
    table = pl.concat([*fits, *([_fit_model(targets, joint, TOGETHER)] if joint else [])])
    p = pl.col("p")
    holm = (p * (p.count() - p.cum_count() + 1)).cum_max().clip(upper_bound=1)
    return table.with_columns(p_holm=holm.over("model", order_by="p"))


def _fit_model(targets: pl.DataFrame, predictors: list[str], model: str) -> pl.DataFrame:
    complete = targets.drop_nulls(predictors)
    slopes = fit_slopes(
        *(complete.select(names).to_numpy() for names in (predictors, SHARE_COLUMNS))
    )
    axes = [{"model": [model]}, {"predictor": predictors}, {"category": SHARE_COLUMNS}]
    return to_long_table(axes, **slopes._asdict()).with_columns(targets=len(complete))
