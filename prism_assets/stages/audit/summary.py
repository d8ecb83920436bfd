"""The audit on the report's first screen: a clause, and a row of the grid."""

import polars as pl

from prism_assets.pipeline.summary import GridCell, GridCheck, Row, Summary
from prism_assets.plotting.formatting import format_count, format_points
from prism_assets.stages.audit.effects import CORRECTED
from prism_assets.stages.layers.clusters import CLUSTER_KEY
from prism_resources.patients.ids import SIMULATED_PREFIX


def summarize_audit(audit_agreement: pl.DataFrame, audit_effects: pl.DataFrame) -> Summary | None:
    agreements = audit_agreement.filter(pl.col("other_rater").is_null())["agreement"].drop_nulls()
    if agreements.is_empty():
        return None
    effects = audit_effects.filter("confirmatory", cohort="discovery", rule="calibrated")

    def evaluate(cluster: Row) -> GridCell:
        (row,) = effects.filter(**{name: cluster[name] for name in CLUSTER_KEY}).to_dicts()
        if row["outcome"] != CORRECTED:
            return GridCell(None, row["outcome"])
        return GridCell(row["ci_low"] > 0, f"{format_points(row['corrected_effect'])} remain")

    agreement = f"{agreements.to_numpy().mean():.0%} agreement"
    clause = f"the scorer audit found {agreement} with raters"
    if len(bounds := effects.filter(outcome=CORRECTED)["ci_low"]):
        tested = format_count(len(bounds), "cluster")
        clause = f"the scorer audit ({agreement}) upheld {(bounds > 0).sum()} of {tested}"
    check = GridCheck(
        "Survives the audit", "It remains after correction by raters' codes.", evaluate
    )
    is_simulated = (
        audit_agreement["rater"].str.to_lowercase().str.starts_with(SIMULATED_PREFIX).any()
    )
    notices = ["The audit has SIMULATED ratings."] * is_simulated
    return Summary(notices, conclusion=[clause], checks=[check])
