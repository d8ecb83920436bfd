"""The severity continuum as findings, a report section and methods. They hold no patient id."""

from typing import Any

import polars as pl

from prism_assets.plotting.formatting import format_count, join_with_and, label_simulated_lines
from prism_assets.stages.severity.references import PATIENTS, PUBLISHED_SOURCE
from prism_assets.stages.severity.tables import TOO_OFTEN, TOO_SELDOM
from prism_assets.stats.severity import ACCURACY_WINDOW, MIN_ERRORS
from prism_resources.patients.ids import has_simulated_data
from prism_resources.patients.schemes import PNT

WINDOW_TEXT = f"{100 * ACCURACY_WINDOW:g} points"
ERROR_LABEL = pl.col("error").replace({"Nonword": "related nonwords"})


def describe_severity(severity_comparison: pl.DataFrame) -> list[str]:
    lines = list(map(_describe_reference, severity_comparison.partition_by("reference")))
    if _is_published(severity_comparison) and severity_comparison["difference"].count():
        lines.append(
            "These are means over mild and severe patients on the Philadelphia Naming Test, whose "
            "items and scoring can differ from this study's."
        )
    return label_simulated_lines(lines, has_simulated_data(severity_comparison))


def build_severity_variables(severity_comparison: pl.DataFrame) -> dict[str, Any]:
    points = pl.col("patient_share", "model_share", "ci_low", "ci_high") * 100
    rows = (
        severity_comparison.drop_nulls("difference")
        .with_columns(points.round(1))
        .select(
            pl.col("reference").alias("Compared with"),
            ERROR_LABEL.alias("Error"),
            pl.col("patient_share").alias("People, %"),
            pl.col("model_share").alias("Model, %"),
            pl.format("{} to {}", "ci_low", "ci_high").alias("Difference, 95% interval"),
            pl.col("p").alias("Corrected p"),
            pl.col("verdict").alias("The model makes it"),
        )
    )
    return {"rows": rows, "is_simulated": has_simulated_data(severity_comparison)}


def describe_severity_methods(severity_comparison: pl.DataFrame) -> str:
    people = "each patient"
    if _is_published(severity_comparison):
        names = join_with_and(severity_comparison["reference"].unique(maintain_order=True))
        people = f"the group means of {names} ({PUBLISHED_SOURCE})"
    return (
        f"The model was compared with {people} at equal accuracy. Errors were pooled over seeds "
        f"and over the conditions within {WINDOW_TEXT} of that accuracy, with triangular weights. "
        "Intervals are from a jackknife over seeds"
        f"{'' if _is_published(severity_comparison) else ' and the variance between patients'}, "
        "and p has Bonferroni's correction over the errors."
    )


def _is_published(comparison: pl.DataFrame) -> bool:
    return bool(comparison["reference"][0] != PATIENTS)


def _describe_reference(errors: pl.DataFrame) -> str:
    group = errors.row(0, named=True)
    name, scheme = group["reference"], group["scheme"]
    if not group["people_matched"]:
        return (
            f"Severity, against {name}: not run. It needs {MIN_ERRORS} errors of the model within "
            f"{WINDOW_TEXT} of their accuracy."
        )
    size = format_count(group["people"], "patient")
    details = [
        f"{group['people_matched']:,} of {size} within the model's range"
        if name == PATIENTS
        else size,
        f"{group['accuracy']:.0%} correct",
        *[f"{scheme} scheme"] * (scheme != PNT),
    ]
    heading = f"Severity, against {name} ({', '.join(details)}):"
    if not errors["p"].count():
        return f"{heading} not tested. It needs 2 seeds and 2 patients."
    ranked = errors.with_columns(ERROR_LABEL).sort(pl.col("difference").abs(), descending=True)
    sentences = [
        f"{verdict.capitalize()}: {', '.join(map(_describe_error, rows))}."
        for verdict in (TOO_OFTEN, TOO_SELDOM)
        if (rows := ranked.filter(verdict=verdict).to_dicts())
    ]
    if not sentences:
        bound = errors.select(pl.max_horizontal(-pl.col("ci_low"), "ci_high").max()).item()
        return (
            f"{heading} no error differs significantly at equal accuracy. The intervals allow up "
            f"to {100 * bound:.1f} points."
        )
    return f"{heading} the model's errors differ at equal accuracy. {' '.join(sentences)}"


def _describe_error(row: dict[str, Any]) -> str:
    return f"{row['error']} ({row['model_share']:.1%} against {row['patient_share']:.1%})"
