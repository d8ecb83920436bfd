"""The declaration of stage 3."""

import dagster as dg

from prism_assets.pipeline.stage import Findings, ReportSection, Stage, collect_assets
from prism_assets.stages.confirmation import assets
from prism_assets.stages.confirmation.findings import describe_confirmation
from prism_assets.stages.confirmation.summary import summarize_confirmation

PLAN = dg.AssetSelection.assets("confirmation_plan")
COUNTS = dg.AssetSelection.assets("confirmation_counts")
TEMPLATE = """{{ figure("confirmation/windows", "Each cluster's layers lesioned together on new \
seeds, beside control windows of the same width.") }}"""

STAGE = Stage(
    "confirmation",
    collect_assets(assets),
    is_enabled=lambda settings: settings.has_sweep,
    data_kinds=["layers"],
    is_in_analysis=False,
    is_on_request=True,
    jobs=[
        dg.define_asset_job("plan_confirmation", PLAN, description="Stage 3's windows and doses."),
        dg.define_asset_job(
            "confirm", PLAN | COUNTS, description="One seed of stage 3. The verdict follows."
        ),
        dg.define_asset_job(
            "judge_confirmation",
            COUNTS.downstream(include_self=False) | dg.AssetSelection.assets("findings", "report"),
            description="Stage 3's verdict, and the report with it.",
        ),
    ],
    summarize=summarize_confirmation,
    findings=[Findings("Stage 3", describe_confirmation)],
    sections=[ReportSection("confirmation", "Stage 3", TEMPLATE, lambda confirmation: {})],
)
