"""How well people agree on failures that each decided without seeing the other's decision."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations

from eval_pipeline.stats.agreement import kappa_of_pairs
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.rates import wilson
from eval_pipeline.triage.decisions import Decision, Decisions, topics_of


@dataclass(frozen=True)
class PeopleAgreement:
    one: str
    other: str
    agreed: int
    n: int
    """Cases that both decided. Each counts once, by the first result that both decided."""
    share: Estimate
    kappa: Estimate


def independent_verdicts(decision: Decision) -> dict[str, str]:
    """Returns each person's last verdict from before they had seen anybody else's.

    Settling changes none, but a person whose last word made the failure undecided again has none.
    """
    own: dict[str, Decision] = {}
    last: dict[str, str | None] = {}
    authors: dict[str, str] = {}
    for said in (said for said in decision.history if "verdict" in topics_of(said)):
        known = {author for key, author in authors.items() if said.saw is None or key in said.saw}
        if known <= {said.author}:
            own[said.author] = own.get(said.author, Decision()).after(said)
        authors[said.id], last[said.author] = said.author, Decision().after(said).verdict
    return {author: verdict for author, alone in own.items() if (verdict := alone.verdict) and last[author]}


def people_agreement(decisions: Decisions) -> list[PeopleAgreement]:
    """Measures the agreement for each two people, over all the suite's runs."""
    both: dict[tuple[str, str], dict[str | None, tuple[str, str]]] = defaultdict(dict)
    for key, decision in decisions.by_output.items():
        verdicts = sorted(independent_verdicts(decision).items()) if decision.history[1:] else []
        for (one, first), (other, second) in combinations(verdicts, 2):
            both[one, other].setdefault(key[0], (first, second))
    return [
        PeopleAgreement(
            *people, agreed, len(pairs), wilson(agreed, len(pairs)), kappa_of_pairs(pairs.values())
        )
        for people, pairs in sorted(both.items())
        for agreed in [sum(first == second for first, second in pairs.values())]
    ]
