"""The cache of computed tables between assets. A table that is out of date is never read."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from io import BytesIO
from pathlib import Path

import dagster as dg
import polars as pl

from prism_resources.errors import PrismError
from prism_resources.files import DIGEST_GLOB, FORMAT_VERSION, compute_digest, write_atomically
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import ResultSpec

CACHE_FILE_NAME = re.compile(r"(all|\d+)\.parquet")
MAX_LISTED_SEEDS = 10


class TableCache:
    """Each asset's table as Parquet, keyed by the versions of the asset and of its ancestors.

    A result is in the output directory only while its table is cached under the current key.
    `results` has those of every stage, so that an earlier study's results are archived too.
    `optional_deps` lists the dependencies of the assets that read whichever of them are current.
    """

    def __init__(
        self,
        study: StudyContext,
        specs: Iterable[dg.AssetSpec],
        results: Mapping[str, ResultSpec],
        optional_deps: Mapping[str, Iterable[str]],
    ) -> None:
        self.study, self._results, self._optional_deps = study, results, optional_deps
        self._specs = {spec.key.to_user_string(): spec for spec in specs}
        self._get_static_lineage = cache(self._find_lineage)

    def depends_on(self, name: str, ancestor: str) -> bool:
        """Whether the asset `name` is `ancestor`, or is computed from it."""
        return ancestor in self._get_lineage(name)

    def get_path(self, name: str, seed: object = None) -> Path:
        lineage = self._get_lineage(name)
        fingerprint = "baseline" in lineage and self.study.find_baseline_fingerprint()
        versions = [self._specs[asset].code_version for asset in sorted(lineage)]
        key = compute_digest(FORMAT_VERSION, versions, fingerprint)
        return self._get_directory(name) / key / f"{'all' if seed is None else seed}.parquet"

    def get_result_path(self, name: str) -> Path:
        return self.study.output_directory.root / self._results[name].path

    def is_current(self, name: str) -> bool:
        return name in self._specs and self.get_path(name).exists()

    def is_published(self, name: str) -> bool:
        """Whether the table is current and, if it is a result, its files are in place.

        They are not if its run was killed, or if an edit archived them and was then undone.
        """
        if not self.is_current(name):
            return False
        if name not in self._results:
            return True
        path = self.get_result_path(name)
        if not self._results[name].file_names:
            return path.exists()
        try:
            file_names = self.scan_table(name).select("file").collect().to_series()
        except PrismError, FileNotFoundError:  # damaged, or removed by a run
            return False
        return all((path / file_name).exists() for file_name in file_names)

    def list_seeds(self, *names: str) -> set[int]:
        """Return the seeds for which all of these tables are current."""
        files = (self._list_files(name, self.get_path(name).parent.name) for name in names)
        return set.intersection(*({int(path.stem) for path in paths} for paths in files))

    def write_table(self, name: str, table: pl.DataFrame, seed: object = None) -> Path:
        """Cache a table. If it replaces one with other content, invalidate its descendants."""
        path = self.get_path(name, seed)
        for directory in set(self._get_directory(name).glob(DIGEST_GLOB)) - {path.parent}:
            self._remove_files(name, directory.name)
        table.write_parquet(content := BytesIO())
        if path.exists():
            if path.read_bytes() == content.getvalue():
                return path
            self.invalidate(name, seed)
        with write_atomically(path) as temp_path:
            temp_path.write_bytes(content.getvalue())
        return path

    def write_result_table(self, name: str, table: pl.DataFrame) -> Path:
        """Cache a result's table, archive the results that it outdates, and return its path.

        The first result makes this the output directory's study.
        """
        if not self.study.is_current:
            self.archive_outdated_results()
            self.study.set_as_current()
        self.write_table(name, table)
        self.archive_outdated_results()
        return self.get_result_path(name)

    def archive_outdated_results(self) -> set[Path]:
        """Returns the directories that received files."""
        return self._archive(name for name in self._results if not self.is_current(name))

    def invalidate(self, name: str, seed: object = None) -> None:
        """Remove a table and its descendants, the last first, and archive their results."""
        descendants = [asset for asset in self._specs if self.depends_on(asset, name)]
        descendants.sort(key=lambda asset: -len(self._get_lineage(asset)))
        self._archive(asset for asset in descendants if asset in self._results)
        for asset in descendants:
            if seed is not None and self._specs[asset].partitions_def:
                self.get_path(asset, seed).unlink(missing_ok=True)
            else:
                self._remove_files(asset, DIGEST_GLOB)

    def scan_table(self, name: str, seeds: Iterable[object] = (None,)) -> pl.LazyFrame:
        paths = {seed: self.get_path(name, seed) for seed in seeds}
        if missing := [seed for seed, path in paths.items() if not path.exists()]:
            seed_list = ", ".join(map(str, missing[:MAX_LISTED_SEEDS]))
            scope = "" if missing == [None] else f" for seed {seed_list}"
            raise PrismError(
                f"{name} is missing or out of date{scope}. Materialize it, or use `prism run`."
            )
        for seed, path in paths.items():
            try:
                with path.open("rb") as file:
                    pl.read_parquet_metadata(file)
            except pl.exceptions.PolarsError as error:
                if self.study.output_directory.is_locked:
                    self.invalidate(name, seed)
                raise PrismError(f"{path}: this file was damaged. Run again to redo it.") from error
        return pl.scan_parquet(list(paths.values()), glob=False, hive_partitioning=False)

    def read_if_current(self, name: str) -> pl.DataFrame | None:
        return self.scan_table(name).collect() if self.is_current(name) else None

    def read_previous(self, name: str) -> pl.DataFrame | None:
        """Return the cached table even if it is out of date, for an asset that versions rows."""
        for path in self._list_files(name, DIGEST_GLOB):
            with suppress(pl.exceptions.PolarsError):  # it is damaged
                return pl.read_parquet(path, glob=False)
        return None

    def describe_interim(self) -> str | None:
        """Return a notice if the analysis lacks some of the planned seeds."""
        if (studies := self.read_if_current("compared_studies")) is not None:
            counts = studies.select("study", "finished_seeds", "planned_seeds").rows()
            notices = [f"{name} has {n:,} of {total:,}" for name, n, total in counts if n < total]
            return f"Interim: {', '.join(notices)} planned seeds." if notices else None
        cohorts, planned_count = self.read_if_current("cohorts"), len(self.study.cohorts)
        if cohorts is None or len(cohorts) == planned_count:
            return None
        return f"Interim: {len(cohorts):,} of {planned_count:,} planned seeds."

    def _archive(self, names: Iterable[str]) -> set[Path]:
        results = [self._results[name] for name in names]
        return self.study.output_directory.archive_results(results, self.study.data_locations)

    def _get_directory(self, name: str) -> Path:
        return self.study.output_directory.root / "derived" / name

    def _list_files(self, name: str, key_glob: str) -> list[Path]:
        paths = self._get_directory(name).glob(f"{key_glob}/*.parquet")
        return [path for path in paths if CACHE_FILE_NAME.fullmatch(path.name)]

    def _remove_files(self, name: str, key_glob: str) -> None:
        paths = self._list_files(name, key_glob)
        for path in paths:
            path.unlink()
        for directory in {path.parent for path in paths}:
            with suppress(OSError):  # it holds a foreign file
                directory.rmdir()

    def _get_lineage(self, name: str) -> frozenset[str]:
        is_variable = name in self._optional_deps
        return self._find_lineage(name) if is_variable else self._get_static_lineage(name)

    def _find_lineage(self, name: str) -> frozenset[str]:
        parents = [dep.asset_key.to_user_string() for dep in self._specs[name].deps]
        if name in self._optional_deps:
            parents = list(filter(self.is_current, self._optional_deps[name]))
        return frozenset({name}).union(*map(self._get_lineage, parents))


class TableCacheResource(dg.ConfigurableResource[TableCache]):
    """The study's computed tables. It depends on the study, so its user holds the lock."""

    study: dg.ResourceDependency[StudyContext]
    table_cache: dg.ResourceDependency[TableCache]

    def create_resource(self, context: dg.InitResourceContext) -> TableCache:
        return self.table_cache
