"""The conditions under which a run fails more often than chance allows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from eval_pipeline.expressions.frame import Frame
from eval_pipeline.expressions.syntax import FieldPath, path_expression, path_text
from eval_pipeline.grading.check import Check
from eval_pipeline.grading.checks.labels import Label, label_text
from eval_pipeline.grading.metrics.measures import Flags
from eval_pipeline.grading.rows import RESULT_NAMES, Row, Traces, case_frame, result_frame
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.stats.association import discovery_threshold, excess_across, excess_within
from eval_pipeline.stats.resampling import SEED, Ints
from eval_pipeline.triage import conditions
from eval_pipeline.triage.conditions import FEWEST_CASES, Condition
from eval_pipeline.triage.failures import Key

_DEEPEST = 3
_MOST_KEYS = 100

MOST_SHOWN = 6
_MOST_OF_AN_OUTCOME = 5000
_MOST_RETESTED = 400
_MOST_LABELS = 200
_FEW_LABELS = 10


def case_fields(
    rows: Sequence[Row],
    graded: Sequence[Graded],
    frame: Frame,
    checks: Mapping[str, Check],
    columns: Sequence[str],
) -> Iterator[tuple[FieldPath, bool]]:
    """Yields each field, and whether it is an input. Left out are the id, and what restates the outcome.

    That is a column that a check grades, a copy of the output, of a score or of whether it passed, and the
    object around such a copy.
    """
    inputs = rows[0].case.inputs
    texts = [
        t for check in checks.values() for key, t in check.expressions().items() if key in ("got", "verdict")
    ]
    answers = {path[0] for text in texts for path in frame.paths(text)} - {*RESULT_NAMES, *inputs}
    copied: list[list[str | None]] = [
        [row.case.id for row in rows],
        [label_text(row.result and row.result.output) for row in rows],
    ]
    for name in checks:
        scores = [(g.grades[name].facts or {}).get("score") for g in graded]
        copied.append(list(map(label_text, scores)))
        if any(score is not None for score in scores):
            passed = [g.grades[name].outcome is Outcome.PASSED for g in graded]
            copied += [
                [label_text(kind(p is side)) for p in passed]
                for side in (True, False)
                for kind in (bool, int)
            ]

    for column in sorted(set(columns) - answers, key=lambda name: (name in inputs, columns.index(name))):
        root: FieldPath = ("cases", column) if column in RESULT_NAMES else (column,)
        # A column of file names is an input too, but an expression cannot read those files.
        is_input = column in inputs and all(row.case.inputs[column] == row.case.row[column] for row in rows)
        paths = list(_inside(root, frame.at(root)))
        paths = [p for p in paths if not any(c.restates(".".join(map(str, p))) for c in checks.values())]
        copies = [] if is_input else [path for path in paths if _is_one_of(frame.at(path), copied)]
        left_out = [path[: max(len(path) - 1, len(root) + 1)] for path in copies]
        yield from (
            (path, is_input) for path in paths if not any(path[: len(out)] == out for out in left_out)
        )


def _inside(path: FieldPath, values: Sequence[Any]) -> Iterator[FieldPath]:
    """The path itself, then the keys of objects, and the last item of a list of objects."""
    yield path
    if len(path) <= _DEEPEST:
        keys = Counter(key for value in values if isinstance(value, dict) for key in value)
        for key in (key for key, n in keys.most_common(_MOST_KEYS) if n >= FEWEST_CASES and key):
            yield from _inside((*path, key), [v.get(key) if isinstance(v, dict) else None for v in values])
        last = [v[-1] if isinstance(v, list) and v and isinstance(v[-1], dict) else None for v in values]
        if any(last):
            yield from _inside((*path, -1), last)


def _is_one_of(values: Sequence[Any], others: Sequence[Sequence[str | None]]) -> bool:
    """Wherever it has a value, and it has more than one."""
    present = [(n, label_text(v)) for n, v in enumerate(values) if isinstance(v, str | int | float)]
    varies = len({text for _, text in present}) > 1
    return varies and any(all(text == other[n] for n, text in present) for other in others)


@dataclass(frozen=True)
class Pattern:
    name: str
    when: str
    """The condition, as an expression."""
    failed: int
    """How many of the graded `cases` that meet the pattern have a failure."""
    cases: int
    rate: float
    """How often they fail. With repeats it is the mean of the cases' own rates."""
    rate_elsewhere: float
    """The same for the other cases, or for the others of its label if the condition names one."""


