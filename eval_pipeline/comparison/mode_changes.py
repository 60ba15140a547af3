"""How each failure type and each mode changed between two runs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial

import numpy as np

from eval_pipeline.comparison.common_checks import CaseShares
from eval_pipeline.export.run_files import FileView
from eval_pipeline.grading.metrics.changes import Change, Verdict, count_change
from eval_pipeline.grading.metrics.measures import Flags, Numbers
from eval_pipeline.grading.metrics.pairing import Pairing, shares
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.report.comparison import ModeChange
from eval_pipeline.stats.critical import corrected_level
from eval_pipeline.triage.coded_modes import find_coded_modes
from eval_pipeline.triage.evidence import ELSEWHERE
from eval_pipeline.triage.failures import FLAGGED, Key
from eval_pipeline.triage.findings import Finding, decision_on
from eval_pipeline.triage.modes import UNCLASSIFIED, Mode, harm_of

_FEW_TYPES = 10

_Named = tuple[str, str, int]
"""The name of a mode or a type, with the case and the repeat that have it."""


def failure_type_changes(a: Analysis, b: Analysis, cases: CaseShares, level: float) -> dict[str, Change]:
    """The commonest first. Many are corrected for their number: a label check has one for each confusion."""
    paired = cases.paired
    before, after = (_Tally(s, ((f.type, f.case_id, f.repeat) for f in s.failures), paired) for s in (a, b))
    names = sorted({*before.names, *after.names})
    if len(names) > _FEW_TYPES:
        level = corrected_level(len(names), level)

    # There can be thousands of types, but few distinct patterns of a case or two.
    @cache
    def change(pattern: tuple[tuple[float, float], ...]) -> Change:
        table = np.zeros((int(paired.sum()), 2))
        table[: len(pattern)] = pattern
        return count_change(table[:, 0], table[:, 1], level)

    changes = {}
    for name in names:
        was, now = before.by_name[name], after.by_name[name]
        changes[name] = change(
            tuple(sorted((was.get(case, 0), now.get(case, 0)) for case in {*was, *now} if paired[case]))
        )
        if cases.doubtful.any() and (
            len(names) <= _FEW_TYPES or changes[name].verdict is not Verdict.UNCLEAR
        ):
            changes[name] = cases.change(
                partial(count_change, level=level), before.every(name), after.every(name)
            )
    return dict(sorted(changes.items(), key=lambda item: -max(item[1].a or 0, item[1].b or 0)))


def mode_changes(
    a: Analysis,
    b: Analysis,
    cases: CaseShares,
    pairing: Pairing,
    target: str | None,
    level_of: Callable[[str], float],
) -> dict[str, ModeChange]:
    """A mode that code finds is counted by that code alone, so that both runs are counted alike. It is not
    gone from a case in which a person still finds it.

    Any other is gone from a case only if the case passes, or a check or a person says so. Until then a case
    that has it in one run, and fails the same check in the other, is counted in both.
    """
    modes, paired = b.settings.modes, cases.paired
    if not modes:
        return {}
    ids = np.array(b.scorecard.case_ids, object)
    findings = {a: _findings(a, b), b: _findings(b, a)}
    carried = {a: _carried_over(a, b, findings), b: _carried_over(b, a, findings)}
    before, after = (_Tally(s, _own_modes(findings[s], carried[s]), paired) for s in (a, b))
    by_code = [
        _Tally(s, ((mode, *key) for key, names in _found_by_code(s) for mode in names), paired)
        for s in (a, b)
    ]
    kept = set(ids[paired])
    decided = not any(f.undecided and f.case_id in kept for side in (a, b) for f in side.confirmed_modes)
    one_sided = _flagged_on_one_side(a, b, kept) | _flagged_on_one_side(b, a, kept)
    unsure = [_Tally(side, carried[side], paired) for side in (a, b)]

    found = {}
    for name in dict.fromkeys([*modes, *before.names, *after.names]):
        basis: str | None = "check"
        mode, undecided = modes.get(name, Mode()), np.zeros(int(paired.sum()), bool)
        if mode.check and not mode.when:
            sheets = [side.scorecard.sheets[mode.check] for side in (a, b)]
            counts = [sheet.count(sheet.failed) for sheet in sheets]
            change = pairing.change(counts[0], counts[1], level_of(name))
            was, now = (np.nan_to_num(shares(s, s.failed, ~s.ungraded), nan=-1)[paired] for s in sheets)
        else:
            was, now = (tally.shares(name) for tally in (by_code if mode.when else (before, after)))
            if mode.when:
                now = np.where((was > 0) & (now == 0), after.shares(name), now)
            else:
                maybe_was, maybe_now = (tally.shares(name) for tally in unsure)
                undecided = (now == 0) & (maybe_now > 0)
                basis = "review" if decided and name not in one_sided and name != UNCLASSIFIED else None
                if name != UNCLASSIFIED:
                    basis = None if undecided.any() or ((was == 0) & (maybe_was > 0)).any() else basis
                    was, now = np.where(was > 0, was, maybe_was), np.where(now > 0, now, maybe_now)
            every = [tally.every(name) for tally in (before, after)]
            every[0][paired], every[1][paired] = was, now
            change = cases.change(partial(count_change, level=level_of(name)), every[0], every[1])
            change = replace(change, only_a=_lost(a, paired), only_b=_lost(b, paired))
            if basis is None:
                change = replace(
                    change, low=None, high=None, verdict=None, detectable=None, cases_needed=None
                )
        gone, new = (was > 0) & (now == 0) & (after.shares(name) == 0) & ~undecided, (now > 0) & (was == 0)
        found[name] = ModeChange(
            change, basis, *(ids[paired][flags].tolist() for flags in (gone, new, undecided))
        )

    def place(name: str) -> tuple[bool, bool, float]:
        return name != target, name == UNCLASSIFIED, -(found[name].change.a or 0) * harm_of(name, modes)[0]

    return {name: found[name] for name in sorted(found, key=place)}


def row_change(a: Analysis, b: Analysis, cases: CaseShares, name: str, level: float) -> ModeChange:
    """Returns what became of a row of a's ranking that says what went wrong, in a suite without modes.

    A case's share in the row moves only as far as its share of failed repeats moves the same way. So one
    failure in place of another is no gain, and b's evidence may group the failures otherwise.
    """
    paired, ids = cases.paired, np.array(b.scorecard.case_ids, object)
    when = next((row.when for row in a.ranking.rows if row.mode == name), None)

    def in_row_and_failed(side: Analysis, keys: list[Key]) -> Iterator[Numbers]:
        for counted in (keys, [*keys, *(failure.key for failure in side.failures)]):
            yield _Tally(side, ((name, *key) for key in counted), paired).every(name)

    was, failed = in_row_and_failed(a, [f.key for f in a.confirmed_modes if name in f.modes])
    fits, fails = in_row_and_failed(b, _in_row(b, name.removesuffix(ELSEWHERE), when))
    now = np.clip(was + fails - failed, np.minimum(was, fits), np.maximum(was, fits))
    # A sum's rounding must not count as a change, nor keep a case in the row.
    was, now = was.round(12), now.round(12)
    change = cases.change(partial(count_change, level=level), was, now)
    gone, new = (ids[paired & (one > 0) & (other == 0)].tolist() for one, other in ((was, now), (now, was)))
    return ModeChange(
        replace(change, only_a=_lost(a, paired), only_b=_lost(b, paired)), "check", gone, new, []
    )


def _in_row(side: Analysis, name: str, when: str | None) -> list[Key]:
    """Returns the failures that fit a row of another run's ranking, whatever this run's own leads are."""
    if when is not None:
        view, mode = side.view, {name: Mode(when=when)}
        found = find_coded_modes(
            view.rows, side.grades, mode, side.settings.checks, side.suite.columns, view.traces
        )
        return list(found.counted)
    grouped = (key for key, row in side.evidence.by_failure.items() if name in row.group_names)
    return [*grouped, *(failure.key for failure in side.flagged if name == FLAGGED)]


class _Tally:
    """For each name, the share of each case's repeats that bear it."""

    def __init__(self, side: Analysis, named: Iterable[_Named], paired: Flags) -> None:
        sheet, self._paired = side.scorecard.overall, paired
        position = {case_id: index for index, case_id in enumerate(side.scorecard.case_ids)}
        tries = sheet.per_case(~sheet.ungraded)
        hits = Counter((name, position[case_id]) for name, case_id, _ in dict.fromkeys(named))
        self.by_name: dict[str, dict[int, float]] = defaultdict(dict)
        for (name, case), times in hits.items():
            self.by_name[name][case] = times / max(times, float(tries[case]))
        self.names = list(dict.fromkeys(name for name, case in hits if paired[case]))

    def shares(self, name: str) -> Numbers:
        """Returns each paired case's share of repeats with this name."""
        return self.every(name)[self._paired]

    def every(self, name: str) -> Numbers:
        found, cases = np.zeros(len(self._paired)), self.by_name.get(name, {})
        found[list(cases)] = list(cases.values())
        return found


