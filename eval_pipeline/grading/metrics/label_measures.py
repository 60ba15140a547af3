"""A label check's metrics, confusion matrix and reliability table."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eval_pipeline.grading.checks.labels import Label
from eval_pipeline.grading.metrics.measures import Flags, Indexes, Measure, Numbers, Rate, Sheet, ValueMeasure
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.stats import calibration
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.f1 import f1_scores

NO_ANSWER = "(no answer)"
NOT_A_LABEL = "(not a label)"


class LabelSheet:
    """A label check's sheet, with each label as its index in the classes, or -1."""

    def __init__(self, check: Label, sheet: Sheet) -> None:
        self.check, self.sheet = check, sheet
        self._index = {check.key(name): index for index, name in enumerate(sheet.classes)}
        self.expected, self.got = (self._indexes(sheet.facts(name)) for name in ("expected", "got"))

    def measures(self) -> dict[str, Measure]:
        sheet, expected, got = self.sheet, self.expected, self.got
        found: dict[str, Measure] = {"accuracy": sheet.rate(sheet.passed, sheet.graded, sheet.ungraded)}
        for index, name in enumerate(sheet.classes):
            could_be = sheet.ungraded & ((expected == index) | (expected < 0))
            picked, could_not_be = sheet.graded & (got == index), sheet.ungraded & (expected != index)
            found[f"precision.{name}"] = Rate(sheet, picked & sheet.passed, picked, could_be, could_not_be)
            found[f"recall.{name}"] = sheet.rate(sheet.passed, sheet.graded & (expected == index), could_be)
            found[f"f1.{name}"] = F1(self, index)
        found["macro_f1"] = F1(self, None)
        return found | self._abstention() | self._costly() | self._calibration()

    def confusion(self) -> dict[str, dict[str, int]]:
        """Graded results, by expected label and then by answer."""
        classes, answers = self.sheet.classes, self.sheet.facts("got")
        table: dict[str, Counter[str]] = {name: Counter() for name in classes}
        for row in np.flatnonzero(self.sheet.graded & (self.expected >= 0)):
            if self.got[row] >= 0:
                answer = classes[self.got[row]]
            elif answers[row] is None:
                answer = NO_ANSWER
            else:
                answer = (
                    str(self.check.key(answers[row])) if self.check.abstains(answers[row]) else NOT_A_LABEL
                )
            table[classes[self.expected[row]]][answer] += 1
        return {name: dict(sorted(counts.items())) for name, counts in table.items() if counts}

    def reliability(self) -> list[calibration.Bin]:
        known = ~np.isnan(self._confidence)
        if not known.any():
            return []
        return calibration.reliability(
            self._confidence[known], self.sheet.passed[known], self.sheet.case_index[known]
        )

    @cached_property
    def f1(self) -> list[tuple[list[Estimate], Estimate]]:
        """The scores as seen, then the least and the most that the ungraded rows could make of them."""
        sheet, n = self.sheet, len(self.sheet.classes)
        rows = sheet.graded & (self.expected >= 0)
        seen = f1_scores(self.expected[rows], self.got[rows], sheet.case_index[rows], n)
        return [seen, *self._f1_bounds()] if sheet.ungraded.any() and n else [seen] * 3

    def _f1_bounds(self) -> Iterator[tuple[list[Estimate], Estimate]]:
        sheet, n = self.sheet, len(self.sheet.classes)
        weight = 1 / np.maximum(sheet.per_case(sheet.graded | sheet.ungraded), 1)[sheet.case_index]

        def total(rows: Flags, labels: Indexes) -> Numbers:
            rows = rows & (labels >= 0)
            return np.bincount(labels[rows], weight[rows], n).astype(float)

        def bound(
            hits: Numbers, misses: Numbers, newcomers: Flags, score: float
        ) -> tuple[list[Estimate], Estimate]:
            """Returns the worst or best scores that the ungraded rows allow.

            Each of the `newcomers` rows may bring a further class, with that score, into the average.
            """
            values = 2 * hits / (2 * hits + misses).clip(1e-12)
            further = min(int(newcomers.sum()), n - int(occurs.sum()))
            macro = float(values[occurs].sum() + further * score) / max(int(occurs.sum()) + further, 1)
            return [Estimate(float(v), None, None, "bound") for v in values], Estimate(
                macro, None, None, "bound"
            )

        hits, awaited = total(sheet.passed, self.expected), total(sheet.ungraded, self.expected)
        misses = total(sheet.failed, self.expected) + total(sheet.failed, self.got)
        occurs, unlabelled = hits + misses + awaited > 0, sheet.ungraded & (self.expected < 0)
        # At worst an ungraded row is a miss of its own class and a false alarm of another.
        yield bound(hits, misses + weight[sheet.ungraded].sum(), np.append(sheet.ungraded, unlabelled), 0.0)
        yield bound(hits + awaited + weight[unlabelled].sum(), misses, unlabelled, 1.0)

    def _indexes(self, labels: list[str | None]) -> Indexes:
        known = {label: self._index.get(self.check.key(label), -1) for label in set(labels)}
        return np.array([known[label] for label in labels], np.int64)

    def _having_class(self, labels: Indexes, test: Callable[[str], bool]) -> Flags:
        return np.isin(labels, [index for index, name in enumerate(self.sheet.classes) if test(name)])

    def _abstention(self) -> dict[str, Measure]:
        if not self.check.abstain:
            return {}
        sheet = self.sheet
        abstained = np.array([bool(fact) for fact in sheet.facts("abstained")], bool)
        pick_due = ~self._having_class(self.expected, self.check.abstains)
        return {
            "wrong": sheet.count(sheet.failed & ~abstained),
            "missed": sheet.count(sheet.failed & abstained),
            "abstain_rate": sheet.rate(abstained, sheet.graded, sheet.ungraded, higher_is_better=False),
            "pick_recall": sheet.rate(sheet.passed, sheet.graded & pick_due, sheet.ungraded & pick_due),
        }

    def _costly(self) -> dict[str, Measure]:
        if not (costly := self.check.costly):
            return {}
        sheet, key = self.sheet, self.check.key
        at_risk = self._having_class(self.expected, lambda name: key(name) == key(costly.expected))
        answers = {key(answer) for answer in costly.got}
        made = np.array([not answers or key(answer) in answers for answer in sheet.facts("got")], bool)
        unknown = sheet.ungraded & (at_risk | (self.expected < 0))
        return {
            "costly": sheet.rate(sheet.failed & made, sheet.graded & at_risk, unknown, higher_is_better=False)
        }

    @cached_property
    def _confidence(self) -> Numbers:
        return np.array(self.sheet.facts("confidence"), float)

    def _calibration(self) -> dict[str, Measure]:
        if self.check.confidence is None:
            return {}
        unknown = (self.sheet.graded | self.sheet.ungraded) & np.isnan(self._confidence)
        scores = {"ece": calibration.ece, "brier": calibration.brier}
        return {
            name: Calibration(self.sheet, self._confidence, unknown, score) for name, score in scores.items()
        }


@dataclass(frozen=True)
class F1(Measure):
    labels: LabelSheet
    index: int | None
    """The class, or None for the macro average."""

    def metric(self) -> Metric:
        labels, sheet = self.labels, self.labels.sheet
        seen, least, most = (macro if self.index is None else each[self.index] for each, macro in labels.f1)
        rows = sheet.graded
        if self.index is not None:
            rows = rows & ((labels.expected == self.index) | (labels.got == self.index))
        n, ungraded = (int(np.count_nonzero(sheet.per_case(flags))) for flags in (rows, sheet.ungraded))
        return self._bounded(seen, n, ungraded, least, most)


@dataclass(frozen=True)
class Calibration(ValueMeasure):
    score: Callable[[Numbers, Flags, Indexes], Estimate]

    def estimate(self, values: Numbers, case_index: Indexes) -> Estimate:
        return self.score(values, self.sheet.passed[self.known], case_index)
