"""The store's recordings, as a call finds and keeps them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from eval_pipeline.models.recorder import Recordings
from eval_pipeline.records.case import Case
from eval_pipeline.records.recording import Recording
from eval_pipeline.records.values import digest
from eval_pipeline.running.runner import Runner
from eval_pipeline.store import schema
from eval_pipeline.store.recordings import Replayable, recording_row


class RunRecordings:
    """Says whose recordings each call of one start shares.

    A case goes by its inputs and not by its id, so renumbered rows and a renamed suite keep theirs.
    """

    def __init__(self, replayable: Replayable, version: str | None, cases: Iterable[Case]) -> None:
        self._replayable, self._version = replayable, version
        # Cases with the same inputs are separate draws, told apart by their order.
        alike = Counter[str]()
        self._twins: dict[str, int] = {}
        for case in cases:
            if earlier := alike[case.input_hash]:
                self._twins[case.id] = earlier
            alike[case.input_hash] += 1

    def of_call(self, runner: Runner, case: Case, repeat: int) -> "StoredRecordings":
        owner: list[object] = [self._version, case.input_hash, self._twins.get(case.id, 0), repeat]
        return StoredRecordings(runner, self._replayable, owner)

    def of_start_up(self, runner: Runner) -> "StoredRecordings":
        """Every worker makes the same requests as it imports the user's code."""
        return StoredRecordings(runner, self._replayable, [self._version])


class StoredRecordings(Recordings):
    def __init__(self, runner: Runner, replayable: Replayable, owner: list[object]) -> None:
        super().__init__()
        self.run = replayable.run
        self._runner, self._replayable, self._owner = runner, replayable, owner

    def find(self, draw: str) -> Recording | None:
        with self._runner.store.reading() as connection:
            found = self._replayable.find(connection, digest([self._owner, draw]))
        if found and found.run != self.run:
            self._runner.add(schema.recordings, self._row(draw, found), is_urgent=False)
        return found

    def keep(self, draw: str, recording: Recording) -> None:
        self._runner.add(schema.recordings, self._row(draw, recording))

    def _row(self, draw: str, recording: Recording) -> dict[str, Any]:
        return recording_row(self.run, digest([self._owner, draw]), recording)
