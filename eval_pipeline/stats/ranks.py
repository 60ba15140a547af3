"""How many cases each mode has, and how sure the top of the ranking is. A mode is its index in `harms`.

A mode's chance of being first is its share of up to 2,000 simulated rankings, which allow for the sample, the
proposer's errors and a mode that has no name yet. The chance of that is Good and Turing's estimate.
"""

import math
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from eval_pipeline.stats.critical import z_value
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.rates import wilson_bounds
from eval_pipeline.stats.resampling import SEED, Floats, Ints, product

# Above 0.95, because the ranking is looked at after every review and the first "settled" is believed.
SETTLED_AT = 0.99
FEWEST_DRAWN = 5
"""A smaller random sample is not extended to the undecided cases."""

Modes = tuple[int, ...]
"""The modes of one case, in order."""

# Jeffreys' prior: a mode not seen yet may still be there.
_IMAGINED_CASES = 0.5
_MOST_IMAGINED = 2.0
# How many decisions a group needs before its own count for as much as the whole sample's.
_LIKENESS = 3.0


@dataclass(frozen=True)
class Group:
    """Cases that look alike, from which the queue draws."""

    undecided: int
    drawn: Sequence[Modes] = ()
    """What people gave the cases that were drawn at random."""
    proposed: Modes = ()
    """What its undecided cases count as meanwhile."""
    picked: Sequence[Modes] = ()
    """What people gave the cases that they picked by hand. The sample stands for these too, so the undecided
    ones are expected to hold fewer of their kinds."""


@dataclass(frozen=True)
class RankChances:
    first: list[float]
    """Each mode's chance of having the highest rate × harm on cases like these. What is left of 1 is the
    chance that a mode with no name yet has."""
    counts: list[tuple[float, float, float]] | None
    """Each mode's cases, with a 95% interval. None without a random sample."""

    @property
    def settled(self) -> bool:
        return max(self.first, default=0) >= SETTLED_AT


def rank_chances(
    harms: Sequence[float],
    known: Sequence[Modes],
    groups: Sequence[Group] = (),
    agreed: int = 0,
    disagreed: int = 0,
    by_code: Collection[int] = (),
    estimated: Mapping[int, Estimate] | None = None,
) -> RankChances:
    """`known` has the modes of each case that has any for sure, the drawn ones included.

    `agreed` and `disagreed` are the proposer's record. The modes `by_code` have been looked for in every
    case already, so the undecided ones are not expected to hold more of them. The modes `estimated` have a
    count with an interval from elsewhere, which is used in place of their cases.
    """
    sampled = sum(len(group.drawn) for group in groups) >= FEWEST_DRAWN
    unnamed = len(harms)
    possible = [(mode,) for mode in range(unnamed + 1) if mode not in by_code]
    seen = [modes for group in groups for modes in (*group.drawn, *group.picked, group.proposed)]
    kinds = sorted({*known, *possible, *seen, *((mode,) for mode in range(unnamed))})
    holds = np.array([[mode in kind for mode in range(unnamed + 1)] for kind in kinds], float)

    def tally(cases: Sequence[Modes]) -> Floats:
        counts = Counter(cases)
        return np.array([counts[kind] for kind in kinds], float)

    groups = sorted(groups, key=lambda g: (g.proposed, g.undecided, sorted(g.drawn), sorted(g.picked)))
    by_hand = [tally(g.picked if sampled and g.undecided else ()) for g in groups]
    rows = [
        (g.undecided, tally(g.drawn if sampled else ()), tally([g.proposed] if g.proposed else ()))
        for g in groups
    ]
    sure, sample = tally(known), sum((drawn for _, drawn, _ in rows), np.zeros(len(kinds)))
    prior = tally(possible) * min(_IMAGINED_CASES, _MOST_IMAGINED / len(possible))
    if not sampled and (proposed := sum(n * guess for n, _, guess in rows) + 0 * prior).any():
        prior += _LIKENESS * proposed / proposed.sum()

    rng, draws = np.random.default_rng(SEED), 2000 if len(kinds) <= 25 else 500
    across_groups = sum((_lessons(drawn, sample) for _, drawn, _ in rows), prior)
    overall = rng.dirichlet(across_groups.clip(1e-9), draws)
    accuracy = rng.beta(agreed + 1, disagreed + 1, (draws, 1))
    counts, likeliest = np.tile(sure, (draws, 1)), sure.copy()
    for (undecided, drawn, guess), picked in (pair for pair in zip(rows, by_hand, strict=True) if pair[0][0]):
        rest = undecided + int(picked.sum())
        shares = rng.gamma(_LIKENESS * _mixed(overall, guess, accuracy) + drawn).clip(1e-300)
        counts += _besides(
            rng.multinomial(rest, shares / shares.sum(axis=1, keepdims=True)), picked, undecided
        )
        if sampled:
            expected = _mixed(sample / sample.sum(), guess, (agreed + 1) / (agreed + disagreed + 2))
            likeliest += _besides(
                rest * (_LIKENESS * expected + drawn) / (_LIKENESS + drawn.sum()), picked, undecided
            )

    imagined = _IMAGINED_CASES * np.array([len(kind) == 1 for kind in kinds])
    priorities = product(rng.gamma(counts + imagined), holds) * [*harms, np.median(harms)]
    for mode, count in (estimated or {}).items():
        priorities[:, mode] = harms[mode] * rng.gamma(
            _within(count, rng.standard_normal(draws)) + _IMAGINED_CASES
        )
    first = np.bincount(priorities.argmax(axis=1), minlength=unnamed + 1)[:unnamed] / draws
    if not sampled:
        return RankChances(first.tolist(), None)
    waiting, size, all_picked = sum(group.undecided for group in groups), sample.sum(), sum(by_hand, 0 * sure)
    each = zip(*((kind @ holds)[:unnamed].tolist() for kind in (sure, likeliest, all_picked)), strict=True)
    rest = waiting + int(all_picked.sum())
    return RankChances(
        first.tolist(), [_count(low, value, by, waiting, rest, float(size)) for low, value, by in each]
    )


