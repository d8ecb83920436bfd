"""The output directory: its layout, its current study, and the archive of outdated results."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock, FileLock, Timeout

from prism_resources.config.relocation import SIGNATURE, format_resolved_study
from prism_resources.config.study import Study
from prism_resources.config.study_file import QUICK_START, read_study
from prism_resources.errors import PrismError
from prism_resources.files import DIGEST_GLOB, TEMP_FILE_GLOB, write_atomically, write_text
from prism_resources.storage.ledger import FileLedger, raise_on_conflict
from prism_resources.storage.migration import find_unrecorded_files
from prism_resources.storage.records import Baseline, Manifest, read_record, write_record
from prism_resources.storage.response_store import ResponseStore

STUDY_FILE = "resolved-study.toml"  # not study.toml, which may be the user's own file
CURRENT_FILE = "current.json"
LOCK_FILE = ".prism.lock"
AUDIT_DIRECTORY = "audit"  # the sheets for raters
DATA_KINDS = ("layers", "patients")  # keys of `homes` in CURRENT_FILE
BASELINE_GLOB = f"baselines/{DIGEST_GLOB}.json"
SWEEP_FILE_GLOBS = (BASELINE_GLOB, "sweeps/*/*.json", "sweeps/*/responses/*/*.parquet")
WRITTEN_DIRECTORIES = (
    *(".", "tables", "maps", "figures/*", "baselines", "encoded", "derived/*/*"),
    *("sweeps/*", "sweeps/*/responses/*", "imports/*", "patients/*", AUDIT_DIRECTORY),
)


class ResultSpec(NamedTuple):
    """A published result: a file, or a directory that can hold `file_names`."""

    path: str
    file_names: Sequence[str]
    data_kinds: Sequence[str]

    def list_files(self, root: Path) -> list[Path]:
        return [root / self.path / name for name in self.file_names] or [root / self.path]


@dataclass(frozen=True)
class OutputDirectory:
    root: Path

    @classmethod
    def resolve(cls, path: Path | str | None = None) -> OutputDirectory:
        """Return the directory at `path`, or else at PRISM_OUT, or else at ./prism-out."""
        return cls(Path(path or os.environ.get("PRISM_OUT") or "prism-out").expanduser().resolve())

    @property
    def instance_home(self) -> Path:
        """The Dagster instance's directory: PRISM_INSTANCE, or else the subdirectory `dagster`."""
        return Path(os.environ.get("PRISM_INSTANCE") or self.root / "dagster")

    def get_lock(self) -> BaseFileLock:
        """Return the reentrant lock that every writer holds. It is released if its holder dies."""
        self.root.mkdir(parents=True, exist_ok=True)
        return FileLock(self.root / LOCK_FILE, is_singleton=True)

    @property
    def is_locked(self) -> bool:
        """Whether this process holds the lock. A process that does not must change nothing."""
        return (self.root / LOCK_FILE).exists() and self.get_lock().is_locked

    @property
    def ledger(self) -> FileLedger:
        return FileLedger(
            self.root, lambda: find_unrecorded_files(self.root, self.read_data_locations())
        )

    def check_paths(self, study: Study, results: Iterable[ResultSpec]) -> None:
        """Raise PrismError if a foreign file has a path that the study and these results need."""
        for directory in study.compared_directories.values():
            if self.root.is_relative_to(directory):
                raise PrismError(
                    f"{self.root}: the comparison would write into the study in {directory}. Give "
                    "another --out."
                )
        inputs = [path for path in map(Path, study.input_paths) if path.is_relative_to(self.root)]
        if owned_inputs := self.ledger.select_owned(inputs):
            raise PrismError(
                f"{owned_inputs[0]}: this is a result in the output directory, and the analysis "
                "could replace it. Give another --out."
            )
        files = [path for result in results for path in result.list_files(self.root)]
        names = ["derived", *["baselines", "encoded", "sweeps"] * study.has_sweep]
        names += ["imports"] * bool(study.summaries or study.compare)
        names += ["patients"] * bool(study.patients)
        directories = {self.root / name for name in names}.union(*(f.parents for f in files))
        conflicts = [d for d in directories if d.exists(follow_symlinks=False) and not d.is_dir()]
        if (self.root / CURRENT_FILE).exists() and not self.read_data_locations():
            conflicts.append(self.root / CURRENT_FILE)
        if _is_foreign_study(path := self.root / STUDY_FILE) and not _holds_study(path, study):
            conflicts.append(path)
        raise_on_conflict([*conflicts, *self.ledger.select_foreign(files)])

    @contextmanager
    def lock_or_raise(self) -> Iterator[None]:
        """Hold the lock without waiting for it, and remove the temporary files of killed runs."""
        try:
            lock = self.get_lock().acquire(blocking=False)
        except Timeout as error:
            raise PrismError(
                f"{self.root}: another run is working here. Wait for it, or give another --out."
            ) from error
        with lock:
            for directory in WRITTEN_DIRECTORIES:
                for path in filter(Path.is_file, self.root.glob(f"{directory}/{TEMP_FILE_GLOB}")):
                    path.unlink()
            yield

    def find_study_file(self) -> Path:
        """Return this directory's study file, or the quick start's if it has none."""
        path = self.root / STUDY_FILE
        return path if path.exists() else QUICK_START

    def get_study_file(self) -> Path:
        if (path := self.find_study_file()) == QUICK_START:
            raise PrismError(f"{self.root}: holds no study. Give the --out of a `prism run`.")
        return path

    def save_study(self, study: Study, subdirectory: str = "") -> None:
        """A file without PRISM's header is the user's, and is left as it is."""
        if not _is_foreign_study(path := self.root / subdirectory / STUDY_FILE):
            write_text(path, format_resolved_study(study, path.parent))

    def get_sweep_directory(self, manifest: Manifest) -> Path:
        return self.root / "sweeps" / manifest.fingerprint

    def open_responses(self, manifest: Manifest) -> ResponseStore:
        directory = self.get_sweep_directory(manifest)
        return ResponseStore(directory, manifest, is_read_only=not self.is_locked)

    def write_manifest(self, manifest: Manifest) -> None:
        path = self.get_sweep_directory(manifest) / "manifest.json"
        if read_record(path).get("procedure") != manifest.procedure:
            write_text(path, manifest.model_dump_json(indent=2))

    def list_sweeps(self) -> list[Manifest]:
        paths = sorted(self.root.glob(f"sweeps/{DIGEST_GLOB}/manifest.json"))
        return [Manifest.model_validate(read_record(path)) for path in paths]

    def copy_sweeps(self, source: OutputDirectory) -> None:
        """Copy the baselines and responses that `source` has and this directory lacks."""
        paths = [path for pattern in SWEEP_FILE_GLOBS for path in source.root.glob(pattern)]
        if not paths:
            raise PrismError(f"{source.root}: has no saved sweep. Name the --out of another run.")
        for path in paths:
            if not (destination := self.root / path.relative_to(source.root)).exists():
                with write_atomically(destination) as temp_path:
                    shutil.copyfile(path, temp_path)
        if not self.read_data_locations() and (key := source.read_data_locations().get("baseline")):
            self.set_current_study(read_study(source.find_study_file()), {"baseline": key})

    def read_baseline(self, key: str) -> Baseline | None:
        record = read_record(self.root / "baselines" / f"{key}.json")
        return Baseline.model_validate(record) if record else None

    def save_baseline(self, key: str, baseline: Baseline) -> None:
        write_text(self.root / "baselines" / f"{key}.json", baseline.model_dump_json(indent=2))

    def list_baseline_manifests(self, model: str) -> list[Manifest]:
        """Return the manifests of the model's baselines here, newest first."""
        paths = sorted(self.root.glob(BASELINE_GLOB), key=lambda path: -path.stat().st_mtime)
        baselines = filter(None, (self.read_baseline(path.stem) for path in paths))
        return [baseline.manifest for baseline in baselines if baseline.manifest.model == model]

    def read_data_locations(self) -> dict[str, str]:
        """Return the subdirectory of each kind of input data, and the baseline's key."""
        return read_record(self.root / CURRENT_FILE).get("homes", {})

    def read_study_version(self) -> str | None:
        return read_record(self.root / CURRENT_FILE).get("version")

    def get_current_manifest(self) -> Manifest | None:
        """Return the manifest of the sweep that the results describe, if they describe one."""
        location = self.read_data_locations().get("layers")
        record = read_record(self.root / location / "manifest.json") if location else None
        return Manifest.model_validate(record) if record else None

    def set_current_study(
        self, study: Study, locations: Mapping[str, str], version: str | None = None
    ) -> None:
        """Record the study and input data that the results describe from now on."""
        self.ledger.create()
        for kind in locations.keys() & DATA_KINDS:
            self.save_study(study, locations[kind])
        write_record(self.root / CURRENT_FILE, homes=locations, version=version)
        self.save_study(study)

    def mark_superseded(self) -> None:
        """Record that a run of another study has started, until `set_current_study` is called."""
        if record := read_record(self.root / CURRENT_FILE):
            write_record(self.root / CURRENT_FILE, **record | {"superseded": True})

    def is_superseded(self) -> bool:
        return "superseded" in read_record(self.root / CURRENT_FILE)

    def archive_results(
        self, results: Iterable[ResultSpec], new_locations: Mapping[str, str]
    ) -> set[Path]:
        """Move PRISM's files of these results into the subdirectory of their input data.

        A result of both kinds of data goes to the kind that differs in `new_locations`.
        Returns the subdirectories that received files.
        """
        locations, destinations, archives = self.read_data_locations(), {}, {}
        for result in results:
            data_kinds = [kind for kind in result.data_kinds if kind in locations]
            data_kinds.sort(key=lambda kind: locations[kind] == new_locations.get(kind))
            archive = self.root / (locations[data_kinds[0]] if data_kinds else "outdated")
            if (location := self.root / result.path).exists():
                # The ledger moves only PRISM's own files, whose names can come from the study.
                for path in location.glob("*") if result.file_names else [location]:
                    destinations[path] = archive / path.relative_to(self.root)
                    archives[destinations[path].parent] = archive
        moved = self.ledger.move(destinations)
        for directory in {path.parent for path in destinations} - {self.root} if moved else ():
            with suppress(OSError):  # not empty
                directory.rmdir()
        return {archives[path.parent] for path in moved}


def _is_foreign_study(path: Path) -> bool:
    return path.exists(follow_symlinks=False) and not (
        path.is_file() and path.read_bytes().startswith(SIGNATURE.encode())
    )


def _holds_study(path: Path, study: Study) -> bool:
    try:
        return read_study(path).to_toml() == study.to_toml()
    except PrismError:
        return False
