"""The declaration of the severity stage."""

from pathlib import Path

from prism_assets.pipeline.stage import Findings, ReportSection, Stage, collect_assets
from prism_assets.stages.severity import assets
from prism_assets.stages.severity.findings import (
    build_severity_variables,
    describe_severity,
    describe_severity_methods,
)

TEMPLATE = Path(__file__).parent / "templates/severity.html"

STAGE = Stage(
    "severity",
    collect_assets(assets),
    is_enabled=lambda settings: settings.has_layers,
    findings=[Findings("Severity", describe_severity)],
    sections=[ReportSection("severity", "Severity continuum", TEMPLATE, build_severity_variables)],
    methods=[describe_severity_methods],
)
