"""One seed's trials, scored and aggregated for the layer analysis."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from prism_assets.plotting.formatting import format_truncated_list
from prism_resources.naming.attempt import extract_completion
from prism_resources.naming.categories import CATEGORIES, ERRORS
from prism_resources.naming.echoes import mark_prompt_echoes
from prism_resources.naming.meaning import has_known_meaning
from prism_resources.naming.overrides import read_overrides
from prism_resources.naming.score_table import IS_OVERRIDDEN, score_table
from prism_resources.naming.text import normalize_spelling
from prism_resources.resources.study import StudyContext
from prism_resources.storage.response_store import CELL_SCHEMA

SHARE_CORRECT = pl.col("Correct").cast(float).sum() / pl.col("Total").cast(float).sum()
CATEGORY_GROUPS = {"Correct": ("Correct",), **ERRORS}
ITEM_SHARE_GROUPS = {name: (name,) for name in CATEGORIES} | ERRORS
SUMMARY_KEY: dict[str, Any] = {
    "seed": "seed",
    "Layer": "layer",
    "NoiseStd": "sigma",
    "Percent": (pl.col("rho") * 100).round_sig_figs(12),
}


def select_items(responses: pl.DataFrame, study: StudyContext) -> pl.DataFrame:
    """Return the `responses` to the items that `include_items` and `exclude_items` leave."""
    return responses.filter(pl.col("item").is_in([trial.item for trial in study.select_trials()]))


def score_responses(responses: pl.DataFrame, study: StudyContext) -> pl.DataFrame:
    trials, manifest = study.baseline.kept_trials, study.baseline.manifest
    texts = manifest.system_prompt, manifest.prompt, manifest.answer_prefix
    prompt = "\n".join(filter(None, texts))
    names = {trial.item: (trial.target, trial.alternatives) for trial in trials}
    prompts = {trial.item: f"{prompt}\n{trial.sentence or ''}" for trial in trials}
    overrides = read_overrides(study.settings.overrides)
    table, raw_responses = responses, responses["response"]
    if study.baseline.trials[0].sentence:
        completions = {
            text: extract_completion(text) for text in raw_responses.drop_nulls().unique()
        }
        table = table.with_columns(raw_responses.replace(completions))
    scores = score_table(table, "item", names, overrides)
    return mark_prompt_echoes(scores, prompts).with_columns(raw_responses)


def count_categories(scores: pl.DataFrame) -> pl.DataFrame:
    """Return the paper's seed summary: category counts and trial totals, one row per cell."""
    return scores.group_by(**SUMMARY_KEY, maintain_order=True).agg(
        *((pl.col("category") == name).sum().alias(name) for name in CATEGORIES),
        Phonemic=pl.col("category").is_in(ERRORS["Phonemic"]).sum(),
        Total=pl.col("finite").sum(),
        NonFinite=pl.col("finite").not_().sum(),
        Overridden=IS_OVERRIDDEN.sum(),
    )


def add_empty_cells(counts: pl.DataFrame, seed: int, study: StudyContext) -> pl.DataFrame:
    """Add a row of zeros for each of the seed's cells whose sampled items are all left out."""
    trial_counts, (trials,) = study.count_selected_trials(seed), study.get_design(seed)
    rows = [cell for cell in trials.cells if not trial_counts[cell.sigma, cell.rho]]
    empty_cells = pl.DataFrame(rows, CELL_SCHEMA, orient="row").select(**SUMMARY_KEY)
    return pl.concat([counts, empty_cells], how="diagonal").fill_null(0).sort(*SUMMARY_KEY)


def compute_item_shares(scores: pl.DataFrame) -> pl.DataFrame:
    """Return each item's shares by seed and layer, with the number of `trials` that were run."""
    return scores.group_by("seed", "layer", "item", "target", maintain_order=True).agg(
        *(
            pl.col("category").is_in(categories).mean().alias(group)
            for group, categories in ITEM_SHARE_GROUPS.items()
        ),
        trials=pl.len(),
    )


def compute_chance_profile(
    scores: pl.DataFrame, shares: pl.DataFrame, target_count: int
) -> pl.DataFrame:
    """Average the chance `shares` like the observed profile: within cells, then over doses."""
    group_shares = shares.select(
        pl.sum_horizontal(categories, ignore_nulls=False).alias(group)
        for group, categories in CATEGORY_GROUPS.items()
    )
    return (
        scores.select("seed", "layer", "sigma", "rho")
        .hstack(group_shares)
        .group_by("seed", "layer", "sigma", "rho", maintain_order=True)
        .mean()
        .group_by("seed", "layer", maintain_order=True)
        .agg(pl.col(CATEGORY_GROUPS).mean())
        .with_columns(targets=target_count)
    )


def describe_unknown_targets(targets: Iterable[str]) -> list[str]:
    unknown_targets = sorted(
        {target for target in targets if not has_known_meaning(normalize_spelling(target))}
    )
    if not unknown_targets:
        return []
    return [
        f"The scorer knows no meaning for {format_truncated_list('target', unknown_targets)}, "
        "so no error there is Semantic or Mixed. Check the spelling, or use overrides."
    ]
