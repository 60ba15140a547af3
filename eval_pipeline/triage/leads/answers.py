"""Answers that look amiss whatever was asked: empty, cut off, or always the same."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from eval_pipeline.expressions.syntax import literal
from eval_pipeline.records.values import excerpt
from eval_pipeline.triage.conditions import FEWEST_CASES
from eval_pipeline.triage.failures import Key
from eval_pipeline.triage.leads.lead import LeadKind, Outcomes, Place

_SHORTEST_LIMIT = 20
_NEARLY_ALWAYS = 0.9
_LONGEST_WRITTEN = 300


def of_answers(results: Outcomes, explained: Collection[Key]) -> Iterator[Place]:
    """A stock answer is no lead for the `explained` failures, of which something finer is known."""
    by_text, empty = defaultdict(list), []
    for index, row in enumerate(results.rows):
        output = row.result and row.result.output
        if isinstance(output, str) and output.strip():
            by_text[output].append(index)
        elif isinstance(output, str) or output in (None, [], {}):
            empty.append(index)
    if len(empty) < len(results.rows) or results.failed.all():
        yield Place("the answer is empty", LeadKind.EMPTY, np.array(empty, np.int64))

    limit = max(map(len, by_text), default=0)
    longest = [text for text in by_text if len(text) == limit]
    if limit >= _SHORTEST_LIMIT and _look_cut(longest) and len(set(map(len, by_text))) > 2:
        members = np.concatenate([by_text[text] for text in longest])
        name = f"the answer is cut off at {limit:,} characters"
        yield Place(name, LeadKind.CUT_OFF, members, f"length(output) = {limit}")

    common = {text: own for text, own in by_text.items() if len(own) >= FEWEST_CASES}
    for text, own in common.items():
        bare = [index for index in own if results.failed[index] and results.rows[index].key not in explained]
        if len(bare) >= _NEARLY_ALWAYS * len(own):
            when = f"output = {literal(text)}" if len(text) <= _LONGEST_WRITTEN else None
            name = f"the answer is '{excerpt(text, 60)}'"
            yield Place(name, LeadKind.SAME_ANSWER, np.array(own), when, tried=len(common))


def _look_cut(texts: Collection[str]) -> bool:
    """Whether texts of one length end just anywhere, and not as sentences or as one form does."""
    endings = Counter("." if text[-1] in ".!?" else text[-1] for text in texts)
    return len(texts) >= FEWEST_CASES and max(endings.values()) < _NEARLY_ALWAYS * len(texts)
