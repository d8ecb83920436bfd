"""The style of all figures: a journal's column widths and type sizes, and the shared colours."""

from collections.abc import Callable, Iterable, Sequence
from string import ascii_lowercase
from textwrap import fill
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure, FigureBase
from matplotlib.ticker import MaxNLocator

SINGLE_COLUMN_MM, DOUBLE_COLUMN_MM = 89, 183
MM_PER_INCH = 25.4
MM_PER_CHARACTER = 1.5  # at FONT_SIZE, with a margin for wide letters
FONT_SIZE = 7
JOURNAL_STYLE: dict[Any, Any] = {
    "font.family": ["sans-serif", "DejaVu Sans"],  # the second has the glyphs that the first lacks
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": FONT_SIZE,
    "text.parse_math": False,  # names from users stay text
    "figure.titlesize": FONT_SIZE,
    "figure.labelsize": FONT_SIZE,
    "axes.titlesize": FONT_SIZE + 1,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.labelpad": 2,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    **{f"{axis}tick.major.{key}": 2 for axis in "xy" for key in ("size", "pad")},
    **{f"{axis}tick.major.width": 0.6 for axis in "xy"},
    "lines.linewidth": 1,
    "lines.markersize": 1.8,
    "patch.linewidth": 0.6,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "pdf.fonttype": 42,  # journals refuse the default Type 3 fonts
    "svg.fonttype": "none",  # text, and not outlines
    "svg.hashsalt": "prism",  # reproducible element ids
}
COLOURS = {  # Okabe and Ito's palette, which colour-blind readers can distinguish
    "Correct": "#000000",
    "Semantic": "#0072B2",
    "Phonemic": "#D55E00",
    "Mixed": "#CC79A7",
    "Neologism": "#009E73",
    "Unrelated": "#E69F00",
    "NoResponse": "#56B4E9",
}
COHORT_LINES: dict[str, dict[str, Any]] = {
    "discovery": {"color": "#222222", "linestyle": "-"},
    "validation": {"color": "#888888", "linestyle": "--"},
}
REFERENCE_LINE: dict[str, Any] = {"color": "#aaaaaa", "linewidth": 0.6, "zorder": 1}
SEQUENTIAL = LinearSegmentedColormap.from_list("", ["white", "#B2182B"])
DIVERGING = LinearSegmentedColormap.from_list(
    "", ["#2166AC", "white", "#B2182B"], N=255
).with_extremes(bad="#dddddd")
POINTS_LABEL = "Difference (percentage points)"
SHARE_LABEL = "Responses (%)"
LAYER_LABEL = "Lesioned layer"


def create_figure(title: str, height_mm: float, width_mm: float = DOUBLE_COLUMN_MM) -> Figure:
    """Return an empty figure. `title` names its data, and says if they are interim or simulated."""
    figure = Figure((width_mm / MM_PER_INCH, height_mm / MM_PER_INCH), layout="constrained")
    if title:
        lines = fill(title, int(width_mm / MM_PER_CHARACTER), max_lines=3)
        figure.suptitle(lines, x=1 / width_mm, ha="left", color="#555555")
    return figure


def get_column_width(panel_count: int) -> int:
    """Return the width in mm of a row of `panel_count` panels."""
    return SINGLE_COLUMN_MM if panel_count == 1 else DOUBLE_COLUMN_MM


def add_panels(figure: Figure, count: int, column_count: int) -> list[Axes]:
    """Add `count` lettered panels to `figure`, row by row."""
    column_count = min(count, column_count)
    grid = figure.add_gridspec(-(-count // column_count), column_count)
    panels = [figure.add_subplot(grid[index]) for index in range(count)]
    letter_panels(panels)
    return panels


def draw_contrast_column[T](
    title: str, contrasts: Sequence[T], draw: Callable[[Axes, T], None], handles: Iterable[Artist]
) -> Figure:
    """Return a single-column figure with a panel for each of `contrasts`, and shared labels."""
    figure = create_figure(title, 42 + 15 * len(contrasts), SINGLE_COLUMN_MM)
    for axes, contrast in zip(add_panels(figure, len(contrasts), 1), contrasts, strict=True):
        draw(axes, contrast)
        axes.set_ylabel("")
        axes.label_outer()
    figure.supylabel(POINTS_LABEL)
    add_legend(figure, handles, 2)
    return figure


def letter_panels(panels: Iterable[Axes]) -> None:
    """Put a letter before the title of each of `panels`, unless there is only one."""
    panels = list(panels)
    for letter, axes in zip(ascii_lowercase, panels if len(panels) > 1 else [], strict=False):
        offset = (-11, JOURNAL_STYLE["axes.titlepad"])
        axes.annotate(
            letter, (0, 1), offset, "axes fraction", "offset points", size=9, weight="bold"
        )


def add_legend(figure: FigureBase, handles: Iterable[Artist], max_columns: int = 5) -> None:
    """Add a legend under all panels."""
    handles = list(handles)
    labels = [str(handle.get_label()) for handle in handles]
    figure.legend(handles, labels, loc="outside lower center", ncols=max_columns)


def use_round_ticks(axes: Axes) -> None:
    """Give the y axis a few ticks at round numbers."""
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3))


def use_integer_ticks(axes: Axes, axis: str = "x") -> None:
    locator = MaxNLocator(7, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1)
    (axes.xaxis if axis == "x" else axes.yaxis).set_major_locator(locator)


def format_rounded(value: float) -> str:
    """Return `value` to two significant figures, with no exponent."""
    return f"{float(f'{value:.2g}'):,.12g}"


def format_power(exponent: float, _position: float) -> str:
    """Format a tick of an axis that holds logarithms."""
    return format_rounded(10.0**exponent)
