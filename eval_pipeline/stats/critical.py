"""Critical values for two-sided intervals."""

from statistics import NormalDist


def z_value(level: float) -> float:
    """The normal quantile that leaves (1 - level) / 2 in each tail."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, not {level}")
    return NormalDist().inv_cdf((1 + level) / 2)


def t_value(level: float, degrees: int) -> float:
    """Student's quantile likewise."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees, (1 + level) / 2))


def corrected_level(tests: int, level: float = 0.95) -> float:
    """The level at which `tests` intervals all hold together with probability `level` (Bonferroni)."""
    return 1 - (1 - level) / tests if tests > 1 else level
