"""Counts the findings of each failure mode, and orders the modes by count × harm."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from eval_pipeline.stats import ranks
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.rates import wilson
from eval_pipeline.triage.decisions import Decisions
from eval_pipeline.triage.evidence import Evidence
from eval_pipeline.triage.failures import FLAGGED
from eval_pipeline.triage.findings import Finding
from eval_pipeline.triage.judged_counts import CORRECTED, JudgedCount
from eval_pipeline.triage.modes import UNCLASSIFIED, Mode, harm_of
from eval_pipeline.triage.sampling import CaseFindings, by_case, random_sample
from eval_pipeline.triage.track_records import TrackRecord, counts

FROM_SAMPLE = "random sample"

_MOST_SIMULATED = 24


@dataclass(frozen=True)
class RankedMode:
    """One row of the ranking. Each field is a key of the JSON report, and a column of the `ranking` table."""

    mode: str
    confirmed: int
    """Cases given this mode by a person, or by code."""
    proposed: int
    count: int
    harm: float
    priority: float
    """The estimate's value × harm."""
    cases: list[str]
    harm_assumed: bool
    """The mode has no harm, so it weighs the middle of the scale."""
    check: str | None
    about: str
    rate: Estimate
    """The mode's share of the answered cases."""
    estimate: Estimate
    """The mode's cases among all the failing ones. Without a random sample the value is `count`, and the
    ends are the fewest and the most that it can be. With a measured judge it is corrected, and among all
    cases."""
    when: str | None = None
    chance_first: float | None = None
    could_win: float | None = None
    """The cases that mending this lead could win. None for a mode, and for a row that is no lead."""

    def __post_init__(self) -> None:
        # So that 3.0 reads as 3, also after it has been through a column of floats.
        object.__setattr__(self, "harm", _tidy(self.harm))
        object.__setattr__(self, "priority", _tidy(self.priority))

    @property
    def estimated(self) -> bool:
        return self.estimate.method in (FROM_SAMPLE, CORRECTED)


@dataclass(frozen=True)
class Ranking:
    rows: list[RankedMode]
    """Fix the first one first. `unclassified` is last."""
    undecided: int
    """Cases with a failure that no person has decided."""
    proposers: list[str]
    """The proposers whose proposals count in it."""
    by_type: bool
    """The suite has no modes, so the rows say what went wrong, and not why."""
    agreed: int
    """Decisions in which a person chose the proposal that they were shown, and those in which they did
    not."""
    disagreed: int
    label_wrong: list[str]
    """Cases left out because a person found their label wrong."""
    failing: int
    """Cases with a failure, and no wrong label."""
    unexplained: int
    """Cases with a failure that has no mode that counts."""
    unexplained_groups: dict[str, list[str]]
    """The cases of `unclassified`, by their group of evidence. The largest is first."""
    ungraded: int
    """Cases with an answer that a deciding check, or a mode's check, could not grade."""
    ungraded_cases: list[str]
    errored: int
    drawn: int
    """Cases that were decided in the queue's random order."""
    track_records: list[TrackRecord] = field(default_factory=list)
    settled: bool = False
    new_mode: float | None = None
    """The chance that the next failure shows a mode not seen yet."""
    decided: int = 0
    """Cases to which a person gave a mode, on which `new_mode` rests."""
    corrections: dict[str, str] = field(default_factory=dict)
    """For each mode with an accepted judge, what the correction of its count rests on, or why it has none."""

    @property
    def provisional(self) -> bool:
        return self.undecided > 0 or self.ungraded > 0

    @property
    def estimated(self) -> bool:
        """The counts rest on a random sample."""
        return any(row.estimate.method == FROM_SAMPLE for row in self.rows)

    @property
    def tells_wins(self) -> bool:
        """Whether what the rows could win says more than their counts do."""
        leads = any(row.could_win for row in self.rows)
        return leads and any(row.could_win != row.count for row in self.rows if row.mode != UNCLASSIFIED)

    @property
    def new_mode_rate(self) -> Estimate:
        """`new_mode`, with an interval."""
        return wilson(round((self.new_mode or 0) * self.decided), self.decided)


