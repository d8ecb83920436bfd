"""A study's settings, and the design that follows from them."""

import re
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import tomli_w
from pydantic import AfterValidator, BaseModel, Field, StringConstraints, model_validator

from prism_resources.config import sparse
from prism_resources.config.patients import PATH_KEYS, AsList, PatientSettings
from prism_resources.config.settings import Settings
from prism_resources.errors import SettingError
from prism_resources.model.lesion_kinds import (
    BUILT_IN_KINDS,
    UnregisteredKind,
    get_lesion_kind,
    resolve_identifier,
)
from prism_resources.model.source import is_directory
from prism_resources.model.trial import (
    DEFAULT_LESION,
    DEFAULT_MODEL,
    DEFAULT_PROMPT,
    Cell,
    LesionSpec,
)
from prism_resources.naming.categories import CONFIRMATORY, CONTRASTS, ERRORS, parse_contrast

COHORTS = ("discovery", "validation")
ANALYSIS_KEYS = {"summaries", "compare", "patients", "confirmatory", "permutations", "bootstraps"}
PATH_LIST_KEYS = ("summaries", "compare")
ITEM_KEYS = ("include_items", "exclude_items")
MAX_SEEDS = 10_000
MAX_COMPARED_STUDIES = 6
MAX_DOSES = 10_000  # values of sigma × values of rho
MAX_CELLS = 20_000_000  # seeds × layers × doses, which the analysis holds in memory

# Seeds that no cohort can have.
FIRST_CONFIRMATION_SEED, FIRST_PILOT_SEED = 1_000_000, 2_000_000

