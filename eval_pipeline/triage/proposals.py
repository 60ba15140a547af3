"""A mode suggested by a machine, for each failure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from eval_pipeline.triage.decisions import Decisions
from eval_pipeline.triage.failures import Failure
from eval_pipeline.triage.modes import Mode

BY_TYPE = "failure type"
BY_CHECK = "a check"
BY_EARLIER_DECISION = "an earlier decision"
BY_SIMILARITY = "text similarity"


@dataclass(frozen=True, slots=True)
class Proposal:
    case_id: str
    repeat: int
    mode: str
    proposer: str
    reason: str


Example = tuple[Failure, list[str]]
"""A failure, and the modes that a person gave it."""

Proposer = Callable[[Sequence[Failure]], Sequence[Proposal | None]]
"""A proposal for each failure, or None where it has nothing to say."""


def open_modes(modes: Mapping[str, Mode]) -> dict[str, Mode]:
    """Those that can be proposed: a mode tied to a check is counted by that check."""
    return {name: mode for name, mode in modes.items() if mode.check is None}


def examples_among(failures: Sequence[Failure], decisions: Decisions) -> list[Example]:
    decided = ((f, decisions.on(f.case_id, f.input_hash, f.output_hash)) for f in failures)
    return [(failure, d.modes) for failure, d in decided if d and d.modes and not d.label_wrong]


def propose(failures: Sequence[Failure], proposers: Sequence[Proposer]) -> list[Proposal]:
    """Each failure gets the proposal of the first proposer that has one. The last must always have one."""
    found: dict[int, Proposal] = {}
    for proposer in proposers:
        if left := [index for index in range(len(failures)) if index not in found]:
            proposals = proposer([failures[index] for index in left])
            found |= {index: proposal for index, proposal in zip(left, proposals, strict=True) if proposal}
    return [found[index] for index in range(len(failures))]


def by_type(failures: Sequence[Failure]) -> list[Proposal]:
    return [Proposal(f.case_id, f.repeat, f.type, BY_TYPE, "the suite has no modes yet") for f in failures]


def by_check(modes: Mapping[str, Mode], advisory: set[str]) -> Proposer:
    """For a failure of nothing but checks that modes are tied to, which needs no review."""
    tied = {mode.check: name for name, mode in reversed(list(modes.items())) if mode.check}

    def one(failure: Failure) -> Proposal | None:
        if not tied:
            return None
        deciding = [check for check in failure.reasons if check not in advisory]
        if not deciding or not all(check in tied for check in deciding):
            return None
        return Proposal(
            failure.case_id, failure.repeat, tied[deciding[0]], BY_CHECK, failure.reasons[deciding[0]]
        )

    return lambda failures: [one(failure) for failure in failures]


def by_earlier_decision(modes: Mapping[str, Mode], decisions: Decisions) -> Proposer:
    """For a case that a person decided when its input or output was another."""

    def one(failure: Failure) -> Proposal | None:
        if failure.case_id not in decisions.by_case:
            return None
        earlier = [mode for mode in decisions.last_modes(failure.case_id) if mode in modes]
        now = decisions.on(failure.case_id, failure.input_hash, failure.output_hash)
        if not earlier or (now and now.modes):
            return None
        reason = "a person chose this for an earlier output of the case"
        return Proposal(failure.case_id, failure.repeat, earlier[0], BY_EARLIER_DECISION, reason)

    return lambda failures: [one(failure) for failure in failures]
