"""Running the model on Dask workers, which need no disk in common with this process."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, as_completed, get_worker

from prism_resources.errors import PrismError
from prism_resources.files import write_bytes
from prism_resources.model.lesion_kinds import USER_KINDS
from prism_resources.model.trial import ModelSpec
from prism_resources.naming.battery import Item
from prism_resources.storage.records import Manifest
from prism_resources.sweep.encoding import Encoding
from prism_resources.sweep.workers import (
    BatchResult,
    LocalWorkers,
    WorkBatch,
    inspect_model,
    run_batch,
)

QUEUED_BATCHES_PER_WORKER = 3  # so that none is idle while a finished seed is scored
_MODEL_LOCK = threading.Lock()  # a worker's threads share its model


class DaskWorkers(LocalWorkers):
    """Each picture is encoded once, on one worker, unless `cache_directory` already has it."""

    def __init__(self, address: str, cache_directory: Path) -> None:
        super().__init__(cache_directory)
        self._address = address
        self._encoded_pictures: dict[Path, Any] = {}  # futures of bytes, by their path in the cache

    def call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        with self._convert_errors():
            return self._client.submit(_Task(function, *arguments), pure=False).result()

    def run_batches(
        self, batches: Iterable[WorkBatch], items: Sequence[Item]
    ) -> Iterator[BatchResult]:
        with self._convert_errors():
            client, batches = self._client, iter(batches)
            running = as_completed(loop=client.loop)
            while True:
                free_slots = (
                    QUEUED_BATCHES_PER_WORKER * max(len(client.nthreads()), 1) - running.count()
                )
                for batch in islice(batches, max(free_slots, 0)):
                    pictures = self._submit_pictures(batch.manifest, items)
                    task = _Task(_run_remote_batch, batch, items)
                    running.add(client.submit(task, *pictures.values(), pure=False))
                if running.is_empty():
                    return
                result = next(running).result()
                for path, future in self._submit_pictures(result.batch.manifest, items).items():
                    if not path.exists():
                        write_bytes(path, future.result())
                yield result

    def _submit_pictures(self, manifest: Manifest, items: Sequence[Item]) -> dict[Path, Any]:
        """Return the futures of the encoded pictures of `items`.

        They are tasks, not scattered data, so that the scheduler can remake them when workers die.
        """
        encoding, futures = Encoding.from_manifest(manifest), {}
        for item in items:
            if item.picture:
                path = encoding.get_cache_path(self._cache_directory, item)
                if path not in self._encoded_pictures:
                    encoded = path.read_bytes() if path.exists() else None
                    task = _Task(
                        _encode_picture, manifest, item, item.picture.read_bytes(), encoded
                    )
                    self._encoded_pictures[path] = self._client.submit(task, pure=False)
                futures[path] = self._encoded_pictures[path]
        return futures

    def close(self) -> None:
        self._encoded_pictures.clear()
        if client := vars(self).pop("_client", None):
            client.close()

    @cached_property
    def _client(self) -> Any:
        try:
            return Client(self._address, set_as_default=False)
        except (OSError, ValueError) as error:
            raise PrismError(
                f"No Dask scheduler answers at {self._address} ({error}). Give the address that "
                "`dask scheduler` prints, such as tcp://node1:8786."
            ) from error

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise PrismError(
                "The same cells killed several workers, perhaps for lack of memory. See the "
                "workers' logs. Saved work is kept; run again to resume."
            ) from error
        except CancelledError as error:
            raise PrismError(
                f"The scheduler at {self._address} has gone. Run again to resume."
            ) from error


class _Task:
    """A call that holds the worker's model lock, and whose arguments Dask does not traverse."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._function, self._arguments = function, arguments
        self._user_kinds = dict(USER_KINDS)  # a worker has not run the script that registers them
        self.__name__ = function.__name__.strip("_")

    def __call__(self, *dependencies: Any) -> Any:
        with _MODEL_LOCK:
            USER_KINDS.update(self._user_kinds)
            return self._function(*self._arguments, *dependencies)


def _encode_picture(manifest: Manifest, item: Item, picture: bytes, encoded: bytes | None) -> bytes:
    """Return the cache file of `item`: `encoded` if that is valid, or else that of `picture`."""
    from prism_resources.model.loading import load_model
    from prism_resources.sweep.trial_runner import encode_item

    directory, encoding = _prepare_worker(manifest), Encoding.from_manifest(manifest)
    path = encoding.get_cache_path(directory, item)
    write_bytes(directory / item.id, picture)
    if encoded:
        write_bytes(path, encoded)
    item = item._replace(picture=directory / item.id)
    model = load_model(manifest.model_spec)
    model.find_changes().raise_if_any()  # the result goes into the study's cache
    encode_item(model, encoding, item, directory)
    return path.read_bytes()


def _run_remote_batch(batch: WorkBatch, items: Sequence[Item], *pictures: bytes) -> BatchResult:
    directory, encoding = _prepare_worker(batch.manifest), Encoding.from_manifest(batch.manifest)
    for item, encoded in zip((item for item in items if item.picture), pictures, strict=True):
        if not (path := encoding.get_cache_path(directory, item)).exists():
            write_bytes(path, encoded)
    return run_batch(batch, items, directory)


def _prepare_worker(manifest: Manifest) -> Path:
    """Return this worker's cache directory, or raise PrismError if it cannot run `manifest`."""
    worker = get_worker()
    mismatch: str | None = "it runs an older PRISM release"
    if manifest.is_runnable:
        mismatch = _find_mismatch(manifest.model_spec)
    if mismatch:
        raise PrismError(
            f"The worker at {worker.address} is refused: {mismatch}. Stop it, and run again."
        )
    return Path(worker.local_directory) / "prism"


@cache
def _find_mismatch(model_spec: ModelSpec) -> str | None:
    """Return why this worker cannot run `model_spec`, or None if it can."""
    from prism_resources.model.device import list_available_devices

    if model_spec.device not in list_available_devices():
        return f"the sweep runs on {model_spec.device}, which it lacks"
    try:
        revision = inspect_model(*model_spec).model_spec.revision
    except PrismError as error:
        return str(error).rstrip(".")
    if revision != model_spec.revision:
        return f"its copy of the model is revision {revision}, not {model_spec.revision}"
    return None
