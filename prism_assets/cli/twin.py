"""`prism twin`."""

import click
import polars as pl

from prism_assets.cli.options import out_option
from prism_assets.cli.session import convert_errors
from prism_resources.result_csv import escape_formulas
from prism_resources.storage.output_directory import OutputDirectory


@click.command("twin")
@click.argument("patient")
@click.argument("stimuli", metavar="PICTURE...", nargs=-1, required=True)
@out_option
def command(patient: str, stimuli: tuple[str, ...], output_directory: OutputDirectory) -> None:
    """Name pictures, or complete sentences, with the lesion that is a patient's twin.

    It prints CSV. A twin is a research surrogate, not a clinical tool.
    """
    from prism_assets.twin import load_twin

    with convert_errors(output_directory.find_study_file()):
        twin = load_twin(output_directory.root, patient)
        responses = pl.DataFrame({"shown": stimuli, "response": twin.name(*stimuli)})
    click.echo(twin.description, err=True)
    click.echo(escape_formulas(responses).write_csv().encode(), nl=False)
