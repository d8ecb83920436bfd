"""Exceptions that are reported to the user without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class PrismError(Exception):
    """An error that the user can fix. Its message names the location and the remedy."""


class SettingError(PrismError):
    """A setting that is found invalid when it is used. Its message starts with the key."""


class MissingColumnError(PrismError):
    """A table has no header row with the required columns."""


class RedactedError(PrismError):
    """Replaces `original`, whose message may name patients, in Dagster's event log."""

    def __init__(self, message: str, original: Exception) -> None:
        super().__init__(message)
        self.original = original


def suggest_choice(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest match to `word`, or lists all `choices`."""
    choices = list(choices)
    if matches := get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {matches[0]!r}?"
    return f"Choose from: {', '.join(choices)}."
