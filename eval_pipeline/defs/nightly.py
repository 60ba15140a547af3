"""A suite's schedules, and the alerts about the runs that they start."""

import html
import http.client
import json
import time
import urllib.error
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass
from logging import Logger

import dagster as dg

from eval_pipeline.comparison.comparing import compare
from eval_pipeline.comparison.regrading import regraded
from eval_pipeline.defs.materializations import unjudged_cases, why_incomplete
from eval_pipeline.defs.names import NIGHT_TAG, RUN_TAG, SuiteNames, VariantNames
from eval_pipeline.defs.notices import with_cost
from eval_pipeline.defs.partitions import definition_name, range_tags, sync_partitions
from eval_pipeline.defs.selection import superseding_night
from eval_pipeline.defs.suite_states import SuiteState, read_state
from eval_pipeline.defs.unmarked import run_events, step_errors
from eval_pipeline.grading.metrics.gates import GateStatus
from eval_pipeline.history.nights import nights_of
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
from eval_pipeline.store.database import open_store
from eval_pipeline.store.runs import runs_of
from eval_pipeline.suite.schedule import Schedule

_OLDEST_ALERT = 24 * 3600
_RECENT_RUNS = 20
_NO_CASES_YET = "~cases-to-come"

ALERT = "alert"
"""The metadata entry of a scheduled run's report that its webhook is sent."""
_SECONDS = 10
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


def _alert(instance: dg.DagsterInstance, state: SuiteState, run: dg.DagsterRun) -> str:
    kind = dg.DagsterEventType
    kinds = {kind.ASSET_MATERIALIZATION, kind.ASSET_CHECK_EVALUATION, kind.STEP_FAILURE, kind.RUN_FAILURE}
    events = run_events(instance, run.run_id, *kinds)
    causes = []
    for event in events:
        data = event.event_specific_data
        if event.is_step_materialization and ALERT in event.materialization.metadata:
            return str(event.materialization.metadata[ALERT].value)
        if isinstance(data, dg.AssetCheckEvaluation) and "first" in data.metadata:
            causes.append(str(data.metadata["first"].value))
    causes += [error.message for error in step_errors(events)]
    causes += [event.message or "" for event in events if event.event_type is kind.RUN_FAILURE]
    name, cause = run.tags[RUN_TAG], causes[0] if causes else "It was stopped."
    night = _stored_night(state, run)
    if night and night.newer:
        return older_night_summary(state.name, name, night)
    return stop_summary(
        state.name, name, None if run.status is dg.DagsterRunStatus.CANCELED else cause, night
    )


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
    """Lines on what broke since the last complete night, or failing that since the one with most answers."""
    store, run = tonight.view.store, tonight.view.run
    nights = [
        n for n in nights_of(runs_of(store, run.suite), run.variant) if n.name < run.name and not n.stub
    ]
    if run.stub or not nights:
        return []
    answered = []
    for night in nights[:_NIGHTS_SEARCHED]:
        # On the cases that it had then, so that a case added since makes no night incomplete.
        view = RunView.stored(store, tonight.suite, night)
        unjudged = unjudged_cases(Analysis(view))
        if not (why_incomplete(view) or unjudged):
            last, which = night, "the last complete night"
            break
        answered.append(
            (sum(bool(row.answered) and row.case.id not in unjudged for row in view.all_rows), night)
        )
    else:
        last, which = (
            max(answered, key=lambda pair: pair[0])[1],
            "the fullest recent night (none is complete)",
        )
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


def stop_summary(suite: str, run: str, cause: str | None, night: StoredNight | None) -> str:
    """Returns the alert for a night that did not reach its report. A canceled one has no `cause`."""
    head = f"{'CRASHED' if cause else 'CANCELED'}: {suite}, run {run}"
    why = cause[:1000] if cause else "It was terminated in Dagster."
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


def send(url: str, text: str) -> None:
    """Raises `Undelivered`."""
    # Slack reads <!channel> and <url|words> in any text that is not escaped.
    body = json.dumps({"text": html.escape(text, quote=False), "mrkdwn": False}).encode()
    try:
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        urllib.request.urlopen(request, timeout=_SECONDS).close()
    except urllib.error.HTTPError as error:
        error.close()
        raise Undelivered(f"The webhook answered with status {error.code}.") from None
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        raise Undelivered(f"The webhook cannot be reached ({type(cause).__name__}).") from None
