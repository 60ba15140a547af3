"""Each failure's modes, once people's decisions, code and the proposers have had their say."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from eval_pipeline.grading.rows import Row
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.triage.coded_modes import CodedModes
from eval_pipeline.triage.decisions import Decision, Decisions
from eval_pipeline.triage.failures import FLAGGED, Failure, Key
from eval_pipeline.triage.modes import UNCLASSIFIED, Mode
from eval_pipeline.triage.proposals import BY_CHECK, BY_GROUP, Proposal, by_judge
from eval_pipeline.triage.track_records import TrackRecord, counts, judge_record


@dataclass(frozen=True, slots=True)
class Finding:
    """One result that counts towards the ranking."""

    case_id: str
    repeat: int
    type: str | None
    """None for a result that is no failure, but failed an advisory check that a mode is tied to."""
    decided: list[str]
    """The modes that a person gave it."""
    counted: list[str]
    """The modes that code found in it."""
    proposal: Proposal | None
    """What is suggested, whether or not it counts. Once a person has decided, what they were shown."""
    proposed: list[str]
    """The proposals that count until a person decides."""
    label_wrong: bool
    notes: list[str]
    step: int | None
    """The first step of its trace that went wrong, as a person found."""
    reviewed: bool
    """A person has decided it."""
    drawn: bool
    """Whether it was decided when it was the next in a queue's random order."""
    skipped: tuple[str, ...] = ()
    """The cases that were passed over on the way to it."""

    @property
    def key(self) -> Key:
        return self.case_id, self.repeat

    @property
    def reviewable(self) -> bool:
        """Code does not explain all that is wrong with it."""
        return self.proposal is not None and self.proposal.proposer != BY_CHECK

    @property
    def undecided(self) -> bool:
        return self.reviewable and not self.reviewed

    @property
    def proposer(self) -> str | None:
        """The proposer, if the failure is undecided and its proposal counts."""
        if not (self.proposal and self.undecided and self.proposed):
            return None
        stands_in = self.proposal.mode != self.proposed[0] == self.proposal.group_mode
        return BY_GROUP if stands_in else self.proposal.proposer

    @property
    def confirmed(self) -> list[str]:
        if self.label_wrong or not (self.decided or self.counted):
            return []
        return list(dict.fromkeys(self.decided + self.counted))

    @property
    def modes(self) -> list[str]:
        """The modes that count. A failure with none is `unclassified`."""
        modes = self.confirmed
        if not self.reviewed:
            modes += [mode for mode in self.proposed if mode not in modes]
        return modes or ([] if self.label_wrong or self.type is None else [UNCLASSIFIED])


def flagged_failures(rows: Sequence[Row], graded: Sequence[Graded], decisions: Decisions) -> list[Failure]:
    """The results that failed no check, but that a person found wrong."""
    return [
        Failure.of(row, grades, FLAGGED)
        for row, grades in zip(rows, graded, strict=True)
        if row.case.id in decisions.by_case
        and grades.outcome is not Outcome.FAILED
        and (decision := decision_on(row, decisions, failed=False))
        and decision.flags
    ]


def decision_on(row: Row, decisions: Decisions, failed: bool = True) -> Decision | None:
    if row.case.id not in decisions.by_case or not row.answered:
        return None
    decision = decisions.on(row.output_key)
    return decision if failed or decision is None else decision.on_a_pass()


def judge_records(
    rows: Sequence[Row], coded: CodedModes, modes: Mapping[str, Mode], decisions: Decisions
) -> list[TrackRecord]:
    """How often people upheld each judge that a mode is tied to, in decisions and in its audit."""
    upheld: dict[str, Counter[bool]] = {}
    for row in (row for row in rows if row.key in coded.judged and row.answered):
        said = decision_on(row, decisions) or Decision()
        for mode in coded.judged[row.key]:
            check = modes[mode].check or ""
            if said.modes or said.flagged is False:
                upheld.setdefault(check, Counter())[mode in said.modes] += 1
            elif (
                decisions.audited
                and (passed := decisions.audited.get((check, *row.output_key[:3]))) is not None
            ):
                upheld.setdefault(check, Counter())[not passed] += 1
    return [judge_record(by_judge(check), n[True], n[False]) for check, n in upheld.items()]


def confirm(
    rows: Sequence[Row],
    failures: Sequence[Failure],
    proposals: Sequence[Proposal],
    coded: CodedModes,
    decisions: Decisions,
    modes: Mapping[str, Mode],
    records: Sequence[TrackRecord],
) -> list[Finding]:
    types = {failure.key: failure.type for failure in failures}
    suggested = {(proposal.case_id, proposal.repeat): proposal for proposal in proposals}
    findings, nothing = [], Decision()
    for row in rows:
        key = row.key
        judged = [m for m in coded.judged.get(key, ()) if counts(by_judge(modes[m].check or ""), records)]
        if key not in types and key not in coded.counted and not judged:
            continue
        said, proposal = decision_on(row, decisions, key in types) or nothing, suggested.get(key)
        if proposal is None and judged:
            proposal = Proposal(
                *key, judged[0], by_judge(modes[judged[0]].check or ""), "the judge failed it"
            )
        grouped = (
            [proposal.group_mode] if proposal and proposal.group_mode and counts(BY_GROUP, records) else []
        )
        reviewed = bool(said.modes) or said.label_wrong or (key not in types and said.flagged is False)
        if reviewed and said.shown and (mode := said.shown.proposed) and proposal and proposal.mode != mode:
            proposal = Proposal(
                *key, mode, said.shown.proposer, "it was proposed at the time of the decision"
            )
        backed = proposal and proposal.proposer != BY_CHECK and counts(proposal.proposer, records)
        proposed = proposal.modes if proposal and backed and proposal.mode != UNCLASSIFIED else grouped
        findings.append(
            Finding(
                *key,
                type=types.get(key),
                decided=said.modes[:],
                counted=coded.counted.get(key, []),
                proposal=proposal,
                proposed=list(dict.fromkeys(proposed + judged)),
                label_wrong=said.label_wrong,
                notes=[annotation.note for annotation in said.notes if annotation.note],
                step=said.step,
                reviewed=reviewed,
                drawn=reviewed and said.shown is not None and said.shown.drawn,
                skipped=said.shown.skipped if said.shown else (),
            )
        )
    return findings


@dataclass(frozen=True, slots=True)
class Dispute:
    """A result on which a person and the check or the `when` of a mode differ."""

    case_id: str
    repeat: int
    mode: str
    check_found: bool
    """The check found the mode and the person did not; or else the other way round."""


def disputes(
    findings: Sequence[Finding],
    modes: Mapping[str, Mode],
    coded: CodedModes,
    found_right: Callable[[Finding], bool],
) -> list[Dispute]:
    """Giving another mode disputes a check only where nothing else failed: a case can have several causes."""
    found = []
    for finding in findings:
        told = finding.counted + coded.judged.get(finding.key, [])
        missed = [m for m in finding.decided if m in modes and modes[m].is_coded and m not in told]
        found += [Dispute(*finding.key, mode, False) for mode in missed]
        if told:
            only = coded.explaining.get(finding.key)
            overruled = [only] if only and finding.decided and only not in finding.decided else []
            found += [
                Dispute(*finding.key, mode, True) for mode in (told if found_right(finding) else overruled)
            ]
    return found
