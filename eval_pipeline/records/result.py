"""What a variant gave for a case."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from functools import cache
from typing import Any, Self

from eval_pipeline.records.values import Json, amount, as_text, digest, excerpt
from eval_pipeline.runtime import reasoning

QUEUED = float("inf")
"""The seconds of a request that waited at the server behind our others, and of any sum with them."""
SCORE_EVENT = "score"
"""The event that holds a score which another tool gave."""
_TOKENS = (
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "cache_write_1h_tokens",
)


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens of one model call. `input_tokens` leaves out those read from or written to a cache."""

    model: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    """Written for five minutes."""
    cache_write_1h_tokens: int = 0
    batch: bool = False
    usd: float | None = None
    """None while the price is unknown."""
    replayed: bool = False
    """Another run paid for it."""

    def __post_init__(self) -> None:
        """A figure that cannot be right is unknown. Without its tokens, no model's price applies."""
        counts = {name: amount(getattr(self, name), int) for name in _TOKENS}
        model = None if None in counts.values() or self.model is None else str(self.model)
        sound = {name: n or 0 for name, n in counts.items()} | {
            "model": model,
            "usd": amount(self.usd, float),
        }
        for name, value in sound.items():
            object.__setattr__(self, name, value)

    @classmethod
    def together(cls, parts: Sequence[Self]) -> Self:
        """Returns the usage of one call that several models served. The first part gives the model."""
        if len(parts) == 1:
            return parts[0]
        counts: dict[str, Any] = {name: sum(getattr(part, name) for part in parts) for name in _TOKENS}
        prices = [part.usd for part in parts if part.usd is not None]
        return replace(parts[0], usd=sum(prices) if len(prices) == len(parts) else None, **counts)

    @property
    def all_input_tokens(self) -> int:
        return (
            self.input_tokens + self.cache_read_tokens + self.cache_write_tokens + self.cache_write_1h_tokens
        )

    def to_json(self) -> dict[str, Any]:
        return {f.name: value for f in fields(self) if (value := getattr(self, f.name)) != f.default}


class StepKind(StrEnum):
    MESSAGE = "message"
    """`name` is the role (system, user, assistant), `output` the text."""
    TOOL = "tool"
    """`name` is the tool, `input` its arguments, `output` its result."""
    MODEL = "model"
    """A model call: `name` is the model, `usage` its tokens."""
    EVENT = "event"
    """Something the system logged: `name`, with its details in `input`."""
    STEP = "step"
    """A named step of a workflow, or one agent's answer: `name`, `input` and `output`."""
    RETRIEVAL = "retrieval"
    """A search: `input` is the query, and `output` the passages, best first."""


@dataclass(frozen=True, slots=True)
class Step:
    """One entry of a trace."""

    kind: StepKind
    name: str
    input: Any = None
    output: Any = None
    error: Any = None
    """Usually text. It is kept as the system gave it, since stored verdicts rest on that."""
    usage: Usage | None = None
    turn: int | None = None
    """In a conversation, the user turn that it belongs to, from 1."""
    may_have_failed: bool | None = None
    """A tool call that was seen only in model requests, which do not show whether it ended in an error."""
    tool_definitions: list[Json] | None = field(default=None, compare=False, repr=False)
    """The tools that the model was offered. One step has them for the whole trace."""

    def to_json(self, with_definitions: bool = True) -> dict[str, Any]:
        """What is paid for is kept under a hash without the definitions, which older traces lack."""
        data = {name: value for name in _STEP_FIELDS if (value := getattr(self, name)) is not None}
        if not with_definitions:
            data.pop("tool_definitions", None)
        if self.usage:
            data["usage"] = self.usage.to_json()
        return data

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        sound = {**data}
        if data.get("usage") is not None:
            sound["usage"] = Usage(**data["usage"])
        if not isinstance(data["name"], str):
            sound["name"] = as_text(data["name"])
        if "turn" in data:
            sound["turn"] = amount(data["turn"], int)
        sound["kind"] = _step_kind(data["kind"])
        return cls(**sound)


_STEP_FIELDS = tuple(f.name for f in fields(Step))
_step_kind = cache(StepKind)
Trace = list[Step]


def failed_tools(trace: Trace) -> list[str]:
    return [step.name for step in trace if step.kind is StepKind.TOOL and step.error is not None]


def recorded_scores(trace: Trace) -> list[Json]:
    """Returns what a grade shows of each score in the trace."""
    events = (step.input for step in trace if (step.kind, step.name) == (StepKind.EVENT, SCORE_EVENT))
    return [
        {key: score[key] for key in ("name", "value", "passed", "kind") if key in score}
        | {"reason": excerpt(score.get("reason"), 500)}
        for score in events
        if isinstance(score, dict)
    ]


