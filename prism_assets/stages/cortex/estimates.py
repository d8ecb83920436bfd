"""The paper's cortical maps: correlations, and their differences with bootstrap intervals."""

from itertools import combinations

import numpy as np
import polars as pl

from prism_assets.stages.cortex.cohorts import (
    IS_TESTED,
    label_simulated,
    split_pairs,
    split_patient_cohorts,
)
from prism_assets.stages.layers.arrays import to_long_table
from prism_assets.stats.bootstrap import compute_percentile_interval, draw_bootstrap_weights
from prism_assets.stats.clusters import ALPHA
from prism_assets.stats.correlations import (
    bootstrap_spearman_r,
    compute_spearman_p,
    compute_spearman_r,
)
from prism_assets.stats.tfce import Floats

ROUNDING_DECIMALS = 12  # so that floating-point error gives no sign to a zero difference


def build_category_table(patients: pl.DataFrame, loads: pl.DataFrame) -> pl.DataFrame:
    """Return Spearman's r per cohort, error or measure, and region, with Bonferroni verdicts.

    The corrections are over regions, and over regions × categories. Both count untested regions
    too, so that the thresholds equal the paper's in every cohort.
    """
    tables = []
    for cohort in split_patient_cohorts(patients, loads):
        r = compute_spearman_r(cohort.rates, cohort.loads)
        axes = [
            cohort.get_cohort_axis(),
            {"category": cohort.score_names},
            cohort.get_region_axis(),
        ]
        table = to_long_table(axes, r=r, p=compute_spearman_p(r, cohort.rates.shape[1]))
        tables.append(
            table.with_columns(p=pl.when(IS_TESTED).then("p")).with_columns(
                bonferroni_regions=pl.col("p") <= ALPHA / len(cohort.regions),
                bonferroni_all=pl.col("p") <= ALPHA / r.size,
            )
        )
    return label_simulated(pl.concat(tables), patients)


def compute_difference_intervals(rates: Floats, loads: Floats, bootstraps: int) -> Floats:
    """Return the bootstrap intervals of d_r, with shape [(low, high), contrasts, regions]."""
    r = bootstrap_spearman_r(rates, loads, draw_bootstrap_weights(rates.shape[1], bootstraps))
    return np.stack([compute_percentile_interval(a - b) for a, b in combinations(r, 2)], axis=1)


def build_interval_table(
    patients: pl.DataFrame, loads: pl.DataFrame, bootstraps: int
) -> pl.DataFrame:
    """Return d_r and its interval per cohort, contrast and region.

    `robust` is the paper's rule: the interval excludes 0 and has the sign of d_r.
    """
    tables = []
    for cohort in split_patient_cohorts(patients, loads):
        r = compute_spearman_r(cohort.rates, cohort.loads)
        bounds = compute_difference_intervals(cohort.rates, cohort.loads, bootstraps)
        d_r, low, high = np.round([np.subtract(*split_pairs(r)), *bounds], ROUNDING_DECIMALS) + 0.0
        robust = ((d_r > 0) & (low > 0)) | ((d_r < 0) & (high < 0))
        axes = [cohort.get_cohort_axis(), cohort.get_pair_axis(), cohort.get_region_axis()]
        tables.append(to_long_table(axes, d_r=d_r, ci_low=low, ci_high=high, robust=robust))
    verdict = pl.when(IS_TESTED, pl.col("d_r").is_not_null()).then("robust")
    return label_simulated(pl.concat(tables).with_columns(verdict), patients)
