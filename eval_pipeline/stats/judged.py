"""The pass rate that people would have given, from a judge that errs and an audit of it."""

import math

import numpy as np
from numpy.typing import ArrayLike

from eval_pipeline.stats.critical import z_value
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.paired import padded_bounds
from eval_pipeline.stats.rates import wilson_bounds


def lee_corrected(p: float, n: int, q0: float, m0: int, q1: float, m1: int, level: float = 0.95) -> Estimate:
    """The correction of Lee et al. (2025), for an audit that need not come from the same run.

    The judge passes the share p of n cases. In the audit it fails the share q0 of the m0 cases that a person
    failed, and passes q1 of the m1 that a person passed. There is no value unless it beats chance.
    """
    if not (n and m0 and m1) or q0 + q1 <= 1:
        return Estimate(None, 0.0, 1.0, "lee")
    value = _clip((p + q0 - 1) / (q0 + q1 - 1))
    z = z_value(level)
    cases = n + z**2
    p = (n * p + z**2 / 2) / cases
    q0, q1 = (m0 * q0 + 1) / (m0 + 2), (m1 * q1 + 1) / (m1 + 2)
    if q0 + q1 <= 1:
        return Estimate(value, 0.0, 1.0, "lee")
    v0, v1 = q0 * (1 - q0) / (m0 + 2), q1 * (1 - q1) / (m1 + 2)
    t = (p + q0 - 1) / (q0 + q1 - 1)
    centre = t + 2 * z**2 * (t * v1 - (1 - t) * v0)
    half = z * math.sqrt(p * (1 - p) / cases + (1 - t) ** 2 * v0 + t**2 * v1) / (q0 + q1 - 1)
    if centre + half <= 0 or centre - half >= 1:
        # No true rate would make the audited judge pass this many: the audit does not describe this run.
        return Estimate(value, 0.0, 1.0, "lee")
    return Estimate(value, min(value, _clip(centre - half)), max(value, _clip(centre + half)), "lee")


def prediction_powered(
    judge_all: ArrayLike, judge_audited: ArrayLike, person_audited: ArrayLike, level: float = 0.95
) -> Estimate:
    """The judge's rate on all cases, plus how much more a person passed in a random sample of them.

    Each array has one value from 0 to 1 a case. There is no value without an audit.
    """
    judged = np.sort(np.asarray(judge_all, dtype=float))
    errors = np.sort(np.asarray(person_audited, dtype=float) - np.asarray(judge_audited, dtype=float))
    if not len(judged) or not len(errors):
        return Estimate(None, 0.0, 1.0, "prediction_powered")
    share, error = float(judged.mean()), float(errors.mean())
    share_low, share_high = wilson_bounds(share, len(judged), level)
    # With this padding, an audit that finds no error leaves as much room as Wilson's interval for 0 of m.
    error_low, error_high = padded_bounds(errors, 1.0, z_value(level) ** 2 / 2, level)
    down = math.hypot(share - share_low, error - error_low)
    up = math.hypot(share_high - share, error_high - error)
    value = _clip(share + error)
    return Estimate(value, _clip(value - down), _clip(value + up), "prediction_powered")


def _clip(share: float) -> float:
    return min(1.0, max(0.0, share))
