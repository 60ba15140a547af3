"""Picks the logged results whose right answers a person is asked for."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, islice, zip_longest

import numpy as np

from eval_pipeline.follow.regression_cases import new_input_test
from eval_pipeline.records.values import digest, texts_in
from eval_pipeline.review.open_suite import Review
from eval_pipeline.triage.lexicon import Lexicon, rarity, unit_rows

_FEWEST_CANDIDATES = 2000


def pick(review: Review, rows: Sequence[int], size: int | None = None) -> list[int]:
    """Returns one of the rows for each input that the labelled file lacks, or a varied sample of those.

    A sample takes turns between failed, passed and other results. It is the same each time.
    """
    cases, is_new = [row.case for row in review.view.rows], new_input_test(review.suite)
    # Of several results with one input, a failure has most to show.
    failures_first = sorted(rows, key=lambda index: index not in review.findings)
    if size is None:
        return [index for index in failures_first if is_new(cases[index])]
    by_outcome = defaultdict(list)
    for index in failures_first:
        by_outcome[review.row_index.outcomes[index]].append(index)
    samples = []
    for members in by_outcome.values():
        shuffled = sorted(members, key=lambda index: digest(["pick", cases[index].id]))
        pool = list(islice((i for i in shuffled if is_new(cases[i])), max(size, _FEWEST_CANDIDATES)))
        texts = [". ".join(texts_in(cases[index].inputs)) for index in pool]
        samples.append([pool[place] for place in varied(texts, size)])
    return [index for index in chain(*zip_longest(*samples)) if index is not None][:size]


def varied(texts: Sequence[str], size: int) -> list[int]:
    """Returns the places of up to `size` texts. Each is the one most like those that no earlier one is like,
    so common kinds of request come first, and no kind comes twice while others wait."""
    if not 0 < len(texts) <= _FEWEST_CANDIDATES:
        return list(range(min(size, len(texts))))
    lexicon = Lexicon()
    words = [lexicon.of_parts([(text, 1.0)]) for text in texts]
    vectors = unit_rows(words, rarity(words, len(lexicon.spellings)))
    likeness = (vectors @ vectors.T).toarray()
    covered, gains = np.zeros(len(texts)), likeness.sum(axis=1)
    chosen: list[int] = []
    for _ in range(min(size, len(texts))):
        chosen.append(best := int(gains.round(9).argmax()))
        nearer = likeness[best] > covered
        was, now = covered[nearer], likeness[best, nearer]
        gains -= (likeness[:, nearer].clip(was, now) - was).sum(axis=1)
        covered[nearer], gains[best] = now, -np.inf
    return chosen
