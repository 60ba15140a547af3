"""Turns what a Dagster run selected into calls, and their results into partition events."""

from collections.abc import Callable
from dataclasses import replace

import dagster as dg

from eval_pipeline.defs.names import NIGHT_TAG, RUN_TAG, VariantNames
from eval_pipeline.defs.notices import left_out, no_run, press_job
from eval_pipeline.defs.partition_events import PartitionEvents
from eval_pipeline.defs.partitions import cases_by_key, keys_of_run
from eval_pipeline.defs.plots import why_incomplete
from eval_pipeline.defs.reexecution import (
    ancestors,
    cases_asked_for,
    is_from_failure,
    run_made_by,
    superseded_run,
    superseding_night,
)
from eval_pipeline.defs.resources import LoadedSuite
from eval_pipeline.defs.selection import leaves_a_variant_out, must_be_singled_out
from eval_pipeline.defs.statuses import RED, PartitionStatuses, shown
from eval_pipeline.defs.unmarked import job_has_op, tag_run
from eval_pipeline.grading.rows import Status
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.calling import call_variant
from eval_pipeline.pipeline.filling import (
    continuing,
    latest_run,
    on_todays_labels,
    run_to_fill,
    system_changes,
)
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.view import RunView, Scope
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Run
from eval_pipeline.running.supervision import Interrupted
from eval_pipeline.store.runs import runs_of


