"""The record of the last complete run, by which an unchanged rerun is skipped.

It holds a digest of all that the run read and of all that it left in the output directory. Checking
it imports no Dagster, which alone takes longer than the check.
"""

import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from prism_assets.pipeline.code_version import compute_package_version
from prism_resources.errors import PrismError
from prism_resources.files import DIGEST_GLOB, compute_digest, hash_file, write_text
from prism_resources.resources.study import StudyContext
from prism_resources.storage.ledger import LEDGER_FILE
from prism_resources.storage.output_directory import CURRENT_FILE, STUDY_FILE, SWEEP_FILE_GLOBS

LAST_RUN_FILE = ".prism-run.json"
STATE_GLOBS = (
    *(LEDGER_FILE, CURRENT_FILE, STUDY_FILE, *SWEEP_FILE_GLOBS),
    f"derived/*/{DIGEST_GLOB}/*.parquet",
)
# Each Dagster run adds a file. After a failed one, only another run corrects the UI's status.
RUN_HISTORY_GLOBS = ("history/runs/*.db", f"processes/{DIGEST_GLOB * 2}.lock")
STUDY_FILE_PLACEHOLDER = "{study_file}"


class LastRun(BaseModel):
    digest: str
    # Result files, relative to the output directory, and the source files of users' own stages.
    paths: list[str]
    messages: list[str]


def save_last_run(
    study: StudyContext, seed_count: int | None, paths: list[str], messages: Iterable[str]
) -> None:
    """Record a complete run. `messages` are the lines that an unchanged rerun prints again."""
    record = LastRun(
        digest=_compute_run_digest(study, seed_count, paths),
        paths=paths,
        messages=[line.replace(str(study.file), STUDY_FILE_PLACEHOLDER) for line in messages],
    )
    write_text(study.output_directory.root / LAST_RUN_FILE, record.model_dump_json(indent=2))


def read_messages_if_current(study: StudyContext, seed_count: int | None) -> list[str] | None:
    """Return the last run's messages, or None if another run could give a different result."""
    path = study.output_directory.root / LAST_RUN_FILE
    if not path.is_file():
        return None
    # The full run reports whatever cannot be read.
    with study.output_directory.lock_or_raise(), suppress(PrismError, OSError, ValidationError):
        record = LastRun.model_validate_json(path.read_bytes())
        if record.digest == _compute_run_digest(study, seed_count, record.paths):
            return [m.replace(STUDY_FILE_PLACEHOLDER, str(study.file)) for m in record.messages]
    return None


def _compute_run_digest(study: StudyContext, seed_count: int | None, paths: list[str]) -> str:
    """Files count by their content, so a copy of the output directory has the same digest."""
    root, home = study.output_directory.root, study.output_directory.instance_home
    state = [str(path.relative_to(root)) for glob in STATE_GLOBS for path in root.glob(glob)]
    return compute_digest(
        [study.settings.to_toml(), seed_count, study.input_versions],
        study.settings.has_sweep and study.baseline_key,
        compute_package_version(),
        sorted(path.name for entry in sys.path for path in Path(entry).glob("*.dist-info")),
        {name: (root / name).is_file() and hash_file(root / name) for name in (*state, *paths)},
        sorted(path.name for glob in RUN_HISTORY_GLOBS for path in home.glob(glob)),
        [hash_file(path) for path in home.glob("dagster.yaml")],
    )
