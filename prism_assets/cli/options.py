"""The arguments and options that several commands share."""

from pathlib import Path

import click

from prism_resources.storage.output_directory import OutputDirectory

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
EXISTING_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)

study_argument = click.argument(
    "study_file", metavar="[STUDY.toml]", required=False, type=click.Path(path_type=Path)
)
out_option = click.option(
    "--out",
    "output_directory",
    type=click.Path(file_okay=False, path_type=Path),
    callback=lambda _context, _parameter, path: OutputDirectory.resolve(path),
    metavar="DIR",
    help="The output directory. Default: $PRISM_OUT, or ./prism-out.",
)
scheduler_option = click.option(
    "--scheduler",
    metavar="ADDRESS",
    envvar="PRISM_SCHEDULER",
    help="A Dask scheduler, whose workers run the model. Default: this process runs it.",
)
