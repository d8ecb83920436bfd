"""Save figures as files. That takes most of a report's time, so worker processes do it."""

import signal
from collections.abc import Callable, Iterator, Mapping, Sequence
from io import BytesIO
from typing import Any

from joblib import Parallel, cpu_count, delayed, parallel_config
from matplotlib import style
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from prism_assets.plotting.style import JOURNAL_STYLE

OPTIONS_BY_FORMAT: dict[str, dict[str, Any]] = {
    "png": {"dpi": 200, "pil_kwargs": {"compress_level": 2}},
    "svg": {"dpi": 300},  # of the rasterized parts
    "pdf": {"dpi": 300},
}
MAX_WORKERS = 4
IDLE_TIMEOUT_SECONDS = 60  # also ends the workers of a run that was killed


def export_figures(
    figures: Mapping[str, Callable[[], Figure | None]], combined_pdf: str | None
) -> dict[str, bytes]:
    """Return the files' contents by name. The figures are built here, from Polars tables."""

    def generate_tasks() -> Iterator[Any]:
        formats = ["png", "svg", "pdf"][: 2 if combined_pdf else 3]
        drawn = ((name, figure) for name, draw in figures.items() if (figure := draw()))
        pages = list(drawn) if combined_pdf else []
        if combined_pdf and pages:
            yield delayed(_save_pages)(combined_pdf, [figure for _, figure in pages])
        for name, figure in pages or drawn:
            yield delayed(_save_figure)(name, figure, formats)

    workers = parallel_config(
        "loky",
        n_jobs=min(cpu_count(), MAX_WORKERS),
        idle_worker_timeout=IDLE_TIMEOUT_SECONDS,
        initializer=signal.signal,
        initargs=(signal.SIGINT, signal.SIG_IGN),  # the parent handles Ctrl-C
    )
    with workers, style.context(JOURNAL_STYLE, after_reset=True):
        results = Parallel(batch_size=1, pre_dispatch="all", max_nbytes=None)(generate_tasks())
    return {name: content for files in results for name, content in files.items()}


def _save_figure(name: str, figure: Figure, formats: Sequence[str]) -> dict[str, bytes]:
    files = {}
    with style.context(JOURNAL_STYLE, after_reset=True):
        _freeze_layout(figure)
        for suffix in formats:
            figure.savefig(file := BytesIO(), format=suffix, **OPTIONS_BY_FORMAT[suffix])
            files[f"{name}.{suffix}"] = file.getvalue()
    return files


def _save_pages(file_name: str, figures: Sequence[Figure]) -> dict[str, bytes]:
    with style.context(JOURNAL_STYLE, after_reset=True), PdfPages(file := BytesIO()) as pages:
        for figure in figures:
            _freeze_layout(figure)
            pages.savefig(figure, **OPTIONS_BY_FORMAT["pdf"])
    return {file_name: file.getvalue()}


def _freeze_layout(figure: Figure) -> None:
    """Lay `figure` out once. While it has a layout engine, savefig draws it twice."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
