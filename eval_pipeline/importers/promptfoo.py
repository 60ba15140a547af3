"""promptfoo's results, as `promptfoo eval -o` writes them in JSON or JSON Lines."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from eval_pipeline.grading.check import GradedBy
from eval_pipeline.importers.messages import Conversation, is_message, read_message, stop_of
from eval_pipeline.importers.recording import ImportedScore, LoggedTrace, moment, parsed, without
from eval_pipeline.importers.source import LogFormat, NumberedRecord, Source
from eval_pipeline.importers.tokens import Tokens, read_tokens
from eval_pipeline.records.values import as_text, digest
from eval_pipeline.runtime.reasoning import FIELDS as REASONING_FIELDS
from eval_pipeline.suite.follow import FieldNames

VERDICT = "success"
_ASSERTION_FAILED, _ERROR = 1, 2
_BY_MODEL = re.compile(
    r"(not-)?(.*-rubric|model-graded.*|factuality|g-eval|.*-relevance|context-.*|select-best|moderation"
    r"|classifier|pi|trajectory:goal-success|promptfoo:redteam.*)"
)
_GRADER_FAILED = re.compile(r"API (call )?error|Could not extract JSON|No output$")
"""How a model grader's failure reads in releases that do not mark it."""
_THINKING = re.compile(
    r"Thinking: (.*)\nSignature: \S*\n*(.*)|Thinking: (.*)\n\n(.*)|Redacted Thinking: ()\S*\n*(.*)", re.DOTALL
)
_SIMULATED_NOTE = "promptfoo adds a simulated user's tokens to the agent's, so those tests' are unknown."
_THINKING_NOTE = (
    'promptfoo wrote the reasoning before each answer, after "Thinking:", and its assertions read both. '
    "The reasoning is now in the trace. Where its end is not marked, the last paragraph is taken for the "
    "answer. To avoid that, set `showThinking: false` on the provider."
)


def is_result(value: Any) -> bool:
    return isinstance(value, dict) and {"success", "provider", "prompt", "vars"} <= value.keys()


def summary_of(value: Any) -> dict[str, Any] | None:
    """The part of a results file that holds `results` and `timestamp`."""
    for summary in (value.get("results"), value) if isinstance(value, dict) else ():
        if isinstance(summary, dict) and isinstance(summary.get("results"), list) and "stats" in summary:
            return summary
    return None


class Results:
    """A test is a case, and each pair of provider and prompt is a variant."""

    def __init__(self, rows: Sequence[Any], timestamp: Any = None) -> None:
        self._timestamp = timestamp
        self._described: dict[str, set[str]] = defaultdict(set)
        self._columns: dict[str, set[str]] = defaultdict(set)
        for row in filter(is_result, rows):
            self._described[_description(row)].add(_test(row))
            self._columns[_provider(row)].add(_column(row))

    def read(self, row: dict[str, Any]) -> LoggedTrace:
        response, test = row.get("response") or {}, row.get("testCase") or {}
        reasoning, output = _without_reasoning(response.get("output"))
        prompt, tokens = parsed(row["prompt"].get("raw")), _tokens(row, response)
        if simulated := "promptfoo:simulated-user" in as_text(test.get("provider")):
            tokens = Tokens()
        chat = isinstance(prompt, list) and all(map(is_message, prompt))
        asked = prompt if chat else [{"role": "user", "content": row["prompt"].get("raw")}]
        answer = Conversation.of([*asked, {"reasoning": reasoning} | _reply(output)]).answer(tokens.usage)
        latency = None if response.get("cached") else row.get("latencyMs")
        seconds = None if latency is None else latency / 1000
        stop = stop_of("refusal" if response.get("isRefusal") else response.get("finishReason"))
        reason = row.get("failureReason")
        errored = reason == _ERROR or (reason != _ASSERTION_FAILED and not row.get("gradingResult"))
        error = as_text(row.get("error")) if errored else ""
        scores = [] if error else list(_scores(row))
        if error and output is not None and not response.get("error"):
            error, scores = "", [ImportedScore.ungraded(VERDICT, error)]
        description, provider = _description(row), _provider(row)
        columns = sorted(self._columns[provider])
        return LoggedTrace(
            description if description and len(self._described[description]) == 1 else _test(row),
            row["vars"],
            replace(answer, output=output, stop=stop, seconds=seconds, turns=None),
            error=error or None,
            scores=scores,
            labels=(test.get("metadata") or {}) | {"assert": _assertions(row), "description": description},
            repeat=as_text(row.get("testIdx", row.get("id"))),
            variant=f"{provider}-prompt{columns.index(_column(row)) + 1}" if columns[1:] else provider,
            setup=(f"prompt={digest(row['prompt'].get('label'))[:8]}",),
            log=as_text(self._timestamp),
            one_attempt=bool(self._timestamp),
            unread=tokens.unread,
            notes=[_THINKING_NOTE] * bool(reasoning) + [_SIMULATED_NOTE] * simulated,
            time=moment(self._timestamp),
        )


def _test_case(row: dict[str, Any]) -> dict[str, Any]:
    return row["testCase"] if isinstance(row.get("testCase"), dict) else {}


def _description(row: dict[str, Any]) -> str:
    return as_text(_test_case(row).get("description")).strip()


