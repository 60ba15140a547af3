"""How a preference reads, the same in every renderer. All of it is plain text."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from eval_pipeline.grading.metrics.changes import Verdict
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report.forecast import at_most
from eval_pipeline.report.phrases import cost_line, dollars, number, some
from eval_pipeline.report.preference import Favoured, Preference, PreferenceBill, ShareOfPairs, UnjudgedPair
from eval_pipeline.stats.estimate import Estimate


@dataclass(frozen=True)
class PreferenceText:
    title: str
    headline: str
    findings: list[str]
    caveats: list[str]
    verdict: Verdict | None = None
    """What the headline says, for its colour."""


def preference_text(p: Preference, most_cases: int = 8) -> PreferenceText:
    title = f'Preference of {p.model} for "{excerpt(p.rubric, 200)}"'
    if p.bill and p.bill.dry_run and p.bill.to_buy.calls:
        return PreferenceText(title, _forecast(p.bill), [_cap(p.bill)], p.warnings)
    findings = [*(_counts(p, most_cases) if p.judged else ()), *_people(p, most_cases)]
    findings += [_spending(p.bill)] if p.bill else []
    return PreferenceText(title, _headline(p), findings, [*_gaps(p, most_cases), *p.warnings], p.verdict)


def _headline(p: Preference) -> str:
    if p.verdict is None:
        return "No case was judged"
    counts = f"wins {len(p.wins):,}, ties {len(p.ties):,} and loses {len(p.losses):,}"
    lead = {
        Verdict.BETTER: f"The judge prefers {p.b}: it",
        Verdict.WORSE: f"The judge prefers {p.a}: {p.b}",
        Verdict.UNCLEAR: f"No clear preference: {p.b}",
    }[p.verdict]
    unjudged = f", with {p.total - p.judged:,} more unjudged" * (p.total > p.judged)
    return f"{lead} {counts} of {counted(p.judged, 'case')}{unjudged}"


def _counts(p: Preference, most: int) -> Iterator[str]:
    unclear = " That includes 50%, so it does not tell the two runs apart." * (p.verdict is Verdict.UNCLEAR)
    yield f"Win rate of {p.b}, with a tie as half: {_rate(p.win_rate, '95% interval ')}.{unclear}"
    if len(p.pairs) > p.judged:
        yield f"Repeats make {len(p.pairs):,} pairs. A case goes to the run that won more of its pairs."
    ties = {
        "identical, with no call": p.identical,
        "flipped": p.flipped.hits,
        "called a tie in both orders": sum(set(pair.choices) == {Favoured.TIE} for pair in p.pairs),
    }
    if any(ties.values()):
        yield f"Tied pairs: {'; '.join(f'{n:,} {how}' for how, n in ties.items() if n)}."
    if p.flipped.n:
        yield f"The choice flipped with the order in {_share(p.flipped, 'differing pair')}."
    if p.longer_won.n:
        yield f"The longer answer won {_share(p.longer_won, 'decided pair', ' of unequal length')}."
    for run, ids in ((p.a, p.losses), (p.b, p.wins)):
        if ids:
            yield f"Won by {run}: {some(ids, most)}."


def _people(p: Preference, most: int) -> Iterator[str]:
    if not p.picks:
        how = " To pick blind, open Compare in `eval-pipeline review`." * bool(p.in_app and p.bill)
        yield from [f"Nobody has audited this judge.{how}"] * bool(p.flipped.n)
        return
    yield f"People agree with the judge in {_share(p.agreement, 'blind pick')}."
    if 0 < p.agreement_without_ties.n < p.agreement.n:
        yield f"Where neither said tie, they agree in {_share(p.agreement_without_ties, 'pick')}."
    n = Counter(pick.person for pick in p.picks)
    picked = (
        f"People's picks: {n[Favoured.B]:,} for {p.b}, {n[Favoured.A]:,} for {p.a}, {n[Favoured.TIE]:,} tied."
    )
    differing = list(dict.fromkeys(pick.case_id for pick in p.picks if pick.person is not pick.judge))
    yield picked + f" They differ from the judge on: {some(differing, most)}." * bool(differing)


def _gaps(p: Preference, most: int) -> Iterator[str]:
    by_reason: dict[str, list[UnjudgedPair]] = {}
    for pair in p.unjudged:
        by_reason.setdefault(pair.why, []).append(pair)
    for why, pairs in by_reason.items():
        cases = some(list(dict.fromkeys(pair.case for pair in pairs)), most)
        detail = next((f' Such as: "{excerpt(pair.detail, 160)}"' for pair in pairs if pair.detail), "")
        yield f"Unjudged, {counted(len(pairs), 'pair')} ({why}): {cases}.{detail}"
    if p.judged and (n := sum(pair.widens_interval for pair in p.unjudged)):
        yield f"The interval is wider for {counted(n, 'unjudged pair')}, which could have gone either way."
    if p.bill and p.bill.is_incomplete:
        yield from [p.bill.stopped.message] if p.bill.stopped else []
        left = f"{counted(p.bill.to_buy.calls, 'call')}, {at_most(p.bill.to_buy.max_usd)}"
        yield f"Still to make: {left}. Comparing again makes only those."


def _forecast(bill: PreferenceBill) -> str:
    return f"Dry run: it would make {counted(bill.to_buy.calls, 'call')}, {at_most(bill.to_buy.max_usd)}"


def _cap(bill: PreferenceBill) -> str:
    spent = bill.cost.total.usd + bill.cost.total.unconfirmed_usd
    may_stop = spent + (bill.to_buy.max_usd or 0) > bill.cost.cap
    return (
        f"The cap is ${bill.cost.cap:g}{f', of which {dollars(spent)} is spent' * bool(spent)}."
        + " It may stop at the cap, though real cost is usually far below the bound." * may_stop
    )


def _spending(bill: PreferenceBill) -> str:
    now = f"{counted(bill.new_calls, 'call')} answered now."
    total = bill.cost.total
    if not (total.calls or total.unconfirmed_usd):
        return now
    return (
        f"{now} In all, for this judge on these runs: {counted(total.calls, 'call')}, {cost_line(bill.cost)}."
    )


def _share(share: ShareOfPairs, noun: str, which: str = "") -> str:
    by_case = f", averaged over {counted(share.cases, 'case')}" * (share.cases < share.n)
    return f"{share.hits:,} of {counted(share.n, noun)}{which}: {_rate(share.estimate)}{by_case}"


def _rate(estimate: Estimate, name: str = "") -> str:
    value, low, high = (number(n, "rate") for n in (estimate.value, estimate.low, estimate.high))
    return f"{value} ({name}{low} to {high})"
