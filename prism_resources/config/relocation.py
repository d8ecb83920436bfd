"""Pointing a resolved study at the input files of its own project, after a move or a copy."""

import json
import os
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from prism_resources.config.study import Study
from prism_resources.files import FORMAT_VERSION

SIGNATURE = "# Written by PRISM"
MAX_OUTPUT_DEPTH = 5  # directories between a project's root and a resolved study


def format_resolved_study(study: Study, directory: Path) -> str:
    """Return the text of a resolved study in `directory`, which the header records."""
    header = f"{SIGNATURE}, format {FORMAT_VERSION}. `prism run` accepts this file.\n"
    if study.input_paths:
        header += f"# Directory when written: {json.dumps(str(directory))}\n"
    return header + study.to_toml()


def relocate_inputs(study: Study, path: Path, text: str) -> Study:
    """Return the study, read from `text` at `path`, with the paths that moved along with it.

    The project's root is the highest directory under which an input exists at the same relative
    path as before. Inputs outside that root keep their absolute paths.
    """
    if not text.startswith(SIGNATURE):
        return study
    if header := re.search(r'(?m)^# Directory when written: (".*")$', text):
        origin = Path(json.loads(header[1]))
    else:
        origin = next(_infer_origins(study, path, text), path.parent)

    def count_levels(name: str) -> int:
        return len(origin.parts) - len(Path(os.path.commonpath([origin, name])).parts)

    moved = {name: _rebase(name, origin, path.parent) for name in study.input_paths}
    levels = [count_levels(old) for old, new in moved.items() if old != new and Path(new).exists()]
    root_level = max(levels, default=0)
    return study.map_paths(lambda name: moved[name] if count_levels(name) <= root_level else name)


def _rebase(name: str, origin: Path, directory: Path) -> str:
    return os.path.normpath(directory / os.path.relpath(name, origin))


def _infer_origins(study: Study, path: Path, text: str) -> Iterator[Path]:
    """For a header with no directory: where the same study is, or where a missing input was."""
    parts = path.parent.parts
    for name in study.input_paths:
        for root in reversed(Path(name).parents):
            for depth in range(min(MAX_OUTPUT_DEPTH, len(parts))):
                origin = root.joinpath(*parts[len(parts) - depth :])
                rebased = _rebase(name, origin, path.parent)
                if rebased == name or not Path(rebased).exists():
                    continue
                if not Path(name).exists() or _has_same_settings(origin / path.name, text):
                    yield origin


def _has_same_settings(path: Path, text: str) -> bool:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8")) == tomllib.loads(text)
    except OSError, ValueError:
        return False