T = TypeVar("T")
SortedUnique = AfterValidator(lambda values: sorted(set(values)))
ValueList = Annotated[list[T], Field(min_length=1, max_length=1000), AsList, SortedUnique]
SeedList = Annotated[
    list[Annotated[int, Field(ge=0, lt=FIRST_CONFIRMATION_SEED)]],
    Field(min_length=1, max_length=MAX_SEEDS // 2),
    SortedUnique,
]
# Doses identify cells, so 0.1 + 0.2 from a script must be the 0.3 that a person typed.
Dose = Annotated[
    float, Field(ge=0, allow_inf_nan=False), AfterValidator(lambda x: abs(float(f"{x:.12g}")))
]


def _validate_cron(text: str) -> str:
    from dagster import DagsterInvalidDefinitionError, ScheduleDefinition

    try:
        ScheduleDefinition(job_name="seeds", cron_schedule=text)
    except DagsterInvalidDefinitionError as error:
        raise ValueError(text) from error
    return text


class ScheduleSettings(Settings):
    cron: Annotated[str, AfterValidator(_validate_cron)] = Field(
        "0 * * * *", description='five cron fields in UTC, such as "0 2 * * *" for 02:00 daily'
    )
    seeds: int = Field(4, ge=1, le=1000, description="the seeds to add a tick, from 1 to 1,000")


def parse_window(text: str) -> tuple[str, str, int, int]:
    """Return (favoured, other, start, end) from text such as "Phonemic > Semantic 22-31"."""
    kinds = {kind.casefold(): kind for kind in ERRORS}
    parts = re.fullmatch(r"([a-z]+) *> *([a-z]+)\D+(\d{1,4}) *[-–] *(\d{1,4})", text.casefold())
    if not parts or len({parts[1], parts[2]} & kinds.keys()) < 2 or int(parts[3]) > int(parts[4]):
        raise ValueError(text)
    return kinds[parts[1]], kinds[parts[2]], int(parts[3]), int(parts[4])


Window = Annotated[str, AfterValidator(lambda text: "{} > {} {}-{}".format(*parse_window(text)))]


class ConfirmSettings(Settings):
    seeds: int = Field(12, ge=2, le=1000, description="the number of new seeds, from 2 to 1,000")
    clusters: int | None = Field(None, ge=1, description="the most clusters to test, 1 or more")
    windows: Annotated[list[Window], AsList] = Field(
        [], max_length=50, description='a list of windows, such as ["Phonemic > Semantic 22-31"]'
    )

    @property
    def planned_seeds(self) -> range:
        return range(FIRST_CONFIRMATION_SEED, FIRST_CONFIRMATION_SEED + self.seeds)


def _resolve_lesion_kind(name: str) -> str:
    try:
        return resolve_identifier(name)
    except SettingError as error:
        raise ValueError(name) from error


class Study(Settings):
    model: str = Field(
        DEFAULT_MODEL, min_length=1, description="a hub name or a directory, in quotes"
    )
    revision: str | None = Field(None, min_length=1, description="a hub commit or tag, in quotes")
    device: Literal["auto", "cuda", "mps", "cpu"] = Field(
        "auto", description='"auto", "cuda", "mps" or "cpu"'
    )
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = Field(
        "auto", description='"auto", "float32", "bfloat16" or "float16"'
    )
    battery: str | None = Field(
        None, min_length=1, description="a directory or manifest, in quotes"
    )
    overrides: str | None = Field(None, min_length=1, description="a table's path, in quotes")
    prompt: str = Field(
        DEFAULT_PROMPT, min_length=1, max_length=4000, description="1 to 4,000 characters of text"
    )
    system_prompt: str | None = Field(
        None, min_length=1, max_length=4000, description="1 to 4,000 characters of text"
    )
    answer_prefix: Annotated[str, StringConstraints(strip_whitespace=True)] | None = Field(
        None, min_length=1, max_length=200, description='up to 200 characters, such as "This is a"'
    )
    image_size: int | None = Field(
        None, ge=16, le=8192, description="the longest side in pixels, from 16 to 8,192"
    )
    max_items: int | None = Field(None, ge=1, description="a whole number, 1 or more")
    include_items: Annotated[list[str], AsList] | None = Field(
        None, min_length=1, description='a list of targets, such as ["candle", "pig"]'
    )
    exclude_items: Annotated[list[str], AsList] | None = Field(
        None, description='a list of targets, such as ["candle", "pig"]'
    )
    lesion: Annotated[str, AfterValidator(_resolve_lesion_kind)] = Field(
        "noise",
        description=", ".join(f'"{name}"' for name in BUILT_IN_KINDS) + " or a registered kind",
    )
    matrices: ValueList[Annotated[str, Field(min_length=1)]] = Field(
        list(DEFAULT_LESION.matrices),
        description='a list of "attention", "mlp", "norms" or names such as "down_proj"',
    )
    width: int = Field(1, ge=1, le=1000, description="the number of layers in one lesion")
    layers: ValueList[Annotated[int, Field(ge=0)]] | None = Field(
        None, description="a list of layer numbers, counted from 0"
    )
    sigma: ValueList[Dose] = Field([0.4, 0.7, 1.0], description="a list of numbers, each 0 or more")
    rho: ValueList[Annotated[Dose, Field(le=1)]] = Field(
        [0.5, 1.0], description="a list of fractions from 0 to 1 (0.5 for 50%)"
    )
    shares: int = Field(1, ge=1, description="the number of seeds that divide the grid, 1 or more")
    items_per_cell: int | None = Field(
        None, ge=1, description="the number of items under each lesion, 1 or more"
    )
    seeds: int = Field(20, ge=1, le=MAX_SEEDS, description="the number of seeds, from 1 to 10,000")
    discovery_seeds: SeedList | None = Field(
        None, description="a list of seeds, each under a million"
    )
    validation_seeds: SeedList | None = Field(
        None, description="a list of seeds, each under a million"
    )
    summaries: Annotated[list[str], AsList] | None = Field(
        None, min_length=1, max_length=2, description="a discovery file, then a validation file"
    )
    compare: list[Annotated[str, Field(min_length=1)]] | None = Field(
        None,
        min_length=2,
        max_length=MAX_COMPARED_STUDIES,
        description="a list of two or more studies' output directories",
    )
    confirmatory: ValueList[Annotated[str, AfterValidator(parse_contrast)]] = Field(
        sorted(CONFIRMATORY), description='a list of contrasts, such as ["Semantic-Phonemic"]'
    )
    permutations: int = Field(
        1000, ge=100, le=100_000, description="a whole number from 100 to 100,000"
    )
    bootstraps: int = Field(
        1000, ge=100, le=10_000, description="a whole number from 100 to 10,000"
    )
    schedule: ScheduleSettings | None = Field(
        None, description="a [schedule] table of cron and seeds"
    )
    confirm: ConfirmSettings = Field(ConfirmSettings(), description="a [confirm] table")
    patients: PatientSettings | None = Field(None, description="a [patients] table")

    @model_validator(mode="after")
    def _validate_combinations(self) -> Self:
        explicit_keys = self.model_fields_set
        if self.compare and (self.summaries or self.patients or explicit_keys - ANALYSIS_KEYS):
            key = min(explicit_keys - ANALYSIS_KEYS | explicit_keys & {"summaries", "patients"})
            raise ValueError(f"{key} has no effect with compare. Remove one of the two.")
        if self.summaries and (unused := sorted(explicit_keys - ANALYSIS_KEYS)):
            raise ValueError(
                f"{unused[0]} has no effect with summaries, which replace the sweep. Remove one of "
                "the two."
            )
        sweep_keys = explicit_keys - ANALYSIS_KEYS
        if self.patients and sweep_keys and sweep_keys.issubset(ITEM_KEYS):
            raise ValueError(
                f"{min(sweep_keys)} selects the model's items, and this study has only patients. "
                "Remove it, or add `model`."
            )
        if not self.uses_sigma and "sigma" in explicit_keys:
            raise ValueError(
                f'sigma has no effect with lesion = "{self.lesion}". Give the dose as rho.'
            )
        if not self.uses_matrices and "matrices" in explicit_keys:
            raise ValueError(f'matrices has no effect with lesion = "{self.lesion}". Remove it.')
        if self.validation_seeds and not self.discovery_seeds:
            raise ValueError("validation_seeds needs discovery_seeds too.")
        if self.discovery_seeds and "seeds" in explicit_keys:
            raise ValueError("seeds has no effect with discovery_seeds. Remove one of the two.")
        if shared_seeds := set(self.discovery_seeds or ()) & set(self.validation_seeds or ()):
            raise ValueError(
                f"seed {min(shared_seeds)} is in both cohorts. Each needs seeds of its own."
            )
        if len(self.sigmas) * len(self.rho) > MAX_DOSES:
            raise ValueError(
                f"{len(self.sigmas):,} values of sigma × {len(self.rho):,} of rho are over the "
                f"limit of {MAX_DOSES:,} doses. Give fewer values."
            )
        if message := self._check_grid_size(len(self.layers or [0])):
            raise ValueError(message)
        if self.shares > 1:
            if message := sparse.check_share_count(len(self.sigmas), len(self.rho), self.shares):
                raise ValueError(f"shares: {message}")
            if any(len(seeds) % self.shares for seeds in self.cohort_seeds):
                raise ValueError(
                    f"shares: each cohort must cover the grid a whole number of times. Give it a "
                    f"multiple of {self.shares} seeds, as with seeds = {2 * self.shares}."
                )
        return self

    def _check_grid_size(self, layer_count: int) -> str | None:
        """Return an error message if the grid is over MAX_CELLS with this many layers."""
        seed_count, dose_count = sum(map(len, self.cohort_seeds)), len(self.sigmas) * len(self.rho)
        if seed_count * layer_count * dose_count <= MAX_CELLS:
            return None
        return (
            f"seeds: {seed_count:,} seeds × {dose_count:,} doses × {layer_count:,} or more layers "
            f"are over the limit of {MAX_CELLS:,} cells. Give fewer seeds, layers or doses."
        )

    @property
    def input_paths(self) -> dict[str, str]:
        """Each file or directory that the study names, with its key."""
        values = {key: getattr(self.patients, key, None) for key in PATH_KEYS}
        values |= {"battery": self.battery, "overrides": self.overrides}
        values |= {"model": self.model if is_directory(self.model) else None}
        paths = {path: key for key, path in values.items() if path}
        return paths | {path: key for key in PATH_LIST_KEYS for path in getattr(self, key) or ()}

    def map_paths(self, convert: Callable[[str], str]) -> Self:
        """Return a copy with `convert` applied to each of `input_paths`."""

        def convert_keys(table: BaseModel, keys: tuple[str, ...]) -> dict[str, Any]:
            return {key: convert(getattr(table, key)) for key in keys if getattr(table, key)}

        update = convert_keys(self, ("battery", "overrides", *["model"] * is_directory(self.model)))
        for key in PATH_LIST_KEYS:
            if paths := getattr(self, key):
                update[key] = list(map(convert, paths))
        if self.patients:
            update["patients"] = self.patients.model_copy(
                update=convert_keys(self.patients, PATH_KEYS)
            )
        return self.model_copy(update=update)

    @property
    def has_sweep(self) -> bool:
        """Summaries replace the sweep. A comparison, or a study of patients only, has none."""
        if self.patients:
            return bool(self.model_fields_set - ANALYSIS_KEYS)
        return not (self.summaries or self.compare)

    @property
    def has_layers(self) -> bool:
        return self.has_sweep or bool(self.summaries)

    @property
    def source_name(self) -> str:
        """The model or input files without their directories, since the report is shared."""
        if self.has_sweep:
            return Path(self.model).name if is_directory(self.model) else self.model
        if self.compare:
            return " against ".join(self.compared_directories)
        paths = self.summaries or [
            self.get_value("patients.scores") or self.get_value("patients.trials")
        ]
        return " and ".join(Path(path).name for path in paths)

    @property
    def compared_directories(self) -> dict[str, Path]:
        """The paths in `compare` by their names, with as many parents as tell them apart."""
        paths, directories = list(map(Path, self.compare or ())), {}
        for path in paths:
            if paths.count(path) > 1:
                raise SettingError(f"compare: {path} is given twice. Give different studies.")
            length = 1
            while sum(other.parts[-length:] == path.parts[-length:] for other in paths) > 1:
                length += 1
            directories[Path(*path.parts[-length:]).as_posix()] = path
        return directories

    @property
    def uses_sigma(self) -> bool:
        kind = get_lesion_kind(self.lesion)
        if isinstance(kind, UnregisteredKind):  # `to_toml` writes sigma only if it has an effect
            return "sigma" in self.model_fields_set
        return kind.uses_sigma

    @property
    def uses_matrices(self) -> bool:
        return get_lesion_kind(self.lesion).unit == "weight"

    @property
    def lesion_spec(self) -> LesionSpec:
        return LesionSpec(self.lesion, tuple(self.matrices), tuple(range(self.width)))

    @property
    def sigmas(self) -> list[float]:
        """The values of σ, or [1.0] for a lesion kind that has no σ."""
        return self.sigma if self.uses_sigma else [1.0]

    @property
    def cohort_seeds(self) -> tuple[list[int], list[int]]:
        """Each cohort's seeds. By default they alternate, so adding seeds moves none."""
        if self.discovery_seeds:
            return self.discovery_seeds, self.validation_seeds or []
        return list(range(0, self.seeds, 2)), list(range(1, self.seeds, 2))

    def assign_cohorts(self) -> dict[int, str]:
        """Return each planned seed's cohort, in running order, which alternates the cohorts."""
        order = [
            (index, cohort, seed)
            for cohort, seeds in enumerate(self.cohort_seeds)
            for index, seed in enumerate(seeds)
        ]
        return {seed: COHORTS[cohort] for _, cohort, seed in sorted(order)}

    def select_analysable_seeds(self, finished: set[int]) -> list[int]:
        """Return the `finished` seeds, except those in an incomplete Latin square."""
        squares = (
            seeds[start : start + self.shares]
            for seeds in self.cohort_seeds
            for start in range(0, len(seeds), self.shares)
        )
        return sorted(seed for square in squares if finished >= set(square) for seed in square)

    def list_layers(self, layer_count: int) -> list[int]:
        """Return the layers at which a lesion starts, in a model of `layer_count` layers."""
        last_layer = layer_count - self.width
        if last_layer < 0:
            raise SettingError(f"width: {self.model} has only {layer_count} layers.")
        if self.layers and self.layers[-1] > last_layer:
            raise SettingError(
                f"layers: {self.layers[-1]} is out of range. {self.model} has {layer_count} "
                f"layers, so give numbers from 0 to {last_layer}."
            )
        layers = self.layers or list(range(last_layer + 1))
        if message := self._check_grid_size(len(layers)):
            raise SettingError(message)
        return layers

    def list_doses(self, seed: int) -> list[tuple[float, float]]:
        """Return the seed's (σ, ρ) pairs: the whole grid, or its share in a sparse design."""
        if self.shares == 1:
            return list(product(self.sigmas, self.rho))
        cohort = int(seed in self.cohort_seeds[1])
        position = self.cohort_seeds[cohort].index(seed)
        indices = sparse.assign_doses(
            position, cohort, len(self.sigmas), len(self.rho), self.shares
        )
        return sorted((self.sigmas[row], self.rho[column]) for row, column in indices)

    def list_cells(self, seed: int, layer_count: int) -> list[Cell]:
        grid = product(self.list_layers(layer_count), self.list_doses(seed))
        return [Cell(seed, layer, *dose) for layer, dose in grid]

    def get_confirmatory_mask(self) -> list[bool]:
        """Return, for each of CONTRASTS, whether it is confirmatory."""
        return [f"{a}-{b}" in self.confirmatory for a, b in CONTRASTS]

    def to_toml(self) -> str:
        """Serialize every setting that has an effect, defaults included."""
        is_unused = {"seeds": bool(self.discovery_seeds), "sigma": not self.uses_sigma}
        is_unused["matrices"] = not self.uses_matrices
        keys = set(Study.model_fields) if self.has_sweep else ANALYSIS_KEYS
        keys = {key for key in keys if not is_unused.get(key)}
        return tomli_w.dumps(self.model_dump(include=keys, exclude_none=True))
