"""A suite's schedules, and the alerts about the runs that they start."""

import html
import http.client
import json
import time
import urllib.error
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from logging import Logger

import dagster as dg

from eval_pipeline.comparison.comparing import compare
from eval_pipeline.comparison.regrading import regraded
from eval_pipeline.defs.materializations import ungraded_cases
from eval_pipeline.defs.metadata import plain
from eval_pipeline.defs.names import NIGHT_TAG, RUN_TAG, SuiteNames, VariantNames
from eval_pipeline.defs.notices import with_cost
from eval_pipeline.defs.partitions import definition_name, range_tags, sync_partitions
from eval_pipeline.defs.selection import superseding_night
from eval_pipeline.defs.suite_states import SuiteState, read_state
from eval_pipeline.defs.unmarked import run_errors, run_events, schedule_state, step_errors
from eval_pipeline.grading.metrics.gates import GateStatus
from eval_pipeline.grading.rows import Status
from eval_pipeline.history.nights import nights_before
from eval_pipeline.history.schedule_status import FailedLaunch, load_status, save_status
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.filling import latest_run
from eval_pipeline.pipeline.model_notes import paid_parts
from eval_pipeline.pipeline.reporting import case_counts
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Halt
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report import comparison_phrases, phrases
from eval_pipeline.report.report import CaseCounts, Report
from eval_pipeline.runtime.secrets import redact
from eval_pipeline.store.database import Store, open_store
from eval_pipeline.store.runs import runs_of
from eval_pipeline.suite.schedule import Schedule

_OLDEST_ALERT = 24 * 3600
_RECENT_RUNS = 20
_NO_CASES_YET = "~cases-to-come"

ALERT = "alert"
"""The metadata entry of a scheduled run's report that its webhook is sent."""
_SECONDS = 10
_TERMINATED = "It was terminated in Dagster."
_NIGHTS_SEARCHED = 30


class Undelivered(Exception):
    """The webhook did not take the alert. The message holds nothing of its URL."""


@dataclass(frozen=True)
class StoredNight:
    """What the store knows of a scheduled run that built no report of its own."""

    counts: CaseCounts | None
    """None if the night's run never began."""
    newer: str | None
    """The newest night, if this one was re-executed after it."""
    retry_job: str | None
    """The job that would finish it, while it is the latest run."""


