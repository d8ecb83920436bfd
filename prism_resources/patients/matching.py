"""The join of scores and lesions by patient id, and each patient's inclusion status."""

import numpy as np
import polars as pl

from prism_resources.config.patients import PatientSettings
from prism_resources.config.study import COHORTS
from prism_resources.errors import PrismError
from prism_resources.patients.ids import PATIENT_KEY
from prism_resources.patients.lesions import list_regions

ANALYSED = "analysed"
MIN_PATIENTS = 6  # a correlation's p needs 3 in each cohort
SPLIT_SEED = 42
MASK_COLUMNS = ("mask_file", "mask_threshold", "mask_problem")


def build_account_table(scores: pl.DataFrame, lesions: pl.DataFrame) -> pl.DataFrame:
    """Return patient, status, empty_mask, mostly_right and MASK_COLUMNS for all ids."""
    has_scores = _has_no_nulls(scores.columns[: scores.get_column_index("items")])
    scored = scores.select("patient", "volume", key=PATIENT_KEY, scored=has_scores)
    measured = lesions.select(
        "empty",
        "right",
        *MASK_COLUMNS,
        key=PATIENT_KEY,
        lesion_patient="patient",
        measured=_has_no_nulls(list_regions(lesions)),
    )
    # With loads, a volume in the scores shows that a row of zeros has a lesion elsewhere.
    is_elsewhere = pl.col("mask_file").is_null() & (pl.col("volume") > 0).fill_null(False)
    is_empty = pl.col("empty") & ~is_elsewhere
    reasons = {
        "no scores": pl.col("scored").is_null(),
        "no lesion": pl.col("measured").is_null(),
        "an unusable mask": pl.col("mask_problem").is_not_null(),
        "incomplete scores": ~pl.col("scored"),
        "incomplete loads": ~pl.col("measured"),
        "empty lesion": is_empty,
    }
    statuses = (pl.when(condition).then(pl.lit(reason)) for reason, condition in reasons.items())
    return (
        scored.join(measured, on="key", how="full")
        .select(
            patient=pl.coalesce("patient", "lesion_patient"),
            status=pl.coalesce(*statuses, pl.lit(ANALYSED)),
            empty_mask=is_empty,
            mostly_right=pl.col("right"),
            **{name: name for name in MASK_COLUMNS},
        )
        .sort("patient")
    )


def build_patient_table(
    settings: PatientSettings, scores: pl.DataFrame, lesions: pl.DataFrame
) -> pl.DataFrame:
    """Return the analysed patients, sorted: the columns of `scores`, and `cohort`."""
    account = build_account_table(scores, lesions)
    _check_overlap(settings, account)
    table = scores.join(account.filter(status=ANALYSED), on="patient", how="semi").sort("patient")
    if settings.masks or not table["volume"].count():
        table = table.with_columns(select_patient_rows(table, lesions)["volume"])
    order = np.random.default_rng(SPLIT_SEED).permutation(len(table))
    cohort = np.where(np.isin(np.arange(len(table)), order[: len(table) // 2]), *COHORTS)
    return table.insert_column(1, pl.Series("cohort", cohort))


def build_load_table(scores: pl.DataFrame, lesions: pl.DataFrame) -> pl.DataFrame:
    """Return patient and the regions for each lesion without nulls, with ids as in `scores`."""
    regions = list_regions(lesions)
    patient = select_patient_rows(lesions, scores)["patient"].fill_null(lesions["patient"])
    return lesions.select(patient, *regions).drop_nulls().sort("patient")


def select_patient_rows(patients: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
    """Return the row of `table` for each row of `patients`, in order, or nulls if it has none."""
    table_keys, patient_keys = (
        frame.select(PATIENT_KEY).to_series() for frame in (table, patients)
    )
    index_by_key = {key: index for index, key in enumerate(table_keys)}
    return table.select(
        pl.all().gather(pl.Series(map(index_by_key.get, patient_keys), dtype=pl.UInt32))
    )


def _has_no_nulls(columns: list[str]) -> pl.Expr:
    return pl.all_horizontal(pl.col(columns).is_not_null())


def _check_overlap(settings: PatientSettings, account: pl.DataFrame) -> None:
    sources = f"{settings.scores or settings.trials} and {settings.masks or settings.loads}"
    if account["status"].is_in(["no scores", "no lesion"]).all():
        raise PrismError(f"{sources}: no patient id is in common. Use the same ids in both.")
    if (count := len(account.filter(status=ANALYSED))) < MIN_PATIENTS:
        raise PrismError(
            f"{sources}: only {count} of {len(account)} patients have both complete scores and a "
            f"lesion. At least {MIN_PATIENTS} are needed. Check the ids, and write 0 for none."
        )
