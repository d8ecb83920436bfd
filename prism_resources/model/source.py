"""Locating a model's files, on the Hugging Face hub or on disk. Importable without torch."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from prism_resources.errors import SettingError
from prism_resources.files import compute_digest, hash_file
from prism_resources.model.download_errors import describe_download_error

# Settings, vocabulary and weights. Code and pickles, which can run code, are never fetched.
CONFIG_GLOBS = ("*.json", "*.jinja", "merges.txt", "vocab.txt", "*.model")
WEIGHT_GLOBS = ("*.safetensors",)
# Users of a hub mirror may set a timeout of years, and httpcore2 overflows past 24 days.
MAX_TIMEOUT_SECONDS = 86_400
HUB_PROBE_TIMEOUT_SECONDS = 10
# The settings that transformers reads. A cache that it filled lacks others, such as training logs.
REQUIRED_FILE_PATTERN = re.compile(r"config|token|vocab|merges|template|\.model$")


def is_directory(model: str) -> bool:
    """Return whether `model` is an absolute path, as a resolved directory is and no hub name is."""
    return Path(model).is_absolute()


def resolve_model_name(model: str | Path) -> str:
    """Return the absolute path of `model` if it denotes a directory, or else the hub name."""
    if isinstance(model, str) and not model.startswith((".", "~")) and not Path(model).is_dir():
        return model
    return str(Path(model).expanduser().resolve())


def build_quantization_error(model: str, reason: str = "is quantized") -> SettingError:
    return SettingError(
        f"model: {model} {reason}. A lesion needs floating-point weights: use the model's "
        "unquantized release, in safetensors."
    )


def list_model_files(model: str) -> list[Path]:
    directory = Path(model)
    if directory.suffix == ".gguf" or (
        any(directory.glob("*.gguf")) and not any(directory.glob(*WEIGHT_GLOBS))
    ):
        raise build_quantization_error(model, "is in GGUF format")
    if not (directory / "config.json").is_file():
        raise SettingError(
            f"model: {directory} has no config.json. Name a directory written by save_pretrained, "
            "or a model on the Hugging Face hub."
        )
    return sorted(
        file for pattern in CONFIG_GLOBS + WEIGHT_GLOBS for file in directory.glob(pattern)
    )


def get_file_signature(model: str) -> object:
    """Return a value that changes with the names, sizes or mtimes of a model directory's files."""
    if not is_directory(model):
        return model
    stats = [(file.name, file.stat()) for file in list_model_files(model)]
    return model, [(name, stat.st_size, stat.st_mtime_ns) for name, stat in stats]


def resolve_revision(model: str, revision: str | None) -> str:
    """Return the hub commit of `revision`, or a digest of a model directory's contents."""
    if is_directory(model):
        return compute_digest([(file.name, hash_file(file)) for file in list_model_files(model)])
    return fetch_files(model, revision, CONFIG_GLOBS).name


def fetch_files(model: str, revision: str | None, patterns: tuple[str, ...]) -> Path:
    """Return a local directory that holds the model's files that match `patterns`.

    A cached commit needs no request. A cached branch or tag is used if the hub does not respond.
    """
    if is_directory(model):
        return Path(model)
    from huggingface_hub import constants, model_info, snapshot_download
    from huggingface_hub.utils import tqdm

    class SlowDownloadBar(tqdm):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs | {"delay": 3, "leave": False})

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT_SECONDS)
    snapshot = _find_snapshot(model, revision)
    listing = _read_listing(model, snapshot.name) if snapshot else []
    missing = _find_missing_files(snapshot, listing, patterns) if snapshot else []
    # Only the hub's listing shows that no optional file, such as a chat template, is missing.
    if snapshot and snapshot.name == revision and listing and not missing:
        return snapshot
    try:
        if snapshot:  # snapshot_download has no timeout, and offline it may return a partial cache
            model_info(model, revision=revision, timeout=HUB_PROBE_TIMEOUT_SECONDS)
        return Path(
            snapshot_download(
                model,
                revision=revision,
                allow_patterns=list(patterns),
                ignore_patterns="*/*",
                tqdm_class=SlowDownloadBar,
            )
        )
    except Exception as error:  # the HTTP client's and the xet backend's errors share no base class
        if snapshot and not missing:
            return snapshot
        revision_clause = f" at revision {revision!r}" if revision else ""
        missing_clause = f"The cached copy lacks {', '.join(missing[:3])}. " if missing else ""
        reason = describe_download_error(error, constants.HF_HUB_CACHE)
        raise SettingError(
            f"model: {model!r}{revision_clause} is not a directory, and could not be fetched. "
            f"{missing_clause}{reason}"
        ) from error


def _find_snapshot(model: str, revision: str | None) -> Path | None:
    """Return the cache's directory for `revision`, if it holds a config.json."""
    from huggingface_hub import try_to_load_from_cache

    with suppress(OSError, ValueError):
        if isinstance(
            config := try_to_load_from_cache(model, "config.json", revision=revision), str
        ):
            return Path(config).parent
    return None


def _read_listing(model: str, commit: str) -> list[str]:
    """Return the commit's top-level file names, or [] if the cache has no listing of them."""
    from huggingface_hub import errors, get_cached_repo_tree

    with suppress(errors.CachedRepoTreeNotFoundError):
        return [
            file.path
            for file in get_cached_repo_tree(model, revision=commit)
            if "/" not in file.path
        ]
    return []


def _find_missing_files(snapshot: Path, listing: list[str], patterns: tuple[str, ...]) -> list[str]:
    """Return the files that transformers would read and `snapshot` lacks."""
    required = [
        name
        for name in listing
        if REQUIRED_FILE_PATTERN.search(name) and any(map(Path(name).match, CONFIG_GLOBS))
    ]
    if set(WEIGHT_GLOBS) <= set(patterns):
        try:
            index = json.loads((snapshot / "model.safetensors.index.json").read_bytes())
            required += sorted(set(index["weight_map"].values()))
        except (OSError, ValueError, KeyError):
            required.append("model.safetensors")
    return [name for name in required if not (snapshot / name).is_file()]
