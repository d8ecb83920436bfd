"""The naming task: batteries, the lexicon and the scorer."""

from pathlib import Path

BUNDLED = Path(__file__).parent / "battery"
