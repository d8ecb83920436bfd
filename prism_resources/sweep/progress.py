"""A progress bar with rate and time left."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from tqdm import tqdm

_BAR_FORMAT = (
    "{desc}: {percentage:3.0f}%|{bar}| {n:,}/{total:,} [{rate_noinv_fmt}, {remaining} left]"
)


class Progress:
    """One bar at a time. A task inside another adds to the outer bar, as a seed does to a study."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None

    @contextmanager
    def track_task(self, title: str, total: int, unit: str) -> Iterator[None]:
        with self._show_bar(title, total, unit, _BAR_FORMAT) if total else nullcontext():
            yield

    def track_count(self, title: str, unit: str) -> AbstractContextManager[None]:
        """Show a counter for a task of unknown size."""
        return self._show_bar(title, None, unit, "{desc}: {n:,} [{rate_noinv_fmt}]")

    @contextmanager
    def _show_bar(
        self, title: str, total: int | None, unit: str, bar_format: str
    ) -> Iterator[None]:
        if self._bar is not None:
            yield
            return
        self._bar = tqdm(
            desc=title,
            total=total,
            unit=f" {unit}",
            bar_format=bar_format,
            smoothing=0,
            dynamic_ncols=True,
            mininterval=0.1 if sys.stderr.isatty() else 10,
        )
        try:
            yield
        finally:
            self._bar.close()
            self._bar = None

    def advance(self, count: int) -> None:
        if self._bar is not None:
            self._bar.update(count)
