"""Patients' item-level data: a row per response, with its transcript, its code, or both."""

from pathlib import Path

import polars as pl

from prism_resources.config.patients import PatientSettings
from prism_resources.errors import PrismError
from prism_resources.naming import response_table
from prism_resources.naming.accuracy_codes import check_for_accuracy_codes
from prism_resources.naming.categories import KINDS
from prism_resources.naming.score_table import score_transcripts
from prism_resources.naming.text import normalize_spelling
from prism_resources.patients import sessions
from prism_resources.patients.covariates import list_covariate_columns
from prism_resources.patients.ids import ID_HEADERS, MAX_PATIENTS, PATIENT_KEY, SUMMARY_ROW
from prism_resources.patients.schemes import Scheme, infer_scheme
from prism_resources.tables import (
    MISSING_VALUES,
    RawTable,
    normalize_header,
    raise_on_invalid_row,
    read_raw_table,
    select_columns,
)

COLUMNS = {"patient": ID_HEADERS, **response_table.COLUMNS, **sessions.COLUMNS}
RESERVED_TITLES = {normalize_header(title) for name in COLUMNS for title in (name, *COLUMNS[name])}
COVARIATE_PREFIX = "covariate:"


def read_trials(settings: PatientSettings) -> pl.DataFrame:
    """Return the responses of the selected sessions, with earlier sessions first.

    The columns are row, patient, key (the normalized id), session, target (normalized), category,
    is_coded (by the clinic), and each covariate as text under COVARIATE_PREFIX.
    """
    path = Path(str(settings.trials))
    covariates = {
        COVARIATE_PREFIX + name: (name, *aliases)
        for name, aliases in list_covariate_columns(settings).items()
        if normalize_header(name) not in RESERVED_TITLES
    }
    source = read_raw_table(
        path,
        COLUMNS | covariates,
        ["patient", ("response", "category")],
        response_table.MAX_FILE_BYTES,
        keep_untitled=True,
        header_rule=response_table.match_target_title,
    )
    table = select_columns(
        path, source, [name for name in COLUMNS | covariates if name != "category"]
    )
    table = _drop_unadministered(path, _add_codes(path, source, table, settings), source)
    table = _add_keys(path, table)
    spellings = {name: normalize_spelling(name) or name for name in table["target"].unique()}
    table = table.with_columns(pl.col("target").replace_strict(spellings), given_target="target")
    table = _score_uncoded(path, sessions.select_sessions(path, table, settings.session))
    return table.select(
        *("row", "patient", "key", "session", "target", "category"),
        pl.col("code").is_not_null().alias("is_coded"),
        *(table[name] for name in covariates),
    )


def compute_trial_shares(trials: pl.DataFrame, settings: PatientSettings) -> pl.DataFrame:
    """Return patient, scheme, KINDS as proportions, and items."""
    path, scheme = Path(str(settings.trials)), Scheme()
    if 2 * int(trials["is_coded"].sum()) > len(trials):
        codes = {*trials.filter("is_coded")["category"].unique(), *(settings.codes or {}).values()}
        # Beside Nonword, Phonemic can only mean Formal.
        if {"Phonemic", "Nonword"} <= codes:
            codes = codes - {"Phonemic"} | {"Formal"}
        scheme = Scheme(infer_scheme(codes).name)
    counts = (
        trials.with_columns(kind=scheme.map_categories(pl.col("category")))
        .group_by("patient", maintain_order=True)
        .agg(
            pl.col("row").first(),
            *((pl.col("kind") == k).sum().alias(k) for k in KINDS),
            sum=pl.len(),
        )
    )
    total = pl.lit(settings.items, pl.Int64).fill_null(pl.col("sum"))
    if settings.items:
        problem = (
            f"this patient has {{sum}} responses, which is more than `items` ({settings.items})."
        )
        raise_on_invalid_row(path, counts, pl.col("sum") > total, "patient", problem)
    if not counts["Correct"].sum():  # the table lists the errors alone
        if not settings.items:
            raise PrismError(
                f"{path}: no response is Correct. If the table lists only the errors, give the "
                "number of items administered as `items`."
            )
        counts = counts.with_columns(Correct=total - pl.col("sum"))
    shares = (pl.col(KINDS) / total).round(12)
    return counts.select("patient", pl.lit(scheme.name).alias("scheme"), shares, items=total)


def _add_codes(
    path: Path, source: RawTable, table: pl.DataFrame, settings: PatientSettings
) -> pl.DataFrame:
    """Add `code`, the clinic's, and `category`: that code, or else the one from `prism score`."""
    score_indices, null = response_table.find_score_columns(source), pl.lit(None, pl.String)
    codes = response_table.read_codes(path, source, score_indices, settings.codes)
    if settings.codes and not codes:
        raise PrismError(f"{path}: no column has the codes in `codes`. Name their column 'code'.")
    earlier_category = null
    if (index := score_indices.get("category")) is not None:
        only_scores = source._replace(
            names=[
                "category" if position == index else None for position in range(len(source.names))
            ]
        )
        earlier_category = pl.lit(response_table.read_codes(path, only_scores, {}, None).get(index))
    table = table.with_columns(code=next(iter(codes.values()), null))
    return table.with_columns(category=pl.coalesce("code", earlier_category))


def _drop_unadministered(path: Path, table: pl.DataFrame, source: RawTable) -> pl.DataFrame:
    """In a coded table, drop the rows with neither code nor response. Elsewhere they are scored."""
    if "response" not in source.names or 2 * table["code"].count() > len(table):
        has_response = ~pl.col("response").str.to_lowercase().is_in(set(MISSING_VALUES) - {"none"})
        table = table.filter(pl.col("code").is_not_null() | has_response)
    if not table["category"].count() and (table["response"] == "").all():
        raise PrismError(f"{path}: no row has a category or a response. Give one for each item.")
    return table


def _add_keys(path: Path, table: pl.DataFrame) -> pl.DataFrame:
    """Add `key`, give each patient's id one spelling, and drop summary rows such as totals."""
    ids = table.select(pl.col("patient").unique(maintain_order=True)).with_columns(key=PATIENT_KEY)
    table = table.join(
        ids.filter(~pl.col("key").str.contains(SUMMARY_ROW)), "patient", maintain_order="left"
    )
    problem = "has no id. Every row needs one."
    raise_on_invalid_row(path, table, pl.col("key") == "", "patient", problem)
    if not 0 < (count := table["key"].n_unique()) <= MAX_PATIENTS:
        raise PrismError(f"{path}: has {count:,} patients. Give 1 to {MAX_PATIENTS:,}.")
    return table.with_columns(pl.col("patient").first().over("key"))


def _score_uncoded(path: Path, table: pl.DataFrame) -> pl.DataFrame:
    is_uncoded = table["category"].is_null()
    if not is_uncoded.any():
        return table
    uncoded = table.filter(is_uncoded).select(
        "row", "response", "alternatives", target="given_target"
    )
    response_table.check_targets(path, uncoded)
    check_for_accuracy_codes(path, uncoded)
    return table.update(score_transcripts(uncoded, {}).select("row", "category"), on="row")
