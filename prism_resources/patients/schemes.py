"""Category schemes: how a clinic's response kinds are made of the scorer's eight categories."""

from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from prism_resources.naming.categories import CATEGORIES, ERRORS, KINDS

PNT, SINGLE_NONWORD = "pnt", "single_nonword"
_PNT_CATEGORIES = {"Correct": ("Correct",), **ERRORS}
# Each scheme's kinds, with the categories that each includes.
SCHEMES: dict[str, dict[str, tuple[str, ...]]] = {
    PNT: _PNT_CATEGORIES,
    SINGLE_NONWORD: _PNT_CATEGORIES
    | {"Phonemic": ("Formal",), "Neologism": ("Nonword", "Neologism")},
}
DEFINITIONS = {
    PNT: "Phonemic is Formal errors and related nonwords, and Neologism is unrelated nonwords",
    SINGLE_NONWORD: "Phonemic is Formal errors alone, and Neologism is every nonword",
}


class Scheme(NamedTuple):
    name: str = PNT  # a key of SCHEMES
    kinds: tuple[str, ...] = KINDS  # those of KINDS that the patients' table has

    def map_categories(self, category: pl.Expr) -> pl.Expr:
        """Return the kind of each `category`, or null for one that is outside `kinds`.

        The code Phonemic, which does not separate Formal from Nonword, stays Phonemic.
        """
        kind_by_category = {
            name: kind for kind in self.kinds for name in (kind, *SCHEMES[self.name][kind])
        }
        return category.replace_strict(kind_by_category, default=None, return_dtype=pl.String)

    def sum_categories(self, columns: Collection[str] = CATEGORIES) -> list[pl.Expr]:
        """Return a column for each of `kinds`, from the counts or shares in `columns`."""
        members = {
            kind: [name for name in SCHEMES[self.name][kind] if name in columns] or [kind]
            for kind in self.kinds
        }
        return [
            pl.sum_horizontal(names, ignore_nulls=False).alias(kind)
            for kind, names in members.items()
        ]


def infer_scheme(categories: Collection[str]) -> Scheme:
    """Return the scheme of a table whose disjoint `categories` may include Phonemic."""
    present = set(categories)
    has_both_classes = {"Nonword", "Neologism"} <= present
    if present & {"Formal", "Nonword"} and not has_both_classes and "Phonemic" not in present:
        members = SCHEMES[SINGLE_NONWORD]
        return Scheme(SINGLE_NONWORD, tuple(k for k in KINDS if present.intersection(members[k])))
    members = SCHEMES[PNT]
    return Scheme(PNT, tuple(k for k in KINDS if k in present or present.issuperset(members[k])))


def find_scheme(patients: pl.DataFrame) -> Scheme | None:
    """Return the scheme of a table of patients' scores, or None if it holds `measures`."""
    if "scheme" not in patients.columns:
        return None
    return Scheme(patients["scheme"][0], tuple(kind for kind in KINDS if kind in patients.columns))
