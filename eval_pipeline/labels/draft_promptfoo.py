"""Turns the assertions in promptfoo's CSV tests into checks."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from eval_pipeline.expressions.frame import Frame
from eval_pipeline.expressions.syntax import literal
from eval_pipeline.labels.draft_checks import DraftChecks, Keys, in_sql, judge
from eval_pipeline.records.values import as_text, counted

_ASSERTION = (
    r"^(?:[a-z][a-z0-9-]*(?::|\([0-9.]+\)(?::|$))"
    r"|(?:not-)?(?:(?:is|contains|context)-[a-z-]+|[a-z]+-relevance|moderation|guardrails)$)"
)
"""A promptfoo assertion.

It is matched by form and not by a list of types, so that a type that promptfoo adds is not taken for literal
text.
"""
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_RUBRICS = ("llm-rubric", "grade")
_UNAPPLIED = ("__prefix", "__suffix", "__threshold", "__config:")
_OUTPUT = "output::VARCHAR"


def is_assertion(column: str) -> bool:
    return column.startswith("__expected")


def is_reserved(column: str) -> bool:
    return column.startswith("__")


def is_slice(column: str) -> bool:
    return column.startswith("__metadata:") and not column.endswith("[]")


def variables_in(values: Mapping[str, list[Any]]) -> set[str]:
    """The columns that assertions take a value from."""
    cells = (as_text(cell) for column in filter(is_assertion, values) for cell in values[column])
    return {
        name
        for cell in cells
        for inner in re.findall(r"\{\{(.*?)\}\}", cell)
        for name in re.findall(r"\w+", inner)
    }


def assertion_checks(values: Mapping[str, list[Any]]) -> DraftChecks:
    """A check for each type of assertion in each column. A type with no match here is ungraded."""
    checks: dict[str, Keys] = {}
    offered: dict[str, Keys] = {}
    graded: set[str] = set()
    ungraded: Counter[str] = Counter()
    for column in filter(is_assertion, values):
        cell = f"trim(coalesce({in_sql(column)}::VARCHAR, ''))"
        by_prefix: dict[str, list[str]] = {}
        for text in filter(None, (as_text(value).strip(" ") for value in values[column])):
            by_prefix.setdefault(_prefix(text), []).append(text)
        for prefix, texts in by_prefix.items():
            kind = prefix.rstrip(":") or "equals"
            name = _unused(re.sub(r"\W+", "_", kind + column.removeprefix("__expected")).strip("_"), checks)
            when, value = _has_prefix(cell, prefix), _value(cell, prefix, texts, values)
            check = _check(prefix, value)
            beyond = [text for text in texts if not (check and _is_plain(kind, text[len(prefix) :], values))]
            if check and len(beyond) < len(texts):
                listed = f"{cell} IN ({', '.join(map(literal, dict.fromkeys(beyond)))})"
                checks[name] = {**check, "when": f"{when} AND NOT {listed}" if beyond else when}
                graded.add(kind)
                when = listed
            if beyond:
                checks[f"{name}_not_graded"] = {"type": "exact", "expected": "NULL", "when": when}
                ungraded[kind] += len(beyond)
            if kind in _RUBRICS:
                rubric = "The output meets the requirement that is given as the reference."
                offered[name] = {**judge(rubric, value), "when": when}
    summary = f"promptfoo's {', '.join(sorted(graded))}" if graded else "none"
    return DraftChecks(summary, checks, offered, _notes(ungraded, bool(offered), list(values)))


def _prefix(text: str) -> str:
    """The type with its colon, or all of an assertion that has no value. Empty for a literal answer."""
    return "".join(text.partition(":")[:2]) if re.match(_ASSERTION, text) else ""


def _unused(name: str, checks: dict[str, Keys]) -> str:
    return _unused(f"{name}_again", checks) if {name, f"{name}_not_graded"} & checks.keys() else name


def _has_prefix(cell: str, prefix: str) -> str:
    if not prefix:
        return f"{cell} <> '' AND NOT regexp_matches({cell}, {literal(_ASSERTION)})"
    return (
        f"starts_with({cell}, {literal(prefix)})" if prefix.endswith(":") else f"{cell} = {literal(prefix)}"
    )


def _value(cell: str, prefix: str, texts: list[str], values: Mapping[str, list[Any]]) -> str:
    value = f"trim(substr({cell}, {len(prefix) + 1}))" if prefix else cell
    for written, name in {m[0]: m[1] for text in texts for m in _VARIABLE.finditer(text)}.items():
        if name in values:
            value = f"replace({value}, {literal(written)}, coalesce({in_sql(name)}::VARCHAR, ''))"
    return value


def _check(prefix: str, value: str) -> Keys | None:
    negated, kind = prefix.startswith("not-"), prefix.removeprefix("not-")
    if kind in ("", "equals:") and not negated:
        return {"type": "exact", "expected": value}
    if prefix == "is-json":
        return {"type": "json"}
    if (match := re.fullmatch(r"(i?)contains(?:-(any|all))?:", kind)) and not (negated and match[2] == "all"):
        texts = {"expected": value, "separator": ","} if match[2] else {"expected": f"[{value}]"}
        need = "none" if negated else match[2] or "all"
        return {"type": "contains", **texts, "need": need, "ignore_case": bool(match[1])}
    conditions = {
        "equals:": f"trim({_OUTPUT}) = {value}",
        "starts-with:": f"starts_with({_OUTPUT}, {value})",
        "regex:": f"regexp_matches({_OUTPUT}, {value})",
    }
    return {"type": "expect", "that": "NOT " * negated + conditions[kind]} if kind in conditions else None


def _is_plain(kind: str, value: str, values: Mapping[str, list[Any]]) -> bool:
    """Whether the value means here what it means to promptfoo."""
    rest = _VARIABLE.sub(lambda match: "x" if match[1] in values else match[0], value).strip()
    if re.search(r"\{\{|\{%|^file://|^package:", rest) or (not rest and kind != "is-json"):
        return False
    if kind.endswith("regex"):
        return Frame({}, 1).evaluate(f"regexp_matches('', {literal(rest)})")[0] in (True, False)
    return not (kind.endswith(("-any", "-all")) and re.search(r'"|\\,', rest))


def _notes(ungraded: Counter[str], has_rubrics: bool, columns: list[str]) -> list[str]:
    notes = []
    if ungraded:
        kinds = ", ".join(f"{kind} ({n})" for kind, n in ungraded.items())
        judges = " A paid judge for the rubrics is there as a comment." * has_rubrics
        notes.append(
            f"Cannot grade {counted(ungraded.total(), 'assertion')} of promptfoo's: {kinds}. Their cases "
            f"cannot pass until you replace the checks named …_not_graded in suite.yaml.{judges}"
        )
    if unapplied := [column for column in columns if column.startswith(_UNAPPLIED)]:
        notes.append(f"Not applied: promptfoo's {', '.join(unapplied)}.")
    return notes
