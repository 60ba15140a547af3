"""Turns failures into weighted words."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from eval_pipeline.stats.resampling import Floats
from eval_pipeline.triage.failures import Failure

if TYPE_CHECKING:
    from scipy.sparse import csr_array

TermIds = NDArray[np.intp]
Words = tuple[TermIds, Floats]
"""The numbers of a text's terms, and their weights."""

_READ_CHARACTERS = 2000
_WORD = re.compile(r"[^\W\d_]{2,}")
_ENDING = re.compile(r"(?<=\w{3})(ing|ed|es|s|ly|e)$")
_FILLER = frozenset(
    "an and are as at be but by for from got had has have if in is it its of on or so than that the then "  # noqa: SIM905
    "this to was were when which with you your expected".split()
)


class Lexicon:
    """Numbers the terms of one run's failures, and reads each failure only once."""

    def __init__(self) -> None:
        self.spellings: list[str] = []
        """Each term as it was first written."""
        self._numbers: dict[str, int] = {}
        self._failures: dict[tuple[int | str, ...], Words] = {}
        self._lock = Lock()

    def of_failure(self, failure: Failure, note: str = "", step: str = "", difference: str = "") -> Words:
        """What a person saw and what went wrong weigh more than what the case was about, however long."""
        key = (failure.result_id, failure.case_id, failure.type, note, step, difference)
        if key not in self._failures:
            self._failures[key] = self.of_parts(
                [
                    (note, 4.0),
                    (step, 4.0),
                    (f"{failure.type}. {difference}", 3.0),
                    (". ".join(f"{check} {reason}" for check, reason in failure.reasons.items()), 1.0),
                    (". ".join(_texts([failure.output, failure.tools])), 1.0),
                    (". ".join(_texts([failure.inputs, failure.labels])), 1.5),
                ]
            )
        return self._failures[key]

    def of_parts(self, parts: Iterable[tuple[str, float]]) -> Words:
        """Counts the terms of several texts, each of which has a weight."""
        weights: dict[int, float] = {}
        with self._lock:
            for text, weight in parts:
                for term, spelling, share in _terms(text[: 4 * _READ_CHARACTERS]):
                    number = self._numbers.setdefault(term, len(self.spellings))
                    if number == len(self.spellings):
                        self.spellings.append(spelling)
                    weights[number] = weights.get(number, 0.0) + weight * share
        return np.fromiter(weights, np.intp), np.fromiter(weights.values(), float)


def unit_rows(texts: Sequence[Words], scale: Floats) -> "csr_array":
    """Returns a sparse row for each text, with each term's weight scaled, and then the row to length 1."""
    from scipy.sparse import csr_array

    terms, weights = (np.concatenate(part) for part in zip(*texts, strict=True))
    starts = np.cumsum([0, *(len(own) for own, _ in texts)])
    rows = csr_array((weights * scale[terms], terms, starts), shape=(len(texts), len(scale)))
    lengths = np.sqrt(rows.power(2).sum(axis=1)).clip(1e-9)
    return rows.multiply(1 / lengths[:, None]).tocsr()


def rarity(texts: Sequence[Words], size: int) -> Floats:
    """Returns, for each term, how much it tells these texts apart."""
    having = np.bincount(np.concatenate([terms for terms, _ in texts]), minlength=size)
    weights: Floats = np.sqrt(np.log((1 + len(texts)) / having.clip(1)))
    return weights


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value[:_READ_CHARACTERS]


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    return _ENDING.sub("", word)


@lru_cache(maxsize=1024)
def _terms(text: str) -> list[tuple[str, str, float]]:
    """Stems, and pairs of neighbouring stems, each with a spelling and its share of a vector of length 1."""
    counts: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for sentence in text.casefold().split(". "):
        words = [word for word in _WORD.findall(sentence) if word not in _FILLER]
        stems = list(map(_stem, words))
        terms = [*stems, *map(" ".join, pairwise(stems))]
        counts.update(terms)
        spellings.update(zip(terms, [*words, *map(" ".join, pairwise(words))], strict=True))
    weights = {term: 1 + math.log(count) for term, count in counts.items()}
    length = math.hypot(*weights.values())
    return [(term, spellings[term], weight / length) for term, weight in weights.items()]
