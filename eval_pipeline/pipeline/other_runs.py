"""What the suite's other runs tell about this one: results that passed, and failures that people decided."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from eval_pipeline.grading.engine import GradingContext, grade_rows
from eval_pipeline.grading.rows import Row, with_traces
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.annotation import OutputKey
from eval_pipeline.records.case import Case
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.result import Trace
from eval_pipeline.records.run import Run
from eval_pipeline.store.results import results_of_cases
from eval_pipeline.store.runs import runs_of
from eval_pipeline.triage.decisions import Decisions
from eval_pipeline.triage.failures import FLAGGED, Failure, find_failures

_RUNS_SEARCHED = 10


def earlier_passes(
    view: RunView, context: GradingContext, failed: Sequence[Row]
) -> Iterator[tuple[str, Row, Trace]]:
    """Yields, for each of these cases, its passes in the latest of the runs before this one that has any.

    They pass on this run's labels and checks. The variant's own runs are looked at first.
    """
    settings, own, context = view.suite.settings, view.run, replace(context, traces=view.stored_traces)
    left = {row.case.id: row for row in failed}
    earlier = (
        [run for run in runs_of(view.store, view.suite.name) if run.created < own.created and not run.stub]
        if left
        else []
    )
    for run in sorted(earlier, key=lambda run: run.variant != own.variant)[:_RUNS_SEARCHED]:
        rows = [row for row in _rows(view, run, [row.case for row in left.values()]) if row.is_traced()]
        # Where neither side changed anything there is no difference, whatever the grade.
        rows = [row for row in rows if _changes_state(view, row) or _changes_state(view, left[row.case.id])]
        graded = grade_rows(rows, settings.checks, context) if rows else []
        passed = [row for row, grades in zip(rows, graded, strict=True) if grades.outcome is Outcome.PASSED]
        for row, trace in with_traces(passed, context.traces, Row.is_traced):
            left.pop(row.case.id, None)
            yield run.name, row, trace


def decided_elsewhere(
    view: RunView, context: GradingContext, decisions: Decisions, keys: Collection[OutputKey]
) -> dict[OutputKey, Failure]:
    """The failures that these decisions are about, from the runs in which they were made.

    One whose run is not in this store has only its case.
    """
    suite, settings, context = view.suite, view.suite.settings, replace(context, traces=view.stored_traces)
    cases, rows = _cases_of(view, keys), [row for _, row in decided_rows(view, decisions, keys)]
    graded = grade_rows(rows, settings.checks, context)
    failures = [Failure.of(row, grades, FLAGGED) for row, grades in zip(rows, graded, strict=True)]
    failures += find_failures(
        rows, graded, settings.checks, settings.failure_types, suite.columns, context.traces
    )
    bare = {
        key: Failure(
            case.id,
            0,
            "",
            {},
            case.inputs,
            {},
            None,
            None,
            "",
            0,
            case.input_hash,
            key[2] or "",
            None,
            key[3],
        )
        for key in keys
        if (case := cases.get(key[0] or "")) and case.input_hash == key[1]
    }
    return bare | {decisions.key_of(failure.output_key): failure for failure in failures}


def decided_rows(view: RunView, decisions: Decisions, keys: Collection[OutputKey]) -> list[tuple[str, Row]]:
    """The results that these decisions are about, each with the name of a run in which it was decided."""
    cases = _cases_of(view, keys)
    by_run: dict[str | None, dict[str, Case]] = defaultdict(dict)
    for said in decisions.active:
        if said.output_key in keys and said.case_id in cases:
            by_run[said.run][said.case_id] = cases[said.case_id]
    found = {
        key: (run.name, row)
        for run in runs_of(view.store, view.suite.name)
        for row in _rows(view, run, list(by_run[run.name].values()))
        if (key := decisions.key_of(row.output_key)) in keys
    }
    return list(found.values())


def _cases_of(view: RunView, keys: Collection[OutputKey]) -> dict[str, Case]:
    wanted = {key[:2] for key in keys}
    return {case.id: case for case in view.suite.cases if (case.id, case.input_hash) in wanted}


def _rows(view: RunView, run: Run, cases: Sequence[Case]) -> list[Row]:
    if not cases:
        return []
    by_id = {case.id: case for case in cases}
    with view.store.reading() as connection:
        results = results_of_cases(connection, run.id, list(by_id))
        return [
            Row(by_id[r.case_id], r.repeat, r) for r in results if r.input_hash == by_id[r.case_id].input_hash
        ]


def _changes_state(view: RunView, row: Row) -> bool:
    return any(map(view.suite.settings.evidence.changes_state, (row.result and row.result.tools) or ()))
