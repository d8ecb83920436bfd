"""Stage 3's findings as text."""

from typing import Any

import polars as pl

from prism_assets.plotting.formatting import format_cluster_label, format_count
from prism_assets.stages.confirmation import effects
from prism_assets.stages.confirmation.windows import NO_CONTROL, WINDOW_KEY
from prism_assets.stages.layers.controls import is_word_completion

OUTCOME_DESCRIPTIONS = {
    effects.CONFIRMED: "confirmed. It beats every control at equal accuracy.",
    effects.EQUAL_DOSE_ONLY: (
        "not confirmed. It beats its controls at equal dose, but was not shown to at equal "
        "accuracy, so the severity of the lesions may explain the difference."
    ),
    effects.NOT_CONFIRMED: "not confirmed. It was not shown to beat every control.",
    effects.UNMATCHED: "not tested, as too few lesions matched it to a control in accuracy.",
    effects.TOO_FEW_SEEDS: "not tested, as too few seeds were scored for any result to pass.",
    NO_CONTROL: "not tested, as it spans over half of the layers and leaves no room for a control.",
}


def describe_confirmation(
    confirmation: pl.DataFrame, clusters: pl.DataFrame | None = None
) -> list[str]:
    if confirmation.is_empty():
        return ["Stage 3: not run. No cluster replicated."]
    lines = []
    for rows in confirmation.partition_by(WINDOW_KEY):
        cluster = rows.row(0, named=True)
        description = OUTCOME_DESCRIPTIONS[cluster["outcome"]]
        lines.append(f"Stage 3, {format_cluster_title(cluster)}: {description}")
        if cluster["confirmed"] and not rows["passes"].all():
            lines[-1] += " At equal dose it was not shown to."
        if cluster["confirmed"] and clusters is not None and _is_completion(cluster, clusters):
            lines[-1] += " Stage 3 does not control for tokenization, which explains this cluster."
        lines += map(_describe_effect, rows.drop_nulls("effect").iter_rows(named=True))
    return lines


def format_cluster_title(cluster: dict[str, Any]) -> str:
    suffix = " (a window that the user named)" * (cluster["source"] == "named")
    return format_cluster_label(*(cluster[name] for name in WINDOW_KEY)) + suffix


def _is_completion(cluster: dict[str, Any], clusters: pl.DataFrame) -> bool:
    key = {name: cluster[name] for name in WINDOW_KEY}
    return any(map(is_word_completion, clusters.filter(cohort="discovery", **key).to_dicts()))


def _describe_effect(row: dict[str, Any]) -> str:
    effect, low, high = (f"{100 * row[name]:+z.1f}" for name in ("effect", "ci_low", "ci_high"))
    return (
        f"  At {row['comparison']}, against layers {row['control']}: {effect} points "
        f"(95% interval {low} to {high}, p = {row['p']:.2g}, {format_count(row['seeds'], 'seed')})"
    )
