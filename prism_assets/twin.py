"""A patient's twin: the model under the lesion whose errors are nearest to the patient's.

It is a research surrogate, not a clinical tool.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from prism_assets.results import open_study
from prism_assets.stages.blum.findings import TWIN_DISCLAIMER
from prism_resources.errors import PrismError
from prism_resources.model.trial import Cell
from prism_resources.naming.battery import Item
from prism_resources.patients.ids import is_simulated
from prism_resources.patients.matching import select_patient_rows
from prism_resources.resources.replay import select_reproducing_manifest
from prism_resources.resources.study import StudyContext
from prism_resources.storage.output_directory import OutputDirectory
from prism_resources.storage.records import Manifest
from prism_resources.sweep.workers import WorkBatch, run_batch

FIT_PHRASES = {True: "fits", False: "does not fit", None: "was not tested against"}


@dataclass(frozen=True)
class Twin:
    study: StudyContext
    cell: Cell
    fits: bool | None  # within the test's sampling noise; None if that could not be tested
    is_simulated: bool

    @property
    def description(self) -> str:
        seed, layer, sigma, rho = self.cell
        return (
            f"Layer {layer}, σ = {sigma:g}, ρ = {rho:g}, seed {seed}. It {FIT_PHRASES[self.fits]} "
            f"this {'SIMULATED ' * self.is_simulated}patient's errors. {TWIN_DISCLAIMER}"
        )

    @cached_property
    def manifest(self) -> Manifest:
        """The sweep's manifest, on a device of this machine that reproduces the lesion."""
        return select_reproducing_manifest(self.study, self.cell)

    def name(self, *stimuli: str | Path) -> list[str | None]:
        """Return its response to each picture file, or for a text model to each sentence stem.

        A response is None if the logits were not finite.
        """
        from prism_resources.model.loading import accepts_pictures

        if accepts_pictures(self.manifest.model_spec):
            items = [Item(str(path), Path(path), "", ()) for path in stimuli]
        else:
            items = [Item(str(stem), None, "", (), str(stem)) for stem in stimuli]
        batch = WorkBatch(self.manifest, [self.cell])
        return run_batch(batch, items, None).responses["response"].to_list() if items else []


def load_twin(out: str | Path, patient: str) -> Twin:
    """Load a patient's twin from the output directory `out`. The model loads on first use."""
    results = open_study(out)
    if not (results.settings.has_sweep and results.settings.patients):
        raise PrismError(f"{results.path}: twins need a study with both a sweep and [patients].")
    twins = results.get_table("twins")
    row = select_patient_rows(pl.DataFrame({"patient": [str(patient)]}), twins).row(0, named=True)
    if row["patient"] is None:
        raise PrismError(f"{results.path / 'tables/twins.csv'}: has no patient {patient!r}.")
    study = StudyContext(results.settings, OutputDirectory(results.path))
    cell = Cell(*(row[field] for field in Cell._fields))
    return Twin(study, cell, row["twin_fits"], is_simulated(twins))
