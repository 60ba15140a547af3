"""Chat transcripts in OpenAI's or Anthropic's message shape."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from eval_pipeline.importers.directions import directed
from eval_pipeline.importers.feedback import is_feedback_name
from eval_pipeline.importers.message_shapes import ROLES, generated_message, plain_message
from eval_pipeline.importers.messages import Conversation, is_message
from eval_pipeline.importers.recording import (
    CHAT,
    ImportedScore,
    LoggedTrace,
    field_at,
    moment,
    parsed,
    without,
)
from eval_pipeline.importers.source import LogFormat, NumberedRecord, Source
from eval_pipeline.importers.tokens import Tokens, api_tokens
from eval_pipeline.records.problems import suggest
from eval_pipeline.records.result import Answer
from eval_pipeline.records.values import as_text, digest, excerpt
from eval_pipeline.suite.follow import FieldNames
from eval_pipeline.tables.cells import as_id

IDS = ("id", "task_id", "case_id", "trace_id", "conversation_id", "session_id", "thread_id", "run_id")
_CASE_IDS = ("task_id", "case_id")
_REPEATS = ("repeat", "trial", "epoch", "attempt")
TIMES = ("timestamp", "time", "created_at", "created", "started_at", "start_time")
_SCORES = ("reward", "score")
_VERDICTS = ("is_correct", "correct", "passed")
_QUESTIONS = ("question", "query", "problem", "input")
_USAGES = ("usage", "usage_metadata", "usageMetadata")
_SETUP = ("variant", "model", "prompt_version", "temperature")
_DEEPEST = 6
_ABOUT_THE_CALL = ("usage", "response", "choices", "system", "error", "seconds")
FIELDS = ("messages", *IDS, *_REPEATS, *TIMES, *_SCORES, *_VERDICTS, *_QUESTIONS, *_SETUP, *_ABOUT_THE_CALL)
"""The fields that are read without being named."""


def is_transcript(value: Any, fields: FieldNames) -> bool:
    if isinstance(value, dict) and fields.messages:
        return field_at(value, fields.messages) is not None
    return _are_messages(value) or (isinstance(value, dict) and any(_message_lists(value)))


def read_transcript(value: Any, fields: FieldNames) -> LoggedTrace:
    """Reads a list of messages, or an object that holds one. Raises ValueError."""
    record = {fields.messages or "messages": value} if isinstance(value, list) else value
    if not isinstance(record, dict):
        raise ValueError(f"{excerpt(value, 40) or 'null'} is not a transcript. Delete it.")
    where = fields.messages or _messages_field(record)
    messages = parsed(_named(record, where))
    if not isinstance(messages, list):
        raise ValueError(
            f'"{where}" holds {excerpt(messages, 40)}, not a list of messages. Name another field.'
        )
    messages = [m for m in map(plain_message, messages) if not field_at(m, "is_demo")]
    request = field_at(record, where.rpartition(".")[0]) if "." in where else None
    request = request if isinstance(request, dict) else record
    response = record["response"] if isinstance(record.get("response"), dict) else record
    system = [{"role": "system", "content": request["system"]}] if request.get("system") else []
    conversation = Conversation.of([*system, *messages, *_reply(record, response, messages)])
    conversation.tools += [request.get("tools"), request.get("functions")]

    id_field, repeat_field, time_field = (
        given or _present(record, usual)
        for given, usual in ((fields.id, IDS), (fields.repeat, _REPEATS), (fields.time, TIMES))
    )
    time = moment(_named(record, time_field)) if time_field else None
    if fields.time and time is None:
        raise ValueError(f'"{fields.time}" is not a time. Write it as in 2026-03-01T09:30:00Z.')
    # Feedback stays among the labels, where `feedback.rate` reads it.
    named = [name for name in fields.scores if not is_feedback_name(name)]
    scored = named if fields.scores else _score_fields(record)
    scores = [s for name in scored for s in _scores(name, field_at(record, name))]
    model = response.get("model") or request.get("model")
    own, users = _tokens_in(messages, model)
    stated = api_tokens(model, _usage(record) or _usage(response))
    tokens = stated if stated.usage else stated + own
    seconds, error = parsed(record.get("seconds")), record.get("error")
    taken = [where, id_field, repeat_field, *(named if fields.scores else _SCORES), *_ABOUT_THE_CALL]
    opening = next((step.output for step in conversation.said("user")), None)
    question_field = _question_field(record, messages)
    _require_roles(messages, opening is not None or bool(question_field), conversation)
    case_field = _case_field(record, fields)
    return LoggedTrace(
        as_id(_named(record, id_field)) if id_field else digest(opening if fields.repeat else record)[:12],
        record[question_field] if question_field else opening,
        conversation.answer(tokens.usage, seconds if isinstance(seconds, int | float) else None),
        error=as_text(error.get("message", error) if isinstance(error, dict) else error) if error else None,
        scores=scores,
        labels=without(record, [name for name in taken if name]),
        repeat=as_id(_named(record, repeat_field)) if repeat_field else "",
        case_id=as_id(record[case_field]) if case_field and case_field != id_field else "",
        setup=stated_setup(record | {"model": model}, fields),
        # A hash of the record names it, so whatever else has that id is the same record.
        one_attempt=not (id_field or fields.repeat),
        others_usage=[] if stated.usage else users.usage,
        unread=tokens.unread,
        notes=[f'took the input from "{question_field}", since no user opens the chat.']
        * bool(question_field),
        time=time,
    )


def stated_setup(record: dict[str, Any], fields: FieldNames) -> tuple[str, ...]:
    """The fields of a transcript or a row that say how the system was set up."""
    stated = (
        name for name in _SETUP if name in record and name != fields.repeat and _present(record, [name])
    )
    return tuple(f"{name}={as_text(record[name]).strip()}" for name in stated)


def unnamed_key(record: dict[str, Any]) -> tuple[str, ...]:
    """The `key` that a transcript with no id has."""
    return LoggedTrace(digest(record)[:12], None, Answer(None)).key


class Transcripts:
    """Reads one file's. Equal transcripts with no id are separate cases, and are numbered."""

    def __init__(self, fields: FieldNames) -> None:
        self._fields, self._seen = fields, Counter[str]()

    def read(self, value: Any) -> LoggedTrace:
        recording = read_transcript(value, self._fields)
        if self._fields.id or self._fields.repeat or (isinstance(value, dict) and _present(value, IDS)):
            return recording
        self._seen[recording.id] += 1
        number = self._seen[recording.id]
        return recording if number == 1 else replace(recording, id=f"{recording.id}-{number}")


