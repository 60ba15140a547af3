"""How `verify` decides: how far to run, what to ask again, and the verdict.

It calls only through `System`, so that simulations run this very code. It stops early at a likelihood ratio
of 100 that more cases fall than rise. A row that code found was picked for its size, so the level at which it
must gain is divided by the number of rows.

The cases run in a shuffled order, and it looks after 40, 80, 120 and 200 of them and then at each doubling. A
gain needs its 95% interval to exclude zero, and a one-sided mid-p sign test at 1.6% for `pass_rate` or 0.5%
for the mode in hand. A case that only fails in another way has not left that mode. `rechecks` finds the
broken cases.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from eval_pipeline.comparison.common_checks import common_ground
from eval_pipeline.comparison.comparing import CompareOptions, compare, pass_shares
from eval_pipeline.comparison.holdout_changes import anonymous
from eval_pipeline.comparison.verification.rechecks import ROUNDS, recheck
from eval_pipeline.grading.metrics.changes import Change, Verdict
from eval_pipeline.grading.metrics.gates import GateStatus
from eval_pipeline.grading.rows import Status
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.audited_metrics import judge_gates
from eval_pipeline.pipeline.view import CasePart
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import counted, digest
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.holdout import CarryOver
from eval_pipeline.report.report import Report
from eval_pipeline.report.verification import Expectation, FixVerdict, Rechecks, Verification
from eval_pipeline.stats.flips import chance_of_lead, evidence_of_change
from eval_pipeline.triage.modes import harm_of

_FIRST_LOOKS = (40, 80, 120, 200)
_CLEARLY = math.log(100)
# A gain may be shown by pass_rate or by the mode in hand. Together they err in under 2.5% of trials.
_GAIN_BY_CHANCE, _MODE_GAIN_BY_CHANCE = 0.016, 0.005
_FALL_BY_CHANCE = 0.035

Further = Callable[[Analysis], Sequence[str]]
"""Takes the run so far, and returns the cases that are to be answered next, if any."""


class System(Protocol):
    """Today's system, as `verify` calls it."""

    @property
    def can_be_asked(self) -> bool:
        """False if its answers were recorded elsewhere."""

    def answer(self, cases: Sequence[str], further: Further) -> Analysis:
        """Calls those of the cases that still need it, and returns the whole run, graded.

        It may ask `further` and go on, which spares starting the system again.
        """

    def ask_again(self, cases: Sequence[str], draws: int) -> Mapping[str, Sequence[bool]]:
        """See `AskAgain`. No draw of these enters the run's metrics."""


@dataclass(frozen=True)
class VerifyOptions:
    expect: Expectation = Expectation.BETTER
    mode: str | None = None
    """A row of the baseline's ranking. When a gain is expected, by default the one to fix first."""
    max_broken: int | None = None
    """How many cases may be broken. By default none under `no-worse`, and any number under `better`."""
    gate: bool = False
    """Whether the suite's gates must pass too."""
    finish: bool = False
    """Whether to run every case, even once the verdict is clear."""
    is_fitted: bool = False
    """Whether it was picked for its score on the shown cases, so that only the holdout can show a gain."""

    def __post_init__(self) -> None:
        if self.max_broken is not None and not (isinstance(self.max_broken, int) and self.max_broken >= 0):
            raise BadInput("--max-broken must be a whole number of cases, 0 or more.")

    @property
    def limit(self) -> int | None:
        return self.max_broken or 0 if self.expect is Expectation.NO_WORSE else self.max_broken


@dataclass(frozen=True)
class Judgement:
    verdict: FixVerdict
    reason: str
    comparison: Comparison
    rechecks: Rechecks
    stopped_after: int | None
    is_rejected: bool
    """Whether today's run is unfit to be the next baseline, since it is worse or may be."""

    def with_report(self, report: Report, options: VerifyOptions) -> Verification:
        return Verification(
            verdict=self.verdict,
            reason=self.reason,
            expect=options.expect,
            comparison=self.comparison,
            rechecks=self.rechecks,
            stopped_after=self.stopped_after,
            report=report,
            gated=options.gate,
        )