@dataclass(frozen=True)
class FoundPattern:
    """A pattern, and where it is among the run's passed and failed results."""

    pattern: Pattern
    failures: list[Key]
    members: Ints
    among: Flags
    """The results that it was compared with."""
    of_result: bool
    column: str | None
    """The column, as an expression, if the pattern is that it has one value."""


@dataclass(frozen=True)
class _Candidate:
    path: FieldPath
    condition: Condition
    members: Ints
    """Among the cases that are tested."""
    of_result: bool
    label: int | None = None
    """None for all labels at once."""


def find_patterns(
    rows: Sequence[Row],
    graded: Sequence[Graded],
    checks: Mapping[str, Check],
    columns: Sequence[str],
    traces: Traces,
) -> list[FoundPattern]:
    """The clearest first. Each holds without the cases of those before it."""
    decided = (Outcome.PASSED, Outcome.FAILED)
    pairs = [(row, g) for row, g in zip(rows, graded, strict=True) if g.outcome in decided]
    failed = np.array([g.outcome is Outcome.FAILED for _, g in pairs], bool)
    if failed.sum() < FEWEST_CASES or failed.all():
        return []
    search = _Search([row for row, _ in pairs], failed, checks, columns, traces)
    tested = [(search.log_p(candidate), candidate) for candidate in search.candidates([g for _, g in pairs])]
    threshold = discovery_threshold([log_p for log_p, _ in tested])
    tested.sort(key=lambda pair: round(pair[0], 6))
    left = [candidate for log_p, candidate in tested[:_MOST_RETESTED] if log_p <= threshold]
    found: list[FoundPattern] = []
    while left and len(found) < MOST_SHOWN:
        best = min(left, key=lambda candidate: round(search.log_p(candidate), 6))
        described = search.described(best)
        if described.pattern.rate > described.pattern.rate_elsewhere:
            found.append(described)
            search.set_aside(best)
        left = [one for one in left if one is not best and search.log_p(one) <= threshold]
    return found


