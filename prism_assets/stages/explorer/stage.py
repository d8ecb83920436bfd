"""The declaration of the explorer stage."""

from prism_assets.pipeline.stage import Stage, collect_assets
from prism_assets.stages.explorer import assets
from prism_assets.stages.explorer.section import SECTION

STAGE = Stage(
    "explorer",
    collect_assets(assets),
    is_enabled=lambda settings: settings.has_layers,
    data_kinds=["layers"],
    sections=[SECTION],
)
