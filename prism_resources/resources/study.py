"""A study's settings together with its output directory."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from prism_resources.config.item_sampling import DosePair, Offsets, assign_offsets, sample_items
from prism_resources.config.patients import PATH_KEYS, PatientSettings
from prism_resources.config.study import ITEM_KEYS, Study
from prism_resources.config.study_file import read_study
from prism_resources.errors import PrismError, SettingError
from prism_resources.files import compute_digest, hash_file
from prism_resources.model.source import is_directory
from prism_resources.model.trial import DRAW_VERSION, Cell
from prism_resources.naming.item_properties import find_manifest
from prism_resources.naming.text import normalize_spelling
from prism_resources.patients.images import get_image_version, list_images
from prism_resources.storage.output_directory import STUDY_FILE, OutputDirectory
from prism_resources.storage.records import (
    Baseline,
    BaselineTrial,
    Manifest,
    read_record,
    write_record,
)
from prism_resources.storage.trial_set import TrialSet
from prism_resources.sweep.baseline import BASELINE_KEYS, compute_baseline_key, read_study_battery

DEVICES = ("cuda", "mps", "cpu")  # best first
PATIENT_FILE_KEYS = [f"patients.{key}" for key in PATH_KEYS]


class StudyContext:
    """A study's settings, and the baseline, sweep and cohorts that they have in a directory.

    `file` is the study file that the user edits. Default: the one in `output_directory`.
    """

    def __init__(
        self, settings: Study, output_directory: OutputDirectory, file: Path | None = None
    ) -> None:
        self.file = file or output_directory.root / STUDY_FILE
        self.settings, self.output_directory = settings, output_directory
        self._baseline: Baseline | None = None
        self._baseline_fingerprint: str | None = None
        self._recorded_locations: dict[str, str] | None = None

    def restrict(self, keys: Collection[str]) -> StudyContext:
        """Return a view whose `settings` raises on any study key but `keys`."""
        return cast(StudyContext, _StudyView(self, self.settings.restrict(keys)))

    @property
    def patients(self) -> PatientSettings:
        """For the assets that only a study with patients has."""
        return cast(PatientSettings, self.settings.patients)

    @cached_property
    def baseline_key(self) -> str:
        """A finished study also opens on a machine that lacks its model directory or pictures."""
        settings = self.settings
        saved_key = self.output_directory.read_data_locations().get("baseline")
        paths = [settings.battery, settings.model if is_directory(settings.model) else None]
        if saved_key and not all(Path(path).exists() for path in paths if path):
            saved = read_study(self.output_directory.find_study_file())
            if all(getattr(saved, key) == getattr(settings, key) for key in BASELINE_KEYS):
                return saved_key
        return compute_baseline_key(settings)

    @cached_property
    def input_versions(self) -> dict[str, str]:
        """A digest of the files under each study key, except the model and the pictures."""
        keys = [*PATIENT_FILE_KEYS, "overrides"]
        paths = {key: [self.settings.get_value(key)] for key in keys}
        paths["summaries"] = self.settings.summaries or []
        manifest = self.settings.battery and find_manifest(Path(self.settings.battery))
        paths["manifest"] = [str(manifest)] if manifest else []
        versions = {key: compute_digest(list(map(_get_file_version, paths[key]))) for key in paths}
        if self.settings.compare:
            directories = map(OutputDirectory, map(Path, self.settings.compare))
            versions["compare"] = compute_digest(list(map(_get_study_version, directories)))
        return versions

    def get_setting_version(self, key: str) -> object:
        """Return a JSON value that changes whenever this study key's effect does."""
        value = self.settings.get_value(key)
        if key in BASELINE_KEYS:
            return self.baseline_key
        if key in ITEM_KEYS:
            return sorted(self.listed_targets[key])
        if key in self.input_versions:  # figures show the files' names
            paths = value if isinstance(value, list) else [value]
            return self.input_versions[key], [Path(path).name for path in paths if path]
        if key == "shares" and value > 1:  # a seed's share follows from its index in its cohort
            return value, self.settings.discovery_seeds, self.settings.validation_seeds
        return value

    @property
    def data_locations(self) -> dict[str, str]:
        """The subdirectory of each kind of input data, and the baseline's key."""
        locations = {}
        if self.settings.summaries or self.settings.compare:
            key = "compare" if self.settings.compare else "summaries"
            locations["layers"] = f"imports/{self.input_versions[key]}"
        elif self.find_baseline():
            locations = {
                "layers": f"sweeps/{self.manifest.fingerprint}",
                "baseline": self.baseline_key,
            }
        if self.settings.patients:
            versions = [self.input_versions[key] for key in PATIENT_FILE_KEYS]
            locations["patients"] = f"patients/{compute_digest(versions)}"
        return locations

    @property
    def version(self) -> str:
        """A digest of the settings and input files, which is the same in a copy of the project."""
        settings = self.settings.map_paths(lambda _: "/")
        return compute_digest(settings.to_toml(), self.input_versions)

    @property
    def is_current(self) -> bool:
        """Whether this object has recorded its study as the output directory's."""
        return self.data_locations == self._recorded_locations

    def set_as_current(self) -> None:
        self.output_directory.set_current_study(self.settings, self.data_locations, self.version)
        self._recorded_locations = self.data_locations

    def find_baseline(self) -> Baseline | None:
        """Return the baseline whose sweep has responses, or else that of the best device."""
        if self.settings.has_sweep and not self._baseline:
            keys = [compute_digest(self.baseline_key, device) for device in DEVICES]
            baselines = map(self.output_directory.read_baseline, [*keys, self.baseline_key])
            self._baseline = max(filter(None, baselines), key=self.has_responses, default=None)
        return self._baseline

    def find_baseline_fingerprint(self) -> str | None:
        """It is cached, since every lookup of a table needs it, and it hashes all the items."""
        if not self._baseline_fingerprint and (baseline := self.find_baseline()):
            self._baseline_fingerprint = baseline.manifest.fingerprint
        return self._baseline_fingerprint

    def has_responses(self, baseline: Baseline) -> bool:
        """Whether a run has saved any. Those of `prism plan` alone do not count."""
        manifest = self._find_started_manifest(baseline)
        return bool(manifest and not self.output_directory.open_responses(manifest).is_provisional)

    def _find_started_manifest(self, baseline: Baseline) -> Manifest | None:
        """Return the manifest of the sweep that has responses, in whichever draw it began with."""
        manifest = baseline.manifest.with_lesion(self.settings.lesion_spec)
        candidates = map(manifest.with_draw_version, range(1, DRAW_VERSION + 1))
        open_responses = self.output_directory.open_responses
        return next((other for other in candidates if not open_responses(other).is_empty()), None)

    def save_baseline(self, baseline: Baseline) -> None:
        """A baseline on a second device gets its own key, since other sweeps may use the first."""
        key = self.baseline_key
        if self.find_baseline():
            key = compute_digest(key, baseline.manifest.device)
        self.output_directory.save_baseline(key, baseline)
        self._baseline, self._baseline_fingerprint = baseline, None
        vars(self).pop("_item_offsets", None)  # they belong to the sweep

    @property
    def baseline(self) -> Baseline:
        if baseline := self.find_baseline():
            return baseline
        raise PrismError("This study has no baseline yet. Materialize it, or use `prism run`.")

    @property
    def manifest(self) -> Manifest:
        manifest = self.baseline.manifest.with_lesion(self.settings.lesion_spec)
        return self._find_started_manifest(self.baseline) or manifest.with_draw_version(
            DRAW_VERSION
        )

    @cached_property
    def listed_targets(self) -> dict[str, set[str]]:
        """The targets under each of ITEM_KEYS, in normalized spelling. An unknown one raises."""
        names = {key: self.settings.get_value(key) or [] for key in ITEM_KEYS}
        if any(names.values()):
            baseline = self.find_baseline()
            known_targets = {trial.target for trial in baseline.trials} if baseline else set()
            with suppress(*[PrismError] * bool(baseline)):  # a finished study needs no pictures
                known_targets |= {item.target for item in read_study_battery(self.settings)}
            for key in ITEM_KEYS:
                _check_targets(key, names[key], known_targets)
        return {key: set(map(normalize_spelling, names[key])) for key in ITEM_KEYS}

    def check_item_selection(self) -> None:
        """Raise SettingError if a listed target is unknown, or if the baseline leaves no item."""
        if any(self.listed_targets.values()) and self.find_baseline():
            self.select_trials()

    def check_item_sample(self, seeds: Iterable[int]) -> None:
        """Raise SettingError if no discovery seed in `seeds` has a trial of an analysed item."""
        discovery_seeds = (seed for seed in seeds if self.cohorts[seed] == "discovery")
        if not any(any(self.count_selected_trials(seed).values()) for seed in discovery_seeds):
            raise SettingError(
                "items_per_cell: no discovery seed is dealt an item that include_items and "
                "exclude_items leave. Raise it, or run more seeds."
            )

    def select_trials(self) -> list[BaselineTrial]:
        """Return the baseline trials of the items to analyse. The sweep runs every kept item."""
        included, excluded = (self.listed_targets[key] for key in ITEM_KEYS)
        kept_trials = self.baseline.kept_trials
        targets = (included or {trial.target for trial in kept_trials}) - excluded
        if trials := [trial for trial in kept_trials if trial.target in targets]:
            return trials
        keys = " and ".join(key for key in ITEM_KEYS if self.listed_targets[key])
        raise SettingError(
            f"{keys}: no item is left to analyse. The sweep has only the {len(kept_trials)} that "
            f"the intact model named, such as {kept_trials[0].target!r}."
        )

    def get_design(self, seed: int) -> list[TrialSet]:
        """Return the seed's planned trials. Sampled cells are in order of their items' offset."""
        if seed not in self.cohorts:
            raise PrismError(f"Seed {seed} is not in this study. Raise `seeds` in the study file.")
        manifest = self.manifest
        if not self.samples_items:
            return [TrialSet(manifest, self.settings.list_cells(seed, manifest.layer_count))]
        items_by_dose = self.sample_items(seed)
        layers = self.settings.list_layers(manifest.layer_count)
        cells = [Cell(seed, layer, *dose) for dose in items_by_dose for layer in layers]
        return [TrialSet(manifest, cells, [items_by_dose[c.sigma, c.rho] for c in cells])]

    def sample_items(self, seed: int) -> dict[DosePair, list[int]]:
        """Return the indices into `manifest.items` that each dose of the seed has in all layers."""
        offsets = {dose: self._item_offsets[seed][dose] for dose in self.settings.list_doses(seed)}
        return sample_items(seed, self.baseline.manifest.items, offsets, self.items_per_cell)

    def count_selected_trials(self, seed: int) -> dict[DosePair, int]:
        """Return, for each dose of the seed, how many of a cell's items are analysed."""
        selected = {trial.item for trial in self.select_trials()}
        if not self.samples_items:
            return dict.fromkeys(self.settings.list_doses(seed), len(selected))
        is_selected = [item in selected for item in self.baseline.manifest.items]
        return {
            dose: sum(is_selected[index] for index in indices)
            for dose, indices in self.sample_items(seed).items()
        }

    @property
    def items_per_cell(self) -> int:
        """The setting, limited to the number of kept items."""
        item_count = len(self.baseline.manifest.items)
        return min(self.settings.items_per_cell or item_count, item_count)

    @property
    def samples_items(self) -> bool:
        return self.items_per_cell < len(self.baseline.manifest.items)

    @property
    def cells_per_seed(self) -> int:
        seed = next(iter(self.cohorts))
        return len(self.settings.list_cells(seed, self.manifest.layer_count))

    @property
    def trials_per_seed(self) -> int:
        return self.cells_per_seed * self.items_per_cell

    def record_item_offsets(self) -> None:
        """Save each dose's offset, so that a later change of the grid changes no cell's items."""
        if self.samples_items:
            recorded = self._read_item_offsets()
            if (offsets := recorded | self._item_offsets) != recorded:
                rows = {seed: sorted((*d, i) for d, i in offsets[seed].items()) for seed in offsets}
                write_record(self._offsets_path, offsets=rows)

    @cached_property
    def _item_offsets(self) -> dict[int, Offsets]:
        """Each seed's offsets. The recorded ones bind only a seed that has responses."""
        store = self.output_directory.open_responses(self.manifest)
        recorded = {s: row for s, row in self._read_item_offsets().items() if store.has_seed(s)}
        item_count = len(self.manifest.items)
        return {
            seed: assign_offsets(
                seed, self.settings.list_doses(seed), item_count, recorded.get(seed, {})
            )
            for seed in self.cohorts
        }

    def _read_item_offsets(self) -> dict[int, Offsets]:
        return {
            int(seed): {(sigma, rho): offset for sigma, rho, offset in rows}
            for seed, rows in read_record(self._offsets_path).get("offsets", {}).items()
        }

    @property
    def _offsets_path(self) -> Path:
        return self.output_directory.get_sweep_directory(self.manifest) / "item-offsets.json"

    @cached_property
    def cohorts(self) -> dict[int, str]:
        return self.settings.assign_cohorts()

    def read_recorded_cohorts(self) -> dict[int, str]:
        """Return the cohort that each seed was first assigned in this sweep."""
        return dict(read_record(self._cohorts_path).get("cohorts", []))

    def record_cohorts(self) -> None:
        """Save each seed's cohort. A seed that has responses cannot change it."""
        recorded = self.read_recorded_cohorts()
        store = self.output_directory.open_responses(self.manifest)
        for seed, cohort in self.cohorts.items():
            if recorded.get(seed, cohort) != cohort and store.has_seed(seed):
                raise SettingError(
                    f"seeds: seed {seed} is a {recorded[seed]} seed in this sweep, and cannot move "
                    f"to {cohort}. Choose cohorts that keep it there."
                )
        if not self.cohorts.items() <= recorded.items():
            write_record(self._cohorts_path, cohorts=sorted((recorded | self.cohorts).items()))

    @property
    def _cohorts_path(self) -> Path:
        return self.output_directory.get_sweep_directory(self.manifest) / "cohorts.json"


