"""Selection of each patient's first or last session, or of all of them, in a table of trials."""

import re
from datetime import datetime
from pathlib import Path

import polars as pl

from prism_resources.errors import PrismError
from prism_resources.tables import normalize_header, raise_on_invalid_row

COLUMNS = {
    "session": (
        *("ses", "test iteration", "iteration", "timepoint", "administration"),
        *(f"{noun} {suffix}" for noun in ("session", "visit") for suffix in ("", "id", "number")),
    ),
    "date": ("test date", "session date", "visit date", "date of test", "date tested"),
}
PHASES = ("baseline", "pre", "mid", "post", "followup")  # in order of time
DATE_FORMATS = (
    "%Y %m %d",
    *(f"{date} {year}" for date in ("%d %m", "%m %d", "%d %b", "%b %d") for year in ("%Y", "%y")),
)
SESSION_HINT = 'Set `session` (--session) to "first", to "last", or to "all" to pool them.'


def select_sessions(path: Path, trials: pl.DataFrame, selection: str | None) -> pl.DataFrame:
    """Return the rows of `trials` in the sessions of `selection`, with earlier sessions first.

    `trials` has row, key, target, session and date. Dates stand in for absent sessions if a target
    repeats. With neither, the file's order decides which of a target's rows is first or last.
    """
    item = pl.struct("key", "target")
    is_repeat = ~item.is_first_distinct() & (pl.col("target") != "")
    if (trials["session"] == "").all() and trials.select(is_repeat.any()).item():
        trials = trials.with_columns(session="date")
    has_sessions = (trials["session"] != "").any()
    if has_sessions:
        trials = _select_labelled_sessions(path, trials, selection)
    elif selection in ("first", "last"):
        if (trials["target"] == "").all():
            raise PrismError(f"{path}: `session` needs a column named 'session' or 'target'.")
        is_selected = item.is_first_distinct() if selection == "first" else item.is_last_distinct()
        trials = trials.filter(is_selected | (pl.col("target") == ""))
    if selection != "all":
        remedy = (
            'Delete one, or set `session` (--session) to "all".' if has_sessions else SESSION_HINT
        )
        raise_on_invalid_row(
            path,
            trials.with_columns(first_row=pl.col("row").first().over("key", "target")),
            is_repeat,
            "target",
            f"repeats the patient and target of row {{first_row}}. {remedy}",
        )
    return trials


def _select_labelled_sessions(
    path: Path, trials: pl.DataFrame, selection: str | None
) -> pl.DataFrame:
    session = pl.col("session")
    trials = trials.with_columns(session.str.to_lowercase())
    has_several = session.n_unique().over("key") > 1
    problem = "is empty, though this patient's other rows name a session. Fill it in."
    raise_on_invalid_row(path, trials, has_several & (session == ""), "session", problem)
    if not (labels := trials.filter(has_several)["session"].unique().sort().to_list()):
        return trials
    if not selection:
        count = trials.filter(has_several)["key"].n_unique()
        raise PrismError(f"{path}: {count:,} of the patients have several sessions. {SESSION_HINT}")
    ranks = _rank_labels(labels)
    if not ranks and selection != "all":
        raise PrismError(
            f"{path}: cannot tell the order of the sessions {', '.join(map(repr, labels[:4]))}. "
            "Number them in a column named 'session', or write dates as 2024-12-31."
        )
    rank = session.replace_strict(labels, ranks or range(len(labels)), default=0)
    if selection != "all":
        return trials.filter(
            rank == (rank.min() if selection == "first" else rank.max()).over("key")
        )
    return trials.sort(rank, "row")


def _rank_labels(labels: list[str]) -> list[int] | None:
    """Return each label's rank in time, or None if the labels allow no order or several."""
    readings = [
        [_parse_phase(label) for label in labels],
        *([_parse_date(label, pattern) for label in labels] for pattern in DATE_FORMATS),
    ]
    # Labels such as 2 and 10, or "visit 2" and "visit 10", differ only in one number.
    if len({re.sub(r"[\W\d_]", "", label) for label in labels}) == 1:
        readings.append([_parse_number(label) for label in labels])
    orders = {tuple(pl.Series(times).rank("dense")) for times in readings if None not in times}
    return list(orders.pop()) if len(orders) == 1 else None


def _parse_number(label: str) -> float | None:
    numbers = re.findall(r"(?:^-)?\d+(?:[.,]\d+)?", label)
    return float(numbers[0].replace(",", ".")) if len(numbers) == 1 else None


def _parse_phase(label: str) -> float | None:
    phase = re.sub("(test|treatment|tx)$", "", normalize_header(label))
    return float(PHASES.index(phase)) if phase in PHASES else None


def _parse_date(label: str, pattern: str) -> float | None:
    parts = re.findall(r"\d+|\b[a-z]{3}", re.sub(r"[ t]\d\d?:\d\d.*", "", label))  # no time of day
    try:
        return float(datetime.strptime(" ".join(parts), pattern).toordinal())
    except ValueError:
        return None
