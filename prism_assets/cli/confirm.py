"""`prism confirm`."""

import click

from prism_assets.cli.options import out_option, scheduler_option
from prism_assets.cli.session import convert_errors, run_and_summarize
from prism_resources.config.study_file import parse_study, read_study
from prism_resources.errors import SettingError
from prism_resources.storage.output_directory import OutputDirectory


@click.command("confirm")
@out_option
@scheduler_option
@click.option("--seeds", type=int, metavar="N", help="The number of new seeds. Default: 12.")
@click.option("--clusters", type=int, metavar="N", help="Test only the N leading clusters.")
@click.option(
    "--window",
    "windows",
    multiple=True,
    help='Test this, such as "Phonemic > Semantic 22-31", in place of the replicated clusters.',
)
def command(
    output_directory: OutputDirectory,
    scheduler: str | None,
    windows: tuple[str, ...],
    **counts: int | None,
) -> None:
    """Run or resume stage 3: lesion each replicated cluster whole, against control windows.

    The options are saved in the output directory's study, as its [confirm] table.
    """
    options = {"windows": list(windows) or None, **counts}
    with convert_errors(output_directory.find_study_file()):
        settings = read_study(output_directory.get_study_file())
        if not settings.has_sweep:
            raise SettingError("model: stage 3 lesions a model, and this study has no sweep.")
        table = settings.confirm.model_dump() | {k: v for k, v in options.items() if v is not None}
        confirm = parse_study({"confirm": table}, output_directory.root).confirm
        settings = settings.model_copy(update={"confirm": confirm})
        with run_and_summarize(settings, output_directory, scheduler) as runner:
            runner.run_confirmation()
