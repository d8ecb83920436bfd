"""The methods paragraphs on the lesions and the scorer."""

from collections.abc import Iterable

import polars as pl

from prism_assets.pipeline.code_version import compute_code_version
from prism_assets.plotting.formatting import format_count, join_with_and
from prism_resources.config.study import Study
from prism_resources.model.lesion_kinds import get_lesion_kind
from prism_resources.naming.scorer import score
from prism_resources.resources.study import StudyContext
from prism_resources.resources.table_cache import TableCache

PROMPT_PHRASES = {
    "system_prompt": "the system prompt “{}”",
    "prompt": "the prompt “{}”",
    "answer_prefix": "each answer started as “{}”",
    "image_size": "pictures scaled down to {} pixels",
}


def describe_lesions(cohorts: pl.DataFrame, study: StudyContext, table_cache: TableCache) -> str:
    settings, manifest, trials = study.settings, study.manifest, study.baseline.trials
    files = table_cache.scan_table("responses", cohorts["seed"])
    software = join_with_and(files.select(pl.col("software").unique().sort()).collect()["software"])
    task = "named pictures" if trials[0].picture else "completed sentences"
    conditions = [
        phrase.format(value)
        for key, phrase in PROMPT_PHRASES.items()
        if (value := getattr(manifest, key))
    ]
    prompt = f", with {join_with_and(conditions)}" if conditions else ""
    extent = "one layer" if settings.width == 1 else f"{settings.width} neighbouring layers"
    change = get_lesion_kind(settings.lesion).methods_phrase.format(
        kind=settings.lesion,
        extent=extent,
        matrices=join_with_and(settings.matrices),
        sigma=_join(settings.sigmas),
        rho=_join(settings.rho),
    )
    text = (
        f"The model was {settings.source_name} (revision {manifest.revision}, "
        f"{manifest.layer_count} layers), run on {manifest.device} in {manifest.dtype} "
        f"({software}). The sweep's fingerprint is {manifest.fingerprint}. "
        f"It {task}{prompt}. Of {format_count(len(trials), 'item')} shown to the intact model, "
        f"{len(trials) - len(manifest.items)} were excluded as not correct, leaving "
        f"{len(manifest.items)}. Decoding was {manifest.procedure['decoding']}. "
        f"In each lesion, {change}."
    )
    targets = sorted(trial.target for trial in study.select_trials())
    if omitted := sorted({trial.target for trial in study.baseline.kept_trials} - set(targets)):
        text += f" The analysis used {len(targets)} of those items: "
        is_shorter = len(omitted) <= len(targets)
        text += f"all but {join_with_and(omitted)}." if is_shorter else f"{join_with_and(targets)}."
    if settings.shares > 1:
        text += f" Each seed got a Latin-square share of 1/{settings.shares} of the doses."
    if study.samples_items:
        text += (
            f" Each lesion was tested on {study.items_per_cell} of the {len(manifest.items)} "
            "items. These were dealt to a seed's doses at random and about evenly, and were the "
            "same in every layer. Analyses by item were weighted by the trials run."
        )
    return text


def describe_scoring(seed_summaries: pl.DataFrame, settings: Study) -> str:
    totals = seed_summaries.select("Total", "NonFinite", "Overridden").cast(pl.Int64).sum()
    scored_count, non_finite_count, override_count = totals.row(0)
    text = (
        f"Responses were scored automatically (scorer {compute_code_version(score.__module__)}) by "
        "rules modelled on the Philadelphia Naming Test's. The scorer has not been validated "
        "against clinicians. Formal and Nonword errors were merged as Phonemic. "
        "An attempt that repeated a content word of the prompt, and was unrelated in meaning to "
        "the target, counted as no response. "
        f"{format_count(scored_count, 'trial')} were scored, and {non_finite_count:,} were "
        "excluded for non-finite logits."
    )
    if settings.overrides:
        text += f" Overrides decided {format_count(override_count, 'trial')}."
    return text


def _join(doses: Iterable[float]) -> str:
    return join_with_and(f"{dose:g}" for dose in doses)
