"""Finds the labels that may be wrong, because most of the suite's variants agree on another answer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from eval_pipeline.grading.checks.labels import Label
from eval_pipeline.grading.engine import GradingContext, grade_rows
from eval_pipeline.pipeline.choosing import latest
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.case import Case
from eval_pipeline.records.grade import Grade, Outcome
from eval_pipeline.records.run import Run
from eval_pipeline.store.runs import runs_of


@dataclass(frozen=True)
class Suspect:
    """A case's label, against which most runs gave one and the same answer."""

    case: Case
    check: str
    label: str
    answer: str
    variants: list[str]
    """The runs that gave that answer."""
    answered: int
    """How many runs answered the case."""


def suspects_of(view: RunView) -> list[Suspect]:
    """Returns the suspect labels among the view's cases, by the latest run of each of the suite's systems.

    The view's own run need not be one of those that agree.
    """
    return suspect_labels(view, witnesses(runs_of(view.store, view.suite.name)))


def witnesses(runs: Sequence[Run]) -> list[Run]:
    """Returns the latest run of each variant, and of each model that it was run on. A stub is no witness."""
    by_system = defaultdict(list)
    for run in runs:
        if not run.stub:
            by_system[run.variant, run.model].append(run)
    return list(map(latest, by_system.values()))


def suspect_labels(view: RunView, runs: Sequence[Run]) -> list[Suspect]:
    """Returns the view's labels against which most of the runs, and two at least, gave one answer.

    Those on which the most agree come first.
    """
    suite = view.suite
    checks = {name: check for name, check in suite.settings.checks.items() if isinstance(check, Label)}
    if len(runs) < 2 or not checks:
        return []
    cases = {row.case.id: row.case for row in view.rows}
    context = GradingContext(suite.columns, suite.pins, view.stored_traces, ask=lambda *_: {})
    said: dict[tuple[str, str], list[tuple[str, Grade]]] = defaultdict(list)
    for run in runs:
        rows = [r for r in RunView.on(view.store, suite, run).all_rows if r.answered and r.case.id in cases]
        for graded in grade_rows(rows, checks, context):
            for name, grade in graded.grades.items():
                said[graded.case_id, name].append((run.name, grade))
    suspects = []
    for case in cases.values():
        for name, check in checks.items():
            answers: dict[str, set[str | None]] = defaultdict(set)
            spelled = {}
            for run_name, grade in said.get((case.id, name), []):
                facts = grade.facts or {}
                other = grade.outcome is Outcome.FAILED and not facts.get("abstained")
                answers[run_name].add(key := check.key(facts.get("got")) if other else None)
                spelled[key] = facts
            for key in spelled.keys() - {None}:
                agreeing = [run_name for run_name, given in answers.items() if given == {key}]
                if len(agreeing) > max(1, len(answers) / 2):
                    label, answer = spelled[key]["expected"], spelled[key]["got"]
                    suspects.append(Suspect(case, name, label, answer, agreeing, len(answers)))
    return sorted(suspects, key=lambda suspect: (-len(suspect.variants), suspect.answered))
