"""The partitioned `results` asset, and `run`, its table. Theirs is the only step that calls a variant."""

import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

import dagster as dg

from eval_pipeline.defs import displays
from eval_pipeline.defs.config import RunConfig
from eval_pipeline.defs.names import NIGHT_TAG, RUN_TAG, VariantNames
from eval_pipeline.defs.notices import left_out, no_run, press_job, with_cost
from eval_pipeline.defs.partitions import buckets, cases_by_key, keys_of_run, partitions_def
from eval_pipeline.defs.resources import LoadedSuite, without_traceback
from eval_pipeline.defs.selection import (
    Allowance,
    ancestors,
    is_from_failure,
    leaves_a_variant_out,
    needs_its_job,
    run_made_by,
    superseded_run,
    superseding_night,
)
from eval_pipeline.defs.statuses import RED, PartitionStatuses, shown
from eval_pipeline.defs.step_assets import AssetStep
from eval_pipeline.defs.suite_states import SuiteState
from eval_pipeline.defs.table_files import OWN_STEP
from eval_pipeline.defs.unmarked import job_assets, tag_run
from eval_pipeline.grading.rows import Status
from eval_pipeline.pipeline import buying
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.calling import call_variant
from eval_pipeline.pipeline.failed_cases import failed_cases
from eval_pipeline.pipeline.filling import continuing, latest_run, run_to_fill, system_changes
from eval_pipeline.pipeline.model_notes import paid_parts
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.pipeline.tables import RUN
from eval_pipeline.pipeline.view import RunView, Scope
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.record_table import RecordTable
from eval_pipeline.records.result import Result
from eval_pipeline.records.run import Purpose, Run
from eval_pipeline.running.runner import Progress
from eval_pipeline.running.supervision import Interrupted
from eval_pipeline.store.runs import runs_of

_LIVE_SECONDS = 3
_NO_RANGE = (
    "This launch names no partitions, without which Dagster cannot go on from `results`. The answers are "
    "stored. Materialize `run` and the assets after it, or leave that to the sensor."
)


def results_asset(names: VariantNames, state: SuiteState, partitioned: bool) -> dg.AssetsDefinition:
    """An instance in memory needs no partitions, for each of which Dagster would write two events."""
    results, run = names.key("results"), names.key("run")
    kind = names.suite.settings.variants[names.variant].type

    @dg.multi_asset(
        name=names.op("results"),
        ins={"labels": dg.AssetIn(names.labels)},
        specs=[
            dg.AssetSpec(
                results,
                deps=[names.labels],
                partitions_def=partitions_def(names.suite) if partitioned else None,
                skippable=True,
                code_version=state.version("results", names.variant),
                kinds={kind},
                metadata=displays.columns(RecordTable(Result, ["id"])),
                description=with_cost(
                    "What the variant gave for each case. An errored case is a failed partition, whose "
                    '"View logs" gives the error.',
                    paid_parts(names.suite, names.variant),
                ),
            ).with_io_manager_key(names.files),
            dg.AssetSpec(
                run,
                deps=[results, names.labels],
                skippable=True,
                code_version=state.version("run", names.variant),
                kinds={"pandas", "parquet"},
                metadata=displays.columns(RUN, last=True),
                description="Each case joined with its latest result, and the run's errors, cost and origin. "
                "Calls nothing.",
            ).with_io_manager_key(names.files),
        ],
        op_tags=OWN_STEP,
        group_name=names.group,
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.single_run() if partitioned else None,
        required_resource_keys={names.loaded},
    )
    def compute(context: dg.OpExecutionContext, config: RunConfig, labels: Any) -> Iterator[Any]:
        loaded, selected = LoadedSuite.of(context, names), context.selected_asset_keys
        with without_traceback():
            loaded.use_labels(labels)
            step = ResultsStep(context, names, loaded, config.options())
            view = step.call_selected() if results in selected else step.read_latest()
        if results in selected and not partitioned:
            yield dg.MaterializeResult(asset_key=results)
        if results in selected and partitioned and not context.has_partitions:
            context.log.warning(_NO_RANGE)
        elif view and run in selected:
            yield AssetStep("run", names, context, loaded, Analysis(view)).table()
        # Dagster turns partitions red only if the run fails, which is otherwise left to the report's check.
        if step.failure and names.key("report") not in job_assets(context):
            raise step.failure

    return compute


