"""Properties of items: their targets' length and frequency, and a manifest's extra columns."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import polars as pl

from prism_resources import table_grids, tables
from prism_resources.errors import PrismError
from prism_resources.naming.battery import (
    MANIFEST_COLUMNS,
    MAX_MANIFEST_BYTES,
    find_pictures,
    read_battery,
)
from prism_resources.naming.pronunciation import pronounce
from prism_resources.naming.text import normalize_spelling

RENAMED_PREFIX = "manifest_"


class ManifestColumns(NamedTuple):
    table: pl.DataFrame  # `item`, then the columns: numbers, or else text
    problems: list[str]  # why a column that is mostly numbers was read as text


def count_phonemes(target: str) -> int:
    return len(pronounce(target))


def get_log_frequency(target: str) -> float | None:
    """Return the Zipf frequency, log10 of uses per billion words, or None if it is not listed."""
    from wordfreq import zipf_frequency  # slow to import

    return zipf_frequency(target, "en") or None


def find_manifest(battery: Path) -> Path | None:
    """Return the manifest that `battery` is or contains."""
    if battery.is_file():
        return battery
    paths = battery.glob("manifest.*", case_sensitive=False)
    return next((path for path in paths if path.suffix.lower() in table_grids.SUFFIXES), None)


def read_manifest_columns(battery: Path, reserved_names: Collection[str]) -> ManifestColumns:
    """Return the extra columns of the manifest that `battery` is or contains, by item id.

    A title in `reserved_names` gets RENAMED_PREFIX. Repeated rows give their first value.
    """
    if (path := find_manifest(battery)) is None:
        return ManifestColumns(pl.DataFrame(schema={"item": pl.String}), [])
    table = tables.read_table(
        path, MANIFEST_COLUMNS, ["target"], MAX_MANIFEST_BYTES, keep_extra_columns=True
    )
    item_ids = _identify_rows(path, table)
    table = table.drop(MANIFEST_COLUMNS).filter(item_ids.is_not_null())
    columns, problems = {"item": item_ids.drop_nulls()}, []
    for title in table.columns[1:]:
        name = title
        while name in (*reserved_names, *columns) or (name != title and name in table.columns):
            name = RENAMED_PREFIX + name
        columns[name], problem = _parse_column(path, table["row"], table[title])
        problems += [f"{problem}".replace("column value:", f"column {title}:", 1)] * bool(problem)
    merged = pl.DataFrame(columns).group_by("item").agg(pl.all().drop_nulls().first())
    return ManifestColumns(merged, problems)


def _identify_rows(manifest: Path, table: pl.DataFrame) -> pl.Series:
    """Return the id of each row's item, or null for a row that gives none."""
    ids = {
        (item.picture or normalize_spelling(item.sentence or ""), item.target): item.id
        for item in read_battery(manifest)
    }
    files = find_pictures(manifest, table["picture"])
    row_ids = [
        ids.get((files.get(picture, ""), normalize_spelling(target)))
        or ids.get((normalize_spelling(sentence), normalize_spelling(target)))
        for picture, sentence, target in table.select("picture", "sentence", "target").iter_rows()
    ]
    return pl.Series(row_ids, dtype=pl.String)


def _parse_column(path: Path, rows: pl.Series, text: pl.Series) -> tuple[pl.Series, str | None]:
    """Return `text` as numbers if all of it parses. Otherwise return it with any problem."""
    is_missing = text.str.to_lowercase().is_in([*tables.MISSING_VALUES, "-", "–", "."])
    table = pl.DataFrame({"row": rows, "value": text.set(is_missing, "")})
    try:
        numbers = tables.parse_numbers(path, table, ["value"], signed=True)["value"]
    except PrismError as error:
        is_number = text.filter(~is_missing).str.contains(r"^[+-]?[\d.,]+\s*%?$")
        return text.replace("", None), str(error) if 2 * is_number.sum() > len(is_number) else None
    integers = numbers.cast(pl.Int64, strict=False)
    return integers if integers.eq_missing(numbers).all() else numbers, None
