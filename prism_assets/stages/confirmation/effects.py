"""Stage 3's result: each cluster against each of its controls, and the verdict."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from prism_assets.stages.confirmation.windows import NO_CONTROL, READY, WINDOW_KEY, WINDOW_SCHEMA
from prism_assets.stages.layers.arrays import get_unique_values, to_dense_array
from prism_assets.stats.clusters import ALPHA
from prism_assets.stats.confirmation import (
    Effect,
    WindowOutcomes,
    compare_at_equal_accuracy,
    compare_at_equal_dose,
)
from prism_assets.stats.maps import Sums, compute_ci_half_width
from prism_resources.naming.categories import KINDS

EQUAL_DOSE, EQUAL_ACCURACY = COMPARISONS = ("equal dose", "equal accuracy")
# The values of the column `outcome`, with NO_CONTROL.
CONFIRMED, EQUAL_DOSE_ONLY, NOT_CONFIRMED = "confirmed", "at equal dose only", "not confirmed"
TOO_FEW_SEEDS, UNMATCHED = "too few seeds", "accuracy not matched"
EFFECT_SCHEMA = pl.Schema(
    {name: WINDOW_SCHEMA[name] for name in (*WINDOW_KEY, "source")}
    | dict.fromkeys(["comparison", "control"], pl.String)
    | dict.fromkeys(["effect", "ci_low", "ci_high", "p_uncorrected"], pl.Float64)
    | {"seeds": pl.Int64}
)
CURVE_COLUMNS = ["accuracy", "contrast", "ci_low", "ci_high"]


def build_confirmation_table(plan: pl.DataFrame, counts: pl.DataFrame) -> pl.DataFrame:
    """Return a row per cluster, comparison and control. `confirmed` is null if it is untested.

    A cluster is confirmed if its contrast exceeds every control's at equal accuracy. That needs no
    correction over controls, so p is corrected over clusters only. The equal-dose comparison gives
    no verdict: a fragile control can mask a specific cluster, and a fragile cluster can mimic one.
    """
    rows = []
    for cluster_plan in plan.partition_by(WINDOW_KEY):
        labels = cluster_plan.select(*WINDOW_KEY, "source").row(0)
        if cluster_plan["status"][0] == READY:
            rows += [
                (*labels, *names, *effect)
                for *names, effect in _compare_with_controls(cluster_plan, counts)
            ]
        else:
            rows.append((*labels, *[None] * (len(EFFECT_SCHEMA) - len(labels))))
    tested_count = max(plan.filter(status=READY).n_unique(WINDOW_KEY), 1)
    table = pl.DataFrame(rows, schema=EFFECT_SCHEMA, orient="row").fill_nan(None)
    p = (pl.col("p_uncorrected") * tested_count).clip(upper_bound=1)
    table = table.with_columns(p=p, passes=(pl.col("effect") > 0) & (p <= ALPHA))
    dose_passes, accuracy_passes = (
        pl.col("passes").filter(pl.col("comparison") == comparison) for comparison in COMPARISONS
    )
    outcome = (
        pl.when(pl.col("control").is_null().all())
        .then(pl.lit(NO_CONTROL))
        .when(tested_count * 2.0 ** (1 - pl.col("seeds").max()) > ALPHA)
        .then(pl.lit(TOO_FEW_SEEDS))
        .when(accuracy_passes.is_null().any())
        .then(pl.lit(UNMATCHED))
        .when(accuracy_passes.all())
        .then(pl.lit(CONFIRMED))
        .when(dose_passes.fill_null(False).all())
        .then(pl.lit(EQUAL_DOSE_ONLY))
        .otherwise(pl.lit(NOT_CONFIRMED))
    )
    verdicts = {CONFIRMED: True, EQUAL_DOSE_ONLY: False, NOT_CONFIRMED: False}
    return table.with_columns(outcome=outcome.over(WINDOW_KEY)).with_columns(
        confirmed=pl.col("outcome").replace_strict(verdicts, default=None, return_dtype=pl.Boolean)
    )


def build_curve_table(plan: pl.DataFrame, counts: pl.DataFrame) -> pl.DataFrame:
    """Return each dose of `plan` with its measured mean accuracy, contrast and interval."""
    planned = plan.filter(status=READY)
    tables = [
        planned.clear().with_columns(pl.lit(None, pl.Float64).alias(name) for name in CURVE_COLUMNS)
    ]
    for window in planned.partition_by(*WINDOW_KEY, "window"):
        sums = Sums.from_values(np.array(_build_window_outcomes(window, counts)), axis=1)
        (accuracy, contrast), se, _ = sums.estimate()
        half_width = compute_ci_half_width(se[1], sums.n[1])
        columns = np.column_stack(
            [accuracy, contrast, contrast - half_width, contrast + half_width]
        )
        tables.append(
            window.sort("sigma").hstack(pl.DataFrame(columns, CURVE_COLUMNS, orient="row"))
        )
    return pl.concat(tables).drop("layers", "status").fill_nan(None)


def _compare_with_controls(
    plan: pl.DataFrame, counts: pl.DataFrame
) -> Iterator[tuple[str, str, Effect]]:
    """Yield (comparison, control window, effect) for one cluster's rows of the plan."""
    cluster, controls = plan.filter(role="cluster"), plan.filter(role="control")
    for comparison, dose_column in zip(COMPARISONS, ("common", "ladder"), strict=True):
        for control in controls.partition_by("window"):
            cluster_outcomes, control_outcomes = (
                _build_window_outcomes(window.filter(dose_column), counts)
                for window in (cluster, control)
            )
            if comparison == EQUAL_DOSE:
                effect = compare_at_equal_dose(cluster_outcomes.contrast, control_outcomes.contrast)
            else:
                effect = compare_at_equal_accuracy(cluster_outcomes, control_outcomes)
            yield comparison, control["window"][0], effect


def _build_window_outcomes(window: pl.DataFrame, counts: pl.DataFrame) -> WindowOutcomes:
    """Return accuracy and contrast [seeds, doses] for one window's rows of the plan.

    A lesion with no scored item is NaN.
    """
    planned = window.select("layers", "sigma")
    window_counts = counts.cast({"layers": WINDOW_SCHEMA["layers"]}).join(
        planned, ["layers", "sigma"], "semi"
    )
    shares = window_counts.with_columns(pl.col(KINDS) / pl.col("Total").replace(0, None))
    categories = ["Correct", window["favoured"][0], window["other"][0]]
    correct, favoured, other = to_dense_array(
        shares,
        categories,
        seed=get_unique_values(counts, "seed"),
        sigma=get_unique_values(window, "sigma"),
    )
    return WindowOutcomes(correct, favoured - other)