def rank(
    findings: Sequence[Finding],
    modes: Mapping[str, Mode],
    evidence: Evidence,
    decisions: Decisions,
    records: Sequence[TrackRecord],
    answered: int,
    ungraded: list[str],
    errored: int,
    judged: Mapping[str, JudgedCount] | None = None,
) -> Ranking:
    """Priority is cases × harm, and a tie goes to the larger count. `answered` and `errored` count cases."""
    cases = by_case(findings, evidence)
    sample = {case.id for case in random_sample(cases)}
    having: dict[str, list[CaseFindings]] = defaultdict(list)
    for case in cases:
        for mode in case.modes:
            having[mode].append(case)
    waiting = sum(case.undecided for case in cases) if modes else 0
    judged = judged or {}
    corrected = {name: count.estimate for name, count in judged.items() if count.estimate}
    # An accepted judge errs, so its mode may be in cases where it found none.
    coded = {name for name, mode in modes.items() if mode.is_coded and name not in judged}
    rows = {
        name: _row(name, members, modes, name in coded, answered, waiting) for name, members in having.items()
    }
    if not modes:
        rows = {name: _as_lead(row, evidence) for name, row in rows.items()}
    rows |= {
        name: _estimated(rows[name], corrected[name], answered, answered) for name in rows.keys() & corrected
    }
    shown = [
        said.shown.proposed in said.modes
        for said in decisions.by_output.values()
        if said.modes and said.shown and said.shown.proposed
    ]
    agreed, disagreed = sum(shown), len(shown) - sum(shown)

    names = [row.mode for row in _ordered(rows) if row.mode != UNCLASSIFIED]
    names = (
        list(dict.fromkeys([*names, *modes]))
        if modes
        else [n for n in names if rows[n].could_win][:_MOST_SIMULATED]
    )
    sure_first = None
    # A lone lead has no rival to be measured against, and nothing is known of failures that nobody has read.
    unread = not any(case.decided for case in cases) and 2 * len(having.get(UNCLASSIFIED, ())) > len(cases)
    if names and rows and (not unread if modes else len(names) > 1 or len(rows) == 1):
        harms = [harm_of(n, modes)[0] if modes else (rows[n].could_win or 0) / rows[n].count for n in names]
        chances = _simulate_order(
            cases, sample, dict(zip(names, harms, strict=True)), modes, coded, corrected, agreed, disagreed
        )
        sure_first = names[chances.first.index(max(chances.first))] if chances.settled else None
        for index, name in (pair for pair in enumerate(names) if pair[1] in rows):
            rows[name] = replace(rows[name], chance_first=chances.first[index])
            value, low, high = chances.counts[index] if chances.counts else (0, 0, 0)
            # Code has looked for its mode in every case, unless people find it where code did not.
            if (
                low < high
                and name not in corrected
                and (rows[name].estimate.method != "count" or value > low)
            ):
                rows[name] = _estimated(
                    rows[name], Estimate(value, low, high, FROM_SAMPLE), len(cases), answered
                )

    groups: dict[str, dict[str, None]] = defaultdict(dict)
    for finding in (finding for finding in findings if finding.modes == [UNCLASSIFIED]):
        known = evidence.by_failure.get(finding.key)
        groups[(known.lead or known.group) if known else finding.type or ""][finding.case_id] = None
    failing = {f.case_id for f in findings if f.type is not None and not f.label_wrong}
    unclassified = rows[UNCLASSIFIED].count if UNCLASSIFIED in rows else 0
    proposers = {finding.proposer for finding in findings}
    decided = [{mode for f in case.findings for mode in f.decided} for case in cases]
    ordered = _ordered(rows)
    settled = bool(modes and ordered) and ordered[0].mode == sure_first and not (ungraded or errored)
    return Ranking(
        rows=ordered,
        undecided=sum(case.undecided for case in cases),
        proposers=sorted(proposer for proposer in proposers if proposer and counts(proposer, records)),
        by_type=not modes,
        agreed=agreed,
        disagreed=disagreed,
        label_wrong=list(dict.fromkeys(finding.case_id for finding in findings if finding.label_wrong)),
        failing=len(failing),
        unexplained=unclassified if modes else len(failing),
        unexplained_groups={
            name: list(ids) for name, ids in sorted(groups.items(), key=lambda g: (-len(g[1]), g[0]))
        },
        ungraded=len(ungraded),
        ungraded_cases=ungraded,
        errored=errored,
        drawn=len(sample),
        track_records=list(records),
        settled=settled,
        new_mode=ranks.good_turing(decided),
        decided=sum(map(bool, decided)),
        corrections={name: count.note for name, count in judged.items()},
    )


