"""`run --workers`: a cluster's workers call the variant, and this process builds the report."""

import os
import signal
import time
import warnings
from dataclasses import replace

import dagster as dg

from eval_pipeline.defs.build import variant_definitions
from eval_pipeline.defs.instance import open_instance
from eval_pipeline.defs.names import Names, naming_problems
from eval_pipeline.defs.partitions import cases_by_key, sync_partitions
from eval_pipeline.defs.session import Session
from eval_pipeline.defs.shares import URL_VARIABLE, Shares, webserver
from eval_pipeline.defs.statuses import QUIET
from eval_pipeline.defs.workers import any_worker, celery_of
from eval_pipeline.records.faults import Fatal
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Purpose
from eval_pipeline.records.values import counted
from eval_pipeline.report.report import Report
from eval_pipeline.running.runner import Progress
from eval_pipeline.running.supervision import Interrupted
from eval_pipeline.store.database import Store, open_store
from eval_pipeline.store.results import Slot, attempts
from eval_pipeline.store.runs import get_run
from eval_pipeline.store.shifts import shifts_of
from eval_pipeline.suite.suite import Suite
from eval_pipeline.workflow.calling import Plan, call_variant, plan_start
from eval_pipeline.workflow.entries import Entry
from eval_pipeline.workflow.options import RunOptions
from eval_pipeline.workflow.spending import Listener

_POLL_SECONDS = 1


def spread(
    suite: Suite, variant: str | None, options: RunOptions, listener: Listener, workers: int
) -> Report:
    """Like `launch`, with the cases that need a call in `workers` shares. Raises `BadInput`."""
    _refuse(suite, options)
    webserver()
    store = open_store()
    with store.reading() as connection:
        plan = plan_start(connection, suite, variant, options)
    names = Names(suite, plan.variant_name)
    with warnings.catch_warnings(), open_instance() as instance:
        warnings.simplefilter("ignore", dg.BetaWarning)
        if celery_of(instance) is None:
            raise BadInput(
                "The instance in DAGSTER_HOME has no Celery run launcher. See deploy/dagster.yaml."
            )
        # The run is stored first, so that every share joins it by name, even under `fresh`.
        run_id = call_variant(store, suite, variant, options, Listener(), only=()).run
        with store.reading() as connection:
            run = get_run(connection, run_id)
        assert run
        listener.say(plan.announcement())
        options = replace(options, name=run.name, fresh=False)
        shares = Shares(instance, names, options, listener)
        earlier = {n: signal.signal(n, signal.default_int_handler) for n in (signal.SIGINT, signal.SIGTERM)}
        try:
            if count := shares.submit(sync_partitions(instance, suite), workers, _keys_to_call(suite, plan)):
                idle = "" if any_worker(instance) else " No worker answers yet, so they wait for one."
                listener.say(f"{counted(count, 'share')} sent to the workers.{idle}")
                if not _watch(shares, store, run.id, plan, listener):
                    for complaint in dict.fromkeys(shares.complaints):
                        listener.say(f"A share failed: {complaint}")
        except (KeyboardInterrupt, BadInput) as error:
            shares.cancel()
            raise error if isinstance(error, BadInput) else Interrupted(at_once=False) from None
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)
        report = _report(instance, suite, names, options, listener)
    return replace(report, cases=replace(report.cases, reused=plan.reused))


def _report(
    instance: dg.DagsterInstance, suite: Suite, names: Names, options: RunOptions, listener: Listener
) -> Report:
    """Materializes the assets after `results`, which calls no variant."""
    session = Session(suite.folder, listener)
    session.suite = suite
    definitions = variant_definitions(suite, [names.variant], Entry(suite.folder), session)
    config = {} if options.max_cost is None else {"max_cost": options.max_cost}
    outcome = definitions.resolve_job_def(names.group).execute_in_process(
        {"ops": {names.op("results"): {"config": config}}, **QUIET},
        instance,
        asset_selection=[names.labels, *names.from_on("run")],
        raise_on_error=False,
    )
    if session.stopped_by:
        raise session.stopped_by
    if session.report is None:
        raise Fatal(f"The results are stored, but the report failed. See the Dagster run {outcome.run_id}.")
    return session.report


def _refuse(suite: Suite, options: RunOptions) -> None:
    flags = {
        "--case": options.cases,
        "--limit": options.limit,
        "--redo": options.redo,
        "--batch": options.batch,
    }
    problems = [
        f"--workers spreads all that a run still needs, and takes no {flag}. Leave one of them out."
        for flag, given in flags.items()
        if given
    ]
    if suite.settings.follow:
        problems.append(f"{suite.name} follows a folder, so it has no calls to spread. Leave --workers out.")
    if unset := [n for n in ("EVAL_PIPELINE_DB", "DAGSTER_HOME", URL_VARIABLE) if not os.environ.get(n)]:
        problems.append(f"--workers needs a cluster. Set {', '.join(unset)}, as docs/cluster.md describes.")
    if problems := [*problems, *naming_problems([suite]).values()]:
        raise BadInput(*problems)


def _keys_to_call(suite: Suite, plan: Plan) -> set[str]:
    wanted = {case.id for case, _ in plan.to_call}
    return {key for key, cases in cases_by_key(suite).items() if not wanted.isdisjoint(cases)}


def _watch(shares: Shares, store: Store, run: str, plan: Plan, listener: Listener) -> bool:
    """Shows progress until every share has ended. Returns whether each call has a result, or an error."""
    progress, seen = Progress(len(plan.to_call)), plan.planned_at
    ok: dict[Slot, bool] = {}
    started, ended = time.time(), False
    while not ended:
        time.sleep(_POLL_SECONDS)
        ended = shares.ended()
        with store.reading() as connection:
            new, shifts = attempts(connection, run, after=seen), shifts_of(connection, run)
        seen = max((attempt.id for attempt in new.values()), default=seen)
        ok |= {slot: attempt.ok for slot, attempt in new.items()}
        progress.done, progress.errored = len(ok), len(ok) - sum(ok.values())
        progress.usd = sum(shift.spent.usd for shift in shifts if shift.started >= started)
        listener.watch(Purpose.VARIANT, progress)
    return progress.done >= progress.total
