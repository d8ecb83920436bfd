"""Scoring of a table of responses, once per distinct pair of item and response."""

import gc
import os
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import lru_cache, partial
from multiprocessing import get_context

import polars as pl

from prism_resources.naming.battery import split_alternatives
from prism_resources.naming.overrides import Overrides, get_override_key
from prism_resources.naming.scorer import Score, score

SCORE_SCHEMA = pl.Schema(dict.fromkeys(Score._fields, pl.String) | {"word": pl.Boolean})
OVERRIDE_PREFIX = "override of "
IS_OVERRIDDEN = pl.col("reason").str.starts_with(OVERRIDE_PREFIX)
BATCH_SIZE = 25_000
MIN_BATCHES_PER_PROCESS = 4  # with fewer, process startup costs more than it saves
MAX_PROCESSES = 4

NamesByItem = Mapping[str, tuple[str, tuple[str, ...]]]  # each item's target and alternatives

_score_with_cache = lru_cache(2**18)(score)  # shared by the seeds that one process scores


def score_table(
    table: pl.DataFrame,
    item_column: str,
    names: NamesByItem,
    overrides: Overrides,
    *,
    parallel: bool = False,
) -> pl.DataFrame:
    """Return `table` with the columns of `SCORE_SCHEMA`, which score its `response` column.

    `item_column` holds keys of `names`. A null response marks non-finite logits, and gets a null
    category.
    """
    distinct_pairs = table.select(item_column, "response").drop_nulls().unique().sort("response")
    batches = list(distinct_pairs.iter_slices(BATCH_SIZE))
    score_batch = partial(_score_batch, names, overrides)
    process_count = min(len(batches) // MIN_BATCHES_PER_PROCESS, os.cpu_count() or 1, MAX_PROCESSES)
    if parallel and process_count > 1:
        # Scoring creates no reference cycles, so garbage collection would only rescan its caches.
        with ProcessPoolExecutor(process_count, get_context("spawn"), gc.disable) as pool:
            batch_scores = list(pool.map(score_batch, batches))
    else:
        batch_scores = list(map(score_batch, batches))
    scores = distinct_pairs.hstack(pl.concat([SCORE_SCHEMA.to_frame(), *batch_scores]))
    joined = table.join(scores, on=[item_column, "response"], how="left", maintain_order="left")
    return joined.with_columns(pl.col("reason").fill_null("non-finite logits"))


def score_transcripts(table: pl.DataFrame, overrides: Overrides) -> pl.DataFrame:
    """Return `table`, which has target, alternatives and response, with `SCORE_SCHEMA`."""
    table = table.with_columns(item=pl.concat_str("target", "alternatives", separator="\0"))
    items = table.select("item", "target", "alternatives").unique()
    names = {item: (target, split_alternatives(text)) for item, target, text in items.iter_rows()}
    return score_table(table, "item", names, overrides, parallel=True)


def _score_batch(names: NamesByItem, overrides: Overrides, pairs: pl.DataFrame) -> pl.DataFrame:
    scores = []
    for item, response in pairs.iter_rows():
        target, alternatives = names[item]
        result = _score_with_cache(target, response, alternatives)
        scores.append(
            _apply_overrides(result, target, response, overrides) if overrides else result
        )
    return pl.DataFrame(list(zip(*scores, strict=True)), SCORE_SCHEMA, orient="col")


def _apply_overrides(result: Score, target: str, response: str, overrides: Overrides) -> Score:
    """Return `result` with the override, if any, for `response` or else for its attempt."""
    for text in (response, result.attempt):
        if text is not None and (category := overrides.get(get_override_key(target, text))):
            return result._replace(category=category, reason=OVERRIDE_PREFIX + result.category)
    return result
