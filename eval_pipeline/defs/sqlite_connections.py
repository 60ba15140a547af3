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


@contextmanager
def kept_connections(instance: dg.DagsterInstance) -> Iterator[None]:
    """Does nothing on any other storage, or inside another such block."""
    from dagster._core.storage.event_log import SqliteEventLogStorage

    log = instance.event_log_storage
    if type(log) is not SqliteEventLogStorage or "_connect" in vars(log):
        yield
        return

    @cache
    def engine_of(shard: str) -> sa.Engine:
        engine = sa.create_engine(log.conn_string_for_shard(shard), connect_args={"timeout": _BUSY_SECONDS})
        stack.callback(engine.dispose)
        sa.event.listen(engine, "connect", _without_waiting_for_the_disk)
        log._initdb(engine)
        return engine

    @contextmanager
    def connect(shard: str) -> Iterator[sa.Connection]:
        with log._db_lock, engine_of(shard).begin() as connection:
            yield connection

    with ExitStack() as stack:
        vars(log)["_connect"] = connect
        stack.callback(vars(log).pop, "_connect")
        yield


def _without_waiting_for_the_disk(connection: Any, _: Any) -> None:
    """A power cut may then lose the last events, and damages nothing. Results are in the store."""
    connection.execute("PRAGMA journal_mode=WAL")
    connection.execute("PRAGMA synchronous=NORMAL")
