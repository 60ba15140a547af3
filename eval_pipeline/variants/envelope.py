"""The JSON in which a service or a program reports its trace and usage beside its output."""

import re
from dataclasses import replace
from typing import Any

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    field_validator,
    model_validator,
)

from eval_pipeline.models.token_counts import openai_tokens
from eval_pipeline.records.problems import CallError
from eval_pipeline.records.result import Answer, Step, StepKind, Stop, Usage
from eval_pipeline.records.values import excerpt

_REPORTS = {"trace", "usage", "fallback", "stop", "steps"}
_CHAT_COUNTS = ("prompt_tokens", "completion_tokens")
_ABOUT_A_FAULT = {
    "error",
    "errors",
    "message",
    "detail",
    "code",
    "status",
    "type",
    "ok",
    "success",
    "request_id",
    "trace_id",
    "id",
    "timestamp",
    "path",
    "status_code",
    "statusCode",
}


class _Lenient(BaseModel):
    model_config = ConfigDict(defer_build=True)


class _Usage(_Lenient):
    model: str | None = None
    input_tokens: int = Field(default=0, ge=0, validation_alias=AliasChoices("input_tokens", "prompt_tokens"))
    output_tokens: int = Field(
        default=0, ge=0, validation_alias=AliasChoices("output_tokens", "completion_tokens")
    )
    cache_read_tokens: int = Field(
        default=0, ge=0, validation_alias=AliasChoices("cache_read_tokens", "cache_read_input_tokens")
    )
    cache_write_tokens: int = Field(
        default=0, ge=0, validation_alias=AliasChoices("cache_write_tokens", "cache_creation_input_tokens")
    )
    cache_write_1h_tokens: int = Field(default=0, ge=0)
    usd: float | None = Field(default=None, ge=0)


class _Step(_Lenient):
    kind: StepKind = StepKind.TOOL
    name: str = Field(validation_alias=AliasChoices("name", "tool"))
    input: Any = Field(default=None, validation_alias=AliasChoices("input", "arguments", "query"))
    output: Any = Field(default=None, validation_alias=AliasChoices("output", "result", "passages"))
    error: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _retrieval_needs_no_name(cls, step: Any) -> Any:
        is_retrieval = isinstance(step, dict) and step.get("kind") == StepKind.RETRIEVAL
        return {"name": step["kind"], **step} if is_retrieval else step


class _Envelope(_Lenient):
    trace: list[_Step] | None = None
    usage: list[_Usage] = Field(default_factory=list)
    fallback: bool = False
    stop: Stop = Stop.DONE
    steps: int | None = Field(default=None, ge=0)

    @field_validator("usage", mode="before")
    @classmethod
    def _one_or_many(cls, usage: Any) -> Any:
        return [_in_our_terms(one) for one in (usage if isinstance(usage, list) else [usage])]


def _in_our_terms(usage: Any) -> dict[str, Any]:
    """A service may pass on its provider's usage as it came. Usage that cannot be used is empty."""
    if not isinstance(usage, dict):
        return {}
    names = ("input_tokens", "output_tokens") if "input_tokens_details" in usage else _CHAT_COUNTS
    given = {key: value for key, value in usage.items() if value is not None}
    if any(usage.get(key, 0) is None for key in ("input_tokens", "output_tokens", *_CHAT_COUNTS)):
        given = {key: given[key] for key in ("usd",) if key in given}
    try:
        return _Usage.model_validate(given | (openai_tokens(usage, *names) or {})).model_dump(
            exclude_unset=True
        )
    except ValidationError:
        return {}


def read_answer(value: Any, path: str | None, model: str | None) -> Answer:
    """The answer in a reply: at `path` if that is given, else under `output`, else the whole reply.

    `model` prices usage that names none. Raises `CallError` for a reply of the wrong shape.
    """
    if fault := _reported_fault(value, path):
        raise CallError(
            f"the reply reports an error: {excerpt(fault, 120)}",
            excerpt(value, 2000),
            reports_in(value, model),
        )
    if path:
        answer = reports_in(value, model)
        try:
            return replace(answer, output=value_at(value, path))
        except LookupError:
            raise CallError(f"the reply has nothing at {path}", excerpt(value, 2000), answer) from None
    if not (isinstance(value, dict) and "output" in value and (len(value) == 1 or _REPORTS & set(value))):
        return Answer(value)
    try:
        return replace(_answer(value, model), output=value["output"])
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(str(part) for part in first["loc"] if isinstance(part, str))
        raise CallError(
            f"the reply's {where} cannot be read: {first['msg']}",
            excerpt(value, 2000),
            reports_in(value, model),
        ) from None


def _reported_fault(value: Any, path: str | None) -> Any:
    """The `error` of a reply that holds no answer beside it."""
    if not isinstance(value, dict) or (path or "").lstrip("$.").startswith("error"):
        return None
    fault = value.get("error") or value.get("errors")
    named = re.split(r"[.\[]", (path or "").lstrip("$."))[0]
    answers = (item for key, item in value.items() if key == named or key not in {*_REPORTS, *_ABOUT_A_FAULT})
    return fault if isinstance(fault, str | dict | list) and all(item is None for item in answers) else None


def reports_in(value: Any, model: str | None) -> Answer:
    """Returns the reports in a reply that can be read.

    A `trace` or `steps` of another shape was not written for us.
    """
    reports = {key: value[key] for key in _REPORTS if isinstance(value, dict) and key in value}
    return _answer({key: item for key, item in reports.items() if _is_readable(key, item)}, model)


def _answer(reports: dict[str, Any], model: str | None) -> Answer:
    envelope = _Envelope.model_validate({key: item for key, item in reports.items() if item is not None})
    trace = None if envelope.trace is None else [Step(**dict(step)) for step in envelope.trace]
    # Usage with no figure that we know must stay unknown, and not be priced as no tokens.
    given = [usage for usage in envelope.usage if usage.model_fields_set - {"model"}]
    usage = [Usage(**{**dict(usage), "model": usage.model or model}) for usage in given]
    return Answer(None, trace, usage, envelope.stop, envelope.fallback, envelope.steps)


def _is_readable(key: str, value: Any) -> bool:
    try:
        _Envelope.model_validate({key: value})
    except ValidationError:
        return False
    return True


def value_at(reply: Any, path: str) -> Any:
    """Returns what is at a path such as `data[0].answer`. Raises `LookupError` if nothing is."""
    value = reply
    for part in path.replace("[", ".").replace("]", "").removeprefix("$").strip(".").split("."):
        try:
            value = value[int(part)] if isinstance(value, list) else value[part]
        except (TypeError, ValueError):
            raise LookupError(path) from None
    return value
