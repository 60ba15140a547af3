"""How often each proposer was right, and whether its proposals count in the ranking."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import comb

from eval_pipeline.records.annotation import OutputKey
from eval_pipeline.triage.decisions import Decisions
from eval_pipeline.triage.failures import Failure
from eval_pipeline.triage.proposals import (
    BY_CHECK,
    BY_EARLIER_DECISION,
    BY_SIMILARITY,
    BY_TYPE,
    Proposal,
    by_judge,
)

FEWEST_DECISIONS = 10


@dataclass(frozen=True)
class TrackRecord:
    """Over decisions that the proposer had not seen."""

    proposer: str
    decisions: int
    agreed: int
    majority: int
    """How many the majority guess gets right."""
    counts: bool


def track_records(decisions: Decisions, proposed: Iterable[tuple[Failure, Proposal]]) -> list[TrackRecord]:
    """`proposed` has this run's proposals. A model's was bought before any decision on its failure."""
    trials: dict[str, dict[OutputKey, tuple[str, list[str]]]] = defaultdict(dict)
    for failure, proposal in proposed:
        said = decisions.on(failure.output_key)
        is_model = proposal.proposer not in (BY_CHECK, BY_EARLIER_DECISION, BY_SIMILARITY, BY_TYPE)
        if is_model and said and said.modes and not said.shown:
            trials[proposal.proposer][decisions.key_of(failure.output_key)] = proposal.mode, said.modes
    for key, said in decisions.by_output.items():
        if said.modes and said.shown and said.shown.proposed and said.shown.fair:
            trials[said.shown.proposer][key] = said.shown.proposed, said.modes
    # A judge names one mode only, so it could never beat the commonest. It has `judge_record`.
    return [
        _record(by, list(tried.values()))
        for by, tried in sorted(trials.items())
        if not by.startswith(by_judge(""))
    ]


def judge_record(judge: str, upheld: int, overruled: int) -> TrackRecord:
    """Over the results that the judge failed and a person read. The majority guess finds its mode in none."""
    read = upheld + overruled
    return TrackRecord(judge, read, upheld, overruled, read < FEWEST_DECISIONS or upheld > overruled)


def counts(proposer: str, records: Sequence[TrackRecord]) -> bool:
    return next((r.counts for r in records if r.proposer == proposer), proposer != BY_SIMILARITY)


def _record(proposer: str, trials: Sequence[tuple[str, list[str]]]) -> TrackRecord:
    """A word match must prove that it beats the majority guess. Any other counts until it is no better."""
    [(commonest, majority)] = Counter(mode for _, modes in trials for mode in modes).most_common(1)
    agreed, enough = sum(proposed in modes for proposed, modes in trials), len(trials) >= FEWEST_DECISIONS
    if proposer == BY_SIMILARITY:
        differing = [p in modes for p, modes in trials if (p in modes) != (commonest in modes)]
        luck = sum(comb(len(differing), wins) for wins in range(sum(differing), len(differing) + 1))
        earned = enough and 20 * luck <= 2 ** len(differing)
    else:
        earned = not enough or agreed > majority or agreed == len(trials)
    return TrackRecord(proposer, len(trials), agreed, majority, earned)
