"""Spares Dagster's SQLite files most of their waiting for the disk, while this process runs a suite.

Dagster opens and closes a connection for each event, and the last one to close checkpoints the whole log.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa


@contextmanager
def unhurried_checkpoints(folder: Path) -> Iterator[None]:
    """In WAL mode a commit still survives any kill of the process. Other databases are left alone."""
    held: dict[str, sqlite3.Connection] = {}

    def connected(connection: Any, _: Any) -> None:
        if not isinstance(connection, sqlite3.Connection):
            return
        file = connection.execute("PRAGMA database_list").fetchone()[2]
        if not Path(file).is_relative_to(folder):
            return
        connection.execute("PRAGMA synchronous = NORMAL")
        if file not in held and connection.execute("PRAGMA journal_mode").fetchone()[0] == "wal":
            held[file] = sqlite3.connect(file, check_same_thread=False, timeout=60)
            held[file].execute("PRAGMA schema_version").fetchall()

    sa.event.listen(sa.Pool, "connect", connected)
    try:
        yield
    finally:
        sa.event.remove(sa.Pool, "connect", connected)
        for connection in held.values():
            connection.close()
