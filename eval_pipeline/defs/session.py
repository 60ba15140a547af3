"""What the steps of one Dagster run share, when they share a process."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from logging import Logger
from pathlib import Path

import dagster as dg

from eval_pipeline.defs.dagster_runs import sign
from eval_pipeline.defs.follow import DAY_TAG, suite_of_run
from eval_pipeline.defs.metadata import plain
from eval_pipeline.defs.names import FREE_TAG, SuiteNames
from eval_pipeline.records.faults import Fatal
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Purpose
from eval_pipeline.report.report import Report
from eval_pipeline.running.runner import Progress
from eval_pipeline.running.supervision import Interrupted
from eval_pipeline.store.database import open_store
from eval_pipeline.suite.suite import Suite
from eval_pipeline.workflow.analysis import Analysis
from eval_pipeline.workflow.spending import Listener, Terms
from eval_pipeline.workflow.versions import Versions
from eval_pipeline.workflow.view import RunView, Scope


class LogListener(Listener):
    """Tells Dagster's log, seldom, since each line is an event to write."""

    def __init__(self, log: Logger) -> None:
        self._log, self._last = log, time.monotonic()

    def say(self, line: str) -> None:
        self._log.info(plain(line))

    def watch(self, purpose: Purpose, progress: Progress) -> None:
        if time.monotonic() - self._last > 15:
            self._last = time.monotonic()
            self.say(f"{purpose}: {progress.done} of {progress.total} done, {progress.errored} errored")


class Session:
    def __init__(self, folder: Path, listener: Listener, launched: bool = False) -> None:
        self.folder, self.listener = folder, listener
        self.launched = launched
        """By `run` or `evaluate()`, which alone may call the variant without naming partitions."""
        self.free = False
        self.day: str | None = None
        """The day that a followed folder's sensor asked for."""
        self.report: Report | None = None
        self.stopped_by: BaseException | None = None
        """What ended the run early, for the program that launched it."""
        self.snapshot: str | None = None
        """The id under which this run stored `suite`."""
        self._signed = launched
        self._analyses: dict[Scope, Analysis] = {}
        self._versions: dict[int, Versions] = {}

    @classmethod
    def of(cls, context: dg.AssetExecutionContext, names: SuiteNames) -> "Session":
        session: Session = getattr(context.resources, names.session)
        session.free = FREE_TAG in context.run.tags
        session.day = context.run.tags.get(DAY_TAG)
        # Under any other executor a step has a process of its own, whose death Dagster notices.
        if not session._signed and context.job_def.executor_def.name == dg.in_process_executor.name:
            sign(context.run.run_id)
            session._signed = True
        return session

    @cached_property
    def suite(self) -> Suite:
        """As it is when the run starts, not as it was when the definitions loaded."""
        return suite_of_run(self.folder, self.day)

    def analysis(self, scope: Scope) -> Analysis:
        if scope not in self._analyses:
            store = open_store()
            fresh = scope.snapshot == self.snapshot
            view = RunView.on(store, self.suite, scope) if fresh else RunView.stored(store, self.suite, scope)
            self._analyses[scope] = Analysis(view)
        return self._analyses[scope]

    def versions(self, suite: Suite) -> Versions:
        """Of `self.suite`, or of the suite of one of this session's analyses."""
        if id(suite) not in self._versions:
            self._versions[id(suite)] = Versions.of(suite)
        return self._versions[id(suite)]

    @contextmanager
    def buying(self, analysis: Analysis) -> Iterator[None]:
        """Lets the step inside pay for what the store lacks, unless a sensor started it."""
        scope = analysis.view.scope
        if not self.free:
            analysis.terms = Terms.of(self.suite, scope.max_cost, scope.concurrency, self.listener)
        try:
            yield
        finally:
            analysis.terms = None

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Shows what a user can mend as its message."""
        try:
            yield
        except (BadInput, Fatal) as error:
            self.stopped_by = error
            failure: BaseException = dg.Failure(plain(str(error)), allow_retries=False)
        except Interrupted as interrupted:
            self.stopped_by = interrupted
            failure = dg.DagsterExecutionInterruptedError(str(interrupted))
        else:
            return
        try:
            raise failure
        finally:
            # Dagster logs an error's context even when it is suppressed, and that text is not redacted.
            failure.__context__ = None


def session_resource(folder: Path) -> dg.ResourceDefinition:
    @dg.resource(description="The suite and its results, loaded once a run.")
    def session(context: dg.InitResourceContext) -> Session:
        assert context.log
        return Session(folder, LogListener(context.log))

    return session
