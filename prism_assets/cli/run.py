"""`prism run`."""

from pathlib import Path

import click

from prism_assets.cli.options import (
    EXISTING_DIRECTORY,
    out_option,
    scheduler_option,
    study_argument,
)
from prism_assets.cli.session import convert_errors, run_study
from prism_resources.config.study_file import QUICK_START, read_study
from prism_resources.storage.output_directory import OutputDirectory


@click.command("run")
@study_argument
@out_option
@scheduler_option
@click.option(
    "--seeds",
    "seed_count",
    type=click.IntRange(1),
    metavar="N",
    help="Run only the first N planned seeds for now. The results are marked interim.",
)
@click.option(
    "--from",
    "source_path",
    type=EXISTING_DIRECTORY,
    metavar="DIR",
    help="Start from the responses saved in another output directory.",
)
def command(
    study_file: Path | None,
    output_directory: OutputDirectory,
    scheduler: str | None,
    seed_count: int | None,
    source_path: Path | None,
) -> None:
    """Run or resume a study.

    With no file: the study that the output directory holds, or else the quick start.
    """
    source = OutputDirectory.resolve(source_path) if source_path else None
    path = study_file or (source or output_directory).find_study_file()
    with convert_errors(path):
        settings = read_study(path)
        click.echo(f"Study: {'the quick start, a demonstration' if path == QUICK_START else path}")
        run_study(settings, output_directory, scheduler, source, study_file, seed_count)
