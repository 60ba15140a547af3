"""Evidence in the app: a case's differences side by side, and making a slice or a mode of it."""

import json
from dataclasses import dataclass
from typing import Any

from eval_pipeline.records.problems import BadInput
from eval_pipeline.review.naming import add_modes
from eval_pipeline.review.visit import ActionResult, Visit, edits_suite_file
from eval_pipeline.suite.mode_edits import editing_modes
from eval_pipeline.triage.differences import Difference
from eval_pipeline.triage.evidence import ELSEWHERE
from eval_pipeline.triage.modes import Mode
from eval_pipeline.triage.patterns import Pattern

Lines = list[tuple[str, bool]]
"""Lines of text, each with whether it is marked."""


@dataclass(frozen=True)
class ArgumentRow:
    name: str
    differs: bool
    expected: Lines
    actual: Lines


def argument_rows(difference: Difference) -> list[ArgumentRow]:
    """Pairs the arguments, the differing first, and marks the lines that the other side lacks."""
    expected, actual = difference.expected or {}, difference.actual or {}
    rows = []
    for name in dict.fromkeys([*difference.arguments, *expected, *actual]):
        sides, differs = [_lines(side, name) for side in (expected, actual)], name in difference.arguments
        plain = [{line.strip(" ,") for line in side} for side in sides]
        marked = [
            [(line, differs and (plain[0] == plain[1] or line.strip(" ,") not in other)) for line in side]
            for side, other in zip(sides, plain[::-1], strict=True)
        ]
        rows.append(ArgumentRow(name, differs, *marked))
    return rows


@edits_suite_file
def add_slice(visit: Visit) -> ActionResult:
    pattern = _pattern(visit)
    with editing_modes(visit.opened.folder) as edits:
        edits.add_slice(pattern.when)
    return ActionResult(f"Added the slice {pattern.when} to suite.yaml.")


@edits_suite_file
def add_mode(visit: Visit) -> ActionResult:
    pattern = _pattern(visit)
    return _added(visit, pattern.name, Mode(when=pattern.when))


@edits_suite_file
def add_group_mode(visit: Visit) -> ActionResult:
    group = visit["group"]
    if lead := next((one for one in visit.review.evidence.leads if one.name == group and one.when), None):
        return _added(visit, group, Mode(when=lead.when))
    group = group.removesuffix(ELSEWHERE)
    if not any(group in one.group_names for one in visit.review.evidence.rows):
        raise BadInput("The run no longer shows that group. Reload the page.")
    return _added(visit, group, Mode(groups=[group]))


def _added(visit: Visit, name: str, mode: Mode) -> ActionResult:
    [name] = add_modes(visit.opened.folder, [(name, mode)])
    return ActionResult(f'Added the mode "{name}". Rename it for its cause, and give it a harm, under Modes.')


def _pattern(visit: Visit) -> Pattern:
    if pattern := next((p for p in visit.review.evidence.patterns if p.when == visit["when"]), None):
        return pattern
    raise BadInput("The run no longer shows that pattern. Reload the page.")


def _lines(arguments: dict[str, Any], name: str) -> list[str]:
    """A list has a line for each item."""
    if name not in arguments:
        return []
    items = value if isinstance(value := arguments[name], list) and value else [value]
    return [
        item if isinstance(item, str) else json.dumps(item, ensure_ascii=False, sort_keys=True)
        for item in items
    ]
