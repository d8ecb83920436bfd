"""How the masks were read, as findings and methods. They hold counts, and no id or file name."""

import polars as pl

from prism_assets.plotting.formatting import format_count, label_simulated_lines
from prism_resources.patients.ids import has_simulated_data
from prism_resources.patients.mask_selection import SELECTED, UNMATCHED
from prism_resources.patients.masks import MIN_LESION_MM3
from prism_resources.patients.matching import ANALYSED


def describe_masks(mask_files: pl.DataFrame, patient_account: pl.DataFrame) -> list[str]:
    selected_count, unmatched_count = (
        len(mask_files.filter(status=status)) for status in (SELECTED, UNMATCHED)
    )
    text = f"Masks: {selected_count:,} of {format_count(len(mask_files), 'image')} selected."
    if unmatched_count:
        text += f" Skipped {unmatched_count:,} matching no patient: see mask_files.csv."
    if unusable_count := patient_account["mask_problem"].count():
        text += f" Could not use {unusable_count:,}: patient_account.csv gives the reasons."
    lines = [text + _describe_threshold(patient_account)]
    return label_simulated_lines(lines, has_simulated_data(patient_account))


def describe_mask_methods(mask_files: pl.DataFrame, patient_account: pl.DataFrame) -> str:
    masks = format_count(len(mask_files.filter(status=SELECTED)), "lesion mask")
    return (
        f"Loads came from {masks}, resampled to the atlas's grid by nearest neighbour."
        f"{_describe_threshold(patient_account)} Lesions under {MIN_LESION_MM3} mm³ or mostly "
        "outside the atlas were excluded."
    )


def _describe_threshold(account: pl.DataFrame) -> str:
    thresholds = account.filter(status=ANALYSED)["mask_threshold"].drop_nulls()
    if thresholds.is_empty():
        return ""
    masks = format_count(len(thresholds), "interpolated mask")
    return f" A threshold of {thresholds[0]:g} was used to binarize {masks}."
