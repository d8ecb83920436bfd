"""The Dagster instance that the command line and the UI share."""

import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dagster as dg
import yaml
from filelock import FileLock, Timeout
from sqlalchemy.exc import DatabaseError

from prism_assets.deployment.sqlite_pool import pool_sqlite_connections
from prism_assets.pipeline.partitions import GPU_POOL
from prism_resources.errors import PrismError
from prism_resources.resources.runs import fail_orphaned_runs
from prism_resources.storage.ledger import raise_on_conflict
from prism_resources.storage.output_directory import OutputDirectory

SETTINGS_FILE = Path(__file__).with_name("dagster.yaml")
INSTANCE_ENTRIES = ("dagster.yaml", "history", "schedules", "storage")
POSTGRES_SCHEME = "postgresql+psycopg2"
COMMAND_SETTINGS = {
    # Dagster would pipe the terminal through helper processes, which print tracebacks on Ctrl-C.
    "compute_logs": {
        "module": "dagster._core.storage.noop_compute_log_manager",
        "class": "NoOpComputeLogManager",
    },
}
UI_SETTINGS = {
    "run_launcher": {"module": "prism_assets.deployment.launcher", "class": "WorkerRunLauncher"},
    "run_queue": {"dequeue_interval_seconds": 1},
    "concurrency": {
        "pools": {"default_limit": 1, "granularity": "run"},
        "runs": {"max_concurrent_runs": 1},  # runs in one directory take turns
    },
    "python_logs": {"python_log_level": "INFO"},  # or every event is printed in the terminal
}


def get_instance_home(output_directory: OutputDirectory) -> Path:
    """Return PRISM_INSTANCE, or else the subdirectory `dagster`, unless that is a foreign one."""
    home = output_directory.instance_home
    if os.environ.get("PRISM_INSTANCE"):
        return home.resolve()
    settings = home / SETTINGS_FILE.name
    has_prism_settings = settings.is_file() and settings.read_bytes() == SETTINGS_FILE.read_bytes()
    if not has_prism_settings and not (home / "processes").is_dir():
        paths = [home] if home.is_file() else [home / name for name in INSTANCE_ENTRIES]
        raise_on_conflict(filter(Path.exists, paths))
    return home.resolve()


@contextmanager
def open_instance(output_directory: OutputDirectory) -> Iterator[dg.DagsterInstance]:
    """Yield the instance for a command that executes its runs itself."""
    home = get_instance_home(output_directory)
    with _open_home(home, COMMAND_SETTINGS) as instance, pool_sqlite_connections(instance):
        yield instance


@contextmanager
def open_ui_instance(output_directory: OutputDirectory) -> Iterator[dg.DagsterInstance]:
    """Yield the instance for `prism ui`. Two sets of daemons would launch each run twice."""
    home = get_instance_home(output_directory)
    with _open_home(home, UI_SETTINGS) as instance:
        try:
            lock = FileLock(home / "processes" / "ui.lock").acquire(blocking=False)
        except Timeout as error:
            raise PrismError(f"{home}: another `prism ui` is serving it. Use that one.") from error
        with lock:
            yield instance


@contextmanager
def _open_home(home: Path, settings: Mapping[str, object]) -> Iterator[dg.DagsterInstance]:
    """Yield the instance in `home`, after failing the runs of killed processes."""
    try:
        if not (home / "history").exists():
            _create_instance(home)
        with _connect_to_storage(home, settings) as instance:
            # The daemon would set this too late for the first runs in its queue.
            if GPU_POOL not in instance.event_log_storage.get_concurrency_keys():
                instance.event_log_storage.initialize_concurrency_limit_to_default(GPU_POOL)
            fail_orphaned_runs(instance)
            yield instance
    except (DatabaseError, sqlite3.DatabaseError) as error:
        raise PrismError(
            f"{home}: cannot use the history of runs ({getattr(error, 'orig', error)}). Free some "
            "disk space, or delete that directory: it holds no results. Then run again to resume."
        ) from error


def _connect_to_storage(home: Path, settings: Mapping[str, object]) -> dg.DagsterInstance:
    """PRISM's settings replace those in the dagster.yaml of `home`, which may choose a storage."""
    path = home / SETTINGS_FILE.name
    try:
        # Dagster finds that file by a glob pattern, and so misses it in a path with "[".
        saved = yaml.safe_load(path.read_bytes()) if path.exists() else None
        overrides = {**(saved or {}), **yaml.safe_load(SETTINGS_FILE.read_bytes()), **settings}
        if postgres := overrides.get("storage", {}).get("postgres"):
            _select_psycopg2(postgres)
        return dg.DagsterInstance.local_temp(str(home), overrides=overrides)
    except DatabaseError, sqlite3.DatabaseError, OSError:
        raise
    except Exception as error:  # YAML, Dagster and each storage have their own exceptions
        raise PrismError(
            f"{path}: Dagster cannot start with these settings ({error.__cause__ or error}). A "
            "Postgres storage needs PRISM's extra `postgres`, and a server that is running."
        ) from error


def _select_psycopg2(postgres: dict[str, Any]) -> None:
    """Dagster's Postgres storage fails with psycopg 3, which is SQLAlchemy's default driver."""
    if "postgres_db" in postgres:
        postgres["postgres_db"].setdefault("scheme", POSTGRES_SCHEME)
        return
    url = postgres["postgres_url"]
    owner, key = (os.environ, url["env"]) if isinstance(url, dict) else (postgres, "postgres_url")
    if key in owner:
        owner[key] = re.sub("^postgres(ql)?://", f"{POSTGRES_SCHEME}://", owner[key])


def _create_instance(home: Path) -> None:
    """Dagster cannot open a partly created database, so each is created aside and then renamed."""
    (home / "processes").mkdir(parents=True, exist_ok=True)  # marks the instance as PRISM's
    temp_home = Path(tempfile.mkdtemp(dir=home, prefix=".new-"))
    shutil.copyfile(SETTINGS_FILE, temp_home / SETTINGS_FILE.name)
    with dg.DagsterInstance.local_temp(str(temp_home)) as instance:
        instance.get_runs_count()
        instance.all_instigator_state()
    for entry in sorted(temp_home.iterdir(), key=lambda entry: entry.name == "history"):
        if not (home / entry.name).exists():
            entry.rename(home / entry.name)
    shutil.rmtree(temp_home)
