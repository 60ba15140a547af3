"""All that a brief may say of one mode. Its renderer picks as much as fits."""

from dataclasses import dataclass
from typing import Any

from eval_pipeline.records.result import Step
from eval_pipeline.records.run import Run
from eval_pipeline.records.values import Json
from eval_pipeline.report.report import RankedResult
from eval_pipeline.triage.headline import Headline
from eval_pipeline.triage.modes import Mode
from eval_pipeline.triage.patterns import Pattern
from eval_pipeline.triage.ranking import RankedMode

MOST_CHARACTERS = 12_000


@dataclass(frozen=True)
class BriefCase:
    case_id: str
    inputs: dict[str, Any]
    labels: dict[str, Any]
    """The labels that the checks read."""
    output: Any
    tools: list[str]
    """The tools that were called."""


@dataclass(frozen=True)
class BriefFailure:
    case: BriefCase
    ranked: RankedResult
    steps: list[tuple[int, Step, str]]
    """The steps that matter, the most telling first: each with its number, and why it is marked, if it is."""
    trace_length: int


@dataclass(frozen=True)
class BriefSystem:
    """What the system told its model, and what it is made of."""

    prompts: list[str]
    """The system prompts of one failure."""
    prompts_case: str | None
    """That failure's case, if other failures were sent other prompts."""
    tools: list[Json]
    """The tool definitions. Those of the tools that went wrong come first."""
    settings: dict[str, Any]
    files: list[str]
    unnamed_files: int
    """How many more it read, whose names may tell of a held-out case."""
    is_recorded: bool
    """The variant gives what was recorded elsewhere."""


@dataclass(frozen=True)
class Brief:
    run: Run
    folder: str
    """The suite's, as the commands are to name it."""
    row: RankedMode
    mode: Mode | None
    """None for a row that says what went wrong, and not why."""
    headline: Headline
    groups: list[tuple[str, int]]
    """What the evidence calls its failures, with the number of cases."""
    patterns: list[tuple[Pattern, int]]
    """Each pattern, with the number of the mode's cases that meet it."""
    reasons: list[tuple[str, int]]
    """Why its cases failed, in a check's or a user's words, with the number of cases. The commonest first."""
    notes: list[tuple[str, str]]
    """People's notes, each with its case."""
    failures: list[BriefFailure]
    passes: list[BriefCase]
    """The passed cases that are most like the failures."""
    passed: int
    system: BriefSystem
    holdout: int
    labels_file: str
    warnings: list[str]