def guesses(record: Any, fields: FieldNames) -> list[str]:
    """The flags that were not given, as they are taken for this record."""
    if not isinstance(record, dict):
        return []
    found = {
        "id": None if fields.id else _case_field(record, fields) or _present(record, IDS),
        "repeat": None if fields.repeat else _present(record, _REPEATS),
        "messages": None if fields.messages else _messages_field(record),
    }
    scores = [] if fields.scores else [f"--score {name}" for name in _score_fields(record)]
    return [f"--{flag} {name}" for flag, name in found.items() if name] + scores


def messages_remedy(value: Any) -> str:
    """A sentence that names `--messages`, if there is a field that it would accept."""
    found = next(_message_lists(value, _DEEPEST), None) if isinstance(value, dict) else None
    return f"To read its messages, pass --messages {found}." if found else ""


def _require_roles(messages: list[Any], has_input: bool, conversation: Conversation) -> None:
    """Raises ValueError if a role that is not known may stand for the absent user or assistant."""
    roles = [as_text(message.get("role")) for message in messages]
    unknown = [role for role in roles if role and role.partition(" ")[0] not in ROLES]
    if unknown and not (has_input and ("assistant" in roles or conversation.said("assistant"))):
        wanted = "assistant" if has_input else "user"
        raise ValueError(
            f'no message has the role {wanted}, and "{excerpt(unknown[0], 40)}" is not a known role. '
            "Rename the roles to user and assistant."
        )


def _named(record: dict[str, Any], path: str) -> Any:
    if (value := field_at(record, path)) is None:
        others = [name for name in record if name != path]
        raise ValueError(f'the field "{path}" is absent or empty. {suggest(path, others)}')
    return value


def _present(record: dict[str, Any], names: Sequence[str]) -> str | None:
    return next((n for n in names if isinstance(record.get(n), str | int | float) and record[n] != ""), None)


def _case_field(record: dict[str, Any], fields: FieldNames) -> str | None:
    """A numbered trial of a task belongs to that task, whatever id it has itself."""
    numbered = fields.repeat or _present(record, _REPEATS)
    return _present(record, _CASE_IDS) if numbered and not fields.id else None


