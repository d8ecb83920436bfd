"""Checks on BLUM and the twins."""

import polars as pl

from prism_assets.pipeline.checks import CheckResult
from prism_assets.plotting.formatting import format_count
from prism_resources.resources.study import StudyContext


def errors_predict_lesions(accuracy: pl.DataFrame, _: StudyContext) -> CheckResult:
    """In held-out patients, errors predict at least one region's load better than its mean."""
    region_count = len(accuracy.filter(pl.col("r2") > 0))
    message = (
        f"Errors predict the load in {region_count} of {format_count(len(accuracy), 'region')}."
    )
    return CheckResult(region_count > 0, message, "BLUM's maps then mean little.")


def twins_fit(twins: pl.DataFrame, _: StudyContext) -> CheckResult:
    """For at least half of the tested patients, a condition fits within sampling noise."""
    fits = twins["any_fits"].drop_nulls()
    message = f"Some condition fits {fits.sum()} of {format_count(len(fits), 'tested patient')}."
    return CheckResult(
        2 * fits.sum() >= len(fits), message, "The others' twins are only the nearest."
    )
