"""The model's conditions along accuracy, and their errors against people's at equal accuracy."""

import numpy as np
import polars as pl

from prism_assets.stages.blum.profiles import (
    CONDITION_KEY,
    build_cell_profiles,
    build_condition_profiles,
    separates_nonwords,
)
from prism_assets.stages.cortex.cohorts import label_simulated
from prism_assets.stages.layers.arrays import get_unique_values, to_dense_array, to_long_table
from prism_assets.stages.severity.references import PATIENTS, Reference
from prism_assets.stats.clusters import ALPHA
from prism_assets.stats.severity import compare_at_equal_accuracy
from prism_resources.naming.categories import ERRORS
from prism_resources.patients.schemes import PNT

# The values of the column `verdict`.
TOO_OFTEN, TOO_SELDOM, UNDECIDED, NOT_RUN = "too often", "too seldom", "undecided", "not run"


def build_continuum_table(summaries: pl.DataFrame, reference: Reference) -> pl.DataFrame:
    """Return each condition's shares over all seeds, in the scheme of `reference`."""
    conditions = build_condition_profiles(build_cell_profiles(summaries, reference.scheme))
    return conditions.sort(CONDITION_KEY).with_columns(scheme=pl.lit(reference.scheme.name))


def build_comparison_table(summaries: pl.DataFrame, references: list[Reference]) -> pl.DataFrame:
    """Return a row per reference and error. `p` has Bonferroni's correction within a reference."""
    has_nonwords = separates_nonwords(summaries)
    tables = [
        _compare(summaries, reference, has_nonwords)
        for reference in references
        if has_nonwords or reference.scheme.name == PNT or reference.name == PATIENTS
    ]
    p, difference = pl.col("p"), pl.col("difference")
    verdict = (
        pl.when(p.is_null())
        .then(pl.lit(NOT_RUN))
        .when(p > ALPHA)
        .then(pl.lit(UNDECIDED))
        .when(difference > 0)
        .then(pl.lit(TOO_OFTEN))
        .otherwise(pl.lit(TOO_SELDOM))
    )
    table = pl.concat(tables).with_columns(verdict=verdict)
    return label_simulated(table, references[0].profiles)


def _compare(summaries: pl.DataFrame, reference: Reference, has_nonwords: bool) -> pl.DataFrame:
    name, scheme, profiles, person_count = reference
    is_split = has_nonwords and scheme.name == PNT and "Nonword" in profiles.columns
    subcategories = ERRORS["Phonemic"] if is_split else ()
    errors = [*(kind for kind in scheme.kinds if kind in ERRORS), *subcategories]
    cells = build_cell_profiles(summaries, scheme, subcategories).with_columns(
        pl.col(errors) * pl.col("trials"),
        errors=(1 - pl.col("Correct")) * pl.col("trials"),
        condition=pl.struct(CONDITION_KEY).rank("dense"),
    )
    axes = {axis: get_unique_values(cells, axis) for axis in ("seed", "condition")}
    counts = to_dense_array(cells, [*errors, "errors", "trials"], **axes)
    *error_counts, total_errors, trial_counts = np.nan_to_num(counts, copy=False)
    result = compare_at_equal_accuracy(
        np.stack(error_counts, axis=-1),
        total_errors,
        trial_counts,
        profiles["Correct"].to_numpy(),
        profiles.select(errors).to_numpy(),
    )
    # One patient alone gives no variance between patients.
    is_testable = name != PATIENTS or result.matched_count > 1
    inference = np.where(is_testable, [result.ci_low, result.ci_high, result.p], np.nan)
    group = {
        "reference": [name],
        "scheme": [scheme.name],
        "people": [person_count],
        "people_matched": [result.matched_count * person_count // len(profiles)],
    }
    return to_long_table(
        [group, {"error": errors}],
        accuracy=np.full(len(errors), result.accuracy),
        patient_share=result.patient_share,
        model_share=result.model_share,
        difference=result.model_share - result.patient_share,
        ci_low=inference[0],
        ci_high=inference[1],
        p=np.minimum(inference[2] * len(errors), 1),
    )
