"""How tables pass between assets, and how they reach the output directory and the UI."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dagster as dg
import polars as pl

from prism_assets.pipeline.failures import convert_to_failure
from prism_assets.pipeline.stage import Output
from prism_assets.pipeline.user_assets import read_user_asset, write_user_asset
from prism_assets.plotting.rendering import FILES_SCHEMA
from prism_resources.resources.table_cache import TableCache
from prism_resources.result_csv import write_csv


class TableIOManager(dg.ConfigurableIOManager):
    """Caches each table, and publishes those that are results. It stores users' assets too."""

    table_cache: dg.ResourceDependency[TableCache]
    outputs: dg.ResourceDependency[Mapping[str, Output]]

    def handle_output(self, context: dg.OutputContext, value: Any) -> None:
        cache, name = self.table_cache, context.asset_key.to_user_string()
        partition = context.asset_partition_key if context.has_asset_partitions else None
        metadata: dict[str, Any] = {}
        if name not in self.outputs:
            path = write_user_asset(cache.study.output_directory, name, partition, value)
        else:
            output = self.outputs[name]
            if output.path:
                path = self._publish(name, output, value)
            else:
                path = cache.write_table(name, value, partition)
            if interim := self._describe_interim(name):
                metadata["status"] = interim
            metadata |= output.build_metadata(
                value if isinstance(value, pl.DataFrame) else pl.DataFrame()
            )
        context.add_output_metadata(metadata | {"path": dg.MetadataValue.path(path)})

    def load_input(self, context: dg.InputContext) -> Any:
        """Return a Polars table, or the kind of table that the parameter is annotated with."""
        cache, name = self.table_cache, context.asset_key.to_user_string()
        if name in self.outputs:
            with convert_to_failure(context.step_context.dagster_run, cache.study.file):
                value = self._scan_table(name, context)
        else:
            partitions = context.asset_partition_keys if context.has_asset_partitions else None
            value = read_user_asset(cache.study.output_directory, name, partitions)
        input_type = context.dagster_type.typing_type
        if not isinstance(value, pl.LazyFrame) or input_type is pl.LazyFrame:
            return value
        is_pandas = getattr(input_type, "__module__", "").startswith("pandas")
        return value.collect().to_pandas() if is_pandas else value.collect()

    def _scan_table(self, name: str, context: dg.InputContext) -> pl.LazyFrame | str:
        """Where the sweep's seeds fan in, they are those in `cohorts`, each with its cohort."""
        cache = self.table_cache
        if not context.has_asset_partitions:
            table = cache.scan_table(name)
            if table.collect_schema():
                return table
            path = cache.get_result_path(name)
            if path.suffix == ".parquet":
                return pl.scan_parquet(path, glob=False, hive_partitioning=False)
            return path.read_text(encoding="utf-8")
        if context.has_partition_key or cache.depends_on(name, "cohorts"):
            return cache.scan_table(name, context.asset_partition_keys)
        cohorts = dict(cache.scan_table("cohorts").collect().iter_rows())
        cohort = pl.col("seed").replace_strict(cohorts, return_dtype=pl.String)
        return cache.scan_table(name, cohorts).with_columns(cohort=cohort)

    def _publish(self, name: str, output: Output, value: pl.DataFrame | pl.LazyFrame | str) -> Path:
        """A lazy table or a text is not copied to the cache, which gets an empty table instead.

        A lazy table is evaluated only if its file is out of date.
        """
        cache, ledger = self.table_cache, self.table_cache.study.output_directory.ledger
        table = value if isinstance(value, pl.DataFrame) else pl.DataFrame()
        is_skipped = isinstance(value, pl.LazyFrame) and cache.is_published(name)
        path = cache.write_result_table(name, table)
        if is_skipped:
            return path
        if table.schema == FILES_SCHEMA:
            for file_name, content in table.iter_rows():
                with ledger.write(path / file_name) as temp_path:
                    temp_path.write_bytes(content)
            return path
        with ledger.write(path) as temp_path:
            if isinstance(value, str):
                temp_path.write_text(value, encoding="utf-8")
            elif isinstance(value, pl.LazyFrame):
                with temp_path.open("wb") as file:
                    value.sink_parquet(file)
            elif path.suffix == ".parquet":
                shutil.copyfile(cache.get_path(name), temp_path)
            elif output.has_interim_column:
                write_csv(value.with_columns(interim=bool(self._describe_interim(name))), temp_path)
            else:
                write_csv(value, temp_path)
        return path

    def _describe_interim(self, name: str) -> str | None:
        cache = self.table_cache
        return cache.describe_interim() if cache.depends_on(name, "cohorts") else None
