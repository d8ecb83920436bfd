"""Each patient's scores and covariates, from a table of scores, a table of trials, or both."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from prism_resources.config.patients import PatientSettings
from prism_resources.errors import MissingColumnError, PrismError
from prism_resources.patients.category_shares import compute_category_shares
from prism_resources.patients.category_titles import (
    CATEGORY_COLUMNS,
    ERROR_COLUMNS,
    match_category_titles,
)
from prism_resources.patients.covariates import (
    list_covariate_columns,
    list_measure_columns,
    parse_covariate,
    parse_measure,
)
from prism_resources.patients.ids import read_patient_rows
from prism_resources.patients.matching import select_patient_rows
from prism_resources.patients.missing_codes import reject_outlying_codes
from prism_resources.patients.trials import COVARIATE_PREFIX, compute_trial_shares
from prism_resources.tables import MISSING_VALUES, parse_numbers, raise_on_invalid_row

Columns = Mapping[str, Sequence[str]]


def read_scores(settings: PatientSettings, trials: pl.DataFrame | None = None) -> pl.DataFrame:
    """Return patient, the scores (null where missing), items, volume and the covariates.

    The scores are `settings.measures`, or else `scheme` and its kinds as proportions. They come
    from `trials`, the result of `read_trials`, unless the table of scores has error columns.
    `volume` is null unless one of those two tables has it.
    """
    covariates = list_covariate_columns(settings)
    text = _read_score_rows(settings, covariates) if settings.scores else pl.DataFrame()
    path = Path(str(settings.scores))
    if settings.measures:
        scores = _parse_measures(path, text, settings.measures)
    elif trials is None or any(_has_values(text, name) for name in ERROR_COLUMNS):
        scores = compute_category_shares(path, text.drop("volume"), settings.items)
    else:
        scores = compute_trial_shares(trials, settings)
    for name in covariates:
        sources = _generate_sources(settings, text, trials, name)
        scores = scores.with_columns(_find_covariate(settings, scores, sources, name))
    return scores.sort("patient")


def _read_score_rows(settings: PatientSettings, covariates: Columns) -> pl.DataFrame:
    path = Path(str(settings.scores))
    if measures := list_measure_columns(settings):
        return read_patient_rows(path, {**measures, **covariates}, list(measures))
    # Beside trials, the table may have covariates alone.
    required = (*ERROR_COLUMNS, *covariates) if settings.trials else ERROR_COLUMNS
    try:
        return read_patient_rows(
            path,
            {**CATEGORY_COLUMNS, **covariates},
            [required],
            keep_extra_columns=True,
            header_rule=match_category_titles,
        )
    except MissingColumnError as error:
        raise PrismError(
            f"{error} To analyse other scores, list their columns in `measures`. A table with a "
            "row for each response is given as `trials`."
        ) from error


def _parse_measures(path: Path, text: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    measures = [parse_measure(path, text, name) for name in names]
    if empty := [measure.name for measure in measures if not measure.count()]:
        raise PrismError(f"{path}, column {empty[0]}: this measure is empty. Fill it or drop it.")
    return text.select("patient", *measures, items=pl.lit(None, pl.Int64))


def _generate_sources(
    settings: PatientSettings, text: pl.DataFrame, trials: pl.DataFrame | None, name: str
) -> Iterator[tuple[Path, pl.DataFrame]]:
    """Yield each input's path, with a row per patient that may have the covariate `name`."""
    yield Path(str(settings.scores)), text
    if trials is not None and COVARIATE_PREFIX + name in trials.columns:
        path = Path(str(settings.trials))
        yield path, _select_first_values(path, trials, name)
    if settings.loads and name != "volume":  # `read_lesions` reads that one
        yield Path(settings.loads), read_patient_rows(Path(settings.loads), {name: ()})


def _select_first_values(path: Path, trials: pl.DataFrame, name: str) -> pl.DataFrame:
    """Return row, patient and `name`, from each patient's earliest session that gives it."""
    rows = trials.select("row", "patient", "session", value=trials[COVARIATE_PREFIX + name])
    value = pl.col("value").str.to_lowercase()
    rows = rows.filter(~value.is_in(set(MISSING_VALUES) - {"none"}))
    raise_on_invalid_row(
        path,
        rows.with_columns(first_row=pl.col("row").first().over("patient", "session")),
        value != value.first().over("patient", "session"),
        name,
        "differs from row {first_row}. A covariate has one value for each patient and session.",
    )
    return rows.filter(pl.col("patient").is_first_distinct()).select(
        "row", "patient", pl.col("value").alias(name)
    )


def _find_covariate(
    settings: PatientSettings,
    scores: pl.DataFrame,
    sources: Iterator[tuple[Path, pl.DataFrame]],
    name: str,
) -> pl.Series:
    """Return the covariate `name` for each row of `scores`, from the first source that has it."""
    for path, text in sources:
        if not _has_values(text, name):
            continue
        if name == "volume":
            table = parse_numbers(path, text.select("row", "patient", name), [name])
            if not settings.masks:
                reject_outlying_codes(path, table, name)
        else:
            table = text.select("patient", parse_covariate(path, text, name))
        return select_patient_rows(scores, table)[name]
    if name == "volume":
        return pl.Series(name, [None] * len(scores), pl.Float64)
    paths = " and ".join(filter(None, (settings.scores, settings.trials, settings.loads)))
    raise PrismError(f"{paths}: no column is named {name!r}, or it is empty. Correct `covariates`.")


def _has_values(text: pl.DataFrame, name: str) -> bool:
    return name in text.columns and (text[name] != "").any()
