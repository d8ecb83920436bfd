"""The declaration of the BLUM stage."""

from pathlib import Path

from prism_assets.pipeline.stage import Findings, ReportSection, Stage, collect_assets
from prism_assets.stages.blum import assets
from prism_assets.stages.blum.findings import describe_blum, describe_twins

TEMPLATE = Path(__file__).parent / "templates/blum.html"

STAGE = Stage(
    "blum",
    collect_assets(assets),
    is_enabled=lambda settings: (
        settings.has_layers and settings.patients is not None and not settings.patients.measures
    ),
    findings=[Findings("BLUM", describe_blum), Findings("Twins", describe_twins)],
    sections=[ReportSection("blum", "BLUM and twins", TEMPLATE, lambda blum_test: {})],
)
