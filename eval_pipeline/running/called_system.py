"""The system that one start of a run calls, and what it is seen to use."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from eval_pipeline.models.prices import Prices
from eval_pipeline.records.run import Run
from eval_pipeline.running.recordings import RunRecordings
from eval_pipeline.store.replies import (
    file_rows,
    load_files,
    reads_topic,
    surroundings_topic,
    writes_topic,
)
from eval_pipeline.variants.file_hashes import name_from
from eval_pipeline.variants.fingerprint import watched
from eval_pipeline.variants.mentions import Mentions
from eval_pipeline.variants.surroundings import Surroundings
from eval_pipeline.variants.system_files import SystemFiles
from eval_pipeline.variants.variant import Variant


@dataclass(frozen=True)
class CalledSystem:
    """A variant as one start of a run calls it."""

    run: Run
    variant: Variant
    label: str
    """The fingerprint that its results are stored under."""
    hashes: Mapping[str, str]
    """The hash of each file of its fingerprint."""
    folder: Path
    prices: Prices
    mentions: Mentions
    surroundings: Surroundings
    recordings: RunRecordings
    is_timed: bool
    """Whether its seconds are graded, so that no load of ours may add to them."""


class SystemWatch:
    """Notes what a system uses during one start, as rows for the store, and notices if a file changes."""

    def __init__(self, connection: sa.Connection, system: CalledSystem, inputs: Iterable[Path]) -> None:
        self._system, run, variant, folder = system, system.run, system.variant, system.folder
        self._topics = reads_topic(run.id, system.label), surroundings_topic(run.id, system.label)
        reads, states = (load_files(connection, run.suite, topic) for topic in self._topics)
        self.files = SystemFiles(folder, system.hashes, reads, variant.ignore)
        self.files.poll([], inputs)
        runs_a_program = bool(variant.program())
        self.files.expect(system.mentions.files, runs_a_program)
        self.files.expect_presence(system.mentions.looked_for)
        system.surroundings.begin(states, system.mentions.imports)
        also = {name_from(folder, path) for path in watched(variant, folder)}
        self._polled = [name for name in system.hashes if runs_a_program or name in also]

    def is_unchanged(self, inputs: list[Path]) -> bool:
        return self.files.poll(self._polled, inputs)

    def new_rows(self) -> list[dict[str, Any]]:
        """Returns the rows of `replies` for what was noted since the last time."""
        files, surroundings, run = self.files, self._system.surroundings, self._system.run
        rows = [
            *file_rows(run.suite, self._topics[0], files.new_reads),
            *file_rows(run.suite, self._topics[1], surroundings.new),
            *file_rows(run.suite, writes_topic(run.variant), files.new_writes),
        ]
        files.new_reads, surroundings.new, files.new_writes = {}, {}, {}
        return rows

    def end(self) -> list[dict[str, Any]]:
        """Call it once the variant's processes have ended. Returns the last rows."""
        self.files.close()
        self._system.surroundings.end()
        return self.new_rows()
