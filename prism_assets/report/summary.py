"""The stages' summaries as one: the first screen of the report, and the terminal's summary."""

from collections.abc import Sequence
from dataclasses import replace

from prism_assets.pipeline.stage import Stage, call_with_tables
from prism_assets.pipeline.summary import Summary
from prism_resources.resources.study import StudyContext
from prism_resources.resources.table_cache import TableCache

MAX_SENTENCES = 3


def collect_summary(
    stages: Sequence[Stage], study: StudyContext, table_cache: TableCache
) -> Summary:
    """Return the merged summary. Its conclusion has whole sentences, at most MAX_SENTENCES."""
    parts = [call_with_tables(s.summarize, study, table_cache) for s in stages if s.summarize]
    if interim := table_cache.describe_interim():
        parts.insert(
            0, Summary([f"{interim} Do not publish these numbers, or stop on seeing them."])
        )
    parts = list(filter(None, parts))
    fields = ("notices", "design", "conclusion", "claims", "checks", "sensitivity")
    merged = Summary(
        figure=next((part.figure for part in parts if part.figure), None),
        **{name: [item for part in parts for item in getattr(part, name)] for name in fields},
    )
    clauses, last = merged.conclusion, MAX_SENTENCES - 1
    texts = filter(None, [*clauses[:last], "; ".join(clauses[last:])])
    return replace(merged, conclusion=[f"{text[0].upper()}{text[1:]}." for text in texts])


def format_summary(summary: Summary) -> list[str]:
    return [*summary.notices, *summary.design, *summary.conclusion]
