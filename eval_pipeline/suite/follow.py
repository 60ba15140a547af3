"""The `follow` key of suite.yaml: a suite whose cases are the traces in a folder, a day at a time."""

from typing import Any

from pydantic import Field

from eval_pipeline.records.settings import Settings
from eval_pipeline.suite.value_types import TimeZone

VARIANT = "production"
COLUMNS = ["id", "input", "time", "file", "metadata"]


class FieldNames(Settings):
    """The fields of a transcript or a flat log. A dot leads into an object, as in `info.reward`."""

    id: str | None = None
    """The field of a trace's id. By default `id` or a like name, or else a hash."""
    repeat: str | None = None
    """What tells the repeats of one id apart."""
    messages: str | None = None
    """The field of its conversation. By default the one list of messages."""
    scores: list[str] = Field(default_factory=list)
    """The fields of its scores. Each holds a number, a verdict or a user's feedback."""
    time: str | None = None
    """The field of its time. By default `timestamp` or a like name."""
    inputs: list[str] = Field(default_factory=list)
    """The columns of a flat log that hold what the system was asked."""
    output: str | None = None
    """The column of a flat log that holds the system's answer."""
    comment: str | None = None
    """The field of the user's own words about the answer."""
    good: list[str] = Field(default_factory=list)
    """Values of a score that pass, besides those that are known."""
    bad: list[str] = Field(default_factory=list)
    """Values of a score that fail."""
    unrated: list[str] = Field(default_factory=list)
    """Values of a score that neither pass nor fail."""

    @property
    def is_flat(self) -> bool:
        return bool(self.inputs or self.output)

    @property
    def names_a_layout(self) -> bool:
        """Whether a field is named that only a transcript or a flat log can have."""
        return bool(self.id or self.repeat or self.messages or self.time or self.comment)


class Follow(FieldNames):
    """A folder of traces with no labels. Each day's traces are graded as one run, named by the date."""

    folder: str = Field(min_length=1)
    """The folder of traces, as a path from the suite's folder. Its subfolders are followed too."""
    sample: float = Field(default=1, gt=0, le=1)
    """The share of traces to grade, chosen by a hash of the id."""
    timezone: TimeZone = "UTC"
    """Where a day begins, such as `Asia/Singapore`."""
    minutes: float = Field(default=10, gt=0)
    """How often the sensor looks."""
    buy: bool = False
    """The sensor may pay for judges and the triage model, up to `run.max_cost` a day."""
    regressions: str | None = None
    """The folder of the labelled suite that regression cases are added to."""


def cases_or_follow(schema: dict[str, Any]) -> None:
    """Tells editors that a suite needs only one of the two."""
    schema.pop("required", None)
    schema["anyOf"] = [{"required": ["cases"]}, {"required": ["follow"]}]


def with_implied_keys(data: Any) -> Any:
    """suite.yaml's data, with the cases, the variant and the partition that `follow` stands for."""
    if not isinstance(data, dict) or data.get("follow") is None:
        return data
    follow = {"folder": data["follow"]} if isinstance(data["follow"], str) else data["follow"]
    cases, run = data.get("cases") or {}, data.get("run") or {}
    if not isinstance(cases, dict) or not isinstance(run, dict):
        return data
    folder = str(follow.get("folder")) if isinstance(follow, dict) else ""
    return data | {
        "follow": follow,
        "cases": {"file": folder, "input": ["input"]} | cases,
        "variants": {VARIANT: {"type": "recorded", "file": folder}},
        "run": run | {"partitions": 1},
    }
