"""Reading of a table of targets and responses, with the user's category codes if it has any."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import polars as pl

from prism_resources.errors import PrismError
from prism_resources.naming.accuracy_codes import check_for_accuracy_codes
from prism_resources.naming.battery import ALTERNATIVES_HEADERS
from prism_resources.naming.categories import CATEGORIES
from prism_resources.naming.codes import CODE_CATEGORIES, find_category
from prism_resources.naming.scorer import Score
from prism_resources.naming.text import normalize_spelling
from prism_resources.tables import (
    MISSING_VALUES,
    RawTable,
    normalize_header,
    raise_on_invalid_row,
    read_raw_table,
    select_columns,
)

MAX_FILE_BYTES = 1_000_000_000
# Titles that can only mean codes. One such as `category` or `label` may have another meaning.
CODE_TITLES = ("code", "response code", "conventional response code", "error code", "PNT code")
COLUMNS = {
    "target": ("target word", "stimulus", "test word"),
    "response": ("transcript", "transcription", "answer", "regular response"),
    "alternatives": ALTERNATIVES_HEADERS,
    "category": (
        *CODE_TITLES,
        *("label", "error type", "response type", "my code", "clinician", "clinician code"),
    ),
}
# Titles that give the targets if no other does, in order of preference.
FALLBACK_TARGET_TITLES = ("itemname", "picturename", "word", "item")
CLASH_PREFIX = "prism_"  # added to a score column's title if a user's column has that title
REASON_PATTERN = (
    r"^(no naming attempt|an accepted name|the target with a modifier|override of \w+"
    r"|.+; (unrelated in sound|.*/.+/.*))$"
)


class ResponseTable(NamedTuple):
    table: pl.DataFrame  # row, target, response, alternatives, and code: a category or null
    source: RawTable  # the file as it was read
    score_indices: dict[str, int]  # the columns of `source` that an earlier `prism score` added
    code_indices: list[int]  # the columns of `source` that hold the user's codes


def read_responses(
    path: Path, own_codes: Mapping[str, str] | None = None, *, require_codes: bool = False
) -> ResponseTable:
    """Read targets and responses, with the user's codes if any. See `find_category`.

    With `require_codes`, every row must have one of the eight categories. Without it, codes are
    optional, and Phonemic is also valid.
    """
    required = ["target", "response"] + ["category"] * require_codes
    source = read_raw_table(
        path, COLUMNS, required, MAX_FILE_BYTES, keep_untitled=True, header_rule=match_target_title
    )
    table = select_columns(path, source, ["target", "response", "alternatives"])
    check_targets(path, table)
    if not require_codes:
        check_for_accuracy_codes(path, table)
    score_indices = find_score_columns(source)
    codes = read_codes(path, source, score_indices, own_codes, require_codes=require_codes)
    table = table.with_columns(code=next(iter(codes.values()), pl.lit(None, pl.String)))
    raise_on_invalid_row(
        path, table, pl.col("code").is_null() & require_codes, "category", "no column has codes."
    )
    return ResponseTable(table, source, score_indices, list(codes))


def match_target_title(titles: list[str], names: list[str | None]) -> list[str | None]:
    """Name the first of FALLBACK_TARGET_TITLES `target`, unless another title gives the targets."""
    keys = [
        None if name else normalize_header(title) for title, name in zip(titles, names, strict=True)
    ]
    indices = [keys.index(title) for title in FALLBACK_TARGET_TITLES if title in keys]
    if "reason" in keys:  # in the output of `prism score`, a later `word` is PRISM's own
        indices = [index for index in indices if index < keys.index("reason")] or indices
    if "target" in names or not indices:
        return names
    return [*names[: indices[0]], "target", *names[indices[0] + 1 :]]


def check_targets(path: Path, table: pl.DataFrame) -> None:
    """Raise PrismError unless the scorer can use the `target` of every row."""
    target = pl.col("target")
    invalid_targets = [name for name in table["target"].unique() if not normalize_spelling(name)]
    raise_on_invalid_row(path, table, target == "", "target", "is empty. Give the picture's name.")
    problem = "{target!r:.60} has no English word. Give the picture's name."
    raise_on_invalid_row(path, table, target.is_in(invalid_targets), "target", problem)


def find_score_columns(source: RawTable) -> dict[str, int]:
    """Return the column index of each `Score` field if `prism score` wrote `source`, else {}.

    Such a file is recognized by a `reason` column whose values match `REASON_PATTERN`.
    """

    def find_column(field: str, start: int = 0, pattern: str = "") -> dict[str, int]:
        indices = [
            index
            for index, title in enumerate(source.titles[start:], start)
            if re.fullmatch(f"({CLASH_PREFIX})*{field}", title)
            and 2 * source.cells[:, index].str.contains(pattern).sum() >= len(source.cells)
        ]
        return {field: max(indices, key=lambda index: len(source.titles[index]))} if indices else {}

    score_indices = find_column("reason", pattern=REASON_PATTERN)
    if score_indices:
        score_indices |= find_column("category", pattern=f"^({'|'.join(CATEGORIES)})$")
        for field in Score._fields[2:]:  # a user's column of this title precedes `reason`
            score_indices |= find_column(field, start=score_indices["reason"])
    return score_indices


def read_codes(
    path: Path,
    source: RawTable,
    score_indices: Mapping[str, int],
    own_codes: Mapping[str, str] | None,
    *,
    require_codes: bool = False,
) -> dict[int, pl.Series]:
    """Return the categories, by column index, of each column of `source` with the user's codes.

    Raise PrismError if a code is invalid, or if two columns disagree.
    """
    indices = [index for index, name in enumerate(source.names) if name == "category"]
    # An overrides file may be PRISM's output with its categories edited.
    indices = [i for i in indices if i != score_indices.get("category")] or indices * require_codes
    names = CATEGORIES if require_codes else CODE_CATEGORIES
    problem = (
        f"{{value!r:.60}} is no category. Give one of {', '.join(names)}, "
        "or C, S, U, F, M, N, AN, D, NR."
    ) + (
        " Map your own with `codes`, as in --codes sem=Semantic,1=Correct. If the column holds "
        "something else, rename it."
    ) * (not require_codes)
    is_only_source = len(indices) == 1 and (require_codes or "response" not in source.names)
    codes = {}
    for index in indices:
        table = source.cells.select("row", value=pl.nth(index))
        categories_by_value = {
            value: find_category(value, own_codes) for value in table["value"].unique()
        }
        categories = {value: name for value, name in categories_by_value.items() if name in names}
        missing_values = [
            value
            for value in categories_by_value
            if value.lower() in set(MISSING_VALUES) - {"none"}
        ]
        code = pl.col("value").replace_strict(categories, default=None, return_dtype=pl.String)
        table, is_present = table.with_columns(code=code), ~pl.col("value").is_in(missing_values)
        # A column of semantic categories can have "Other", which is a code for NoResponse.
        if (
            set(categories.values()) - {"NoResponse"}
            or categories_by_value.keys() <= {*categories, *missing_values}
            or normalize_header(source.titles[index]) in map(normalize_header, CODE_TITLES)
            or is_only_source
        ):
            is_invalid = pl.col("code").is_null() & (is_present | require_codes)
            raise_on_invalid_row(path, table, is_invalid, "category", problem)
            codes[index] = table["code"]
    codes = {index: column for index, column in codes.items() if column.count()}
    if any(not column.equals(codes[min(codes)]) for column in codes.values()):
        titles = " and ".join(repr(source.titles[index]) for index in codes)
        raise PrismError(f"{path}: the columns {titles} give different codes. Rename all but one.")
    return codes
