"""Atomic writes, content digests, and the version of the stored format."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

FORMAT_VERSION = 2  # of records and responses. In format 1, every saved cell has all items.
DIGEST_GLOB = "[0-9a-f]" * 16
TEMP_FILE_GLOB = f".{DIGEST_GLOB * 2}.draft"


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is synced and renamed to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temp_path = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield temp_path
        with temp_path.open("r+b") as file:
            os.fsync(file.fileno())
        temp_path.replace(path)
    finally:
        temp_path.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with write_atomically(path) as temp_path:
        temp_path.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    with write_atomically(path) as temp_path:
        temp_path.write_text(text, encoding="utf-8")


def find_unused_path(path: Path) -> Path:
    """Return `path`, or if it exists, the first free one of `2-name`, `3-name` and so on."""
    candidates = (path.with_name(f"{n}-{path.name}") if n > 1 else path for n in count(1))
    return next(path for path in candidates if not path.exists(follow_symlinks=False))


def compute_digest(*values: object) -> str:
    """Return 16 hexadecimal digits that identify JSON-serializable values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
