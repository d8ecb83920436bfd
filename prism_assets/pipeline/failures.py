"""How a run reports an error in Dagster's UI and logs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import format_exc

import dagster as dg

from prism_resources.errors import PrismError, RedactedError, SettingError
from prism_resources.storage.output_directory import OutputDirectory


@contextmanager
def convert_to_failure(run: dg.DagsterRun, study_file: Path) -> Iterator[None]:
    """Dagster shows a Failure's message first, and any other error's under its own traceback.

    In a run that a command or a notebook executes, the PrismError passes through.
    """
    try:
        yield
    except PrismError as error:
        if not run.job_code_origin:
            raise
        location = f"{study_file}: " if isinstance(error, SettingError) else ""
        raise dg.Failure(f"{location}{error}") from None


def call_redacted[T](compute: Callable[[], T], output_directory: OutputDirectory, name: str) -> T:
    """Call `compute` for the asset `name`. Its error goes to a local file, and not into the log."""
    ledger, path = output_directory.ledger, output_directory.root / "derived" / name / "error.txt"
    for stale_path in ledger.select_owned([path]):
        stale_path.unlink()
    try:
        return compute()
    except Exception as error:
        original, text = error, f"{error}\n" if isinstance(error, PrismError) else format_exc()
    # Outside the handler, because Dagster also logs an exception's context.
    with ledger.write(path) as temp_path:
        temp_path.write_text(text, encoding="utf-8", errors="backslashreplace")
    raise RedactedError(
        f"{name} failed. The message may name patients, so it is only in {path}.", original
    )
