"""Where preferences are among the stored replies. Like other verdicts, they belong to the suite."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from eval_pipeline.records.result import Result
from eval_pipeline.records.values import digest
from eval_pipeline.store import schema
from eval_pipeline.store.database import Store
from eval_pipeline.store.replies import load_replies, reply_row

CHOICES = "preferences"
"""The topic of a judge's choices between two outputs."""
REQUESTS = "preference requests"
"""The topic that says which judge was asked about which two runs."""


def choice_key(first: Result, second: Result, question: Any) -> str:
    """Returns a choice's key.

    It names both outputs, so that a run's choices can be found without the other run.
    """
    return f"{_tag(first)} {_tag(second)} {digest(question)}"


def save_request(store: Store, suite: str, key: str, run_ids: Sequence[str], judge: dict[str, Any]) -> None:
    with store.writing(suite) as connection:
        if key not in load_requests(connection, suite):
            body = {"value": {"runs": list(run_ids), "judge": judge}}
            # A masked rubric would be another judge's.
            connection.execute(schema.replies.insert(), reply_row(suite, REQUESTS, key, body, False))


def load_requests(connection: sa.Connection, suite: str) -> dict[str, dict[str, Any]]:
    """Returns the requests by key, oldest first.

    Each has the ids of its two `runs` and the settings of its `judge`.
    """
    return {key: reply["value"] for key, reply in load_replies(connection, suite, REQUESTS).items()}


def preferences_about(
    connection: sa.Connection, suite: str, run_id: str, results: Iterable[Result]
) -> dict[str, dict[str, Any]]:
    """Returns, by topic and key, the requests that name the run, and the choices that involve one of its
    outputs."""
    tags = set(map(_tag, results))
    requests, choices = (load_replies(connection, suite, topic).items() for topic in (REQUESTS, CHOICES))
    found = {
        REQUESTS: [(key, reply) for key, reply in requests if run_id in reply["value"]["runs"]],
        CHOICES: [(key, reply) for key, reply in choices if not tags.isdisjoint(key.split()[:2])],
    }
    return {
        topic: {key: {"value": None, "error": None} | reply for key, reply in replies}
        for topic, replies in found.items()
        if replies
    }


def _tag(result: Result) -> str:
    return digest([result.input_hash, result.output])
