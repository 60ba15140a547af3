"""OpenTelemetry's OTLP JSON, as spans with plain attributes."""

import base64
import re
from collections.abc import Iterator, Sequence
from typing import Any

from eval_pipeline.importers.recording import OTLP
from eval_pipeline.importers.source import LogFormat, NumberedRecord, Source, Span
from eval_pipeline.records.values import as_text, excerpt
from eval_pipeline.suite.follow import FieldNames

_RESOURCES = ("resourceSpans", "resource_spans", "batches")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_HEX = re.compile(r"[0-9a-fA-F]+")


def is_export(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(value.get(key), list) for key in _RESOURCES)


def read_spans(export: dict[str, Any]) -> Iterator[Span]:
    """Ids come out in hex, whether they were written in hex or in base64."""
    if not is_export(export):
        raise ValueError(f"{excerpt(export, 40)} holds no resourceSpans. Delete it.")
    for resource in _under(export, *_RESOURCES) or ():
        service = _attributes(resource.get("resource") or {}).get("service.name")
        for scope in _under(resource, *_SCOPES) or ():
            library = as_text((_under(scope, "scope", "instrumentationLibrary") or {}).get("name"))
            for span in scope.get("spans") or ():
                yield _span(span, library, service)


def _span(span: dict[str, Any], library: str, service: str | None) -> Span:
    trace, span_id = _id(_under(span, "traceId", "trace_id")), _id(_under(span, "spanId", "span_id"))
    if not (trace and span_id):
        raise ValueError(
            f'the span "{excerpt(span.get("name"), 40)}" lacks its traceId or spanId. Delete it.'
        )
    events = [_attributes(event) | {"name": event.get("name")} for event in span.get("events") or ()]
    status, error = span.get("status") or {}, None
    if status.get("code") in (2, "2", "STATUS_CODE_ERROR"):
        raised = next(
            (event.get("exception.message") for event in events if event["name"] == "exception"), None
        )
        error = as_text(status.get("message") or raised) or f"{span.get('name')} failed"
    start = int(_under(span, "startTimeUnixNano", "start_time_unix_nano") or 0)
    end = max(start, int(_under(span, "endTimeUnixNano", "end_time_unix_nano") or 0))
    if not 0 <= start <= end < 10**19:
        raise ValueError(f"the times of the span {span_id} are not nanoseconds since 1970. Mend them.")
    parent, name = _id(_under(span, "parentSpanId", "parent_span_id")), as_text(span.get("name"))
    return Span(trace, span_id, parent, name, library, start, end, error, _attributes(span), events, service)


def _under(data: dict[str, Any], *keys: str) -> Any:
    return next((data[key] for key in keys if key in data), None)


def _id(value: Any) -> str:
    text = as_text(value)
    if text and not _HEX.fullmatch(text) and text.endswith("="):
        text = base64.urlsafe_b64decode(text).hex()
    return text.lower() if text.strip("0") else ""


def _attributes(holder: dict[str, Any]) -> dict[str, Any]:
    return {entry["key"]: _value(entry.get("value")) for entry in holder.get("attributes") or ()}


def _value(typed: Any) -> Any:
    if not typed:
        return None
    kind, value = next(iter(typed.items()))
    if kind.startswith("array"):
        return [_value(item) for item in value.get("values") or ()]
    if kind.startswith("kvlist"):
        return _attributes({"attributes": value.get("values")})
    return int(value) if kind.startswith("int") else value


def _recognises(values: list[Any], fields: FieldNames) -> bool:
    return any(map(is_export, values)) or (isinstance(values[0], dict) and is_export(values[0].get("trace")))


def _read_file(source: Source, items: Sequence[NumberedRecord], fields: FieldNames) -> None:
    for line, export in items:
        with source.reading(line):
            source.spans += list(read_spans(export.get("trace", export)))


FORMAT = LogFormat(OTLP, _recognises, _read_file)
