"""The resources of a suite's assets: the store, and the suite as one Dagster run sees it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from logging import Logger
from pathlib import Path
from typing import Any

import dagster as dg

from eval_pipeline.defs.dagster_runs import record_process
from eval_pipeline.defs.follow import suite_of_run
from eval_pipeline.defs.metadata import plain
from eval_pipeline.defs.names import FREE_TAG, SuiteNames
from eval_pipeline.defs.selection import singles_out
from eval_pipeline.defs.sqlite_connections import kept_connections
from eval_pipeline.pipeline import buying
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.calling import Plan
from eval_pipeline.pipeline.filling import on_todays_labels
from eval_pipeline.pipeline.spending import Listener, SpendingLimits
from eval_pipeline.pipeline.versions import Versions
from eval_pipeline.pipeline.view import RunView, Scope
from eval_pipeline.records.faults import Fatal
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Purpose
from eval_pipeline.running.runner import Progress
from eval_pipeline.running.supervision import Interrupted
from eval_pipeline.store.database import Store, open_store
from eval_pipeline.suite.suite import Suite

PROBLEMS = "problems"
"""The metadata entry of a step that stopped on a `BadInput` or, if it is empty, on a `Fatal`."""


class StoreResource(dg.ConfigurableResource[Any]):
    """Runs, results and verdicts: in EVAL_PIPELINE_DB, or else in SQLite in EVAL_PIPELINE_HOME."""

    def open(self) -> Store:
        """The store is opened on use, so that a sensor can still send an alert while it is down."""
        return open_store()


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


class LoadedSuite:
    """Loads the suite once for a Dagster run, and caches the analysis of each scope.

    The cache only saves work: a step in a process of its own computes the same from the store.
    """

    def __init__(
        self,
        store: StoreResource,
        run: dg.DagsterRun,
        source: Path | Suite,
        listener: Listener,
        plan: Plan | None,
    ) -> None:
        self._store, self.listener, self._run, self._source = store, listener, run, source
        self.plan = plan
        """Set by `run` and `evaluate()`. Without it, only named partitions are called."""
        self.is_refresh = FREE_TAG in run.tags
        """It calls nothing at all, not even a check that costs no money."""
        self.singled_out: bool | None = None
        """Whether the launch is of one variant alone. Known once a step has begun."""
        self._analyses: dict[Scope, Analysis] = {}
        self._versions: dict[int, Versions] = {}

    @classmethod
    def of(cls, context: dg.AssetExecutionContext, names: SuiteNames) -> "LoadedSuite":
        # Under any other executor a step has a process of its own, whose death Dagster notices.
        if context.job_def.executor_def.name == dg.in_process_executor.name:
            record_process(context.run.run_id)
        loaded: LoadedSuite = getattr(context.resources, names.loaded)
        if loaded.singled_out is None:
            loaded.singled_out = singles_out(context, names)
        return loaded

    @property
    def may_pay(self) -> bool:
        return bool(self.singled_out) and not self.is_refresh

    @cached_property
    def store(self) -> Store:
        return self._store.open()

    @cached_property
    def suite(self) -> Suite:
        """The suite as it is when the run starts, which may be newer than the definitions."""
        source = self._source
        return source if isinstance(source, Suite) else suite_of_run(self.store, source, self._run)

    def analysis(self, scope: Scope, is_todays: bool = False) -> Analysis:
        """Analyses a scope. `is_todays` says that its labels are those of `suite`, so need no loading."""
        if scope not in self._analyses:
            view = (RunView.on if is_todays else RunView.stored)(self.store, self.suite, scope)
            self._analyses[scope] = Analysis(view)
        return self._analyses[scope]

    def with_verdicts(self, scope: Scope) -> Analysis:
        """Analyses on today's labels and checks, and pays for the judges if this Dagster run may."""
        if scope not in self._analyses or self._analyses[scope].suite is not self.suite:
            scope = on_todays_labels(self.store, self.suite, scope, self._run.run_id)
        view = self.analysis(scope, is_todays=True).view
        if not self.is_refresh:
            self._analyses[scope] = buying.buy_verdicts(view, self._limits(scope), judges=self.may_pay)
        return self._analyses[scope]

    def with_proposals(self, scope: Scope) -> Analysis:
        """Pays for the triage model's proposals, if this Dagster run may."""
        if self.may_pay:
            self._analyses[scope] = buying.buy_proposals(self.analysis(scope), self._limits(scope))
        return self.analysis(scope)

    def versions(self, suite: Suite) -> Versions:
        """Caches `Versions.of`, for a suite that this object keeps alive."""
        if id(suite) not in self._versions:
            self._versions[id(suite)] = Versions.of(suite)
        return self._versions[id(suite)]

    def _limits(self, scope: Scope) -> SpendingLimits:
        return SpendingLimits.of(self.suite, scope.max_cost, scope.concurrency, self.listener)


def suite_resource(
    names: SuiteNames, source: Path | Suite, listener: Listener | None = None, plan: Plan | None = None
) -> dg.ResourceDefinition:
    @dg.resource(description="The suite, loaded once a run.", required_resource_keys={names.store})
    def loaded_suite(context: dg.InitResourceContext) -> Iterator[LoadedSuite]:
        assert context.log and context.run and context.instance
        store = getattr(context.resources, names.store)
        with kept_connections(context.instance):
            yield LoadedSuite(store, context.run, source, listener or LogListener(context.log), plan)

    return loaded_suite


@contextmanager
def without_traceback() -> Iterator[None]:
    """Fails the step with only the message of what a user can mend."""
    try:
        yield
    except (BadInput, Fatal) as error:
        problems = [asdict(replace(p, message=plain(p.message))) for p in getattr(error, "problems", ())]
        failure: BaseException = dg.Failure(plain(str(error)), {PROBLEMS: problems}, allow_retries=False)
    except Interrupted as interrupted:
        failure = dg.DagsterExecutionInterruptedError(str(interrupted))
    else:
        return
    try:
        raise failure
    finally:
        # Dagster logs an error's context even when it is suppressed, and that text is not redacted.
        failure.__context__ = None
