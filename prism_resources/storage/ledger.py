"""The path and checksum of each result file that PRISM wrote. Any other file is foreign."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from prism_resources.errors import PrismError
from prism_resources.files import find_unused_path, hash_file, write_atomically
from prism_resources.storage.records import read_record, write_record

LEDGER_FILE = ".prism-files.json"
MAX_LISTED_PATHS = 5


def raise_on_conflict(paths: Iterable[Path]) -> None:
    """Raise PrismError naming these foreign paths, if there are any."""
    if conflicts := sorted(set(map(str, paths))):
        remainder = len(conflicts) - MAX_LISTED_PATHS
        raise PrismError(
            f"{', '.join(conflicts[:MAX_LISTED_PATHS])}{f' and {remainder} more' * (remainder > 0)}"
            ": PRISM needs this path, but did not write what is there, or it has been edited "
            "since. Move or rename it, or give another --out."
        )


class FileLedger:
    """Writes and moves files below `root` without replacing or moving a foreign file.

    `find_unrecorded_files` lists PRISM's files in a directory that has no ledger yet.
    """

    def __init__(self, root: Path, find_unrecorded_files: Callable[[], Iterable[Path]]) -> None:
        self._root, self._path = root, root / LEDGER_FILE
        self._find_unrecorded_files = find_unrecorded_files

    def create(self) -> None:
        """Write the ledger file, unless it exists."""
        if not self._path.exists():
            write_record(self._path, files=self._read_checksums())

    def select_owned(self, paths: Iterable[Path]) -> list[Path]:
        """Return the paths that hold, byte for byte, what PRISM wrote there."""
        files = [path for path in paths if path.is_file(follow_symlinks=False)]
        checksums = self._read_checksums() if files else {}
        return [
            path
            for path in files
            if (key := self._get_key(path)) in checksums and hash_file(path) in checksums[key]
        ]

    def select_foreign(self, paths: Iterable[Path]) -> set[Path]:
        existing = {path for path in paths if path.exists(follow_symlinks=False)}
        return existing.difference(self.select_owned(existing))

    @contextmanager
    def write(self, path: Path) -> Iterator[Path]:
        """Yield a temporary path that replaces `path` when the block succeeds."""
        with write_atomically(path) as temp_path:
            yield temp_path
            raise_on_conflict(self.select_foreign([path]))
            self._record({path: temp_path})

    def move(self, destinations: dict[Path, Path]) -> list[Path]:
        """Move each owned source to its destination, or beside it if a foreign file is there.

        Returns the new paths.
        """
        sources = self.select_owned(destinations)
        foreign = self.select_foreign(destinations[source] for source in sources)
        moves = {
            find_unused_path(path) if (path := destinations[source]) in foreign else path: source
            for source in sources
        }
        if moves:
            self._record(moves)
        for destination, source in moves.items():
            destination.parent.mkdir(parents=True, exist_ok=True)
            source.replace(destination)
        return list(moves)

    def _record(self, sources: dict[Path, Path]) -> None:
        """Record each destination's old and new checksum, so that a crash leaves either owned."""
        checksums = self._read_checksums()
        for destination, source in sources.items():
            versions = [path for path in (destination, source) if path.exists()]
            checksums[self._get_key(destination)] = sorted(set(map(hash_file, versions)))
        write_record(self._path, files=checksums)

    def _read_checksums(self) -> dict[str, list[str]]:
        if record := read_record(self._path):
            return dict(record["files"])
        return {self._get_key(path): [hash_file(path)] for path in self._find_unrecorded_files()}

    def _get_key(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()
