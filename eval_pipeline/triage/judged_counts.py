"""The count of a mode that an accepted judge looks for, corrected for that judge's errors."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from eval_pipeline.grading.check import Check
from eval_pipeline.grading.checks.judge import Audited
from eval_pipeline.grading.rows import Row
from eval_pipeline.records.grade import UNASKED, Graded, Outcome
from eval_pipeline.records.values import counted
from eval_pipeline.stats.corrected_counts import JudgeQuality, JudgeRates, Stratum, undecided_having
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.triage.decisions import Decision, Decisions
from eval_pipeline.triage.findings import decision_on
from eval_pipeline.triage.mode_judges import (
    AcceptedJudge,
    accepted_judges,
    decided_after,
    fails_otherwise,
    rates_by_outcome,
)
from eval_pipeline.triage.modes import Mode
from eval_pipeline.triage.proposals import by_judge
from eval_pipeline.triage.track_records import TrackRecord, counts

CORRECTED = "corrected for the judge"
_AGAIN = "`eval-pipeline judge` measures it again"


@dataclass(frozen=True)
class JudgedCount:
    estimate: Estimate | None
    """None where nothing backs a correction."""
    note: str
    """What it rests on, or why there is none."""


def judged_counts(
    rows: Sequence[Row],
    grades: Sequence[Graded],
    checks: Mapping[str, Check],
    modes: Mapping[str, Mode],
    decisions: Decisions,
    records: Sequence[TrackRecord],
) -> dict[str, JudgedCount]:
    """Counts each mode with an accepted judge. `rows` are those that the ranking counts."""
    found = {}
    for name, judge in accepted_judges(decisions, modes).items():
        check = checks.get(judge.check)
        verdicts = judge.verdicts.get(check.identity) if isinstance(check, Audited) else None
        rates = rates_by_outcome(verdicts or (), decisions, name)
        both, its = rates[True] + rates[False], f"its judge, {judge.check},"
        if check is None or not any(_found(graded, judge) is not None for graded in grades):
            why = f"{its} has given no verdict in this run. `run` asks it"
        elif unasked := sum(graded.grades[judge.check].kind == UNASKED for graded in grades):
            why = f"{its} has not been asked about {counted(unasked, 'result')}. `run` asks it"
        elif verdicts is None:
            changed = "it has been edited, or it quoted cases that are now held out"
            why = f"{its} is not the one that was measured: {changed}. {_AGAIN}"
        elif modes[name].when:
            why = f"{its} was measured without the mode's `when`"
        elif both.quality is JudgeQuality.NEAR_CHANCE:
            why = f"{its} is hardly better than chance. Reword its rubric; {_AGAIN}"
        elif both.quality is JudgeQuality.UNCLEAR:
            why = f"too few decisions show that {its} beats chance. Decide more; {_AGAIN}"
        elif not counts(by_judge(judge.check), records):
            why = f"people have overruled {its} in half or more of the results that it failed"
        else:
            estimate = _corrected(name, judge, rates, rows, grades, checks, decisions)
            basis = (
                f"it failed {both.caught:,} of {counted(both.having, 'case')} that people gave the mode, and "
                f"passed {both.cleared:,} of {both.lacking:,} others"
            )
            found[name] = JudgedCount(
                estimate, f'The count of "{name}" is corrected for the errors of {its[:-1]}: {basis}.'
            )
            continue
        found[name] = JudgedCount(None, f'The count of "{name}" is not corrected: {why}.')
    return found


def _corrected(
    mode: str,
    judge: AcceptedJudge,
    rates: Mapping[bool, JudgeRates],
    rows: Sequence[Row],
    grades: Sequence[Graded],
    checks: Mapping[str, Check],
    decisions: Decisions,
) -> Estimate:
    """Decided cases count as decided. One result represents each other case: its first failure, if any."""
    by_case: dict[str, list[tuple[bool, bool | None, Decision]]] = defaultdict(list)
    known_cases, nothing = set(), Decision()
    for row, graded in zip(rows, grades, strict=True):
        said = decision_on(row, decisions, graded.outcome is Outcome.FAILED) or nothing
        if row.answered and not said.label_wrong:
            known_cases |= {row.case.id} if mode in said.modes else set()
            if graded.grades[judge.check].outcome is not Outcome.NOT_APPLICABLE:
                failed = fails_otherwise(graded, checks, judge.check)
                by_case[row.case.id].append((failed, _found(graded, judge), said))

    waiting, since, unseen = Counter[tuple[bool, bool]](), Counter[tuple[bool, bool]](), 0
    for case_id, repeats in by_case.items():
        failed, found, said = max(repeats, key=lambda one: (mode in one[2].modes, one[0], _settles(one[2])))
        if found is not None and not _settles(said):
            waiting[failed, found] += 1
        elif found is not None and decided_after(said, judge.since):
            since[failed, found] += 1
        # These may have the mode where the estimate does not look: with no verdict, or in another repeat.
        stands_flagged = found and not _settles(said)
        elsewhere = any(verdict is not False and not _settles(own) for _, verdict, own in repeats)
        unseen += elsewhere and not stands_flagged and case_id not in known_cases
    value, low, high = undecided_having(
        [
            Stratum(own, waiting[kind, True], waiting[kind, False], since[kind, True], since[kind, False])
            for kind, own in rates.items()
        ]
    )
    known, most = len(known_cases), len(known_cases | by_case.keys())
    low, high = math.floor(round(low, 9)), math.ceil(round(high, 9))
    return Estimate(known + value, known + low, min(most, known + high + unseen), CORRECTED)


def _settles(said: Decision) -> bool:
    return bool(said.modes) or said.flagged is False


def _found(graded: Graded, judge: AcceptedJudge) -> bool | None:
    """Whether the judge found its mode, or None where it gave no verdict."""
    grade = graded.grades[judge.check]
    return grade.outcome is Outcome.FAILED if grade.is_verdict else None
