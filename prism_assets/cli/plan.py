"""`prism plan`."""

from contextlib import closing
from itertools import chain
from pathlib import Path

import click

from prism_assets.cli.options import out_option, scheduler_option, study_argument
from prism_assets.cli.session import convert_errors
from prism_resources.config.study_file import read_study
from prism_resources.errors import PrismError
from prism_resources.storage.output_directory import OutputDirectory


def _check_effect(
    _context: click.Context, _parameter: click.Parameter, points: float | None
) -> float | None:
    if points is not None and not 0 < points < 100:  # also NaN
        raise click.BadParameter("Give percentage points, above 0 and below 100, such as 5.")
    return points


@click.command("plan")
@study_argument
@out_option
@scheduler_option
@click.option(
    "--pilot/--no-pilot",
    default=None,
    help="Find the σ between harmless and fatal. Default: unless --effect is given.",
)
@click.option(
    "--effect",
    type=float,
    callback=_check_effect,
    metavar="POINTS",
    help="Also give the cheapest design with 90% power for a band of this many percentage points.",
)
def command(
    study_file: Path | None,
    output_directory: OutputDirectory,
    scheduler: str | None,
    pilot: bool | None,
    effect: float | None,
) -> None:
    """Time a few cells, and print the study's trials, hours, memory and disk.

    `prism run` reuses the baseline and the timed cells. Existing results stay as they are.
    """
    from prism_assets.stages.layers.power import check_layers, describe_power
    from prism_assets.stages.sweep.planning import Planner
    from prism_resources.resources.model import StudyModel
    from prism_resources.resources.study import StudyContext

    study_file = study_file or output_directory.find_study_file()
    with convert_errors(study_file):
        study = StudyContext(read_study(study_file), output_directory)
        if not study.settings.has_sweep:
            raise PrismError(
                f"{study_file}: this study runs no model, so there is nothing to plan."
            )
        output_directory.check_paths(study.settings, ())
        with output_directory.lock_or_raise(), closing(StudyModel(study, scheduler)) as model:
            planner = Planner(study, model)
            sections = [planner.describe_cost()]
            if pilot or (pilot is None and effect is None):
                sections.append(planner.describe_pilot())
            if effect is not None:
                check_layers(study)
                sections.append(describe_power(planner, effect))
            for line in chain(*sections):
                click.echo(line)
