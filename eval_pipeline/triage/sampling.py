"""The queue of failures for people to decide, whose first cases are a random sample of them all."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

from eval_pipeline.records.values import digest
from eval_pipeline.stats.ranks import drawing_order
from eval_pipeline.triage.evidence import Evidence
from eval_pipeline.triage.findings import Finding

_FREE_SKIPS, _DRAWS_A_SKIP = 2, 5


@dataclass(frozen=True, slots=True)
class CaseFindings:
    """What the ranking counts once: the findings in all the repeats of one case."""

    id: str
    findings: list[Finding]
    modes: list[str]
    confirmed: list[str]
    group: str
    """The evidence group of the case's first failure that code does not explain."""

    @property
    def undecided(self) -> bool:
        return any(finding.undecided for finding in self.findings)

    @property
    def open(self) -> bool:
        """Whether it waits for a person, who has decided none of its repeats."""
        return self.undecided and self.decided is None

    @property
    def decided(self) -> Finding | None:
        """The failure that represents the case in a sample."""
        decided = [finding for finding in self.findings if finding.reviewed and finding.reviewable]
        return max(decided, key=lambda finding: finding.drawn, default=None)


def by_case(findings: Sequence[Finding], evidence: Evidence) -> list[CaseFindings]:
    own = defaultdict(list)
    for finding in findings:
        own[finding.case_id].append(finding)
    return [
        CaseFindings(
            case_id,
            found,
            list(dict.fromkeys(mode for finding in found for mode in finding.modes)),
            list(dict.fromkeys(mode for finding in found for mode in finding.confirmed)),
            next((evidence.groups.get(finding.key, "") for finding in found if finding.reviewable), ""),
        )
        for case_id, found in own.items()
    ]


@dataclass(frozen=True)
class Queue:
    waiting: list[Finding]
    """One undecided failure of each case that has any. Those of open cases come first, in the order of the
    draw."""
    open: int
    """How many of them are of open cases."""
    drawn: int
    """The size of the random sample so far."""

    def skipped_before(
        self, finding: Finding, skipped: Collection[str], taken: Collection[str] = ()
    ) -> tuple[str, ...] | None:
        """Returns the cases skipped to reach a finding.

        That is None unless it is the next of the random sample.

        Skipping more than a few cases is picking by hand. Passing those that others have `taken` is not.
        """
        before: list[str] = []
        allowed = _FREE_SKIPS + self.drawn // _DRAWS_A_SKIP
        for one in islice(self.waiting, self.open):
            if one.key == finding.key:
                return tuple(before)
            allowed -= one.case_id not in taken
            if allowed < 0 or not (one.case_id in taken or one.case_id in skipped):
                break
            before.append(one.case_id)
        return None


def review_queue(findings: Sequence[Finding], evidence: Evidence) -> Queue:
    cases = by_case(findings, evidence)
    waiting = sorted((case for case in _in_order(cases) if case.undecided), key=lambda case: not case.open)
    return Queue(
        [next(finding for finding in case.findings if finding.undecided) for case in waiting],
        sum(case.open for case in waiting),
        len(random_sample(cases)),
    )


def random_sample(cases: Sequence[CaseFindings]) -> list[CaseFindings]:
    """The decided cases at the start of the order of the draw, up to the last that the queue drew.

    Those that were picked by hand are among them, since the queue would have drawn them. It ends at the first
    case that the queue never offered, such as a new failure in a later run.
    """
    drawn = [finding for case in cases for finding in case.findings if finding.drawn]
    skipped = {case_id for finding in drawn for case_id in finding.skipped}
    start = takewhile(lambda case: case.decided or case.id in skipped, _in_order(cases) if drawn else ())
    decided = [case for case in start if case.decided]
    while decided and not any(finding.drawn for finding in decided[-1].findings):
        decided.pop()
    return decided


def passed_lot(case_id: str) -> str:
    """The case's place in the random order in which passed cases are read."""
    return digest(["passed", case_id])


def _in_order(cases: Sequence[CaseFindings]) -> list[CaseFindings]:
    """The order of the draw, which decisions do not change."""
    cases = [case for case in cases if any(finding.reviewable for finding in case.findings)]
    lots = [int(digest(["queue", case.id])[:12], 16) / 16**12 for case in cases]
    return [cases[index] for index in drawing_order([case.group for case in cases], lots)]
