"""What is doubtful about valid labels: repeats, conflicts, labels made by a model, and private data."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from eval_pipeline.expressions.frame import Unevaluable
from eval_pipeline.grading.checks.labels import label_text
from eval_pipeline.labels.near_duplicates import near_duplicates
from eval_pipeline.labels.private_data import Kind, kinds_in
from eval_pipeline.records.case import Case
from eval_pipeline.records.values import as_text, counted
from eval_pipeline.suite.suite import Suite
from eval_pipeline.tables.cells import fold
from eval_pipeline.tables.headers import name_key

_SOURCES = {"source", "labelsource", "labelledby", "labeledby", "annotator"}
_MODEL = re.compile(
    r"(?<![a-z])(models?|llms?|ai|synthetic|generated|machine|auto|(chat)?gpt|claude|haiku|sonnet|opus|gemini"
    r"|llama|mistral|qwen|deepseek|grok|openai|anthropic|o[134])(?![a-z])"
)
_ADDRESS = re.compile(r"://|@|^www\.")
_SHOWN = 3


@dataclass(frozen=True)
class Doubt:
    """A warning about some cases. The message gives their lines, and never their text."""

    kind: Literal["near_duplicates", "conflicting_labels", "empty_inputs", "model_labelled", "private_data"]
    message: str
    groups: list[list[str]]
    """Case ids: those that are alike together, or else all in one group."""


def doubts(suite: Suite) -> list[Doubt]:
    """Everything doubtful, in time that grows with the size of the file."""
    return [*_repeats(suite), *_model_labelled(suite), *_private(suite)]


def _repeats(suite: Suite) -> Iterator[Doubt]:
    if not (suite.settings.cases.input or suite.settings.user_columns):
        return
    texts = {case.id: _input_texts(case) for case in suite.cases}
    if empty := [case for case in suite.cases if not any(texts[case.id])]:
        message = f"the inputs are empty in {_cases(empty)}. Fill them in, or delete any row that is no case."
        yield Doubt("empty_inputs", message, _ids([empty]))
    cases = [case for case in suite.cases if any(texts[case.id])]
    groups = [[cases[at] for at in group] for group in near_duplicates([texts[case.id] for case in cases])]
    if not groups:
        return
    labels = _labels(suite)
    equal: dict[tuple[str, ...], list[Case]] = defaultdict(list)
    for case in (case for group in groups for case in group):
        equal[tuple(map(fold, texts[case.id]))].append(case)
    if conflicts := [group for group in equal.values() if _disagree(group, labels)]:
        message = (
            f"conflicting labels: equal inputs have different labels in {_groups(conflicts)}. "
            "No answer can be right for both: mend one, or add the input that tells them apart."
        )
        yield Doubt("conflicting_labels", message, _ids(conflicts))
    mixed = sum(_disagree(group, labels) for group in groups)
    message = (
        f"near-duplicates: {counted(sum(map(len, groups)), 'case')} have equal or nearly equal inputs, in "
        f"{_groups(groups)}{f', {mixed:,} of them with different labels' if mixed else ''}. "
        "Repeats make intervals look narrower than they are: keep one of each, unless they differ on purpose."
    )
    yield Doubt("near_duplicates", message, _ids(groups))


def _input_texts(case: Case) -> list[str]:
    """A file that is passed by path is like another only if all the inputs are equal."""
    return [case.input_hash if name in case.paths else as_text(v).strip() for name, v in case.inputs.items()]


def _labels(suite: Suite) -> list[dict[str, str]]:
    """For each expression that gives a right answer, its value by case id."""
    checks = suite.settings.checks.values()
    texts = {text for c in checks for key, text in c.expressions().items() if key in c.of_case}
    return [
        {
            case.id: fold(label)
            for case, value in zip(suite.cases, suite.frame.evaluate(text), strict=True)
            if not isinstance(value, Unevaluable) and (label := label_text(value))
        }
        for text in texts
    ]


def _disagree(group: Sequence[Case], labels: list[dict[str, str]]) -> bool:
    return any(len({of[case.id] for case in group if case.id in of}) > 1 for of in labels)


def _model_labelled(suite: Suite) -> Iterator[Doubt]:
    for column in suite.columns:
        if name_key(column) not in _SOURCES or column in suite.settings.cases.input:
            continue
        sources = {fold(as_text(case.row[column])) for case in suite.cases}
        models = {
            text for text in sources if len(text) < 60 and _MODEL.search(text) and not _ADDRESS.search(text)
        }
        if cases := [case for case in suite.cases if fold(as_text(case.row[column])) in models]:
            message = (
                f"{column} says that a model made the label of {_cases(cases)}. "
                "Scores on those measure agreement with that model: have a person check a sample."
            )
            yield Doubt("model_labelled", message, _ids([cases]))


def _private(suite: Suite) -> Iterator[Doubt]:
    found: dict[tuple[str, Kind], list[Case]] = defaultdict(list)
    for case in suite.cases:
        for column, value in (case.row | case.inputs).items():
            for kind in kinds_in(value, column):
                found[column, kind].append(case)
    for (column, kind), cases in found.items():
        remedy = (
            "Revoke it if it is real" if kind is Kind.KEY else "If it is real, keep it out of git and models"
        )
        message = (
            f"{column} seems to hold {kind} in {_cases(cases)}. {remedy}: `scrub` writes a copy without."
        )
        yield Doubt("private_data", message, _ids([cases]))


def _ids(groups: Sequence[Sequence[Case]]) -> list[list[str]]:
    return [[case.id for case in group] for group in groups]


def _lines(cases: Sequence[Case]) -> str:
    lines = sorted({case.line for case in cases})
    listed = ", ".join(map(str, lines[:_SHOWN])) + (", …" if len(lines) > _SHOWN else "")
    return f"line{'s' if len(lines) > 1 else ''} {listed}"


def _cases(cases: Sequence[Case]) -> str:
    return f"{counted(len(cases), 'case')} ({_lines(cases)})"


def _groups(groups: Sequence[Sequence[Case]]) -> str:
    first = sorted(groups, key=lambda group: min(case.line for case in group))[:_SHOWN]
    return (
        f"{counted(len(groups), 'group')} ({'; '.join(map(_lines, first))}{'; …' * (len(groups) > _SHOWN)})"
    )
