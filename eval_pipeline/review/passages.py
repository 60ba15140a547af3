"""A retrieval as a ranked list, with the right passages marked."""

from collections.abc import Mapping
from dataclasses import dataclass

from eval_pipeline.grading.check import Check
from eval_pipeline.grading.checks.retrieval import Retrieval
from eval_pipeline.records.grade import Graded
from eval_pipeline.records.passage import Passage, passages_in
from eval_pipeline.records.result import Step


@dataclass(frozen=True)
class RankedPassage:
    passage: Passage
    name: str | None
    is_right: bool = False
    is_past_k: bool = False


@dataclass(frozen=True)
class RankedPassages:
    passages: list[RankedPassage]
    lacking: list[str]
    """The right ones that this search did not find."""
    k: int | None = None


def ranked_passages(step: Step, checks: Mapping[str, Check], graded: Graded | None) -> RankedPassages:
    """Without grades, as in a blind audit, nothing is marked."""
    passages = passages_in(step.output)
    for name, check in checks.items():
        facts = graded and graded.grades[name].facts
        if not (isinstance(check, Retrieval) and facts):
            continue
        if check.turn in (None, step.turn or 1) and check.step in (None, step.name):
            ids, right = [passage.id(check.by) for passage in passages], facts["right"]
            ranked = [
                RankedPassage(p, own if check.by else p.name, own in right, rank > (check.k or rank))
                for rank, (p, own) in enumerate(zip(passages, ids, strict=True), 1)
            ]
            return RankedPassages(ranked, [one for one in right if one not in ids], check.k)
    return RankedPassages([RankedPassage(passage, passage.name) for passage in passages], [])
