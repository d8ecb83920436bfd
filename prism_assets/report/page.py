"""The report as one HTML page that needs no network."""

import base64
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from prism_assets.pipeline.figures import list_figure_assets
from prism_assets.pipeline.stage import (
    LINK_COLUMN,
    Findings,
    ReportSection,
    Stage,
    call_with_tables,
)
from prism_assets.plotting.rendering import format_file_stem
from prism_assets.report.grid import build_grid
from prism_assets.report.summary import collect_summary
from prism_resources.resources.study import StudyContext
from prism_resources.resources.table_cache import TableCache
from prism_resources.result_csv import escape_formulas

TEMPLATES = Path(__file__).parent / "templates"
MAX_TABLE_ROWS = 60
MEDIA_TYPES = {".svg": "image/svg+xml", ".pdf": "application/pdf"}


class Chapter(NamedTuple):
    anchor: str
    title: str
    findings: list[list[str]]
    html: str


def collect_findings(
    stages: Sequence[Stage], study: StudyContext, table_cache: TableCache
) -> dict[Findings, list[str]]:
    """Return the sentences of each entry whose tables are current."""
    entries = (entry for stage in stages for entry in stage.findings)
    sentences = {entry: call_with_tables(entry.describe, study, table_cache) for entry in entries}
    return {entry: lines for entry, lines in sentences.items() if lines is not None}


def render_page(stages: Sequence[Stage], study: StudyContext, table_cache: TableCache) -> str:
    environment = _create_environment(_read_figures(stages, table_cache))

    def render_section(section: ReportSection) -> str | None:
        variables = call_with_tables(section.build_variables, study, table_cache)
        source = section.template
        text = source.read_text(encoding="utf-8") if isinstance(source, Path) else source
        return None if variables is None else environment.from_string(text).render(variables)

    def render_chapters(stage: Stage) -> Iterator[Chapter]:
        """The stage's findings lead its first section, or else form a chapter of their own."""
        entries = collect_findings([stage], study, table_cache)
        entries = {entry: lines for entry, lines in entries.items() if entry.is_in_page}
        findings = list(entries.values())
        for section in stage.sections:
            if (html := render_section(section)) is not None:
                yield Chapter(section.anchor, section.title, findings, html)
                findings = []
        if findings:
            title = next(iter(entries)).heading
            yield Chapter(format_file_stem(title).lower(), title, findings, "")

    summary = collect_summary(stages, study, table_cache)
    methods = (call_with_tables(f, study, table_cache) for stage in stages for f in stage.methods)
    return environment.get_template("page.html").render(
        title=study.settings.source_name,
        summary=summary,
        grid=build_grid(summary),
        chapters=[chapter for stage in stages for chapter in render_chapters(stage)],
        methods=list(filter(None, methods)),
    )


def _create_environment(figures: dict[str, bytes]) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["format_cell"] = _format_cell
    environment.globals |= {
        "encode_figure": lambda path: _encode_url(MEDIA_TYPES[Path(path).suffix], figures[path]),
        "encode_table": _encode_table,
        "figures": figures,
        "max_rows": MAX_TABLE_ROWS,
        "LINK_COLUMN": LINK_COLUMN,
    }
    macros = environment.get_template("macros.html").module
    names = ("download", "figure", "sentences", "table")
    environment.globals |= {name: getattr(macros, name) for name in names}
    return environment


def _read_figures(stages: Sequence[Stage], table_cache: TableCache) -> dict[str, bytes]:
    """Return the content of each current figure file, by its path under figures/."""
    return {
        f"{asset.directory}/{file_name}": content
        for name, asset in list_figure_assets(stages).items()
        if (files := table_cache.read_if_current(name)) is not None
        for file_name, content in files.iter_rows()
    }


def _encode_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _encode_table(rows: pl.DataFrame) -> str:
    """The byte order mark tells a spreadsheet that the file is UTF-8."""
    return _encode_url("text/csv", escape_formulas(rows).write_csv().encode("utf-8-sig"))


def _format_cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:z,.1f}" if abs(value) >= 1 else f"{value:z.2g}"
    return "–" if value is None else str(value)
