"""A rater's sheet of targets and responses: how it is written, and how it is read once coded."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import polars as pl

from prism_resources.errors import PrismError
from prism_resources.naming import codes
from prism_resources.result_csv import escape_formulas
from prism_resources.tables import (
    MISSING_VALUES,
    normalize_header,
    raise_on_invalid_row,
    read_raw_table,
    select_columns,
)

MAX_SHEET_BYTES = 50_000_000
COLUMNS = {"id": (), "target": (), "response": (), "code": ("codes", "category", "rating")}
# A spreadsheet rewrites a few responses, such as "July 17" as a date.
MAX_ALTERED_SHARE = 0.2
CATEGORY_BY_CODE = codes.CATEGORY_BY_CODE | {"p": "NoResponse"}  # a perseveration, as instructed
INSTRUCTIONS = """\
How to code the sheet

Each row has a target and what was said in an attempt to name it. Code the first complete attempt,
by the rules of the Philadelphia Naming Test, in the column "code". Work alone, from the top down,
and leave the other columns as they are. A blank code means that the row is not rated yet.

  C    Correct: the target, its plural or singular, or an accepted name
  S    Semantic: a word related in meaning only
  F    Formal: a word related in sound only
  M    Mixed: a word related in both
  U    Unrelated: a word related in neither
  N    Nonword: not a word, and related in sound (also NW)
  AN   Abstruse neologism: not a word, and not related in sound
  NR   No response: no attempt to name

D (description), B (blend), PP (picture part), MO (morpheme omission), P (perseveration) and MISC
are counted with NR. The categories' full names are accepted too. In a response, ↵ is a new line.
Save the sheet under your own name, as CSV or as a workbook.
"""


def format_sheet(trials: pl.DataFrame) -> bytes:
    """Return a CSV file of `id`, any `sentence`, `target`, `response` and an empty `code`."""
    response = (
        pl.col("response")
        .str.strip_chars()
        .str.replace_all(r"[\r\n]+", " ↵ ")
        .str.replace_all(r"\p{Cc}", " ")
    )
    sheet = trials.select(
        "id", pl.col("^sentence$"), "target", response, code=pl.lit(None, pl.String)
    )
    return escape_formulas(sheet).write_csv().encode("utf-8-sig")  # Excel needs the BOM


def format_instructions(prompt: str | None, alternatives: Mapping[str, Sequence[str]]) -> bytes:
    """`prompt` is None in sentence completion. `alternatives` are by target."""
    task = (
        "Code only the start of each response, which continues the sentence in its row."
        if prompt is None
        else f"The prompt was: {prompt}"
    )
    echo = "An attempt that repeats a word of it, and is unrelated in meaning to the target, is NR."
    names = [
        f"  {target}: {', '.join(names)}" for target, names in sorted(alternatives.items()) if names
    ]
    lines = [INSTRUCTIONS, task, echo, *["", "Accepted names:"] * bool(names), *names, ""]
    return "\n".join(lines).encode("utf-8-sig")


def read_sheet(path: Path, trials: pl.DataFrame) -> pl.DataFrame:
    """Return the `id` and `category` of each coded row. `trials` are all the exported rows."""
    source = read_raw_table(path, COLUMNS, ["id", "code"], MAX_SHEET_BYTES, keep_untitled=True)
    names = [
        name if (source.cells[:, i] != "").any() else None for i, name in enumerate(source.names)
    ]
    table = select_columns(path, source._replace(names=names), COLUMNS)
    table = table.filter(~pl.col("code").str.to_lowercase().is_in(set(MISSING_VALUES) - {"none"}))
    if table.is_empty():
        raise PrismError(f"{path}: no row has a code. Fill in the column 'code', and save it.")
    categories = {code: CATEGORY_BY_CODE.get(normalize_header(code)) for code in table["code"]}
    exported = trials.select("id", exported_target="target", exported_response="response")
    table = table.with_columns(
        pl.col("id").str.to_lowercase(),
        category=pl.col("code").replace_strict(categories, return_dtype=pl.String),
    ).join(exported, "id", how="left", maintain_order="left")
    problem = (
        "{id!r:.60} is in no sheet exported for this sweep. Give the --out that the sheet came "
        "from, with the model, prompt and battery that it had then, or restore the row's id."
    )
    raise_on_invalid_row(path, table, pl.col("exported_target").is_null(), "id", problem)
    _check_alignment(path, table)
    problem = (
        "{code!r:.60} is no code. Give one of C, S, F, M, U, N, AN, NR, D, B, PP, MO, P or MISC, "
        "or a category's name."
    )
    raise_on_invalid_row(path, table, pl.col("category").is_null(), "code", problem)
    table = table.with_columns(pl.col("row", "category").first().over("id").name.prefix("first_"))
    problem = "{category} contradicts {first_category} in row {first_row}, for one id. Keep one."
    is_contradicted = pl.col("category") != pl.col("first_category")
    raise_on_invalid_row(path, table, is_contradicted, "code", problem)
    return table.select("id", "category").unique().sort("id")


def _check_alignment(path: Path, table: pl.DataFrame) -> None:
    """Raise PrismError if rows have other text than their ids were exported with."""
    for column, max_share in {"target": 0, "response": MAX_ALTERED_SHARE}.items():
        given, exported = (
            pl.col(name).str.replace_all("[^A-Za-z]", "").str.to_lowercase()
            for name in (column, f"exported_{column}")
        )
        is_altered = (given != exported) & (pl.col(column) != "")
        if len(table.filter(is_altered)) > max_share * max(len(table), 10):
            problem = (
                f"has {{{column}!r:.60}}, but {{id}} was exported with "
                f"{{exported_{column}!r:.60}}. If some columns were sorted alone, undo that."
            )
            raise_on_invalid_row(path, table, is_altered, column, problem)
