"""What a model or a program answered, kept by topic under a hash of the question."""

import json
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import sqlalchemy as sa

from eval_pipeline.store.schema import replies
from eval_pipeline.store.storable import parse_stored, storable

_KEYS_IN_A_QUERY = 20_000
"""SQLite takes 32,766 parameters."""


def reply_row(suite: str, topic: str, key: str, value: Any, redacted: bool = True) -> dict[str, Any]:
    return {
        "suite": suite,
        "topic": topic,
        "key": key,
        "time": time.time(),
        "body": json.dumps(storable(value, redacted)),
    }


def adopt_replies(connection: sa.Connection, suite: str, topic: str, found: Mapping[str, Any]) -> None:
    """Stores those replies of a file that the store lacks."""
    have = load_replies(connection, suite, topic, found)
    if rows := [
        reply_row(suite, topic, key, value, False) for key, value in found.items() if key not in have
    ]:
        connection.execute(replies.insert(), rows)


def load_replies(
    connection: sa.Connection, suite: str, topic: str, keys: Collection[str] | None = None
) -> dict[str, Any]:
    """The latest reply under each key, or each of `keys`. A damaged one is left out, and so asked again."""
    query = sa.select(replies.c.key, replies.c.body).where(replies.c.suite == suite, replies.c.topic == topic)
    if keys is not None and len(keys) <= _KEYS_IN_A_QUERY:
        query = query.where(replies.c.key.in_(list(keys)))
    found = {}
    for key, body in connection.execute(query.order_by(replies.c.id)):
        if keys is None or key in keys:
            with suppress(ValueError):
                found[key] = parse_stored(body)
    return found


def reply_ids(connection: sa.Connection, suite: str, topic: str, after: int = 0) -> dict[str, int]:
    """The id of the latest reply under each key."""
    c = replies.c
    query = sa.select(c.key, c.id).where(c.suite == suite, c.topic == topic, c.id > after).order_by(c.id)
    return {key: reply_id for key, reply_id in connection.execute(query)}  # noqa: C416


def last_reply_id(connection: sa.Connection, suite: str) -> int:
    return connection.scalar(sa.select(sa.func.max(replies.c.id)).where(replies.c.suite == suite)) or 0


def forget_replies(connection: sa.Connection, suite: str, topics: list[str]) -> None:
    connection.execute(replies.delete().where(replies.c.suite == suite, replies.c.topic.in_(topics)))


def writes_topic(variant: str) -> str:
    return f"writes {variant}"


def reads_topic(run: str, fingerprint: str) -> str:
    return f"reads {run} {fingerprint}"


def surroundings_topic(run: str, fingerprint: str) -> str:
    return f"surroundings {run} {fingerprint}"


def load_files(connection: sa.Connection, suite: str, topic: str) -> dict[str, Any]:
    """What is known of each file, by its path from the suite's folder, or of each of the surroundings."""
    return {name: reply["value"] for name, reply in load_replies(connection, suite, topic).items()}


def file_rows(suite: str, topic: str, files: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Rows of `replies`."""
    return [
        reply_row(suite, topic, name, {"value": value, "error": None}, False) for name, value in files.items()
    ]
