"""Mends the values that format 1 could store, and no view could read, and takes reasoning out of outputs.

No table changes. Each result gains the hash of its trace. Runs now hold their suite's folder, which a reader
of format 1 does not expect.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import op

from eval_pipeline.records.result import Step, trace_hash
from eval_pipeline.records.values import amount
from eval_pipeline.store.results import DAMAGED
from eval_pipeline.store.storable import format_1_fields, parse_stored, storable

revision = "2"
down_revision = "1"

_ROWS_AT_ONCE = 200


def upgrade() -> None:
    damaged = {"body": json.dumps({"error": DAMAGED}), "ok": False}
    _mend("results", "body", format_1_fields, damaged)
    _mend("results", "trace", lambda trace: storable(trace, redacted=False), {"trace": None})
    _add_trace_hashes()
    _mend("replies", "body", lambda reply: storable(reply, redacted=False), {})
    _mend("shifts", "state", _with_sound_spending, {})


def _mend(name: str, column: str, mended: Callable[[Any], Any], if_unreadable: dict[str, Any]) -> None:
    connection = op.get_bind()
    table = sa.table(name, sa.column("id"), sa.column("ok", sa.Boolean), sa.column(column))
    rest = query = (
        sa.select(table.c.id, table.c[column]).where(table.c[column].is_not(None)).order_by(table.c.id)
    )
    while rows := connection.execute(rest.limit(_ROWS_AT_ONCE)).all():
        rest = query.where(table.c.id > rows[-1].id)
        for row_id, text in rows:
            try:
                new = json.dumps(mended(parse_stored(text)), separators=(",", ":"))
                changes = {} if new == text else {column: new}
            except (ValueError, TypeError, AttributeError, RecursionError):
                changes = if_unreadable
            if changes:
                connection.execute(table.update().where(table.c.id == row_id), changes)


def _add_trace_hashes() -> None:
    connection = op.get_bind()
    table = sa.table("results", sa.column("id"), sa.column("body"), sa.column("trace"))
    rest = query = sa.select(table).where(table.c.trace.is_not(None)).order_by(table.c.id)
    while rows := connection.execute(rest.limit(_ROWS_AT_ONCE)).all():
        rest = query.where(table.c.id > rows[-1].id)
        for row_id, body, trace in rows:
            with suppress(ValueError, TypeError, KeyError, AttributeError):
                hashed = {"trace_hash": trace_hash(list(map(Step.from_json, json.loads(trace))))}
                new = json.dumps(json.loads(body) | hashed, separators=(",", ":"))
                connection.execute(table.update().where(table.c.id == row_id), {"body": new})


def _with_sound_spending(state: dict[str, Any]) -> dict[str, Any]:
    spent = {name: amount(value, type(value)) for name, value in state["spent"].items()}
    if None in spent.values():
        spent = {name: value or 0 for name, value in spent.items()} | {"unpriced_calls": spent["calls"]}
    return state | {"spent": spent, "held": amount(state["held"], float) or 0.0}
