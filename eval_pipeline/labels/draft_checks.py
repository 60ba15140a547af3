"""The checks that fit a column of right answers."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from eval_pipeline.expressions.syntax import literal, path_expression
from eval_pipeline.grading.checks.call_lists import read_expected_calls
from eval_pipeline.grading.checks.matching import listed, parsed
from eval_pipeline.grading.rows import RESULT_NAMES
from eval_pipeline.labels.draft_names import CALLS, LABELS, PASSAGE_IDS, SEVERAL_LABELS
from eval_pipeline.labels.draft_values import NUMERAL, are_numbers, filled, is_sentence
from eval_pipeline.records.values import as_text

Keys = dict[str, Any]

_AFTER_HASHES = r"(?s).*####\s*([^\n]*\S)"
_BOXED = r"(?s).*\\(?:boxed|fbox)\s*\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}"
_FRACTION = r"-?\\[dt]?frac\{[0-9]+\}\{[0-9]+\}"
_ANSWER_FIELDS = {"text": {"answer_start"}, "aliases": {"value"}}
"""A field that lists the accepted answers, and the fields beside it by which such an object is known."""


@dataclass(frozen=True)
class DraftChecks:
    summary: str
    """How answers are graded, in a few words."""
    checks: dict[str, Keys]
    offered: dict[str, Keys] = field(default_factory=dict)
    """Checks that cost money, which are written as comments."""
    notes: list[str] = field(default_factory=list)
    """What is not graded, and what to do about it."""


def checks_for(label: str, values: list[Any], has_classes: bool) -> DraftChecks:
    labels = [parsed(value) for value in filled(values)]
    texts = [as_text(value) for value in labels]
    if label in PASSAGE_IDS:
        how = "the answer must list passages' ids, with these among them"
        return _one("retrieval", how, expected=reference(label), got="output")
    if label in CALLS and label in LABELS[1] and _are_calls(labels):
        note = "The check reads the trace, so have your system record its tool calls."
        calls = _one("expected_calls", "the system must call these tools", "calls", expected=reference(label))
        return replace(calls, notes=[note])
    if has_classes:
        return _one("label", "the answer must be that class", name="label", expected=reference(label))
    if are_numbers(labels):
        return _number("the answer's last number must equal it", reference(label))
    if _most_match(_AFTER_HASHES, texts):
        return _final_answer(
            _extracted(in_sql(label), _AFTER_HASHES), _AFTER_HASHES, texts, "what follows ####"
        )
    if _most_match(_BOXED, texts):
        return _final_answer(_extracted(in_sql(label), _BOXED), _BOXED, texts, "what is in \\boxed{}")
    is_message = all(
        isinstance(value, dict) and ("parts" in value or {"role", "content"} <= value.keys())
        for value in labels
    )
    if is_message or any(as_text(value).startswith("{'") for value in values):
        return _ungraded(label)
    if label in SEVERAL_LABELS and all(isinstance(value, list) for value in labels):
        return _one("overlap", "the answer must list the same items", expected=reference(label))
    if all(isinstance(value, dict) for value in labels):
        for key, beside in _ANSWER_FIELDS.items():
            if all({key, *beside} <= value.keys() for value in labels):
                return _exact(f"one of {label}.{key}", in_sql(label, key))
        return _one("fields", "the answer must have these fields", name="fields", expected=reference(label))
    answers = [item for value in labels for item in listed(value)]
    if 4 * sum(isinstance(a, dict) or is_sentence(as_text(a)) for a in answers) >= len(answers):
        return _ungraded(label)
    if 10 * sum(bool(re.search(r"\\(d?frac|sqrt|pi|text)\b", text)) for text in texts) >= len(texts):
        return _final_answer(f"{in_sql(label)}::VARCHAR", "(?s)(.*)", texts, "it")
    return _exact("one of its list" if isinstance(labels[0], list) else "that text", reference(label))


def judge(rubric: str, expected: str) -> Keys:
    return {"type": "judge", "model": "claude-haiku-4-5", "rubric": rubric, "expected": expected}


def reference(column: str) -> str:
    """The column, as a whole expression."""
    return f"cases.{column}" if column in RESULT_NAMES else column


def in_sql(column: str, *fields: str) -> str:
    """The column, as part of an expression."""
    return path_expression(("cases", column, *fields) if column in RESULT_NAMES else (column, *fields))


def _are_calls(labels: list[Any]) -> bool:
    lists = [read_expected_calls(label) for label in labels]
    return all(calls is not None and not any(" " in call.name for call in calls) for calls in lists)


def _one(kind: str, how: str, name: str = "answer", **keys: Any) -> DraftChecks:
    return DraftChecks(f"{kind}: {how}", {name: {"type": kind, **keys}})


def _number(how: str, expected: str) -> DraftChecks:
    return _one("number", how, expected=expected, pick="last")


def _exact(what: str, expected: str) -> DraftChecks:
    how = f"the answer must be {what} and nothing more, in any letter case"
    return _one("exact", how, expected=expected, ignore_case=True)


def _ungraded(label: str) -> DraftChecks:
    rubric = "The output agrees with the reference in substance. Its wording may differ."
    note = (
        f"Nothing is graded yet: a right answer need not match {label} word for word. "
        "Under `checks` in suite.yaml, uncomment the judge, which calls a paid model, or add your own."
    )
    return DraftChecks("none", {}, {"answer": judge(rubric, reference(label))}, [note])


def _most_match(pattern: str, texts: list[str]) -> bool:
    return sum(bool(re.match(pattern, text)) for text in texts) >= 0.9 * len(texts)


def _extracted(text: str, pattern: str) -> str:
    return f"nullif(regexp_extract({text}, {literal(pattern)}, 1), '')"


def _final_answer(expected: str, pattern: str, texts: list[str], what: str) -> DraftChecks:
    """Numbers are compared by value, and any other final answer as it is written, without spaces."""
    finals = [match[1] for text in texts if (match := re.match(pattern, text))]
    if are_numbers(finals):
        return _number(f"the answer's last number must equal {what}", expected)
    marked = _extracted("output::VARCHAR", _AFTER_HASHES if pattern == _AFTER_HASHES else _BOXED)
    got = f"coalesce({marked}, output::VARCHAR)"
    is_number = f"regexp_full_match({expected}, {literal(f'{NUMERAL}|{_FRACTION}')})"
    checks: dict[str, Keys] = {
        "number": {"type": "number", "when": is_number, "got": got, "expected": expected, "pick": "last"},
        "formula": {
            "type": "exact",
            "when": f"NOT {is_number}",
            "got": f"replace({got}, ' ', '')",
            "expected": f"replace({expected}, ' ', '')",
        },
    }
    note = "A final answer that is no number must be written as the label writes it: x+1 fails against 1+x."
    return DraftChecks(f"number or exact: the final answer must equal {what}", checks, notes=[note])
