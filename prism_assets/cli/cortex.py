"""`prism cortex`."""

from functools import partial
from pathlib import Path

import click

from prism_assets.cli.list_options import codes_option, split_list
from prism_assets.cli.options import EXISTING_DIRECTORY, EXISTING_FILE, out_option
from prism_assets.cli.session import convert_errors, run_study
from prism_resources.config.study_file import parse_study
from prism_resources.storage.output_directory import OutputDirectory

list_option = partial(click.option, metavar="LIST", multiple=True, callback=split_list)


@click.command("cortex")
@click.option("--scores", type=EXISTING_FILE, help="Scores, with a row for each patient.")
@click.option("--trials", type=EXISTING_FILE, help="Responses or codes, with a row for each.")
@click.option("--session", metavar="first|last|all", help="The sessions of --trials to analyse.")
@codes_option
@list_option("--measures", help="Columns of --scores to analyse in place of errors.")
@list_option(
    "--higher-is",
    metavar="better|worse",
    help="The direction of --measures: one for all, or one for each.",
)
@click.option("--loads", type=EXISTING_FILE, help="Lesion loads by patient.")
@click.option("--masks", type=EXISTING_DIRECTORY, help="NIfTI lesion masks, named by patient id.")
@click.option("--mask-pattern", help="The masks' paths under --masks, as in {id}/lesion.nii.")
@click.option("--mask-threshold", type=float, help="For interpolated masks. Default: 0.5.")
@click.option("--atlas", type=EXISTING_FILE, help="A NIfTI label image. Default: JHU-189.")
@click.option("--labels", type=EXISTING_FILE, help="A table of that atlas's indices and names.")
@list_option("--regions", help='Names or indices, or "all".')
@list_option("--covariates", help="Columns of --scores, --trials or --loads.")
@click.option("--items", type=click.IntRange(1), help="The number of items administered.")
@out_option
def command(output_directory: OutputDirectory, **options: object) -> None:
    """Map patients' naming errors, or other scores, onto their lesions, with no model.

    Give --scores or --trials, and --loads or --masks. A LIST has commas between its values.
    """
    patients = {
        key: str(value) if isinstance(value, Path) else value
        for key, value in options.items()
        if value is not None
    }
    if not {"scores", "trials"} & patients.keys():
        raise click.UsageError("Give --scores or --trials.")
    if ("loads" in patients) == ("masks" in patients):
        raise click.UsageError("Give either --loads or --masks.")
    with convert_errors("prism cortex"):
        run_study(parse_study({"patients": patients}, Path.cwd()), output_directory)
