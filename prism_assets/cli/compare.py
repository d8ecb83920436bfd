"""`prism compare`."""

from pathlib import Path

import click

from prism_assets.cli.options import EXISTING_DIRECTORY, out_option
from prism_assets.cli.session import convert_errors, run_study
from prism_resources.config.study_file import parse_study, read_study
from prism_resources.storage.output_directory import OutputDirectory


@click.command("compare")
@click.argument("paths", metavar="DIR DIR...", nargs=-1, required=True, type=EXISTING_DIRECTORY)
@out_option
def command(paths: tuple[Path, ...], output_directory: OutputDirectory) -> None:
    """Compare the layer profiles of studies from `run` or `analyze`, with no model.

    The studies' directories are only read. Every pair of them is compared.
    """
    if len(paths) < 2:
        raise click.UsageError("Give the output directories of at least two studies.")
    with convert_errors("prism compare"):
        studies = [read_study(OutputDirectory.resolve(path).get_study_file()) for path in paths]
        keys = {
            "compare": list(map(str, paths)),
            "confirmatory": [name for study in studies for name in study.confirmatory],
            "permutations": max(study.permutations for study in studies),
        }
        settings = parse_study(keys, Path.cwd())
        output_directory.check_paths(settings, [])  # before the lock file is written
        run_study(settings, output_directory)