def _assertions(row: dict[str, Any]) -> Any:
    """The assertions, without a grader's settings, which may hold a key."""
    listed = _test_case(row).get("assert")
    kept = ("type", "value", "threshold", "metric")
    return (
        [{k: a[k] for k in kept if k in a} for a in listed if isinstance(a, dict)]
        if isinstance(listed, list)
        else None
    )


def _test(row: dict[str, Any]) -> str:
    """The same in every evaluation, unlike `testIdx`, which also differs by repeat."""
    return digest([row["vars"], _assertions(row), _description(row)])[:12]


def _provider(row: dict[str, Any]) -> str:
    provider = row["provider"]
    return as_text(provider.get("label") or provider.get("id") if isinstance(provider, dict) else provider)


def _column(row: dict[str, Any]) -> str:
    label = row["prompt"].get("label") if isinstance(row["prompt"], dict) else ""
    return as_text(row.get("promptIdx", label)).zfill(6)


def _without_reasoning(output: Any) -> tuple[str, Any]:
    """The reasoning, and the rest."""
    if isinstance(output, str) and (parts := _THINKING.fullmatch(output)):
        reasoning, rest = (part for part in parts.groups() if part is not None)
        return reasoning, rest
    if is_message(output) and (reasoning := read_message(output).reasoning):
        return reasoning, without(output, REASONING_FIELDS)
    return "", output


def _reply(output: Any) -> dict[str, Any]:
    if is_message(output) and output.get("role") == "assistant":
        return dict(output)
    if isinstance(output, list) and all(isinstance(call, dict) and "function" in call for call in output):
        return {"role": "assistant", "tool_calls": output}
    return {"role": "assistant", "content": as_text(output)}


def _tokens(row: dict[str, Any], response: dict[str, Any]) -> Tokens:
    stated = response.get("tokenUsage") or {}
    if not (stated.get("prompt") or stated.get("completion")):
        return Tokens()
    counts = {name: stated.get(name) for name in ("prompt", "completion", "total", "completionDetails")}
    provider = row["provider"].get("id") if isinstance(row["provider"], dict) else row["provider"]
    return read_tokens(as_text(provider).rpartition(":")[2], counts, usd=row.get("cost"))


def _scores(row: dict[str, Any]) -> Iterator[ImportedScore]:
    """promptfoo's own verdict decides, since a test with a threshold can pass with an assertion failed."""
    grading = row.get("gradingResult") or {}
    components = grading.get("componentResults") or ()
    if row["success"] and not components and not _assertions(row):
        return
    named = defaultdict(list)
    for component in components:
        if assertion := component.get("assertion"):
            named[as_text(assertion.get("metric") or assertion["type"])].append(component)
    parts = [
        replace(_part(f"{name} assertion" if name == VERDICT else name, results), advisory=True)
        for name, results in named.items()
    ]
    by: GradedBy = "model" if any(part.by == "model" for part in parts) else "code"
    failed = next((part for part in parts if part.passed is False), None)
    outage = next(filter(_is_outage, (grading, *components)), None)
    score = float(row.get("score") or 0)
    if row["success"]:
        yield ImportedScore(VERDICT, score, True, by=by)
    elif outage and (failed is None or _has_threshold(row)):
        yield ImportedScore.ungraded(VERDICT, as_text(outage.get("reason")), by)
    else:
        reason = failed.reason if failed and outage else as_text(grading.get("reason") or row.get("error"))
        yield ImportedScore(VERDICT, score, False, reason, failed.name if failed else "", by)
    yield from parts


def _part(name: str, results: list[dict[str, Any]]) -> ImportedScore:
    by: GradedBy = "model" if any(map(_by_model, results)) else "code"
    graded = [result for result in results if not _is_outage(result)]
    failed = [as_text(result.get("reason")) for result in graded if not result["pass"]]
    if not failed and (outage := next(filter(_is_outage, results), None)):
        return ImportedScore.ungraded(name, as_text(outage.get("reason")), by)
    mean = fmean(float(result.get("score") or 0) for result in graded)
    return ImportedScore(name, mean, not failed, "; ".join(failed), by=by)


def _by_model(result: dict[str, Any]) -> bool:
    return bool(_BY_MODEL.fullmatch(as_text((result.get("assertion") or {}).get("type"))))


def _is_outage(result: dict[str, Any]) -> bool:
    if (result.get("metadata") or {}).get("graderError"):
        return True
    return (
        _by_model(result) and not result["pass"] and bool(_GRADER_FAILED.match(as_text(result.get("reason"))))
    )


def _has_threshold(row: dict[str, Any]) -> bool:
    """Whether the test could pass with an assertion failed."""
    sets = [a for a in _assertions(row) or () if a.get("type") == "assert-set"]
    return any(holder.get("threshold") is not None for holder in (_test_case(row), *sets))


def _recognises(values: list[Any], fields: FieldNames) -> bool:
    return bool(summary_of(values[0])) or any(map(is_result, values))


def _read_file(source: Source, items: Sequence[NumberedRecord], fields: FieldNames) -> None:
    summary = summary_of(items[0][1])
    rows: Sequence[NumberedRecord] = [(None, row) for row in summary["results"]] if summary else items
    source.take(rows, Results([row for _, row in rows], summary and summary.get("timestamp")).read)


FORMAT = LogFormat("promptfoo results", _recognises, _read_file)
