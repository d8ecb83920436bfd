"""The audit: a blinded sample for raters, their codes, and the effects that those imply."""

import polars as pl

from prism_assets.pipeline.checks import Checks
from prism_assets.pipeline.stage import Output, stage_asset
from prism_assets.stages.audit import agreement, checks, effects, ratings, sampling
from prism_resources.naming.rating_sheet import format_instructions, format_sheet
from prism_resources.resources.study import StudyContext
from prism_resources.resources.table_cache import TableCache
from prism_resources.storage.audit_store import CODE_SCHEMA, KEY_SCHEMA, AuditStore, Frame


def open_store(study: StudyContext) -> AuditStore:
    return AuditStore(study.output_directory, study.manifest)


def read_study_frame(scores: pl.LazyFrame, study: StudyContext) -> Frame:
    """With item sampling, the frame has every analysed item, whether or not a cell was dealt it."""
    update = {
        "items": sorted(trial.item for trial in study.select_trials()),
        "item_fraction": study.items_per_cell / len(study.manifest.items),
    }
    return sampling.read_frame(scores).model_copy(update=update)


@stage_asset(Output(key_figures={"rows": pl.col("rows").sum()}))
def audit_sheet(scores: pl.LazyFrame, clusters: pl.DataFrame, study: StudyContext) -> pl.DataFrame:
    """A blinded, stratified sample for raters to code, of the size last exported, or else 400."""
    store = open_store(study)
    size, frame = store.read_sample_size(), read_study_frame(scores, study)
    sample = sampling.draw_sample(scores, clusters, size, study.manifest.fingerprint, frame)
    store.save_sample(sample)
    key, trials = pl.DataFrame(sample.key, KEY_SCHEMA), study.baseline.kept_trials
    if sentences := {trial.item: trial.sentence for trial in trials if trial.sentence}:
        key = key.with_columns(sentence=pl.col("item").replace_strict(sentences))
    alternatives = {trial.target: trial.alternatives for trial in trials}
    prompt = None if sentences else study.manifest.prompt
    sheet = store.write_rater_file(f"sheet-{sample.name}.csv", format_sheet(key))
    guide = store.write_rater_file("instructions.txt", format_instructions(prompt, alternatives))
    return pl.DataFrame({"sheet": str(sheet), "instructions": str(guide), "rows": len(key)})


@stage_asset(
    Output(
        "tables/audit_ratings.csv",
        key_figures={
            "raters": pl.col("rater").drop_nulls().n_unique(),
            "ratings": pl.col("code").count(),
        },
    ),
    deps=["seed_summaries"],
    checks=Checks(warning=[checks.sheets_complete]),
)
def audit_ratings(scores: pl.LazyFrame, study: StudyContext) -> pl.DataFrame:
    """Every code that `prism audit import` has stored, beside the scorer's present category."""
    store = open_store(study)
    return ratings.build_rating_table(store.read_keys(), store.read_codes(), scores)


@stage_asset(
    Output("tables/audit_agreement.csv", key_figures={"lowest kappa": pl.col("kappa").min()}),
    checks=Checks(warning=[checks.scorer_agrees, checks.raters_agree, checks.raters_independent]),
)
def audit_agreement(audit_ratings: pl.DataFrame) -> pl.DataFrame:
    """Each rater's agreement with the scorer and with each other rater."""
    return agreement.build_agreement_table(audit_ratings)


@stage_asset(
    Output(
        "tables/audit_effects.csv",
        has_interim_column=True,
        key_figures={"clusters corrected": pl.col("corrected_effect").count()},
    ),
    checks=Checks(warning=[checks.clusters_corrected, checks.effects_survive_correction]),
)
def audit_effects(
    audit_ratings: pl.DataFrame,
    clusters: pl.DataFrame,
    seed_summaries: pl.DataFrame,
    scores: pl.LazyFrame,
    study: StudyContext,
) -> pl.DataFrame:
    """Each cluster's effect as the raters would have scored it, with a 95% interval."""
    samples = open_store(study).list_samples()
    frames = {s.name: s.frame for s in samples if s.name in audit_ratings["sample"]}
    frame = read_study_frame(scores, study)
    return effects.build_effect_table(clusters, seed_summaries, audit_ratings, frames, frame)


def is_audit_outdated(table_cache: TableCache) -> bool:
    """Whether the study is analysed, and the audit's results do not follow from its ratings."""
    if not (table_cache.study.find_baseline() and table_cache.is_current("clusters")):
        return False
    codes = open_store(table_cache.study).read_codes()
    if (cached := table_cache.read_if_current("audit_ratings")) is None:
        return not codes.is_empty()
    is_complete = all(map(table_cache.is_published, ["audit_agreement", "audit_effects"]))
    return not (is_complete and cached.select(CODE_SCHEMA.names()).drop_nulls().equals(codes))
