"""What chance explains of the cases that flip between two runs of a system that varies."""

import math
from collections.abc import Iterable

_VARYING_SHARE = 0.2


def evidence_of_change(fixed: int, broken: int) -> float:
    """Returns the log likelihood ratio against "a flip is as likely one way as the other".

    The alternative is a Beta(2, 2) mixture. With no true change the ratio ever reaches x with a chance of at
    most 1/x, however often it is looked at (Ville's inequality).
    """
    flips = fixed + broken
    mixture = math.log(6) + math.lgamma(fixed + 2) + math.lgamma(broken + 2) - math.lgamma(flips + 4)
    return mixture + flips * math.log(2)


def chance_of_lead(ahead: int, behind: int) -> float:
    """Returns the one-sided mid-p value of the sign test: how often a fair coin gives such a lead."""
    flips = ahead + behind

    def chance(heads: int) -> float:
        ways = math.lgamma(flips + 1) - math.lgamma(heads + 1) - math.lgamma(flips - heads + 1)
        return math.exp(ways - flips * math.log(2))

    return chance(ahead) / 2 + sum(map(chance, range(ahead + 1, flips + 1)))


def most_unlucky(cases: int, draws: int) -> float:
    """Returns the most cases that are expected to pass once and then fail `draws` + 1 times by chance.

    It assumes that a fifth of the cases vary, each with the chance of passing that makes this likeliest.
    """
    return _VARYING_SHARE * cases / (math.e * (draws + 1))


def unlucky_like(failures: Iterable[int], draws: int) -> float:
    """Estimates how many cases fail all `draws` rechecks by chance, from those that are seen to vary.

    `failures` has the number of rechecks that each of those failed before it passed. A case that took long
    to pass shows that others may take longer. The weights were chosen by simulation.
    """
    return 3 * sum((failed / draws) ** 2 for failed in failures)


def chance_of_at_least(count: int, expected: float) -> float:
    """Returns the upper tail of a Poisson count."""
    if count <= 0 or expected <= 0:
        return float(count <= 0)
    fewer = (math.exp(k * math.log(expected) - expected - math.lgamma(k + 1)) for k in range(count))
    return max(0.0, 1 - sum(fewer))
