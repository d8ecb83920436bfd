"""What a stage contributes to the report's first screen and to the terminal's summary."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from prism_assets.plotting.formatting import OUTCOME_LABELS

type Row = dict[str, Any]


class GridCell(NamedTuple):
    """One check of one claim. `detail` has the effect that remains, or why it was not run."""

    passed: bool | None
    detail: str = ""
    outcome: str | None = None  # replaces the usual label of `passed`

    @property
    def label(self) -> str:
        return self.outcome or OUTCOME_LABELS[self.passed]

    @property
    def text(self) -> str:
        return f"{self.label} ({self.detail})" if self.detail else self.label


class GridCheck(NamedTuple):
    """A row of the grid. `evaluate` gets a claim's `row`."""

    title: str
    explanation: str
    evaluate: Callable[[Row], GridCell]


class Claim(NamedTuple):
    """A column of the grid. Adjacent claims with one `group` share that heading."""

    group: str
    label: str
    effect: str
    row: Row
    link: str | None = None


@dataclass(frozen=True)
class Summary:
    """The stages' summaries are concatenated in order. The first figure is the one shown."""

    notices: Sequence[str] = ()
    design: Sequence[str] = ()  # sentences
    conclusion: Sequence[str] = ()  # clauses, with no capital of their own and no full stop
    figure: tuple[str, str] | None = None  # its path under figures/ with no suffix, and a caption
    claims: Sequence[Claim] = ()
    checks: Sequence[GridCheck] = ()  # they also apply to earlier stages' claims
    sensitivity: Sequence[tuple[str, str]] = ()  # with no claim: what each test could have found
