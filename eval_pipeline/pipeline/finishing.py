"""Whether a run has been finished, which decides whether the same command goes on with it."""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.versions import Versions
from eval_pipeline.records.case import Case
from eval_pipeline.records.recording import REPLAYED_FOR_SECONDS
from eval_pipeline.records.run import Halt, Purpose, Run
from eval_pipeline.records.values import digest
from eval_pipeline.store.leases import leases_of
from eval_pipeline.store.replies import load_files, surroundings_topic
from eval_pipeline.store.results import Slot, attempts
from eval_pipeline.store.runs import load_snapshot
from eval_pipeline.suite.suite import Suite
from eval_pipeline.variants.surroundings import services_in
from eval_pipeline.variants.variant import Variant


@dataclass(frozen=True)
class Start:
    """What one start asks for, to be held against a stored run."""

    connection: sa.Connection
    suite: Suite
    variant: Variant
    options: RunOptions
    cases: Sequence[Case]
    """The cases that it may call."""
    is_partial: bool
    """Whether they are some of Dagster's partitions."""

    @property
    def flags(self) -> str:
        """Names what a `--fresh` or a `--redo` draws. The cap and the concurrency are no part of it."""
        options = self.options
        return digest(
            [options.fresh, options.redo, options.repeats, sorted(case.input_hash for case in self.cases)]
        )

    def repeats(self, run: Run) -> int:
        return self.options.repeats or max(run.repeats, self.suite.settings.run.repeats)

    def continues_command(self, run: Run) -> bool:
        """Whether this is the run's last `--fresh` or `--redo` again, and that was cut short.

        A redo whose calls failed is not finished either, so the same command calls only those cases.
        """
        command = run.command
        if command is None or self.variant.is_recorded or command.flags != self.flags:
            return False
        tried = {
            slot
            for slot, last in attempts(self.connection, run.id).items()
            if last.id > command.last_result and not (last.answer and not last.ok and last.time >= run.used)
        }
        is_whole = _holds(tried, self.cases, self.repeats(run)) and not self.was_cut_short(run)
        return not is_whole and time.time() - command.began < REPLAYED_FOR_SECONDS

    def unwatched(self, run: Run) -> str | None:
        """Says why the run's system may have changed with no sign of it, if it may."""
        if self.variant.may_change_unseen:
            return "it has no `version`, and may have changed"
        states = load_files(self.connection, run.suite, surroundings_topic(run.id, run.fingerprint))
        if self.variant.version is None and (services := services_in(states)):
            return f"it has no `version`, and {services[0]} may have changed"
        return None

    def must_ask_again(self, run: Run) -> bool:
        """Whether the run is a finished one of a system that may have changed unseen.

        It is not asked again if all that is new is how its answers are graded.
        """
        if self.options.redo or self.is_partial or not self.unwatched(run):
            return False
        answered = {slot for slot, last in attempts(self.connection, run.id).items() if last.answer}
        has_every_answer = _holds(answered, self.cases, self.repeats(run))
        # What stopped a redo leaves no call to go on with.
        if self.was_cut_short(run, only_grading=has_every_answer and run.command is not None):
            return False
        before = Suite.from_snapshot(self.suite.folder, load_snapshot(self.connection, run.snapshot))
        if not has_every_answer:
            return _holds(answered, before.cases, run.repeats)
        return Versions.of(before) == Versions.of(self.suite)

    def was_cut_short(self, run: Run, only_grading: bool = False) -> bool:
        """A judge that cannot be reached does not count, or no run would ever be finished."""
        for lease in (lease for lease in leases_of(self.connection, run.id) if lease.started >= run.used):
            why = lease.stopped and lease.stopped.why
            if lease.purpose is Purpose.VARIANT:
                if (lease.open or why) and not only_grading:
                    return True
            elif lease.open or why in (Halt.CAP, Halt.INTERRUPTED):
                return True
        return False


def _holds(slots: Collection[Slot], cases: Iterable[Case], repeats: int) -> bool:
    return all(Slot(case.id, case.input_hash, n) in slots for case in cases for n in range(repeats))
