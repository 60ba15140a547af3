"""A person's recorded fix of a label."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache

from eval_pipeline.labels.edits import NotEditable, changing_labels
from eval_pipeline.records.annotation import Act, Annotation
from eval_pipeline.records.case import Case
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.records.run import Run
from eval_pipeline.records.values import as_text
from eval_pipeline.store.annotations import appending
from eval_pipeline.store.database import open_store
from eval_pipeline.store.runs import list_runs, load_snapshot, save_run, save_snapshot
from eval_pipeline.suite.suite import Suite
from eval_pipeline.tables.cells import fold


def case_named(suite: Suite, case_id: str) -> Case:
    suite.refuse_held_out(case_id)
    if case := next((case for case in suite.cases if case.id == case_id), None):
        return case
    raise BadInput(f'{suite.settings.cases.origin} has no case "{case_id}" any more.')


def fixable_columns(suite: Suite) -> list[str]:
    """The columns of labels, and the other declared ones, which a rule may tie to them."""
    cases = suite.settings.cases
    declared = [name for name in cases.columns if name not in (*cases.input, cases.id or "id")]
    return list(dict.fromkeys(suite.label_columns() + declared))


def fix_label(
    suite: Suite,
    run: Run,
    case_id: str,
    cells: Mapping[str, str],
    reason: str,
    author: str,
    shown: Mapping[str, str] | None = None,
) -> list[Annotation]:
    """Changes the labelled file, records why, and grades every run on the new label. No variant is called.

    `shown` has the cells as the person saw them, and the fix is refused if one has changed since.

    Where the file cannot be edited in place, the fix is recorded all the same, and stays `pending`.
    """
    case, known = case_named(suite, case_id), fixable_columns(suite)
    if unknown := [name for name in cells if name not in known]:
        raise BadInput(*(f'"{name}" is not a column of labels. {suggest(name, known)}' for name in unknown))
    for name, text in (shown or {}).items():
        if name in known and text.split() != (now := as_text(case.row[name])).split():
            raise BadInput(
                f'Somebody has just made its {name} "{now}". Nothing was changed: reload the page.'
            )
    changed = {n: text.strip() for n, text in cells.items() if text.split() != as_text(case.row[n]).split()}
    problems = [] if changed else ["The label is as it was. Change it, or close the form."]
    if problems := problems + (
        [] if reason.strip() else ["A fix needs a reason. Say why the label is wrong."]
    ):
        raise BadInput(*problems)
    with appending(suite.folder) as append, ExitStack() as stack:
        try:
            fixed = stack.enter_context(changing_labels(suite, case, changed))
        except NotEditable:
            fixed = None
        said = [
            Annotation(
                author,
                Act.LABEL_FIX,
                case.id,
                case.input_hash,
                run=run.name,
                note=reason.strip(),
                details={"column": name, "from": case.row[name], "to": fixed.row[name] if fixed else text}
                | ({} if fixed else {"pending": True}),
            )
            for name, text in changed.items()
        ]
        append(*said)
    if fixed:
        regrade(suite, fixed, list(changed))
    return said


def is_pending(fix: Annotation, cases: Mapping[str, Case]) -> bool:
    """Whether the fix was only recorded, and the file still has the old label."""
    details, case = fix.details or {}, cases.get(fix.case_id or "")
    if not (details.get("pending") and case):
        return False
    return fold(as_text(case.row.get(str(details.get("column"))))) == fold(as_text(details.get("from")))


def regrade(suite: Suite, case: Case, columns: Sequence[str]) -> None:
    """Gives these cells of the case to each run's snapshot, which keeps its other labels and its checks."""

    @cache
    def changed(snapshot: str) -> str:
        then = Suite.from_snapshot(suite.folder, load_snapshot(connection, snapshot))
        cells = {name: case.row[name] for name in columns if name in then.columns}
        own = (case.id, case.input_hash)
        cases = [replace(c, row=c.row | cells) if (c.id, c.input_hash) == own else c for c in then.cases]
        if cases == then.cases:
            return snapshot
        return save_snapshot(connection, suite.name, replace(then, cases=cases).snapshot())

    with open_store().writing(suite.name) as connection:
        for run in list_runs(connection, suite.name):
            if (snapshot := changed(run.snapshot)) != run.snapshot:
                snapshots = list(dict.fromkeys([*run.snapshots, snapshot]))
                save_run(connection, replace(run, snapshot=snapshot, snapshots=snapshots))
