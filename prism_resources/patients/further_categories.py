"""Selection of the further categories, such as Description, in patients' score tables."""

import re
from collections.abc import Iterator
from itertools import chain, combinations, islice
from pathlib import Path

import numpy as np
import polars as pl

from prism_resources.errors import PrismError
from prism_resources.naming.category_counts import FURTHER_CATEGORIES
from prism_resources.tables import MISSING_VALUES, normalize_header, parse_numbers

# In patients' tables, Blend is treated as an unknown column.
SHARED_TITLES = "|".join(
    normalize_header(title)
    for name, aliases in FURTHER_CATEGORIES.items()
    if name != "Blend"
    for title in (name, *aliases)
)
CATEGORY_TITLE = re.compile(
    rf"(pnt|n|num|prop|pct|percent)?({SHARED_TITLES}"
    r"|semantic(desc|descr|description|circumlocution)|(semantic)?circumlocutory|persev"
    r"|perseverative|partofpicture|fragment|visual|unintelligible|uncodable|unclassified|dontknow)"
    r"s?(errors?|responses?)?(n|count|prop|pct|percent)?"
)
MAX_SUBSETS = 1000


def read_numeric_columns(path: Path, text: pl.DataFrame, titles: list[str]) -> pl.DataFrame:
    """Return the columns in `titles` that are mostly numeric, with 0 for an empty cell."""
    columns = []
    for title in titles:
        cells = text[title].str.strip_chars_end("% \u00a0")
        numbers = cells.str.replace(",", ".").cast(pl.Float64, strict=False).fill_nan(None)
        if 2 * numbers.count() > (~cells.str.to_lowercase().is_in(MISSING_VALUES)).sum():
            if is_further_category(title):
                numbers = parse_numbers(path, text.select("row", title), [title])[title]
            columns.append(numbers.fill_null(0))
    return pl.DataFrame(columns)


def is_further_category(title: str) -> bool:
    return bool(CATEGORY_TITLE.fullmatch(normalize_header(title)))


def select_by_total(columns: pl.DataFrame, shortfall: pl.Series) -> list[str]:
    """Return the categories in `columns` whose sum best matches each row's `shortfall`.

    `shortfall` is the row's total minus its sum. The remaining categories overlap the main ones.
    """
    categories = list(filter(is_further_category, columns.columns))
    if not categories or not shortfall.count():
        return categories

    def compute_error(subset: list[str]) -> float:
        excess = _sum_columns(columns, subset) - shortfall.to_numpy()
        return float(np.nansum(np.sqrt(abs(excess)) * (1 + (excess > 0))))

    return min(_generate_subsets(categories, categories), key=compute_error)


def select_by_row_sums(path: Path, columns: pl.DataFrame, sums: pl.Series) -> list[str]:
    """Return the categories in `columns`, except those whose removal clearly equalizes row sums.

    `sums` holds each row's sum of the main categories. Raise PrismError if the row sums are equal
    only with a column whose title is not a category.
    """
    categories = list(filter(is_further_category, columns.columns))
    if columns.is_empty() or (sums > 0).sum() < 2:
        return categories
    columns, base_sums = columns.filter(sums > 0), sums.filter(sums > 0).to_numpy()

    def measure_agreement(subset: list[str]) -> tuple[float, int]:
        """Return the share of row pairs with equal sums, and the number of distinct sums."""
        counts = np.unique(base_sums + _sum_columns(columns, subset), return_counts=True)[1]
        return (counts * (counts - 1)).sum() / (len(base_sums) * (len(base_sums) - 1)), len(counts)

    def improve_subset(initial: list[str], titles: list[str]) -> list[str]:
        best = max(
            _generate_subsets(initial, titles), key=lambda subset: measure_agreement(subset)[0]
        )
        (old_agreement, old_count), (new_agreement, new_count) = map(
            measure_agreement, (initial, best)
        )
        is_improved = 2 * new_count <= old_count or new_agreement >= max(0.6, old_agreement + 0.05)
        return best if is_improved else initial

    selected = improve_subset(categories, categories)
    titles = [
        column.name for column in columns if column.is_between(0, base_sums.max()).mean() == 1
    ]
    if unknown := [
        title for title in improve_subset(selected, titles) if not is_further_category(title)
    ]:
        raise PrismError(
            f"{path}: the rows add up to the same number of items only with "
            f"{', '.join(map(repr, unknown))}. Title a further response category 'Other' to count "
            "it as NoResponse, or give the number of items administered in 'Total'."
        )
    return selected


def _sum_columns(columns: pl.DataFrame, titles: list[str]) -> np.ndarray:
    return sum((columns.get_column(title).to_numpy() for title in titles), np.zeros(len(columns)))


def _generate_subsets(initial: list[str], titles: list[str]) -> Iterator[list[str]]:
    """Yield `initial`, then `initial` with one of `titles` toggled, then with two, and so on."""
    changes = chain.from_iterable(combinations(titles, size) for size in range(len(titles) + 1))
    return (sorted(set(initial) ^ set(change)) for change in islice(changes, MAX_SUBSETS))
