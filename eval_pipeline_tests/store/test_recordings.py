"""Recordings are found by the same rules in both databases."""

import time

from eval_pipeline.records.recording import Recording
from eval_pipeline.store import schema
from eval_pipeline.store.database import open_store
from eval_pipeline.store.recordings import Replayable, recording_row


def test_a_run_s_own_comes_first_then_its_previous_run_s_then_the_newest(database):
    now, store = time.time(), open_store()
    kept = {"own": now - 30 * 86400, "previous": now - 60, "newest": now - 5, "expired": now - 8 * 86400}
    with store.writing("") as connection:
        rows = [
            recording_row(run, "key", Recording(b"\0" + run.encode(), began, 1.5))
            for run, began in kept.items()
        ]
        connection.execute(schema.recordings.insert(), rows)

    def found(*rules):
        with store.reading() as connection:
            recording = Replayable(*rules).find(connection, "key")
        return recording and recording.body[1:].decode()

    assert found("own", 0, True, "previous") == found("own", 0, False) == "own"
    assert found("new", 0, True, "previous") == "previous"
    assert found("new", 0, True, "expired") == "newest"
    assert found("new", 0, False, "previous") is found("own", now, False) is None
