"""Assets whose result is a directory of figures."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

import polars as pl

from prism_assets.pipeline.stage import Output, Stage, StageAsset
from prism_assets.plotting.rendering import Figures, list_figure_files, render_figures


@dataclass(frozen=True, kw_only=True)
class FigureAsset(StageAsset):
    """See `figure_asset`."""

    directory: str
    list_figures: Callable[..., Figures]


def figure_asset(
    directory: str, names: Sequence[str], combined_pdf: str | None = None, **options: Any
) -> Callable[[Callable[..., Figures]], FigureAsset]:
    """Declare a function that returns `Figures` as the asset that writes figures/`directory`.

    `names` are the file stems that are known in advance. With `combined_pdf`, the figures are pages
    of that file, and have no PDF of their own. `options` are those of `stage_asset`.
    """

    def declare(list_figures: Callable[..., Figures]) -> FigureAsset:
        @wraps(list_figures)
        def compute(**arguments: Any) -> pl.DataFrame:
            return render_figures(list_figures(**arguments), combined_pdf)

        file_names = [*filter(None, [combined_pdf]), *list_figure_files(*names)]
        return FigureAsset(
            compute,
            {list_figures.__name__: Output(f"figures/{directory}", file_names)},
            is_slow=True,
            group="results",
            directory=directory,
            list_figures=list_figures,
            **options,
        )

    return declare


def list_figure_assets(stages: Sequence[Stage]) -> dict[str, FigureAsset]:
    assets = (asset for stage in stages for asset in stage.assets)
    return {a.list_figures.__name__: a for a in assets if isinstance(a, FigureAsset)}
