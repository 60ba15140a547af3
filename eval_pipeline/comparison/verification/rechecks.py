"""Tells a broken case from an unlucky one, by asking it again.

The rounds end once so many broken cases have under a 3% chance, if a fifth of the cases vary in the worst way
or as those that recovered did. After the last round the bar is 10%, with the newly passing cases as a
control. Rechecks are stored beside the run, under an id of their own, so no metric sees them.
"""

from collections.abc import Callable, Mapping, Sequence

from eval_pipeline.report.verification import Rechecks
from eval_pipeline.stats.flips import chance_of_at_least, most_unlucky, unlucky_like

AskAgain = Callable[[Sequence[str], int], Mapping[str, Sequence[bool]]]
"""Takes cases and a number of draws. Returns whether each of a case's first so many draws passed, leaving
out those that have no grade."""

ROUNDS = (1, 4, 12, 32)
"""How often a case that keeps failing has been asked again, after each round."""

_SURE, _LIKELY = 0.03, 0.1
_MOST_CONTROLS = 40


def recheck(
    suspects: Sequence[str],
    fixed: Sequence[str],
    paired: int,
    limit: int,
    ask: AskAgain,
    rounds: Sequence[int],
) -> Rechecks:
    """Asks the suspects again, round by round, until they have passed or chance cannot explain them."""
    asked = _Asked(suspects)
    draws, beyond_chance = 0, False
    for draws in rounds if suspects else ():
        asked.go_on(ask, draws)
        excess, worst = len(asked.failing) - limit, most_unlucky(paired, draws)
        if not asked.failing:
            break
        if draws == rounds[0]:
            continue
        seen = unlucky_like(asked.failures.values(), draws)
        if excess <= 0 or (beyond_chance := chance_of_at_least(excess, max(worst, seen)) <= _SURE):
            break
        if draws == rounds[-1]:
            expected = _expected_by_chance(asked, fixed, ask, rounds)
            beyond_chance = chance_of_at_least(excess, expected) <= _LIKELY
    return Rechecks(asked.failing, list(asked.failures), asked.unanswered, draws, beyond_chance)


def _expected_by_chance(
    suspects: "_Asked", fixed: Sequence[str], ask: AskAgain, rounds: Sequence[int]
) -> float:
    """Estimates how many suspects fail every recheck by chance, with the fixed cases as a control.

    If nothing changed, a case that varies is as likely to seem fixed as broken, and goes on alike from
    there. So the control shows how the system varies, even where the baseline can no longer be run.
    """
    controls, draws = _Asked(fixed[:_MOST_CONTROLS]), rounds[-1]
    for upto in rounds:
        controls.go_on(ask, upto)
    failures = [*suspects.failures.values(), *controls.failures.values(), *[draws] * len(controls.failing)]
    return unlucky_like(failures, draws) / (1 + min(1, _MOST_CONTROLS / max(1, len(fixed))))


class _Asked:
    """Cases that are asked again until they pass."""

    def __init__(self, cases: Sequence[str]) -> None:
        self.failing, self.unanswered = list(cases), list[str]()
        self.failures: dict[str, int] = {}
        """For each case that has passed, how often it failed first."""

    def go_on(self, ask: AskAgain, draws: int) -> None:
        cases, self.failing = self.failing, []
        outcomes = ask(cases, draws) if cases else {}
        for case in cases:
            if True in (passes := list(outcomes[case])):
                self.failures[case] = passes.index(True)
            else:
                (self.failing if 2 * len(passes) > draws else self.unanswered).append(case)
