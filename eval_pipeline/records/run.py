"""A run, and what it spent."""

from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any

from eval_pipeline.records.result import Usage


@dataclass(frozen=True)
class Command:
    """A command that asks for new draws. If it is cut short, the same command goes on with it."""

    flags: str
    """A hash of the flags that say what it draws."""
    began: float
    last_result: int
    """The id of the run's last result when it began."""


@dataclass(frozen=True)
class Run:
    """One variant over the cases."""

    id: str
    suite: str
    name: str
    variant: str
    fingerprint: str
    snapshot: str
    """The latest snapshot of the labels and settings."""
    repeats: int
    created: float
    used: float
    model: str | None = None
    """The model that `--model` asked for."""
    stub: bool = False
    mixed: bool = False
    """Whether the run was continued under another fingerprint."""
    parent: str | None = None
    """The name of the variant's run before this one."""
    changes: list[str] = field(default_factory=list)
    """What changed since the parent."""
    git_commit: str | None = None
    dagster_runs: list[str] = field(default_factory=list)
    snapshots: list[str] = field(default_factory=list)
    """Every snapshot that it was graded on, oldest first."""
    systems: dict[str, str] = field(default_factory=dict)
    """For each of its fingerprints, the snapshot of the variant's settings and files."""
    hashes: dict[str, str] = field(default_factory=dict)
    """For each of its fingerprints, the hash of that snapshot, which knows nothing of the files read."""
    folder: str | None = None
    """Where the suite was when the run was last started."""
    draws_anew: bool = False
    """Whether it replays nothing that another run bought, as a night or a run under `--fresh` does not."""
    command: Command | None = None
    """The `--fresh` or `--redo` that its last start belonged to."""
    rejected: bool = False
    """Whether `verify` last found it worse than its baseline, or could not rule that out."""
    search: str | None = None
    """For a trial of a prompt, the id of the search that last called it. No list of runs has a trial."""

    @property
    def payer(self) -> str:
        """What its spending is counted under. All the trials of a search share one cap."""
        return self.search or self.id

    @property
    def rechecks(self) -> str:
        """What its rechecks are stored under, in place of its id, so that they enter none of its metrics."""
        return f"{self.id} rechecks"


FIRST_RECHECK = 10_000
"""The repeat of a case's first recheck. It is beyond any run's own, so no run shares a reply with one."""


class Purpose(StrEnum):
    VARIANT = "variant"
    USER = "user"
    """The simulated user."""
    JUDGES = "judges"
    TRIAGE = "triage"
    RECHECKS = "rechecks"
    """Asking a case that seems broken again."""
    REWRITER = "rewriter"
    """The model that proposes prompts."""
    RECORDED = "recorded"
    """Spent elsewhere and only read from a file, so outside the cap."""


class Halt(StrEnum):
    """Why calls stopped before the work was done."""

    CAP = "cap"
    ERRORS = "errors"
    FATAL = "fatal"
    INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class Stopped:
    why: Halt
    message: str


@dataclass(slots=True)
class Spending:
    """Totals of model calls."""

    calls: int = 0
    unpriced_calls: int = 0
    usd: float = 0.0
    """The cost of the calls that have a price."""
    unconfirmed_usd: float = 0.0
    """The worst case of calls whose usage was lost or never reported, or that have no price."""
    input_tokens: int = 0
    """Cached ones included."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    bounded_calls: int = 0
    """How many of the unpriced calls cannot have passed the cap, since they count at their worst case."""
    replayed_calls: int = 0
    """How many of the calls another run paid for."""
    replayed_usd: float = 0.0
    """Their part of `usd`."""

    @property
    def paid_usd(self) -> float:
        return max(0.0, round(self.usd - self.replayed_usd, 12))

    def add(self, usage: Usage) -> None:
        self.calls += 1
        self.unpriced_calls += usage.usd is None
        self.usd += usage.usd or 0.0
        if usage.replayed:
            self.replayed_calls += 1
            self.replayed_usd += usage.usd or 0.0
            self.bounded_calls += usage.usd is None
        self.input_tokens += usage.all_input_tokens
        self.output_tokens += usage.output_tokens
        self.cache_read_tokens += usage.cache_read_tokens
        self.cache_write_tokens += usage.cache_write_tokens + usage.cache_write_1h_tokens

    def __add__(self, other: "Spending") -> "Spending":
        return Spending(**{name: value + getattr(other, name) for name, value in self.to_json().items()})

    def to_json(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self)}
