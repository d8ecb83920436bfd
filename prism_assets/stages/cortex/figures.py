"""The cortex figures: contrasts, a map per error category, and the lesion overlap."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prism_assets.plotting import style
from prism_assets.plotting.formatting import format_count
from prism_assets.stages.cortex.brain import ROW_MM, ColorScale, paint_regions, paint_volume
from prism_assets.stages.cortex.cohorts import IS_SIGNIFICANT, IS_TESTED
from prism_assets.stages.cortex.images import build_overlap_volume
from prism_assets.stages.layers.arrays import select_contrast
from prism_assets.stats.clusters import ALPHA
from prism_resources.config.patients import PatientSettings
from prism_resources.patients.ids import has_simulated_data
from prism_resources.patients.regions import Atlas, load_atlas

MAX_CONTRASTS = 3  # in a figure


def paint_contrast(
    axes: Axes, contrasts: pl.DataFrame, a: str, b: str, atlas: Atlas | None = None
) -> None:
    """Draw d_r of `a` − `b` for all patients in the tested regions. Contrasts share one scale."""
    tested = contrasts.filter(IS_TESTED, cohort="all")
    contrast_rows = select_contrast(tested, a, b, "d_r")
    significant_regions = contrast_rows.filter(IS_SIGNIFICANT)["roi"].to_list()
    family_label = "" if select_contrast(contrasts, a, b)["confirmatory"][0] else " (exploratory)"
    summary = (
        f"{format_count(len(significant_regions), 'region')} at corrected p ≤ {ALPHA}"
        + ", outlined" * bool(significant_regions)
    )
    paint_regions(
        axes,
        dict(contrast_rows.select("roi", "d_r").rows()),
        ColorScale("Difference in r", (a, b), _compute_scale_limit(tested["d_r"])),
        outlined_regions=significant_regions,
        atlas=atlas,
        title=f"{a} − {b}{family_label}: {summary if contrast_rows['p'].count() else 'not tested'}",
        is_simulated=has_simulated_data(contrasts),
    )


def draw_contrasts(settings: PatientSettings, contrasts: pl.DataFrame) -> Figure | None:
    """Draw the leading confirmatory contrasts."""
    pairs = _list_oriented_pairs(contrasts.filter("confirmatory"))
    return _draw_pairs(settings, contrasts, pairs[:MAX_CONTRASTS])


def draw_exploratory(settings: PatientSettings, contrasts: pl.DataFrame) -> Figure | None:
    """Draw the largest significant exploratory contrasts."""
    pairs = _list_oriented_pairs(contrasts.filter(IS_SIGNIFICANT, confirmatory=False))
    return _draw_pairs(settings, contrasts, pairs[:MAX_CONTRASTS])


def draw_categories(settings: PatientSettings, categories: pl.DataFrame) -> Figure:
    tested, atlas = categories.filter(IS_TESTED, cohort="all"), load_atlas(settings)
    names = categories["category"].unique(maintain_order=True)
    ends = ("Worse", "Better") if settings.measures else ("More errors", "Fewer errors")
    figure, panels = _create_rows(len(names))
    for axes, category in zip(panels, names, strict=True):
        category_rows = tested.filter(category=category)
        significant_regions = category_rows.filter("bonferroni_all")["roi"].to_list()
        count_label = format_count(len(significant_regions), "region")
        summary = f"{count_label} after Bonferroni's correction" + ", outlined" * bool(
            significant_regions
        )
        paint_regions(
            axes,
            dict(category_rows.select("roi", "r").rows()),
            ColorScale("Spearman's r", ends, _compute_scale_limit(tested["r"])),
            outlined_regions=significant_regions,
            atlas=atlas,
            title=f"{category}: {summary if category_rows['p'].count() else 'not tested'}",
            is_simulated=has_simulated_data(categories),
        )
    return figure


def draw_overlap(
    settings: PatientSettings, patients: pl.DataFrame, lesions: pl.DataFrame
) -> Figure:
    volume, quantity = build_overlap_volume(patients, lesions, load_atlas(settings))
    figure, (axes,) = _create_rows(1)
    paint_volume(
        axes,
        volume,
        ColorScale("Patients", limit=float(volume.voxels.max())),
        title=f"{quantity}, of {len(patients):,}",
        is_simulated=has_simulated_data(patients),
    )
    return figure


def _draw_pairs(
    settings: PatientSettings, contrasts: pl.DataFrame, pairs: list[tuple[str, str]]
) -> Figure | None:
    if not pairs:
        return None
    (figure, panels), atlas = _create_rows(len(pairs)), load_atlas(settings)
    for axes, pair in zip(panels, pairs, strict=True):
        paint_contrast(axes, contrasts, *pair, atlas)
    return figure


def _create_rows(row_count: int) -> tuple[Figure, list[Axes]]:
    figure = style.create_figure("", ROW_MM * row_count)
    return figure, style.add_panels(figure, row_count, 1)


def _list_oriented_pairs(contrasts: pl.DataFrame) -> list[tuple[str, str]]:
    """Return each contrast in the direction of its leading region, the significant ones first."""
    order = [IS_SIGNIFICANT, pl.col("d_r").abs()]
    ranked = contrasts.filter(cohort="all").sort(order, descending=True, nulls_last=True)
    leading = ranked.unique(["a", "b"], keep="first", maintain_order=True)
    return [(b, a) if d_r and d_r < 0 else (a, b) for a, b, d_r in leading["a", "b", "d_r"].rows()]


def _compute_scale_limit(values: pl.Series) -> float:
    """Return the largest absolute value, rounded up to a multiple of 0.1 and at least 0.1."""
    return float(np.ceil(10 * abs(values.drop_nulls().to_numpy()).max(initial=0.1)) / 10)
