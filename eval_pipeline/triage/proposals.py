"""A mode suggested by a machine, for each failure."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from eval_pipeline.triage.coded_modes import CodedModes
from eval_pipeline.triage.decisions import Decisions
from eval_pipeline.triage.failures import Failure, Key
from eval_pipeline.triage.modes import Mode

BY_TYPE = "failure type"
BY_CHECK = "a check"
BY_EARLIER_DECISION = "an earlier decision"
BY_SIMILARITY = "text similarity"
BY_GROUP = "the evidence"
BY_AGENT = "an agent"
"""The author of an `annotate --propose` that names none. Git's user name would be a person's."""
WITHOUT_MODEL = (BY_SIMILARITY, BY_GROUP)
"""The proposers that stand in where the triage model has not answered."""


@dataclass(frozen=True, slots=True)
class Proposal:
    case_id: str
    repeat: int
    mode: str
    proposer: str
    reason: str
    step: int | None = None
    """The first step of the trace that went wrong, from 1. A model's counts if its quotation bears it out."""
    quotation: str | None = None
    """Words that a model quoted and that the failure does hold."""
    misquoted: bool = False
    """Whether the proposer quoted words that are not there."""
    shortened: bool = False
    """The model did not see all of the failure."""
    group_mode: str | None = None
    """The mode that has the failure's group of evidence. It counts where `mode` does not."""
    more_modes: tuple[str, ...] = ()
    """The further modes of an agent that chose several."""

    @property
    def key(self) -> Key:
        return self.case_id, self.repeat

    @property
    def modes(self) -> list[str]:
        return [self.mode, *self.more_modes]


@dataclass(frozen=True, slots=True)
class Example:
    """A failure of any of the suite's runs, and what a person made of it."""

    failure: Failure
    modes: list[str]
    note: str
    step: str
    """The text of the step that they pointed at."""


Proposer = Callable[[Sequence[Failure]], Sequence[Proposal | None]]
"""A proposal for each failure, or None where it has nothing to say."""


def by_judge(check: str) -> str:
    return f"the judge {check}"


def agent_name(author: str) -> str:
    """Returns the proposer's name for an agent, which no person or other proposer can be taken for."""
    return author if author == BY_AGENT else f"the agent {author}"


def open_modes(modes: Mapping[str, Mode], judged: Collection[str] = ()) -> dict[str, Mode]:
    """The modes that can be proposed.

    Those `judged` by an accepted judge stay as they were before it, since it misses some. Otherwise their
    failures would be proposed a wrong mode, and every proposal would be bought again.
    """
    untied = {n: m.model_copy(update={"check": None}) if n in judged else m for n, m in modes.items()}
    return {name: mode for name, mode in untied.items() if not mode.is_coded}


def propose(failures: Sequence[Failure], proposers: Sequence[Proposer]) -> list[Proposal]:
    """Asks the proposers in turn.

    Each failure gets the proposal of the first proposer that has one. The last must always have one.
    """
    found: dict[int, Proposal] = {}
    for proposer in proposers:
        if left := [index for index in range(len(failures)) if index not in found]:
            proposals = proposer([failures[index] for index in left])
            found |= {index: proposal for index, proposal in zip(left, proposals, strict=True) if proposal}
    return [found[index] for index in range(len(failures))]


def by_type(failures: Sequence[Failure], symptoms: Mapping[Key, str]) -> list[Proposal]:
    reason = "the suite has no modes yet"
    return [
        Proposal(*failure.key, symptoms.get(failure.key, failure.type), BY_TYPE, reason)
        for failure in failures
    ]


def by_code(modes: Mapping[str, Mode], coded: CodedModes) -> Proposer:
    """Proposes for a failure that the modes' checks and conditions explain in full."""

    def one(failure: Failure) -> Proposal | None:
        if (name := coded.explaining.get(failure.key)) is None:
            return None
        check = modes[name].check or ""
        proposer = by_judge(check) if name in coded.judged.get(failure.key, ()) else BY_CHECK
        return Proposal(*failure.key, name, proposer, failure.reasons.get(check) or modes[name].when or "")

    return lambda failures: [one(failure) for failure in failures]


def by_accepted_judge(modes: Mapping[str, Mode], judged: Collection[str], coded: CodedModes) -> Proposer:
    """Proposes the first of the `judged` modes that its judge found."""

    def one(failure: Failure) -> Proposal | None:
        if (name := next((m for m in coded.judged.get(failure.key, ()) if m in judged), None)) is None:
            return None
        check = modes[name].check or ""
        return Proposal(*failure.key, name, by_judge(check), failure.reasons.get(check, ""))

    return lambda failures: [one(failure) for failure in failures]


def by_earlier_decision(modes: Mapping[str, Mode], decisions: Decisions) -> Proposer:
    """Proposes what a person decided when the case's input or output was another."""

    def one(failure: Failure) -> Proposal | None:
        earlier = [mode for mode in decisions.last_modes(failure) if mode in modes]
        now = decisions.on(failure.output_key)
        if not earlier or (now and now.modes):
            return None
        reason = "a person chose this for another output of the case"
        return Proposal(*failure.key, earlier[0], BY_EARLIER_DECISION, reason)

    return lambda failures: [one(failure) for failure in failures]


def by_agent(modes: Mapping[str, Mode], decisions: Decisions) -> Proposer:
    """Proposes what an agent chose with `annotate --propose`."""

    def one(failure: Failure) -> Proposal | None:
        said, decided = decisions.proposed_for(failure.output_key), decisions.on(failure.output_key)
        # An agent that repeats a decision which it has seen must gain no track record by that.
        if said is None or (said.saw and decided and decided.modes):
            return None
        if not (chosen := [mode for mode in said.modes or () if mode in modes]):
            return None
        by, reason = agent_name(said.author), said.note or "it gave no reason"
        return Proposal(*failure.key, chosen[0], by, reason, said.step, more_modes=tuple(chosen[1:]))

    return lambda failures: [one(failure) for failure in failures]
