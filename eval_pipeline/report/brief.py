"""All that a brief may say of one mode. Its renderer picks as much as fits."""

from dataclasses import dataclass
from typing import Any

from eval_pipeline.records.result import Step
from eval_pipeline.records.run import Run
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


@dataclass(frozen=True)
class BriefFailure:
    case: BriefCase
    ranked: RankedResult
    steps: list[tuple[int, Step, str]]
    """The steps that matter, the most telling first: each with its number, and why it is marked, if it is."""
    trace_length: int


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
    notes: list[tuple[str, str]]
    """People's notes, each with its case."""
    failures: list[BriefFailure]
    passes: list[BriefCase]
    """The passed cases that are most like the failures."""
    passed: int
    settings: dict[str, Any]
    files: list[str]
    is_recorded: bool
    """The variant gives what was recorded elsewhere."""
    holdout: int
    labels_file: str
    warnings: list[str]
