"""Transcripts with one message a line, as Claude Code, Codex and other coding agents keep them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from eval_pipeline.importers.chat import is_transcript, read_transcript, unnamed_key
from eval_pipeline.importers.message_shapes import plain_message
from eval_pipeline.importers.messages import is_message, read_message
from eval_pipeline.importers.recording import CHAT, LoggedTrace, field_at, without
from eval_pipeline.importers.source import LogFormat, NumberedRecord, Source
from eval_pipeline.records.values import as_text, excerpt
from eval_pipeline.suite.follow import FieldNames

_WRAPPERS = ("message", "payload")
_SESSIONS = ("sessionId", "session_id", "conversation_id", "conversationId", "thread_id", "chat_id")
_OF_A_SESSION = ("sessionId", "session_id", "payload")
_BOOKKEEPING = ("leafUuid", "isSnapshotUpdate")
_NOT_TYPED = re.compile(
    r"\s*(<(environment_context|user_instructions|command-name|local-command-\w+)>|# AGENTS\.md instructions)"
)
"""What an agent's program sends in the user's name."""
_SUBAGENTS = "left out subagents' own transcripts, whose tokens are in no total."


def read_session(name: str, lines: list[dict[str, Any]], fields: FieldNames) -> LoggedTrace:
    """Reads the lines of one conversation. Those that hold no message may give its model and tokens."""
    once = {line.get("uuid") or number: line for number, line in enumerate(lines)}
    spoken = [line for line in once.values() if _message(line)]
    failed = spoken[-1].get("isApiErrorMessage")
    record = {
        **{field: _last(lines, field) for field in (*fields.scores, fields.comment, fields.repeat) if field},
        "messages": [_as_said(line) for line in spoken if not line.get("isApiErrorMessage")],
        fields.id or "id": name,
        fields.time or "timestamp": _last(lines[::-1], fields.time or "timestamp"),
        "model": _last(lines, "payload.model"),
        "usage": _last(lines, "payload.info.total_token_usage"),
        "error": read_message(_message(spoken[-1])).text if failed else None,
    }
    recording = read_transcript(
        {key: value for key, value in record.items() if value not in (None, "")}, fields
    )
    return replace(recording, former_key=unnamed_key({"messages": lines}))


def _message(line: Any) -> Any:
    if is_message(line):
        return line
    held = (field_at(line, key) for key in _WRAPPERS)
    is_item = line.get("type") == "response_item"
    return next((one for one in held if is_message(one) or (is_item and _is_reasoning_or_call(one))), None)


def _is_reasoning_or_call(item: Any) -> bool:
    return as_text(field_at(item, "type")).endswith(("reasoning", "_call"))


def _is_a_subagents(line: dict[str, Any]) -> bool:
    return bool(line.get("isSidechain") or line.get("parent_tool_use_id"))


def _as_said(line: dict[str, Any]) -> Any:
    message = _message(line)
    if _is_a_subagents(line):
        # Its tokens are the agent's, but its request is not the user's, nor its reply the output.
        return message | {"content": None}
    said = read_message(message)
    is_added = line.get("isMeta") or line.get("isCompactSummary") or _NOT_TYPED.match(said.text)
    return message | {"role": "system"} if said.role == "user" and is_added else message


def _last(lines: list[dict[str, Any]], path: str) -> Any:
    return next((value for line in reversed(lines) if (value := field_at(line, path)) is not None), None)


def _session_of(line: dict[str, Any], fields: FieldNames) -> str:
    paths = ["payload.id"] if line.get("type") == "session_meta" else [fields.id] if fields.id else _SESSIONS
    return next(filter(None, (as_text(field_at(line, path)).strip() for path in paths)), "")


def _recognises(values: list[Any], fields: FieldNames) -> bool:
    lines = [value for value in values if isinstance(value, dict)]
    if fields.messages or not lines:
        return False
    if all(line.keys() & _BOOKKEEPING for line in lines):
        return True
    if is_transcript(lines[0], fields) and not _message(lines[0]):
        return False
    spoken = [line for line in lines if _message(line)]
    if any(is_transcript(without(line, [*_WRAPPERS, "content", "toolUseResult"]), fields) for line in spoken):
        return False
    if len(values) == sum(map(is_message, spoken)):
        return True
    # A table's rows may each hold only a question, or only an answer, as a message.
    roles = {plain_message(_message(line)).get("role") for line in spoken}
    return {"user", "assistant"} <= roles or any(
        line.keys() & _OF_A_SESSION and "type" in line for line in spoken
    )


def _read_file(source: Source, items: Sequence[NumberedRecord], fields: FieldNames) -> None:
    sessions: dict[tuple[str, str], list[NumberedRecord]] = defaultdict(list)
    name = ""
    for number, line in items:
        with source.reading(number):
            if not isinstance(line, dict) or not (_message(line) or line.get("type")):
                raise ValueError(f"{excerpt(line, 40) or 'null'} is not a message. Give it a role.")
            name = _session_of(line, fields) or name
            sessions[name, as_text(field_at(line, fields.repeat or ""))].append((number, line))
    for (name, _), numbered in sessions.items():
        lines = [line for _, line in numbered]
        if any(_message(line) and not _is_a_subagents(line) for line in lines):
            source.take([(numbered[0][0], lines)], partial(read_session, name, fields=fields))
        elif any(map(_message, lines)):
            source.notes.append(_SUBAGENTS)


FORMAT = LogFormat(CHAT, _recognises, _read_file)
