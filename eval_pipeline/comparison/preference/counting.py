"""Counts a judge's choices. The case is the unit, however many repeats it has.

Repeats are paired in order, and the run that wins more pairs takes the case. Equal outputs are a tie, as is a
choice that flips with the order, and a tie is half a win. How often the longer answer won goes by characters,
among the decided pairs of unequal length. A refusal or an unreadable reply stays unjudged.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from eval_pipeline.comparison.preference.choices import PreferenceRequest, StoredChoices
from eval_pipeline.comparison.preference.picks import peoples_picks
from eval_pipeline.export.run_files import FileView
from eval_pipeline.models.prices import how_to_price
from eval_pipeline.records.annotation import Annotation
from eval_pipeline.records.values import counted
from eval_pipeline.report.preference import (
    Favoured,
    Preference,
    PreferenceBill,
    ShareOfPairs,
    UnjudgedPair,
)
from eval_pipeline.stats.critical import z_value
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.paired import held_open, padded_bounds
from eval_pipeline.stats.rates import rate

_POINTS = {Favoured.B: 1, Favoured.TIE: 0, Favoured.A: -1}
_LEVEL, _METHOD = 0.95, "paired_t"


def preference_of(
    request: PreferenceRequest,
    choices: StoredChoices,
    active: Sequence[Annotation],
    bill: PreferenceBill | None = None,
) -> Preference:
    a, b, judge = request.a, request.b, request.judge
    pairs = [judged for _, judged in choices.judged]
    leads: Counter[str] = Counter()
    for pair in pairs:
        leads[pair.case_id] += _POINTS[pair.favoured]
    asked = [pair for pair in pairs if pair.choices]
    picks = peoples_picks(judge.rubric, choices.judged, active)
    decisive = [pick for pick in picks if Favoured.TIE not in (pick.person, pick.judge)]
    return Preference(
        a=a.run.name,
        b=b.run.name,
        rubric=judge.rubric,
        model=judge.model,
        total=len({row.case.id for row in b.rows}),
        wins=[case for case, lead in leads.items() if lead > 0],
        ties=[case for case, lead in leads.items() if lead == 0],
        losses=[case for case, lead in leads.items() if lead < 0],
        win_rate=_win_rate(leads, Counter(one.case.id for one in choices.unjudged if one.doubtful)),
        pairs=pairs,
        unjudged=[UnjudgedPair(u.case.id, u.repeat, u.why, u.detail, u.doubtful) for u in choices.unjudged],
        flipped=_share((pair.case_id, pair.flipped) for pair in asked),
        longer_won=_share((p.case_id, p.longer_won) for p in asked if p.longer_won is not None),
        picks=picks,
        agreement=_share((pick.case_id, pick.person is pick.judge) for pick in picks),
        agreement_without_ties=_share((pick.case_id, pick.person is pick.judge) for pick in decisive),
        in_app=not any(isinstance(view, FileView) for view in (a, b)),
        bill=bill,
        warnings=list(_warnings(request, bill)),
    )


def _win_rate(leads: Counter[str], doubtful: Counter[str]) -> Estimate:
    """The interval also holds those that it would have if every doubtful pair had gone to either run."""

    def estimate(towards: int) -> Estimate:
        cases = {*leads, *doubtful} if towards else leads
        each = np.sign(sorted(leads[case] + towards * doubtful[case] for case in cases)).astype(float)
        # Newcombe's interval would take a run's wins and losses as independent when it has none of one.
        low, high = padded_bounds(each, 1.0, z_value(_LEVEL) ** 2 / 4, _LEVEL)
        lead = Estimate(float(each.mean()), max(-1.0, low), min(1.0, high), _METHOD)
        return held_open(lead, int(np.count_nonzero(each)), _LEVEL)

    if not leads:
        return Estimate(None, None, None, _METHOD)
    found = estimate(0)
    ends = [end or 0.0 for one in (found, estimate(-1), estimate(1)) for end in (one.low, one.high)]
    value, low, high = ((1 + lead) / 2 for lead in (found.value or 0.0, min(ends), max(ends)))
    return Estimate(value, low, high, found.method)


def _share(flags: Iterable[tuple[str, bool]]) -> ShareOfPairs:
    """Returns the share of true flags. Each flag comes with the id of its case."""
    listed = list(flags)
    tries, hits = Counter(case for case, _ in listed), Counter(case for case, flag in listed if flag)
    estimate = rate([hits[case] for case in tries], list(tries.values()))
    return ShareOfPairs(hits.total(), tries.total(), len(tries), estimate)


def _warnings(request: PreferenceRequest, bill: PreferenceBill | None) -> Iterator[str]:
    a, b = request.a, request.b
    if held := len(b.hidden.intersection(b.statuses)):
        yield f"The holdout, {counted(held, 'case')}, is not judged."
    if spare := len({row.key for row in a.rows} ^ {row.key for row in b.rows}):
        yield f"Left out: {counted(spare, 'repeat')} that only one of the runs has."
    if any(row.case.paths for row in b.rows):
        yield "The judge sees the names of input files such as images, and not what they hold."
    if bill and (bill.to_buy.max_usd is None or bill.cost.usd is None):
        yield how_to_price(request.judge.model)
