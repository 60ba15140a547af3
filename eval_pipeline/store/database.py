"""The one SQL store for what cost time or money: SQLite in WAL mode, or PostgreSQL."""

import atexit
import os
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.exc import ArgumentError, DBAPIError

from eval_pipeline.records.problems import BadInput, StoreFault
from eval_pipeline.store.home import home
from eval_pipeline.store.leases import connection_name, this_process
from eval_pipeline.store.schema import FORMAT

_open: dict[tuple[int, str], "Store"] = {}


def open_store() -> "Store":
    """The store that the environment names, created or migrated if need be."""
    url = os.environ.get("EVAL_PIPELINE_DB")
    file = home() / "store.db"
    key = (os.getpid(), url or str(file))
    if key not in _open or not (url or file.exists()):
        _open[key] = Store(url or sa.URL.create("sqlite", database=str(file)))
    return _open[key]


class Store:
    """Connections and transactions. The queries are in this package's other files."""

    def __init__(self, url: str | sa.URL) -> None:
        self._engine = _engine(url)
        self._sqlite = self._engine.dialect.name == "sqlite"
        self.name = self._engine.url.database if self._sqlite else self._engine.url.render_as_string()
        try:
            self._migrate()
        except StoreFault as fault:
            raise BadInput(str(fault)) from None
        if self._sqlite:
            atexit.register(self._close, os.getpid())

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._faults(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self, suite: str) -> Iterator[sa.Connection]:
        """A transaction beside which no other, in any process, writes about this suite."""
        with self._faults(), self._engine.begin() as connection:
            if self._sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(
                    sa.select(sa.func.pg_advisory_xact_lock(zlib.crc32(suite.encode(errors="replace"))))
                )
            yield connection

    def _close(self, opened_by: int) -> None:
        """Moves what is in SQLite's log into its file, so that a copy of that file alone is whole."""
        if opened_by == os.getpid() and Path(self.name or "").exists():
            with suppress(StoreFault), self.reading() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").close()
            self._engine.dispose()

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except DBAPIError as error:
            cause = str(error.orig).strip().splitlines()[0]
            full = any(word in cause.lower() for word in ("is full", "no space", "disk i/o"))
            remedy = "Free some disk space" if full else "Check EVAL_PIPELINE_HOME and EVAL_PIPELINE_DB"
            raise StoreFault(f"The store {self.name} failed: {cause}. {remedy}, then run again.") from error

    def _migrate(self) -> None:
        with self.reading() as connection:
            if self._format(connection) == FORMAT:
                return
        from alembic import command
        from alembic.config import Config

        if self._sqlite:
            # Changing the journal mode does not wait for other connections, as all else does.
            with FileLock(f"{self.name}.lock"), self.reading() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with self.writing("") as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "eval_pipeline.store:migrations")
            command.upgrade(config, FORMAT)

    def _format(self, connection: sa.Connection) -> str | None:
        if not sa.inspect(connection).has_table("eval_pipeline_format"):
            return None
        found = connection.exec_driver_sql("SELECT version_num FROM eval_pipeline_format").scalar()
        if found is not None and not (found.isdigit() and int(found) <= int(FORMAT)):
            raise BadInput(
                f"The store {self.name} has format {found}, from a newer eval-pipeline; this one reads up to "
                f"{FORMAT}. Upgrade eval-pipeline. The store was left untouched."
            )
        return str(found) if found else None


def _engine(url: str | sa.URL) -> sa.Engine:
    try:
        parsed = sa.make_url(url)
        if parsed.drivername in ("postgres", "postgresql"):
            parsed = parsed.set(drivername="postgresql+psycopg2")
        if parsed.get_backend_name() == "postgresql":
            return _postgres(parsed)
    except ImportError:
        raise BadInput("EVAL_PIPELINE_DB needs the `postgres` extra of eval-pipeline. Install it.") from None
    except (ArgumentError, ValueError):
        parsed = None
    if parsed is None or parsed.get_backend_name() != "sqlite" or not parsed.database:
        raise BadInput(
            "EVAL_PIPELINE_DB is not a PostgreSQL URL. Write postgresql://user:password@host/name."
        )
    Path(parsed.database).parent.mkdir(parents=True, exist_ok=True)
    engine = sa.create_engine(parsed, connect_args={"timeout": 120, "isolation_level": None})

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        # Some builds of SQLite default to less in WAL mode, and a power cut would then lose paid answers.
        connection.execute("PRAGMA synchronous = FULL")

    return engine


def _postgres(url: sa.URL) -> sa.Engine:
    # Each end gives up on the other after 25 s without an answer. By default a machine that lost its power
    # would keep its claims, and perhaps the suite's lock, for two hours.
    probes = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}
    arguments = {"connect_timeout": 30, "client_encoding": "utf8", **probes}
    arguments = {key: value for key, value in arguments.items() if key not in url.query}
    arguments["application_name"] = connection_name(this_process())
    engine = sa.create_engine(url, pool_pre_ping=True, connect_args=arguments)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        settings = "".join(f"SET tcp_{name} = {value}; " for name, value in probes.items())
        with connection, connection.cursor() as cursor:
            cursor.execute(f"{settings}SET tcp_user_timeout = 25000")

    return engine
