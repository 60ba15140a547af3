"""Removes runs. Judges' verdicts and proposals belong to the suite, and stay."""

from collections.abc import Sequence

import sqlalchemy as sa

from eval_pipeline.records.run import Run
from eval_pipeline.store import schema
from eval_pipeline.store.database import Store
from eval_pipeline.store.replies import forget_replies, reads_topic, surroundings_topic
from eval_pipeline.store.requested import requested_topic


def remove_runs(connection: sa.Connection, doomed: Sequence[Run], kept: Sequence[Run]) -> None:
    """Removes their results and recordings too, and the snapshots that none of `kept` shares."""
    for run in doomed:
        for table in (schema.results, schema.recordings, schema.leases):
            connection.execute(table.delete().where(table.c.run.in_([run.id, run.rechecks])))
        topics = [
            topic(run.id, label) for label in run.systems for topic in (reads_topic, surroundings_topic)
        ]
        forget_replies(connection, run.suite, [requested_topic(run), *topics])
        connection.execute(schema.runs.delete().where(schema.runs.c.id == run.id))
    for snapshot in _snapshots(doomed) - _snapshots(kept):
        connection.execute(schema.snapshots.delete().where(schema.snapshots.c.id == snapshot))


def count_results(connection: sa.Connection, run: str) -> int:
    """Every attempt counts."""
    return connection.scalar(sa.select(sa.func.count()).where(schema.results.c.run == run)) or 0


def give_back_space(store: Store) -> None:
    """Shrinks a SQLite file, unless a run is writing to it. PostgreSQL reuses the space by itself."""
    with store.reading() as connection:
        busy = connection.scalar(sa.select(sa.func.count()).where(schema.leases.c.open))
        if connection.dialect.name == "sqlite" and not busy:
            connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()


def _snapshots(runs: Sequence[Run]) -> set[str]:
    return {snapshot for run in runs for snapshot in (run.snapshot, *run.snapshots, *run.systems.values())}
