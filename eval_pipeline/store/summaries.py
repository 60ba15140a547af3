"""A cache of what was computed from each run. Deleting it loses nothing."""

import json
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from eval_pipeline.store.home import home
from eval_pipeline.store.schema import replies


def load_summary(run: str) -> dict[str, Any]:
    """Empty if there is none that can be read."""
    try:
        return dict(json.loads(_path(run).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def save_summary(run: str, summary: dict[str, Any]) -> None:
    draft = _path(uuid.uuid4().hex)
    with suppress(OSError):
        draft.parent.mkdir(exist_ok=True)
        draft.write_text(json.dumps(summary), encoding="utf-8")
        draft.replace(_path(run))


def forget_summary(run: str) -> None:
    _path(run).unlink(missing_ok=True)


def last_reply_id(connection: sa.Connection, suite: str) -> int:
    return connection.scalar(sa.select(sa.func.max(replies.c.id)).where(replies.c.suite == suite)) or 0


def _path(run: str) -> Path:
    return home() / "summaries" / f"{uuid.uuid5(uuid.NAMESPACE_OID, run).hex}.json"
