"""Covariates and measures: the columns of patients' tables that the user names."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl

from prism_resources.config.patients import PatientSettings
from prism_resources.errors import PrismError, SettingError
from prism_resources.patients.category_titles import CATEGORY_COLUMNS
from prism_resources.patients.ids import ID_HEADERS
from prism_resources.patients.lesions import VOLUME_HEADERS
from prism_resources.patients.missing_codes import (
    CODE_PROBLEM,
    PATIENT_CODES,
    reject_outlying_codes,
)
from prism_resources.tables import (
    MISSING_VALUES,
    normalize_header,
    parse_numbers,
    raise_on_invalid_row,
)

MAX_GROUPS = 10  # of a categorical covariate
# "number" and "given" are the temporary columns of `parse_numbers`.
RESERVED_NAMES = ("patient", "cohort", "scheme", "items", "row", "number", "given", *ID_HEADERS)
NUMBER = r"[-+−]?[\d.,]+(?:e[-+]?\d+)?\s*%?"
# A censored value, such as >89, 90+ or "90 or older". One of the groups holds its bound.
CENSORED_PATTERN = (
    rf"(?i)^(?:(?:[<>]=?|[≤≥]|over|under|above|below)\s*({NUMBER})"
    rf"|({NUMBER})\s*(?:\+|(?:or|and) (?:older|over|above|more|younger|under|below|less)))$"
)


def list_covariate_columns(settings: PatientSettings) -> dict[str, tuple[str, ...]]:
    """Return the aliases of `volume`, which is always controlled for, and of each covariate."""
    volume_keys = set(map(normalize_header, VOLUME_HEADERS))
    names = {normalize_header(name): name for name in settings.covariates}
    covariates = [name for key, name in names.items() if key not in volume_keys]
    categories = [title for name, aliases in CATEGORY_COLUMNS.items() for title in (name, *aliases)]
    _check_names("covariates", covariates, settings.measures or categories)
    return {"volume": VOLUME_HEADERS} | dict.fromkeys(covariates, ())


def list_measure_columns(settings: PatientSettings) -> dict[str, tuple[str, ...]]:
    _check_names("measures", settings.measures or (), VOLUME_HEADERS)
    return dict.fromkeys(settings.measures or (), ())


def parse_measure(path: Path, table: pl.DataFrame, name: str) -> pl.Series:
    """Parse the text in column `name` as numbers. A censored value is read as its bound."""
    text = table[name].str.replace(CENSORED_PATTERN, "${1}${2}").str.replace("−", "-")
    numbers = parse_numbers(path, table.select("row", text), [name], signed=True)
    reject_outlying_codes(path, numbers, name)
    return numbers[name]


def parse_covariate(path: Path, table: pl.DataFrame, name: str) -> pl.Series:
    """Parse column `name` as numbers if most values are numeric, and otherwise as group labels."""
    markers = [marker for marker in MISSING_VALUES if marker != "none"]
    values = table[name].str.to_lowercase().replace(markers, None)
    if not values.count():
        raise PrismError(f"{path}, column {name}: this covariate is empty. Fill it or drop it.")
    if 2 * values.str.contains(f"^{NUMBER}$|{CENSORED_PATTERN}").sum() > values.count() and not (
        values.str.contains(r"^\d+\s*[-–]\s*\d+$").any()  # bands, such as <40, 40-60 and >60
    ):
        return parse_measure(path, table, name)
    is_code = pl.col(name).cast(pl.Float64, strict=False).abs().is_in(PATIENT_CODES)
    raise_on_invalid_row(path, table, is_code, name, f"a number among the groups {CODE_PROBLEM}")
    if values.drop_nulls().n_unique() > MAX_GROUPS:
        raise PrismError(
            f"{path}, column {name}: a covariate holds numbers, or at most {MAX_GROUPS} groups."
        )
    return values


def _check_names(setting: str, names: Iterable[str], reserved: Iterable[str]) -> None:
    taken = {"", *map(normalize_header, (*RESERVED_NAMES, *reserved))}
    for name in names:
        if normalize_header(name) in taken or name.startswith("^"):
            raise SettingError(
                f"{setting}: {name!r} is a reserved column name, or is given twice. Copy that "
                "column under another title, and name the copy."
            )
        taken.add(normalize_header(name))
