"""How the answers of a `label` check may go wrong: by class, by pair of classes, or outside the classes."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from eval_pipeline.expressions.words import has_text
from eval_pipeline.grading.checks.labels import Label
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.values import excerpt
from eval_pipeline.stats.resampling import Ints
from eval_pipeline.triage.conditions import FEWEST_CASES, one_of
from eval_pipeline.triage.confusions import FEW_CLASSES, ConfusionGroup
from eval_pipeline.triage.leads.lead import Candidate, LeadKind, Outcomes, Place, Way

_HARDLY = 0.2
_ALL_FAIL_BY_CHANCE = 0.05
_MOST_NAMED = 3
_MOST_WRITTEN = 50
_WRAPPED = "the label is in the answer, among other words"
_OTHER_WORDS = "the labels and the answers use different words"
_NO_CLASS = "the answer is no class at all"


class ClassLeads:
    """The groups of one check. `evaluate` gives each result's value of an expression."""

    def __init__(
        self,
        name: str,
        check: Label,
        classes: Sequence[str],
        results: Outcomes,
        evaluate: Callable[[str], Sequence[Any]],
    ) -> None:
        self._name, self._check, self._results, self._evaluate = name, check, results, evaluate
        self._classes = {check.key(one): one for one in classes}
        self._labelled: dict[str, list[int]] = defaultdict(list)
        self._given: Counter[str] = Counter()
        self._wrong: dict[tuple[str, str], list[int]] = defaultdict(list)
        """The failures by their label and their answer, which is not empty."""
        for index, graded in enumerate(results.graded):
            grade = graded.grades[name]
            if "got" in (facts := grade.facts or {}):
                label, answer = self._spelled(facts["expected"]), self._spelled(facts["got"])
                self._labelled[label].append(index)
                self._given[answer] += 1
                if grade.outcome is Outcome.FAILED and answer:
                    self._wrong[label, answer].append(index)
        self._size = {label: float(results.weight[own].sum()) for label, own in self._labelled.items()}
        self._total = sum(self._size.values())
        self._family = self._failures(self._wrong)

    def candidates(self, confused: Sequence[ConfusionGroup]) -> Iterator[Candidate]:
        if not self._wrong:
            return
        # With hardly two cases a label, the labels are answers and no classes.
        if len(self._labelled) > max(FEW_CLASSES, self._total / 2):
            yield from self._wrapped([pair for pair in self._wrong if _holds_label(*pair)])
            return
        yield from self._outside_the_classes()
        if len(self._classes) > 2:
            yield from self._never_given()
            yield from self._confusions(confused)
        yield from self._too_often_given()
        yield from self._weak_classes()

    def _outside_the_classes(self) -> Iterator[Candidate]:
        abstains, known = self._check.abstains, set(self._classes.values())
        pairs = [pair for pair in self._wrong if pair[1] not in known and not abstains(pair[1])]
        if not pairs or len(known) < 2:
            return
        members = self._failures(pairs)
        for name in (_WRAPPED, _OTHER_WORDS, _NO_CLASS):
            yield Way(f"{self._name}: {name}", LeadKind.NO_CLASS, members, only_a_name=True)
        if 2 * len(self._failures(pair for pair in pairs if _holds_label(*pair))) > len(members):
            yield from self._wrapped(pairs)
            return
        # The cases may lack a class that the system rightly knows. Classes seen once tell how likely that is.
        share = 2 * sum(size < 1.5 for size in self._size.values()) / self._total
        for_label: Counter[str] = Counter()
        words, when = {}, None
        for label, answer in sorted(pairs, key=lambda pair: -len(self._wrong[pair])):
            # Another word for a class is given for that class alone, and its own name hardly ever.
            times = len(self._wrong[label, answer])
            if times >= 0.6 * self._given[answer] and times >= max(2, 0.3 * len(self._labelled[label])):
                words[answer], for_label[label] = label, for_label[label] + times
        if 2 * for_label.total() > len(members):
            name, kind = _OTHER_WORDS, LeadKind.VOCABULARY
            detail = f"It answers {_listed([f'{answer} for {label}' for answer, label in words.items()])}."
            detail += " Look at how the system names the classes, and how it reads the model's reply."
        elif len({answer for _, answer in pairs}) == 1 < len(pairs):
            name, kind = f"many classes taken for {_short(pairs[0][1])}", LeadKind.NO_CLASS
            detail, when = "That answer is no class at all.", self._when(members, self._check.got)
        else:
            name, kind = _NO_CLASS, LeadKind.NO_CLASS
            commonest = sorted({answer for _, answer in pairs}, key=lambda one: (-self._given[one], one))
            detail = f"Such as: {_listed(commonest)}."
        yield Way(
            f"{self._name}: {name}", kind, members, when, family=self._family, share=share, detail=detail
        )

    def _wrapped(self, pairs: Sequence[tuple[str, str]]) -> Iterator[Candidate]:
        if pairs:
            example = next(answer for label, answer in pairs if _holds_label(label, answer))
            detail = f"Such as: {_short(example)}"
            yield Way(f"{self._name}: {_WRAPPED}", LeadKind.NO_CLASS, self._failures(pairs), detail=detail)

    def _never_given(self) -> Iterator[Candidate]:
        rate = float(np.average(self._results.failed, weights=self._results.weight))
        rare = [
            label
            for label, own in self._labelled.items()
            if self._given[label] <= _HARDLY * len(own)
            and rate ** (self._size[label] - self._given[label]) <= _ALL_FAIL_BY_CHANCE
        ]
        if not rare:
            return
        rare.sort(key=lambda label: (self._given[label], -self._size[label], label))
        never = [label for label in rare if not self._given[label]]
        first = never or rare
        what = f"{_short(first[0])} is" if len(first) == 1 else f"{len(first):,} classes are"
        more = f", and {len(rare) - len(first):,} more hardly ever" if len(first) < len(rare) else ""
        members = np.concatenate([self._labelled[label] for label in rare])
        yield Place(
            f"{self._name}: {what} {'never' if never else 'hardly ever'} given{more}",
            LeadKind.NEVER_GIVEN,
            members,
            self._when(members, self._check.expected),
            tried=math.comb(len(self._labelled), min(len(rare), _MOST_WRITTEN)),
            detail=f"They are {_listed(rare, max(5, min(len(never), 10)))}." if rare[1:] else "",
        )

    def _confusions(self, confused: Sequence[ConfusionGroup]) -> Iterator[Candidate]:
        count, known = len(self._classes), set(self._classes.values())
        common = [p for p, own in self._wrong.items() if len(own) >= FEWEST_CASES - 1 and p[1] in known]
        groups = {f"{self._name}: {_short(a)} taken for {_short(b)}": [(a, b)] for a, b in common}
        for a, b in common:
            if (b, a) in common:
                first, second = map(_short, sorted((a, b)))
                groups[f"{self._name}: {first} and {second} confused"] = [(a, b), (b, a)]
        for group in confused:
            if group.check == self._name and 2 < len(classes := list(map(self._spelled, group.classes))) <= 4:
                groups[group.name] = [(a, b) for a in classes for b in classes if a != b]
        for name, pairs in groups.items():
            members = self._failures(pairs)
            yield Way(
                name,
                LeadKind.CONFUSION,
                members,
                self._when(members, self._check.expected, self._check.got),
                family=self._family,
                share=sum(self._size.get(a, 0) / self._total * self._chance(a, b) for a, b in pairs),
                tried=2 * math.comb(count, len({one for pair in pairs for one in pair})),
            )

    def _too_often_given(self) -> Iterator[Candidate]:
        by_answer, wrong = defaultdict(list), Counter[str]()
        for pair, own in self._wrong.items():
            by_answer[pair[1]].append(pair)
            wrong[pair[0]] += len(own)
        for answer, pairs in by_answer.items():
            if (
                len(members := self._failures(pairs)) < FEWEST_CASES
                or self._size.get(answer, 0) == self._total
            ):
                continue
            if abstains := self._check.abstains(answer):
                name = f"abstains too often ({_short(answer)})"
            elif len(pairs) > 1 and answer in self._classes.values():
                name = f"many classes taken for {_short(answer)}"
            else:
                continue
            chances = (n * self._chance(label, answer) for label, n in wrong.items() if label != answer)
            yield Way(
                f"{self._name}: {name}",
                LeadKind.TOO_OFTEN_GIVEN,
                members,
                self._when(members, self._check.got),
                family=self._family,
                share=1 / max(2, len(self._classes)) if abstains else sum(chances) / wrong.total(),
                tried=len(self._classes),
            )

    def _weak_classes(self) -> Iterator[Candidate]:
        among = self._results.flags(np.concatenate(list(self._labelled.values())))
        answers = defaultdict(list)
        for label, answer in self._wrong:
            answers[label].append(answer)
        for label, given in answers.items():
            members = np.array(self._labelled[label])
            # A failure of another check, or an empty answer, is not of this group.
            wrong = self._results.flags(self._failures((label, answer) for answer in given))
            members = members[wrong[members] | ~self._results.failed[members]]
            one = len(given) == 1
            how = f"taken for {_short(given[0])}" if one else "is often missed"
            yield Place(
                f"{self._name}: {_short(label)} {how}",
                LeadKind.CONFUSION if one else LeadKind.CLASS,
                members,
                self._when(np.flatnonzero(wrong), self._check.expected, *[self._check.got] * one),
                among=among,
                tried=len(self._labelled),
                detail="" if self._given[label] else f"It never answers {_short(label)}.",
            )

    def _chance(self, label: str, answer: str) -> float:
        """How likely a wrong answer is this one, if it is any other class or follows the classes' sizes."""
        by_size = self._size.get(answer, 0) / max(1.0, self._total - self._size.get(label, 0))
        return max(1 / max(1, len(self._classes) - 1), by_size)

    def _spelled(self, label: str | None) -> str:
        return self._classes.get(self._check.key(label), label or "")

    def _failures(self, pairs: Iterable[tuple[str, str]]) -> Ints:
        return np.array([index for pair in pairs for index in self._wrong.get(pair, ())], np.int64)

    def _when(self, members: Ints, *expressions: str) -> str | None:
        """Returns that each expression has one of its values in these results, as they are written."""
        parts = []
        for expression in expressions:
            values = [self._evaluate(expression)[index] for index in members.tolist()]
            if not values or not all(isinstance(value, str | int | float) for value in values):
                return None
            if len(distinct := sorted(set(values), key=str)) > _MOST_WRITTEN:
                return None
            subject = expression if expression.replace(".", "_").isidentifier() else f"({expression})"
            parts.append(subject.join(one_of(distinct).expression))
        return " and ".join(parts)


def _holds_label(label: str, answer: str) -> bool:
    # An underscore must end no word here, since `not_spam` is another name than `spam`.
    label, answer = label.replace("_", "0"), answer.replace("_", "0")
    # A letter that names a choice counts only in its own case, since "a" is a word.
    return has_text(answer, label, ignore_case=len(label) > 1, whole_words=True)


def _short(label: str) -> str:
    return excerpt(label, 60)


def _listed(items: Collection[str], most: int = _MOST_NAMED) -> str:
    named = ", ".join(map(_short, list(items)[:most]))
    return named if len(items) <= most else f"{named} and {len(items) - most:,} more"
