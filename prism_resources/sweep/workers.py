"""Running the model in this process. Importable without torch, which takes seconds to load."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from prism_resources.model.trial import Cell, LesionSpec, ModelSpec
from prism_resources.naming.battery import Item
from prism_resources.storage.records import Manifest
from prism_resources.sweep.encoding import Encoding


class WorkBatch(NamedTuple):
    """Cells that are run together, and then saved."""

    manifest: Manifest
    cells: list[Cell]
    compare: bool = False  # whether to compare a sample with the plain transformers model
    item_indices: list[list[int]] | None = None  # of each cell's items; None: all items


class BatchResult(NamedTuple):
    batch: WorkBatch
    responses: pl.DataFrame
    metadata: dict[str, str]


class ModelInfo(NamedTuple):
    model_spec: ModelSpec
    layer_count: int
    takes_pictures: bool


def inspect_model(model: str, revision: str | None, dtype: str, device: str) -> ModelInfo:
    from prism_resources.model.loading import accepts_pictures, choose_setup, read_layer_count

    model_spec = choose_setup(model, revision, dtype, device)
    return ModelInfo(model_spec, read_layer_count(model_spec), accepts_pictures(model_spec))


def select_device() -> str:
    """Return the best device type of this machine."""
    from prism_resources.model.device import choose_device

    return choose_device("auto")


def validate_lesion(model_spec: ModelSpec, lesion_spec: LesionSpec, layers: list[int]) -> None:
    from prism_resources.model.loading import load_model

    load_model(model_spec).validate_lesion(lesion_spec, layers)


def measure_peak_memory() -> dict[str, int]:
    """Return this process's peak bytes, by kind of memory."""
    import resource  # not on Windows

    import torch

    unit = 1 if sys.platform == "darwin" else 1024
    peak = {"of RAM": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit}
    if torch.cuda.is_initialized():
        peak["on the GPU"] = torch.cuda.max_memory_reserved()
    return peak


def run_batch(batch: WorkBatch, items: Sequence[Item], cache_directory: Path | None) -> BatchResult:
    from prism_resources.sweep.trial_runner import get_trial_runner

    manifest, cells, compare, item_indices = batch
    runner = get_trial_runner(Encoding.from_manifest(manifest), tuple(items), cache_directory)
    return BatchResult(
        batch, *runner.run_cells(cells, manifest.lesion_spec, item_indices, compare=compare)
    )


class LocalWorkers:
    """This process as the only worker. `DaskWorkers` does the same on many machines."""

    def __init__(self, cache_directory: Path) -> None:
        self._cache_directory = cache_directory

    def call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        return function(*arguments)

    def run_batches(
        self, batches: Iterable[WorkBatch], items: Sequence[Item]
    ) -> Iterator[BatchResult]:
        """Yield each batch's responses to `items`, in any order. `batches` is consumed lazily."""
        return (run_batch(batch, items, self._cache_directory) for batch in batches)

    def close(self) -> None:
        pass
