"""Whether one of two estimates from different cases is the larger beyond chance."""

import math

from eval_pipeline.stats.estimate import Estimate


def clearly_exceeds(first: Estimate, second: Estimate) -> bool:
    """By Newcombe's interval for their difference, which is built from each one's own interval."""
    if first.value is None or first.low is None or second.value is None or second.high is None:
        return False
    return first.value - second.value > math.hypot(first.value - first.low, second.high - second.value)