def _score_fields(record: dict[str, Any]) -> list[str]:
    named = [name for name in _SCORES if name in record]
    return named or [name for name in _VERDICTS if isinstance(record.get(name), bool)]


def _question_field(record: dict[str, Any], messages: list[Any]) -> str | None:
    """Returns the field that holds the question, if one does.

    In a chat between agents, a `user` is only another agent, and the question is stated beside it.
    """
    spoken = (m for m in messages if m.get("role") != "system")
    if _is_user(next(spoken, {})):
        return None
    return next(
        (
            n
            for n in _QUESTIONS
            if isinstance(text := record.get(n), str) and not _are_messages(parsed(text)) and text
        ),
        None,
    )


def _is_user(message: dict[str, Any]) -> bool:
    return message.get("role") == "user" and not message.get("name")


def _are_messages(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and is_message(value[0])


def _message_lists(record: dict[str, Any], depth: int = 2) -> Iterator[str]:
    for name, value in record.items():
        if _are_messages(parsed(value)) and name != "response":
            yield name
        elif isinstance(value, dict) and depth > 1 and name != "response":
            yield from (f"{name}.{inner}" for inner in _message_lists(value, depth - 1))


def _messages_field(record: dict[str, Any]) -> str:
    found = ["messages"] if isinstance(record.get("messages"), list) else list(_message_lists(record))
    if not found:
        remedy = messages_remedy(record) or "Give it one, as the file's other records have."
        raise ValueError(f"no list of messages was found. {remedy}")
    if found[1:]:
        raise ValueError(f"several fields hold messages: {', '.join(found)}. Choose one with --messages.")
    return found[0]


def _reply(record: dict[str, Any], response: dict[str, Any], messages: list[Any]) -> list[Any]:
    """The API's response, where it was logged beside the request and not among its messages."""
    if messages and isinstance(messages[-1], dict) and messages[-1].get("role") == "assistant":
        return []
    if choices := response.get("choices"):
        return [choices[0]["message"] | {"finish_reason": choices[0].get("finish_reason")}]
    if isinstance(text := record.get("response"), str):
        return [{"role": "assistant", "content": text}]
    if generated := generated_message(response):
        return [generated]
    if response is record:
        return []
    return [response] if is_message(response) else list(response.get("output") or ())


def _scores(name: str, value: Any) -> list[ImportedScore]:
    if isinstance(value, dict):
        return [score for key, inner in value.items() for score in _scores(f"{name}.{key}", inner)]
    return [] if value is None else [directed(ImportedScore.of(name, value))]


def _usage(holder: dict[str, Any]) -> Any:
    return next(filter(None, map(holder.get, _USAGES)), None)


def _tokens_in(messages: list[Any], model: Any) -> tuple[Tokens, Tokens]:
    """The agent's, and a simulated user's."""
    # A response that was logged block by block has its usage on each.
    once = {as_text(m.get("id")) or n: m for n, m in enumerate(messages) if _usage(m)}
    own, users = Tokens(), Tokens()
    for message in once.values():
        tokens = api_tokens(message.get("model") or model, _usage(message), message.get("cost"))
        own, users = (own, users + tokens) if _is_user(message) else (own + tokens, users)
    return own, users


def _transcripts(items: Sequence[NumberedRecord], fields: FieldNames) -> Sequence[NumberedRecord]:
    """Returns the file's records, or the one list of transcripts in it."""
    if any(is_transcript(value, fields) for _, value in items):
        return items
    if len(items) == 1 and isinstance(only := items[0][1], dict):
        lists = [v for v in only.values() if isinstance(v, list) and v and is_transcript(v[0], fields)]
        if len(lists) == 1:
            return [(None, value) for value in lists[0]]
    return []


def _recognises(values: list[Any], fields: FieldNames) -> bool:
    return bool(_transcripts([(None, value) for value in values], fields))


def _read_file(source: Source, items: Sequence[NumberedRecord], fields: FieldNames) -> None:
    transcripts = _transcripts(items, fields)
    source.take(transcripts, Transcripts(fields).read)
    if not source.problems and (flags := guesses(transcripts[0][1], fields)):
        source.notes.append(f"read as with {' '.join(flags)}.")


FORMAT = LogFormat(CHAT, _recognises, _read_file)
