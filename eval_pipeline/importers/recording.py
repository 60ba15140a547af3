"""What every format is read into: one attempt at one case, as another tool recorded it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from eval_pipeline.grading.check import GradedBy
from eval_pipeline.records.result import SCORE_EVENT, Answer, Step, StepKind, Usage
from eval_pipeline.records.values import as_text, excerpt
from eval_pipeline.tables.cells import fold
from eval_pipeline.tables.json_text import parse_value

MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
"""What reading a record of an unexpected shape can raise."""

CHAT, OTLP, TAU2 = "chat transcripts", "OTLP traces", "tau2-bench results"
LANGFUSE, FLAT = "Langfuse traces", "a flat log"
ATIF, SWE_AGENT, INSPECT = "ATIF trajectories", "SWE-agent trajectories", "Inspect log"
PRODUCTION = (CHAT, OTLP, LANGFUSE, FLAT)
"""The formats in which users' feedback is read, and most results may have none."""

UNGRADED = "ungraded"
"""The value of a score whose grader gave no verdict."""

_MAY_BE_JSON = re.compile(r'\s*(?:[\[{"]|-?\d[-+.\deE]*\s*$|(?:true|false|null|NaN|-?Infinity)\s*$)')
_VERDICTS = {
    **dict.fromkeys(("c", "correct", "pass", "passed", "true", "yes", "success"), 1.0),
    **dict.fromkeys(("i", "n", "incorrect", "fail", "failed", "false", "no", "failure"), 0.0),
    "p": 0.5,
}


@dataclass(frozen=True, slots=True)
class ImportedScore:
    name: str
    value: Any
    """A number, or else what stood in its place."""
    passed: bool | None = None
    """The source's own verdict."""
    reason: str = ""
    kind: str = ""
    by: GradedBy = "code"
    advisory: bool = False
    """Whether another score sums it up."""
    has_direction: bool = True
    """Whether a high score is known to be a good one."""
    given: Any = field(default=None, compare=False)
    """The value as the source wrote it."""
    is_rating: bool = False
    """Whether it was read as feedback, whose scale is never guessed."""

    @classmethod
    def of(cls, name: str, value: Any, reason: str = "", by: GradedBy = "code") -> "ImportedScore":
        """Reads a number, or a verdict such as true, `pass` or Inspect's `C`."""
        text = as_text(value).strip().lower()
        if text in _VERDICTS:
            return cls(name, _VERDICTS[text], _VERDICTS[text] == 1, reason, by=by, given=value)
        number = parsed(text)
        return cls(
            name, number if isinstance(number, int | float) else value, None, reason, by=by, given=value
        )

    @classmethod
    def ungraded(cls, name: str, why: str, by: GradedBy = "code") -> "ImportedScore":
        return cls(name, UNGRADED, reason=f"Its grader gave no verdict: {excerpt(why, 300)}", by=by)

    @property
    def decides(self) -> bool:
        return self.has_direction and not self.advisory

    def step(self) -> Step:
        details = {key: getattr(self, key) for key in ("name", "value", "passed", "reason", "kind")}
        return Step(StepKind.EVENT, SCORE_EVENT, {k: v for k, v in details.items() if v not in (None, "")})


