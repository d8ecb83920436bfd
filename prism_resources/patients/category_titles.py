"""The titles of the category columns in patients' score tables."""

import re

from prism_resources.naming.codes import CODE_CATEGORIES
from prism_resources.tables import normalize_header

CATEGORY_COLUMNS: dict[str, tuple[str, ...]] = {
    name: (f"{name}s", f"{name} errors", f"PNT {name}", f"n {name}") for name in CODE_CATEGORIES
}
CATEGORY_COLUMNS["NoResponse"] += ("NR",)
CATEGORY_COLUMNS["Total"] = (
    *("items", "n items", "total items", "administered", "items administered"),
)
ERROR_COLUMNS = tuple(name for name in CODE_CATEGORIES if name != "Correct")
CATEGORY_BY_STEM = {name.lower(): name for name in CODE_CATEGORIES} | {
    "phonological": "Phonemic",
    "neologistic": "Neologism",
    "abstruseneologism": "Neologism",
    "nonresponse": "NoResponse",
    "omission": "NoResponse",
}
# Matches a normalized title, such as that of "Semantic.error" or "pct_formal_paraphasias".
TITLE_PATTERN = re.compile(
    r"(?:pnt|naming)?(?:n|num|number|numberof|total|(?P<prefix>p|prop|proportion|pct|percent))?"
    rf"(?P<stem>{'|'.join(CATEGORY_BY_STEM)})s?(?:(?:err|error|paraphasia|response|word)s?)?"
    r"(?:n|count|total|(?P<suffix>prop|proportion|pct|percent|percentage|rate))?"
)
COLUMN_BY_CODE = {
    **{"c": "Correct", "s": "Semantic", "u": "Unrelated", "f": "Formal", "m": "Mixed"},
    **{"n": "Nonword", "nw": "Nonword", "an": "Neologism", "d": "Description", "pp": "PicturePart"},
}
MIN_CODE_TITLES = 3  # with fewer, a title such as N, M or F has another meaning


def match_category_titles(titles: list[str], names: list[str | None]) -> list[str | None]:
    """Fill `names` with the categories that no alias gave: from longer titles, then from codes.

    Titles of proportions are used only in a table with no other error column.
    """
    keys = [
        None if name else normalize_header(title) for title, name in zip(titles, names, strict=True)
    ]
    counts: dict[int, str] = {}
    shares: dict[int, str] = {}
    for index, key in enumerate(keys):
        if parts := TITLE_PATTERN.fullmatch(key or ""):
            matches = shares if parts["prefix"] or parts["suffix"] else counts
            matches[index] = CATEGORY_BY_STEM[parts["stem"]]
    codes = {index: COLUMN_BY_CODE[key] for index, key in enumerate(keys) if key in COLUMN_BY_CODE}
    names = _fill_names(names, counts)
    if len(codes) >= MIN_CODE_TITLES:
        names = _fill_names(names, codes)
    if set(ERROR_COLUMNS).isdisjoint(names):
        names = _fill_names(names, shares)
    return names


def _fill_names(names: list[str | None], matches: dict[int, str]) -> list[str | None]:
    new_names = {index: name for index, name in matches.items() if name not in names}
    return [new_names.get(index, name) for index, name in enumerate(names)]
