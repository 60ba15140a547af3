"""Chooses the leads among the groups that were tried, so that none restates another.

Each family of groups is held to its chance of a false lead by Bonferroni's rule. A fault that need not happen
at all, such as a step limit, counts in full.
"""

import math
from collections.abc import Iterable

import numpy as np

from eval_pipeline.triage.failures import Key
from eval_pipeline.triage.leads.lead import Candidate, Excess, Lead, LeadKind, Outcomes

_MOST_LEADS = 12
_BY_CHANCE = math.log(0.02)
"""For each family of groups, the chance that one stands out although it is like the others."""
_CAUTION = 2
"""A wide group gains cases by luck, so each is judged by its excess less this many standard deviations."""


def choose_leads(results: Outcomes, *tiers: Iterable[Candidate]) -> list[tuple[Lead, list[Key]]]:
    """Returns each lead with its failures, the one that could win most first.

    The surest large group is taken first, and the others are then measured without its results. Of two equals
    it takes the earlier. Each of the `tiers` gets what those before it have left.
    """
    left, found = np.ones(len(results.rows), bool), dict[str, tuple[Lead, list[Key]]]()
    for tier in tiers:
        waiting = [candidate for candidate in tier if len(candidate.members) and not candidate.only_a_name]
        while len(found) < _MOST_LEADS:
            measured = ((one, one.excess(results, left)) for one in waiting if one.name not in found)
            if not (standing := {one: excess for one, excess in measured if _stands_out(one, excess)}):
                break
            order = sorted(
                standing, key=lambda one: -round(standing[one].cases - _CAUTION * standing[one].spread, 6)
            )
            best = next((one for one in order if _sharpens(one, order[0], results)), order[0])
            waiting.remove(order[0])
            failures = best.members[(left & results.failed)[best.members]]
            keys = [results.rows[index].key for index in np.sort(failures).tolist()]
            cases, excess = list(dict.fromkeys(case for case, _ in keys)), standing[best]
            detail = " ".join(filter(None, [best.detail, excess.detail]))
            found[best.name] = (
                Lead(best.name, best.kind, best.when, cases, round(excess.cases, 1), detail),
                keys,
            )
            left[best.members] = False
    return sorted(found.values(), key=lambda pair: (-pair[0].could_win, -len(pair[0].cases), pair[0].name))


def _stands_out(candidate: Candidate, excess: Excess) -> bool:
    return excess.cases > 0 and excess.log_p + math.log(candidate.tried) <= _BY_CHANCE


def _sharpens(part: Candidate, wide: Candidate, results: Outcomes) -> bool:
    """Whether a slice is the sharper form of a pattern: its failures mostly meet it, and it fails more."""
    if wide.kind is not LeadKind.PATTERN or part.kind not in (LeadKind.SLICE, LeadKind.SUSPECT_LABELS):
        return False
    shared, rest = np.intersect1d(part.members, wide.members), np.setdiff1d(wide.members, part.members)
    return 2 * results.counts(shared)[0] > results.counts(part.members)[0] and results.fail_more(
        part.members, rest
    )