class ResultsStep:
    """Makes the calls of one Dagster run, and turns partitions green as their cases finish."""

    def __init__(
        self, context: dg.AssetExecutionContext, names: VariantNames, loaded: LoadedSuite, options: RunOptions
    ) -> None:
        self.failure: dg.Failure | None = None
        """Set if a partition that this step was to fill is not ok."""
        self._context, self._names, self._loaded, self._options = context, names, loaded, options
        self._store, self._suite, self._id = loaded.store, loaded.suite, context.run.run_id
        self._members = cases_by_key(self._suite)
        self._events = PartitionEvents(context, names, loaded, options.redo)

    def run(self) -> Analysis | None:
        """What the later assets are to show. None if the variant has no run, and this launch starts none."""
        context, loaded, names = self._context, self._loaded, self._names
        retrying = context.job_name == names.retry_job
        calling = retrying or loaded.plan or names.key("results") in context.selected_asset_keys
        if self._repeats_older_run():
            return self._show_latest()
        if not loaded.singled_out and (must_be_singled_out(names) if calling else not self._latest()):
            return self._leave_out()
        if not calling:
            return self._regrade(self._required_run())
        analysis = self._fill(self._retry if retrying else self._call)
        if not job_has_op(context, names.op("grades")):
            # The sensor that refreshes the later assets may not pay, so the backfill does.
            self._buy_grading(analysis.view.scope)
        return analysis

    def resume(self) -> Analysis:
        """Calls the cases over which an earlier Dagster run's report failed, and grades them.

        "Re-execute from failure" repeats only the step that failed, so the report's step does this.
        """
        context = self._context
        if self._repeats_older_run():
            return self._regrade(self._required_run())
        run = run_made_by(self._store, self._names, ancestors(context.instance, context.run))
        if run is None or (must_be_singled_out(self._names) and not self._loaded.singled_out):
            return self._regrade(self._required_run())
        self._options = replace(self._options, redo=False)
        return self._buy_grading(self._fill(lambda: self._finish(run)).view.scope)

    def _fill(self, call: Callable[[], Scope]) -> Analysis:
        try:
            analysis = self._analysis(call())
        except BaseException as error:
            # The run is going to fail, which turns red whatever it has not shown as finished.
            if not (isinstance(error, Interrupted) and error.at_once):
                self._events.show(PartitionStatuses.latest(self._store, self._names, self._suite))
            raise
        whole = analysis.view.scope.cases is None
        statuses = PartitionStatuses(
            self._names, analysis.view if whole else RunView.on(self._store, self._suite, analysis.view.run)
        )
        self._events.show(statuses)
        # Where the run must not fail, the sensor turns the errored partitions red.
        if not (self._loaded.plan or leaves_a_variant_out(self._context, self._names)):
            self.failure = statuses.failure(
                self._events.keys if whole else statuses.having(Status.ERRORED, self._events.keys)
            )
        return analysis

    def _call(self) -> Scope:
        keys = keys_of_run(self._context.instance, self._suite, self._context.run)
        if keys is None:
            if not self._loaded.plan:
                raise BadInput("No partition is selected, so nothing was called. Select some, or all.")
            selected = {case.id for case in self._options.select(self._suite)}
            self._events.keys = [key for key, cases in self._members.items() if selected.intersection(cases)]
            return self._start(None, None)
        self._events.keys = [key for key in keys if key in self._members]
        if not self._events.keys:
            raise BadInput("The cases of the selected partitions are no longer in the labels. Select others.")
        if len(self._events.keys) == len(self._members):
            return self._start(None, None)
        groups = [self._members[key] for key in self._events.keys]
        fill = run_to_fill(self._store, self._suite, self._names.variant, self._options, groups)
        return self._start({case for group in groups for case in group}, fill)

    def _retry(self) -> Scope:
        run = self._required_run()
        view, instance = RunView.on(self._store, self._suite, run), self._context.instance
        red = [key for key, status in shown(instance, self._names).items() if status == RED]
        # After `--limit`, a bucket that is red from an error also holds cases that nobody asked for.
        cut_off = PartitionStatuses(self._names, view).having(Status.MISSING, red)
        asked = cases_asked_for(instance, self._names, self._suite, run)
        asked.update(case for key in cut_off for case in self._members[key])
        asked.update(case for case, status in view.statuses.items() if status is Status.ERRORED)
        return self._call_unanswered(view, asked)

    def _finish(self, run: Run) -> Scope:
        """Calls what this Dagster run's selection still lacks."""
        if self._context.job_name == self._names.retry_job:
            return self._retry()
        keys = keys_of_run(self._context.instance, self._suite, self._context.run) or self._members
        asked = {case for key in keys for case in self._members.get(key, ())}
        asked &= {case.id for case in self._options.select(self._suite)}
        return self._call_unanswered(RunView.on(self._store, self._suite, run), asked)

    def _call_unanswered(self, view: RunView, asked: set[str]) -> Scope:
        due = {case for case in asked if view.statuses.get(case, Status.OK) is not Status.OK}
        self._events.keys = [key for key, cases in self._members.items() if not due.isdisjoint(cases)]
        return self._start(due, view.run)

    def _repeats_older_run(self) -> bool:
        """If so it has done all that it may, since the latest run must stay the latest."""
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
        """Fills its gaps without making it the latest run, unless today's answers would not be its own."""
        name = self._context.run.tags[RUN_TAG]
        night = next((run for run in runs_of(self._store, self._suite.name) if run.name == name), None)
        if night is None or system_changes(self._store, self._suite, night):
            why = "the system has changed since" if night else "it never began"
            self._events.say(
                f"{name} is not finished now, since {why}. To run today's system, {press_job(self._names)}."
            )
        else:
            self._buy_grading(self._start(None, night, behind=self._latest()))
        self._events.say(f"{name} is an older night, so the assets go on showing the latest run.")

    def _leave_out(self) -> Analysis | None:
        """Says what to press, unless the latest run is complete and of today's system."""
        analysis = self._show_latest()
        view = analysis and analysis.view
        if not view or why_incomplete(view) or system_changes(self._store, self._suite, view.run):
            self._context.log.warning(note := left_out(self._names))
            for asset in ("results", "report"):
                self._context.log_event(
                    dg.AssetObservation(self._names.key(asset), metadata={"not run": note})
                )
        return analysis

    def _show_latest(self) -> Analysis | None:
        """Calls nothing. It shows the finished partitions again, which a failed run would turn red."""
        if (run := self._latest()) is None:
            return None
        analysis = self._regrade(run)
        self._events.keys = keys_of_run(self._context.instance, self._suite, self._context.run) or []
        self._events.show_green(PartitionStatuses(self._names, analysis.view))
        return analysis

    def _regrade(self, run: Run) -> Analysis:
        scope = replace(Scope.whole(self._store, run), max_cost=self._options.max_cost)
        return self._analysis(on_todays_labels(self._store, self._suite, scope, self._id))

    def _buy_grading(self, scope: Scope) -> Analysis:
        return self._loaded.with_proposals(self._loaded.with_verdicts(scope).view.scope)

    def _latest(self) -> Run | None:
        return latest_run(self._store, self._suite.name, self._names.variant)

    def _required_run(self) -> Run:
        if run := self._latest():
            return run
        raise BadInput(no_run(self._names))

    def _start(self, only: set[str] | None, fill: Run | None, behind: Run | None = None) -> Scope:
        variant, own = self._names.variant, self._context.run
        if self._loaded.is_refresh and not self._suite.variant(variant)[1].replays:
            raise BadInput(
                "A sensor started this Dagster run, so it may call no variant. Start one yourself."
            )
        # A step that is tried again goes on with the run that it started, even under `fresh`.
        goes_on = is_from_failure(own) or NIGHT_TAG in own.tags
        earlier = ancestors(self._context.instance, own) if goes_on else []
        fill = fill or run_made_by(self._store, self._names, [own, *earlier])
        options = continuing(self._options, fill) if fill else self._options
        return call_variant(
            self._store,
            self._suite,
            variant,
            options,
            self._loaded.listener if behind else self._events,
            only=only,
            fill=fill,
            dagster_run=self._id,
            plan=self._loaded.plan,
            behind=behind,
        )

    def _analysis(self, scope: Scope) -> Analysis:
        analysis = self._loaded.analysis(scope, is_todays=True)
        if NIGHT_TAG not in self._context.run.tags:
            tag_run(self._context.instance, self._id, RUN_TAG, analysis.view.run.name)
        return analysis
