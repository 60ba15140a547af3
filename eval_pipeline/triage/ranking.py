"""Failure modes by count × harm."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from eval_pipeline.stats import ranks
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.rates import wilson
from eval_pipeline.triage.findings import Finding
from eval_pipeline.triage.modes import UNCLASSIFIED, Mode, harm_of
from eval_pipeline.triage.proposals import BY_CHECK, BY_TYPE


@dataclass(frozen=True)
class RankedMode:
    mode: str
    confirmed: int
    """Cases given this mode by a person, or by the check that it is tied to."""
    proposed: int
    count: int
    harm: float
    priority: float
    cases: list[str]
    harm_assumed: bool
    """The mode has no harm, so it weighs the middle of the scale."""
    check: str | None
    about: str
    rate: Estimate
    """Of the answered cases."""
    chance_first: float | None = None


@dataclass(frozen=True)
class Ranking:
    rows: list[RankedMode]
    """Fix the first one first. `unclassified` is last."""
    undecided: int
    """Cases with a failure that no person has decided."""
    proposers: list[str]
    by_type: bool
    """The suite has no modes, so the rows are failure types."""
    agreed: int
    """Decided failures whose proposal the person shared, and those where they did not."""
    disagreed: int
    label_wrong: list[str]
    """Cases left out because a person found their label wrong."""
    settled: bool = False
    new_mode: float | None = None
    """The chance that the next failure shows a mode not seen yet."""
    decided: int = 0
    """Cases to which a person gave a mode, on which `new_mode` rests."""

    @property
    def provisional(self) -> bool:
        return self.undecided > 0

    @property
    def new_mode_rate(self) -> Estimate:
        """`new_mode`, with an interval."""
        return wilson(round((self.new_mode or 0) * self.decided), self.decided)


def rank(findings: Sequence[Finding], modes: Mapping[str, Mode], n_cases: int) -> Ranking:
    """Priority is distinct cases × harm, and a tie goes to the larger count."""
    cases: dict[str, dict[str, bool]] = defaultdict(dict)
    for finding in findings:
        for mode in finding.modes:
            cases[mode][finding.case_id] = (
                cases[mode].get(finding.case_id, False) or mode in finding.confirmed
            )
    rows = [_row(mode, confirmed, modes, n_cases) for mode, confirmed in cases.items()]
    rows.sort(key=lambda row: (row.mode == UNCLASSIFIED, -row.priority, -row.count, row.mode))
    undecided = [finding for finding in findings if finding.undecided]
    judged = [
        f.proposal.mode in f.decided
        for f in findings
        if f.decided and f.proposal and f.proposal.proposer not in (BY_CHECK, BY_TYPE)
    ]
    ranking = Ranking(
        rows=rows,
        undecided=len({finding.case_id for finding in undecided}),
        proposers=sorted({finding.proposal.proposer for finding in undecided if finding.proposal}),
        by_type=not modes,
        agreed=sum(judged),
        disagreed=len(judged) - sum(judged),
        label_wrong=list(dict.fromkeys(finding.case_id for finding in findings if finding.label_wrong)),
    )
    if not modes or not rows:
        return ranking
    names, evidence, _ = _evidence(findings, modes, ranking, n_cases)
    standing = ranks.standing(*evidence)
    chances = dict(zip(names, standing.first, strict=True))
    settled = standing.settled and max(names, key=chances.__getitem__) == rows[0].mode
    rows = [replace(row, chance_first=chances.get(row.mode)) for row in rows]
    # A check finds only its own mode, so what it counted says nothing of those that nobody has named.
    given: dict[str, list[int]] = defaultdict(list)
    for finding in findings:
        if finding.decided and not finding.label_wrong:
            given[finding.case_id] += [names.index(mode) for mode in finding.decided if mode in chances]
    new_mode = ranks.good_turing(list(given.values()))
    return replace(ranking, rows=rows, settled=settled, new_mode=new_mode, decided=len(given))


def review_queue(
    findings: Sequence[Finding], modes: Mapping[str, Mode], ranking: Ranking, n_cases: int
) -> list[Finding]:
    """One undecided failure of each case that has one; first those that can change the top."""
    _, evidence, undecided = _evidence(findings, modes, ranking, n_cases)
    if not modes:
        # With nothing to confirm yet, the first few should show every type of failure.
        turns: dict[str | None, Iterator[int]] = defaultdict(itertools.count)
        return sorted(undecided, key=lambda finding: next(turns[finding.type]))
    return [undecided[index] for index in ranks.review_order(*evidence)]


def _row(name: str, confirmed: dict[str, bool], modes: Mapping[str, Mode], n_cases: int) -> RankedMode:
    (harm, assumed), mode = harm_of(name, modes), modes.get(name, Mode())
    count, sure = len(confirmed), sum(confirmed.values())
    return RankedMode(
        mode=name,
        confirmed=sure,
        proposed=count - sure,
        count=count,
        harm=_tidy(harm),
        priority=_tidy(count * harm),
        cases=list(confirmed),
        harm_assumed=assumed,
        check=mode.check,
        about=mode.about,
        rate=wilson(count, max(n_cases, count)),
    )


def _tidy(number: float) -> float:
    return int(number) if float(number).is_integer() else round(number, 9)


def _evidence(
    findings: Sequence[Finding], modes: Mapping[str, Mode], ranking: Ranking, n_cases: int
) -> tuple[list[str], tuple[Any, ...], list[Finding]]:
    given = (mode for finding in findings for mode in finding.confirmed if mode != UNCLASSIFIED)
    names = list(dict.fromkeys([*modes, *given]))
    index = {name: position for position, name in enumerate(names)}
    confirmed: dict[str, list[int]] = defaultdict(list)
    for finding in findings:
        if finding.decided or finding.counted:
            confirmed[finding.case_id] += [index[mode] for mode in finding.confirmed if mode in index]
    undecided = list(
        {finding.case_id: finding for finding in reversed(findings) if finding.undecided}.values()
    )[::-1]
    proposed = [index.get(finding.proposal.mode) if finding.proposal else None for finding in undecided]
    harms = [harm_of(name, modes)[0] for name in names]
    decided = [case for case in confirmed.values() if case]
    return names, (n_cases, harms, decided, proposed, ranking.agreed, ranking.disagreed), undecided
