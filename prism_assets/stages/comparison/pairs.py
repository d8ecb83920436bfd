"""What each pair of studies has in common: items, layers and doses."""

from collections.abc import Sequence
from functools import cache
from itertools import combinations

import numpy as np
import polars as pl

from prism_assets.stages.comparison.studies import ComparedStudy
from prism_resources.errors import PrismError

PAIR_KEY = ["study_a", "study_b"]
DOSE_COLUMNS = ["NoiseStd", "Percent"]
PAIR_SCHEMA = pl.Schema(
    dict.fromkeys(PAIR_KEY, pl.String)
    | dict.fromkeys(["items_a", "items_b", "identical_items"], pl.Int64)
    | dict.fromkeys(["doses_a", "doses_b", "common_doses", "depth_a", "depth_b"], pl.Int64)
)

type Pair = tuple[ComparedStudy, ComparedStudy]


def build_pair_tables(studies: Sequence[ComparedStudy]) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a row per pair, and each pair's seed summaries as `label_summaries` gives them."""
    pairs = list(combinations(studies, 2))
    items_by_pair = list(map(select_common_items, pairs))  # raises before any seed is scored
    count_responses = cache(lambda study, items: study.count_responses(items))
    rows, tables = [], []
    for pair, (first_items, second_items) in zip(pairs, items_by_pair, strict=True):
        first, second = pair
        summaries = count_responses(first, first_items), count_responses(second, second_items)
        doses = [set(table.select(DOSE_COLUMNS).unique().rows()) for table in summaries]
        is_same_kind = len({first.lesion_kind, second.lesion_kind} - {None}) < 2
        common_doses = doses[0] & doses[1] if is_same_kind else set()
        depths = infer_layer_counts(pair)
        item_counts: list[int | None] = [None] * 3
        if first_items and second_items:
            item_counts = [len(first_items), len(second_items), len(first_items & second_items)]
        rows.append(
            (first.name, second.name, *item_counts, *map(len, doses), len(common_doses), *depths)
        )
        layers = set(first.layers) | set(second.layers)
        if (depths[0], first.width) == (depths[1], second.width):
            layers = set(first.layers) & set(second.layers)
        if not layers:
            raise PrismError(f"{first.name} and {second.name} have no lesioned layer in common.")
        for study, table, depth, own_doses in zip(pair, summaries, depths, doses, strict=True):
            table = table.filter(pl.col("Layer").is_in(layers))
            names = first.name, second.name, study.name
            tables.append(
                label_summaries(table, names, depth, study.width, common_doses or own_doses)
            )
    return pl.DataFrame(rows, PAIR_SCHEMA, orient="row"), pl.concat(tables)


def label_summaries(
    summaries: pl.DataFrame,
    names: tuple[str, str, str],
    layer_count: int,
    width: int,
    compared_doses: set[tuple[float, float]],
) -> pl.DataFrame:
    """Add the `names` of the pair and the study, `depth` from 0 to 1, and `is_compared_dose`."""
    doses = pl.DataFrame(list(compared_doses), DOSE_COLUMNS, orient="row")
    flags = doses.with_columns(is_compared_dose=True)
    return summaries.join(flags, DOSE_COLUMNS, "left", maintain_order="left").select(
        *(pl.lit(name).alias(key) for key, name in zip([*PAIR_KEY, "study"], names, strict=True)),
        *summaries.columns,
        pl.col("is_compared_dose").fill_null(False),
        depth=(pl.col("Layer") + (width - 1) / 2) / max(layer_count - 1, 1),
    )


def select_common_items(pair: Pair) -> list[frozenset[str] | None]:
    """Return each study's items for the targets that both analyse, or None if one is imported.

    A target has the items that are in both studies, if there are any, and otherwise each one's own.
    """
    first, second = (study.targets for study in pair)
    if first is None or second is None:
        return [None, None]
    identical = first.keys() & second.keys()
    targets = (set(first.values()) & set(second.values())) - {first[item] for item in identical}
    if not identical and not targets:
        raise PrismError(
            f"{pair[0].name} and {pair[1].name} have no item in common: no target was kept at both "
            "baselines and is analysed in both. See tables/baseline.csv in each."
        )
    return [
        frozenset(item for item, target in items.items() if item in identical or target in targets)
        for items in (first, second)
    ]


def infer_layer_counts(pair: Pair) -> tuple[int, int]:
    """Return the depth of both models. That of imported summaries is not recorded.

    They are taken to reach the model's last layer, unless their layers look like a sample of the
    other study's model: they start late, or end within one step of its last layer.
    """
    first_count, second_count = (study.layer_count or study.layers[-1] + 1 for study in pair)
    depth = max(first_count, second_count)
    steps = [max(int(np.gcd.reduce(np.diff(study.layers))), 1) for study in pair]
    is_same_model = any(
        study.layer_count is None and (study.layers[0] > step or 0 < depth - count < step)
        for study, step, count in zip(pair, steps, (first_count, second_count), strict=True)
    )
    if is_same_model:
        return pair[0].layer_count or depth, pair[1].layer_count or depth
    return first_count, second_count
