"""Recordings as the cases, results and checks of a suite."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from eval_pipeline.expressions.syntax import FieldPath, path_expression
from eval_pipeline.grading.checks.call_lists import read_expected_calls
from eval_pipeline.grading.rows import FURTHER_NAMES, RESULT_NAMES
from eval_pipeline.importers.notes import notes_on
from eval_pipeline.importers.recording import (
    FLAT,
    PRODUCTION,
    UNGRADED,
    ImportedScore,
    LoggedTrace,
    deciding_scores,
    without,
)
from eval_pipeline.importers.repeats import distinct, in_order, must_pass, told_apart
from eval_pipeline.records.result import StepKind
from eval_pipeline.records.values import composed, counted, excerpt
from eval_pipeline.tables.cells import fold

_RESERVED = ("id", "cases", *RESULT_NAMES, *FURTHER_NAMES)

_SOUNDS_EXPECTED = re.compile(
    r"expect|gold|ground|referenc|target|ideal|correct|oracle|action", re.IGNORECASE
)
_SOUNDS_ACTUAL = re.compile(
    r"actual|predict|taken|observed|forbid|unexpect|incorrect|availab|allow", re.IGNORECASE
)
_DEEPEST = 5


@dataclass
class SuiteDraft:
    cases: list[dict[str, Any]] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    results: dict[str, list[tuple[int, LoggedTrace]]] = field(default_factory=dict)
    """The recordings of each variant, each after the number of its repeat."""
    repeats: int = 1
    """The fewest that a case has."""
    must_pass: int | None = None
    checks: dict[str, dict[str, Any]] = field(default_factory=dict)
    """A check for each of the source's scores."""
    expected_calls: str | None = None
    """An expression about the case."""
    notes: list[str] = field(default_factory=list)


def draft_suite(recordings: Sequence[LoggedTrace], marks: Mapping[str, dict[str, Any]]) -> SuiteDraft:
    """Raises `BadInput` for recordings that cannot be told apart. `marks` is as for `score_checks`."""
    draft = SuiteDraft()
    recordings = distinct(told_apart(recordings), draft.notes)
    ordered = in_order(recordings)
    by_case: dict[str, list[LoggedTrace]] = defaultdict(list)
    names = _names(dict.fromkeys(recording.variant for recording in recordings), "recorded")
    draft.results = {name: [] for name in names.values()}
    counts: dict[tuple[str, str], int] = defaultdict(int)
    for recording in ordered:
        by_case[recording.id].append(recording)
        draft.results[names[recording.variant]].append((counts[recording.variant, recording.id], recording))
        counts[recording.variant, recording.id] += 1
    draft.repeats, most = min(counts.values()), max(counts.values())
    if most > draft.repeats:
        draft.notes.append(
            f"cases have from {draft.repeats} to {most} repeats. "
            f"All are graded, and pass^k goes up to {draft.repeats}."
        )
    draft.must_pass = must_pass(ordered, draft.repeats, draft.notes)
    _add_cases(draft, by_case)
    draft.checks = score_checks(ordered, draft.notes, marks)
    draft.notes += notes_on(ordered)
    called = {
        case_id: [[step.name for step in r.answer.trace or () if step.kind is StepKind.TOOL] for r in own]
        for case_id, own in by_case.items()
    }
    draft.expected_calls = find_expected_calls(draft.cases, called)
    if draft.expected_calls:
        draft.notes.append(f"took {draft.expected_calls} for the calls that each case should have led to.")
    return draft


def score_checks(
    recordings: Sequence[LoggedTrace], notes: list[str], marks: Mapping[str, dict[str, Any]]
) -> dict[str, dict[str, Any]]:
    """Returns a check for each score. `marks` has further keys, by score, and may name scores that no
    trace has yet."""
    given: dict[str, list[ImportedScore]] = defaultdict(list)
    for recording in recordings:
        for score in recording.scores:
            given[score.name].append(score)
    for name, keys in marks.items():
        if not any(found == name or found.startswith(f"{name}.") for found in given):
            given[name] = []
            notes.append(
                f"no trace has {name} yet."
                + " It is taken to pass at 1; if not, set its threshold." * ("threshold" not in keys)
            )
    checks = {}
    for name, check_name in _names(given, "score").items():
        scores = given[name]
        numbers = {score.value for score in scores if isinstance(score.value, int | float)}
        if not numbers and any(score.value != UNGRADED for score in scores):
            notes.append(
                f"{name} holds no number, such as {excerpt(scores[0].value, 30)}, so it is no check."
            )
            continue
        check: dict[str, Any] = {"type": "recorded_score", "score": name} | marks.get(name, {})
        has_no_verdict = any(score.passed is None and score.value != UNGRADED for score in scores)
        if has_no_verdict and not numbers <= {0, 1} and not check.keys() & {"threshold", "neutral"}:
            low, high = min(numbers), max(numbers)
            check["threshold"] = 0.5 if low >= 0 and high <= 1 else (low + high) / 2
            notes.append(
                f"{name} goes from {low:g} to {high:g} and has no verdict, "
                f"so passing at {check['threshold']:g} is a guess. Set its threshold in suite.yaml."
            )
        tasks = {r.task for r in recordings if r.has_score(name)}
        advisory = check.get("advisory") or (bool(scores) and not deciding_scores(scores))
        unrated = sum(_may_go_unrated(r, name) and not r.has_score(name) for r in recordings)
        if unrated and scores and not advisory:
            noun = "row" if recordings[0].format == FLAT else "trace"
            notes.append(
                f"{name} is absent from {counted(unrated, noun)}, which it neither passes nor fails."
            )
        if advisory or unrated or any(recording.task not in tasks for recording in recordings):
            check["optional"] = True
        if advisory:
            check["advisory"] = True
        if by := next((by for by in ("model", "person") if any(score.by == by for score in scores)), None):
            check["by"] = by
        checks[check_name] = check
    return checks


