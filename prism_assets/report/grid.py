"""The first screen's grid of claims against checks."""

from itertools import groupby
from typing import NamedTuple

import polars as pl

from prism_assets.pipeline.summary import Claim, GridCell, GridCheck, Summary

MAX_CLAIMS = 4  # more columns do not fit beside the figure


class Grid(NamedTuple):
    claims: list[Claim]
    groups: list[tuple[str, int]]  # each heading, with its number of claims
    rows: list[tuple[GridCheck, list[GridCell]]]
    omitted_count: int
    table: pl.DataFrame  # a row for each claim and check, with the omitted claims too


def build_grid(summary: Summary) -> Grid:
    claims = list(summary.claims[:MAX_CLAIMS])
    groups = [(group, len(list(run))) for group, run in groupby(claim.group for claim in claims)]
    rows = [(check, [check.evaluate(claim.row) for claim in claims]) for check in summary.checks]
    records = [
        (claim.group, claim.label, claim.effect, check.title, check.evaluate(claim.row).text)
        for claim in summary.claims
        for check in summary.checks
    ]
    columns = dict.fromkeys(["Group", "Claim", "Effect", "Check", "Result"], pl.String)
    table = pl.DataFrame(records, columns, orient="row")
    return Grid(claims, groups, rows, len(summary.claims) - len(claims), table)