@dataclass(frozen=True)
class _Flips:
    """The cases, of the holdout too, whose first repeats went differently. Under chance alone the two lists
    are alike, whatever the runs' repeats."""

    fixed: list[str]
    fell: list[str]

    @classmethod
    def between(cls, a: Analysis, b: Analysis, order: Sequence[str]) -> "_Flips":
        before, after = ({g.case_id: g.outcome for g in side.all_grades if not g.repeat} for side in (a, b))
        pairs = {case: (before.get(case), after.get(case)) for case in order}
        return cls(
            [case for case, pair in pairs.items() if pair == (Outcome.FAILED, Outcome.PASSED)],
            [case for case, pair in pairs.items() if pair == (Outcome.PASSED, Outcome.FAILED)],
        )

    @property
    def is_clearly_worse(self) -> bool:
        fixed, fell = len(self.fixed), len(self.fell)
        return fell > fixed and evidence_of_change(fixed, fell) >= _CLEARLY


def judge_fix(
    baseline: Analysis | None, system: System, cases: Sequence[str], options: VerifyOptions
) -> Judgement:
    """Runs the system on the cases, and judges it. Without a `baseline`, its run is its own baseline."""
    # The order has nothing to do with how the cases went before, so any first part of it is a fair sample.
    order = sorted(cases, key=digest)
    stops_early = baseline and system.can_be_asked and not options.finish
    looks = _looks(len(order)) if stops_early else [len(order)]

    def is_cut_short(today: Analysis) -> bool:
        statuses = today.view.statuses
        return bool(today.view.out_of_date) or any(statuses[c] is Status.MISSING for c in order[: looks[0]])

    def can_stop(today: Analysis) -> bool:
        if is_cut_short(today) or Status.MISSING not in today.view.statuses.values():
            return False
        flips = _Flips.between(baseline or today, today, order[: looks[0]])
        return flips.is_clearly_worse or _fails_a_gate(today, options)

    def next_look(today: Analysis) -> Sequence[str]:
        if len(looks) == 1 or is_cut_short(today) or can_stop(today):
            return ()
        del looks[0]
        return order[: looks[0]]

    today = system.answer(order[: looks[0]], next_look)
    while wanted := next_look(today):
        today = system.answer(wanted, next_look)
    flips = _Flips.between(baseline or today, today, seen := order[: looks[0]])
    if can_stop(today):
        return _stopped_early(_on(baseline or today, seen), _on(today, seen), flips, system, options)

    baseline = baseline or today
    comparison = _compared(baseline, today, options)
    is_decided = comparison.gates[0].status is GateStatus.FAIL or bool(today.view.out_of_date)
    # Where broken cases are only listed, a few rechecks are enough.
    rounds = ROUNDS[:1] if is_decided else ROUNDS[:-1] if options.limit is None else ROUNDS
    rechecks = _rechecked(baseline, today, flips, system, options.limit or 0, rounds)
    target = comparison.target
    if options.is_fitted:
        mended = _mended_on_holdout(target, baseline, today)
    else:
        mended = _mended(set(comparison.modes[target].gone), baseline, today) if target else 0
    verdict, reason = _verdict(comparison, rechecks, flips, baseline, mended, options)
    at_least = replace(options, expect=Expectation.NO_WORSE)
    is_rejected = verdict is not FixVerdict.BETTER and _verdict(
        comparison, rechecks, flips, baseline, mended, at_least
    )[0] not in (FixVerdict.BETTER, FixVerdict.NO_WORSE)
    rechecks = _anonymous(rechecks, today)
    return Judgement(verdict, reason, replace(comparison, gates=[]), rechecks, None, is_rejected)