def _found_by_code(side: Analysis) -> Iterable[tuple[Key, list[str]]]:
    return [*side.coded_modes.counted.items(), *side.coded_modes.judged.items()]


def _findings(side: Analysis, other: Analysis) -> list[Finding]:
    """Returns the run's findings. A pinned file lacks proposals and traces, so for a result that the other
    run gave too, it has that run's."""
    if not isinstance(side.view, FileView) or isinstance(other.view, FileView):
        return side.confirmed_modes
    theirs = {(other.view.rows[i].output_key, f.repeat, f.type): f for i, f in other.findings.items()}
    return [theirs.get((side.view.rows[i].output_key, f.repeat, f.type), f) for i, f in side.findings.items()]


def _own_modes(findings: list[Finding], carried: list[_Named]) -> Iterable[_Named]:
    """A failure that is counted under the other run's mode is not `unclassified` as well."""
    explained = {(case_id, repeat) for mode, case_id, repeat in carried if mode != UNCLASSIFIED}
    return (
        (mode, *f.key) for f in findings for mode in f.modes if mode != UNCLASSIFIED or f.key not in explained
    )


def _carried_over(
    side: Analysis, other: Analysis, findings: Mapping[Analysis, list[Finding]]
) -> list[_Named]:
    """The modes that a case has only in the other run, where it fails alike in this one and nobody has said
    why. Those that code counts are left out."""
    failed = {failure.key: {failure.type, *failure.reasons} for failure in other.failures}
    theirs: dict[str, list[tuple[str, set[str]]]] = defaultdict(list)
    own = {(finding.case_id, mode) for finding in findings[side] for mode in finding.modes}
    coded = {name for name, mode in side.settings.modes.items() if mode.is_coded}
    for finding in findings[other]:
        lacking = (mode for mode in finding.modes if mode not in coded and (finding.case_id, mode) not in own)
        theirs[finding.case_id] += [(mode, failed.get(finding.key, set())) for mode in lacking]
    reviewed = {finding.key for finding in side.confirmed_modes if finding.decided or finding.label_wrong}
    advisory = {name for name, check in side.settings.checks.items() if check.advisory}
    return [
        (mode, *failure.key)
        for failure in side.failures
        for mode, checks in theirs.get(failure.case_id, ())
        if failure.key not in reviewed and (checks - advisory) & {failure.type, *failure.reasons}
    ]


def _lost(side: Analysis, paired: Flags) -> int:
    sheet = side.scorecard.overall
    return int(((sheet.per_case(sheet.graded) > 0) & ~paired).sum())


def _flagged_on_one_side(side: Analysis, other: Analysis, cases: set[str]) -> set[str]:
    """The modes that a person found in a passing result, in a case that nobody read in the other run."""
    flagged = [f for f in side.confirmed_modes if f.type == FLAGGED and f.case_id in cases]
    if not flagged:
        return set()
    read = {row.case.id for row in other.view.rows if decision_on(row, other.decisions)}
    return {mode for finding in flagged if finding.case_id not in read for mode in finding.modes}
