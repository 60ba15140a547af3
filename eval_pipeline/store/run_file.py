"""A run outside the store: JSON Lines, a header and then one record a line, with or without gzip."""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import MISSING, asdict, dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.result import Result, Trace, trace_hash
from eval_pipeline.records.run import Purpose, Run, Spending, Stopped
from eval_pipeline.store.storable import format_1_fields, storable
from eval_pipeline.tables.limits import FILE_BYTES, too_large

FORMAT = 1
_MARK = "eval_pipeline_run"
_AGAIN = "Write it again with `eval-pipeline pin` or `pack`."
_GZIP = b"\x1f\x8b"
_DEFAULTS = {f.name: f.default for f in fields(Result) if f.default is not MISSING}


@dataclass(frozen=True)
class Spent:
    """What one process spent on the run."""

    id: str
    purpose: Purpose
    started: float
    spending: Spending
    stopped: Stopped | None


@dataclass(frozen=True)
class RunFile:
    kind: Literal["pin", "pack"]
    """A pin has only what a comparison needs."""
    run: Run
    has_traces: bool
    snapshots: dict[str, Any] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)
    """The results. Of two attempts at the same thing, the earlier comes first."""
    traces: dict[int, Trace] = field(default_factory=dict)
    """The traces of a file that was read, by the id of their result."""
    replies: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Judges' verdicts and proposals, by topic and then by key."""
    spent: list[Spent] = field(default_factory=list)


def encode_run_file(file: RunFile, traces: Iterable[Trace | None], compress: bool) -> Iterator[bytes]:
    """Yields the file in pieces. `traces` has each result's. The same run always gives the same bytes."""
    lines = (f"{json.dumps(line, separators=(',', ':'))}\n".encode() for line in _records(file, traces))
    if not compress:
        yield from lines
        return
    compressor = zlib.compressobj(6, wbits=31)
    yield from map(compressor.compress, lines)
    yield compressor.flush()


def _records(file: RunFile, traces: Iterable[Trace | None]) -> Iterator[dict[str, Any]]:
    count = sum(map(len, (file.snapshots, file.results, *file.replies.values(), file.spent)))
    yield {
        _MARK: FORMAT,
        "kind": file.kind,
        "run": asdict(file.run),
        "traces": file.has_traces,
        "records": count,
    }
    yield from ({"snapshot": key, "value": value} for key, value in file.snapshots.items())
    for result, trace in zip(file.results, traces, strict=True):
        data = result_fields(result)
        for name, usual in (
            ("id", result.id),
            ("fingerprint", file.run.fingerprint),
            ("repeat", 0),
            ("time", 0),
        ):
            if data[name] == usual:
                del data[name]
        yield {"result": data} | ({} if trace is None else {"trace": [s.to_json() for s in trace]})
    for topic, replies in sorted(file.replies.items()):
        yield from ({"reply": key, "topic": topic, "value": replies[key]} for key in sorted(replies))
    yield from ({"spent": asdict(spent)} for spent in file.spent)


def result_fields(result: Result) -> dict[str, Any]:
    """The fields that are not at their defaults."""
    values = ((f.name, getattr(result, f.name)) for f in fields(Result))
    return {name: value for name, value in values if name not in _DEFAULTS or value is not _DEFAULTS[name]}


def is_run_file(path: Path) -> bool:
    """Whether it starts as one does."""
    try:
        with path.open("rb") as file:
            start = file.read(4096)
        if start.startswith(_GZIP):
            start = zlib.decompressobj(wbits=31).decompress(start, 4096)
    except (OSError, zlib.error):
        return False
    return _MARK.encode() in start


def read_run_file(path: Path) -> RunFile:
    """Raises `BadInput` unless the file is whole."""
    lines = _lines(path)
    number, line = next(lines, (0, b""))
    if not line:
        raise BadInput(Problem("is not a run's file. `eval-pipeline pin` and `pack` write one.", str(path)))
    records = 0
    try:
        header = _parse(line)
        if header[_MARK] > FORMAT:
            raise BadInput(Problem("is from a newer eval-pipeline. Upgrade this one.", str(path)))
        file = TypeAdapter(RunFile).validate_python({**header, "has_traces": header["traces"], "traces": {}})
        expected, reader = int(header["records"]), _Reader(file)
        for number, line in lines:  # noqa: B007
            reader.add(_parse(line))
            records += 1
    except (ValueError, KeyError, TypeError, RecursionError):
        raise BadInput(
            Problem(f"is damaged, perhaps by an edit or a merge. {_AGAIN}", str(path), number)
        ) from None
    if records != expected:
        raise BadInput(Problem(f"has {records:,} of its {expected:,} records. {_AGAIN}", str(path)))
    if file.run.systems.get(file.run.fingerprint) not in file.snapshots:
        raise BadInput(Problem(f"does not say what system it is of. {_AGAIN}", str(path)))
    return file


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yields the numbered lines that are not blank, and unpacks no more than it is asked for."""
    try:
        with path.open("rb") as raw:
            file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw
            if _MARK.encode() not in file.peek(4096):
                return
            for number, line in enumerate(iter(partial(file.readline, FILE_BYTES), b""), 1):
                if len(line) == FILE_BYTES:
                    raise too_large("a line unpacks to over", len(line), FILE_BYTES, str(path))
                if not line.isspace():
                    yield number, line
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise BadInput(Problem(f"is cut short or damaged. {_AGAIN}", str(path))) from None
    except OSError as error:
        raise BadInput(Problem(f"cannot be read: {error.strerror}.", str(path))) from None


class _Reader:
    def __init__(self, file: RunFile) -> None:
        self._file = file
        self._result, self._trace = TypeAdapter(Result), TypeAdapter(Trace)

    def add(self, record: dict[str, Any]) -> None:
        file = self._file
        if "result" in record:
            usual, number = (
                {"fingerprint": file.run.fingerprint, "repeat": 0, "time": 0},
                len(file.results) + 1,
            )
            file.results.append(
                self._result.validate_python({**usual, **format_1_fields(record["result"]), "id": number})
            )
            if "trace" in record:
                file.traces[number] = self._trace.validate_python(storable(record["trace"], redacted=False))
                file.results[-1] = replace(file.results[-1], trace_hash=trace_hash(file.traces[number]))
        elif "snapshot" in record:
            file.snapshots[record["snapshot"]] = record["value"]
        elif "reply" in record:
            reply = {"value": record["value"]["value"], "error": record["value"]["error"]}
            file.replies.setdefault(str(record["topic"]), {})[str(record["reply"])] = reply
        else:
            file.spent.append(TypeAdapter(Spent).validate_python(record["spent"]))


def _parse(line: bytes) -> dict[str, Any]:
    return dict(json.loads(line))
