"""Draw regional values on slices of the MNI152 template, with the left hemisphere on the left."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from prism_assets.plotting.formatting import label_simulated_title
from prism_assets.plotting.style import DIVERGING, FONT_SIZE, SEQUENTIAL
from prism_resources.patients.images import Volume
from prism_resources.patients.regions import Atlas, load_jhu_atlas

SAGITTAL_MM = -50
AXIAL_MM = (-23, -11, 6, 22, 38, 54)  # together they intersect all 64 default regions
SLICE_HEIGHT, AXIAL_WIDTH, SAGITTAL_WIDTH = 186, 152, 176  # pixels of 1 mm
LABEL_MARGIN, COLORBAR_MARGIN = 22, 170  # pixels under the slices, and to their right
ROW_MM = 38  # the height of a titled row of slices that is two columns wide
OVERLAY_OPACITY = 0.85
GREY_LEVELS = 12  # of the template: more are invisible in print, and double the size of the files


@dataclass(frozen=True)
class ColorScale:
    """A colour scale from 0 to `limit`, or from −`limit` if `ends` names its top and bottom.

    `limit` defaults to the largest absolute value.
    """

    quantity: str
    ends: tuple[str, str] | None = None
    limit: float | None = None


def paint_regions(
    axes: Axes,
    values: Mapping[str, float | None],
    scale: ColorScale,
    *,
    outlined_regions: Collection[str] = (),
    atlas: Atlas | None = None,
    title: str = "",
    is_simulated: bool = False,
) -> None:
    """Draw `values` by region as a row of slices with a colour bar.

    Regions without a value stay grey, and `outlined_regions` get a black edge.
    """
    atlas = atlas or load_jhu_atlas()
    labels = _extract_atlas_slices(atlas)
    outlined_labels = (
        atlas.build_lookup(dict.fromkeys(outlined_regions, 1), fill_value=0)[labels] * labels
    )
    edges = np.zeros(labels.shape, bool)
    for shift in ((1, 0), (-1, 0), (0, 1), (0, -1)):
        edges |= outlined_labels > np.roll(outlined_labels, shift, axis=(0, 1))
    pixel_values = atlas.build_lookup(values, fill_value=np.nan)[labels]
    _draw_slices(axes, pixel_values, edges, scale, label_simulated_title(title, is_simulated))


def paint_volume(
    axes: Axes,
    volume: Volume,
    scale: ColorScale,
    *,
    title: str = "",
    is_simulated: bool = False,
) -> None:
    """Draw the voxels of `volume` in the layout of `paint_regions`. Zero voxels stay grey."""
    values = extract_slices(volume)
    pixel_values = np.where(values != 0, values, np.nan)
    edges = np.zeros(values.shape, bool)
    _draw_slices(axes, pixel_values, edges, scale, label_simulated_title(title, is_simulated))


def extract_slices(volume: Volume) -> np.ndarray:
    """Return one image [rows, columns]: a left sagittal slice, then axial slices from above."""
    # Each affine maps a pixel's row and column to millimetres.
    sagittal_affine = [[0, 0, 1, SAGITTAL_MM], [0, -1, 0, 70], [-1, 0, 0, 105], [0, 0, 0, 1]]
    views = [(SAGITTAL_WIDTH, sagittal_affine)] + [
        (AXIAL_WIDTH, [[0, 1, 0, -AXIAL_WIDTH // 2], [-1, 0, 0, 76], [0, 0, 1, z], [0, 0, 0, 1]])
        for z in AXIAL_MM
    ]
    return np.hstack(
        [
            volume.resample((SLICE_HEIGHT, width, 1), np.array(affine))[..., 0]
            for width, affine in views
        ]
    )


@lru_cache(maxsize=4)
def _extract_atlas_slices(atlas: Atlas) -> np.ndarray:
    return extract_slices(atlas.labels)


@cache
def load_template_slices() -> np.ndarray:
    """Return the template's intensity from 0 to 1. It is 0 outside the brain."""
    from nilearn.datasets import load_mni152_template  # type: ignore[import-untyped]

    template = load_mni152_template(resolution=1)
    slices = extract_slices(Volume(np.asarray(template.dataobj), template.affine))
    return np.round(slices * GREY_LEVELS) / GREY_LEVELS


def _draw_slices(
    axes: Axes, values: np.ndarray, edges: np.ndarray, scale: ColorScale, title: str
) -> None:
    has_value, template = ~np.isnan(values), load_template_slices()
    limit = scale.limit or float(abs(values[has_value]).max(initial=0)) or 1
    mapper = (
        ScalarMappable(Normalize(-limit, limit), DIVERGING)
        if scale.ends
        else ScalarMappable(Normalize(0, limit), SEQUENTIAL)
    )
    image = np.where(template > 0.1, 0.3 + 0.6 * template, 1)[..., None].repeat(3, axis=-1)
    overlay = mapper.to_rgba(values[has_value])[:, :3]
    image[has_value] = OVERLAY_OPACITY * overlay + (1 - OVERLAY_OPACITY) * image[has_value]
    image[edges] = 0
    axes.imshow((255 * image).astype(np.uint8), interpolation="none")
    width = values.shape[1]
    axes.set(xlim=(0, width + COLORBAR_MARGIN), ylim=(SLICE_HEIGHT + LABEL_MARGIN, 0))
    axes.set_axis_off()
    axes.set_title(title, parse_math=False)
    label_y = SLICE_HEIGHT + LABEL_MARGIN / 2
    _add_label(axes, SAGITTAL_WIDTH / 2, label_y, f"Left, x = {SAGITTAL_MM}".replace("-", "−"))
    for index, z in enumerate(AXIAL_MM):
        centre_x = SAGITTAL_WIDTH + AXIAL_WIDTH * (index + 0.5)
        _add_label(axes, centre_x, label_y, f"z = {z}".replace("-", "−"))
    for side, offset in (("L", -58), ("R", 58)):
        _add_label(axes, SAGITTAL_WIDTH + AXIAL_WIDTH / 2 + offset, 12, side)
    _add_colorbar(axes, mapper, scale, width + COLORBAR_MARGIN / 2)


def _add_label(
    axes: Axes, x: float, y: float, text: str, va: str = "center", rotation: int = 0
) -> None:
    axes.text(
        x,
        y,
        text,
        ha="center",
        va=va,
        size=FONT_SIZE,
        parse_math=False,
        in_layout=False,
        rotation=rotation,
    )


def _add_colorbar(axes: Axes, mapper: ScalarMappable, scale: ColorScale, centre_x: float) -> None:
    """Draw it on `axes` itself, since an inset costs as much as the slices do."""
    (low, high), top, bottom = mapper.get_clim(), 48, 160
    gradient = mapper.to_rgba(np.linspace(high, low, 255)[:, None])
    axes.imshow(gradient, extent=(centre_x - 8, centre_x + 8, bottom, top), interpolation="none")
    for tick in {low, 0, high}:
        label = f"{tick:.{2 if high < 10 else 5}g}".replace("-", "−")
        _add_label(
            axes, centre_x + 34, float(np.interp(tick, (low, high), (bottom - 5, top + 5))), label
        )
    _add_label(axes, centre_x - 22, (top + bottom) / 2, scale.quantity, rotation=90)
    for end, y, alignment in zip(
        scale.ends or (), (top - 5, bottom + 7), ("bottom", "top"), strict=False
    ):
        _add_label(axes, centre_x, y, fill(end, 17, max_lines=2, placeholder="…"), alignment)
