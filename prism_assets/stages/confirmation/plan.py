"""Stage 3's plan: the doses of each window, fixed by a pilot before any confirmation seed runs."""

from collections.abc import Callable
from functools import cache, partial
from math import sqrt

import polars as pl

from prism_assets.stages.confirmation.windows import READY, WINDOW_KEY, WINDOW_SCHEMA
from prism_assets.stats.ladder import AccuracyCurve, run_pilot

INITIAL_PILOT_SIGMA = 0.7  # for one layer at ρ = 1
DOSE_SCHEMA = pl.Schema(
    dict.fromkeys(["sigma", "rho", "pilot_accuracy"], pl.Float64)
    | dict.fromkeys(["ladder", "common"], pl.Boolean)
)

AccuracyFunction = Callable[[tuple[int, ...], float], float]  # layers, σ -> accuracy


def build_plan_table(
    windows: pl.DataFrame, measure_accuracy: AccuracyFunction, rho: float = 1.0
) -> pl.DataFrame:
    """Return a row per window and σ. A cluster without a control has one row, with a null dose.

    `ladder` marks a window's doses for the target accuracies, which all windows share. `common`
    marks every second ladder dose of the cluster, which its controls also get. Each distinct
    window is piloted once.
    """

    @cache
    def fit_accuracy_curve(layers: tuple[int, ...]) -> AccuracyCurve:
        initial_sigma = INITIAL_PILOT_SIGMA / sqrt(len(layers) * rho)
        return run_pilot(partial(measure_accuracy, layers), initial_sigma)

    rows = []
    for cluster_windows in windows.partition_by(WINDOW_KEY):
        if cluster_windows["status"][0] != READY:
            rows.append((*cluster_windows.row(0), *[None] * len(DOSE_SCHEMA)))
            continue
        cluster_layers = tuple(cluster_windows.filter(role="cluster")["layers"].item())
        common_doses = fit_accuracy_curve(cluster_layers).select_doses()[1::2]
        for window in cluster_windows.iter_rows(named=True):
            curve = fit_accuracy_curve(tuple(window["layers"]))
            ladder = curve.select_doses()
            for sigma in sorted({*ladder, *common_doses}):
                dose = (sigma, rho, curve.predict_accuracy(sigma))
                rows.append((*window.values(), *dose, sigma in ladder, sigma in common_doses))
    return pl.DataFrame(rows, schema=WINDOW_SCHEMA | DOSE_SCHEMA, orient="row")


def list_planned_lesions(plan: pl.DataFrame) -> list[tuple[tuple[int, ...], float]]:
    """Return the distinct (layers, σ) pairs that each confirmation seed must run."""
    pairs = plan.drop_nulls("sigma").select("layers", "sigma").rows()
    return sorted({(tuple(layers), sigma) for layers, sigma in pairs})
