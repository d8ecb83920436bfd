"""The naming categories, and the contrasts between them."""

import re
from itertools import combinations

CATEGORIES = (
    "Correct",
    "Semantic",
    "Unrelated",
    "Formal",
    "Nonword",
    "Mixed",
    "Neologism",
    "NoResponse",
)
ABBREVIATIONS = {"C": "Correct", "S": "Semantic", "U": "Unrelated", "F": "Formal", "M": "Mixed"}
ABBREVIATIONS |= {"NW": "Nonword", "NR": "NoResponse"}

# The six error types that are contrasted, each mapped to the categories that it includes.
ERRORS = {
    "Semantic": ("Semantic",),
    "Phonemic": ("Formal", "Nonword"),
    "Mixed": ("Mixed",),
    "Neologism": ("Neologism",),
    "Unrelated": ("Unrelated",),
    "NoResponse": ("NoResponse",),
}
KINDS = ("Correct", *ERRORS)  # the response kinds that a profile has a share of
CONTRASTS = tuple(combinations(ERRORS, 2))
CONFIRMATORY = ("Semantic-Phonemic", "Phonemic-Neologism", "Semantic-Neologism")


def parse_contrast(text: str) -> str:
    """Return the canonical name of the contrast in `text`, ignoring word order and case."""
    words = set(re.findall("[a-z]+", text.casefold())) - {"vs"}
    for a, b in CONTRASTS:
        if words == {a.casefold(), b.casefold()}:
            return f"{a}-{b}"
    raise ValueError(text)
