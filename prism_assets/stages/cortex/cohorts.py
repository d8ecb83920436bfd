"""Convert each patient cohort to arrays, and label tables of simulated data."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from prism_assets.stats.clusters import ALPHA
from prism_assets.stats.regions import MIN_LESIONED
from prism_assets.stats.tfce import Floats
from prism_resources.config.patients import PatientSettings
from prism_resources.config.study import COHORTS
from prism_resources.naming.categories import ERRORS
from prism_resources.patients.ids import SIMULATED_PREFIX, has_simulated_data
from prism_resources.patients.lesions import list_regions
from prism_resources.patients.matching import select_patient_rows
from prism_resources.patients.schemes import find_scheme

# Whether a row's region is lesioned in enough patients of its cohort to get a p-value or verdict.
IS_TESTED = pl.col("lesioned") >= MIN_LESIONED
IS_SIGNIFICANT = pl.col("p") <= ALPHA


@dataclass(frozen=True)
class Cohort:
    name: str
    regions: list[str]
    score_names: list[str]  # errors or measures
    rates: Floats  # [scores, patients], higher for a larger deficit
    loads: Floats  # [regions, patients]
    items: Floats  # [patients], item counts, NaN if unknown
    covariates: Floats  # [covariates, patients], volume first, NaN if unknown

    def get_cohort_axis(self) -> dict[str, list[object]]:
        return {"cohort": [self.name]}

    def get_pair_axis(self) -> pl.DataFrame:
        return pl.DataFrame(list(combinations(self.score_names, 2)), ["a", "b"], orient="row")

    def get_region_axis(self) -> dict[str, object]:
        return {"roi": self.regions, "lesioned": (self.loads > 0).sum(axis=1)}


def split_pairs(values: Floats) -> tuple[Floats, Floats]:
    """Return the rows of `values` [scores, ...] for each contrast's a, and those for its b."""
    a_indices, b_indices = np.triu_indices(len(values), 1)
    return values[a_indices], values[b_indices]


def list_score_names(patients: pl.DataFrame) -> list[str]:
    """Return the columns of `patients` that are contrasted: its errors, or its measures."""
    if scheme := find_scheme(patients):
        return [kind for kind in scheme.kinds if kind in ERRORS]
    return patients.columns[
        patients.get_column_index("cohort") + 1 : patients.get_column_index("items")
    ]


def get_confirmatory_mask(patients: pl.DataFrame, confirmatory: Collection[str]) -> list[bool]:
    """Return whether each contrast is in `confirmatory`. If none is, or with measures, all are."""
    mask = [f"{a}-{b}" in confirmatory for a, b in combinations(list_score_names(patients), 2)]
    return mask if any(mask) and find_scheme(patients) else [True] * len(mask)


def convert_to_deficits(patients: pl.DataFrame, settings: PatientSettings) -> pl.DataFrame:
    """Negate the measures for which higher is better."""
    return patients.with_columns(-patients[name] for name in settings.reversed_measures)


def split_patient_cohorts(patients: pl.DataFrame, loads: pl.DataFrame) -> Iterator[Cohort]:
    """Yield the cohorts "all", "discovery" and "validation", in that order."""
    regions, score_names = list_regions(loads), list_score_names(patients)
    tables = (
        patients.select(score_names),
        select_patient_rows(patients, loads).select(regions),
        patients.select("items"),
        _encode_covariates(patients.select("volume", *list_covariates(patients))),
    )
    arrays = [table.cast(pl.Float64).to_numpy().T for table in tables]
    for name in ("all", *COHORTS):
        is_member = (patients["cohort"] == name).to_numpy() | (name == "all")
        rates, cohort_loads, items, covariates = (array[:, is_member] for array in arrays)
        yield Cohort(name, regions, score_names, rates, cohort_loads, items[0], covariates)


def list_covariates(patients: pl.DataFrame) -> list[str]:
    return patients.columns[patients.get_column_index("volume") + 1 :]


def label_simulated(table: pl.DataFrame, source_table: pl.DataFrame) -> pl.DataFrame:
    """Return `table`, with the column `data` = "simulated" if `source_table` is simulated."""
    return (
        table.with_columns(data=pl.lit(SIMULATED_PREFIX))
        if has_simulated_data(source_table)
        else table
    )


def _encode_covariates(covariates: pl.DataFrame) -> pl.DataFrame:
    """One-hot encode the categorical columns of `covariates`, and keep the numeric ones."""
    columns: list[pl.Series] = []
    for column in covariates.get_columns():
        groups = column.drop_nulls().unique().sort()
        columns += [column] if column.dtype.is_numeric() else [column == group for group in groups]
    return pl.DataFrame({str(index): column for index, column in enumerate(columns)})


def find_complete_patients(cohort: Cohort) -> np.ndarray:
    """Return a mask [patients] of those with a lesion volume and every covariate."""
    return np.isfinite(cohort.covariates.sum(axis=0))
