"""The codes under which clinics record the naming categories."""

import re
from collections.abc import Mapping

from prism_resources.naming.categories import ABBREVIATIONS, CATEGORIES
from prism_resources.naming.category_counts import FURTHER_CATEGORIES
from prism_resources.tables import normalize_header

CODE_CATEGORIES = (*CATEGORIES, "Phonemic")  # Phonemic does not separate Formal from Nonword
# The Philadelphia Naming Test's codes, beyond ABBREVIATIONS. P, its perseveration, is not here,
# because many laboratories write P for Phonemic.
PNT_CODES = {
    "Nonword": ("N", "phonologically related nonword"),
    "Neologism": ("AN", "abstruse neologism"),
    "NoResponse": (
        *("D", "B", "PP", "MO", "morpheme omission", "fragment"),
        *(alias for name, aliases in FURTHER_CATEGORIES.items() for alias in (name, *aliases)),
    ),
}
CATEGORY_BY_CODE = {
    normalize_header(code): category
    for code, category in [
        *((name + suffix, name) for name in CODE_CATEGORIES for suffix in ("", " error")),
        *ABBREVIATIONS.items(),
        *((code, name) for name, codes in PNT_CODES.items() for code in codes),
    ]
}


def find_category(code: str, own_codes: Mapping[str, str] | None = None) -> str | None:
    """Return the one of CODE_CATEGORIES that `code` stands for, or None if it is unknown.

    `own_codes` take precedence. Their letter case is ignored unless it distinguishes two of them.
    """
    pairs = (own_codes or {}).items()
    for normalize in (str, _normalize_code):
        matches = {category for key, category in pairs if normalize(key) == normalize(code)}
        if matches:
            return matches.pop() if len(matches) == 1 else None
    return CATEGORY_BY_CODE.get(normalize_header(code))


def _normalize_code(code: str) -> str:
    """Ignore letter case, a spreadsheet's leading apostrophe, and an integer's `.0`."""
    return re.sub(r"^'|(?<=\d)[.,]0+$", "", code.casefold())
