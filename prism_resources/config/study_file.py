"""Reading and validating a study file."""

import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from prism_resources.config.relocation import relocate_inputs
from prism_resources.config.study import Study
from prism_resources.errors import PrismError, SettingError, suggest_choice
from prism_resources.model.lesion_kinds import get_lesion_kind
from prism_resources.text_decoding import read_text_file

PRESETS = {file.stem: file for file in sorted((Path(__file__).parent / "presets").glob("*.toml"))}
QUICK_START = PRESETS["quick-start"]
TEMPLATE = QUICK_START.with_name("template.txt")
MAX_BYTES = 1_000_000
CASE_INSENSITIVE_KEYS = ("preset", "device", "dtype", "lesion")
MAX_QUOTED_LENGTH = 60


def read_study(path: Path) -> Study:
    """Return the study in a TOML file, with absolute paths."""
    text, settings = _read_toml(path)
    settings = {
        key: value.lower() if key in CASE_INSENSITIVE_KEYS and isinstance(value, str) else value
        for key, value in settings.items()
    }
    if (preset := settings.pop("preset", None)) is not None:
        if str(preset) not in PRESETS:
            hint = suggest_choice(str(preset), PRESETS)
            raise PrismError(f"{path}: preset: there is none named {preset!r}. {hint}")
        is_overridden = {"seeds": "discovery_seeds" in settings}
        with suppress(SettingError):  # an unknown kind is reported with the other keys
            is_overridden["sigma"] = not get_lesion_kind(str(settings.get("lesion"))).uses_sigma
        _, preset_settings = _read_toml(PRESETS[preset])
        settings = {
            key: value for key, value in preset_settings.items() if not is_overridden.get(key)
        } | settings
    try:
        return relocate_inputs(parse_study(settings, path.parent), path.resolve(), text)
    except PrismError as error:
        raise PrismError(f"{path}: {error}") from error


def parse_study(settings: dict[str, Any], base_directory: Path) -> Study:
    """Validate `settings`, and resolve their paths against `base_directory`."""
    try:
        study = Study.model_validate(settings)
    except ValidationError as error:
        raise PrismError(_describe_error(error.errors()[0])) from error

    def resolve_path(name: str) -> str:
        return str((base_directory / Path(name).expanduser()).resolve())

    if study.has_sweep and (
        study.model.startswith((".", "~")) or Path(resolve_path(study.model)).is_dir()
    ):
        study = study.model_copy(update={"model": resolve_path(study.model)})
    return study.map_paths(resolve_path)


def render_template(preset: str | None) -> str:
    """Return a study file with every key commented out, except those that `preset` sets."""
    text = TEMPLATE.read_text(encoding="utf-8")
    lines = PRESETS[preset].read_text(encoding="utf-8").splitlines(keepends=True) if preset else []
    for line in lines:
        if key := re.match(r"\w+ = ", line):
            text = re.sub(f"(?m)^# {key[0]}.*\n", line, text, count=1)
    return "".join(line for line in lines if line.startswith("#")) + "\n" * bool(lines) + text


def _read_toml(path: Path) -> tuple[str, dict[str, Any]]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise PrismError(f"{path}: too large for a study file (the limit is 1 MB).")
        text = read_text_file(path)
        return text, tomllib.loads(text)
    except OSError as error:
        raise PrismError(f"{path}: cannot read the study file ({error.strerror}).") from error
    except tomllib.TOMLDecodeError as error:
        raise PrismError(
            f'{path}: not valid TOML: {error}. Lines look like: sigma = [0.5, 1.0], dtype = "auto".'
        ) from error


def _describe_error(error: Any) -> str:
    fields, location, table = Study.model_fields, list(error["loc"]), ""
    if location and location[0] in fields and (len(location) > 1 or error["type"] == "value_error"):
        annotation = fields[location[0]].annotation
        for candidate in (annotation, *get_args(annotation)):
            if isinstance(candidate, type) and issubclass(candidate, BaseModel):
                fields, table = candidate.model_fields, f"[{location.pop(0)}] "
    if not location:
        return f"{table}{error['ctx']['error']}"
    key = location[0]
    if error["type"] == "extra_forbidden":
        if table and key in Study.model_fields:
            return f"{key} is inside {table.strip()}. Move it above the first table."
        return f"{table}unknown key {key!r}. {suggest_choice(key, fields)}"
    remedy = f"Give {fields[key].description}."
    if error["type"] == "missing":
        return f"{table}{key} is missing. {remedy}"
    if error["type"] == "too_long":
        remedy += f" At most {error['ctx']['max_length']:,} values."
    if isinstance(error["input"], str) and error["type"] in ("int_type", "float_type"):
        remedy += " Numbers take no quotes."
    value = repr(error["input"])
    if len(value) > MAX_QUOTED_LENGTH:
        value = f"{value[: MAX_QUOTED_LENGTH - 3]}..."
    return f"{table}{key}: {value} is not allowed. {remedy}"
