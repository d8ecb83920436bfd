"""The user's input files, as the source assets of the lineage graph."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import dagster as dg

from prism_assets.pipeline.markdown import escape_markdown
from prism_resources.config.study import COHORTS, Study
from prism_resources.errors import PrismError
from prism_resources.model.trial import FORMAT_KEYS
from prism_resources.sweep.baseline import read_study_battery


def build_source_specs(inputs: Mapping[str, str], settings: Study) -> list[dg.AssetSpec]:
    """Return a spec for each file that a study key names. `inputs` maps keys to descriptions."""
    return [
        dg.AssetSpec(
            name,
            group_name="inputs",
            description=f"{escape_markdown(Path(path).name)}. {description}",
            metadata={"from": path} | _describe_source(key, settings),
        )
        for key, description in inputs.items()
        for name, path in _name_sources(key, settings).items()
        if path
    ]


def _describe_source(key: str, settings: Study) -> dict[str, object]:
    if key == "model":
        return settings.model_dump(include={"revision", "device", "dtype"}, exclude_none=True)
    if key != "battery":
        return {}
    metadata = settings.model_dump(include={"prompt", *FORMAT_KEYS, "max_items"}, exclude_none=True)
    with suppress(PrismError):  # a finished study opens without its pictures
        items = read_study_battery(settings)
        metadata["pictures"] = sum(item.picture is not None for item in items)
        metadata["sentences"] = len(items) - metadata["pictures"]
        metadata["targets"] = ", ".join(dict.fromkeys(item.target for item in items))
    return metadata


def _name_sources(key: str, settings: Study) -> dict[str, str | None]:
    value = settings.get_value(key)
    if key == "summaries":
        return {f"{cohort}_file": path for cohort, path in zip(COHORTS, value, strict=False)}
    if key == "compare":
        return {
            f"study_{index}_{re.sub('[^A-Za-z0-9]+', '_', name)}": str(path)
            for index, (name, path) in enumerate(settings.compared_directories.items(), 1)
        }
    if key in ("model", "battery"):
        return {key: value or "The bundled battery"}
    return {f"{key.rpartition('.')[2]}_file": value}