@dataclass(slots=True)
class LoggedTrace:
    id: str
    input: Any
    answer: Answer
    error: str | None = None
    scores: list[ImportedScore] = field(default_factory=list)
    labels: dict[str, Any] = field(default_factory=dict)
    """The source's other fields."""
    repeat: str = ""
    """A text that only tells an id's repeats apart, and orders them."""
    variant: str = "recorded"
    task: str = ""
    """What the id is unique within."""
    log: str = ""
    """The evaluation that it is from. Two of them may hold the same id and repeat."""
    case_id: str = ""
    """The task that it is a trial of, where `id` names only the trial."""
    variant_details: tuple[str, ...] = ()
    """What tells apart two variants of one name, such as the model's host."""
    task_details: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    """More that tells variants apart. It is no part of `key`, under which followed traces are stored."""
    one_attempt: bool = False
    """Another record with the same `key` is a copy or a retry of this one."""
    former_key: tuple[str, ...] = ()
    """The trace's `key` in an earlier release, under which a followed folder may have taken it in."""
    reducer: str = ""
    """How the source makes one score of a case's repeats, unless by their mean."""
    others_usage: list[Usage] = field(default_factory=list)
    """A grader's or a simulated user's, which is no part of the answer's."""
    unread: list[str] = field(default_factory=list)
    """The names of usage counts that were not understood."""
    notes: list[str] = field(default_factory=list)
    format: str = ""
    time: float | None = None
    file: str = ""
    line: int | None = None

    @property
    def key(self) -> tuple[str, ...]:
        return (
            self.id,
            self.repeat,
            self.variant,
            self.task,
            self.log,
            *self.variant_details,
            *self.task_details,
        )

    def has_score(self, name: str) -> bool:
        return any(score.name == name for score in self.scores)

    def ending(self) -> dict[str, Any]:
        """A row of a `recorded` variant, without its id and repeat. The scores end the trace."""
        answer = self.answer
        if self.scores:
            answer = replace(answer, trace=[*(answer.trace or ()), *(score.step() for score in self.scores)])
        usual = {"usage": [], "stop": "done", "fallback": False}
        row = {key: value for key, value in answer.to_json().items() if value != usual.get(key)}
        return {"output": None} | row | ({"error": excerpt(self.error, 300)} if self.error else {})


def deciding_scores(scores: Sequence[ImportedScore]) -> set[str]:
    """The names of the scores that decide results. A missing verdict tells only where there is no other."""
    graded = {score.name for score in scores if score.value != UNGRADED}
    return {s.name for s in scores if s.decides and (s.value != UNGRADED or s.name not in graded)}


def retry_rank(ending: dict[str, Any], time: float | None) -> tuple[bool, int, int]:
    """Ranks the records of one attempt. The highest counts: finished, then latest, then with most scores."""
    scores = [
        step["input"] for step in ending.get("trace", ()) if step["name"] == SCORE_EVENT and "input" in step
    ]
    graded = sum(isinstance(score, dict) and score.get("value") != UNGRADED for score in scores)
    return "error" not in ending, int(time or 0), graded


def field_at(record: Any, path: str) -> Any:
    """The value at a path in which a dot leads into an object, or to a list's item by number; or None."""
    head, _, rest = path.partition(".")
    if isinstance(record, list) and head.isdecimal() and int(head) < len(record):
        return field_at(record[int(head)], rest) if rest else record[int(head)]
    if not isinstance(record, dict):
        return None
    if path in record:
        return record[path]
    return field_at(record.get(head), rest) if rest else None


def without(record: dict[str, Any], paths: Sequence[str]) -> dict[str, Any]:
    """A dot in a path leads into an object."""
    kept = {name: value for name, value in record.items() if name not in paths}
    for name, value in kept.items():
        if isinstance(value, dict):
            inner = [path.removeprefix(f"{name}.") for path in paths if path.startswith(f"{name}.")]
            kept[name] = without(value, inner) if inner else value
    return kept


def parsed(value: Any) -> Any:
    """The JSON that a text holds, or else the value as it is."""
    if isinstance(value, str) and _MAY_BE_JSON.match(value):
        with suppress(ValueError):
            return parse_value(value)
    return value


def keyword(value: Any) -> str:
    """A role or a kind in lower case, without stray spaces, quotes or a closing stop."""
    return fold(as_text(value)).strip(' ".:')


def moment(value: Any) -> float | None:
    """Seconds since 1970, from ISO 8601 (UTC by default) or a count of seconds, down to nanoseconds."""
    number = parsed(value)
    if isinstance(number, int | float) and 1e8 < number < 1e19:
        while number > 1e10:
            number /= 1000
        return float(number)
    try:
        when = datetime.fromisoformat(as_text(value).strip())
    except ValueError:
        return None
    return (
        (when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp() if 1970 < when.year < 3000 else None
    )


def explained(error: Exception) -> str:
    """What is wrong with a record that raised one of `MALFORMED`."""
    if type(error) is ValueError:
        return str(error)
    what = f"it has no {error}" if isinstance(error, KeyError) else str(error)
    return f"a record is not in this format's shape ({what}). Mend or delete it."