def _as_lead(row: RankedMode, evidence: Evidence) -> RankedMode:
    """Cases whose labels a person found wrong have left the row, and win nothing."""
    if lead := next((lead for lead in evidence.leads if lead.name == row.mode), None):
        could_win = round(lead.could_win * row.count / len(lead.cases), 1)
        return replace(row, could_win=could_win, when=lead.when, about=lead.detail)
    return replace(row, could_win=row.count) if row.mode == FLAGGED else row


def _ordered(rows: Mapping[str, RankedMode]) -> list[RankedMode]:
    return sorted(
        rows.values(),
        key=lambda row: (
            row.mode == UNCLASSIFIED,
            -(row.could_win or 0),
            -row.priority,
            -row.count,
            row.mode,
        ),
    )


def _simulate_order(
    cases: Sequence[CaseFindings],
    sample: Collection[str],
    harms: Mapping[str, float],
    modes: Mapping[str, Mode],
    coded: Collection[str],
    corrected: Mapping[str, Estimate],
    agreed: int,
    disagreed: int,
) -> ranks.RankChances:
    """Undecided cases are grouped by their proposals, and without any by their evidence."""
    index = {name: position for position, name in enumerate(harms)}

    def numbered(given: Sequence[str]) -> ranks.Modes:
        return tuple(sorted({index[mode] for mode in given if mode in index}))

    known = []
    waiting: dict[tuple[ranks.Modes, str], int] = defaultdict(int)
    drawn: dict[tuple[ranks.Modes, str], list[ranks.Modes]] = defaultdict(list)
    picked: dict[tuple[ranks.Modes, str], list[ranks.Modes]] = defaultdict(list)
    for case in cases:
        is_open = case.open and bool(modes)
        known.append(numbered(case.confirmed if is_open else case.modes))
        if is_open:
            proposed = numbered([mode for mode in case.modes if mode not in case.confirmed])
            waiting[proposed, "" if proposed else case.group] += 1
        elif modes and (finding := case.decided):
            proposed = numbered([mode for mode in finding.proposed if mode not in finding.counted])
            given = numbered([mode for mode in finding.confirmed if mode not in finding.counted])
            (drawn if case.id in sample else picked)[proposed, "" if proposed else case.group].append(given)
    # Groups from which nothing has been drawn cannot be told apart.
    groups = [
        ranks.Group(waiting.pop(key, 0), own, key[0], picked.pop(key, ())) for key, own in drawn.items()
    ]
    for proposed in {proposed for proposed, _ in waiting}:
        undecided = sum(n for key, n in waiting.items() if key[0] == proposed)
        by_hand = [given for key, own in picked.items() if key[0] == proposed for given in own]
        groups.append(ranks.Group(undecided, (), proposed, by_hand))
    by_code, estimated = [index[name] for name in coded], {index[n]: count for n, count in corrected.items()}
    return ranks.rank_chances(
        list(harms.values()),
        [given for given in known if given],
        groups,
        agreed,
        disagreed,
        by_code,
        estimated,
    )


def _row(
    name: str,
    cases: Sequence[CaseFindings],
    modes: Mapping[str, Mode],
    coded: bool,
    answered: int,
    waiting: int,
) -> RankedMode:
    (harm, assumed), mode = harm_of(name, modes), modes.get(name, Mode())
    count, sure = len(cases), sum(name in case.confirmed for case in cases)
    exact = not modes or name == UNCLASSIFIED or (coded and sure == count)
    most = count + waiting - sum(case.undecided for case in cases)
    return RankedMode(
        mode=name,
        confirmed=sure,
        proposed=count - sure,
        count=count,
        harm=harm,
        priority=count * harm,
        cases=[case.id for case in cases],
        harm_assumed=assumed,
        check=mode.check,
        about=mode.about,
        rate=wilson(count, max(answered, count)),
        estimate=Estimate(count, count, count, "count") if exact else Estimate(count, sure, most, "bounds"),
        when=mode.when,
    )


def _estimated(row: RankedMode, count: Estimate, most: int, answered: int) -> RankedMode:
    numbers = round(count.value or 0, 1), count.low or 0, count.high or 0
    value, low, high = (_tidy(min(number, most)) for number in numbers)
    rates = [wilson(number, max(answered, most)) for number in (value, low, high)]
    return replace(
        row,
        priority=value * row.harm,
        estimate=Estimate(value, low, high, count.method),
        rate=Estimate(rates[0].value, rates[1].low, rates[2].high, count.method),
    )


def _tidy(number: float) -> float:
    return int(number) if float(number).is_integer() else round(number, 9)
