"""Keeps Dagster's SQLite files open while a run writes its events.

For each statement Dagster makes an engine, compiles the SQL anew, and closes the file, which rewrites its
log and waits for the disk. That is most of what an event costs. Like `unmarked.py`, this file uses Dagster's
internals, and is a reason for the cap on its version.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import dagster as dg
import sqlalchemy as sa

_BUSY_SECONDS = 30
_INDEX = "index"
"""The file that the storage sets up as it opens."""


@contextmanager
def kept_connections(instance: dg.DagsterInstance) -> Iterator[None]:
    """Does nothing on any other storage, or inside another such block."""
    from dagster._core.storage.event_log import SqliteEventLogStorage
    from dagster._core.storage.runs import SqliteRunStorage

    log, runs = instance.event_log_storage, instance.run_storage
    with ExitStack() as stack:
        if type(log) is SqliteEventLogStorage and "_connect" not in vars(log):
            _keep_event_log(log, stack)
            if type(runs) is SqliteRunStorage:
                _replace(runs, "connect", _engine(runs._conn_string, stack).begin, stack)
        yield


def _keep_event_log(log: Any, stack: ExitStack) -> None:
    """It has a file for each run, and one for the index."""

    @cache
    def engine_of(shard: str) -> sa.Engine:
        engine = _engine(log.conn_string_for_shard(shard), stack)
        sa.event.listen(engine, "connect", _without_waiting_for_the_disk)
        if shard != _INDEX:
            log._initdb(engine)
        return engine

    @contextmanager
    def connect(shard: str) -> Iterator[sa.Connection]:
        with log._db_lock, engine_of(shard).begin() as connection:
            yield connection

    _replace(log, "_connect", connect, stack)
    # Each event asks these about the schema, which only `dagster instance migrate` changes.
    has_columns = log.has_asset_key_index_cols()
    _replace(log, "_has_asset_key_index_cols_on_connection", lambda _: has_columns, stack)
    for name in ("has_table", "has_asset_key_col"):
        _replace(log, name, cache(getattr(log, name)), stack)


def _engine(url: str, stack: ExitStack) -> sa.Engine:
    engine = sa.create_engine(url, connect_args={"timeout": _BUSY_SECONDS})
    stack.callback(engine.dispose)
    return engine


def _replace(storage: object, method: str, ours: object, stack: ExitStack) -> None:
    setattr(storage, method, ours)
    stack.callback(delattr, storage, method)


def _without_waiting_for_the_disk(connection: Any, _: Any) -> None:
    """A power cut may then lose the last events, and damages nothing. Results are in the store."""
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=NORMAL")
