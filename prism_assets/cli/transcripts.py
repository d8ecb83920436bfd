"""`prism score`: score a file of responses, and compare the result with the user's codes."""

from pathlib import Path

import click
import polars as pl

from prism_assets.stages.sweep.tables import describe_unknown_targets
from prism_resources.naming.categories import CATEGORIES, ERRORS
from prism_resources.naming.overrides import read_overrides
from prism_resources.naming.response_table import CLASH_PREFIX, ResponseTable, read_responses
from prism_resources.naming.score_table import SCORE_SCHEMA, score_transcripts
from prism_resources.result_csv import escape_formulas

OUTPUT_BATCH_ROWS = 100_000


def print_scores(
    path: Path, overrides_path: Path | None, own_codes: dict[str, str] | None = None
) -> None:
    """Write the scored table to standard output as CSV, and its agreement to standard error."""
    responses = read_responses(path, own_codes)
    scored = score_transcripts(responses.table, read_overrides(overrides_path))
    titles, output = _build_output(responses, scored)
    header = pl.DataFrame([titles], output.columns, orient="row")
    for rows in (header, *output.iter_slices(OUTPUT_BATCH_ROWS)):
        escaped = escape_formulas(rows.with_columns(pl.col(pl.String).replace("", None)))
        click.echo(escaped.write_csv(include_header=False).encode(), nl=False)
    notes = describe_unknown_targets(scored["target"].unique()) + _describe_changes(
        responses, scored
    )
    for line in notes + _describe_agreement(scored):
        click.echo(line, err=True)


def _build_output(responses: ResponseTable, scored: pl.DataFrame) -> tuple[list[str], pl.DataFrame]:
    """Return the titles and the values of the user's columns, followed by PRISM's.

    The titles are separate from the DataFrame because the user's may repeat.
    """
    source, titles, columns = responses.source, [], []
    has_code_title = "code" in source.titles
    for index, title in enumerate(source.titles):
        column = source.cells[:, index]
        if index not in responses.score_indices.values() and (title or (column != "").any()):
            if title == "category" and index in responses.code_indices and not has_code_title:
                title = "code"
            titles.append(title)
            columns.append(column)
    needs_code = bool(responses.code_indices) and "code" not in titles
    for name in ["code"] * needs_code + list(SCORE_SCHEMA):
        columns.append(scored[name])
        while name in titles:
            name = CLASH_PREFIX + name
        titles.append(name)
    return titles, pl.DataFrame({str(index): column for index, column in enumerate(columns)})


def _describe_changes(responses: ResponseTable, scored: pl.DataFrame) -> list[str]:
    """Return a line if any category differs from the file's earlier, possibly edited, score."""
    if (index := responses.score_indices.get("category")) is None:
        return []
    rows = scored["row"].filter(responses.source.cells[:, index] != scored["category"])
    return [
        f"The category differs from the file's in {len(rows):,} of {len(scored):,} rows, first in "
        f"row {row}. To keep your own decisions, give them with --overrides."
        for row in rows.head(1)
    ]


def _describe_agreement(scored: pl.DataFrame) -> list[str]:
    """Return lines that compare `code` with `category`, in the rows that have a code.

    If any code is Phonemic, Formal and Nonword are merged into it.
    """
    coded = scored.select("code", "category").drop_nulls()
    if coded.is_empty():
        return []
    from sklearn.metrics import cohen_kappa_score, confusion_matrix, f1_score  # slow to import

    merged = dict.fromkeys(ERRORS["Phonemic"], "Phonemic") if "Phonemic" in coded["code"] else {}
    names = list(dict.fromkeys(merged.get(name, name) for name in CATEGORIES))
    labels = range(len(names))
    # Each distinct pair is one weighted sample, so scikit-learn gets at most 64 of them.
    pairs = coded.select(pl.all().replace(merged).replace_strict(names, labels))
    pair_counts = pairs.group_by("code", "category").len().sort("code", "category")
    user_labels, prism_labels, counts = pair_counts.to_numpy().T
    options = {"labels": labels, "sample_weight": counts}
    confusion = confusion_matrix(user_labels, prism_labels, **options)
    f1 = f1_score(user_labels, prism_labels, average="weighted", zero_division=0, **options)
    if len({*user_labels, *prism_labels}) > 1:
        kappa = f"{cohen_kappa_score(user_labels, prism_labels, **options):z.3f}"
    else:  # chance agreement is 1, for which scikit-learn warns and returns NaN
        kappa = "undefined"
    rows = [["", *names], *([name, *row] for name, row in zip(names, confusion, strict=True))]
    return [
        f"Agreement on {len(coded):,} coded rows: {confusion.trace() / len(coded):.1%}. "
        f"Cohen's kappa: {kappa}. Weighted F1: {f1:.3f}.",
        "Confusion matrix, with the file's codes in rows and PRISM's in columns:",
        *("".join(f"{cell:>11}" for cell in row) for row in rows),
    ]
