"""The check that the right passages were retrieved.

If a result searches several times, its ranking is the first `k` of each search, one after the other. nDCG
uses the label's grades of relevance as gains. A result that never searched scores 0, and a case whose label
is `[]` is left out.
"""

from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from eval_pipeline.grading.check import Check, Item
from eval_pipeline.grading.checks.answers import broken_list, no_label
from eval_pipeline.grading.checks.matching import as_number, is_broken_list, parsed_answer, shown
from eval_pipeline.grading.checks.scores import mean_of
from eval_pipeline.grading.metrics.measures import Measure, Sheet
from eval_pipeline.records.grade import NO_TRACE, NOT_APPLICABLE, Grade
from eval_pipeline.records.passage import Passage, id_text, passages_in, retrievals
from eval_pipeline.records.values import excerpt
from eval_pipeline.stats.retrieval import METRICS, ranking_scores

_MOST_NAMED = 8


class Miss(StrEnum):
    """The kinds of failure."""

    NO_SEARCH = "no retrieval"
    ABSENT = "not retrieved"
    TOO_LOW = "ranked too low"


class Retrieval(Check):
    """Passes when the right passages are among the first `k` that were retrieved. Its metrics are recall,
    precision, MRR and nDCG at `k`."""

    type: Literal["retrieval"]
    expected: str
    """An expression about the case: the right passages' ids, as a list or with commas between, or as an
    object that gives each id its relevance."""
    k: int | None = Field(default=None, ge=1)
    """How many passages of each search count. By default all."""
    got: str | None = None
    """An expression: the passages or their ids, best first. By default those in the trace."""
    by: str | None = None
    """The field of a passage, or of its metadata, that the labels name, such as `source` or `metadata.id`. By
    default its id.
    """
    need: Literal["all", "any"] = "all"
    """How many of the right passages it takes to pass."""
    separator: str = Field(default=",", min_length=1)
    """Splits a text into ids."""

    of_result = ("got",)
    of_case = ("expected",)

    @property
    def loads_trace(self) -> bool:
        return self.got is None or super().loads_trace

    def grade(self, item: Item) -> Grade:
        if isinstance(relevance := self._relevance(item.values["expected"]), Grade):
            return relevance
        if self.got is None and item.result.tools is None:
            return NO_TRACE
        searches = [[passage.id(self.by) for passage in passages] for passages in self._searches(item)]
        if nameless := next((ids for ids in searches if None in ids), None):
            return Grade.ungraded(
                f"passage {nameless.index(None) + 1} has no {self.by or 'id'}. "
                "Name the field that the labels hold in `by`"
            )
        ranked = [[name for name in ids if name] for ids in searches]
        first = list(dict.fromkeys(name for ids in ranked for name in ids[: self.k]))
        # Passages that share an id count once, and a place that the searches left empty counts as a miss.
        empty = max((self.k or 0) - sum(map(len, ranked)), 0)
        scores = ranking_scores(first, relevance, len(first) + empty)
        facts: dict[str, Any] = {**scores, "right": list(relevance), "first": first[0] if first else None}
        lacking = [name for name in relevance if name not in first]
        if not lacking or (self.need == "any" and scores["recall"]):
            return Grade.passed(**facts)
        if not searches:
            where = f"{self.got} is absent" if self.got else "the trace has no retrieval"
            return Grade.failed(f"{_named(lacking)} not retrieved: {where}", Miss.NO_SEARCH, **facts)
        ranks = {n: min(at) for n in lacking if (at := [ids.index(n) + 1 for ids in ranked if n in ids])}
        absent = [name for name in lacking if name not in ranks]
        reasons = [f"{_named(absent)} not retrieved"] * bool(absent)
        reasons += [
            f"{_named([name])} is at rank {rank}, after the first {self.k}" for name, rank in ranks.items()
        ]
        kind = Miss.TOO_LOW if ranks and (self.need == "any" or not absent) else Miss.ABSENT
        return Grade.failed(
            f"{'; '.join(reasons[:_MOST_NAMED])}; got {_named(first) or 'nothing'}", kind, **facts
        )

    def measures(self, sheet: Sheet) -> dict[str, Measure]:
        return {name: mean_of(sheet, name) for name in METRICS}

    def titles(self) -> dict[str, str]:
        at = f" in the first {self.k}" if self.k else ""
        return {
            "recall": f"right passages found{at}",
            "precision": f"share that is right{at}",
            "mrr": f"1 / rank of the best hit{at}",
            "ndcg": f"closeness to the best order{at}",
        }

    def _searches(self, item: Item) -> list[list[Passage]]:
        traced = list(retrievals(item.trace, self.step))
        if self.got is None and (traced or self.step is None):
            return traced
        found = item.result.output if self.got is None else item.values["got"]
        return [] if found is None else [passages_in(self._entries(found))]

    def _relevance(self, label: Any) -> dict[str, float] | Grade:
        if label is None:
            return no_label(self.expected)
        if is_broken_list(label):
            return broken_list(label)
        entries = self._entries(label)
        if isinstance(entries, dict):
            given = {
                id_text(name): as_number(int(n or 0) if isinstance(n, bool | None) else n)
                for name, n in entries.items()
            }
        else:
            given = {one.id(self.by) or one.id(): as_number(1) for one in passages_in(entries)}
        if None in given or None in given.values():
            return Grade.unlabelled(
                f'the label {shown(label)} names no passages. Write it as ["a", "b"] or {{"a": 2, "b": 1}}'
            )
        return {name: float(n) for name, n in given.items() if name and n and n > 0} or NOT_APPLICABLE

    def _entries(self, value: Any) -> Any:
        # Read as JSON, the text [3.10, 4] would name 3.1.
        is_plain = isinstance(value, str) and not any(mark in value for mark in "\"'{")
        entries = value if is_plain else parsed_answer(value)
        if not isinstance(entries, str):
            return entries
        text = entries.strip()
        inside = text[1:-1] if text.startswith("[") and text.endswith("]") else text
        return [part for part in inside.split(self.separator) if part.strip()]


def _named(ids: list[str]) -> str:
    names = [excerpt(name, 60) for name in ids[:_MOST_NAMED]] + ["…"] * (len(ids) > _MOST_NAMED)
    return f"[{', '.join(names)}]" if names else ""
