"""Cortical maps as NIfTI images on the atlas's grid."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import TYPE_CHECKING

import polars as pl

from prism_assets.plotting.rendering import format_file_stem
from prism_assets.stages.cortex.cohorts import IS_SIGNIFICANT, IS_TESTED, list_score_names
from prism_assets.stats.clusters import ALPHA
from prism_resources.config.patients import PatientSettings
from prism_resources.patients.ids import has_simulated_data
from prism_resources.patients.images import Volume, build_image
from prism_resources.patients.lesions import list_regions
from prism_resources.patients.masks import compute_overlap
from prism_resources.patients.matching import select_patient_rows
from prism_resources.patients.regions import Atlas, load_atlas

if TYPE_CHECKING:
    from nibabel.nifti1 import Nifti1Image


def build_region_volume(values: Mapping[str, float | None], atlas: Atlas) -> Volume:
    """Return a volume with each region's value in its voxels, and 0 elsewhere."""
    return Volume(
        atlas.build_lookup(values, fill_value=0)[atlas.labels.voxels.T].T, atlas.labels.affine
    )


def build_overlap_volume(
    patients: pl.DataFrame, lesions: pl.DataFrame, atlas: Atlas
) -> tuple[Volume, str]:
    """Return the count of lesioned `patients` per voxel, and its colour bar label.

    Without masks, the count is per region.
    """
    lesions = select_patient_rows(patients, lesions)
    if lesions["runs"].count():
        return compute_overlap(lesions["runs"], atlas), "Patients with a lesion in the voxel"
    counts = lesions.select((pl.col(list_regions(lesions)) > 0).sum()).row(0, named=True)
    return build_region_volume(counts, atlas), "Patients with a lesion in the region"


def generate_map_images(
    settings: PatientSettings,
    patients: pl.DataFrame,
    lesions: pl.DataFrame,
    categories: pl.DataFrame,
    contrasts: pl.DataFrame,
) -> Iterator[tuple[str, Nifti1Image]]:
    """Yield (file name, image) for each map of the cohort "all"."""
    atlas, is_simulated = load_atlas(settings), has_simulated_data(patients)

    def build_named_image(name: str, volume: Volume, description: str) -> tuple[str, Nifti1Image]:
        image = build_image(volume, "SIMULATED. " * is_simulated + description)
        return "simulated-" * is_simulated + f"{name}.nii.gz", image

    def build_column_volume(rows: pl.DataFrame, column: str) -> Volume:
        tested = rows.filter(IS_TESTED, cohort="all")
        return build_region_volume(dict(tested.select("roi", column).rows()), atlas)

    yield build_named_image("overlap", *build_overlap_volume(patients, lesions, atlas))
    score_names = list_score_names(patients)
    noun, suffix = ("deficit", "deficit_r") if settings.measures else ("errors", "r")
    for category in score_names:
        volume = build_column_volume(categories.filter(category=category), "r")
        description = f"Spearman r of {category} {noun} with lesion load"
        yield build_named_image(f"{format_file_stem(category)}_{suffix}", volume, description)
    for a, b in combinations(score_names, 2):
        contrast_rows, sign_note = contrasts.filter(a=a, b=b), f"Positive: {a} > {b}"
        stem, volume = format_file_stem(a, b), build_column_volume(contrast_rows, "d_r")
        yield build_named_image(f"{stem}_d_r", volume, f"d_r. {sign_note}")
        volume = build_column_volume(contrast_rows.filter(IS_SIGNIFICANT), "d_r")
        description = f"d_r, corrected p <= {ALPHA}. {sign_note}"
        yield build_named_image(f"{stem}_d_r_corrected", volume, description)
