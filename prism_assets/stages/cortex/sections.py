"""The cortex analysis in the report. Patients are counted there, and never named."""

from pathlib import Path
from typing import Any

import polars as pl

from prism_assets.pipeline.stage import ReportSection
from prism_assets.plotting.formatting import format_count, format_flag, format_verdict
from prism_assets.stages.cortex.contrasts import join_replication
from prism_assets.stages.cortex.findings import describe_deficits
from prism_assets.stages.cortex.summary import CHECKS
from prism_assets.stats.clusters import ALPHA
from prism_assets.stats.regions import MIN_LESIONED
from prism_resources.config.study import Study
from prism_resources.patients.ids import has_simulated_data
from prism_resources.patients.schemes import DEFINITIONS, find_scheme
from prism_resources.resources.study import StudyContext

PAPER_COLUMNS = ("same_sign", "intervals_overlap", "strict")


def build_region_table(
    cortex_contrasts: pl.DataFrame, cortex_replication: pl.DataFrame, settings: Study
) -> dict[str, Any]:
    rows = join_replication(cortex_contrasts, cortex_replication).filter(pl.col("p") <= ALPHA)
    direction = pl.when(pl.col("d_r") > 0).then(pl.format("{} > {}", "a", "b"))
    regions = rows.sort("confirmatory", pl.col("d_r").abs(), descending=True).select(
        direction.otherwise(pl.format("{} > {}", "b", "a")).alias("Contrast"),
        pl.col("roi").alias("Region"),
        pl.col("d_r").abs().alias("Difference in r"),
        "p",
        format_flag("confirmatory").alias("Confirmatory"),
        *(format_verdict(column).alias(title) for column, (title, _) in CHECKS.items()),
        *(format_flag(c).alias(c.replace("_", " ").capitalize()) for c in PAPER_COLUMNS),
    )
    return {
        "regions": regions,
        "checks": CHECKS.values(),
        "has_layers": settings.has_layers,  # or else the first screen has the contrasts
        "is_simulated": has_simulated_data(cortex_contrasts),
    }


def describe_methods(
    patient_account: pl.DataFrame,
    patients: pl.DataFrame,
    cortex_contrasts: pl.DataFrame,
    study: StudyContext,
) -> str:
    settings, excluded_count = study.settings, len(patient_account) - len(patients)
    atlas = "the given atlas" if study.patients.atlas else "the JHU-189 atlas (MRIcron's edition)"
    label = "The patients are SIMULATED. " if has_simulated_data(cortex_contrasts) else ""
    score, definition = "each measure", describe_deficits(study.patients)
    if scheme := find_scheme(patients):
        score = "each error's proportion"
        definition = f"Under the {scheme.name} scheme, {DEFINITIONS[scheme.name]}."
    return (
        f"{label}Of {format_count(len(patient_account), 'patient')}, {excluded_count:,} were "
        "excluded for lack of complete scores or of a non-empty lesion. In "
        f"{format_count(cortex_contrasts['roi'].n_unique(), 'region')} of {atlas}, "
        f"{score} was correlated with lesion load (Spearman), and pairs of correlations were "
        f"subtracted. {definition} Intervals are from {settings.bootstraps:,} bootstraps of "
        f"patients. p is the larger of those from {settings.permutations:,} permutations and as "
        "many sign flips of a studentized statistic, corrected by the maximum "
        "over regions and the family of contrasts, for regions lesioned in at least "
        f"{MIN_LESIONED} patients. Replication used a random half split."
    )


SECTION = ReportSection(
    "cortex", "Cortex", Path(__file__).parent / "templates/cortex.html", build_region_table
)
