"""The rewrites that are not even tried: those that copy the cases, and those that keep growing.

A copy has eight words in a row from a case, or three short inputs whole. A text has grown too much if it adds
more than 1,500 characters and more than doubles the prompt.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from eval_pipeline.expressions.words import is_unspaced, words_in_order
from eval_pipeline.records.case import Case
from eval_pipeline.records.values import texts_in

_RUN_OF_WORDS, _RUN_OF_LETTERS = 8, 16
_FEWEST_SHORT_COPIES = 3
_MOST_SHARING = 3
"""Words that more cases than this have in a row are the task's own, and copy no case."""
_LEAST_ROOM = 1500

_Words = tuple[str, ...]


class Refusals:
    def __init__(self, original: str, cases: Sequence[Case]) -> None:
        self.longest = len(original) + max(len(original), _LEAST_ROOM)
        having: dict[_Words, set[str]] = defaultdict(set)
        for case in cases:
            for words in map(_words, texts_in(case.inputs)):
                for run in _runs(words, min(len(words), _long(words))) if len(words) > 1 else ():
                    having[run].add(case.id)
        known = set(_every_run(original))
        self._telling = {run for run, ids in having.items() if len(ids) <= _MOST_SHARING and run not in known}

    def reason(self, text: str) -> str | None:
        if len(text) > self.longest:
            return f"it has {len(text):,} characters, and may have {self.longest:,}"
        copied = self._telling.intersection(_every_run(text))
        # A short input may stand in a sentence by chance.
        if len(copied) >= _FEWEST_SHORT_COPIES or any(len(run) >= _long(run) for run in copied):
            longest: _Words = max(sorted(copied), key=len)
            return f'it copies text from the cases, such as "{" ".join(longest)}"'
        return None


def _words(text: str) -> _Words:
    return tuple(words_in_order(text))


def _long(words: _Words) -> int:
    """Returns how many in a row are a copy. In a script with no spaces, each letter counts as a word."""
    return _RUN_OF_LETTERS if any(map(is_unspaced, words)) else _RUN_OF_WORDS


def _runs(words: _Words, length: int) -> Iterator[_Words]:
    return (words[start : start + length] for start in range(len(words) - length + 1))


def _every_run(text: str) -> Iterator[_Words]:
    words = _words(text)
    return (run for length in range(2, _RUN_OF_LETTERS + 1) for run in _runs(words, length))
