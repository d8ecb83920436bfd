"""The baseline: which items the intact model names correctly."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from prism_resources.config.study import Study
from prism_resources.errors import PrismError, SettingError
from prism_resources.files import compute_digest
from prism_resources.model import source
from prism_resources.model.trial import (
    DEFAULT_PROMPT,
    FORMAT_KEYS,
    INTACT,
    PICTURE_VERSION,
    PROCEDURE,
    ModelSpec,
)
from prism_resources.naming import BUNDLED
from prism_resources.naming.attempt import extract_completion
from prism_resources.naming.battery import Item, insert_retired_items, is_retired, read_battery
from prism_resources.naming.pictures import open_picture
from prism_resources.naming.scorer import score
from prism_resources.storage.records import Baseline, BaselineTrial, Manifest
from prism_resources.sweep.progress import Progress
from prism_resources.sweep.workers import LocalWorkers, WorkBatch, inspect_model

BATCH_SIZE = 8
BUNDLED_PATHS = (BUNDLED.resolve(), BUNDLED.resolve() / "manifest.csv")
BASELINE_KEYS = {"model", "revision", "device", "dtype", "battery", "prompt", "max_items"}
BASELINE_KEYS |= set(FORMAT_KEYS)
# A baseline keeps its key when a version is raised, so that its sweep can finish as it began.
KEYED_PROCEDURE = PROCEDURE | {"draw_version": 1, "picture_version": 1}


def read_study_battery(study: Study) -> list[Item]:
    """Return every item that a baseline of this study can have, old or new.

    The bundled battery includes its retired pictures, so that an earlier baseline keeps its key
    and its sweep can resume. `take_baseline` leaves them out.
    """
    path = Path(study.battery) if study.battery else None
    items = read_battery(path)
    is_bundled = path is None or path.resolve() in BUNDLED_PATHS
    return insert_retired_items(items) if is_bundled else items


def compute_baseline_key(study: Study) -> str:
    """Return a digest of the settings and files that decide the baseline. Loads no model."""
    return compute_digest(
        source.get_file_signature(study.model),
        [study.revision, study.device, study.dtype, study.prompt, study.max_items],
        [(item.id, item.alternatives) for item in read_study_battery(study)],
        KEYED_PROCEDURE,
        *_get_format_settings(study).items(),
    )


def reuse_baseline(baseline: Baseline, previous: Study, study: Study) -> Baseline | None:
    """Return the baseline of the `previous` study, if `study` has the same model and items.

    Its key differs when the model's directory is copied, or when "auto" is replaced by its value.
    Taking it again on other hardware could keep other items, and so start another sweep.
    """
    manifest, takes_pictures = baseline.manifest, bool(baseline.trials[0].picture)
    shown = {trial.item for trial in baseline.trials}
    items = [
        item
        for item in read_study_battery(study)
        if bool(item.picture) == takes_pictures and (item.id in shown or not is_retired(item))
    ]
    retained = {item.id for item in items}.union(manifest.items)
    trials = [trial for trial in baseline.trials if trial.item in retained]
    limit = study.max_items or len(items)
    if not (
        manifest.is_runnable
        and manifest.prompt_format.settings == _get_format_settings(study)
        and manifest.prompt == _get_prompt(study, takes_pictures)
        and study.device in (manifest.device, previous.device == "auto" and "auto")
        and study.dtype in (manifest.dtype, previous.dtype == "auto" and "auto")
        and [(t.item, t.alternatives) for t in trials]
        == [(item.id, item.alternatives) for item in items[: len(trials)]]
        and len(manifest.items) <= limit
        and (len(manifest.items) == limit or len(trials) == len(items))
    ):
        return None
    if source.is_directory(study.model):
        is_same_model = source.resolve_revision(study.model, None) == manifest.revision
    else:
        is_same_model = study.model == manifest.model and (
            study.revision in (None, manifest.revision)
        )
    manifest = manifest.model_copy(update={"model": study.model})
    return Baseline(manifest=manifest, trials=trials) if is_same_model else None


def _get_format_settings(study: Study) -> dict[str, Any]:
    return study.model_dump(include=set(FORMAT_KEYS), exclude_none=True)


def _get_prompt(study: Study, takes_pictures: bool) -> str:
    return study.prompt if takes_pictures or study.prompt != DEFAULT_PROMPT else ""


def take_baseline(
    study: Study,
    earlier: Sequence[Manifest],
    workers: LocalWorkers,
    progress: Progress,
    report_model: Callable[[ModelSpec], object],
) -> Baseline:
    """Run the intact model on the battery, until `max_items` are correct.

    The returned manifest pins the revision, device and dtype for the whole sweep. `earlier` has the
    manifests of this model's other baselines, newest first. Their revision is kept, and so is their
    encoding of an unchanged prompt, so that a sweep whose items stay the same goes on.
    """
    battery = [item for item in read_study_battery(study) if not is_retired(item)]
    for item in battery:
        if item.picture:
            open_picture(item.picture)
    revision = study.revision or (earlier[0].revision if earlier else None)
    model_spec, layer_count, takes_pictures = workers.call(
        inspect_model, study.model, revision, study.dtype, study.device
    )
    study.list_layers(layer_count)
    report_model(model_spec)
    items = [item for item in battery if bool(item.picture) == takes_pictures]
    if not items:
        accepted, provided = ("pictures", "sentences")[:: 1 if takes_pictures else -1]
        raise SettingError(f"battery: it has {provided}, but {study.model} takes {accepted}.")
    prompt, format_settings = _get_prompt(study, takes_pictures), _get_format_settings(study)
    versions = (
        other.prompt_format.version
        for other in earlier
        if (other.prompt, other.prompt_format.settings) == (prompt, format_settings)
    )
    manifest = Manifest(
        **model_spec._asdict(),
        **format_settings,
        layer_count=layer_count,
        prompt=prompt,
        items=[],
        procedure=PROCEDURE | {"picture_version": next(versions, PICTURE_VERSION)},
    )
    target_count = min(study.max_items or len(items), len(items))
    trials: list[BaselineTrial] = []
    kept_items: list[str] = []
    with progress.track_task("Baseline", target_count, "items"):
        while len(kept_items) < target_count and len(trials) < len(items):
            batch = items[len(trials) :][: min(target_count - len(kept_items), BATCH_SIZE)]
            (result,) = workers.run_batches([WorkBatch(manifest, [INTACT])], batch)
            answers = result.responses["response"], result.responses["tokens"].to_list()
            batch_trials = list(map(_score_trial, batch, *answers, strict=True))
            correct = [trial.item for trial in batch_trials if trial.category == "Correct"]
            trials += batch_trials
            kept_items += correct
            progress.advance(len(batch) if target_count == len(items) else len(correct))
    if not kept_items:
        raise PrismError(_describe_empty_baseline(study, trials))
    return Baseline(manifest=manifest.model_copy(update={"items": kept_items}), trials=trials)


def _score_trial(item: Item, response: str | None, tokens: list[int]) -> BaselineTrial:
    attempt_text = extract_completion(response) if response and item.sentence else response
    return BaselineTrial(
        item=item.id,
        picture=item.picture.name if item.picture else None,
        sentence=item.sentence,
        target=item.target,
        alternatives=item.alternatives,
        response=response,
        tokens=tuple(tokens),
        category=None
        if attempt_text is None
        else score(item.target, attempt_text, item.alternatives)[0],
    )


def _describe_empty_baseline(study: Study, trials: Sequence[BaselineTrial]) -> str:
    if all(trial.response is None for trial in trials):
        return 'dtype: the intact model gives non-finite logits. Set dtype = "float32".'
    examples = "; ".join(f"{t.response!r} for {t.target!r}" for t in trials[:3])
    failure = "named no picture" if trials[0].picture else "completed no sentence"
    return (
        f"{study.battery or 'battery'}: the intact model {failure} correctly at baseline "
        f"({len(trials)} shown), so there is nothing to lesion. It said {examples}. Check the "
        "targets, list alternatives in a manifest, or change the prompt."
    )
