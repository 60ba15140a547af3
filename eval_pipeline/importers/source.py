"""What has been read of one file, and what a format must offer to read one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from eval_pipeline.importers.recording import MALFORMED, LoggedTrace, explained
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.suite.follow import FieldNames

NumberedRecord = tuple[int | None, Any]
"""A record, after its line."""


@dataclass(frozen=True)
class Span:
    trace: str
    id: str
    parent: str
    name: str
    library: str
    """The instrumentation that made it."""
    start: int
    """When the span began, in nanoseconds since 1970."""
    end: int
    error: str | None
    attributes: dict[str, Any]
    events: list[dict[str, Any]]
    """The attributes of each, with its `name`."""
    service: str | None


@dataclass
class Source:
    """What could be read of one file, and what could not."""

    name: str
    format: str = ""
    recordings: list[LoggedTrace] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    """The rest of their traces may be in other files."""
    notes: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    is_half_written: bool = False
    """Whether its only problem may be that its end is yet to come."""
    is_index: bool = False
    """Whether the file only lists the files beside it."""
    fields: FieldNames | None = None
    """The columns of a flat log, with those that were guessed."""

    @contextmanager
    def reading(self, line: int | None = None) -> Iterator[None]:
        try:
            yield
        except BadInput as bad:
            self.problems += bad.problems
        except MALFORMED as error:
            self.problems.append(Problem(explained(error), self.name, line))

    def take(self, items: Iterable[NumberedRecord], read: Callable[[Any], LoggedTrace]) -> None:
        for line, value in items:
            with self.reading(line):
                recording = read(value)
                recording.format, recording.file, recording.line = self.format, self.name, line
                self.recordings.append(recording)


@dataclass(frozen=True)
class LogFormat:
    """One kind of file that `import` reads. `reading.FORMATS` lists them all."""

    name: str
    recognises: Callable[[list[Any], FieldNames], bool]
    """Whether a file's records, of which there is at least one, are in this format."""
    read: Callable[[Source, Sequence[NumberedRecord], FieldNames], None]
    """Adds the records' recordings or spans to the source. Raises `ValueError` with the remedy."""
