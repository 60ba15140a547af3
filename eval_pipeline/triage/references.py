"""Compares each failure's state-changing calls with the best reference that there is for its case."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from eval_pipeline.grading.check import Check
from eval_pipeline.grading.checks.call_lists import expected_calls_in
from eval_pipeline.grading.checks.tool_calls import ExpectedCalls
from eval_pipeline.grading.rows import Row, Traces, case_frame, with_traces
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.records.result import StepKind, Trace
from eval_pipeline.records.values import counted
from eval_pipeline.triage.differences import EXPECTED, Difference, ToolUse, differences_from
from eval_pipeline.triage.failures import Key
from eval_pipeline.triage.tools import EvidenceSettings

EarlierPasses = Callable[[Sequence[Row]], Iterable[tuple[str, Row, Trace]]]
"""Passing results of these rows' cases, each with the name of its run."""

_Argument = tuple[str, str]
"""A tool, and the name of one of its arguments."""

_MOST_TOOLS_NAMED = 12


@dataclass(frozen=True)
class DifferenceGroup:
    """The failures whose first difference is of one kind, in one tool."""

    name: str
    kind: str
    tool: str
    results: int
    cases: list[str]
    arguments: dict[str, int]
    """The arguments that differ, each with its number of results."""
    passed: int
    """Results that differ from the expected calls in this way too, and passed all the same."""


@dataclass(frozen=True)
class Differences:
    by_failure: dict[Key, list[Difference]] = field(default_factory=dict)
    """The differences of each failure that has any."""
    groups: list[DifferenceGroup] = field(default_factory=list)
    """The largest first."""
    notes: list[str] = field(default_factory=list)
    setting_notes: list[str] = field(default_factory=list)
    """Further notes, which a setting under `evidence` in suite.yaml would settle."""
    tools: list[str] = field(default_factory=list)
    """The run's tools whose calls are compared."""

    def first(self, key: Key) -> Difference | None:
        return self.by_failure[key][0] if key in self.by_failure else None


def find_differences(
    rows: Sequence[Row],
    graded: Sequence[Graded],
    settings: EvidenceSettings,
    checks: Mapping[str, Check],
    columns: Sequence[str],
    traces: Traces,
    earlier_passes: EarlierPasses,
) -> Differences:
    """The reference is the case's expected calls, or else its passing repeats, or else an earlier pass."""
    traced = [(r, g.outcome) for r, g in zip(rows, graded, strict=True) if r.answered and r.is_traced()]
    failed = [row for row, outcome in traced if outcome is Outcome.FAILED]
    passed = [row for row, outcome in traced if outcome is Outcome.PASSED]
    if not failed:
        return Differences()
    check = next((check for check in checks.values() if isinstance(check, ExpectedCalls)), None)
    calls = _Calls(settings, check, traces)
    expected, setting_notes = _expected([row for row, _ in traced], settings, check, columns)
    expected = {case: [c for c in listed if calls.count(c.tool)] for case, listed in expected.items()}

    references: dict[str, list[tuple[str, list[ToolUse]]]] = defaultdict(list)
    references |= {case: [(EXPECTED, listed)] for case, listed in expected.items()}
    lacking = {row.case.id: row for row in failed if row.case.id not in expected}
    for row, made, _ in calls.of([row for row in passed if row.case.id in lacking]):
        references[row.case.id].append((f"repeat {row.repeat + 1}, which passed", made))
    for run, row, trace in earlier_passes([row for case, row in lacking.items() if case not in references]):
        references[row.case.id].append((f"the run {run}, where it passed", calls.split(trace)[0]))
    varying, mostly = _varying(references)

    found, compared = {}, 0
    for row, made, errored in calls.of([row for row in failed if row.case.id in references]):
        compared += 1
        ignored = mostly | varying.get(row.case.id, set())
        each = (differences_from(*one, made, errored, ignored) for one in references[row.case.id])
        if nearest := min(each, key=len):
            found[row.key] = nearest
    if not found and not expected and not any(calls.count(tool) for row in failed for tool in _tools(row)):
        return Differences(setting_notes=setting_notes)
    in_passes = Counter(
        name
        for row, made, _ in calls.of([row for row in passed if row.case.id in expected])
        for name in {one.name for one in differences_from(EXPECTED, expected[row.case.id], made)}
    )
    notes = _notes(len(failed), compared, len(found), bool(expected), set().union(*varying.values()))
    if compared < len(failed):
        setting_notes.append(
            f"{counted(len(failed) - compared, 'failure')} had nothing to be compared with. Name the cases' "
            "expected calls in `evidence.expected_calls`, or run with --repeats."
        )
    tools = sorted({tool for row, _ in traced for tool in _tools(row)})
    if settings.read_only is None and (guessed := [t for t in tools if not settings.changes_state(t)]):
        listed = ", ".join(guessed[:_MOST_TOOLS_NAMED]) + (", …" if guessed[_MOST_TOOLS_NAMED:] else "")
        setting_notes.append(
            f"By their names, these tools were taken to change nothing: {listed}. "
            "If that is wrong, set `evidence.read_only`."
        )
    return Differences(
        found, _groups(found, in_passes), notes, setting_notes, list(filter(calls.count, tools))
    )


