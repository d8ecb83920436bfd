"""Each error's share against accuracy, for the model and for people with aphasia."""

import polars as pl

from prism_assets.pipeline.figures import figure_asset
from prism_assets.pipeline.stage import Output, stage_asset
from prism_assets.plotting.rendering import Figures, format_title
from prism_assets.stages.severity import tables
from prism_assets.stages.severity.references import list_references
from prism_resources.resources.table_cache import TableCache


@stage_asset(
    {
        "severity_continuum": Output(
            "tables/severity_continuum.csv",
            description="Each condition's accuracy and error shares, pooled over seeds.",
            has_interim_column=True,
        ),
        "severity_comparison": Output(
            "tables/severity_comparison.csv",
            description="The errors that the model makes too often or too seldom for its accuracy.",
            has_interim_column=True,
            key_figures={"largest difference": pl.col("difference").abs().max()},
        ),
    }
)
def severity_tables(
    seed_summaries: pl.DataFrame, patient_profiles: pl.DataFrame | None = None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The model against the study's patients, or against published groups, at equal accuracy."""
    references = list_references(patient_profiles)
    return (
        tables.build_continuum_table(seed_summaries, references[0]),
        tables.build_comparison_table(seed_summaries, references),
    )


@figure_asset("severity", ["continuum", "twins"])
def severity_figures(
    severity_continuum: pl.DataFrame,
    table_cache: TableCache,
    patient_profiles: pl.DataFrame | None = None,
    twins: pl.DataFrame | None = None,
) -> Figures:
    """Each error against accuracy, and some patients' profiles beside their twins'."""
    from prism_assets.stages.severity.figures import draw_continuum, draw_twin_profiles

    title, references = format_title(table_cache), list_references(patient_profiles)
    figures = {"continuum": lambda: draw_continuum(severity_continuum, references, title)}
    if twins is not None:
        figures["twins"] = lambda: draw_twin_profiles(twins, title)
    return figures