def retry_job(names: VariantNames) -> dg.JobDefinition:
    """The `results` step alone, on the cases that the latest run lacks. It needs no choice of partitions."""

    @dg.op(name=f"{names.retry_job}_step", required_resource_keys={names.loaded})
    def retry(context: dg.OpExecutionContext, config: RunConfig) -> None:
        with without_traceback():
            step = ResultsStep(context, names, LoadedSuite.of(context, names), config.options())
            step.call_unanswered()
        if step.failure:
            raise step.failure

    about = "Calls the latest run's cases that errored or were cut off. The sensor then refreshes the report."

    @dg.job(name=names.retry_job, description=with_cost(about, paid_parts(names.suite, names.variant)))
    def job() -> None:
        retry.alias(names.op("results"))()

    return job


class ResultsStep:
    """Makes the calls of one Dagster run, and turns partitions green as their cases finish."""

    def __init__(
        self, context: dg.OpExecutionContext, names: VariantNames, loaded: LoadedSuite, options: RunOptions
    ) -> None:
        self.failure: dg.Failure | None = None
        """Set if a partition that this step was to fill is not ok."""
        self._context, self._names, self._loaded, self._options = context, names, loaded, options
        self._store, self._suite = loaded.store, loaded.suite
        self._events = PartitionEvents(context, names, loaded, options.redo)

    def call_selected(self) -> RunView | None:
        """Calls the selected cases that lack an answer. None if there is no run, and this starts none."""
        loaded, names = self._loaded, self._names
        if loaded.plan:
            arguments = self._store, self._suite, names.variant, self._options, loaded.listener
            return loaded.view(call_variant(*arguments, plan=loaded.plan))
        if self._repeats_older_run():
            return self._show_latest()
        failed = self._failed_cases() if loaded.allowance is Allowance.FAILED_CASES else set()
        if loaded.allowance is Allowance.ALL or not needs_its_job(names):
            return self._fill(self._call_partitions, failed)
        if not failed:
            return self._leave_out()
        self._events.keys = self._selected_keys()
        return self._fill(lambda: self._start(failed, self._latest()), failed)

    def call_unanswered(self) -> None:
        """Calls the latest run's cases that errored or were cut off."""
        if needs_its_job(self._names) and self._loaded.allowance is not Allowance.ALL:
            raise BadInput(left_out(self._names))
        if not self._repeats_older_run():
            self._fill(self._call_unanswered)

    def read_latest(self) -> RunView | None:
        """Calls nothing, and joins the latest run with today's labels."""
        if not (self._loaded.allowance is Allowance.ALL or self._latest()):
            return self._leave_out()
        return self._on_todays_labels(self._required_run())

    def _fill(self, call: Callable[[], Scope], retried: Collection[str] = ()) -> RunView:
        """`retried` are the failed cases of a backfill, which may pay for the grading of those alone."""
        try:
            view = self._view(call())
        except BaseException as error:
            # The run is going to fail, which turns red whatever it has not shown as finished.
            if not (isinstance(error, Interrupted) and error.at_once):
                self._events.show(PartitionStatuses.latest(self._store, self._names, self._suite))
            raise
        whole, keys = view.scope.cases is None, self._events.keys
        statuses = PartitionStatuses(
            self._names, view if whole else RunView.on(self._store, self._suite, view.run)
        )
        self._events.show(statuses)
        # Where the run must not fail, the sensor turns the errored partitions red.
        is_all_tried = retried and not statuses.having(Status.MISSING, keys)
        if is_all_tried or not leaves_a_variant_out(self._context, self._names):
            self.failure = statuses.failure(keys if whole else statuses.having(Status.ERRORED, keys))
        if retried:
            self._buy_grading(self._loaded.view(replace(view.scope, cases=tuple(retried))), may_pay=True)
        if self._names.key("grades") not in job_assets(self._context):
            self._buy_grading(view, self._loaded.may_pay)
        return view

    def _selected_keys(self) -> list[str]:
        members = cases_by_key(self._suite)
        if (keys := keys_of_run(self._context.instance, self._suite, self._context.run)) is None:
            raise BadInput("No partition is selected, so nothing was called. Select some, or all.")
        if not (keys := [key for key in keys if key in members]):
            raise BadInput("The cases of the selected partitions are no longer in the labels. Select others.")
        return keys

    def _failed_cases(self) -> set[str]:
        """The selected cases that failed in the latest run. There are none if the config asks for another."""
        if (run := run_to_fill(self._store, self._suite, self._names.variant, self._options, [])) is None:
            return set()
        members = cases_by_key(self._suite)
        failed = failed_cases(RunView.on(self._store, self._suite, run))
        return {case for key in self._selected_keys() for case in members[key] if case in failed}

    def _call_partitions(self) -> Scope:
        members, self._events.keys = cases_by_key(self._suite), self._selected_keys()
        if len(self._events.keys) == len(members):
            return self._start(None, None)
        groups = [members[key] for key in self._events.keys]
        fill = run_to_fill(self._store, self._suite, self._names.variant, self._options, groups)
        return self._start({case for group in groups for case in group}, fill)

    def _call_unanswered(self) -> Scope:
        view, members = RunView.on(self._store, self._suite, self._required_run()), cases_by_key(self._suite)
        statuses = PartitionStatuses(self._names, view)
        due = failed_cases(view)
        # A Dagster run that failed before its first call has left no request in the store.
        red = [key for key, status in shown(self._context.instance, self._names).items() if status == RED]
        for key in statuses.having(Status.MISSING, red):
            if due.isdisjoint(members[key]):
                due.update(members[key])
        self._events.keys = [key for key, cases in members.items() if not due.isdisjoint(cases)]
        return self._start(due, view.run)

    def _repeats_older_run(self) -> bool:
        """If the step does, it has done all that it may, since the latest run must stay the latest."""
        context = self._context
        if superseding_night(self._store, self._names, context.run):
            self._finish_older_night()
            return True
        if older := superseded_run(context.instance, self._store, self._names, context.run):
            self._events.say(
                f"Nothing was called, since {older.name} is no longer the latest run. "
                f"To run today's system, {press_job(self._names)}."
            )
        return older is not None

    def _finish_older_night(self) -> None:
        """Fills the night's gaps without making it the latest run, unless the system has changed since."""
        name = self._context.run.tags[RUN_TAG]
        night = next((run for run in runs_of(self._store, self._suite.name) if run.name == name), None)
        if night is None or system_changes(self._store, self._suite, night):
            why = "the system has changed since" if night else "it never began"
            self._events.say(
                f"{name} is not finished now, since {why}. To run today's system, {press_job(self._names)}."
            )
        else:
            view = self._loaded.view(self._start(None, night, behind=self._latest()))
            self._buy_grading(view, self._loaded.may_pay)
        self._events.say(f"{name} is an older night, so the assets go on showing the latest run.")

    def _leave_out(self) -> RunView | None:
        """Says what to press, unless the latest run is complete and of today's system."""
        view = self._show_latest()
        is_complete = view and not view.run.stub and set(view.statuses.values()) == {Status.OK}
        if not (view and is_complete) or system_changes(self._store, self._suite, view.run):
            self._context.log.warning(note := left_out(self._names))
            for asset in ("results", "report"):
                self._context.log_event(
                    dg.AssetObservation(self._names.key(asset), metadata={"not run": note})
                )
        return view

    def _show_latest(self) -> RunView | None:
        """Calls nothing. Shows the finished partitions again, which a failed run would turn red."""
        if (run := self._latest()) is None:
            return None
        view = self._on_todays_labels(run)
        self._events.keys = keys_of_run(self._context.instance, self._suite, self._context.run) or []
        self._events.show_green(PartitionStatuses(self._names, view))
        return view

    def _on_todays_labels(self, run: Run) -> RunView:
        scope = replace(Scope.whole(self._store, run), max_cost=self._options.max_cost)
        return self._view(self._loaded.on_todays_labels(scope))

    def _buy_grading(self, view: RunView, may_pay: bool) -> None:
        """Buys verdicts and proposals for a Dagster run with no `grades`, since the sensor may not."""
        loaded = self._loaded
        if not loaded.is_refresh:
            analysis = buying.buy_verdicts(view, loaded.limits(view.scope), judges=may_pay)
            if may_pay:
                buying.buy_proposals(analysis, loaded.limits(view.scope))

    def _latest(self) -> Run | None:
        return latest_run(self._store, self._suite.name, self._names.variant)

    def _required_run(self) -> Run:
        if run := self._latest():
            return run
        raise BadInput(no_run(self._names))

    def _start(self, only: set[str] | None, fill: Run | None, behind: Run | None = None) -> Scope:
        variant, own = self._names.variant, self._context.run
        if self._loaded.is_refresh and not self._suite.variant(variant)[1].is_recorded:
            raise BadInput(
                "A sensor started this Dagster run, so it may call no variant. Start one yourself."
            )
        # A step that is tried again goes on with the run that it started, even under `fresh`.
        goes_on = is_from_failure(own) or NIGHT_TAG in own.tags
        earlier = ancestors(self._context.instance, own) if goes_on else []
        fill = fill or run_made_by(self._store, self._names, [own, *earlier])
        return call_variant(
            self._store,
            self._suite,
            variant,
            continuing(self._options, fill) if fill else self._options,
            self._loaded.listener if behind else self._events,
            only=only,
            fill=fill,
            dagster_run=own.run_id,
            behind=behind,
        )

    def _view(self, scope: Scope) -> RunView:
        view = self._loaded.view(scope)
        if NIGHT_TAG not in self._context.run.tags:
            tag_run(self._context.instance, self._context.run_id, RUN_TAG, view.run.name)
        return view