def _looks(cases: int) -> list[int]:
    """Returns after how many cases it looks. Each look waits for its last call, so they are few."""
    later = (_FIRST_LOOKS[-1] * 2**n for n in range(1, cases.bit_length()))
    return [*(size for size in (*_FIRST_LOOKS, *later) if 5 * size <= 4 * cases), cases]


def _on(run: Analysis, cases: Sequence[str]) -> Analysis:
    """Returns the same run on some of its cases."""
    kept, view = set(cases), run.view
    rows = [row for row in view.all_rows if row.case.id in kept]
    view = replace(view, all_rows=rows, scope=replace(view.scope, cases=tuple(cases)))
    return Analysis(view, run.ask, given={"grades": [g for g in run.all_grades if g.case_id in kept]})


def _fails_a_gate(today: Analysis, options: VerifyOptions) -> bool:
    """A gate fails only if it does however the remaining cases go."""
    return options.gate and any(gate.status is GateStatus.FAIL for gate in judge_gates(today))


def _stopped_early(
    a: Analysis, b: Analysis, flips: _Flips, system: System, options: VerifyOptions
) -> Judgement:
    # The mode in hand is a row of the whole baseline, which these few cases may lack.
    comparison = replace(compare(a, b), gates=[])
    rechecks, seen = _rechecked(a, b, flips, system, 0, ROUNDS[:1]), len(b.view.statuses)
    if flips.is_clearly_worse:
        fell = f"{len(flips.fell):,} passed before and fail now, against {len(flips.fixed):,} the other way"
        verdict, reason = FixVerdict.WORSE, f"of {seen:,} cases in random order, {fell}"
    else:
        verdict, reason = FixVerdict.UNCLEAR, "it stopped once a gate could no longer be met"
    return Judgement(verdict, reason, comparison, _anonymous(rechecks, b), seen, is_rejected=True)


def _compared(a: Analysis, b: Analysis, options: VerifyOptions) -> Comparison:
    target = options.mode or (a.headline.mode if options.expect is Expectation.BETTER else None)
    return compare(a, b, CompareOptions(target, rechecks_falls=True))


def _rechecked(
    a: Analysis, b: Analysis, flips: _Flips, system: System, limit: int, rounds: Sequence[int]
) -> Rechecks:
    """A case is suspect if it passed in every repeat before, and fails in every repeat now."""
    sides = common_ground([side.of_part(CasePart.ALL) for side in (a, b)]).sides
    shares = zip(sides[1].scorecard.case_ids, *map(pass_shares, sides), strict=True)
    graded = {case: (before, after) for case, before, after in shares if not math.isnan(before + after)}
    suspects = [case for case, pair in graded.items() if pair == (1, 0)]
    if not system.can_be_asked:
        return Rechecks(suspects, beyond_chance=len(suspects) > limit)
    if b.view.out_of_date:
        return Rechecks(unanswered=suspects)
    controls = [case for case in flips.fixed if graded.get(case) == (0, 1)]
    return recheck(suspects, controls, len(graded), limit, system.ask_again, rounds)


def _anonymous(rechecks: Rechecks, today: Analysis) -> Rechecks:
    lists = rechecks.broken, rechecks.recovered, rechecks.unanswered
    called = anonymous([case for cases in lists for case in cases], today.suite.holdout)
    broken, recovered, unanswered = ([called[case] for case in cases] for cases in lists)
    return replace(rechecks, broken=broken, recovered=recovered, unanswered=unanswered)


def _mended_on_holdout(mode: str | None, a: Analysis, b: Analysis) -> int:
    """Counts likewise for a mode that code finds, but only if they are more than chance explains."""
    sides = [side.of_part(CasePart.HOLDOUT) for side in (a, b)]
    before, after = (
        {
            key[0]
            for found in (s.coded_modes.counted, s.coded_modes.judged)
            for key in found
            if mode in found[key]
        }
        for s in sides
    )
    mended = _mended(before - after, sides[0], sides[1])
    return mended if chance_of_lead(mended, len(after - before)) <= _GAIN_BY_CHANCE else 0


