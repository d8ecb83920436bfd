"""Decoding of the text files that users provide."""

import logging
from pathlib import Path

from bs4 import UnicodeDammit

# Tried in order, after the encoding that a BOM declares. Latin-1 accepts every byte, so the
# library never reaches its statistical detection.
ENCODINGS = ("utf-8", "windows-1252", "latin-1")

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # it warns about every empty file


def read_text_file(path: Path) -> str:
    """Decode UTF-8, Windows-1252, or UTF-16 with a BOM. Line endings are not translated."""
    return UnicodeDammit(path.read_bytes(), user_encodings=ENCODINGS).unicode_markup or ""