def nightly_schedule(names: VariantNames, schedule: Schedule) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=names.schedule,
        job_name=names.group,
        cron_schedule=schedule.cron,
        execution_timezone=schedule.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
        description=with_cost("Starts a fresh run, named by date.", paid_parts(names.suite, names.variant)),
    )
    def nightly(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        # A second firing of the tick gets the same name, and so continues that run and pays nothing twice.
        name = schedule.run_name(names.variant, context.scheduled_execution_time)
        if suite := read_state(names.suite.folder).suite:
            keys = sync_partitions(context.instance, suite)
        else:
            # It runs all the same: the labels' check then fails it, and that is alerted.
            keys = list(context.instance.get_dynamic_partitions(definition_name(names.suite)))
        if names.suite.settings.cases.asset and not keys:
            # The run needs a range before `labels` has taken the cases. The sensor then drops this key.
            context.instance.add_dynamic_partitions(definition_name(names.suite), keys := [_NO_CASES_YET])
        return dg.RunRequest(
            run_key=name,
            run_config={"ops": {names.op("results"): {"config": {"name": name}}}},
            tags={**range_tags(keys), NIGHT_TAG: names.prefix, RUN_TAG: name},
        )

    return nightly


def send_alerts(
    instance: dg.DagsterInstance, names: SuiteNames, state: SuiteState, sent: list[str], log: Logger
) -> list[str]:
    """Tells the webhook of each scheduled run that has ended and is not in `sent`. Returns the new `sent`.

    An alert that is not taken is tried again at each call, for a day.
    """
    schedule = state.file.settings.schedule if state.file else None
    if schedule is None or schedule.webhook is None:
        return sent
    records = instance.get_run_records(dg.RunsFilter(tags={NIGHT_TAG: names.prefix}), limit=_RECENT_RUNS)
    sent = [record.dagster_run.run_id for record in records if record.dagster_run.run_id in sent]
    for record in reversed(records):
        run, ended = record.dagster_run, record.end_time or record.update_timestamp.timestamp()
        if run.is_finished and run.run_id not in sent and time.time() - ended < _OLDEST_ALERT:
            try:
                send(schedule.webhook_url() or "", _alert(instance, state, run))
            except (BadInput, Undelivered) as error:
                log.error(
                    f"The alert about {run.tags[RUN_TAG]} was not sent, and will be tried again. {error}"
                )
                break
            sent.append(run.run_id)
    return sent


def note_status(instance: dg.DagsterInstance, store: Store, names: VariantNames, schedule: Schedule) -> None:
    """Writes down whether the schedule is switched on, and why recent nights have no run in the store."""
    suite, variant = names.suite.name, names.variant
    is_on, tick_errors = schedule_state(instance, names.schedule)
    failed = [
        FailedLaunch(schedule.run_name(variant, datetime.fromtimestamp(tick, UTC)), tick, plain(error))
        for tick, error in tick_errors.items()
    ]
    earlier = load_status(suite, variant)
    known = {(launch.name, launch.time): launch.cause for launch in earlier.failed} if earlier else {}
    begun = {run.name for run in runs_of(store, suite)}
    nights = dg.RunsFilter(job_name=names.group, tags={NIGHT_TAG: names.prefix})
    for record in instance.get_run_records(nights, limit=_NIGHTS_SEARCHED):
        run = record.dagster_run
        if run.is_finished and (name := run.tags[RUN_TAG]) not in begun:
            launched = record.create_timestamp.timestamp()
            cause = known.get((name, launched)) or _cause(instance, run) or _TERMINATED
            failed.append(FailedLaunch(name, launched, plain(excerpt(cause, 1000))))
    save_status(suite, variant, schedule, is_on, [launch for launch in failed if launch.name not in begun])


def _cause(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str | None:
    """Returns the most telling error of a Dagster run that built no report, or None if it was canceled."""
    if run.status is dg.DagsterRunStatus.CANCELED:
        return None
    kind = dg.DagsterEventType
    failures = kind.STEP_FAILURE, kind.RESOURCE_INIT_FAILURE, kind.ENGINE_EVENT, kind.RUN_FAILURE
    events = run_events(instance, run.run_id, kind.ASSET_CHECK_EVALUATION, *failures)
    checks = (
        data for event in events if isinstance(data := event.event_specific_data, dg.AssetCheckEvaluation)
    )
    causes = [
        *(str(check.metadata["first"].value) for check in checks if "first" in check.metadata),
        *(error.message for error in step_errors(events)),
        *run_errors(events),
        *(event.message for event in events if event.event_type is kind.RUN_FAILURE),
    ]
    return next(filter(None, causes), "It was stopped.")


def _alert(instance: dg.DagsterInstance, state: SuiteState, run: dg.DagsterRun) -> str:
    for event in run_events(instance, run.run_id, dg.DagsterEventType.ASSET_MATERIALIZATION):
        if ALERT in event.materialization.metadata:
            return str(event.materialization.metadata[ALERT].value)
    name = run.tags[RUN_TAG]
    night = _stored_night(state, run)
    if night and night.newer:
        return older_night_summary(state.name, name, night)
    return stop_summary(state.name, name, _cause(instance, run), night)


def _stored_night(state: SuiteState, run: dg.DagsterRun) -> StoredNight | None:
    """Returns what the store knows of a night.

    That is None if the store cannot tell, as when it is down. The alert then goes without its counts.
    """
    assert state.file
    every = (VariantNames(state.file, variant) for variant in state.file.settings.variants)
    if (names := next((names for names in every if names.group == run.job_name), None)) is None:
        return None
    try:
        store = open_store()
        made = next((found for found in runs_of(store, state.name) if found.name == run.tags[RUN_TAG]), None)
        newer, latest = superseding_night(store, names, run), latest_run(store, state.name, names.variant)
        return StoredNight(
            counts=case_counts(RunView.stored(store, state.file, made)) if made else None,
            newer=newer.name if newer else None,
            retry_job=names.retry_job if made and made == latest else None,
        )
    except Exception:
        return None


def night_summary(report: Report, since_last: Sequence[str] = ()) -> str:
    """The state, the gates, the top mode and the cost, a line each."""
    states = {
        "GATE FAILED": any(gate.status is GateStatus.FAIL for gate in report.gates),
        "CAPPED": any(stop.why is Halt.CAP for stop in report.stopped.values()),
        "INCOMPLETE": report.exit_code() == 3 or report.exit_code(gate=True) == 3,
    }
    state = ", ".join(word for word, holds in states.items() if holds) or "OK"
    lines = [
        f"{state}: {phrases.run_title(report)}",
        phrases.case_counts(report),
        *dict.fromkeys(excerpt(stop.message, 300) for stop in report.stopped.values()),
        *(
            f"Error in {phrases.some(group.cases)}: {excerpt(group.cause, 200)}"
            for group in report.errors[:3]
        ),
        *(f"Gate {gate.status}: {gate.gate}, at {phrases.gate_value(gate, report)}" for gate in report.gates),
        report.headline.text,
        *phrases.holdout_lines(report),
        *since_last,
        phrases.cost_line(report.cost),
    ]
    return redact("\n".join(lines))


def since_last_night(tonight: Analysis) -> list[str]:
    """Lines on what broke since the last night that graded all that tonight has, or else since the fullest.

    A case that errors every night is thus no reason to pass a night over.
    """
    store, run = tonight.view.store, tonight.view.run
    nights = [night for night in nights_before(runs_of(store, run.suite), run) if not night.stub]
    if run.stub or not nights:
        return []
    lacking_tonight, lacking = _lacking(tonight), []
    for night in nights[:_NIGHTS_SEARCHED]:
        # On the cases that it had then, so that a case added since makes no night incomplete.
        own = _lacking(Analysis(RunView.stored(store, tonight.suite, night)))
        if own <= lacking_tonight:
            last, which = (
                night,
                "the last night as complete as this one" if own else "the last complete night",
            )
            break
        lacking.append((len(own - lacking_tonight), night))
    else:
        last, which = min(lacking, key=lambda pair: pair[0])[1], "the fullest recent night (none is complete)"
    compared = compare(regraded(tonight.suite, last, tonight.view.scope.cases), tonight)
    covered = f"{compared.paired:,} of {counted(compared.total, 'case')}"
    if not compared.paired:
        return [f"Since {last.name}, {which}: no case has a graded answer in both."]
    broke = (
        comparison_phrases.what_broke(compared)
        or f"Nothing broke in {counted(compared.paired, 'paired case')}."
    )
    since = f"Since {last.name}, {which}, on {covered}: {comparison_phrases.headline(compared)}"
    return [since, *(note.text for note in comparison_phrases.holdout_notes(compared)), broke]


def _lacking(night: Analysis) -> set[str]:
    """Returns the cases that have no answer, or no grade."""
    return {case for case, status in night.view.statuses.items() if status is not Status.OK} | ungraded_cases(
        night
    )


def stop_summary(suite: str, run: str, cause: str | None, night: StoredNight | None) -> str:
    """Returns the alert for a night that did not reach its report. A canceled one has no `cause`."""
    head = f"{'CRASHED' if cause else 'CANCELED'}: {suite}, run {run}"
    why = cause[:1000] if cause else _TERMINATED
    if night is None:
        return redact(f"{head}, did not finish\n{why}\nFinished results are kept.")
    if night.counts is None:
        return redact(f"{head}, has no report\n{why}\nNo case was called.")
    finish = f" To finish it, launch the job {night.retry_job}." if night.retry_job else ""
    return redact(f"{head}, stopped with {_answers(night.counts)}\n{why}\nFinished results are kept.{finish}")


def older_night_summary(suite: str, run: str, night: StoredNight) -> str:
    holds = _answers(night.counts) if night.counts else "no answers"
    return redact(
        f"OLDER NIGHT: {suite}, run {run}, was re-executed and has {holds}\n"
        f"This says nothing of the current state. The newest night is {night.newer}, and its alert stands."
    )


def _answers(counts: CaseCounts) -> str:
    return f"answers to {counts.ok:,} of {counted(counts.total, 'case')}"


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirected POST becomes a GET with no message. Slack redirects a malformed URL to its manual."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def send(url: str, text: str) -> None:
    """Raises `Undelivered`."""
    # Slack reads <!channel> and <url|words> in any text that is not escaped.
    body = json.dumps({"text": html.escape(text, quote=False), "mrkdwn": False}).encode()
    try:
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        urllib.request.build_opener(_NoRedirects).open(request, timeout=_SECONDS).close()
    except urllib.error.HTTPError as error:
        error.close()
        remedy = " That is a redirect, so check its URL." if error.code // 100 == 3 else ""
        raise Undelivered(f"The webhook answered with status {error.code}.{remedy}") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        raise Undelivered(f"The webhook cannot be reached ({type(cause).__name__}).") from None
