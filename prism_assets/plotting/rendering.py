"""Figures as PNG, PDF and SVG files. This module imports matplotlib, which is slow, only on use."""

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import polars as pl

from prism_resources.resources.table_cache import TableCache

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The table of an asset whose result is a directory of files.
FILES_SCHEMA = pl.Schema({"file": pl.String, "content": pl.Binary})

# By file stem. A function returns None if there is nothing to draw.
type Figures = Mapping[str, Callable[[], Figure | None]]


def list_figure_files(*names: str) -> list[str]:
    return [f"{name}.{suffix}" for name in names for suffix in ("png", "pdf", "svg")]


def format_file_stem(*names: str) -> str:
    """Join `names` with hyphens, each with `_` for anything but letters and digits."""
    return "-".join(re.sub(r"[\W_]+", "_", name).strip("_") for name in names)


def format_title(table_cache: TableCache) -> str:
    """Return the name of the study's model or files, after a notice if the results are interim."""
    return (
        f"{table_cache.describe_interim() or ''} {table_cache.study.settings.source_name}".strip()
    )


def render_figures(figures: Figures, combined_pdf: str | None = None) -> pl.DataFrame:
    """Return each figure as PNG, as SVG, and as a PDF or a page of `combined_pdf`."""
    from prism_assets.plotting.export import export_figures

    files = export_figures(figures, combined_pdf)
    return pl.DataFrame(list(files.items()), FILES_SCHEMA, orient="row")
