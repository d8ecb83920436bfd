"""A whole stage in one module."""

import polars as pl

from prism_assets.pipeline.stage import Findings, Output, ReportSection, Stage, stage_asset
from prism_resources.config.study import Study


@stage_asset(Output("tables/layer_accuracy.csv"), settings=["bootstraps"])
def layer_accuracy(seed_summaries: pl.DataFrame, settings: Study) -> pl.DataFrame:
    """The share of correct responses in each layer."""
    accuracy = pl.col("Correct").sum() / pl.col("Total").sum()
    table = seed_summaries.group_by("Layer").agg(accuracy=accuracy).sort("Layer")
    return table.with_columns(bootstraps=settings.bootstraps)


def describe_accuracy(layer_accuracy: pl.DataFrame) -> list[str]:
    return [f"Accuracy was measured in {len(layer_accuracy)} layers."]


STAGE = Stage(
    "accuracy",
    [layer_accuracy],
    is_enabled=lambda settings: settings.has_layers,
    findings=[Findings("Accuracy", describe_accuracy)],
    sections=[
        ReportSection(
            "accuracy",
            "Accuracy by layer",
            "{{ table(rows) }}",
            lambda layer_accuracy: {"rows": layer_accuracy},
        )
    ],
)
