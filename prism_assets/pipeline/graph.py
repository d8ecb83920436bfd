"""A study's stages as Dagster assets, each versioned by its code and the settings it declares."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from inspect import getdoc, signature
from typing import Any

import dagster as dg

from prism_assets.pipeline.checks import CheckedTable, build_check_specs, evaluate_checks
from prism_assets.pipeline.code_version import compute_code_version
from prism_assets.pipeline.failures import call_redacted, convert_to_failure
from prism_assets.pipeline.partitions import GPU_POOL
from prism_assets.pipeline.sources import build_source_specs
from prism_assets.pipeline.stage import (
    Output,
    Stage,
    StageAsset,
    call_with_injection,
    get_table_parameters,
)
from prism_resources.config.study import Study
from prism_resources.files import compute_digest
from prism_resources.resources.study import StudyContext
from prism_resources.resources.table_cache import TableCache
from prism_resources.storage.output_directory import ResultSpec

ON_REQUEST_TAG = "prism/on_request"
PRIVATE_GROUP = "patients"  # the errors of its assets can name patients


def collect_results(
    stages: Sequence[Stage], settings: Study | None = None
) -> dict[str, ResultSpec]:
    """Return the published results by asset name: those of one study, or else of any study."""
    return {
        name: ResultSpec(output.path, output.file_names, stage.data_kinds)
        for stage in stages
        for asset in (stage.list_assets(settings) if settings else stage.assets)
        for name, output in asset.outputs.items()
        if output.path
    }


class AssetGraph:
    """The Dagster assets, source specs and table cache of the stages that `study` enables."""

    def __init__(self, stages: Sequence[Stage], study: StudyContext) -> None:
        self.study = study
        declared = [(s, asset) for s in stages for asset in s.list_assets(study.settings)]
        self._producers = {name: asset for _, asset in declared for name in asset.outputs}
        self._stages = {name: stage for stage, asset in declared for name in asset.outputs}
        self._list_ancestors = cache(self._find_ancestors)
        sources = [build_source_specs(asset.inputs, study.settings) for _, asset in declared]
        self.sources = [spec for specs in sources for spec in specs]
        self.assets = [
            self._build_asset(stage, asset, specs)
            for (stage, asset), specs in zip(declared, sources, strict=True)
        ]
        specs = (spec for asset in self.assets for spec in asset.specs)
        # In topological order, since an asset has more ancestors than any of its parents.
        self.specs = sorted(specs, key=lambda s: len(self._list_ancestors(s.key.to_user_string())))
        optional_deps = {
            name: self._list_upstream(asset)
            for name, asset in self._producers.items()
            if asset.has_optional_deps
        }
        self.table_cache = TableCache(
            study, [*self.sources, *self.specs], collect_results(stages), optional_deps
        )

    @property
    def analysis_names(self) -> list[str]:
        return [name for name, stage in self._stages.items() if stage.is_in_analysis]

    @property
    def seed_independent_names(self) -> list[str]:
        """The assets that can be materialized before any seed has run."""
        partitioned = {name for name, asset in self._producers.items() if asset.partitions}
        return [n for n in self._producers if not partitioned & {n, *self._list_ancestors(n)}]

    @property
    def outputs(self) -> dict[str, Output]:
        return {name: asset.outputs[name] for name, asset in self._producers.items()}

    def _list_upstream(self, asset: StageAsset) -> list[str]:
        parameters = get_table_parameters(asset.compute)
        for name, parameter in parameters.items():
            if name not in self._producers and parameter.default is not None:
                raise dg.DagsterInvalidDefinitionError(
                    f"{asset.compute.__name__} needs the asset {name}, which this study lacks. "
                    "Set is_enabled on its stage, or give the parameter a default of None."
                )
        return [
            name for name in dict.fromkeys([*parameters, *asset.deps]) if name in self._producers
        ]

    def _find_ancestors(self, name: str) -> frozenset[str]:
        parents = self._list_upstream(self._producers[name])
        return frozenset(parents).union(*map(self._list_ancestors, parents))

    def _list_readable_keys(self, name: str) -> frozenset[str]:
        """Return the study keys that key this asset's cache: its own and its ancestors'."""
        assets = map(self._producers.__getitem__, {name, *self._list_ancestors(name)})
        return frozenset(key for asset in assets for key in (*asset.settings, *asset.inputs))

    def _list_edges(self, asset: StageAsset) -> list[str]:
        """Return the dependencies that Dagster draws and waits for.

        Figures and the report read most tables, so they omit an edge that another one implies,
        unless it is from seeds' tables. The report also omits the stages on request.
        """
        upstream = self._list_upstream(asset)
        if asset.has_optional_deps:
            upstream = [name for name in upstream if not self._stages[name].is_on_request]
        elif not asset.is_slow:
            return upstream
        implied = frozenset().union(*map(self._list_ancestors, upstream))
        return [n for n in upstream if n not in implied or self._producers[n].partitions]

    def _build_asset(
        self, stage: Stage, asset: StageAsset, sources: list[dg.AssetSpec]
    ) -> dg.AssetsDefinition:
        name, parameters = next(iter(asset.outputs)), get_table_parameters(asset.compute)
        upstream = self._list_edges(asset)
        implied_parameters = (parameters.keys() & self._producers.keys()) - set(upstream)
        uses_model = "model" in signature(asset.compute).parameters
        partitions = asset.partitions and asset.partitions(self.study.settings)
        version = compute_digest(
            compute_code_version(asset.compute.__module__),
            {key: self.study.get_setting_version(key) for key in (*asset.settings, *asset.inputs)},
            asset.extra_version(self.study),
        )
        priority = -2 if asset.has_optional_deps else -1 if asset.is_slow else 0

        @dg.multi_asset(
            name=asset.compute.__name__,
            description=getdoc(asset.compute),
            group_name=asset.group or stage.name,
            outs={
                key: dg.AssetOut(
                    description=output.description or getdoc(asset.compute),
                    code_version=version,
                    tags={ON_REQUEST_TAG: ""} if stage.is_on_request else None,
                    kinds={"pytorch"} if uses_model else None,
                )
                for key, output in asset.outputs.items()
            },
            ins={
                key: dg.AssetIn(dagster_type=_get_input_type(parameters[key].annotation))
                for key in upstream
                if key in parameters
            },
            deps=[*(key for key in upstream if key not in parameters), *sources],
            partitions_def=partitions,
            check_specs=build_check_specs(asset.checks, name, partitions),
            required_resource_keys={"study", "table_cache", *["model"] * uses_model},
            pool=GPU_POOL if uses_model else None,
            op_tags={"dagster/priority": str(priority)},
        )
        def materialize(context: dg.AssetExecutionContext, **tables: Any) -> Iterator[Any]:
            with convert_to_failure(context.run, self.study.file):
                for key in implied_parameters:
                    tables[key] = context.resources.table_cache.scan_table(key).collect()
                yield from _run_asset(asset, self._list_readable_keys(name), context, tables)

        return materialize


def _get_input_type(annotation: object) -> Any:
    return annotation if isinstance(annotation, type) else Any


def _run_asset(
    asset: StageAsset,
    readable_keys: frozenset[str],
    context: dg.AssetExecutionContext,
    tables: dict[str, Any],
) -> Iterator[dg.Output | dg.AssetCheckResult]:
    resources, name = context.resources, next(iter(asset.outputs))
    study, table_cache = resources.study.restrict(readable_keys), resources.table_cache
    result = table_cache.read_if_current(name) if asset.is_slow else None
    if result is None:
        compute = partial(
            call_with_injection,
            asset.compute,
            context=context,
            settings=study.settings,
            study=study,
            table_cache=table_cache,
            model=getattr(resources, "model", None),
            **tables,
        )
        is_private = asset.group == PRIVATE_GROUP
        result = call_redacted(compute, study.output_directory, name) if is_private else compute()
    if len(asset.outputs) > 1:
        yield from (dg.Output(table, key) for key, table in zip(asset.outputs, result, strict=True))
        return
    checked = result if isinstance(result, CheckedTable) else CheckedTable(result, result)
    seed = context.partition_key if asset.partitions else None
    yield from evaluate_checks(asset.checks, name, checked, study, table_cache, seed)
