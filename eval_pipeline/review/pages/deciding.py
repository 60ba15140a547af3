"""The actions that say what is wrong with a case, and that take it back."""

import json
import re
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from eval_pipeline.pipeline.deciding import Seen, check_step, row_of, shown_with
from eval_pipeline.records.annotation import Act, Annotation
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted
from eval_pipeline.review import deciding
from eval_pipeline.review.naming import mode_called
from eval_pipeline.review.pages.cases import case_link, ticked_rows
from eval_pipeline.review.visit import ActionResult, Visit, whole_number
from eval_pipeline.store.annotations import read_annotations
from eval_pipeline.suite.suite_file import FILE
from eval_pipeline.triage.decisions import Decision, Decisions, Shown, in_words

_DRAFT = re.compile(r"[0-9a-f]{16,32}")
_ACTS: dict[str, tuple[str, dict[str, Any]]] = {
    "right": ("looks right", {"flagged": False, "modes": []}),
    "flag": ("flagged, so it joins the ranking", {"flagged": True}),
    "label_wrong": ("the label is wrong", {"label_wrong": True}),
    "clear": ("undecided again", {"modes": [], "label_wrong": False}),
}


def note(visit: Visit) -> ActionResult:
    if not _DRAFT.fullmatch(draft := visit["draft"]):
        raise BadInput("The note names no draft. Reload the page.")
    folder, version = visit.opened.folder, whole_number(visit["version"])
    new = deciding.save_note(
        folder, visit.seen, visit.author, visit["text"], draft, version, visit["rewords"] or None
    )
    return ActionResult("saved" if new else "unchanged", undo=[f"{draft}-{version}"] * new)


def decide(visit: Visit) -> ActionResult:
    opened, seen, shown, typed = visit.opened, _seen(visit), _shown(visit), visit["typed"].strip()
    if step := visit.number("step"):
        check_step(visit.review, seen, step)
    with ExitStack() as stack:
        undo = stack.enter_context(opened.undoer.recording(opened.folder / FILE)) if typed else []
        new = typed and mode_called(opened.folder, typed, opened.file.settings.modes, visit["about"].strip())
        say, said = _choice(visit, new or visit["mode"], step)
        saved = deciding.decide(opened.file, seen, visit.author, shown=shown, **said)
    done = ActionResult(f"Case {seen.case_id}: {say}.", undo=undo or [saved.id])
    # A second opinion is given blind, so what others decided is told only afterwards, under Team.
    return done if visit["blind"] else _with_any_clash(visit, done, saved)


def settle(visit: Visit) -> ActionResult:
    saved = deciding.settle(visit.opened.file, visit.seen, visit.author, visit["keep"])
    return ActionResult(f"Case {saved.case_id} is settled.", undo=[saved.id])


def accept_group(visit: Visit) -> ActionResult:
    shown = [(index, visit[f"mode.{n}"]) for n, index in ticked_rows(visit).items()]
    said = deciding.accept_proposals(visit.review, shown, visit.author)
    left = sum(not visit.review.findings[i].undecided for i, _ in shown if i in visit.review.findings)
    others = f" {left} had been decided meanwhile, and stay as they are." if left else ""
    return ActionResult(f"Accepted {counted(len(said), 'proposal')}.{others}", undo=[one.id for one in said])


def undo(visit: Visit) -> ActionResult:
    undone = visit.opened.undoer.undo(visit.all("ids"), visit.author)
    decisions = sum(said.act is not Act.RENAME for said in undone)
    return ActionResult(
        f"Undone: {visit['what']}" if visit["what"] else f"Undid {counted(decisions, 'decision')}."
    )


def _choice(visit: Visit, mode: str, step: int | None) -> tuple[str, dict[str, Any]]:
    """Returns what the person chose, in words and as the fields of a decision."""
    if ticked := list(visit.all("modes")) if visit["act"] == "ticked" else []:
        return ", ".join(ticked), {"modes": ticked}
    if mode:
        had = list(visit.all("had"))
        toggled = [m for m in had if m != mode] if mode in had else [*had, mode]
        modes = toggled if visit["several"] else [mode]
        return ", ".join(modes) or "no mode", {"modes": modes}
    if step is not None:
        return f"went wrong at step {step}" if step else "no step", {"step": step}
    if visit["act"] not in _ACTS:
        raise BadInput("Nothing was chosen. Pick a mode, or type one.")
    return _ACTS[visit["act"]]


def _with_any_clash(visit: Visit, done: ActionResult, saved: Annotation) -> ActionResult:
    """Shows the case again if somebody had decided it otherwise, unseen."""
    of_case = [
        said for said in read_annotations(visit.opened.folder)[0] if said.case_id in (None, saved.case_id)
    ]
    decision = Decisions(of_case, visit.opened.file.settings.modes).on(saved.output_key) or Decision()
    if saved.id not in (clash.id for clash in decision.clashes):
        return done
    first = decision.opposing(saved)
    index = row_of(visit.review, visit.seen)
    return replace(
        done,
        say=f"{first.author} decided case {saved.case_id} otherwise: {in_words(first)}. Both are kept.",
        go=visit.link("/team")
        if index is None
        else case_link(visit, index, visit.filter if visit["show"] else None),
    )


def _seen(visit: Visit) -> Seen:
    """A program's form need not say which decisions it knew of, and is taken to know them all."""
    seen = visit.seen
    if "saw" in visit.given or (index := row_of(visit.review, seen)) is None:
        return seen
    now = Seen.of(visit.review, index)
    return replace(seen, saw=now.saw, failed_on=now.failed_on)


def _shown(visit: Visit) -> Shown | None:
    """What the person was shown: as the form says, or else as a page would show it now."""
    with suppress(ValueError, BadInput):
        if visit["shown"]:
            return Shown.read(json.loads(visit["shown"]))
        return shown_with(visit.review, visit.seen)
    return None
