"""Which cases a run was asked to call. One of those with no result was cut off, and not left out."""

from collections.abc import Iterable

import sqlalchemy as sa

from eval_pipeline.records.case import Case
from eval_pipeline.records.run import Run
from eval_pipeline.records.values import digest
from eval_pipeline.store import schema
from eval_pipeline.store.replies import load_replies, reply_ids, reply_row


def requested_topic(run: Run) -> str:
    return f"requested {run.id}"


def record_requested(connection: sa.Connection, run: Run, cases: Iterable[Case]) -> None:
    hashes, topic = {case.id: case.input_hash for case in cases}, requested_topic(run)
    if hashes and (key := digest(hashes)) not in reply_ids(connection, run.suite, topic):
        connection.execute(schema.replies.insert(), reply_row(run.suite, topic, key, hashes, redacted=False))


def load_requested(connection: sa.Connection, run: Run) -> set[tuple[str, str]]:
    """Returns the id and the input hash of each case, over all the run's starts."""
    starts = load_replies(connection, run.suite, requested_topic(run)).values()
    return {pair for hashes in starts for pair in hashes.items()}
