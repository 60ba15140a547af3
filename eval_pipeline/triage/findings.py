"""Each failure's modes, once people's decisions and the checks have had their say."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from eval_pipeline.grading.rows import Row
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.triage.decisions import Decision, Decisions
from eval_pipeline.triage.failures import FLAGGED, Failure
from eval_pipeline.triage.modes import Mode
from eval_pipeline.triage.proposals import BY_CHECK, Proposal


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
    """The modes whose checks it failed."""
    proposal: Proposal | None
    label_wrong: bool
    notes: list[str]

    @property
    def undecided(self) -> bool:
        """It waits for a person, and meanwhile counts as its proposal."""
        settled = self.decided or self.label_wrong or self.proposal is None
        return not settled and self.proposal is not None and self.proposal.proposer != BY_CHECK

    @property
    def confirmed(self) -> list[str]:
        if self.label_wrong or not (self.decided or self.counted):
            return []
        return list(dict.fromkeys(self.decided + self.counted))

    @property
    def modes(self) -> list[str]:
        modes = self.confirmed
        if self.proposal and self.undecided and self.proposal.mode not in modes:
            modes.append(self.proposal.mode)
        return modes


def flagged_failures(rows: Sequence[Row], graded: Sequence[Graded], decisions: Decisions) -> list[Failure]:
    """The results that failed no check, but that a person found wrong."""
    return [
        Failure.of(row, grades, FLAGGED)
        for row, grades in zip(rows, graded, strict=True)
        if row.case.id in decisions.by_case
        and grades.outcome is not Outcome.FAILED
        and (decision := decision_on(row, decisions))
        and decision.flags
    ]


def decision_on(row: Row, decisions: Decisions) -> Decision | None:
    if row.case.id not in decisions.by_case or not row.answered:
        return None
    return decisions.on(row.case.id, row.case.input_hash, row.answered.output_hash)


def confirm(
    rows: Sequence[Row],
    graded: Sequence[Graded],
    failures: Sequence[Failure],
    proposals: Sequence[Proposal],
    decisions: Decisions,
    modes: Mapping[str, Mode],
) -> list[Finding]:
    types = {(failure.case_id, failure.repeat): failure.type for failure in failures}
    proposed = {(proposal.case_id, proposal.repeat): proposal for proposal in proposals}
    tied = {name: mode.check for name, mode in modes.items() if mode.check}
    findings, nothing = [], Decision()
    for index, grades in enumerate(graded):
        key, counted = (grades.case_id, grades.repeat), []
        for name, check in tied.items():
            if (grade := grades.grades.get(check)) and grade.outcome is Outcome.FAILED:
                counted.append(name)
        if key in types or counted:
            said = decision_on(rows[index], decisions) or nothing
            notes = [annotation.note for annotation in said.notes if annotation.note]
            findings.append(
                Finding(
                    *key, types.get(key), said.modes[:], counted, proposed.get(key), said.label_wrong, notes
                )
            )
    return findings


@dataclass(frozen=True, slots=True)
class Dispute:
    """A result on which a person and the check that a mode is tied to differ."""

    case_id: str
    repeat: int
    mode: str
    check_found: bool
    """The check found the mode and the person did not; or else the other way round."""


def disputes(
    findings: Sequence[Finding], modes: Mapping[str, Mode], found_right: Callable[[Finding], bool]
) -> list[Dispute]:
    """Giving another mode disputes a check only where nothing else failed: a case can have several causes."""
    found = []
    for finding in findings:
        missed = [m for m in finding.decided if m in modes and modes[m].check and m not in finding.counted]
        found += [Dispute(finding.case_id, finding.repeat, mode, False) for mode in missed]
        if finding.counted:
            only = (
                finding.proposal.mode if finding.proposal and finding.proposal.proposer == BY_CHECK else None
            )
            overruled = [only] if only and finding.decided and only not in finding.decided else []
            denied = finding.counted if found_right(finding) else overruled
            found += [Dispute(finding.case_id, finding.repeat, mode, True) for mode in denied]
    return found
