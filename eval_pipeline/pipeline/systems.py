"""Whether a stored run is of the system as it is today."""

from collections.abc import Sequence
from functools import cache, cached_property, partial

import sqlalchemy as sa

from eval_pipeline.records.run import Run
from eval_pipeline.records.values import digest
from eval_pipeline.store.replies import load_files, reads_topic, surroundings_topic, writes_topic
from eval_pipeline.store.runs import load_snapshot
from eval_pipeline.suite.suite import Suite
from eval_pipeline.variants.file_hashes import content_hash
from eval_pipeline.variants.fingerprint import Fingerprint
from eval_pipeline.variants.live_function import LiveFunction
from eval_pipeline.variants.mentions import Mentions, mentions_of
from eval_pipeline.variants.surroundings import Surroundings
from eval_pipeline.variants.system_files import changed_reads
from eval_pipeline.variants.variant import Variant


class TodaysSystem:
    """A system is its fingerprint, and the files, variables and libraries that its code was seen to use.

    Those are known only once it has run, so runs are matched by what they stored, and not by a hash alone.
    """

    def __init__(self, connection: sa.Connection, suite: Suite, variant: Variant) -> None:
        self.fingerprint = Fingerprint.of(variant, suite.folder)
        self.variant = variant
        self._connection, self._suite, self._ignored = connection, suite, variant.ignore
        # A saved suite's worker reads the file that holds such a function, which the fingerprint covers.
        self._unwritten = [f.rpartition(":")[0] for f in variant.functions() if isinstance(f, LiveFunction)]
        # Runs share snapshots and files, and a model's file may be large.
        self._stored, self._hash_of = cache(partial(load_snapshot, connection)), cache(content_hash)

    def changes_since(self, run: Run, label: str | None = None) -> list[str]:
        """Returns how this system differs from a run's.

        Empty if the run is of this system. A mixed run has a `label` for each of its systems.
        """
        label = label or run.fingerprint
        stored = Fingerprint(**self._stored(run.systems[label])).without(self._ignored)
        if changes := self.fingerprint.changes_since(stored):
            return changes
        files = [
            f"{name} {'changed' if now else 'removed'}" for name, now in self._changed(run, label).items()
        ]
        states = load_files(self._connection, self._suite.name, surroundings_topic(run.id, label))
        return files + (self.surroundings.changes_since(states) if states else [])

    @cached_property
    def mentions(self) -> Mentions:
        """What its source names, but the labels, whose edits must call nothing."""
        found, suite = mentions_of(self.variant, self._suite.folder), self._suite
        found.files.discard((suite.folder / suite.settings.cases.file).resolve())
        return found

    @cached_property
    def surroundings(self) -> Surroundings:
        variant, folder = self.variant, self._suite.folder
        modules = variant.files(folder) if self._unwritten else []
        words, addresses = self.mentions.words, self.mentions.addresses
        return Surroundings(variant.environment(folder), variant.variables(), words, modules, addresses)

    def label(self, runs: Sequence[Run]) -> str:
        """What its results are stored under: the same as in any run of this system, and as in no other."""
        others = [(run, label) for run in runs for label in run.systems]
        if same := next((label for run, label in others if not self.changes_since(run, label)), None):
            return same
        own = self.fingerprint.hash
        return digest([own, len(others), runs[0].id]) if any(own == label for _, label in others) else own

    def _changed(self, run: Run, label: str) -> dict[str, str]:
        reads = load_files(self._connection, self._suite.name, reads_topic(run.id, label))
        writes = load_files(self._connection, self._suite.name, writes_topic(run.variant)) if reads else {}
        ignored = [*self._ignored, *self._unwritten]
        return changed_reads(self._suite.folder, reads, writes, ignored, self._hash_of)