class _StudyView:
    """A StudyContext with restricted `settings`. Its methods still use the whole study."""

    patients = StudyContext.patients

    def __init__(self, context: StudyContext, settings: Study) -> None:
        self._context, self.settings = context, settings

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


def _check_targets(key: str, names: list[str], known_targets: set[str]) -> None:
    for name in names:
        if (target := normalize_spelling(name)) not in known_targets:
            matches = get_close_matches(target, known_targets, n=1)
            hint = f" Did you mean {matches[0]!r}?" if matches else ""
            raise SettingError(
                f"{key}: the battery has no target {name[:60]!r}.{hint} Give each target in quotes "
                'of its own, as in ["candle", "pig"].'
            )


def _get_study_version(directory: OutputDirectory) -> object:
    """Return what identifies a compared study's data. Response files never change once written."""
    if not (file := directory.root / STUDY_FILE).exists() or (settings := read_study(file)).compare:
        return None
    locations = directory.read_data_locations()
    responses = directory.root.glob(f"{locations.get('layers')}/responses/*/*.parquet")
    sizes = sorted((path.parts[-2:], path.stat().st_size) for path in responses)
    return StudyContext(settings, directory).version, locations, sizes


def _get_file_version(name: str | None) -> object:
    """Return a file's checksum, or the size and date of each image in a masks directory."""
    if name is None:
        return None
    if not (path := Path(name)).is_dir():
        return hash_file(path) if path.is_file() else None
    return {str(file.relative_to(path)): get_image_version(file) for file in list_images(path)}
