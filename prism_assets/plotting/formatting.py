"""Format counts, lists, durations and labels for findings, checks and figures."""

from collections.abc import Iterable
from itertools import groupby, pairwise

import polars as pl

MAX_LISTED_ITEMS = 8
OUTCOME_LABELS = {True: "passed", False: "not shown", None: "not run"}


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def join_truncated(items: Iterable[object], limit: int = MAX_LISTED_ITEMS) -> str:
    """Join the first `limit` items, and count the remainder: "a, b and 3 more"."""
    names = list(map(str, items))
    suffix = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + suffix


def format_truncated_list(noun: str, items: Iterable[object]) -> str:
    """Return `noun`, pluralized if needed, and the truncated `items`: "seeds 1, 2, 3"."""
    items = list(items)
    return f"{noun}{'s' * (len(items) > 1)} {join_truncated(items)}"


def format_duration(seconds: float) -> str:
    hours = f"{seconds / 3600:,.{3 if seconds < 360 else 2 if seconds < 36_000 else 0}f} hours"
    if seconds < 3600:
        return f"{hours} ({seconds / 60:.1f} minutes)"
    return hours + (f" ({seconds / 86_400:,.1f} days)" if seconds > 2 * 86_400 else "")


def join_with_and(items: Iterable[object]) -> str:
    """Join `items` as "a, b and c"."""
    *leading, last = list(map(str, items)) or [""]
    return f"{', '.join(leading)} and {last}" if leading else last


def format_verdict(column: str) -> pl.Expr:
    """Map a nullable Boolean `column` to OUTCOME_LABELS."""
    return pl.col(column).replace_strict(OUTCOME_LABELS)


def format_flag(column: str) -> pl.Expr:
    return pl.col(column).replace_strict({True: "yes", False: "no", None: "not run"})


def format_points(proportion: float, unit: str = "points") -> str:
    return f"{100 * proportion:z.1f} {unit}".strip().replace("-", "−")


def format_layers(layers: Iterable[int]) -> str:
    """Name sorted `layers` exactly: "0–3 and 7", "10, 13 and 16", or "0–38 in steps of 2"."""
    layers = list(layers)
    steps = {b - a for a, b in pairwise(layers)}
    if len(steps) == 1 and steps != {1} and len(layers) > MAX_LISTED_ITEMS:
        return f"{layers[0]}–{layers[-1]} in steps of {steps.pop()}"
    runs = [[n for _, n in run] for _, run in groupby(enumerate(layers), lambda p: p[1] - p[0])]
    return join_with_and(f"{run[0]}–{run[-1]}" if len(run) > 1 else run[0] for run in runs)


def format_cluster_label(favoured: str, other: str, start: int, end: int) -> str:
    return f"{favoured} > {other} at layers {start}–{end}"


def label_simulated_lines(lines: Iterable[str], is_simulated: bool) -> list[str]:
    return [f"Simulated: {line}" if is_simulated else line for line in lines]


def label_simulated_title(title: str, is_simulated: bool) -> str:
    return f"SIMULATED patients. {title}" if is_simulated else title
