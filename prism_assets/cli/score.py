"""`prism score`."""

from pathlib import Path

import click

from prism_assets.cli.list_options import codes_option
from prism_assets.cli.options import EXISTING_FILE
from prism_assets.cli.session import convert_errors


@click.command("score")
@click.argument("file", type=EXISTING_FILE)
@click.option("--overrides", type=EXISTING_FILE, help="A table of target, response and category.")
@codes_option
def command(file: Path, overrides: Path | None, codes: dict[str, str] | None) -> None:
    """Score a table of targets and responses, and print it as CSV with each category and reason.

    If it has your own codes, in a column named code or category, their agreement with PRISM's goes
    to standard error.
    """
    from prism_assets.cli.transcripts import print_scores

    with convert_errors(file):
        print_scores(file, overrides, codes)
