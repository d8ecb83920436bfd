"""The responses that the explorer shows: all of them, or a random sample of a large study's."""

import numpy as np
import polars as pl

from prism_assets.pipeline.stage import Output, stage_asset
from prism_assets.stages.sweep.tables import CATEGORY_GROUPS
from prism_resources.naming.categories import KINDS
from prism_resources.naming.name_tokens import Utterance
from prism_resources.naming.token_pieces import split_into_tokens

MAX_TRIALS = 150_000  # keeps the explorer's data near 2 MB
KIND = pl.col("category").replace(
    {name: kind for kind, names in CATEGORY_GROUPS.items() for name in names if name != kind}
)
TRIAL_COLUMNS = ["cohort", "layer", "sigma", "rho", "target", "category", "reason", "response"]


@stage_asset(
    Output(key_figures={"trials": pl.col("trials").sum()}),
    is_enabled=lambda settings: settings.has_sweep,
    is_slow=True,
    group="results",
)
def explorer_responses(scores: pl.LazyFrame, seed_summaries: pl.DataFrame) -> pl.DataFrame:
    """The responses in the report's explorer, each split into its tokens."""
    counts = (
        sample_trials(scores, seed_summaries, MAX_TRIALS)
        .group_by(*TRIAL_COLUMNS, "tokens", maintain_order=True)
        .len("trials")
    )
    utterances = counts.group_by("tokens", "response", maintain_order=True).agg(pl.sum("trials"))
    utterances = utterances.sort("trials", descending=True, maintain_order=True).drop("trials")
    splits = split_into_tokens([Utterance(*row) for row in utterances.iter_rows()])
    schema = pl.Schema({"pieces": pl.List(pl.String), "unsplit_index": pl.Int8()})
    utterances = utterances.hstack(pl.DataFrame(splits, schema, orient="row"))
    return counts.join(utterances, ["tokens", "response"], maintain_order="left").drop("tokens")


def sample_trials(scores: pl.LazyFrame, summaries: pl.DataFrame, limit: int) -> pl.DataFrame:
    """Return about `limit` scored trials at most.

    Each layer and kind of response gets an equal quota, so that rare errors are kept whole.
    """
    strata = (
        summaries.group_by(layer=pl.col("Layer").cast(pl.Int32))
        .agg(pl.col(KINDS).cast(pl.Int64).sum())
        .unpivot(index="layer", variable_name="kind", value_name="size")
    )
    sizes = np.sort(strata["size"].to_numpy())
    totals = sizes.cumsum() + sizes * np.arange(len(sizes))[::-1]  # if each size were the quota
    quota = np.interp(limit, [0, *totals], [0, *sizes])
    uniform = pl.col("index").hash(seed=0) / 2.0**64
    return (
        scores.with_row_index()
        .with_columns(kind=KIND)
        .join(strata.lazy(), ["layer", "kind"], maintain_order="left")
        .filter(uniform * pl.col("size") <= quota)
        .select(*TRIAL_COLUMNS, "tokens")
        .collect(engine="streaming")
    )