class PartitionEvents(Listener):
    """Writes a step's partition events: green as cases finish, and the errors at the end."""

    def __init__(
        self, context: dg.OpExecutionContext, names: VariantNames, loaded: LoadedSuite, redo: bool
    ) -> None:
        self.keys: list[str] = []
        """The partitions that the step is to fill."""
        self._context, self._names, self._loaded = context, names, loaded
        # A bucket is seldom whole before the end, and under `redo` a stored result says nothing yet.
        self._live = not (redo or buckets(loaded.suite))
        self._greened: set[str] = set()
        self._next_look = time.monotonic() + _LIVE_SECONDS

    def say(self, line: str) -> None:
        self._loaded.listener.say(line)

    def watch(self, purpose: Purpose, progress: Progress) -> None:
        loaded = self._loaded
        loaded.listener.watch(purpose, progress)
        if (started := time.monotonic()) < self._next_look or not self._live:
            return
        if run := run_made_by(loaded.store, self._names, [self._context.run]):
            statuses = PartitionStatuses(self._names, RunView.on(loaded.store, loaded.suite, run))
            self._next_look = time.monotonic() + max(_LIVE_SECONDS, 20 * (time.monotonic() - started))
            self.show_green(statuses, most=25)

    def show(self, statuses: PartitionStatuses | None) -> None:
        if statuses is None:
            return
        self.show_green(statuses)
        errored = statuses.having(Status.ERRORED, self.keys)
        for key in errored:
            self._context.log_event(statuses.error(key))
        if errors := statuses.failure(errored):
            self._context.log.error(errors.description)

    def show_green(self, statuses: PartitionStatuses, most: int | None = None) -> None:
        finished = statuses.having(Status.OK, self.keys)
        for key in [key for key in finished if key not in self._greened][:most]:
            self._context.log_event(statuses.materialization(key))
            self._greened.add(key)
