"""What a stage declares: its assets, their settings and outputs, its jobs and its report text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import Parameter, signature
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import dagster as dg
import polars as pl

from prism_assets.pipeline.checks import Checks
from prism_assets.pipeline.metadata import Plot, Spans, build_metadata
from prism_assets.pipeline.summary import Summary
from prism_resources.config.study import Study
from prism_resources.resources.study import StudyContext
from prism_resources.resources.table_cache import TableCache

# Parameters with these names receive the object of that name. Any other is an upstream table.
INJECTED_PARAMETERS = ("context", "settings", "study", "table_cache", "model")
LINK_COLUMN = "_link"


@dataclass(frozen=True)
class Output:
    """One table of an asset: where it is published, and what the UI shows of it."""

    path: str | None = None  # relative to the output directory; None keeps it in the cache only
    file_names: Sequence[str] = ()  # if `path` is a directory, its files whose names are fixed
    description: str | None = None  # default: the asset function's docstring
    has_interim_column: bool = False
    key_figures: Mapping[str, pl.Expr] = field(default_factory=dict)
    plot: Plot | Spans | None = None
    url: str | None = None  # where `prism ui` serves it

    def build_metadata(self, table: pl.DataFrame) -> dict[str, Any]:
        link = {"open": dg.MetadataValue.url(self.url)} if self.url else {}
        return link | build_metadata(table, self.key_figures, self.plot)


@dataclass(frozen=True)
class StageAsset:
    """An asset function with its declarations. See `stage_asset`."""

    compute: Callable[..., Any]
    outputs: Mapping[str, Output]
    settings: Sequence[str] = ()
    inputs: Mapping[str, str] = field(default_factory=dict)
    deps: Sequence[str] = ()
    checks: Checks = field(default_factory=Checks)
    group: str | None = None
    partitions: Callable[[Study], dg.PartitionsDefinition] | None = None
    is_enabled: Callable[[Study], bool] = lambda _: True
    is_slow: bool = False
    has_optional_deps: bool = False
    extra_version: Callable[[StudyContext], object] = lambda _: None


def stage_asset(
    output: Output | Mapping[str, Output] | None = None, **options: Any
) -> Callable[[Callable[..., Any]], StageAsset]:
    """Declare a function as an asset. Its name is the asset key.

    Its parameters are upstream tables, except INJECTED_PARAMETERS. One with a default of None is
    left out in a study that lacks that asset. It returns a table, a tuple of tables if `output`
    maps several names, or a `CheckedTable`.

    Args:
        output: Where the table is published and how it is previewed.
        settings: The study keys that it reads, such as "permutations" or "patients.regions". They
            key its cache. Reading a key that neither it nor an upstream asset declares raises.
        inputs: Those study keys that name files, each with a description for the lineage graph.
        deps: Upstream assets that are not parameters. Those that the study lacks are ignored.
        checks: Evaluated before the table is stored.
        group: The Dagster group. Default: the stage's name.
        partitions: Returns the partitions for a study.
        is_enabled: Whether a study that has the stage has this asset.
        is_slow: Run it after the other assets, and only if its cached table is out of date.
        has_optional_deps: It reads whichever of `deps` are current, and so runs last.
        extra_version: Returns a JSON value that also keys its cache.
    """

    def declare(compute: Callable[..., Any]) -> StageAsset:
        outputs = output if isinstance(output, Mapping) else {compute.__name__: output or Output()}
        return StageAsset(compute, outputs, **options)

    return declare


def collect_assets(*modules: ModuleType) -> list[StageAsset]:
    values = (value for module in modules for value in vars(module).values())
    return [value for value in values if isinstance(value, StageAsset)]


@dataclass(frozen=True)
class Findings:
    """Sentences for findings.txt and the report. An indented one is a sub-item."""

    heading: str
    describe: Callable[..., list[str] | None]  # None omits the heading too
    is_in_page: bool = True  # False if the stage's section has the same content


@dataclass(frozen=True)
class ReportSection:
    """A section of report.html: a Jinja template, and a function that returns its variables.

    The template can call `figure(path, caption)`, `sentences(lines)` and
    `table(rows, empty_text, file_name)`. A row's first cell links to the URL in its LINK_COLUMN.
    """

    anchor: str
    title: str
    template: Path | str  # its file, or its text
    build_variables: Callable[..., dict[str, Any] | None]  # None omits the section


@dataclass(frozen=True)
class Stage:
    """One step of the analysis.

    `summarize` and the functions in `findings`, `sections` and `methods` take parameters as asset
    functions do, and are skipped while one of their tables is missing or out of date.
    """

    name: str
    assets: Sequence[StageAsset]
    is_enabled: Callable[[Study], bool] = lambda _: True
    # The kinds of input data that its results come from, which decide where they are archived.
    data_kinds: Sequence[Literal["layers", "patients"]] = ("layers", "patients")
    is_in_analysis: bool = True  # whether the job `analyze` runs it
    is_on_request: bool = False  # only its own jobs run it, and the report does not wait for it
    jobs: Sequence[Any] = ()  # from `dagster.define_asset_job`
    summarize: Callable[..., Summary | None] | None = None
    findings: Sequence[Findings] = ()
    sections: Sequence[ReportSection] = ()
    methods: Sequence[Callable[..., str]] = ()  # each returns a paragraph

    def list_assets(self, settings: Study) -> list[StageAsset]:
        return [a for a in self.assets if self.is_enabled(settings) and a.is_enabled(settings)]


def get_table_parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    parameters = signature(function).parameters
    return {name: p for name, p in parameters.items() if name not in INJECTED_PARAMETERS}


def call_with_injection(function: Callable[..., Any], **values: Any) -> Any:
    """Call `function` with those of `values` that it has parameters for."""
    return function(
        **{name: values[name] for name in signature(function).parameters & values.keys()}
    )


def call_with_tables(function: Callable[..., Any], study: StudyContext, cache: TableCache) -> Any:
    """Call `function` with the tables that it names, or return None if one is not current."""
    parameters = get_table_parameters(function)
    tables = {name: cache.read_if_current(name) for name in parameters}
    if any(tables[name] is None and p.default is not None for name, p in parameters.items()):
        return None
    return call_with_injection(
        function, settings=study.settings, study=study, table_cache=cache, **tables
    )
