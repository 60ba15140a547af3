"""The free proposer: the mode whose description and confirmed cases share most words with the failure."""

from collections.abc import Mapping, Sequence

import numpy as np

from eval_pipeline.stats.resampling import Floats
from eval_pipeline.triage.failures import Failure, Key
from eval_pipeline.triage.lexicon import Lexicon, TermIds, Words, rarity, unit_rows
from eval_pipeline.triage.modes import UNCLASSIFIED, Mode
from eval_pipeline.triage.proposals import BY_GROUP, BY_SIMILARITY, Example, Proposal

WEAKEST_MATCH = 0.08
"""A cosine below this is `unclassified`."""
_WORDS_SHOWN = 3
_AT_ONCE = 5000


class Similarity:
    """Proposes for any of `failures`, each of which comes with its words.

    `group_modes` has, by failure, the mode of its group of evidence, which is never too weak a match.
    """

    def __init__(
        self,
        modes: Mapping[str, Mode],
        failures: Sequence[tuple[Failure, Words]],
        examples: Sequence[tuple[Example, Words]],
        lexicon: Lexicon,
        group_modes: Mapping[Key, str],
    ) -> None:
        self._group_modes, self._modes = group_modes, modes
        self._names, self._lexicon = list(modes), lexicon
        self._words = {failure.key: words for failure, words in failures}
        self._examples = {example.failure.result_id: example.modes for example, _ in examples}
        if not modes:
            return
        described = [
            self._lexicon.of_parts((text, 1.0) for text in [f"{name}. {mode.about}", *mode.examples])
            for name, mode in modes.items()
        ]
        size = len(self._lexicon.spellings)
        self._rarity = rarity([*described, *self._words.values(), *(words for _, words in examples)], size)
        # A word that many modes' descriptions share tells none of them apart.
        own = 1 / np.bincount(np.concatenate([terms for terms, _ in described]), minlength=size).clip(1)
        self._sums = unit_rows(described, own).toarray()
        for index, name in enumerate(modes):
            if shown := [words for example, words in examples if name in example.modes]:
                self._sums[index] += unit_rows(shown, self._rarity).sum(axis=0)

    def __call__(self, failures: Sequence[Failure]) -> list[Proposal]:
        blocks = (failures[start : start + _AT_ONCE] for start in range(0, len(failures), _AT_ONCE))
        return [proposal for block in blocks for proposal in self._propose(block)]

    def _propose(self, failures: Sequence[Failure]) -> list[Proposal]:
        def unclassified(failure: Failure) -> Proposal:
            reason = "no mode is a close match"
            return Proposal(failure.case_id, failure.repeat, UNCLASSIFIED, BY_SIMILARITY, reason)

        if not self._names:
            return list(map(unclassified, failures))
        rows = unit_rows([self._words[failure.key] for failure in failures], self._rarity)
        own = np.zeros((len(failures), len(self._names)))
        for index, failure in enumerate(failures):
            if names := self._examples.get(failure.result_id):
                own[index] = [name in names for name in self._names]
        # A decided failure is left out of its own examples.
        dots = rows @ self._sums.T
        squares = (self._sums**2).sum(axis=1) - own * (2 * dots - 1)
        scores = ((dots - own) / np.sqrt(squares.clip(1e-9))).round(9)
        for index, (name, described) in enumerate(self._modes.items()):
            if described.groups:
                inside = [self._group_modes.get(failure.key) == name for failure in failures]
                # A mode that is still named after its group is for that group alone.
                outside = scores[:, index] * (name not in described.groups)
                scores[:, index] = np.where(inside, scores[:, index].clip(WEAKEST_MATCH), outside)
        best, highest = scores.argmax(axis=1), scores.max(axis=1).tolist()
        proposals = []
        for index, (failure, mode, score) in enumerate(zip(failures, best.tolist(), highest, strict=True)):
            if score < WEAKEST_MATCH:
                proposals.append(unclassified(failure))
                continue
            if self._names[mode] == self._group_modes.get(failure.key):
                reason = "the mode is for its group of failures"
                proposals.append(Proposal(*failure.key, self._names[mode], BY_GROUP, reason))
                continue
            own_terms = slice(rows.indptr[index], rows.indptr[index + 1])
            terms, weights = rows.indices[own_terms], rows.data[own_terms]
            shares = weights * (self._sums[mode, terms] - own[index, mode] * weights)
            reason = f"a match of {score:.2f}, mostly on: {', '.join(self._heaviest(terms, shares))}"
            proposals.append(Proposal(*failure.key, self._names[mode], BY_SIMILARITY, reason))
        return proposals

    def _heaviest(self, terms: TermIds, shares: Floats) -> list[str]:
        """Returns the spellings of the terms that add most to a match."""
        heaviest = np.argsort(-shares, kind="stable")[:_WORDS_SHOWN]
        return [self._lexicon.spellings[terms[place]] for place in heaviest if shares[place] > 1e-9]
