"""The declaration of the cortex stage."""

import dagster as dg

from prism_assets.pipeline.stage import Findings, Stage, collect_assets
from prism_assets.stages.cortex import assets
from prism_assets.stages.cortex.findings import describe_cortex
from prism_assets.stages.cortex.masks import describe_mask_methods, describe_masks
from prism_assets.stages.cortex.sections import SECTION, describe_methods
from prism_assets.stages.cortex.summary import summarize_cortex

STAGE = Stage(
    "cortex",
    collect_assets(assets),
    is_enabled=lambda settings: settings.patients is not None,
    data_kinds=["patients"],
    jobs=[
        dg.define_asset_job(
            "read_patients",
            dg.AssetSelection.groups("patients"),
            description="The patients' files, checked and matched.",
        )
    ],
    summarize=summarize_cortex,
    findings=[Findings("Cortex", describe_cortex), Findings("Masks", describe_masks)],
    sections=[SECTION],
    methods=[describe_methods, describe_mask_methods],
)
