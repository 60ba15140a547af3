"""`run --workers`: a cluster's workers call the variant, and this process builds the report."""

import os
import signal
import time
from dataclasses import replace

from eval_pipeline.defs.cluster.shares import URL_VARIABLE, Shares, webserver
from eval_pipeline.defs.cluster.workers import any_worker
from eval_pipeline.defs.instance import open_instance
from eval_pipeline.defs.launch import materialize_report, plan_for_dagster
from eval_pipeline.defs.names import VariantNames
from eval_pipeline.defs.partitions import cases_by_key, sync_partitions
from eval_pipeline.defs.unmarked import celery_of
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.calling import Plan, call_variant
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Purpose
from eval_pipeline.records.values import counted
from eval_pipeline.report.report import Report
from eval_pipeline.running.runner import Progress
from eval_pipeline.running.supervision import Interrupted
from eval_pipeline.store.database import Store, open_store
from eval_pipeline.store.leases import leases_of
from eval_pipeline.store.results import Slot, attempts
from eval_pipeline.store.runs import get_run
from eval_pipeline.suite.suite import Suite

_POLL_SECONDS = 1


def spread(
    suite: Suite, variant: str | None, options: RunOptions, listener: Listener, workers: int
) -> Report:
    """Like `launch`, with the cases that need a call in `workers` shares. Raises `BadInput`."""
    _refuse(suite, options)
    webserver()
    plan, store = plan_for_dagster(suite, variant, options), open_store()
    names = VariantNames(suite, plan.variant_name)
    with open_instance() as instance:
        if celery_of(instance) is None:
            raise BadInput(
                "The instance in DAGSTER_HOME has no Celery run launcher. See deploy/dagster.yaml."
            )
        # The run is stored first, so that every share joins it by name, even under `fresh`.
        run_id = call_variant(
            store, suite, variant, options, Listener(), only=(), plan=replace(plan, to_call=[])
        ).run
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
        report = materialize_report(instance, suite, names, options, listener)
    return replace(report, cases=replace(report.cases, reused=plan.reused))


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
    if not source_of(suite).labelled:
        problems.append(f"{suite.name} follows a folder, so it has no calls to spread. Leave --workers out.")
    if unset := [n for n in ("EVAL_PIPELINE_DB", "DAGSTER_HOME", URL_VARIABLE) if not os.environ.get(n)]:
        problems.append(f"--workers needs a cluster. Set {', '.join(unset)}, as docs/cluster.md describes.")
    if problems:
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
            new, leases = attempts(connection, run, after=seen), leases_of(connection, run)
        seen = max((attempt.id for attempt in new.values()), default=seen)
        ok |= {slot: attempt.ok for slot, attempt in new.items()}
        progress.done, progress.errored = len(ok), len(ok) - sum(ok.values())
        progress.usd = sum(lease.usd for lease in leases if lease.started >= started)
        listener.watch(Purpose.VARIANT, progress)
    return progress.done >= progress.total
