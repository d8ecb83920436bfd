"""The last stage: the other stages' findings as text, and their sections as one page."""

from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

import dagster as dg
import polars as pl

from prism_assets.pipeline.checks import CheckedTable, CheckResult, Checks
from prism_assets.pipeline.code_version import compute_code_version
from prism_assets.pipeline.figures import list_figure_assets
from prism_assets.pipeline.markdown import format_findings
from prism_assets.pipeline.metadata import REPORT_URL
from prism_assets.pipeline.stage import (
    Findings,
    Output,
    Stage,
    get_table_parameters,
    stage_asset,
)
from prism_assets.plotting.formatting import format_count, join_with_and
from prism_assets.report import FINDINGS_FILE, REPORT_FILE
from prism_assets.report.contrasts import CONTRAST_SECTION, contrast_figures
from prism_assets.report.coverage import describe_coverage, summarize_design
from prism_assets.report.page import collect_findings, render_page
from prism_assets.report.summary import collect_summary, format_summary
from prism_assets.report.terms import TERMS_SECTION
from prism_resources.resources.study import StudyContext
from prism_resources.resources.table_cache import TableCache

LIBRARIES = ("numpy", "scipy", "polars", "dagster")


def describe_software() -> str:
    libraries = join_with_and(f"{name} {version(name)}" for name in LIBRARIES)
    return (
        f"The analysis used PRISM {version('prism-lesion-mapping')}, an independent implementation "
        f"of the method of Guan et al. (2026, arXiv:2608.12717), with {libraries}."
    )


def all_seeds_included(cohorts: pl.DataFrame, study: StudyContext) -> CheckResult:
    """The report is final: it has every planned seed."""
    return CheckResult(
        len(cohorts) == len(study.cohorts),
        f"The report has {len(cohorts):,} of {format_count(len(study.cohorts), 'planned seed')}.",
        "It is interim. Run the others with `prism run`, the job run_study or the schedule.",
    )


def build_report_stage(other_stages: Sequence[Stage]) -> Stage:
    """Both of its assets use whichever tables are current, so stage 3 can be added later."""
    stages = [
        Stage("opening", [], summarize=summarize_design, sections=[TERMS_SECTION]),
        *other_stages,
        Stage("contrasts", [contrast_figures], sections=[CONTRAST_SECTION]),
        Stage(
            "closing",
            [],
            findings=[Findings("What was run", describe_coverage)],
            methods=[describe_software],
        ),
    ]
    text_functions: list[Callable[..., Any]] = [s.summarize for s in stages if s.summarize]
    text_functions += [entry.describe for stage in stages for entry in stage.findings]
    page_functions: list[Callable[..., Any]] = [
        section.build_variables for stage in stages for section in stage.sections
    ]
    page_functions += [function for stage in stages for function in stage.methods]

    @stage_asset(Output(FINDINGS_FILE), **_build_options(text_functions))
    def findings(
        context: dg.AssetExecutionContext, study: StudyContext, table_cache: TableCache
    ) -> str:
        """The summary, which the terminal shows too, and then each stage's findings."""
        entries = collect_findings(stages, study, table_cache)
        blocks = [("Summary", format_summary(collect_summary(stages, study, table_cache)))]
        blocks += [(entry.heading, lines) for entry, lines in entries.items()]
        context.add_asset_metadata({"findings": dg.MetadataValue.md(format_findings(blocks))})
        return "\n\n".join("\n".join(lines) for _, lines in blocks) + "\n"

    @stage_asset(
        Output(REPORT_FILE, url=REPORT_URL),
        checks=Checks(warning=[all_seeds_included] * any(s.name == "sweep" for s in stages)),
        **_build_options(page_functions, ["findings", *list_figure_assets(stages)]),
    )
    def report(study: StudyContext, table_cache: TableCache) -> CheckedTable:
        """The findings, figures, tables and methods as one page that needs no network."""
        cohorts = table_cache.read_if_current("cohorts")
        page = render_page(stages, study, table_cache)
        return CheckedTable(page, evidence=pl.DataFrame() if cohorts is None else cohorts)

    return Stage("results", [contrast_figures, findings, report])


def _build_options(
    functions: Sequence[Callable[..., Any]], other_deps: Sequence[str] = ()
) -> dict[str, Any]:
    """Return the options of an asset that calls these functions, and so depends on their code."""
    return {
        "deps": [*other_deps, *(name for f in functions for name in get_table_parameters(f))],
        "has_optional_deps": True,
        "extra_version": lambda _: [compute_code_version(f.__module__) for f in functions],
    }
