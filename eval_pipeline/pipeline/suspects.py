"""Finds the labels that may be wrong, because most of the suite's variants agree on another answer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from eval_pipeline.grading.checks.labels import Label, label_text
from eval_pipeline.grading.engine import GradingContext, grade_rows
from eval_pipeline.grading.rows import Row, case_frame
from eval_pipeline.grading.scorecard import EMPTY_SLICE, MOST_SLICE_VALUES
from eval_pipeline.pipeline.choosing import latest
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.case import Case
from eval_pipeline.records.grade import Grade, Outcome
from eval_pipeline.records.run import Run
from eval_pipeline.report.suspect_labels import SuspectSlice, SuspectSummary
from eval_pipeline.store.results import distinct_answers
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
    return suspect_labels(view, witnesses(view))


def witnesses(view: RunView) -> list[Run]:
    """Returns the latest run of each variant, and of each model that it was run on. A stub is no witness."""
    by_system = defaultdict(list)
    for run in runs_of(view.store, view.suite.name):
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
    cases = {(row.case.id, row.case.input_hash): row.case for row in view.rows}
    with view.store.reading() as connection:
        answers = list(distinct_answers(connection, runs, cases))
    rows = [Row(cases[result.case_id, result.input_hash], result.repeat, result) for result, _ in answers]
    context = GradingContext(suite.columns, suite.pins, view.stored_traces, ask=lambda *_: {})
    given: dict[tuple[str, str], list[tuple[Grade, set[str]]]] = defaultdict(list)
    for graded, (_, names) in zip(grade_rows(rows, checks, context), answers, strict=True):
        for name, grade in graded.grades.items():
            given[graded.case_id, name].append((grade, names))
    suspects = [
        suspect
        for case in cases.values()
        for name, check in checks.items()
        for suspect in _outvoted(case, name, check, given[case.id, name])
    ]
    return sorted(suspects, key=lambda suspect: (-len(suspect.variants), suspect.answered))


def _outvoted(case: Case, name: str, check: Label, given: list[tuple[Grade, set[str]]]) -> Iterator[Suspect]:
    """Yields the suspect, if the case has one. A run agrees only if all its repeats give that answer."""
    runs_by_answer: dict[str | None, set[str]] = defaultdict(set)
    spelled = {}
    for grade, runs in given:
        facts = grade.facts or {}
        is_other = grade.outcome is Outcome.FAILED and not facts.get("abstained")
        answer = check.key(facts.get("got")) if is_other else None
        runs_by_answer[answer] |= runs
        spelled[answer] = facts
    for answer in spelled.keys() - {None}:
        others = {run for key, runs in runs_by_answer.items() if key != answer for run in runs}
        agreeing = sorted(runs_by_answer[answer] - others)
        if len(agreeing) > max(1, len(others)):
            facts = spelled[answer]
            yield Suspect(case, name, facts["expected"], facts["got"], agreeing, len(agreeing) + len(others))


def cases_by_slice(view: RunView) -> dict[str, set[str]]:
    """Returns the ids of each slice's cases, under a name such as `language = de`.

    A slice that depends on a run's results, or has too many values to report, is left out.
    """
    cases = list({row.case.id: row.case for row in view.rows}.values())
    frame = case_frame(cases, view.suite.columns)
    found: dict[str, set[str]] = {}
    for name in view.suite.case_slices:
        members: dict[str, set[str]] = defaultdict(set)
        for case, value in zip(cases, frame.evaluate(name), strict=True):
            members[f"{name} = {label_text(value) or EMPTY_SLICE}"].add(case.id)
        if len(members) <= MOST_SLICE_VALUES:
            found |= members
    return found


def suspect_slices(suspects: Sequence[Suspect], slices: dict[str, set[str]]) -> list[SuspectSlice]:
    """Counts the suspects' cases in each slice that has any.

    The slice with the most beyond its share comes first, so neither a huge nor a tiny one leads by its size.
    """
    ids = {suspect.case.id for suspect in suspects}
    counts = [SuspectSlice(name, len(ids & cases), len(cases)) for name, cases in slices.items()]
    share = len(ids) / max(1, len(set().union(*slices.values())))
    found = (one for one in counts if one.suspects)
    return sorted(found, key=lambda one: (one.cases * share - one.suspects, one.name))


def suspect_summary(view: RunView, suspects: Sequence[Suspect]) -> SuspectSummary | None:
    """Returns what the report says of the suspect labels, or None if there are none."""
    if not suspects:
        return None
    return SuspectSummary(
        runs=sorted(run.name for run in witnesses(view)),
        cases=list(dict.fromkeys(suspect.case.id for suspect in suspects)),
        most_agreeing=len(suspects[0].variants),
        slices=suspect_slices(suspects, cases_by_slice(view)),
    )
