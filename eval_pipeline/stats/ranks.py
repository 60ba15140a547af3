"""How sure the top of the ranking is, and which reviews would make it surer.

Both functions take the number of cases, each mode's harm, the modes of each decided case, the proposed mode
(or None) of each undecided failure, and how often people have agreed and disagreed with a proposal. A mode is
its index in `harms`.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from eval_pipeline.stats.resampling import SEED, Floats

# Above 0.95, because the ranking is looked at after every review and the first "settled" is believed.
SETTLED_AT = 0.99
# Jeffreys' prior: a mode not seen yet may still be there.
_IMAGINED_CASES = 0.5
# Both are small, because a proposer's mistakes come in runs: it takes one mode for another again and again.
_ACCURACY_LIKENESS = 4.0
_MISTAKE_SPREAD = 3.0


@dataclass(frozen=True, slots=True)
class Standing:
    """`first` is each mode's chance of having the highest rate × harm on cases like these.

    `new_mode` is the chance that the next failure shows a mode not seen yet; None before any decision.
    """

    first: list[float]
    settled: bool
    new_mode: float | None


def standing(
    n_cases: int,
    harms: Sequence[float],
    confirmed: Sequence[Sequence[int]],
    proposed: Sequence[int | None],
    agreed: int,
    disagreed: int,
) -> Standing:
    """Where the ranking stands, allowing for the sample of cases and for proposals that may be wrong."""
    if not (n_cases and len(harms) and (any(confirmed) or proposed)):
        return Standing([0.0] * len(harms), False, None)
    priorities, _ = _simulate(harms, confirmed, proposed, agreed, disagreed)
    first = np.bincount(priorities[:, :-1].argmax(axis=1), minlength=len(harms)) / len(priorities)
    # To be settled, the leader must also beat a mode that nobody has named yet.
    settled = np.mean(priorities.argmax(axis=1) == first.argmax()) >= SETTLED_AT
    return Standing(first.tolist(), bool(settled), good_turing(confirmed))


def review_order(
    n_cases: int,
    harms: Sequence[float],
    confirmed: Sequence[Sequence[int]],
    proposed: Sequence[int | None],
    agreed: int,
    disagreed: int,
) -> list[int]:
    """Indexes into `proposed`: first the failures whose true mode can move the leader's margin most."""
    if not (n_cases and len(harms) and proposed):
        return list(range(len(proposed)))
    priorities, chances = _simulate(harms, confirmed, proposed, agreed, disagreed)
    harm = _with_unnamed(harms)
    leader = int(np.bincount(priorities[:, :-1].argmax(axis=1)).argmax())
    threat = (priorities > priorities[:, [leader]]).mean(axis=0) + 1 / len(priorities)
    threat[leader] = 0
    doubt = {}
    for mode, chance in chances.items():
        gain, loss = harm[leader] * chance[leader], harm * chance
        doubt[mode] = float(threat @ (harm[leader] * gain + harm * loss - (gain - loss) ** 2))
    return sorted(range(len(proposed)), key=lambda index: -doubt[proposed[index]])


def _simulate(
    harms: Sequence[float],
    confirmed: Sequence[Sequence[int]],
    proposed: Sequence[int | None],
    agreed: int,
    disagreed: int,
) -> tuple[Floats, dict[int | None, Floats]]:
    """Draws of every mode's priority, and for each proposal the chance of each true mode.

    The last mode stands for those not named yet. The number of cases scales all priorities alike, so it
    plays no part.
    """
    patterns = sorted(Counter(tuple(sorted(set(case))) for case in confirmed).items())
    groups = sorted(Counter(proposed).items(), key=lambda item: -1 if item[0] is None else item[0])
    return _draw(tuple(harms), tuple(patterns), tuple(groups), agreed, disagreed)


# A page asks for the standing and the order of the same state.
@lru_cache(maxsize=4)
def _draw(
    harms: tuple[float, ...],
    patterns: tuple[tuple[tuple[int, ...], int], ...],
    groups: tuple[tuple[int | None, int], ...],
    agreed: int,
    disagreed: int,
) -> tuple[Floats, dict[int | None, Floats]]:
    rng = np.random.default_rng(SEED)
    modes = len(harms) + 1
    draws = 2000 if modes <= 20 else 500
    counts = np.full((draws, modes), _IMAGINED_CASES)
    shared = np.zeros((draws, modes))
    for pattern, cases in patterns:
        if len(pattern) == 1:
            counts[:, pattern[0]] += cases
        elif pattern:
            shared[:, list(pattern)] += rng.gamma(cases, size=(draws, 1))

    accuracy = rng.beta(agreed + 1, disagreed + 1, size=draws).clip(1e-3, 1 - 1e-3)
    chances = {}
    for mode, cases in groups:
        if mode is None:
            shares = rng.dirichlet(np.full(modes, _MISTAKE_SPREAD / modes), size=draws)
        else:
            right = rng.beta(_ACCURACY_LIKENESS * accuracy, _ACCURACY_LIKENESS * (1 - accuracy))
            others = rng.dirichlet(np.full(modes - 1, _MISTAKE_SPREAD / modes), size=draws)
            shares = np.insert(others * (1 - right[:, None]), mode, right, axis=1)
        shares = shares.clip(0, 1)
        counts += rng.multinomial(cases, shares)
        chances[mode] = shares.mean(axis=0)
    return (rng.gamma(counts) + shared) * _with_unnamed(harms), chances


def _with_unnamed(harms: Sequence[float]) -> Floats:
    return np.array([*harms, np.median(harms)], dtype=float)


def good_turing(confirmed: Sequence[Sequence[int]]) -> float | None:
    """The share of decided cases that showed a mode which no other case shows."""
    decided = [set(case) for case in confirmed if case]
    seen = Counter(mode for case in decided for mode in case)
    return sum(any(seen[mode] == 1 for mode in case) for case in decided) / len(decided) if decided else None
