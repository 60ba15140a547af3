"""Reads the answer of a service that streams it, as server-sent events or as lines of JSON."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from eval_pipeline.models import responses, streams
from eval_pipeline.records.problems import CallError
from eval_pipeline.records.result import Answer, Stop
from eval_pipeline.records.values import Json, excerpt, json_in
from eval_pipeline.variants.envelope import reports_in, value_at

_LINES_OF_JSON = ("application/x-ndjson", "application/jsonl", "application/x-jsonlines")
_BEGINS_AS_EVENTS = re.compile(r"\ufeff?\s*(?:(?:event|id|retry)?:.*\n\s*)*data: ?\{")
_DONE = "[DONE]"
_HOLD_NO_TEXT = {"ping", "heartbeat", "keepalive", "start", "open", "done", "end", "close"}
_MODEL_APIS = (
    ("choices", streams.join_completion, responses.read_completion),
    ("content_block", streams.join_message, responses.read_message),
    ("response", streams.join_response, responses.read_response),
    ("candidates", streams.join_gemini, responses.read_gemini),
)
"""For each API whose stream a service may pass on: a key that marks its events, and how it is read."""


@dataclass(frozen=True)
class _Event:
    name: str
    data: str
    fields: Json
    """The data, if that is a JSON object."""

    @property
    def kind(self) -> str:
        return str(self.fields.get("type") or self.fields.get("event") or self.name)


def is_stream(content_type: str, body: str) -> bool:
    """Whether the reply is a stream. One whole JSON value is not, whatever its content type says."""
    if content_type in ("text/event-stream", *_LINES_OF_JSON):
        return json_in(body) is None
    return bool(_BEGINS_AS_EVENTS.match(body))


def read_stream(body: str, path: str | None, model: str | None) -> Answer:
    """Returns the whole answer. `path` says where an event holds its piece.

    Raises `CallError` if the stream reports an error, is cut short, or has no answer that can be told.
    """
    events = list(_events(body))
    merged = {key: value for event in events for key, value in event.fields.items() if value is not None}
    answer = reports_in(merged, model)
    try:
        _check(events)
        if not any(event.fields for event in events):
            return replace(answer, output=_plain_text(events))
        if pieces := _pieces(events, path or "output"):
            return replace(answer, output=_joined(pieces))
        return _of_a_model(events, model)
    except ValueError as error:
        raise CallError(str(error), excerpt(body[-2000:], 2000), answer) from None


def _events(body: str) -> Iterator[_Event]:
    text = re.sub(r"\r\n?", "\n", body.removeprefix("\ufeff"))
    if text.lstrip().startswith("{"):
        text = "".join(f"data: {line}\n\n" for line in text.split("\n") if line.strip())
    for block in text.split("\n\n"):
        lines = [line.partition(":") for line in block.split("\n")]
        names = [value.strip() for key, _, value in lines if key == "event"]
        data = [value.removeprefix(" ") for key, _, value in lines if key == "data"]
        # Some servers leave out the blank line between events.
        whole = "\n".join(data)
        are_apart = len(data) > 1 and json_in(whole) is None and isinstance(json_in(data[0]), dict)
        for one in data if are_apart else [whole] if data or names else []:
            fields = json_in(one) if one.lstrip().startswith("{") else None
            yield _Event(names[-1] if names else "message", one, fields or {})


def _check(events: list[_Event]) -> None:
    for event in events:
        if "error" in (event.name, event.kind) or event.fields.get("error"):
            raise ValueError(
                f"the stream reports an error: {excerpt(event.fields.get('error') or event.data, 120)}"
            )
    if events and events[-1].data.startswith('{"') and not events[-1].fields:
        raise ValueError("the stream is cut short")


def _plain_text(events: list[_Event]) -> str:
    events = [event for event in events if event.name not in _HOLD_NO_TEXT and event.data != _DONE]
    if len(names := sorted({event.name for event in events})) > 1:
        raise ValueError(f"cannot tell which of the stream's events hold the answer: {', '.join(names)}")
    decoded = [json_in(event.data) for event in events]
    are_quoted = all(isinstance(piece, str) for piece in decoded)
    if not (text := "".join(decoded if are_quoted else [event.data for event in events]).strip()):
        raise ValueError("the stream is empty")
    return text


def _pieces(events: list[_Event], path: str) -> list[Any]:
    """Returns what events hold at the path. Only the last kind counts, as it may repeat the others whole."""
    found = []
    for event in events:
        with suppress(LookupError):
            if (piece := value_at(event.fields, path)) not in (None, ""):
                found.append((event.kind, piece))
    return [piece for kind, piece in found if kind == found[-1][0]]


def _joined(pieces: list[Any]) -> Any:
    """Joins pieces of text, unless each is the answer so far, or the last is all of it."""
    if not all(isinstance(piece, str) for piece in pieces):
        return pieces[-1]
    grows = all(a != b and b.startswith(a) for a, b in pairwise(dict.fromkeys(pieces)))
    is_whole = len(set(pieces)) > 2 and (grows or pieces[-1] == "".join(pieces[:-1]))
    return pieces[-1] if is_whole else "".join(pieces)


def _of_a_model(events: list[_Event], model: str | None) -> Answer:
    objects = [event.fields for event in events if event.fields]
    for key, join, read in _MODEL_APIS:
        if not any(isinstance(one.get(key), dict | list) for one in objects):
            continue
        # A service may mark the end in this way alone.
        ending = [{"choices": [{"finish_reason": "stop"}]}] if key == "choices" else []
        try:
            whole = join(objects) or (join(objects + ending) if events[-1].data == _DONE else None)
            response = read(whole) if whole else None
        except (LookupError, TypeError, AttributeError):
            break
        if not response or response.fault:
            raise ValueError(response.fault if response else "the stream is cut short")
        usage = {"usage": {"model": response.model, **(response.tokens or {})}}
        return replace(reports_in(usage, model), output=response.text, stop=Stop(response.stop))
    raise ValueError(
        "the reply is a stream with no answer that is known. Set `output` to where an event holds its text"
    )
