"""What a study covers, and what it lacks, in a few lines of plain text."""

import polars as pl

from prism_assets.pipeline.summary import Summary
from prism_assets.plotting.formatting import format_count, format_layers, format_truncated_list
from prism_assets.stages.layers.gaps import describe_gaps
from prism_assets.stages.sweep.tables import describe_unknown_targets
from prism_resources.config.study import Study
from prism_resources.config.study_file import QUICK_START, read_study
from prism_resources.resources.study import StudyContext

DEMONSTRATION_NOTICE = (
    "This is a demonstration, not a study to cite: its design was chosen to show a known cluster."
)


def summarize_design(seed_summaries: pl.DataFrame, study: StudyContext) -> Summary:
    """Say what was lesioned, and how many trials were run."""
    settings, layers = study.settings, seed_summaries["Layer"].unique().sort()
    scope = f"layer{'s' * (len(layers) > 1)} {format_layers(layers)}"
    if not settings.has_sweep:
        grid = _describe_grid(seed_summaries, settings)
        return Summary(
            design=[f"Seed summaries from {settings.source_name}, of lesions in {scope}: {grid}."]
        )
    if len(layers) < study.manifest.layer_count - settings.width + 1:
        scope += f", of {study.manifest.layer_count}"
    task = "completed sentences" if study.baseline.trials[0].sentence else "named pictures"
    lesion = (
        f"{settings.source_name} {task} with {format_count(settings.width, 'layer')} lesioned at a "
        f"time ({scope}), by {settings.lesion_spec.description}."
    )
    notices = [DEMONSTRATION_NOTICE] * is_demonstration(settings)
    notices += describe_unknown_targets(trial.target for trial in study.select_trials())
    return Summary(notices, [lesion, _describe_trials(seed_summaries, study)])


def is_demonstration(settings: Study) -> bool:
    """Whether the study is the quick start, with any number of seeds."""
    quick_start = read_study(QUICK_START)
    keys = {"model", "battery", *quick_start.model_fields_set} - {"seeds"}
    return settings.has_sweep and all(getattr(settings, k) == getattr(quick_start, k) for k in keys)


def describe_coverage(seed_summaries: pl.DataFrame, study: StudyContext) -> list[str]:
    lines = [
        "Seed summaries hold no responses, so the item analyses, the chance control and the "
        "tokenization control are not run."
    ]
    if study.settings.has_sweep:
        lines = _describe_sweep(seed_summaries, study)
    return lines + describe_gaps(seed_summaries)


def _describe_grid(summaries: pl.DataFrame, settings: Study) -> str:
    seeds, layers = (
        format_count(summaries[name].n_unique(), name.lower()) for name in ("Seed", "Layer")
    )
    dose_count = summaries.n_unique(["NoiseStd", "Percent"])
    doses = format_count(dose_count, "dose")
    if settings.has_sweep and settings.shares > 1:
        doses = f"{dose_count // settings.shares:,} of {doses}"
    return f"{seeds} × {layers} × {doses}"


def _describe_trials(summaries: pl.DataFrame, study: StudyContext) -> str:
    grid = _describe_grid(summaries, study.settings)
    trial_count = sum(_sum_columns(summaries, "Total", "NonFinite"))
    if not study.samples_items:
        items = format_count(len(study.select_trials()), "item")
        return f"{grid} × {items} = {format_count(trial_count, 'trial')}."
    run_count = len(summaries) * study.items_per_cell
    return (
        f"{grid} × {study.items_per_cell} of {len(study.manifest.items)} items = "
        f"{format_count(run_count, 'trial')}."
    ) + f" The analysed items have {trial_count:,} of them." * (trial_count < run_count)


def _sum_columns(summaries: pl.DataFrame, *names: str) -> tuple[int, ...]:
    return summaries.select(names).cast(pl.Int64).sum().row(0)


def _describe_sweep(summaries: pl.DataFrame, study: StudyContext) -> list[str]:
    baseline, manifest = study.baseline, study.manifest
    correct_count, scored_count, non_finite_count, override_count = _sum_columns(
        summaries, "Correct", "Total", "NonFinite", "Overridden"
    )
    lines = [
        f"{study.settings.source_name} ({manifest.device}, {manifest.dtype}), sweep "
        f"{manifest.fingerprint}.",
        f"The intact model named {len(manifest.items)} of the "
        f"{format_count(len(baseline.trials), 'item')} shown.",
    ]
    if scored_count:
        lines[-1] += f" Lesioned, it was correct in {correct_count / scored_count:.0%}."
    if non_finite_count:
        unscored = format_count(non_finite_count, "trial")
        lines.append(f"{unscored} had non-finite logits, and went unscored.")
    if study.settings.overrides:
        lines.append(f"Overrides decided {format_count(override_count, 'trial')}.")
    return lines + _describe_item_selection(study)


def _describe_item_selection(study: StudyContext) -> list[str]:
    kept_targets = {trial.target for trial in study.baseline.kept_trials}
    omitted = kept_targets - {trial.target for trial in study.select_trials()}
    descriptions = {
        "The study file leaves out": omitted,
        "Listed in include_items, but not kept at baseline and so not analysed:": (
            study.listed_targets["include_items"] - kept_targets
        ),
    }
    return [
        f"{description} {format_truncated_list('target', sorted(targets))}."
        for description, targets in descriptions.items()
        if targets
    ]
