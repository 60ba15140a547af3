"""Langfuse's traces, observations and scores, as spans."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from eval_pipeline.importers import span_scores
from eval_pipeline.importers.chat import is_transcript
from eval_pipeline.importers.messages import messages_in
from eval_pipeline.importers.recording import LANGFUSE, field_at, keyword, moment, parsed
from eval_pipeline.importers.source import LogFormat, NumberedRecord, Source, Span
from eval_pipeline.importers.span_tokens import LANGFUSE_USAGE
from eval_pipeline.records.values import as_text, excerpt
from eval_pipeline.suite.follow import FieldNames

_KINDS = {
    "generation": "llm",
    **{kind: kind for kind in ("agent", "chain", "tool", "retriever", "embedding", "evaluator")},
}
_GRADERS = {"EVAL": "model", "ANNOTATION": "person"}
_MEDIA = re.compile(r"(input|output)_(audio|image|text)")


def is_export(value: Any) -> bool:
    return bool(_rows(value))


def is_empty_page(value: Any) -> bool:
    return isinstance(value, dict) and value.get("data") == [] and value.keys() == {"data", "meta"}


def read_spans(value: Any) -> Iterator[Span]:
    if not (rows := _rows(value)):
        raise ValueError(f"{excerpt(value, 40)} is no trace, observation or score of Langfuse's. Delete it.")
    for row in rows:
        if _is_observation(row):
            yield _observation(row)
        else:
            yield _score(row) if _is_score(row) else _trace(row)


def _rows(value: Any) -> list[dict[str, Any]]:
    """The traces, observations and scores in a download, a page of the API or a line of an export."""
    if isinstance(value, list):
        return [row for item in value for row in _rows(item)]
    if not isinstance(value, dict):
        return []
    # The API writes `traceId`, and an export to storage `trace_id`.
    row = {re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower(): inner for key, inner in value.items()}
    if _is_observation(row) or _is_score(row):
        return [row]
    parts = _rows([row.get(key) for key in ("trace", "data", "observations", "scores")])
    return [row, *parts] if _is_trace(row) else parts


def _is_observation(row: dict[str, Any]) -> bool:
    return {"id", "trace_id", "start_time", "type"} <= row.keys() and as_text(row["type"]).isupper()


def _is_score(row: dict[str, Any]) -> bool:
    return {"id", "name", "data_type", "source"} <= row.keys()


def _is_trace(row: dict[str, Any]) -> bool:
    return {"id", "timestamp"} <= row.keys() and bool(row.keys() & {"bookmarked", "html_path"})


def _trace(row: dict[str, Any]) -> Span:
    start, trace = _time(row, "timestamp"), as_text(row["id"])
    attributes = _attributes(row) | {"openinference.span.kind": "chain"}
    end = start + int(float(row.get("latency") or 0) * 1e9)
    return Span(
        trace, trace, "", as_text(row.get("name")), "langfuse", start, end, None, attributes, [], None
    )


def _observation(row: dict[str, Any]) -> Span:
    name, parent = as_text(row.get("name")), as_text(row.get("parent_observation_id"))
    kind = _KINDS.get(keyword(row["type"]), "other" if parent else "chain")
    attributes = _attributes(row) | {
        "openinference.span.kind": kind,
        "llm.model_name": row.get("model") or row.get("provided_model_name"),
        "llm.cost.total": parsed(
            (parsed(row.get("cost_details")) or {}).get("total") or row.get("total_cost")
        ),
        LANGFUSE_USAGE: _usage(row),
    }
    if kind == "llm":
        for key, role, value in (
            ("input", "user", row.get("input")),
            ("output", "assistant", row.get("output")),
        ):
            if (said := _decoded(value)) not in (None, ""):
                attributes[f"llm.{key}_messages"] = messages_in(said) or [{"role": role, "content": said}]
    error = as_text(row.get("status_message")) or f"{name} failed" if row.get("level") == "ERROR" else None
    start = _time(row, "start_time")
    end = max(start, _time(row, "end_time")) if row.get("end_time") else start
    trace, own = as_text(row["trace_id"]), as_text(row["id"])
    return Span(trace, own, parent, name, "langfuse", start, end, error, attributes, [], None)


def _score(row: dict[str, Any]) -> Span:
    is_number = keyword(row["data_type"]) in ("numeric", "boolean")
    attributes = {
        span_scores.NAME: row["name"],
        span_scores.VALUE if is_number else span_scores.LABEL: row.get("value")
        if is_number
        else row.get("string_value") or row.get("value"),
        span_scores.EXPLANATION: row.get("comment"),
        span_scores.GRADED_BY: _GRADERS.get(row["source"], "code"),
    }
    trace, own = _scored_trace(row), as_text(row["id"])
    return Span(trace, own, trace, span_scores.EVALUATION, "langfuse", 0, 0, None, attributes, [], None)


def _scored_trace(row: dict[str, Any]) -> str:
    """The id of the score's trace, which is empty for the score of a session or an experiment."""
    if isinstance(subject := row.get("subject"), dict):
        is_trace = keyword(subject.get("kind")) == "trace"
        return as_text(subject["id"] if is_trace else subject.get("traceId") or subject.get("trace_id"))
    if not row.keys() & {"trace_id", "session_id", "dataset_run_id"}:
        raise ValueError(
            "this score does not name its trace. Fetch the scores with fields=core,details,subject."
        )
    return as_text(row.get("trace_id"))


def _attributes(row: dict[str, Any]) -> dict[str, Any]:
    return {
        "input.value": _decoded(row.get("input")),
        "output.value": _decoded(row.get("output")),
        "session.id": row.get("session_id"),
        "langfuse.environment": row.get("environment"),
    }


def _usage(row: dict[str, Any]) -> dict[str, Any]:
    """Langfuse counts each token under one name, so `input` leaves out audio and images."""
    stated = parsed(row.get("usage_details")) or row.get("usage") or {}
    if stated.get("unit") not in (None, "TOKENS"):
        return {}
    counts: dict[str, Any] = {}
    separate = 2 * (stated.get("total") or 0) == sum(n for n in stated.values() if isinstance(n, int))
    for name, n in stated.items():
        if isinstance(n := parsed(n), int | float):
            key = media[1] if separate and (media := _MEDIA.match(name)) else name
            counts[key] = counts.get(key, 0) + n
    return counts


def _decoded(value: Any) -> Any:
    """A download holds each input and output as JSON text, at times twice over."""
    while isinstance(value, str) and isinstance(inner := parsed(value), str | dict | list) and inner != value:
        value = inner
    return value


def _time(row: dict[str, Any], key: str) -> int:
    if (seconds := moment(row[key])) is None:
        raise ValueError(f'the {key} of "{row["id"]}" is not a time. Export it again.')
    return round(seconds * 1e6) * 1000


def _recognises(values: list[Any], fields: FieldNames) -> bool:
    own_fields = fields.names_a_layout or any(field_at(values[0], name) is not None for name in fields.scores)
    return is_export(values[0]) and not (own_fields and is_transcript(values[0], fields))


def _read_file(source: Source, items: Sequence[NumberedRecord], fields: FieldNames) -> None:
    for line, export in items:
        with source.reading(line):
            spans = list(read_spans(export))
            source.spans += [span for span in spans if span.trace]
            if not all(span.trace for span in spans):
                source.notes.append("left out the scores that name no trace, such as a session's.")


FORMAT = LogFormat(LANGFUSE, _recognises, _read_file)
