"""The seeded bootstrap over cases that every resampled interval shares."""

from functools import cache, lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from threadpoolctl import ThreadpoolController

from eval_pipeline.stats.critical import t_value, z_value

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

SEED = 0
_MOST_CELLS = 2_000_000
_RESAMPLES_AT_ONCE = 100
_FURTHEST_LEVEL = 0.99


def number_cases(case_index: ArrayLike) -> tuple[Ints, Floats]:
    """Returns each result's case, numbered from 0 without gaps, and the weight that makes each case weigh
    1."""
    _, case, repeats = np.unique(np.asarray(case_index), return_inverse=True, return_counts=True)
    return case.astype(np.int64), 1 / repeats[case]


def resampled_totals(case: Ints, column: Ints, amount: Floats, columns: int) -> tuple[Floats, Floats]:
    """Returns each column's total of `amount`, and those totals in every resample of the cases (one a row).

    The arguments have one entry for each amount that a case adds to a column. Beyond 1,000 cases, the cases
    are dealt at random into equal groups, and the groups are resampled: the spread is the same, and the cost
    stops growing.
    """
    cases = int(case.max()) + 1
    size = int(np.clip(_MOST_CELLS // columns, 200, 1000))
    groups = min(cases, size)
    # Cases are lined up by their content, so that neither their order nor their numbers matter.
    content = np.zeros(cases, dtype=np.uint64)
    np.add.at(content, case, _scramble(_scramble(column.astype(np.uint64)) ^ amount.view(np.uint64)))
    group = np.empty(cases, dtype=np.int64)
    group[np.argsort(content)] = np.random.default_rng(SEED).permutation(cases) % groups
    order = np.argsort(amount)
    cell = (group[case] * columns + column)[order]
    table = np.bincount(cell, amount[order], groups * columns).reshape(groups, columns)
    return table.sum(axis=0), np.concatenate(
        [product(block, table) for block in _times_drawn(groups, 2 * size)]
    )


def product(left: NDArray[Any], right: NDArray[Any]) -> Floats:
    """`left @ right` on one thread. On a busy machine, BLAS's threads wait far longer than they work."""
    with _blas().limit(limits=1):
        return np.asarray(left @ right)


def resampled_sums(*per_case: Floats) -> tuple[Floats, Floats]:
    """`resampled_totals` for columns that hold one number a case."""
    cases, columns = len(per_case[0]), len(per_case)
    case, column = np.tile(np.arange(cases), columns), np.repeat(np.arange(columns), cases)
    return resampled_totals(case, column, np.concatenate(per_case), columns)


def bounds(draws: Floats, cases: int, level: float, skew: float = 0.0) -> tuple[float, float]:
    """The central `level` of the draws that are not NaN; (NaN, NaN) if there are none.

    Plain percentiles are too close together with few cases, so they are moved out to Student's t
    (Hesterberg 2015). `skew` is BCa's acceleration. Tails that the resamples are too few to show are
    extrapolated.
    """
    draws = draws[~np.isnan(draws)]
    if not len(draws):
        return np.nan, np.nan
    wanted = t_value(level, cases - 1) * (cases / (cases - 1)) ** 0.5
    z = min(wanted, z_value(_FURTHEST_LEVEL))
    below, above = (NormalDist().cdf(skew + (skew + end) / (1 - skew * (skew + end))) for end in (-z, z))
    low, middle, high = np.quantile(draws, [below, 0.5, above])
    return float(middle + (low - middle) * wanted / z), float(middle + (high - middle) * wanted / z)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """top / bottom, and NaN where bottom is 0."""
    return np.asarray(np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@lru_cache(maxsize=2)
def _times_drawn(groups: int, resamples: int) -> list[NDArray[np.uint8]]:
    """How often each resample holds each group. In blocks of bytes, it takes a twentieth of the memory."""
    random, blocks = np.random.default_rng(SEED), []
    for start in range(0, resamples, _RESAMPLES_AT_ONCE):
        picks = random.integers(groups, size=(min(_RESAMPLES_AT_ONCE, resamples - start), groups))
        picks += np.arange(len(picks))[:, None] * groups
        blocks.append(np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(np.uint8))
    return blocks


def _scramble(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's mixing function."""
    bits = bits + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
