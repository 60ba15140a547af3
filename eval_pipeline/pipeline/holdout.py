"""What a report may say of the holdout: numbers, and nothing of any one case."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from eval_pipeline.grading.rows import Status
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.view import CasePart, RunView
from eval_pipeline.records.annotation import Act
from eval_pipeline.records.result import Result
from eval_pipeline.records.run import Stopped
from eval_pipeline.records.values import counted
from eval_pipeline.report.holdout import HoldoutSummary
from eval_pipeline.report.phrases import some
from eval_pipeline.store.results import has_answered
from eval_pipeline.store.runs import list_runs

_KIND = re.compile(r"\w+(?:Error|Exception)\b|HTTP \d{3}\b")


def holdout_summary(analysis: Analysis) -> HoldoutSummary | None:
    """Returns the holdout's numbers, or None if none of the selected cases is held out."""
    view, held = analysis.view, analysis.suite.holdout
    if held.isdisjoint(view.statuses):
        return None
    ids, systems = sorted(held), set[str]()
    with view.store.reading() as connection:
        runs = [run for trials in (False, True) for run in list_runs(connection, view.suite.name, trials)]
        for run in (run for run in runs if not run.stub):
            new = run.systems.keys() - systems
            systems |= {system for system in new if has_answered(connection, run.id, system, ids)}
    states = Counter(status for case_id, status in view.statuses.items() if case_id in held)
    return HoldoutSummary(
        cases=states.total(),
        errored=states[Status.ERRORED],
        missing=states[Status.MISSING],
        systems=len(systems),
        metrics=analysis.of_part(CasePart.HOLDOUT).metrics,
        together=analysis.of_part(CasePart.ALL).metrics,
    )


def kind_of_error(error: str) -> str:
    """Returns as much of a held-out case's error as may be shown, since its message may quote the case."""
    return found[0] if (found := _KIND.match(error)) else "an error"


def shown_error(result: Result, hidden: Collection[str]) -> str:
    error = result.error or ""
    return f"{kind_of_error(error)}, in the holdout" if result.case_id in hidden else error


def without_held_errors(stop: Stopped, view: RunView) -> Stopped:
    """Returns the stop without the last error that its message quotes, which may be a held-out case's."""
    message = stop.message
    for row in view.all_rows:
        if row.case.id in view.hidden and row.result and row.result.error:
            message = message.replace(row.result.error, shown_error(row.result, view.hidden))
    return replace(stop, message=message)


def holdout_warnings(analysis: Analysis) -> Iterator[str]:
    held = analysis.suite.holdout
    results = (row.result for row in analysis.view.all_rows if row.case.id in held)
    if errors := {
        result.case_id: kind_of_error(result.error) for result in results if result and result.error
    }:
        kinds = some(sorted(set(errors.values())))
        yield (
            f"{counted(len(errors), 'case')} of the holdout errored, with {kinds}. "
            "`run` tries them again. `export --with-holdout` gives the messages."
        )
    annotated = [said for said in analysis.annotations[0] if said.case_id in held]
    if read := {said.case_id for said in annotated}:
        who = "An agent" if all(said.act is Act.PROPOSE for said in annotated) else "People"
        yield (
            f"{who} annotated {counted(len(read), 'case')} of the holdout before it was held out, so a "
            "fix may have been fitted to them."
        )
