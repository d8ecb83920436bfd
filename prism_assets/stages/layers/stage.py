"""The declaration of the layers stage."""

from prism_assets.pipeline.stage import Findings, Stage, collect_assets
from prism_assets.stages.layers import assets, cohorts
from prism_assets.stages.layers.figures import assets as figure_assets
from prism_assets.stages.layers.findings import describe_clusters
from prism_assets.stages.layers.sections import (
    SECTIONS,
    describe_methods,
    describe_tokenization_methods,
)
from prism_assets.stages.layers.summary import summarize_layers

STAGE = Stage(
    "layers",
    collect_assets(cohorts, assets, figure_assets),
    is_enabled=lambda settings: settings.has_layers,
    data_kinds=["layers"],
    summarize=summarize_layers,
    findings=[Findings("Layers", describe_clusters, is_in_page=False)],
    sections=SECTIONS,
    methods=[describe_methods, describe_tokenization_methods],
)