def _mended(gone: set[str], a: Analysis, b: Analysis) -> int:
    """Counts the cases that the mode in hand has left, and that do not just fail otherwise in its place."""

    def failed(side: Analysis) -> dict[str, set[str]]:
        checks: dict[str, set[str]] = {case: set() for case in gone}
        for graded in (graded for graded in side.grades if graded.case_id in gone):
            checks[graded.case_id] |= {n for n, g in graded.grades.items() if g.outcome is Outcome.FAILED}
        return checks

    before, after = failed(a), failed(b)
    return sum(not after[case] or after[case] < before[case] for case in gone)


def _harmful_mode(c: Comparison, baseline: Analysis) -> str | None:
    """Returns a mode that grew beyond chance, if the harm of all the modes together grew too."""
    modes = baseline.settings.modes
    growth = {
        name: harm_of(name, modes)[0] * (mode.change.delta or 0)
        for name, mode in c.modes.items()
        if mode.basis
    }
    grown = [
        name
        for name in growth
        if (mode := c.modes[name]).change.is_worse
        and chance_of_lead(len(mode.new), len(mode.gone)) <= _MODE_GAIN_BY_CHANCE / len(growth)
    ]
    return max(grown, key=growth.__getitem__) if grown and sum(growth.values()) > 0 else None


def _verdict(
    c: Comparison, rechecks: Rechecks, flips: _Flips, baseline: Analysis, mended: int, options: VerifyOptions
) -> tuple[FixVerdict, str]:
    """What is shown to be bad comes first, then what is unknown, and only then what is good."""
    gate, gains = c.gates[0], c.holdout.gains if c.holdout else {}
    broken, limit = counted(len(rechecks.broken), "case"), options.limit
    if c.out_of_date:
        return FixVerdict.UNCLEAR, f"the system changed while it ran ({', '.join(c.out_of_date)})"
    if gate.status is GateStatus.FAIL:
        where = ", over the shown cases and the holdout together" if c.holdout else ""
        return FixVerdict.WORSE, f"pass_rate fell by more than chance explains{where}"
    if c.target is not None and c.modes[c.target].change.is_worse:
        return FixVerdict.WORSE, f"more cases have {c.target}"
    if harmful := _harmful_mode(c, baseline):
        return FixVerdict.WORSE, f"more cases have {harmful}, and the failures do more harm in all"
    # Recorded answers get no recheck, so only their balance can tell a break from chance.
    bar = 0.5 if rechecks.draws else _FALL_BY_CHANCE
    outweighs = len(rechecks.broken) > len(flips.fixed) and (
        chance_of_lead(len(rechecks.broken), len(flips.fixed)) <= bar
    )
    if rechecks.beyond_chance and (limit is not None or outweighs):
        return FixVerdict.WORSE, f"{broken} broke" + (f", and {limit:,} may" if limit else "")
    if CarryOver.LOST in gains.values():
        if c.holdout and c.holdout.metrics["pass_rate"].is_worse:
            return FixVerdict.WORSE, "the shown cases gained, and the holdout fell"
        return FixVerdict.NOT_CARRIED_OVER, "the gain is on the cases that were shown, and not on the holdout"

    if gate.status is not GateStatus.PASS:
        return FixVerdict.UNCLEAR, gate.reason
    if 2 * c.paired < c.total:
        return FixVerdict.UNCLEAR, f"{c.a.name} has a grade for under half of today's cases"
    if rechecks.unanswered:
        return FixVerdict.UNCLEAR, f"{counted(len(rechecks.unanswered), 'case')} could not be rechecked"
    if CarryOver.UNSEEN in gains.values():
        return FixVerdict.UNCLEAR, "the holdout gained nothing, but is too small to rule out chance"
    tolerated = rechecks.broken if limit else []
    if chance_of_lead(len(set(flips.fell).difference(tolerated)), len(flips.fixed)) <= _FALL_BY_CHANCE:
        fell = f"{len(flips.fell):,} cases fell and {len(flips.fixed):,} rose"
        return FixVerdict.UNCLEAR, f"{fell}, so the system may have become less steady"

    if options.is_fitted:
        return _on_the_holdout(c, mended)
    shown = _shown_gains(c, baseline, mended)
    if shown and (holds := _holds(c, shown)) is not None:
        return FixVerdict.BETTER, f"{' and '.join(shown)} improved{holds}"
    if options.expect is Expectation.NO_WORSE:
        if len(rechecks.broken) > (limit or 0):
            return FixVerdict.NO_WORSE, f"with a system that varies this much, {broken} may break by chance"
        if c.a.id == c.b.id:
            return FixVerdict.NO_WORSE, f"no change is seen since {c.a.name}"
        tolerated_line = f"{broken} broke, and {limit:,} may"
        return FixVerdict.NO_WORSE, tolerated_line if rechecks.broken else "nothing broke"
    if shown:
        return FixVerdict.UNCLEAR, "the holdout can neither confirm nor deny the gain"
    if c.a.id == c.b.id:
        return FixVerdict.UNCLEAR, f"no change is seen since {c.a.name}. If there is one, add --fresh"
    if c.target is not None and mended < len(c.modes[c.target].gone) / 2:
        return FixVerdict.UNCLEAR, f"the cases that had {c.target} now fail in another way"
    if len(c.fixed) > len(c.broken):
        return FixVerdict.UNCLEAR, "the gain is within what chance gives"
    return FixVerdict.UNCLEAR, "no gain is shown" + " on the cases that both runs graded" * (
        c.paired < c.total
    )


