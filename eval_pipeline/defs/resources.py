"""The resources of a suite's assets: the store, and the suite as one Dagster run sees it."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from logging import Logger
from pathlib import Path
from typing import Any

import dagster as dg
import pandas as pd

from eval_pipeline.defs.dagster_runs import record_process
from eval_pipeline.defs.follow import settings_of_run
from eval_pipeline.defs.materializations import TableSource, data_version
from eval_pipeline.defs.metadata import plain
from eval_pipeline.defs.names import FREE_TAG, SuiteNames, VariantNames
from eval_pipeline.defs.selection import Allowance, allowance_of
from eval_pipeline.labels.load import with_cases
from eval_pipeline.labels.recordings import with_recordings
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.calling import Plan
from eval_pipeline.pipeline.filling import on_todays_labels
from eval_pipeline.pipeline.spending import Listener, SpendingLimits
from eval_pipeline.pipeline.tables import TABLES, labels_table, records_of, suite_with_labels
from eval_pipeline.pipeline.view import RunView, Scope, stored_suite
from eval_pipeline.records.problems import BadInput, Fatal
from eval_pipeline.records.run import Purpose
from eval_pipeline.running.runner import Progress
from eval_pipeline.running.supervision import Interrupted
from eval_pipeline.store.database import Store, open_store
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile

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
    """The suite as one Dagster run sees it, and the analysis that each step makes of its upstream tables.

    Args:
        source: The suite's folder; or for `run` and `evaluate`, the suite itself.
        plan: The calls that `run` or `evaluate` is to make. Otherwise the selected partitions say.
    """

    def __init__(
        self,
        store: StoreResource,
        run: dg.DagsterRun,
        source: Path | Suite,
        listener: Listener,
        plan: Plan | None,
    ) -> None:
        self._store, self._run, self._source = store, run, source
        self.listener, self.plan = listener, plan
        self.in_memory = isinstance(source, Suite)
        """The Dagster run is on an instance that nobody can look at."""
        self.is_refresh = FREE_TAG in run.tags
        """The Dagster run calls nothing at all, not even a check that costs no money."""
        self.allowance = Allowance.ALL if self.in_memory else None
        """Known once a step has begun."""
        self._labels: pd.DataFrame | None = None
        self._suites: dict[str, Suite] = {}
        self._analyses: dict[tuple[int, Scope], tuple[pd.DataFrame, Analysis]] = {}

    @classmethod
    def of(cls, context: dg.OpExecutionContext, names: VariantNames) -> "LoadedSuite":
        loaded: LoadedSuite = getattr(context.resources, names.loaded)
        if loaded.allowance is None:
            # Under any other executor a step has a process of its own, whose death Dagster notices.
            if context.job_def.executor_def.name == dg.in_process_executor.name:
                record_process(context.run_id)
            loaded.allowance = allowance_of(context, names)
        return loaded

    @property
    def may_pay(self) -> bool:
        return self.allowance is Allowance.ALL and not self.is_refresh

    @property
    def dagster_run(self) -> str | None:
        """The id under which Dagster's UI shows the run."""
        return None if self.in_memory else self._run.run_id

    @cached_property
    def store(self) -> Store:
        return self._store.open()

    @cached_property
    def file(self) -> SuiteFile:
        """suite.yaml as it is when the run starts, which may be newer than the definitions."""
        source = self._source
        return source if isinstance(source, Suite) else settings_of_run(self.store, source, self._run)

    @cached_property
    def suite(self) -> Suite:
        """The suite with today's labels, which are read and validated unless `use_labels` has given them."""
        file = self.file
        return file if isinstance(file, Suite) else with_cases(file, source_of(file).read)

    def labels(self) -> pd.DataFrame:
        """Returns the `labels` table. Raises `BadInput` with every problem of the suite."""
        self._labels = labels_table(self.suite)
        return self._labels

    def use_labels(self, labels: pd.DataFrame | None) -> None:
        """Takes the suite's cases from the `labels` table."""
        if labels is not None and labels is not self._labels:
            self.suite, problems = with_recordings(suite_with_labels(self.file, labels))
            if problems:
                raise BadInput(*problems)

    def view(self, scope: Scope) -> RunView:
        """Joins today's labels, which the scope's snapshot must be of, with its results."""
        self._suites[scope.snapshot] = self.suite
        return RunView.on(self.store, self.suite, scope)

    def on_todays_labels(self, scope: Scope) -> Scope:
        """Records today's labels and checks on the scope's run, and returns the scope with those."""
        scope = on_todays_labels(self.store, self.suite, scope, self.dagster_run)
        self._suites[scope.snapshot] = self.suite
        return scope

    def analysis(self, tables: Mapping[str, pd.DataFrame]) -> Analysis:
        """Returns an analysis that uses these upstream tables, and is of the same results as the first.

        A table that an earlier Dagster run left is used only if nothing that it rests on has changed since.
        Otherwise the analysis computes it again, so that no step joins tables of two different runs.
        """
        source = TableSource.of(next(iter(tables.values())))
        scope, is_own = source.scope, source.dagster_run == self._run.run_id
        if "run" in tables and not is_own:
            scope = self.on_todays_labels(scope)
        if scope.snapshot not in self._suites:
            holdout = frozenset(source.holdout) if is_own else None
            self._suites[scope.snapshot] = stored_suite(self.store, self.file, scope.snapshot, holdout)

        analysis = self._graded("run" if "run" in tables else "grades", tables, scope)
        later = {
            asset: records_of(asset, table)
            for asset, table in tables.items()
            if asset not in ("run", "grades") and self._is_current(asset, table, analysis)
        }
        return replace(analysis, given={**analysis.given, **later})

    def limits(self, scope: Scope) -> SpendingLimits:
        return SpendingLimits.of(
            self._suites[scope.snapshot], scope.max_cost, scope.concurrency, self.listener
        )

    def _graded(self, asset: str, tables: Mapping[str, pd.DataFrame], scope: Scope) -> Analysis:
        """Reads the rows of `run` or `grades`, once for all the steps of a process, since they are many."""
        table, suite = tables[asset], self._suites[scope.snapshot]
        if (id(table), scope) not in self._analyses:
            records = TABLES[asset].records(table)
            rows = records if asset == "run" else [one.joined for one in records]
            analysis = Analysis(RunView(self.store, suite, scope.stored_run(self.store), scope, rows))
            if not self._is_current(asset, table, analysis):
                analysis = Analysis(RunView.on(self.store, suite, scope))
            elif asset == "grades":
                analysis = replace(analysis, given={"grades": [one.graded for one in records]})
            self._analyses = {(id(table), scope): (table, analysis)}
        return self._analyses[id(table), scope][1]

    def _is_current(self, asset: str, table: pd.DataFrame, analysis: Analysis) -> bool:
        source = TableSource.of(table)
        if source.scope != analysis.view.scope:
            return False
        return source.dagster_run == self._run.run_id or source.version == data_version(asset, analysis, {})


def suite_resource(
    names: SuiteNames, source: Path | Suite, listener: Listener | None = None, plan: Plan | None = None
) -> dg.ResourceDefinition:
    @dg.resource(description="The suite, loaded once a run.", required_resource_keys={names.store})
    def loaded_suite(context: dg.InitResourceContext) -> LoadedSuite:
        assert context.log and context.run
        store = getattr(context.resources, names.store)
        return LoadedSuite(store, context.run, source, listener or LogListener(context.log), plan)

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
