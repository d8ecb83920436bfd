"""Stage 3 on the report's first screen: a clause, and a row of the grid."""

import polars as pl

from prism_assets.pipeline.summary import GridCell, GridCheck, Row, Summary
from prism_assets.plotting.formatting import format_count, format_points
from prism_assets.stages.confirmation.effects import EQUAL_ACCURACY
from prism_assets.stages.confirmation.windows import WINDOW_KEY


def summarize_confirmation(confirmation: pl.DataFrame) -> Summary:
    verdicts = confirmation.unique(WINDOW_KEY)["confirmed"].drop_nulls()
    if verdicts.is_empty():
        return Summary(conclusion=["stage 3 could test no cluster"])

    def evaluate(cluster: Row) -> GridCell:
        rows = confirmation.filter(**{name: cluster[name] for name in WINDOW_KEY})
        if rows.is_empty() or rows["confirmed"][0] is None:
            return GridCell(None, "".join(rows["outcome"][:1]))
        weakest = min(rows.filter(comparison=EQUAL_ACCURACY)["effect"])
        return GridCell(rows["confirmed"][0], f"{format_points(weakest)} remain")

    tested = format_count(len(verdicts), "cluster")
    clause = f"control lesions at equal accuracy confirmed {verdicts.sum()} of {tested}"
    explanation = "On new seeds, at equal accuracy (stage 3)."
    return Summary(
        conclusion=[clause], checks=[GridCheck("Beats control layers", explanation, evaluate)]
    )
