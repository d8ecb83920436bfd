"""Each patient's lesion, from masks or from a table of loads."""

from pathlib import Path

import numpy as np
import polars as pl

from prism_resources.config.patients import PatientSettings
from prism_resources.errors import PrismError
from prism_resources.patients.ids import read_patient_rows
from prism_resources.patients.mask_selection import select_masks
from prism_resources.patients.masks import MASK_SCHEMA, SCHEMA, MeasurementCache, measure_masks
from prism_resources.patients.missing_codes import (
    CODE_PROBLEM,
    PATIENT_CODES,
    reject_outlying_codes,
)
from prism_resources.patients.regions import Atlas, load_atlas, load_jhu_atlas
from prism_resources.tables import parse_numbers, raise_on_invalid_row

VOLUME_HEADERS = tuple(
    f"{name} {unit}"
    for name in ("volume", "lesion volume", "lesion vol", "lesion size", "lesion")
    for unit in ("", "mm3", "mm³", "cc", "cm3", "ml", "voxels")
    if (name, unit) != ("lesion", "")
)
# In a table of percentages most loads are above 1. If few are, they are mistakes among fractions.
MIN_SHARE_ABOVE_ONE = 0.25
LOAD_TOLERANCE = 1e-6


def read_lesions(
    settings: PatientSettings,
    mask_files: pl.DataFrame | None = None,
    cache: MeasurementCache | None = None,
) -> pl.DataFrame:
    """Return the SCHEMA columns and each region's lesioned fraction.

    `right` is whether most of the lesion is in the right hemisphere. `runs` holds the start and
    stop index of each run of lesioned voxels on the atlas's grid. The MASK_SCHEMA columns are null
    without masks. `mask_files` is from `select_masks`. Default: ids are taken from file names.
    """
    if settings.masks:
        files = select_masks(settings) if mask_files is None else mask_files
        table = measure_masks(settings, files, cache)
    else:
        table = _read_loads(Path(str(settings.loads)), load_atlas(settings), settings.regions)
    return table.sort("patient")


def list_regions(table: pl.DataFrame) -> list[str]:
    """Return the region columns of a lesion table or a load table."""
    return [name for name in table.columns if name not in SCHEMA]


def _read_loads(path: Path, atlas: Atlas, regions_setting: list[int | str] | None) -> pl.DataFrame:
    requested = atlas.select_regions(regions_setting, allow_unknown=True)
    columns = (
        {"volume": VOLUME_HEADERS} | dict.fromkeys(requested, ()) | atlas.list_header_variants()
    )
    is_explicit_list = regions_setting is not None and requested != list(atlas.names)
    text = read_patient_rows(path, columns, requested if is_explicit_list else ())
    present = [name for name in columns if name != "volume" and (text[name] != "").any()]
    regions = [name for name in requested if name in present]
    if not regions:
        raise PrismError(
            f"{path}: no column gives loads for a region such as {requested[0]!r}. Title the "
            "columns as the atlas names them, or list their titles under `regions`."
        )
    table = _parse_load_fractions(path, text, present)
    reject_outlying_codes(path, table, "volume")
    # Zeros in a few regions do not show that there is no lesion elsewhere.
    is_complete = bool(table["volume"].count()) or set(load_jhu_atlas().default_regions) <= set(
        present
    )
    if not table["volume"].count():
        sizes = dict(zip(atlas.names, atlas.voxel_counts * atlas.labels.voxel_mm3, strict=True))
        if not set(present) <= set(sizes):
            sizes = dict.fromkeys(present, 1)
        volume = pl.sum_horizontal(pl.col(name) * float(sizes[name]) for name in present)
        table = table.with_columns(volume=volume.round_sig_figs(9))
    return table.select(
        "patient",
        "volume",
        pl.all_horizontal(pl.col(present) == 0).alias("empty")
        & (pl.col("volume") == 0)
        & is_complete,
        *(pl.lit(None, dtype).alias(name) for name, dtype in MASK_SCHEMA.items()),
        *regions,
    )


def _parse_load_fractions(path: Path, text: pl.DataFrame, regions: list[str]) -> pl.DataFrame:
    """Parse `volume` and the `regions` columns, with loads converted to fractions from 0 to 1."""
    table = parse_numbers(path, text, [*regions, "volume"])
    loads = table.select(regions).to_numpy()
    has_percent_sign = text.select(pl.col(regions).str.ends_with("%")).to_numpy()
    is_code = np.isin(loads, PATIENT_CODES) & ~has_percent_sign
    measured = loads[~has_percent_sign & ~is_code]
    is_percent = (measured > 1 + LOAD_TOLERANCE).sum() > MIN_SHARE_ABOVE_ONE * (measured > 0).sum()
    if len(regions) > 2:
        raise_on_invalid_row(
            path,
            text,
            pl.lit(pl.Series(is_code.all(axis=1))),
            regions[0],
            f"the row {CODE_PROBLEM}",
        )
    if is_percent:
        problem = (
            "this row's loads look like fractions, and other rows' like percentages. Use one unit, "
            "or write % after each percentage."
        )
        is_fractional = _find_fractional_rows(np.where(has_percent_sign, 0, loads))
        raise_on_invalid_row(path, text, pl.lit(pl.Series(is_fractional)), regions[0], problem)
    unit = (
        "percentages, from 0 to 100"
        if is_percent or has_percent_sign.any()
        else "fractions, from 0 to 1"
    )
    for name, column_signs in zip(regions, has_percent_sign.T, strict=True):
        load = (table[name] / pl.Series(1 + 99 * (column_signs | is_percent))).round(12)
        cells = table.select("row", text=text[name], load=load)
        problem = f"{{text}} is out of range. This table's loads are {unit}."
        raise_on_invalid_row(path, cells, pl.col("load") > 1 + LOAD_TOLERANCE, name, problem)
        table = table.with_columns(load.clip(0, 1))
    return table


def _find_fractional_rows(percentages: np.ndarray) -> np.ndarray:
    """Return whether each row of `percentages` [patients, regions] appears to hold fractions.

    Such a row has no value above 1, and more values above 0.2 than a small lesion would give.
    """
    counts = (percentages > 0.2).sum(axis=1) * ~(percentages > 1 + LOAD_TOLERANCE).any(axis=1)
    return counts >= (2 if (counts >= 2).mean() > 0.2 else 5)
