"""The queue in which a person audits a judge, and what their verdicts show."""

from dataclasses import dataclass
from typing import Any

from eval_pipeline.grading.check import Item
from eval_pipeline.grading.checks.judge import Audited, read_verdict
from eval_pipeline.grading.engine import items_for
from eval_pipeline.grading.metrics.audit import Audit, Judged, Pair, assess, in_audit_order, queue_size
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.view import CasePart
from eval_pipeline.records.annotation import Act, Annotation
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.records.values import digest
from eval_pipeline.runtime.call_log import plain
from eval_pipeline.store.annotations import append_annotations, default_author


@dataclass(frozen=True)
class AuditItem:
    """One result for a person to grade. It holds nothing of the judge's verdict."""

    check: str
    case_id: str
    repeat: int
    criterion: str
    material: dict[str, Any]
    """`input` and `output`, and `reference_answer` and `trace` if the judge saw them."""
    passed: bool | None
    """The person's verdict, once there is one."""


def judges_of(analysis: Analysis) -> dict[str, Audited]:
    return {name: check for name, check in analysis.settings.checks.items() if isinstance(check, Audited)}


def audits(analysis: Analysis) -> dict[str, Audit]:
    """Returns each judge's audit, by the name of its check.

    Nobody reads the holdout, so all rest on the others.
    """
    analysis = analysis.of_part(CasePart.SHOWN)
    return {name: _AuditedVerdicts(analysis, name).assess() for name in judges_of(analysis)}


def audit_queue(analysis: Analysis, check: str | None = None) -> list[AuditItem]:
    """The queue of one judge, or of each in turn, done items included. It is to be taken in order."""
    names = judges_of(analysis) if check is None else [judge_named(analysis, check)]
    return [item for name in names for item in _AuditedVerdicts(analysis, name).queue()]


def audit_disagreements(analysis: Analysis, check: str) -> list[int]:
    """The rows to which a person gave another verdict than that judge."""
    audited = _AuditedVerdicts(analysis, check)
    differing = (entry for entry in audited.order if audited.people.get(entry.key) == (not entry.passed))
    return [analysis.places[entry.case_id][entry.repeat] for entry in differing]


def record_audit(
    analysis: Analysis,
    check: str | None,
    case_id: str,
    passed: bool,
    note: str | None = None,
    author: str | None = None,
) -> Annotation:
    """Saves a person's verdict, which replaces any earlier one. `check` may be None if there is one judge."""
    name = judge_named(analysis, check)
    audited = _AuditedVerdicts(analysis, name)
    judged = next((entry for entry in audited.order if entry.case_id == case_id.strip()), None)
    if judged is None:
        raise BadInput(f'{name} has no verdict on a case "{case_id}" in the run {analysis.view.run.name}.')
    item = audited.items[judged.key]
    judge = {"judge": audited.check.identity, "judge_passed": judged.passed}
    annotation = Annotation(
        author or default_author(),
        Act.AUDIT,
        case_id=judged.case_id,
        input_hash=item.case.input_hash,
        output_hash=item.result.output_hash,
        run=analysis.view.run.name,
        note=note or None,
        details={"check": name, "passed": passed, "seen": judged.key, **judge},
    )
    append_annotations(analysis.suite.folder, annotation)
    return annotation


def judge_named(analysis: Analysis, name: str | None) -> str:
    """The name, checked; or with None, that of the only judge."""
    judges = judges_of(analysis)
    if not judges:
        raise BadInput(
            "The run has no judge to audit. Add a `judge` or `recorded_judge` check, and run again."
        )
    if name is None and len(judges) == 1:
        return next(iter(judges))
    if name is None:
        raise BadInput(f"There are several judges: {', '.join(judges)}. Name one with --check.")
    if name not in judges:
        raise BadInput(f'There is no judge "{name}". {suggest(name, judges)}')
    return name


class _Verdicts:
    """One judge's verdicts in a run, with what it read, and the verdicts that the labels hold."""

    def __init__(self, analysis: Analysis, name: str, check: Audited) -> None:
        self.judged: list[Judged] = []
        self.items: dict[str, Item] = {}
        self.labelled: dict[str, bool] = {}
        items, taught = items_for(name, check, analysis.view.rows, analysis.context), check.example_cases
        for item, graded in zip(items, analysis.grades, strict=True):
            grade = graded.grades[name]
            if isinstance(item, Item) and grade.is_verdict and item.case.id not in taught:
                key = digest([check.criterion, item.case.id, plain(check.material(item))])
                self.judged.append(Judged(item.case.id, graded.repeat, key, grade.outcome is Outcome.PASSED))
                self.items[key] = item
                if (verdict := read_verdict(item.values.get("person"))) is not None:
                    self.labelled[key] = verdict
        self.order = in_audit_order(self.judged)


class _AuditedVerdicts:
    """One judge's verdicts in a run, beside people's."""

    def __init__(self, analysis: Analysis, name: str) -> None:
        self._analysis, self.name, self.check = analysis, name, judges_of(analysis)[name]
        verdicts = analysis.memo.get((_Verdicts, name), lambda: _Verdicts(analysis, name, self.check))
        self.judged, self.items, self.order = verdicts.judged, verdicts.items, verdicts.order
        self.people, identity = dict(verdicts.labelled), self.check.identity
        self.earlier: dict[str, Pair] = {}

        for annotation in analysis.decisions.active:
            said = annotation.details or {}
            if (
                annotation.act is Act.AUDIT
                and said.get("check") == name
                and isinstance(said.get("passed"), bool)
            ):
                self.people[key := str(said.get("seen"))] = said["passed"]
                if said.get("judge") == identity:
                    self.earlier[key] = Pair(said["passed"], bool(said.get("judge_passed")))

    def assess(self) -> Audit:
        key = Audit, self.name, frozenset(self.people.items()), frozenset(self.earlier.items())
        return self._analysis.memo.get(key, lambda: assess(self.judged, self.people, self.earlier))

    def queue(self) -> list[AuditItem]:
        return [
            AuditItem(
                self.name,
                entry.case_id,
                entry.repeat,
                self.check.criterion,
                plain(self.check.material(self.items[entry.key])),
                self.people.get(entry.key),
            )
            for entry in self.order[: queue_size(len(self.order))]
        ]
