"""What a scheduled run tells its webhook."""

import html
import http.client
import json
import urllib.error
import urllib.request
from collections.abc import Sequence
from dataclasses import dataclass

from eval_pipeline.defs.plots import unjudged_cases, why_incomplete
from eval_pipeline.grading.metrics.gates import GateStatus
from eval_pipeline.history.nights import nights_of
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.run import Halt
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report import comparison_phrases, holdout_gain_phrases, holdout_phrases, phrases
from eval_pipeline.report.report import CaseCounts, Report
from eval_pipeline.runtime.secrets import redact
from eval_pipeline.store.runs import runs_of

_SECONDS = 10
_NIGHTS_SEARCHED = 30


class Undelivered(Exception):
    """The webhook did not take the alert. The message holds nothing of its URL."""


@dataclass(frozen=True)
class StoredNight:
    """What the store knows of a scheduled run that built no report of its own."""

    counts: CaseCounts | None
    """None if it never began."""
    newer: str | None
    """The newest night, if this one was re-executed after it."""
    retry_job: str | None
    """The job that would finish it, while it is the latest run."""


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
        *holdout_phrases.report_lines(report),
        *since_last,
        phrases.cost_line(report.cost),
    ]
    return redact("\n".join(lines))


def since_last_night(tonight: Analysis) -> list[str]:
    """Lines on what broke since the last complete night, or failing that since the one with most answers."""
    from eval_pipeline.comparison.comparing import compare
    from eval_pipeline.comparison.regrading import regraded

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
    return [since, *holdout_gain_phrases.comparison_lines(compared), broke]


def stop_summary(suite: str, run: str, cause: str | None, night: StoredNight | None) -> str:
    """For a night that did not reach its report. A canceled one has no `cause`."""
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