def _on_the_holdout(c: Comparison, mended: int) -> tuple[FixVerdict, str]:
    assert c.holdout
    rate, mode = c.holdout.metrics["pass_rate"], c.holdout.modes.get(c.target or "")
    if _rate_gained(c, rate, c.holdout.fixed, c.holdout.broken):
        return FixVerdict.BETTER, "pass_rate improved on the holdout, which the search never saw"
    if mended and mode and mode.verdict is Verdict.BETTER and rate.loss <= 0:
        return FixVerdict.BETTER, f"{c.target} improved on the holdout, which the search never saw"
    return FixVerdict.UNCLEAR, "no gain was shown on the holdout, which the search never saw"


def _shown_gains(c: Comparison, baseline: Analysis, mended: int) -> list[str]:
    """Returns which of the mode in hand and `pass_rate` gained on the shown cases, beyond chance."""
    rate, found = c.metrics["pass_rate"], []
    if c.target is not None and (mode := c.modes[c.target]).change.verdict is Verdict.BETTER:
        # A row that code found was picked for being large, which bad luck in the baseline helps with.
        rows = 1 if c.target in baseline.settings.modes else len(baseline.ranking.rows)
        chance = chance_of_lead(mended, len(mode.new))
        if chance <= _MODE_GAIN_BY_CHANCE / rows and rate.loss <= 0:
            found.append(c.target)
    return [*found, "pass_rate"] if _rate_gained(c, rate, len(c.fixed), len(c.broken)) else found


def _rate_gained(c: Comparison, rate: Change, fixed: int, broken: int) -> bool:
    """With repeats a case may gain in part, so the interval alone decides."""
    chance = chance_of_lead(fixed, broken) if c.a.repeats == c.b.repeats == 1 else 0
    return rate.verdict is Verdict.BETTER and chance <= _GAIN_BY_CHANCE


def _holds(c: Comparison, gains: Sequence[str]) -> str | None:
    """Returns the words that end the verdict, or None if the holdout does not bear the gain out."""
    if c.holdout is None:
        return ""
    rate, carried = c.holdout.metrics["pass_rate"], {c.holdout.gains.get(name) for name in gains}
    if rate.verdict is Verdict.BETTER or carried & {CarryOver.HOLDS, CarryOver.IN_PART}:
        return ", and that holds on the holdout"
    return ", and the holdout's few failures are gone too" if rate.b == 1 and rate.loss < 0 else None
