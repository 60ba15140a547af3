"""Runs, and the snapshots that they were made from."""

import hashlib
import json
import zlib
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from eval_pipeline.records.run import Command, Run
from eval_pipeline.store import schema
from eval_pipeline.store.database import Store


def list_runs(connection: sa.Connection, suite: str, trials: bool = False) -> list[Run]:
    """Newest first. With `trials` it lists those instead of the user's own runs."""
    query = sa.select(schema.runs).where(schema.runs.c.suite == suite).order_by(schema.runs.c.created.desc())
    return [run for run in map(_run, connection.execute(query)) if bool(run.search) is trials]


def runs_of(store: Store, suite: str) -> list[Run]:
    with store.reading() as connection:
        return list_runs(connection, suite)


def get_run(connection: sa.Connection, run_id: str) -> Run | None:
    row = connection.execute(sa.select(schema.runs).where(schema.runs.c.id == run_id)).first()
    return _run(row) if row else None


def save_run(connection: sa.Connection, run: Run) -> None:
    details = asdict(run)
    row = {name: details.pop(name) for name in schema.runs.c.keys() if name != "details"}  # noqa: SIM118
    row["details"] = json.dumps(details)
    if not connection.execute(schema.runs.update().where(schema.runs.c.id == run.id), row).rowcount:
        connection.execute(schema.runs.insert(), row)


def snapshot_id(suite: str, value: Any) -> str:
    """Returns the id that a JSON value has, or would have, as a snapshot of the suite."""
    return _encoded(suite, value)[0]


def save_snapshot(connection: sa.Connection, suite: str, value: Any) -> str:
    """Stores a JSON value once for each suite, and returns its id."""
    key, text = _encoded(suite, value)
    if not connection.scalar(sa.select(schema.snapshots.c.id).where(schema.snapshots.c.id == key)):
        connection.execute(schema.snapshots.insert(), {"id": key, "body": zlib.compress(text, 1)})
    return key


def _encoded(suite: str, value: Any) -> tuple[str, bytes]:
    text = json.dumps(value, separators=(",", ":")).encode()
    return hashlib.sha256(suite.encode(errors="surrogatepass") + b"\0" + text).hexdigest()[:24], text


def load_snapshot(connection: sa.Connection, key: str) -> Any:
    query = sa.select(schema.snapshots.c.body).where(schema.snapshots.c.id == key)
    return json.loads(zlib.decompress(connection.execute(query).scalar_one()))


def _run(row: sa.Row[Any]) -> Run:
    columns = row._asdict()
    details = json.loads(columns.pop("details"))
    command = details.pop("command", None)
    return Run(**details, **columns, command=command and Command(**command))
