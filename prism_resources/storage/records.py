"""What is recorded about a sweep, so that its results open without the model or the pictures."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, field_serializer

from prism_resources.errors import PrismError
from prism_resources.files import FORMAT_VERSION, compute_digest, write_text
from prism_resources.model.trial import (
    DEFAULT_LESION,
    DRAW_VERSION,
    FORMAT_KEYS,
    PICTURE_VERSION,
    PROCEDURE,
    LesionSpec,
    ModelSpec,
    PromptFormat,
)


def check_format(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise PrismError(
            f"{path}: written in format {version} by a newer PRISM. Upgrade PRISM to open it."
        )


def write_record(path: Path, **fields: object) -> None:
    write_text(path, json.dumps({"format_version": FORMAT_VERSION} | fields, indent=2))


def read_record(path: Path) -> dict[str, Any]:
    """Return the fields of a versioned JSON record, or an empty dict if there is no file."""
    if not path.exists():
        return {}
    try:
        record = json.loads(path.read_bytes())
        check_format(path, record["format_version"])
    except (ValueError, KeyError, TypeError) as error:
        raise PrismError(
            f"{path}: this file is damaged, or PRISM did not write it. Move it elsewhere, or give "
            "another --out. Saved responses are kept."
        ) from error
    return dict(record)


class Manifest(BaseModel, frozen=True):
    """Everything that decides the response to a cell. It leaves out the seeds, layers and grid."""

    format_version: int = FORMAT_VERSION
    model: str
    revision: str
    dtype: str
    device: str
    layer_count: int
    prompt: str
    items: list[str]
    procedure: dict[str, str | int]
    damage: LesionSpec = DEFAULT_LESION  # without its draw version: see `lesion_spec`
    system_prompt: str | None = None
    answer_prefix: str | None = None
    image_size: int | None = None

    @field_serializer("damage")
    def _serialize_damage(self, damage: LesionSpec) -> tuple[object, ...]:
        return damage.kind, damage.matrices, damage.offsets

    @property
    def lesion_spec(self) -> LesionSpec:
        return self.damage._replace(draw_version=int(self.procedure["draw_version"]))

    @property
    def prompt_format(self) -> PromptFormat:
        settings = {key: getattr(self, key) for key in FORMAT_KEYS}
        return PromptFormat(**settings, version=int(self.procedure["picture_version"]))

    @property
    def is_runnable(self) -> bool:
        """Whether this release implements `procedure`, as it does all earlier versions."""
        return self.procedure["decoding"] == PROCEDURE["decoding"] and (
            self.lesion_spec.draw_version <= DRAW_VERSION
            and self.prompt_format.version <= PICTURE_VERSION
        )

    @property
    def model_spec(self) -> ModelSpec:
        return ModelSpec(self.model, self.revision, self.dtype, self.device)

    @property
    def fingerprint(self) -> str:
        return compute_digest(self._build_identity())

    def with_lesion(self, lesion_spec: LesionSpec) -> Manifest:
        procedure = self.procedure | {"lesion": lesion_spec.description}
        return self.model_copy(update={"damage": lesion_spec, "procedure": procedure})

    def with_draw_version(self, version: int) -> Manifest:
        return self.model_copy(update={"procedure": self.procedure | {"draw_version": version}})

    def list_differences(self, other: Manifest) -> list[str]:
        identity, other_identity = self._build_identity(), other._build_identity()
        return [
            key for key in identity | other_identity if identity.get(key) != other_identity.get(key)
        ]

    def _build_identity(self) -> dict[str, object]:
        """The revision stands for the model, so its directory may move."""
        identity: dict[str, object] = {
            "model": self.revision,
            "dtype": self.dtype,
            "device": self.device,
            "prompt": self.prompt,
            "items": sorted(self.items),
            "procedure": self.procedure | {"lesion": PROCEDURE["lesion"]},
        }
        if self.damage != DEFAULT_LESION:
            identity["lesion"] = self._serialize_damage(self.damage)
        return identity | self.prompt_format.settings


class BaselineTrial(BaseModel, frozen=True):
    item: str
    picture: str | None
    sentence: str | None = None
    target: str
    alternatives: tuple[str, ...]
    response: str | None  # None if the logits were not finite
    category: str | None
    tokens: tuple[int, ...] | None = None  # of `response`; older baselines lack them


class Baseline(BaseModel, frozen=True):
    """How the intact model named the items that it was shown, and the sweep that follows."""

    format_version: int = FORMAT_VERSION
    manifest: Manifest
    trials: list[BaselineTrial]

    @property
    def kept_trials(self) -> list[BaselineTrial]:
        items = set(self.manifest.items)
        return [trial for trial in self.trials if trial.item in items]
