"""`prism analyze`."""

from pathlib import Path

import click

from prism_assets.cli.options import EXISTING_FILE, out_option
from prism_assets.cli.session import convert_errors, run_study
from prism_resources.config.study_file import parse_study
from prism_resources.storage.output_directory import OutputDirectory


@click.command("analyze")
@click.argument("discovery", metavar="DISCOVERY.csv", type=EXISTING_FILE)
@click.argument("validation", metavar="[VALIDATION.csv]", required=False, type=EXISTING_FILE)
@out_option
def command(discovery: Path, validation: Path | None, output_directory: OutputDirectory) -> None:
    """Analyse seed summaries in the paper's format, with no model.

    They may be CSV, TSV, Excel or Parquet. Replication needs a second file, or a Cohort column.
    """
    paths = [str(path) for path in (discovery, validation) if path]
    with convert_errors(discovery):
        run_study(parse_study({"summaries": paths}, Path.cwd()), output_directory)
