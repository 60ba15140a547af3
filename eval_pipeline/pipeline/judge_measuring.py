"""Measures a mode's judge against people's decisions, and ties it to the mode once a person accepts it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from eval_pipeline.grading.engine import grade_rows
from eval_pipeline.grading.rows import Row
from eval_pipeline.models.prices import how_to_price
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.judge_drafting import JudgeDraft, keep_draft
from eval_pipeline.pipeline.spending import SpendingLimits, bought_answers
from eval_pipeline.records.grade import UNASKED, Grade, Outcome
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Purpose
from eval_pipeline.report.forecast import Part
from eval_pipeline.report.mode_judge import JudgeMeasurement
from eval_pipeline.running.questions import Answerer, Ask, Reply
from eval_pipeline.store.annotations import appending
from eval_pipeline.store.leases import leases_of
from eval_pipeline.suite.mode_edits import editing_modes
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.triage.mode_judges import acceptance, rates_by_outcome

# A judge that could not be reached makes a run incomplete, which trying out a draft must not.
_PURPOSE = Purpose.TRIAGE


def measure_judge(
    analysis: Analysis, today: SuiteFile, draft: JudgeDraft, limits: SpendingLimits | None = None
) -> JudgeMeasurement:
    """Measures a drafted judge from the stored verdicts. With `limits` it first buys the others, at the run's
    expense.

    It asks as the check will, so a run finds these verdicts in the store.
    """
    view, rows, stopped = analysis.view, [one.row for one in draft.measuring], ""
    if limits:
        keep_draft(analysis, draft)
        before = _stops(analysis)
        _graded(analysis, draft, rows, bought_answers(view, _PURPOSE, limits))
        stopped = next((why for lease, why in _stops(analysis).items() if lease not in before), "")
    grades, to_buy = _graded_and_priced(analysis, draft, rows)
    measured = JudgeMeasurement(
        mode=draft.mode,
        name=draft.name,
        check=draft.check,
        results=list(zip(draft.measuring, grades, strict=True)),
        rates={},
        left_out=draft.left_out,
        to_buy=to_buy,
        a_run=analysis.memo.get(
            ("cost of a run", repr(draft.check)),
            lambda: _graded_and_priced(analysis, draft, view.all_rows, whole=True)[1],
        ),
        cap=today.settings.run.max_cost,
        has_passes=any(graded.outcome is Outcome.PASSED for graded in analysis.grades),
        stopped=stopped,
    )
    judge = analysis.accepted_judges.get(draft.mode)
    saved = judge.verdicts.get(draft.check.identity) if judge and draft.check == draft.replaces else None
    return replace(
        measured,
        rates=rates_by_outcome(measured.verdicts, analysis.decisions, draft.mode),
        accepted=saved is not None and set(saved) == set(measured.verdicts),
    )


def accept_judge(analysis: Analysis, draft: JudgeDraft, measured: JudgeMeasurement, author: str) -> None:
    """Writes the check and the tie to suite.yaml, and the measurement to annotations.jsonl."""
    if not measured.verdicts or any(grade.kind == UNASKED for _, grade in measured.results):
        raise BadInput("The judge has not been measured in full, so it was not accepted.", *measured.warnings)
    folder, run = analysis.suite.folder, analysis.view.run.name
    with appending(folder) as append, editing_modes(folder) as edits:
        tied = edits.mode(draft.mode).check
        if (tied, edits.checks.get(draft.name)) != (draft.replaces and draft.name, draft.replaces):
            raise BadInput(f'Somebody has just changed the check of "{draft.mode}". Start again.')
        edits.set_check(draft.name, draft.check)
        edits.change(draft.mode, check=draft.name)
        if not measured.accepted:
            append(acceptance(author, run, draft.mode, draft.name, draft.check.identity, measured.verdicts))


def _graded(analysis: Analysis, draft: JudgeDraft, rows: Sequence[Row], ask: Ask) -> list[Grade]:
    context = replace(analysis.context, traces=analysis.view.stored_traces, ask=ask)
    return [graded.grades[draft.name] for graded in grade_rows(rows, {draft.name: draft.check}, context)]


def _graded_and_priced(
    analysis: Analysis, draft: JudgeDraft, rows: Sequence[Row], whole: bool = False
) -> tuple[list[Grade], Part]:
    """The stored verdicts, and the most that the others can cost; or with `whole`, that all of them can."""
    bounds: list[float | None] = []

    def ask(topic: str, questions: Mapping[str, Any], answerer: Answerer) -> Mapping[str, Reply]:
        stored = {} if whole else analysis.context.ask(topic, questions, answerer)
        wanted = (question for key, question in questions.items() if key not in stored or stored[key].error)
        bounds.extend(draft.check.most_for(question, analysis.suite.prices) for question in wanted)
        return stored

    grades = _graded(analysis, draft, rows, ask)
    usd = None if None in bounds else sum(bound or 0.0 for bound in bounds)
    return grades, Part(
        f"judge {draft.name}", len(bounds), usd, "" if usd is not None else how_to_price(draft.check.model)
    )


def _stops(analysis: Analysis) -> dict[str, str]:
    with analysis.view.store.reading() as connection:
        leases = leases_of(connection, analysis.view.run.id)
    return {lease.id: lease.stopped.message for lease in leases if lease.stopped}
