"""Whether the ruler can be trusted: blind relabelling, suspect labels, and the judge's audit."""

from functools import partial
from typing import Any

from eval_pipeline.pipeline.audit import AuditItem, audit_disagreements, audit_queue, audits, record_audit
from eval_pipeline.pipeline.deciding import annotate
from eval_pipeline.pipeline.suspects import Suspect, cases_by_slice, suspect_slices, witnesses
from eval_pipeline.records.annotation import Act
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.result import Step, StepKind
from eval_pipeline.report.phrases import audit_lines, audit_title
from eval_pipeline.review import label_fixes
from eval_pipeline.review.browsing import marked_steps, reviewed_at
from eval_pipeline.review.pages.cases import case_link
from eval_pipeline.review.relabelling import Relabelling, label_choices
from eval_pipeline.review.visit import ActionResult, Page, Visit
from eval_pipeline.store.annotations import editing

_MOST_CHOICES = 200


def labels_page(visit: Visit) -> Page:
    opened, active = visit.opened, visit.review.decisions.active
    suite, suspects = opened.suite, opened.suspects(visit.review.view)
    cases = {case.id: case for case in suite.cases}
    relabellings = [_relabelling(visit, column) for column in suite.label_columns(only_classes=True)]
    left = [relabelling.left_for(visit.author, active) for relabelling in relabellings]
    blind = set() if visit["unblind"] else {case.id for waiting in left for case in waiting}
    marked = [cases[case_id] for case_id in visit.review.ranking.label_wrong if case_id in cases]
    fixes = [said for said in active[::-1] if said.act is Act.LABEL_FIX and said.details]
    listed = {
        *(s.case.id for s in suspects),
        *(case.id for case in marked),
        *(said.case_id for said in fixes),
    }
    facts = {
        "file": suite.settings.cases.origin,
        "relabellings": [(r, len(n), r.agreements(active)) for r, n in zip(relabellings, left, strict=True)],
        **_suspect_list(visit, [suspect for suspect in suspects if suspect.case.id not in blind]),
        "hidden": len(listed & blind),
        "marked": [case for case in marked if case.id not in blind],
        "fixes": [(said, label_fixes.is_pending(said, cases)) for said in fixes if said.case_id not in blind],
    }
    return Page("labels", facts)


def _suspect_list(visit: Visit, suspects: list[Suspect]) -> dict[str, Any]:
    """Returns one page of the suspects in the chosen slice, and the counts of all slices."""
    view, chosen = visit.review.view, visit["slice"]
    slices = cases_by_slice(view) if suspects else {}
    wanted = [one for one in suspects if not chosen or one.case.id in slices.get(chosen, ())]
    shown, number, pages = visit.page_of(wanted)
    return {
        "witnesses": witnesses(view),
        "suspects": shown,
        "suspected": len(suspects),
        "in_slice": len(wanted),
        "slices": suspect_slices(suspects, slices),
        "number": number,
        "pages": pages,
    }


def relabel_page(visit: Visit) -> Page | str:
    relabelling = _relabelling(visit, visit["column"])
    left = relabelling.left_for(visit.author, visit.review.decisions.active)
    if not left:
        return visit.link("/labels")
    facts = {"column": relabelling.column, "choices": relabelling.choices, "size": len(relabelling.sample)}
    return Page("relabel", facts | {"case_id": left[0].id, "inputs": left[0].inputs, "left": len(left)})


def relabel(visit: Visit) -> ActionResult:
    said = _relabelling(visit, visit["column"]).record(visit["id"], visit["value"], visit.author)
    return ActionResult(f"Labelled {visit['value']}.", undo=[said.id])


def fix_page(visit: Visit) -> Page:
    suite = visit.opened.suite
    columns = {
        name: label_choices(suite, name)[:_MOST_CHOICES] for name in label_fixes.fixable_columns(suite)
    }
    case = label_fixes.case_named(suite, visit["id"])
    return Page("fix", {"case": case, "columns": columns, "source": suite.settings.cases})


def fix(visit: Visit) -> ActionResult:
    opened, run, was = visit.opened, visit.review.view.run, visit.prefixed("was.")
    cells = {name: text for name, text in visit.prefixed("cell.").items() if text != was.get(name)}
    with editing(opened.folder):
        suite = opened.suite
        cases, case = suite.settings.cases, label_fixes.case_named(suite, visit["id"])
        with opened.undoer.recording(
            opened.folder / cases.file, partial(label_fixes.regrade, suite, case, list(cells))
        ) as undo:
            said = label_fixes.fix_label(suite, run, case.id, cells, visit["reason"], visit.author, was)
    if (said[0].details or {}).get("pending"):
        say = f"The fix is recorded, but {cases.origin} cannot be edited in place. Change the cell there."
    else:
        say = f"Changed case {case.id} in {cases.file}, and graded every run on the new label."
    return ActionResult(say, undo=undo)


def audit_page(visit: Visit) -> Page:
    review = visit.review
    queue = audit_queue(review, visit["check"] or None)
    left = [item for item in queue if item.passed is None]

    def free() -> AuditItem | None:
        return min(left, key=lambda item: item.case_id in visit.taken, default=None)

    if not visit["results"] and (item := visit.take(free, lambda item: item.case_id)):
        trace = item.material.get("trace")
        # An imported trace ends with the source's own scores.
        steps = [
            Step.from_json(s) for s in trace or () if (s["kind"], s["name"]) != (StepKind.EVENT, "score")
        ]
        facts = {"item": item, "steps": marked_steps(steps) if trace else None}
        return Page("audit", facts | {"left": len(left), "size": len(queue)})
    judged = [
        (
            audit_title(name, audit),
            audit_lines(audit),
            [
                (reviewed_at(review, index), review.grades[index].grades[name], case_link(visit, index))
                for index in audit_disagreements(review, name)
            ],
        )
        for name, audit in audits(review).items()
    ]
    return Page("audited", {"judged": judged, "left": len(left)})


def audit(visit: Visit) -> ActionResult:
    if visit["verdict"] not in ("pass", "fail"):
        raise BadInput("The verdict is pass or fail.")
    passed = visit["verdict"] == "pass"
    with editing(visit.opened.folder):
        queue = audit_queue(visit.review, visit["check"] or None) if visit["first"] else []
        if any(item.case_id == visit["id"] and item.passed == (not passed) for item in queue):
            note = f"In the audit of {visit['check']}, I said {visit['verdict']}. The other verdict counts."
            notes = annotate(visit.review, visit["id"], note=note, author=visit.author)
            say = "Somebody had just given it the other verdict. Theirs counts, and yours is kept as a note."
            return ActionResult(say, undo=[one.id for one in notes])
        said = record_audit(visit.review, visit["check"], visit["id"], passed, author=visit.author)
    return ActionResult(f"Your verdict: {visit['verdict']}.", undo=[said.id])


def _relabelling(visit: Visit, column: str) -> Relabelling:
    suite = visit.opened.suite
    name = column or next(iter(suite.label_columns(only_classes=True)), "")
    return visit.opened.kept(("relabelling", name), suite, lambda: Relabelling(suite, name))
