"""Simulated studies, for measuring the statistics. Nothing here comes from a model."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from itertools import product

import numpy as np
import polars as pl

from prism_resources.naming.categories import CATEGORIES

ITEM_COUNT = 158


def simulate_summaries(seeds: range, layers: int = 40, steps: int = 10) -> pl.DataFrame:
    """Return counts on a grid of steps × steps doses, with more Formal errors in layers 22–31."""
    doses = np.arange(1, steps + 1) / steps
    cells = np.array(list(product(seeds, range(layers), 2 * doses, doses)))
    _, layer, sigma, rho = cells.T
    error_scale = np.tanh(sigma * np.sqrt(rho))
    errors = error_scale[:, None] * [0.08, 0.1, 0.04, 0.03, 0.02, 0.06, 0.2]
    errors[:, 2] += 0.2 * error_scale * ((layer >= 22) & (layer <= 31))
    errors[:, 6] *= 1.5 - layer / layers
    shares = np.column_stack([1 - errors.sum(axis=1), errors])
    counts = np.random.default_rng(seeds.start).multinomial(ITEM_COUNT, shares)
    cell_keys = pl.DataFrame(
        cells * [1, 1, 1, 100], schema=["Seed", "Layer", "NoiseStd", "Percent"]
    )
    rounded_keys = cell_keys.with_columns(pl.all().round(6)).cast({"Seed": int, "Layer": int})
    return rounded_keys.hstack(pl.DataFrame(counts, schema=CATEGORIES))


def parse_study_count(description: str | None, default: int) -> int:
    """Parse `--studies` from the command line, print it and return it."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--studies", type=int, default=default)
    study_count = parser.parse_args().studies
    print(f"{study_count} simulated studies a row.")
    return study_count


def print_shares[Case](
    title: str,
    evaluate: Callable[[Case, np.random.Generator], Sequence[float]],
    cases: Mapping[str, Case],
    study_count: int,
) -> None:
    """Print a Markdown table with a row per case: each outcome's mean over the studies."""
    print(f"\n| {title} |\n{'|---' * (title.count('|') + 1)}|")
    for case_index, (name, case) in enumerate(cases.items()):
        outcomes = [
            evaluate(case, np.random.default_rng([case_index, study]))
            for study in range(study_count)
        ]
        shares = " | ".join(f"{share:z.1%}" for share in np.nanmean(outcomes, axis=0))
        print(f"| {name} | {shares} |", flush=True)
