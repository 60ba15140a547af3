"""Blind relabelling: how well a person agrees with the labelled file, and with other people."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from eval_pipeline.grading.checks.labels import label_text
from eval_pipeline.records.annotation import Act, Annotation
from eval_pipeline.records.case import Case
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.records.values import digest
from eval_pipeline.review.open_suite import SAMPLE_SIZE
from eval_pipeline.stats.agreement import kappa_of_pairs
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.rates import wilson
from eval_pipeline.store.annotations import append_annotations
from eval_pipeline.suite.suite import Suite
from eval_pipeline.tables.cells import fold


def label_choices(suite: Suite, column: str) -> list[str]:
    """The column's vocabulary, or else the values that occur. Their order gives no case's label away."""
    declared = suite.settings.cases.columns.get(column)
    if declared and (declared.values or declared.type == "bool"):
        return [label_text(value) or "" for value in declared.values or (True, False)]
    texts = Counter(text for case in suite.shown_cases if (text := label_text(case.row[column])))
    return sorted({fold(text): text for text, _ in reversed(texts.most_common())}.values(), key=fold)


@dataclass(frozen=True)
class LabelAgreement:
    one: str
    other: str | None
    """The other person, or None for the labelled file."""
    n: int
    differences: list[tuple[Case, str, str]]
    kappa: Estimate

    @property
    def agreed(self) -> int:
        return self.n - len(self.differences)

    @property
    def share(self) -> Estimate:
        return wilson(self.agreed, self.n)


class Relabelling:
    """People label one column again, blind, on a random sample that is the same for everyone."""

    def __init__(self, suite: Suite, column: str) -> None:
        if column not in (known := suite.label_columns(only_classes=True)):
            raise BadInput(f'There is no column of classes "{column}". {suggest(column, known)}')
        self._folder, self.column, self.choices = suite.folder, column, label_choices(suite, column)
        labelled = [case for case in suite.shown_cases if label_text(case.row[column])]
        self.sample = sorted(labelled, key=lambda case: digest(["relabel", case.id]))[:SAMPLE_SIZE]

    def given(self, active: Sequence[Annotation]) -> dict[str, dict[str, str]]:
        """Returns each person's label, by case. One given for an input that has since changed is left out."""
        hashes = {case.id: case.input_hash for case in self.sample}
        labels: dict[str, dict[str, str]] = defaultdict(dict)
        for said in active:
            details, case_id = said.details or {}, said.case_id or ""
            ours = said.act is Act.RELABEL and details.get("column") == self.column
            if ours and case_id in hashes and hashes[case_id] == said.input_hash:
                labels[said.author][case_id] = label_text(details.get("value")) or ""
        return dict(labels)

    def left_for(self, author: str, active: Sequence[Annotation]) -> list[Case]:
        done = self.given(active).get(author, {})
        return [case for case in self.sample if case.id not in done]

    def record(self, case_id: str, value: str, author: str) -> Annotation:
        case = next((case for case in self.sample if case.id == case_id), None)
        if case is None:
            raise BadInput(f"Case {case_id} is not in the sample, since the labels changed. Reload the page.")
        if (label := next((c for c in self.choices if fold(c) == fold(value)), None)) is None:
            raise BadInput(f'"{value}" is not a value of {self.column}. {suggest(value, self.choices)}')
        details = {"column": self.column, "value": label}
        said = Annotation(author, Act.RELABEL, case.id, case.input_hash, details=details)
        append_annotations(self._folder, said)
        return said

    def agreements(self, active: Sequence[Annotation]) -> list[LabelAgreement]:
        """How each person agrees with the file, and each two with each other."""
        people = self.given(active)
        file = {case.id: label_text(case.row[self.column]) or "" for case in self.sample}
        found = [self._agreement(name, labels, None, file) for name, labels in people.items()]
        found += [self._agreement(*one, *other) for one, other in combinations(people.items(), 2)]
        return [agreement for agreement in found if agreement.n]

    def _agreement(
        self, one: str, first: Mapping[str, str], other: str | None, second: Mapping[str, str]
    ) -> LabelAgreement:
        both = [
            (case, first[case.id], second[case.id])
            for case in self.sample
            if case.id in first.keys() & second
        ]
        differences = [(case, a, b) for case, a, b in both if fold(a) != fold(b)]
        beyond_chance = kappa_of_pairs((fold(a), fold(b)) for _, a, b in both)
        return LabelAgreement(one, other, len(both), differences, beyond_chance)
