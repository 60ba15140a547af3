"""Checks that give a score, and pass at a threshold."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from eval_pipeline.expressions.words import lowered, same_but_for_case
from eval_pipeline.grading.check import Item
from eval_pipeline.grading.checks.answers import AnswerCheck, AnswerComparison, broken_list
from eval_pipeline.grading.checks.choices import option_letters
from eval_pipeline.grading.checks.labels import label_text
from eval_pipeline.grading.checks.matching import (
    as_number,
    folded,
    is_broken_list,
    members,
    parsed_answer,
    shown,
)
from eval_pipeline.grading.metrics.measures import Mean, Measure, Sheet
from eval_pipeline.records.grade import Grade

_LOW_SCORE = "low score"
_NO_SCORE = ("", "nan", "na", "n/a", "#n/a", "<na>", "none", "null")


def scored(score: float, threshold: float, reason: str = "", kind: str = _LOW_SCORE) -> Grade:
    """The grade of a score, which `mean_score` can then average."""
    if score >= threshold:
        return Grade.passed(reason, score=score)
    return Grade.failed(
        f"score {score:.6g} is under {threshold:g}{reason and ': '}{reason}", kind, score=score
    )


def is_only_a_score(grade: Grade) -> bool:
    """Whether a failed grade names no kind of failure beyond its score."""
    return grade.kind in ("", _LOW_SCORE) and "score" in (grade.facts or {})


def mean_score(sheet: Sheet) -> dict[str, Measure]:
    return {"mean": mean_of(sheet, "score")}


def mean_of(sheet: Sheet, fact: str) -> Measure:
    """Over the results that have this score. One that failed without it counts as unknown."""
    scores = np.array(sheet.facts(fact), dtype=float)
    unknown = sheet.ungraded | (sheet.failed & np.isnan(scores))
    return Mean(sheet, scores, unknown, higher_is_better=True, is_score=True)


class Score(AnswerCheck):
    """Passes when a number, such as a benchmark's reward, reaches `threshold`. An empty or NaN score is
    ungraded, since whatever scores the results gave no verdict."""

    type: Literal["score"]
    threshold: float = 1.0

    def grade(self, item: Item) -> Grade:
        got = item.values["got"]
        if folded(got) in _NO_SCORE:
            return Grade.ungraded(f"there is no score: {self.got} is {folded(got, False) or 'empty'}")
        score = as_number(int(got) if isinstance(got, bool) else got)
        if score is None:
            return Grade.failed(f"{self.got} is {shown(got)}, not a number", "no number")
        return scored(float(score), self.threshold)

    def measures(self, sheet: Sheet) -> dict[str, Measure]:
        return mean_score(sheet)


class Overlap(AnswerComparison):
    """Passes when the answer's set of items overlaps enough with the expected set."""

    type: Literal["overlap"]
    by: Literal["jaccard", "precision", "recall", "f1"] = "jaccard"
    """How the overlap is scored."""
    threshold: float = Field(default=1.0, gt=0, le=1)
    separator: str = Field(default=",", min_length=1)
    """Splits a text into items. A list needs none."""
    ignore_case: bool = True

    def grade_answer(self, got: Any, item: Item) -> Grade:
        if is_broken_list(self.wanted(item)):
            return broken_list(self.wanted(item))
        answers, labels = (
            [folded(label_text(member), False) for member in members(value, self.separator)]
            for value in (parsed_answer(got), self.wanted(item))
        )
        if isinstance(got, str) and all(len(label) == 1 for label in labels):
            answers = sorted(option_letters(got) or answers)
        given, wanted = set(answers), set(labels)
        if self.ignore_case:
            given = {lowered(next((w for w in labels if same_but_for_case(a, w)), a)) for a in answers}
            wanted = set(map(lowered, labels))
        whole = {
            "jaccard": len(given | wanted),
            "precision": len(given),
            "recall": len(wanted),
            "f1": (len(given) + len(wanted)) / 2,
        }[self.by]
        # Giving nothing has no precision, and must not pass for it.
        score = len(given & wanted) / whole if whole else float(not wanted)
        parts = {"missing": wanted - given, "extra": given - wanted}
        reason = "; ".join(f"{name} {', '.join(sorted(part))}" for name, part in parts.items() if part)
        missed = parts["missing"] and (self.by != "precision" or not given)
        return scored(score, self.threshold, reason, "missing items" if missed else "extra items")

    def measures(self, sheet: Sheet) -> dict[str, Measure]:
        return mean_score(sheet)
