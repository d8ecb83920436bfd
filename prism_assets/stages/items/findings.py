"""The item analysis as text: its findings, its report section and its methods paragraph."""

from importlib.metadata import version
from typing import Any

import polars as pl

from prism_assets.plotting.formatting import (
    format_count,
    format_truncated_list,
    join_truncated,
    join_with_and,
)
from prism_assets.stages.items.tables import ALONE, PREDICTOR_LABELS, TOGETHER
from prism_assets.stats.clusters import ALPHA
from prism_assets.stats.item_effects import MIN_RESIDUAL_DF
from prism_resources.naming.categories import KINDS

MAX_LISTED_EFFECTS = 5
LABEL = pl.col("predictor").replace(PREDICTOR_LABELS)


def describe_items(items: pl.DataFrame, item_effects: pl.DataFrame) -> list[str]:
    lines = [_describe_token_counts(items), *_describe_effects(item_effects)]
    if len(unsampled := items.filter(trials=0)["target"]):
        lines.append(
            f"No cell has sampled {format_truncated_list('target', unsampled)}. Raise "
            "items_per_cell or seeds."
        )
    return lines


def build_item_tables(items: pl.DataFrame, item_effects: pl.DataFrame) -> dict[str, Any]:
    points = (pl.col("estimate", "ci_low", "ci_high") * 100).round_sig_figs(2)
    mark = pl.when(pl.col("p_holm") <= ALPHA).then(pl.lit(" *")).otherwise(pl.lit(""))
    slopes = (
        item_effects.with_columns(points.cast(pl.String).str.strip_suffix(".0"))
        .with_columns(slope=pl.format("{} ({} to {}){}", "estimate", "ci_low", "ci_high", mark))
        .pivot("model", index=["predictor", "category"], values="slope")
        .with_columns(LABEL)
        .rename(str.capitalize)
    )
    shares = items.select(
        pl.col("target").alias("Target"),
        *(pl.col(name).alias(label.capitalize()) for name, label in PREDICTOR_LABELS.items()),
        pl.col(KINDS) * 100,
    )
    return {"slopes": slopes.drop_nulls("Alone"), "shares": shares.sort("Correct", "Target")}


def describe_item_methods(item_effects: pl.DataFrame) -> str:
    predictors = item_effects.select(LABEL).to_series().unique(maintain_order=True)
    return (
        "Each category's share, averaged over seeds, layers and doses, was regressed across "
        f"targets on {join_with_and(predictors)}, alone and together. Each interval was the wider "
        "of the classical one and that from HC3 errors with Satterthwaite degrees of freedom, and "
        "p was corrected by Holm's method. "
        f"Frequencies were Zipf values from wordfreq {version('wordfreq')} (Speer), whose sources "
        "include the freely available SUBTLEX lists of Brysbaert and colleagues."
    )


def _describe_token_counts(items: pl.DataFrame) -> str:
    token_count = pl.col("token_count")
    multi, unknown = (
        items.filter(rows)["target"] for rows in (token_count > 1, token_count.is_null())
    )
    if len(unknown) == len(items):
        return "Token counts: not run. The saved responses do not determine them."
    text = f"Names of several tokens: {len(multi)} of {format_count(len(items), 'item')}"
    text += f" ({join_truncated(multi)})." if len(multi) else "."
    return text + f" Token counts are undetermined for {join_truncated(unknown)}." * bool(
        len(unknown)
    )


def _describe_effects(effects: pl.DataFrame) -> list[str]:
    tested = effects.filter(model=ALONE).drop_nulls("p")
    if tested.is_empty():
        return [
            f"Item effects: not run. They need at least {MIN_RESIDUAL_DF + 2} targets that differ "
            "in their properties and errors."
        ]
    joint = effects.filter(model=TOGETHER).select("predictor", "category", joint_p="p")
    significant_effects = (
        tested.filter(pl.col("p_holm") <= ALPHA)
        .join(joint, ["predictor", "category"], how="left")
        .sort("p", "category")
        .with_columns(LABEL)
    )
    predictors = join_with_and(tested.select(LABEL).to_series().unique(maintain_order=True))
    heading = (
        f"Item effects of {predictors}, over {format_count(max(tested['targets']), 'target')}: "
        f"{len(significant_effects) or 'none'} of {len(tested)} passed Holm's correction."
    )
    lines = [
        heading,
        *map(_describe_effect, significant_effects.head(MAX_LISTED_EFFECTS).iter_rows(named=True)),
    ]
    if len(significant_effects) > MAX_LISTED_EFFECTS:
        lines.append(
            f"  The other {len(significant_effects) - MAX_LISTED_EFFECTS} are in item_effects.csv."
        )
    return lines


def _describe_effect(row: dict[str, Any]) -> str:
    estimate, low, high = (f"{100 * row[name]:+.3g}" for name in ("estimate", "ci_low", "ci_high"))
    text = (
        f"  {row['category']}: {estimate} points per unit of {row['predictor']} (95% interval "
        f"{low} to {high}, corrected p = {row['p_holm']:.2g})."
    )
    if row["joint_p"] is not None:
        text += f" With the other predictors, the uncorrected p is {row['joint_p']:.2g}."
    return text
