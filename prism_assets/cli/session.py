"""What surrounds a command's work: its error messages, its runner and its final summary."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from prism_assets.cli.interrupts import convert_to_interrupt
from prism_assets.report import FINDINGS_FILE, REPORT_FILE
from prism_resources.config.study import Study
from prism_resources.errors import PrismError, RedactedError, SettingError
from prism_resources.storage.output_directory import OutputDirectory

if TYPE_CHECKING:
    from prism_assets.cli.runner import JobRunner

EXIT_INTERRUPTED = 130


@contextmanager
def convert_errors(source: Path | str) -> Iterator[None]:
    """Report an error that the user can fix without a traceback. `source` holds the settings."""
    try:
        try:
            yield
        except RedactedError as error:  # the terminal may name patients
            raise error.original from None
    except SettingError as error:
        raise click.ClickException(f"{source}: {error}") from error
    except PrismError as error:
        raise click.ClickException(str(error)) from error
    except BrokenPipeError:
        raise  # click exits silently
    except OSError as error:
        raise click.ClickException(f"{error}. Saved work is kept; fix this and rerun.") from error


@contextmanager
def run_and_summarize(
    settings: Study,
    output_directory: OutputDirectory,
    scheduler: str | None = None,
    source: OutputDirectory | None = None,
    study_file: Path | None = None,
) -> Iterator[JobRunner]:
    """Yield the study's runner, and print the summary when the block succeeds."""
    from prism_assets.cli.runner import open_runner

    _print_inputs(settings)
    try:
        with (
            convert_to_interrupt(),
            open_runner(
                settings, output_directory, click.echo, scheduler, source, study_file
            ) as runner,
        ):
            yield runner
    except KeyboardInterrupt:
        click.echo("\nStopped. Finished work is saved: run again to resume.", err=True)
        sys.exit(EXIT_INTERRUPTED)
    _print_summary(output_directory)


def run_study(
    settings: Study,
    output_directory: OutputDirectory,
    scheduler: str | None = None,
    source: OutputDirectory | None = None,
    study_file: Path | None = None,
    seed_count: int | None = None,
) -> None:
    """Run the study unless nothing has changed since its last run, and print its summary."""
    from prism_assets.cli.last_run import read_messages_if_current
    from prism_resources.resources.study import StudyContext

    study = StudyContext(settings, output_directory, study_file)
    if source or (messages := read_messages_if_current(study, seed_count)) is None:
        with run_and_summarize(settings, output_directory, scheduler, source, study_file) as runner:
            runner.run_study(seed_count, source)
        return
    _print_inputs(settings)
    click.echo("\n".join([*messages, "Nothing has changed since the last run."]))
    _print_summary(output_directory)


def _print_inputs(settings: Study) -> None:
    for path, key in settings.input_paths.items():
        click.echo(f"Input: {key} = {path}")


def _print_summary(output_directory: OutputDirectory) -> None:
    root = output_directory.root
    summary, _, _ = (root / FINDINGS_FILE).read_text(encoding="utf-8").partition("\n\n")
    click.echo(f"\n{summary.rstrip()}")
    click.echo(f"Report:  {root / REPORT_FILE}")
    click.echo(f"Details: {FINDINGS_FILE}, figures/ and tables/, beside it")
    click.echo(f"Explore: prism ui --out {shlex.quote(str(root))}")