def _may_go_unrated(recording: LoggedTrace, score: str) -> bool:
    """In a log of production most traces are never rated. An evaluation that lacks a score, such as a
    benchmark's reward, has had a fault."""
    return recording.format in PRODUCTION and score.rpartition(".")[2] != "reward"


def _add_cases(draft: SuiteDraft, by_case: dict[str, list[LoggedTrace]]) -> None:
    # A sample that was never run has neither input nor labels.
    by_case = {case: [r for r in rs if r.input is not None] or rs for case, rs in by_case.items()}
    every = [score for recordings in by_case.values() for r in recordings for score in r.scores]
    # A user's feedback, and a score that is only text, stay with the case.
    kept = {score.name for score in every if score.is_rating or isinstance(score.value, str)}
    scored = list({score.name for score in every} - kept)
    given_labels = [[without(r.labels, scored) for r in recordings] for recordings in by_case.values()]
    firsts = [recordings[0].input for recordings in by_case.values()]
    spread = all(isinstance(given, dict) for given in firsts) and any(firsts)
    inputs = [given if spread else {"input": given} for given in firsts]
    labels = [_shared(repeats) or {} for repeats in given_labels]
    taken = set(_RESERVED)
    input_columns = _columns((name for row in inputs for name in row), taken)
    label_columns = _columns(
        (n for row in labels for n, v in row.items() if v not in (None, "", {}, [])), taken
    )
    draft.inputs = list(input_columns.values())
    for case_id, given, known in zip(by_case, inputs, labels, strict=True):
        row = {"id": case_id} | {column: given.get(name) for name, column in input_columns.items()}
        draft.cases.append(row | {column: known.get(name) for name, column in label_columns.items()})
    if varied := sum(any(r.input != rs[0].input for r in rs) for rs in by_case.values()):
        draft.notes.append(
            f"in {counted(varied, 'case')} the repeats open differently, and `input` is the first one's."
        )
    pairs = zip(given_labels, labels, strict=True)
    if lost := {n for rs, known in pairs for r in rs for n, v in r.items() if v not in (known.get(n), {})}:
        draft.notes.append(
            f"left out of the labels what differs between repeats in: {', '.join(sorted(lost))}."
        )


def _shared(values: list[Any]) -> Any:
    """What all of them have in common, or None."""
    if all(value == values[0] for value in values):
        return values[0]
    if all(isinstance(value, dict) for value in values):
        inner = {key: _shared([value.get(key) for value in values]) for key in values[0]}
        return {key: value for key, value in inner.items() if value is not None} or None
    return None


def _columns(names: Iterable[str], taken: set[str]) -> dict[str, str]:
    columns = {}
    for name in dict.fromkeys(names):
        column = name.strip() or "unnamed"
        while fold(column) in taken:
            column = f"source_{column}"
        taken.add(fold(column))
        columns[name] = column
    return columns


def _names(given: Iterable[str], otherwise: str) -> dict[str, str]:
    """Names that serve in a metric, in Dagster and for a file, and that differ in any letter case."""
    names: dict[str, str] = {}
    for text in given:
        name = base = re.sub(r"[^A-Za-z0-9]+", "_", composed(text)).strip("_")[:60] or otherwise
        number = 1
        while name.lower() in map(str.lower, names.values()):
            name = f"{base}_{(number := number + 1)}"
        names[text] = name
    return names


def find_expected_calls(cases: Sequence[dict[str, Any]], called: Mapping[str, list[list[str]]]) -> str | None:
    """An expression for the expected calls. `called` has the tools of each result.

    The field must have a telling name, list tools that the log uses, and not merely repeat what was called.
    """
    listed: dict[FieldPath, dict[str, list[str]]] = defaultdict(dict)
    for case in cases:
        for path, value in _lists((), case):
            if (calls := read_expected_calls(value)) is not None:
                listed[path][case["id"]] = [call.name for call in calls]
    used = {tool for results in called.values() for tools in results for tool in tools}

    def fits(path: FieldPath) -> bool:
        name, lists = " ".join(map(str, path)), listed[path]
        if not _SOUNDS_EXPECTED.search(name) or _SOUNDS_ACTUAL.search(name):
            return False
        named = [tool for tools in lists.values() for tool in tools]
        repeats_them = all(tools == lists[case] for case in lists for tools in called[case])
        return 2 * sum(tool in used for tool in named) >= len(named) > 0 and not repeats_them

    best = min(filter(fits, listed), key=lambda path: (-len(listed[path]), len(path)), default=None)
    return None if best is None else path_expression(best)


def _lists(path: FieldPath, value: Any) -> Iterator[tuple[FieldPath, Any]]:
    if isinstance(value, list) or (isinstance(value, str) and value.startswith("[")):
        yield path, value
    elif isinstance(value, dict) and len(path) < _DEEPEST:
        for key, inner in value.items():
            yield from _lists((*path, key), inner) if key else ()