def trace_hash(trace: Trace) -> str | None:
    """Tells apart two conversations that end in the same output. None if nothing was traced.

    What an edit of the prompt alone changes is left out: the system's and the user's first message, and
    the model's name, tokens and reasoning. Annotations hold this hash, so it must never change.
    """
    steps = [step for step in trace if (step.kind, step.name) != (StepKind.MESSAGE, reasoning.STEP)]
    messages = [step for step in steps if step.kind is StepKind.MESSAGE]
    opening = next((step for step in messages if step.name == "user"), None)

    def content(step: Step) -> list[Any]:
        is_prompt = step is opening or (step.kind, step.name) == (StepKind.MESSAGE, "system")
        if is_prompt or step.kind is StepKind.MODEL:
            return [step.kind]
        return [step.kind, step.name, step.input, step.output, step.error]

    return digest(list(map(content, steps))) if steps else None


class Stop(StrEnum):
    """Why the system stopped. Each of these is a result, and is graded."""

    DONE = "done"
    REFUSAL = "refusal"
    TRUNCATED = "truncated"
    STEP_LIMIT = "step_limit"
    TURN_LIMIT = "turn_limit"
    """The simulated user was not done after `max_turns`."""
    NOT_RUN = "not_run"


@dataclass(frozen=True, slots=True)
class Answer:
    """What a variant returns from one call."""

    output: Any = None
    trace: Trace | None = None
    """None when the system reports no trace, which is not the same as calling no tool."""
    usage: list[Usage] = field(default_factory=list)
    """Every model call. This is what counts; the usage on a step is only shown."""
    stop: Stop = Stop.DONE
    fallback: bool = False
    """The system gave its production fallback, which fails whatever it says."""
    steps: int | None = None
    """The system's own count of its steps."""
    turns: list[Any] | None = None
    """In a conversation, the output after each user turn; `output` is the last."""
    seconds: float | None = None
    """The system's own time, without waits for a retry or for money. `QUEUED` or None when it isn't known."""
    reasoning: list[str] | None = None
    """What was taken out of the output. It ends the stored trace, even where the system reports none."""
    only_messages: bool | None = None
    """The trace is only what was said. The system reports none, so its tools are unknown."""
    requests: int | None = None
    """How many model requests the user's own code was seen to make. None for any other system."""

    def to_json(self) -> dict[str, Any]:
        data = {f.name: getattr(self, f.name) for f in fields(self)}
        data["trace"] = None if self.trace is None else [step.to_json() for step in self.trace]
        data["usage"] = [usage.to_json() for usage in self.usage]
        return {key: value for key, value in data.items() if value is not None}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        trace = data.get("trace")
        parsed = {
            "trace": None if trace is None else [Step.from_json(step) for step in trace],
            "usage": [Usage(**usage) for usage in data.get("usage") or ()],
            "stop": Stop(data.get("stop") or Stop.DONE),
        }
        return cls(**{**data, **parsed})


@dataclass(frozen=True, slots=True)
class Result:
    """What one case gave in one repeat, as stored. Its trace is loaded apart, by `id`."""

    id: int
    case_id: str
    input_hash: str
    repeat: int
    """Which repeat of the case it is, from 0."""
    fingerprint: str
    time: float
    output: Any = None
    error: str | None = None
    """The cause, on one line. A result with an error has no output, and is never a wrong answer."""
    error_detail: str | None = None
    stop: Stop = Stop.DONE
    fallback: bool = False
    turns: list[Any] | None = None
    tools: list[str] | None = None
    """The tools called, in order. None without a trace, like `events` and `steps`."""
    events: list[str] | None = None
    steps: int | None = None
    repeated: dict[str, int] | None = None
    """For each tool that was called again with identical input, the most such calls."""
    seconds: float | None = None
    cost: float | None = None
    input_tokens: int | None = None
    """Cached ones included. None when no usage was reported."""
    output_tokens: int | None = None
    tool_errors: list[str] | None = None
    """The tools whose calls ended in an error. None in format 1, and if none did but one may have."""
    scores: list[Json] | None = None
    """Its `recorded_scores`, if it has any. Formats 1 and 2, and pins, have them only in the trace."""
    trace_hash: str | None = None
    retrievals: int | None = None
    """The number of searches in its trace. None if there are none."""
    with_reasoning: Any = None
    """The output as format 1 stored it, if that held a model's reasoning. People's decisions name its
    hash.
    """
    requests: int | None = None
    """As in `Answer`."""
    replayed: int | None = None
    """How many of its model calls another run paid for."""
    queued: bool = False
    """Whether it lacks `seconds` because the server made it wait behind our other requests."""

    @property
    def output_hash(self) -> str:
        return digest(self.with_reasoning or self.output)


_FOR_OUR_USE = {
    *("id", "case_id", "input_hash", "repeat", "fingerprint", "time", "output", "error_detail", "turns"),
    *("repeated", "tool_errors", "scores", "trace_hash", "retrievals", "with_reasoning"),
    *("requests", "replayed", "queued"),
}
RESULT_COLUMNS = tuple(f.name for f in fields(Result) if f.name not in _FOR_OUR_USE)
"""The fields of a `Result` that users get beside its output, in their tables and expressions."""
