"""What is doubtful about valid labels: repeats, conflicts, labels made by a model, and private data."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from eval_pipeline.expressions.frame import Unevaluable
from eval_pipeline.grading.checks.labels import label_text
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

SIMILARITY = 0.8
"""The share of their runs of four characters that two near-duplicate texts have in common (Jaccard)."""

_RUN = 4
# A pair at the threshold shares a band 99.5% of the time: 1 - (1 - 0.8**4)**10.
_BANDS, _BAND_WIDTH = 10, 4
_MOST_PAIRS = 50_000
"""Texts made from one template are all somewhat alike, so only the likeliest pairs are compared."""
_CHUNK_CHARACTERS = 100_000
_SHORT = 60
"""In a text shorter than this, another number makes another question."""
_NUMBER = re.compile(r"\d+")
_PUNCTUATION = re.compile(r"[.,!?;:'\"’“”…]+(?= |$)|['\"’“]")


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
    """Returns, for each expression that gives a right answer, its value by case id."""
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


def near_duplicates(inputs: Sequence[Sequence[str]]) -> list[list[int]]:
    """Groups of positions whose texts are alike in every column, whatever their case and punctuation."""
    positions: dict[tuple[str, ...], list[int]] = {}
    for position, texts in enumerate(inputs):
        positions.setdefault(tuple(_PUNCTUATION.sub("", fold(text)) for text in texts), []).append(position)
    distinct = sorted(positions)
    leader = list(range(len(distinct)))

    def lead(at: int) -> int:
        while leader[at] != at:
            leader[at] = leader[leader[at]]
            at = leader[at]
        return at

    for a, b in _candidates([" ".join(texts).ljust(_RUN) for texts in distinct]):
        if lead(a) != lead(b) and all(map(_alike, distinct[a], distinct[b])):
            leader[lead(b)] = lead(a)
    groups: dict[int, list[int]] = {}
    for at, texts in enumerate(distinct):
        groups.setdefault(lead(at), []).extend(positions[texts])
    return sorted(sorted(group) for group in groups.values() if len(group) > 1)


def _alike(a: str, b: str) -> bool:
    if a == b:
        return True
    if min(len(a), len(b)) < _SHORT and _NUMBER.findall(a) != _NUMBER.findall(b):
        return False
    first, second = ({text[at : at + _RUN] for at in range(max(1, len(text) - _RUN + 1))} for text in (a, b))
    return len(first & second) >= SIMILARITY * len(first | second)


def _candidates(texts: list[str]) -> Iterator[tuple[int, int]]:
    """Pairs worth comparing: in each band, neighbours among the texts that agree on all of it."""
    if len(texts) < 2:
        return
    signatures = np.concatenate([_signatures(chunk) for chunk in _chunks(texts)])
    agreement: dict[tuple[int, int], float] = {}
    for band in np.split(signatures, _BANDS, axis=1):
        order = np.lexsort(band.T)
        a, b = order[:-1], order[1:]
        same = (band[a] == band[b]).all(axis=1)
        a, b = a[same], b[same]
        shares = (signatures[a] == signatures[b]).mean(axis=1)
        agreement.update(zip(zip(a.tolist(), b.tolist(), strict=True), shares.tolist(), strict=True))
    likely = [pair for pair, share in agreement.items() if share >= SIMILARITY - 0.2]
    yield from sorted(likely, key=lambda pair: -agreement[pair])[:_MOST_PAIRS]


def _chunks(texts: list[str]) -> Iterator[list[str]]:
    start = size = 0
    for at, text in enumerate(texts, 1):
        size += len(text)
        if size >= _CHUNK_CHARACTERS or at == len(texts):
            yield texts[start:at]
            start, size = at, 0


def _signatures(texts: list[str]) -> NDArray[np.uint32]:
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "replace"), np.uint32)
    runs = np.zeros(len(codes), np.uint32)
    for shift in range(_RUN):
        runs = (runs ^ np.roll(codes, -shift)) * np.uint32(0x9E3779B1)
        runs ^= runs >> 15
    lengths = np.array([len(text) for text in texts])
    ends = np.cumsum(lengths)
    for back in range(1, _RUN):
        # These runs reach into the next text, so each text's first run stands in for them.
        runs[ends - back] = runs[ends - lengths]
    factors = np.random.default_rng(0).integers(2**32, size=_BANDS * _BAND_WIDTH, dtype=np.uint32) | 1
    return np.stack([np.minimum.reduceat(runs * factor, ends - lengths) for factor in factors], axis=1)
