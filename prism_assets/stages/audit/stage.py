"""The declaration of the audit stage."""

from pathlib import Path

import dagster as dg

from prism_assets.pipeline.stage import Findings, ReportSection, Stage, collect_assets
from prism_assets.stages.audit import assets
from prism_assets.stages.audit.findings import (
    build_section_tables,
    describe_audit,
    describe_methods,
)
from prism_assets.stages.audit.summary import summarize_audit

TEMPLATE = Path(__file__).parent / "templates/audit.html"

STAGE = Stage(
    "audit",
    collect_assets(assets),
    is_enabled=lambda settings: settings.has_sweep,
    data_kinds=["layers"],
    is_in_analysis=False,
    is_on_request=True,
    jobs=[
        dg.define_asset_job(
            "export_audit",
            dg.AssetSelection.assets("audit_sheet"),
            description="A blinded sample of responses for raters.",
        ),
        dg.define_asset_job(
            "judge_audit",
            dg.AssetSelection.assets("audit_ratings").downstream()
            | dg.AssetSelection.assets("findings", "report"),
            description="Agreement and corrected effects, from the imported ratings.",
        ),
    ],
    summarize=summarize_audit,
    findings=[Findings("Scorer audit", describe_audit)],
    sections=[ReportSection("audit", "Scorer audit", TEMPLATE, build_section_tables)],
    methods=[describe_methods],
)