def drawing_order(groups: Sequence[Hashable], lots: Sequence[float]) -> list[int]:
    """The cases' indexes, such that any first few hold each group in proportion to its size.

    Each case has a group, and a random lot from 0 to 1.
    """
    sizes, taken = Counter(groups), Counter[Hashable]()
    starts: dict[Hashable, float] = {}
    places = {}
    for index in sorted(range(len(lots)), key=lots.__getitem__):
        group = groups[index]
        # The least of n lots, spread out again over 0 to 1, is where the group starts.
        start = starts.setdefault(group, 1 - (1 - lots[index]) ** sizes[group])
        places[index] = (taken[group] + start) / sizes[group]
        taken[group] += 1
    return sorted(places, key=places.__getitem__)


def good_turing(decided: Sequence[Collection[Hashable]]) -> float | None:
    """The share of the decided cases that showed a mode which no other case shows."""
    cases = [set(case) for case in decided if case]
    seen = Counter(mode for case in cases for mode in case)
    return sum(any(seen[mode] == 1 for mode in case) for case in cases) / len(cases) if cases else None


def _count(
    fewest: float, value: float, picked: float, undecided: int, rest: int, sample: float
) -> tuple[float, float, float]:
    """Wilson's interval for the mode's share of the `rest`, the undecided and the hand-picked cases.

    Their own chance variation is in it. It is as wide as for a sample that was drawn without groups, since
    few draws cannot show what those gain.
    """
    if not undecided:
        return fewest, fewest, fewest
    others = fewest - picked
    share = min(1.0, round((value - others) / rest, 12))
    low, high = wilson_bounds(share, sample * rest / (sample + rest))
    return (
        value,
        max(fewest, others + math.floor(low * rest)),
        min(fewest + undecided, others + math.ceil(high * rest)),
    )


def _within(count: Estimate, normal: Floats) -> Floats:
    """Draws of a count, spread to each side as far as its interval says."""
    value, low, high = (end or 0.0 for end in (count.value, count.low, count.high))
    return (value + normal * np.where(normal < 0, value - low, high - value) / z_value(0.95)).clip(0)


def _besides(counts: Floats | Ints, picked: Floats, undecided: int) -> Floats:
    """The undecided cases' kinds, from those that are expected of them and the hand-picked ones together."""
    left = (counts - picked).clip(0)
    return undecided * left / left.sum(axis=-1, keepdims=True)  # type: ignore[no-any-return]


def _lessons(drawn: Floats, sample: Floats) -> Floats:
    """What one group's decisions say about the other groups: the first of a kind much, and further ones less.

    These are the expected table counts of a hierarchical Dirichlet process (Teh and others 2006).
    """
    weight = _LIKENESS * sample / max(sample.sum(), 1)
    return np.where(drawn > 0, 1 + weight * np.log((weight + drawn.clip(1) - 0.5) / (weight + 0.5)), 0)


def _mixed(overall: Floats, guess: Floats, accuracy: Floats | float) -> Floats:
    return accuracy * guess + (1 - accuracy) * overall if guess.any() else overall
