"""Critical values for two-sided intervals."""

import math
from statistics import NormalDist


def z_value(level: float) -> float:
    """The normal quantile that leaves (1 - level) / 2 in each tail."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, not {level}")
    return NormalDist().inv_cdf((1 + level) / 2)


def t_value(level: float, degrees: int) -> float:
    """Student's quantile likewise: within 1% at the 95% level, and closer with more degrees of freedom."""
    # A series (Abramowitz and Stegun 26.7.5), since importing scipy would slow every report.
    z = z_value(level)
    if degrees == 1:
        return math.tan(math.pi * level / 2)
    if degrees == 2:
        return level * math.sqrt(2 / (1 - level**2))
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return float(sum(term / degrees**power for power, term in enumerate(terms)))


def corrected_level(tests: int, level: float = 0.95) -> float:
    """The level at which `tests` intervals all hold together with probability `level` (Bonferroni)."""
    return 1 - (1 - level) / tests if tests > 1 else level