@dataclass(frozen=True)
class _Calls:
    """Reads from traces the calls that change something."""

    settings: EvidenceSettings
    check: ExpectedCalls | None
    traces: Traces

    def count(self, tool: str) -> bool:
        if self.check and self.check.ignores(tool):
            return False
        if self.check and self.check.only and not self.settings.expected_calls:
            return tool in self.check.only
        return self.settings.changes_state(tool)

    def of(self, rows: Sequence[Row]) -> Iterator[tuple[Row, list[ToolUse], list[ToolUse]]]:
        """Leaves out a row whose calls are not known, as in a pin without traces."""
        for row, trace in with_traces(rows, self.traces, self._has_any):
            if trace or not self._has_any(row):
                yield row, *self.split(trace)

    def _has_any(self, row: Row) -> bool:
        return any(map(self.count, _tools(row)))

    def split(self, trace: Trace) -> tuple[list[ToolUse], list[ToolUse]]:
        """The calls that worked, and those that ended in an error and so changed nothing."""
        made: tuple[list[ToolUse], list[ToolUse]] = [], []
        for number, step in enumerate(trace, 1):
            if step.kind is StepKind.TOOL and self.count(step.name):
                arguments = {} if step.input is None else step.input
                made[step.error is not None].append(ToolUse.of(step.name, arguments, number))
        return made


def _tools(row: Row) -> list[str]:
    return (row.result and row.result.tools) or []


def _expected(
    rows: Sequence[Row], settings: EvidenceSettings, check: ExpectedCalls | None, columns: Sequence[str]
) -> tuple[dict[str, list[ToolUse]], list[str]]:
    if (expression := settings.expected_calls or (check.expected if check else None)) is None:
        return {}, []
    cases = list({row.case.id: row.case for row in rows}.values())
    try:
        labels = case_frame(cases, columns).evaluate(expression)
    except ValueError as error:
        return {}, [f"`evidence.expected_calls` does not fit this run's labels: {error}"]
    found, unreadable = {}, []
    for case, label in zip(cases, labels, strict=True):
        try:
            if label is not None:
                found[case.id] = [ToolUse(call.name, call.arguments) for call in expected_calls_in(label)]
        except ValueError as error:
            unreadable.append(f"{case.id}: {error}")
    if not unreadable:
        return found, []
    where = f"{counted(len(unreadable), 'case')}, such as {unreadable[0]}"
    return found, [f"{expression} is not a list of calls in {where}."]


def _varying(
    references: Mapping[str, list[tuple[str, list[ToolUse]]]],
) -> tuple[dict[str, set[_Argument]], set[_Argument]]:
    """Returns, by case, the arguments in which two of its passes differ; and those that do so in most
    cases that can tell, such as the wording of a message."""
    varying: dict[str, set[_Argument]] = {}
    using: Counter[str] = Counter()
    for case, ((_, first), *others) in references.items():
        found = (one for reference, calls in others for one in differences_from(reference, first, calls))
        varying[case] = {(one.tool, name) for one in found for name in one.arguments}
        using.update({c.tool for c in first} & {c.tool for _, calls in others for c in calls})
    cases = Counter(argument for own in varying.values() for argument in own)
    return varying, {(tool, name) for (tool, name), n in cases.items() if 2 * n > using[tool]}


def _groups(found: Mapping[Key, list[Difference]], in_passes: Counter[str]) -> list[DifferenceGroup]:
    members: dict[str, list[tuple[str, Difference]]] = defaultdict(list)
    for (case_id, _), (first, *_) in found.items():
        members[first.name].append((case_id, first))
    groups = [
        DifferenceGroup(
            name,
            alike[0][1].kind,
            alike[0][1].tool,
            len(alike),
            list(dict.fromkeys(case_id for case_id, _ in alike)),
            dict(Counter(argument for _, one in alike for argument in one.arguments).most_common()),
            in_passes[name],
        )
        for name, alike in members.items()
    ]
    return sorted(groups, key=lambda group: (-len(group.cases), -group.results, group.name))


def _notes(
    failures: int, compared: int, differing: int, expected: bool, varying: set[_Argument]
) -> list[str]:
    source = "the expected calls" if expected else "a passing result of the same case"
    notes = []
    if compared:
        notes.append(f"{differing:,} of {counted(failures, 'failure')} differ in their calls from {source}.")
    if varying:
        names = ", ".join(sorted(f"{tool}.{name}" for tool, name in varying))
        notes.append(f"Not compared where they differ between passes of one case: {names}.")
    return notes
