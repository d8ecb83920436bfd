"""Applying a saved cell's lesion again, perhaps on another machine. Imports torch when called."""

import polars as pl

from prism_resources.errors import PrismError
from prism_resources.model.trial import Answer, Cell
from prism_resources.resources.study import StudyContext
from prism_resources.storage.records import Manifest
from prism_resources.storage.response_store import CELL_COLUMNS
from prism_resources.sweep.baseline import read_study_battery
from prism_resources.sweep.encoding import ENCODED_DIRECTORY, Encoding

REPLAYED_TRIAL_COUNT = 8


def select_reproducing_manifest(study: StudyContext, cell: Cell) -> Manifest:
    """Return the sweep's manifest with a device that draws the lesion of `cell` as the sweep did.

    Draw version 1 depends on the type of device, and on the model of a GPU, which was not recorded.
    A GPU must therefore reproduce saved errors. Raise PrismError if there is no such device.
    """
    from prism_resources.model.device import list_available_devices

    manifest, devices = study.manifest, list_available_devices()
    if manifest.lesion_spec.draw_version > 1:
        device = manifest.device if manifest.device in devices else devices[0]
        return manifest.model_copy(update={"device": device})
    if manifest.device == "cpu" or (manifest.device in devices and replay_errors(study, cell)):
        return manifest
    raise PrismError(
        f"This lesion cannot be reproduced here: its sweep used the random generator of one model "
        f"of {manifest.device} device. Use that model of device, or run the study again in a new "
        "output directory, where lesions are the same on every device."
    )


def replay_errors(study: StudyContext, cell: Cell) -> bool:
    """Return whether this device reproduces saved responses that a lesion of `cell.seed` changed.

    Those of `cell` itself are taken first. An unchanged response would pass under any mild lesion.
    """
    from prism_resources.sweep.trial_runner import TrialRunner

    manifest, output_directory = study.manifest, study.output_directory
    (trials,) = study.get_design(cell.seed)
    intact_responses = {trial.item: trial.response for trial in study.baseline.kept_trials}
    is_own_cell = pl.all_horizontal(pl.col(key) == value for key, value in cell._asdict().items())
    errors = (
        output_directory.open_responses(manifest)
        .read(cell.seed, trials)
        .filter(pl.col("response") != pl.col("item").replace_strict(intact_responses))
        .sort(is_own_cell, descending=True, maintain_order=True)
        .head(REPLAYED_TRIAL_COUNT)
    )
    battery = {item.id: item for item in read_study_battery(study.settings)}
    runner = TrialRunner(
        Encoding.from_manifest(manifest),
        [battery[item] for item in errors["item"]],
        output_directory.root / ENCODED_DIRECTORY,
    )
    rows = enumerate(errors.select(*CELL_COLUMNS, "tokens").rows())
    return not errors.is_empty() and not any(
        runner.count_disagreements(
            Cell(*fields), manifest.lesion_spec, {index: Answer(tuple(tokens), finite=True)}
        )
        for index, (*fields, tokens) in rows
    )
