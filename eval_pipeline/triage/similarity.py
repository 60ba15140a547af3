"""The free proposer: the mode whose description and confirmed cases share most words with the failure.

The vectors are plain dicts, since importing scikit-learn takes longer than a whole report.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

from eval_pipeline.records.values import as_text
from eval_pipeline.triage.failures import Failure
from eval_pipeline.triage.modes import UNCLASSIFIED, Mode
from eval_pipeline.triage.proposals import BY_SIMILARITY, Example, Proposal

Vector = dict[str, float]

WEAKEST_MATCH = 0.08
"""A cosine below this is `unclassified`."""
_READ_CHARACTERS = 2000
_WORD = re.compile(r"[^\W\d_]{2,}")
_ENDING = re.compile(r"(?<=\w{3})(ing|ed|es|s|ly|e)$")
_FILLER = frozenset(
    "an and are as at be but by for from got had has have if in is it its of on or so than that the then this "  # noqa: SIM905
    "to was were when which with you your expected".split()
)


class Similarity:
    def __init__(
        self, modes: Mapping[str, Mode], failures: Sequence[Failure], examples: Sequence[Example]
    ) -> None:
        described = {
            name: _words([(f"{name}. {m.about}", 1.0), *((text, 1.0) for text in m.examples)])
            for name, m in modes.items()
        }
        documents = [*described.values(), *map(failure_words, failures)]
        having = Counter(word for document in documents for word in document)
        self._rarity = {word: math.log((1 + len(documents)) / count) for word, count in having.items()}
        # A word that many modes' descriptions share tells none of them apart.
        sharing = Counter(word for words in described.values() for word in words)
        self._sums = {
            name: Counter(_unit({word: weight / sharing[word] for word, weight in words.items()}))
            for name, words in described.items()
        }
        self._examples = {(f.case_id, f.repeat): [n for n in names if n in modes] for f, names in examples}
        for failure, _ in examples:
            for name in self._examples[failure.case_id, failure.repeat]:
                self._sums[name].update(self.vector(failure))
        self._centres = {name: _unit(total) for name, total in self._sums.items()}

    def __call__(self, failures: Sequence[Failure]) -> list[Proposal]:
        return [self._propose(failure) for failure in failures]

    def vector(self, failure: Failure) -> Vector:
        return _unit(
            {word: n * self._rarity.get(word, 1.0) ** 0.5 for word, n in failure_words(failure).items()}
        )

    def _propose(self, failure: Failure) -> Proposal:
        vector, centres = self.vector(failure), dict(self._centres)
        # A decided failure is left out of its own examples, so that agreement with people is honest.
        for name in self._examples.get((failure.case_id, failure.repeat), ()):
            centres[name] = _unit({word: n - vector.get(word, 0.0) for word, n in self._sums[name].items()})
        scores = {
            name: sum(vector[w] * centre[w] for w in vector.keys() & centre.keys())
            for name, centre in centres.items()
        }
        best = max(scores, key=lambda name: round(scores[name], 9), default=None)
        if best is None or scores[best] < WEAKEST_MATCH:
            return Proposal(
                failure.case_id, failure.repeat, UNCLASSIFIED, BY_SIMILARITY, "no mode is a close match"
            )
        shared = sorted(
            (w for w in vector if w in centres[best]), key=lambda w: -vector[w] * centres[best][w]
        )
        reason = f"similarity {scores[best]:.2f}, mostly from: {', '.join(shared[:4])}"
        return Proposal(failure.case_id, failure.repeat, best, BY_SIMILARITY, reason)


def failure_words(failure: Failure) -> Vector:
    """What went wrong weighs more than what the case was about, however long that is."""
    parts = [
        (failure.type, 3.0),
        (". ".join(f"{check} {reason}" for check, reason in failure.reasons.items()), 1.0),
        (". ".join(_texts([failure.output, failure.tools])), 1.0),
        (". ".join(_texts([failure.inputs, failure.labels])), 1.5),
    ]
    return _words(parts)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield as_text(value)[:_READ_CHARACTERS]


def _words(parts: Iterable[tuple[str, float]]) -> Vector:
    vector: Vector = {}
    for text, weight in parts:
        for word, share in _terms(text[: 4 * _READ_CHARACTERS]).items():
            vector[word] = vector.get(word, 0.0) + weight * share
    return vector


@lru_cache(maxsize=8192)
def _terms(text: str) -> Vector:
    """Stems, and pairs of neighbouring stems."""
    terms: Counter[str] = Counter()
    for sentence in text.casefold().split(". "):
        stems = [_ENDING.sub("", word) for word in _WORD.findall(sentence) if word not in _FILLER]
        terms.update(stems)
        terms.update(map(" ".join, pairwise(stems)))
    return _unit({term: 1 + math.log(count) for term, count in terms.items()})


def _unit(vector: Mapping[str, float]) -> Vector:
    length = math.sqrt(sum(value * value for value in vector.values()))
    return {word: value / length for word, value in vector.items()} if length > 1e-9 else {}
