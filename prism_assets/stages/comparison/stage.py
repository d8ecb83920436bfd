"""The declaration of the comparison stage."""

from pathlib import Path

from prism_assets.pipeline.stage import Findings, ReportSection, Stage, collect_assets
from prism_assets.stages.comparison import assets, figure_assets, findings
from prism_assets.stages.comparison.summary import summarize_comparison

TEMPLATE = Path(__file__).parent / "templates/comparison.html"

STAGE = Stage(
    "comparison",
    collect_assets(assets, figure_assets),
    is_enabled=lambda settings: bool(settings.compare),
    data_kinds=["layers"],
    summarize=summarize_comparison,
    findings=[
        Findings("Studies", findings.describe_studies),
        Findings("Differences", findings.describe_differences),
    ],
    sections=[
        ReportSection("comparison", "Comparison", TEMPLATE, findings.build_section_variables)
    ],
    methods=[findings.describe_methods],
)