class _Search:
    """Tests by case, since the repeats of a case are not independent.

    A condition on a case is tested against whether the case fails more often than the average one, and a
    condition on a result against the outcome of the case's first graded repeat.
    """

    def __init__(
        self,
        rows: Sequence[Row],
        failed: Flags,
        checks: Mapping[str, Check],
        columns: Sequence[str],
        traces: Traces,
    ) -> None:
        self._rows, self._failed, self._checks, self._columns = rows, failed, checks, columns
        numbers: dict[str, int] = {}
        self._case = np.array([numbers.setdefault(row.case.id, len(numbers)) for row in rows])
        self._weight = 1 / np.bincount(self._case)[self._case]
        shares = np.bincount(self._case, failed * self._weight)
        firsts, failing = np.unique(self._case, return_index=True)[1], shares > shares.mean() + 1e-9
        # Leaving out cases by their outcome alone changes no p-value's meaning.
        rng = np.random.default_rng(SEED)
        some = (rng.permutation(np.flatnonzero(side))[:_MOST_OF_AN_OUTCOME] for side in (failing, ~failing))
        kept = np.sort(np.concatenate(list(some)))
        self._tested = firsts[kept]
        self._all = result_frame([row.case for row in rows], [row.result for row in rows], columns, traces)
        self._label_check, self._labels, self._label_of_row = self._classes()
        label = self._label_of_row[self._tested]
        self._cells = {False: 2 * label + failing[kept], True: 2 * label + failed[self._tested]}
        self._open = np.ones(len(kept), bool)
        self._totals = cache(lambda of_result: self._table(np.arange(len(kept)), of_result))
        self._traces = traces

    def candidates(self, graded: Sequence[Graded]) -> Iterator[_Candidate]:
        """Within each label, and over them all; but only where a test could show something."""
        for path, of_result, (condition, members) in self._conditions(graded):
            if len(members) < FEWEST_CASES:
                continue
            having, totals = self._table(members, of_result).sum(axis=1), self._totals(of_result)
            testable = (having > 0) & (having < totals.sum(axis=1)) & totals.all(axis=1)
            if testable.sum() > 1:
                yield _Candidate(path, condition, members, of_result)
            for label in np.flatnonzero(testable & (having >= FEWEST_CASES)).tolist():
                if len(self._labels) == 1 or self._labels[label] is not None:
                    yield _Candidate(path, condition, members, of_result, label)

    def log_p(self, candidate: _Candidate) -> float:
        """The log of the test's p-value, on the cases that have not been set aside."""
        inside, totals = (
            self._table(candidate.members, candidate.of_result),
            self._totals(candidate.of_result),
        )
        counts = inside[:, 1], inside.sum(axis=1), totals[:, 1], totals.sum(axis=1)
        if candidate.label is None:
            return excess_across(*counts)
        hits, having, failed, cases = (int(column[candidate.label]) for column in counts)
        return excess_within(hits, having, failed, cases) if having else 0.0

    def set_aside(self, candidate: _Candidate) -> None:
        members = candidate.members
        self._open[members[self._within(candidate)[self._tested[members]]]] = False
        self._totals.cache_clear()

    def described(self, candidate: _Candidate) -> FoundPattern:
        """Counted over all the graded results."""
        path, condition, within = candidate.path, candidate.condition, self._within(candidate)
        inside = np.zeros(len(self._rows), bool)
        inside[condition.met_by(self._all.at(path))] = True
        inside &= within
        subject = "" if candidate.of_result else path_text(path[1:] if path[0] == "cases" else path)
        name, when = subject.join(condition.says), path_expression(path).join(condition.expression)
        if candidate.label is not None and (label := self._labels[candidate.label]) is not None:
            assert self._label_check
            expected, is_label = self._label_check.expected, conditions.equal_to(label)
            column = path_expression(("cases", expected) if expected in RESULT_NAMES else (expected,))
            written = column if expected in self._columns else f"({expected})"
            name += ", where the label".join(("", is_label.says[1]))
            when += " and " + written.join(is_label.expression)

        def rate(rows: Flags) -> float:
            return float(np.average(self._failed[rows], weights=self._weight[rows])) if rows.any() else 0.0

        failures = inside & self._failed
        failed, cases = (len(np.unique(self._case[rows])) for rows in (failures, inside))
        pattern = Pattern(name, when, failed, cases, rate(inside), rate(within & ~inside))
        keys = [self._rows[index].key for index in np.flatnonzero(failures).tolist()]
        splits = path_expression(path) if condition.expression[1].startswith(" = ") else None
        return FoundPattern(pattern, keys, np.flatnonzero(inside), within, candidate.of_result, splits)

    def _table(self, members: Ints, of_result: bool) -> Ints:
        """Counts, for each label, how many of these cases passed and how many failed."""
        cells = self._cells[of_result][members[self._open[members]]]
        return np.bincount(cells, minlength=2 * len(self._labels)).reshape(-1, 2)

    def _within(self, candidate: _Candidate) -> Flags:
        everywhere = candidate.label is None
        return np.asarray((self._label_of_row == candidate.label) | everywhere)

    def _classes(self) -> tuple[Label | None, list[str | int | float | bool | None], Ints]:
        """The first label check that decides, its labels as they are written, and each row's."""
        check = next((c for c in self._checks.values() if isinstance(c, Label) and not c.advisory), None)
        numbers: dict[str | int | float | bool | None, int] = {}
        if check:
            values = case_frame([row.case for row in self._rows], self._columns).evaluate(check.expected)
            labels = (value if isinstance(value, str | int | float) else None for value in values)
            of_row = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
            # With hardly two cases a label, the labels are answers and no classes.
            if len(numbers) <= min(_MOST_LABELS, max(_FEW_LABELS, len(self._tested) // FEWEST_CASES)):
                return check, list(numbers), of_row
        return None, [None], np.zeros(len(self._rows), np.int64)

    def _conditions(self, graded: Sequence[Graded]) -> Iterator[tuple[FieldPath, bool, conditions.Tried]]:
        rows, grades = [self._rows[i] for i in self._tested], [graded[i] for i in self._tested]
        frame = result_frame(
            [row.case for row in rows], [r.result for r in rows], self._columns, self._traces
        )
        for path, is_input in case_fields(rows, grades, frame, self._checks, self._columns):
            yield from ((path, False, tried) for tried in conditions.of_values(frame.at(path), is_input))
        for name, find in (("tool_errors", conditions.of_tool_errors), ("tools", conditions.of_tools)):
            if name in RESULT_NAMES or name not in self._columns:
                yield from (((name,), True, tried) for tried in find(frame.at((name,))))
