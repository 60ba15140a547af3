"""`run --workers`: a cluster's workers call the variant, and this process builds the report."""

import contextlib
import os
import signal
import socket
import time
from dataclasses import dataclass, replace
from itertools import pairwise
from urllib.parse import urlsplit

import dagster as dg
from dagster_graphql import DagsterGraphQLClient, DagsterGraphQLClientError

from eval_pipeline.defs.cluster.workers import any_worker, fail_lost_runs
from eval_pipeline.defs.config import run_config
from eval_pipeline.defs.instance import open_instance
from eval_pipeline.defs.launch import materialize_report, plan_for_dagster
from eval_pipeline.defs.names import VariantNames
from eval_pipeline.defs.partitions import cases_by_key, range_tags, sync_partitions
from eval_pipeline.defs.unmarked import cancel_run, celery_of, run_events, step_errors
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.calling import Plan, call_variant
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Purpose
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report.report import Report
from eval_pipeline.running.runner import Progress
from eval_pipeline.running.supervision import Interrupted
from eval_pipeline.store.database import Store, open_store
from eval_pipeline.store.leases import leases_of
from eval_pipeline.store.results import Slot, attempts
from eval_pipeline.store.runs import get_run
from eval_pipeline.suite.suite import Suite

_POLL_SECONDS = 1

URL_VARIABLE = "EVAL_PIPELINE_DAGSTER_URL"
_MOST_TRIES = 3
_WAITING = (dg.DagsterRunStatus.QUEUED, dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING)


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
    report = materialize_report(suite, names, options, listener)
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


def _watch(shares: "Shares", store: Store, run: str, plan: Plan, listener: Listener) -> bool:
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


def webserver() -> DagsterGraphQLClient:
    """Raises `BadInput` unless the cluster's webserver answers."""
    text = os.environ.get(URL_VARIABLE, "")
    try:
        url = urlsplit(text)
        host, port = url.hostname, url.port
    except ValueError:
        host = None
    if not host or url.scheme not in ("http", "https"):
        raise BadInput(f"{URL_VARIABLE} is not the URL of Dagster's webserver. Write http://host:port.")
    https = url.scheme == "https"
    try:
        socket.create_connection((host, port or (443 if https else 80)), timeout=30).close()
    except OSError:
        raise BadInput(f"Dagster does not answer at {text}. Start the cluster first.") from None
    host = f"[{host}]" if ":" in host else host
    return DagsterGraphQLClient(host, port, use_https=https, path_prefix=url.path.rstrip("/"))


@dataclass
class _Share:
    keys: list[str]
    dagster_run: str
    tries: int = 1


class Shares:
    def __init__(
        self, instance: dg.DagsterInstance, names: VariantNames, options: RunOptions, listener: Listener
    ) -> None:
        self.complaints: list[str] = []
        """Why each share that failed did."""
        self._instance, self._names, self._listener = instance, names, listener
        self._config = run_config(names, options)
        self._client = webserver()
        self._open: list[_Share] = []

    def submit(self, keys: list[str], count: int, wanted: set[str]) -> int:
        """Cuts `keys` into at most `count` ranges, with the `wanted` even among them. Returns how many."""
        places = [place for place, key in enumerate(keys) if key in wanted]
        count = min(count, len(places))
        cuts = [0, *(places[len(places) * n // count] for n in range(1, count)), len(keys)]
        for start, end in pairwise(cuts if count else []):
            self._open.append(_Share(keys[start:end], self._submit(keys[start:end])))
        return count

    def ended(self) -> bool:
        """Whether they all have. A share that was lost with its worker is submitted again."""
        fail_lost_runs(self._instance)
        self._open = [share for share in self._open if self._goes_on(share)]
        return not self._open

    def cancel(self) -> None:
        """A worker finishes its calls in flight, and starts no more."""
        for share in self._open:
            with contextlib.suppress(DagsterGraphQLClientError):
                self._client.terminate_run(share.dagster_run)
            # Celery drops a revoked task that has not started, and does not tell Dagster.
            if (run := self._instance.get_run_by_id(share.dagster_run)) and run.status in _WAITING:
                cancel_run(self._instance, run)

    def _submit(self, keys: list[str]) -> str:
        names = self._names
        try:
            return self._client.submit_job_execution(
                names.group,
                run_config=self._config,
                tags=range_tags(keys),
                asset_selection=[names.key("results")],
            )
        except DagsterGraphQLClientError as error:
            raise BadInput(
                f"Dagster at {os.environ[URL_VARIABLE]} did not take the job {names.group}: "
                f"{excerpt(str(error), 300)}. Is the cluster up, and is this suite in its folder of suites?"
            ) from None

    def _goes_on(self, share: _Share) -> bool:
        run = self._instance.get_run_by_id(share.dagster_run)
        if run is None:
            raise BadInput(f"DAGSTER_HOME is another instance than {URL_VARIABLE}'s. Set the cluster's.")
        if run.status is not dg.DagsterRunStatus.FAILURE:
            return not run.is_finished
        failures = run_events(self._instance, run.run_id, dg.DagsterEventType.STEP_FAILURE)
        for error in step_errors(failures):
            # A worker that was shut down interrupts its step; any other failure would only recur.
            if error.kind != "interrupt":
                self.complaints.append(error.message)
                return False
        if share.tries == _MOST_TRIES:
            self.complaints.append(f"It was lost {share.tries} times. See the Dagster run {run.run_id}.")
            return False
        self._listener.say(
            f"The Dagster run {run.run_id[:8]} was lost. Its share goes to the next free worker."
        )
        share.dagster_run, share.tries = self._submit(share.keys), share.tries + 1
        return True
