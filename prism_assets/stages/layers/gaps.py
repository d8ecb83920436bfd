"""Descriptions of the seeds, layers and doses that a study's summaries lack."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from prism_assets.plotting.formatting import format_count, format_truncated_list
from prism_assets.stages.layers.cells import Cells, split_cells_by_cohort
from prism_assets.stats.profiles import is_sparse


def describe_gaps(summaries: pl.DataFrame) -> list[str]:
    """Return a sentence per gap. A gap that both cohorts have is reported once."""
    cohorts_by_gap: dict[str, list[str]] = {}
    for cells in split_cells_by_cohort(summaries):
        for gap in _describe_cohort_gaps(cells):
            cohorts_by_gap.setdefault(gap, []).append(cells.cohort)
    return [f"In {' and '.join(cohorts)}, {gap}" for gap, cohorts in cohorts_by_gap.items()]


def _describe_cohort_gaps(cells: Cells) -> Iterator[str]:
    present = ~np.isnan(cells.shares[0])  # [seeds, layers, doses]
    has_layer = present.any(axis=2)
    is_scored = has_layer.any(axis=1)
    is_sampled, is_complete = has_layer.any(axis=0), has_layer[is_scored].all(axis=0)
    if (step := np.diff(cells.layers).max(initial=1)) > 1:
        yield f"layers are sampled in steps of {step}. A cluster speaks for the sampled ones only."
    if not is_sampled.all():
        layers = format_truncated_list("layer", cells.layers[~is_sampled])
        yield f"no seed has {layers}. No cluster spans a gap."
    if not is_scored.all():
        yield f"nothing is scored for {format_truncated_list('seed', cells.seeds[~is_scored])}."
    if (is_partial := is_sampled & ~is_complete).any():
        layers = format_truncated_list("layer", cells.layers[is_partial])
        yield f"some seeds lack {layers}. The other seeds are used."
    has_dose = present.any(axis=1)
    is_used = has_dose.any(axis=0)
    if sparse := is_sparse(has_dose):
        seeds_per_dose = format_count(has_dose.sum(axis=0).max(), "seed")
        yield (
            f"the design is sparse: each seed has {has_dose.sum(axis=1).max()} of the "
            f"{is_used.sum()} doses, and each dose has {seeds_per_dose}. Tests and "
            "intervals err on the safe side."
        )
    expected = present[has_layer[..., None] & (has_dose[:, None] if sparse else is_used)]
    if missing_count := int((~expected).sum()):
        verb = "is" if missing_count == 1 else "are"
        yield (
            f"{format_count(missing_count, 'cell')} of {expected.size:,} {verb} missing. "
            "A layer's average is over the doses that it has."
        )
