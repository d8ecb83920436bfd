"""Detection of accuracy codes in a column that should hold transcribed responses."""

from pathlib import Path

import polars as pl

from prism_resources.errors import PrismError
from prism_resources.naming.categories import CATEGORIES
from prism_resources.tables import MISSING_VALUES

# Matches a lower-case accuracy code or category code.
ACCURACY_CODE_PATTERN = (
    r"^(?:[\d.,]*\d%?|[-+✓✔✗✘√]\d?|[a-z]|nw|yes|true|false|(?:in)?correct|right|wrong|error|pass"
    rf"|fail|hit|miss|phonemic|{'|'.join(CATEGORIES).lower()})$"
)
# Valid ways to record that there was no attempt, even where they match the pattern.
NO_ATTEMPT_VALUES = (*MISSING_VALUES, "-", "?", "no", "nr", "no response", "noresponse")


def check_for_accuracy_codes(path: Path, table: pl.DataFrame) -> None:
    """Raise PrismError if most responses in `table` are codes such as 1, TRUE, + or C."""
    response = pl.col("response").str.to_lowercase().str.strip_chars_start("'")
    pairs = table.group_by("target", "response", maintain_order=True).len()
    attempts = pairs.filter(~response.is_in(NO_ATTEMPT_VALUES))
    is_target = response == pl.col("target").str.to_lowercase()
    codes = attempts.filter(response.str.contains(ACCURACY_CODE_PATTERN), ~is_target)
    code_count, attempt_count = int(codes["len"].sum()), int(attempts["len"].sum())
    # One or two codes are an error only in a short file that has no other attempts.
    has_only_codes = code_count == attempt_count and 1 < len(table) <= 5 * code_count
    if has_only_codes or code_count > max(2, attempt_count / 2):
        examples = ", ".join(map(repr, codes["response"].unique(maintain_order=True).head(4)))
        raise PrismError(
            f"{path}, column response: holds numbers or accuracy codes ({examples}) in "
            f"{code_count:,} of {len(table):,} rows. Give the words that were said, and put any "
            "categories in a column named 'code'."
        )
