"""Connection pooling for one Dagster instance's SQLite event log.

For every event, Dagster creates an engine, compiles its statement again and reconnects, and SQLite
checkpoints its write-ahead log when the connection closes. That is most of a small seed's time.
Each run also gets a new database, whose tables Dagster creates in 20 synced transactions,
and most queries first inspect the schema.
"""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

import dagster as dg
from dagster._core.storage.event_log.sqlite.sqlite_event_log import (
    INDEX_SHARD_NAME,
    SqliteEventLogStorage,
)
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS
from sqlalchemy import Connection, Engine, StaticPool, create_engine

from prism_resources.files import write_bytes

SCHEMA_QUERIES = ("has_table", "has_asset_key_col", "has_secondary_index")


@contextmanager
def pool_sqlite_connections(instance: dg.DagsterInstance) -> Iterator[None]:
    """Keep the index and the latest run's database open. Any other storage is left as it is."""
    storage = instance.event_log_storage
    if not isinstance(storage, SqliteEventLogStorage):
        yield
        return
    engines: dict[str, Engine] = {}

    def open_engine(shard: str) -> Engine:
        _copy_empty_database(storage, shard)
        with SqliteEventLogStorage._connect(storage, shard):
            options = {"timeout": SQLITE_BUSY_TIMEOUT_SECONDS, "check_same_thread": False}
            url = storage.conn_string_for_shard(shard)
            engine = create_engine(url, poolclass=StaticPool, connect_args=options)
            with engine.begin() as connection:  # in WAL mode, NORMAL cannot corrupt the file
                connection.exec_driver_sql("PRAGMA synchronous = NORMAL")
            for other_shard in engines.keys() - {INDEX_SHARD_NAME}:
                engines.pop(other_shard).dispose()
        return engines.setdefault(shard, engine)

    @contextmanager
    def connect(shard: str) -> Iterator[Connection]:
        engine = engines.get(shard) or open_engine(shard)
        with storage._db_lock, engine.begin() as connection:
            yield connection

    overrides = {name: cache(getattr(storage, name)) for name in SCHEMA_QUERIES}
    vars(storage).update(overrides, _connect=connect)
    try:
        runs_path = Path(instance.root_directory, "history/runs.db")
        with closing(sqlite3.connect(runs_path)) as idle_connection:
            idle_connection.execute("PRAGMA schema_version").fetchall()  # opens its log
            yield
    finally:
        for name in (*SCHEMA_QUERIES, "_connect"):
            del vars(storage)[name]
        for engine in engines.values():
            engine.dispose()


def _copy_empty_database(storage: SqliteEventLogStorage, shard: str) -> None:
    if not (path := Path(storage.path_for_shard(shard))).exists():
        write_bytes(path, _build_empty_database())
        storage._initialized_dbs.add(shard)


@cache
def _build_empty_database() -> bytes:
    with tempfile.TemporaryDirectory() as directory:
        storage = SqliteEventLogStorage(directory)
        with storage.run_connection("empty"):
            pass
        return Path(storage.path_for_shard("empty")).read_bytes()
