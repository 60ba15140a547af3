"""Changes the suite's vocabulary of modes, so that earlier decisions follow."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from eval_pipeline.pipeline.deciding import Seen
from eval_pipeline.records.annotation import Act, Annotation
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted
from eval_pipeline.review.open_suite import Review
from eval_pipeline.store.annotations import appending, read_annotations
from eval_pipeline.suite.mode_edits import editing_modes
from eval_pipeline.tables.cells import fold
from eval_pipeline.triage.clusters import OF_A_GROUP
from eval_pipeline.triage.decisions import Decisions
from eval_pipeline.triage.modes import NAMED_HARMS, Mode


def read_harm(text: str) -> float | str | None:
    """A harm as a person typed it."""
    word = fold(text)
    if not word or word in NAMED_HARMS:
        return word or None
    try:
        number = float(word)
    except ValueError:
        number = -1
    if not 0 <= number < math.inf:
        raise BadInput(f'"{text}" is not a harm. Use a number from 0 up, or low, medium or high.')
    return number


def harm_text(mode: Mode) -> str:
    return f"{mode.harm:.15g}" if isinstance(mode.harm, int | float) else mode.harm or ""


def add_modes(folder: Path, modes: Sequence[tuple[str, Mode]]) -> list[str]:
    """Returns their names. Those that are given one name become one mode."""
    joined: dict[str, tuple[str, Mode]] = {}
    for name, mode in modes:
        first = joined.get(fold(name))
        joined[fold(name)] = (first[0], _joined(first[1], mode)) if first else (name, mode)
    if not joined:
        raise BadInput("No mode is ticked. Tick those to keep.")
    with editing_modes(folder) as edits:
        return [edits.add(name, mode) for name, mode in joined.values()]


def mode_called(folder: Path, name: str, known: Mapping[str, Mode], about: str = "") -> str:
    """The mode's spelling in the suite, to which it is added if it is new."""
    spelled = next((other for other in known if fold(other) == fold(name)), None)
    return spelled or add_modes(folder, [(name, Mode(about=about))])[0]


def edit_mode(folder: Path, name: str, was: Mapping[str, str], now: Mapping[str, str], author: str) -> None:
    """Applies the changes of `name`, `harm`, `about`, `check` and `when` from what a form showed to what it
    holds.

    What somebody else changed meanwhile is kept, and a clash is refused.
    """
    changed = {key: text.strip() for key, text in now.items() if text.split() != was.get(key, "").split()}
    with appending(folder) as append, editing_modes(folder) as edits:
        mode = edits.mode(name)
        today = {
            "harm": harm_text(mode),
            "about": mode.about,
            "check": mode.check or "",
            "when": mode.when or "",
        }
        for key in changed.keys() & today.keys():
            if today[key].split() not in (was.get(key, "").split(), changed[key].split()):
                raise BadInput(f'Somebody has just made its {key} "{today[key]}". Reload the page.')
            text = changed[key]
            value = read_harm(text) if key == "harm" else text if key == "about" else text or None
            edits.change(name, **{key: value})
        new = edits.rename(name, changed["name"]) if "name" in changed else name
        if new != name:
            append(Annotation(author, Act.RENAME, details={"from": name, "to": new}))


def merge_modes(folder: Path, name: str, into: str, author: str) -> None:
    """`into` takes the other's decisions, and its definition as one more example."""
    if name == into:
        raise BadInput("A mode cannot be merged into itself. Pick another.")
    with appending(folder) as append, editing_modes(folder) as edits:
        kept, gone = edits.mode(into), edits.mode(name)
        if kept.is_coded and gone.is_coded and kept.check != gone.check:
            raise BadInput("Each is counted by a check or a `when` of its own. Untie one of them first.")
        joined = _joined(kept, gone)
        edits.change(into, **joined.model_dump(include={"harm", "examples", "groups", "check", "when"}))
        edits.remove(name, merged_into=into)
        append(Annotation(author, Act.RENAME, details={"from": name, "to": into}))


def split_mode(review: Review, name: str, new: str, mode: Mode, rows: Sequence[int], author: str) -> None:
    """Adds the mode `new`, and moves those rows to it from `name`."""
    if not rows:
        raise BadInput("No case is ticked. Tick those that belong to the new mode.")
    folder = review.suite.folder
    decided = {i: d for i in rows if (d := review.decision_at(i)).modes or d.label_wrong}
    if moved := [index for index, decision in decided.items() if name not in decision.modes]:
        case_id = review.view.rows[moved[0]].case.id
        raise BadInput(
            f'Case {case_id} is no longer "{name}": somebody has just decided it. Reload the page.'
        )
    with appending(folder) as append, editing_modes(folder) as edits:
        refuse_splitting_coded(name, edits.mode(name))
        new = edits.add(new, mode)
        had = {
            replace(Seen.of(review, i), saw=review.decision_at(i).visible_ids): review.decision_at(i).modes
            for i in rows
        }
        said = [
            seen.decision(author, [*modes, new], modes=[*(m for m in modes if m != name), new])
            for seen, modes in had.items()
        ]
        append(*said)


def refuse_splitting_coded(name: str, mode: Mode) -> None:
    if mode.is_coded:
        by = f"the check {mode.check}" if mode.check else "its condition"
        raise BadInput(
            f'"{name}" is counted by {by}, which would go on counting a case that you moved. To part it, '
            "edit it under Modes and narrow its condition; then add a mode for the rest."
        )


def remove_mode(folder: Path, name: str) -> None:
    """Refuses one that people have given to a case."""
    with editing_modes(folder) as edits:
        if given := Decisions(read_annotations(folder)[0], edits.modes).cases_by_mode().get(name):
            raise BadInput(
                f'"{name}" was given to {counted(len(given), "case")}. Merge it into another mode.'
            )
        edits.remove(name)


def _joined(kept: Mode, gone: Mode) -> Mode:
    texts = dict.fromkeys([*kept.examples, gone.about, *gone.examples])
    examples = [text for text in texts if text and OF_A_GROUP not in text]
    harm = gone.harm if kept.harm is None else kept.harm
    whens = list(dict.fromkeys(mode.when for mode in (kept, gone) if mode.is_coded))
    when = " or ".join(f"({text})" if whens[1:] else text or "" for text in whens) if all(whens) else None
    found_by = {"check": kept.check or gone.check, "when": when or None}
    groups = list(dict.fromkeys([*kept.groups, *gone.groups]))
    return kept.model_copy(update={"examples": examples, "harm": harm, "groups": groups, **found_by})
