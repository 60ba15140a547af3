"""Takes in what is new in a followed folder: each trace once, on the day that it happened."""

import time
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from eval_pipeline.follow.regression_cases import OWN_FILE
from eval_pipeline.importers.feedback import rate
from eval_pipeline.importers.notes import unread_usage
from eval_pipeline.importers.reading import assemble, read_source, trace_files
from eval_pipeline.importers.recording import FLAT, LoggedTrace, moment, retry_rank
from eval_pipeline.importers.source import Source, Span
from eval_pipeline.records.values import canonical, digest, unwrapped
from eval_pipeline.runtime import reasoning
from eval_pipeline.store import annotations
from eval_pipeline.store.followed_traces import Intake, Taken, open_intake
from eval_pipeline.store.storable import storable
from eval_pipeline.suite.follow import FieldNames, Follow
from eval_pipeline.suite.suite_file import FILE, REGRESSIONS, SuiteFile
from eval_pipeline.tables.json_text import parse_value

ROOT_WAIT_SECONDS = 3600
"""How long after its last span a trace waits for its root, which ends last and so is written last."""
UNREADABLE = "Cannot read "
"""How a stored problem begins if it keeps traces from being graded, and waiting will not mend it."""
_TRACES_AT_ONCE = 200


def take_in(suite: SuiteFile, seconds: float = float("inf")) -> bool:
    """Reads the files that are new or have changed. False if it ran out of time before the last."""
    follow, deadline = suite.settings.follow, time.monotonic() + seconds
    assert follow
    folder = suite.folder / follow.folder
    rules = digest(follow.model_dump(include={"sample", *FieldNames.model_fields}))
    files = {path.relative_to(folder).as_posix(): path for path in trace_files(folder, follow)}
    if folder.resolve() == suite.folder:
        own = (annotations.FILE, OWN_FILE, REGRESSIONS, FILE)
        files = {name: path for name, path in files.items() if name.partition("/")[0] not in own}
    with open_intake(suite.name) as intake:
        stamps = intake.stamps()
        for name in stamps.keys() - files.keys():
            intake.forget(name)
        for name, path in files.items():
            try:
                status = path.stat()
            except OSError:
                continue
            # Taken before the file is read, so that a write during the read shows as a change.
            if (stamp := f"{status.st_size} {status.st_mtime_ns} {status.st_mode} {rules}") != stamps.get(
                name
            ):
                if time.monotonic() > deadline:
                    return False
                _take_file(intake, follow, path, name, stamp, status.st_mtime)
        while _take_traces(intake, follow):
            if time.monotonic() > deadline:
                return False
    return True


def _take_file(intake: Intake, follow: Follow, path: Path, name: str, stamp: str, written: float) -> None:
    source = read_source(path, name, follow)
    with intake.writing():
        for recording in source.recordings:
            if _sampled(recording.id, follow):
                _put(intake, follow, recording, written)
        spans = [
            s
            for s in source.spans
            if _sampled(s.trace, follow) and intake.add_span(s.trace, s.id, _safe(asdict(s)))
        ]
        for trace in dict.fromkeys(span.trace for span in spans):
            known = [Span(**span) for span in intake.spans(trace)]
            last = min(max(span.end for span in known) / 1e9, time.time())
            intake.hold(trace, name, last + ROOT_WAIT_SECONDS if all(span.parent for span in known) else 0)
        intake.mark_read(name, stamp)
        intake.add_problems(name, _problems(source))


def _take_traces(intake: Intake, follow: Follow) -> bool:
    """Whether there were any."""
    with intake.writing():
        ready = intake.release(time.time(), _TRACES_AT_ONCE)
        for trace, name in ready:
            source = Source(name)
            assemble((Span(**span) for span in intake.spans(trace)), source)
            for recording in source.recordings:
                _put(intake, follow, recording, time.time(), whole=True)
            intake.add_problems(name, _problems(source))
    return bool(ready)


def _problems(source: Source) -> list[str]:
    is_to_come = source.is_half_written and len(source.problems) == 1
    problems = [f"{'' if is_to_come else UNREADABLE}{problem}" for problem in source.problems[:3]]
    return problems + unread_usage(source.recordings)


def problem_line(problem: str) -> str:
    return problem if problem.startswith(UNREADABLE) else f"Not read yet: {problem}"


def _sampled(trace_id: str, follow: Follow) -> bool:
    """A larger share only adds to a smaller one."""
    return int(digest(["sample", trace_id])[:12], 16) < follow.sample * 16**12


def _put(intake: Intake, follow: Follow, recording: LoggedTrace, written: float, whole: bool = False) -> None:
    """`whole` says that the recording holds all that ever came under its id."""
    recording = rate(recording, follow)
    when = datetime.fromtimestamp(recording.time or written, ZoneInfo(follow.timezone))
    labels = {name: value for name, value in recording.labels.items() if value is not None}
    stated = when.isoformat(timespec="seconds") if recording.time else None
    given = unwrapped(recording.input) if recording.format == FLAT else recording.input
    cells = {"input": given, "time": stated, "file": recording.file, "metadata": labels}
    key = digest(list(recording.key))
    new = Taken(when.date().isoformat(), recording.id, key, _safe(cells), _safe(recording.ending()))
    for old in intake.with_key(key) or intake.with_key(digest(list(recording.former_key))):
        if whole or recording.one_attempt or _same_trace(old, new):
            newer = _rank(new) >= _rank(old) if recording.one_attempt else _size(new) > _size(old)
            if _without_definitions(new) != _without_definitions(old) and (whole or newer):
                intake.put(replace(new, day=old.day, id=old.id))
            return
    number = 1
    while intake.ending(new.day, new.id) is not None:
        new = replace(new, id=f"{recording.id}-{(number := number + 1)}")
    intake.put(new)


def _same_trace(old: Taken, new: Taken) -> bool:
    """Whether two traces with one id are a copy, or one conversation that went on."""
    before, after = _course(old), _course(new)
    if before == after:
        return _instant(old) == _instant(new)
    return before[: len(after)] == after[: len(before)]


def _without_definitions(taken: Taken) -> dict[str, Any]:
    """A trace that was taken in without its tool definitions is no other trace for having them now."""
    trace = [step | {"tool_definitions": None} for step in taken.ending.get("trace", ())]
    return taken.ending | {"trace": trace}


def _rank(taken: Taken) -> tuple[bool, int, int]:
    return retry_rank(taken.ending, moment(taken.cells["time"]))


def _instant(taken: Taken) -> datetime | None:
    return datetime.fromisoformat(taken.cells["time"]) if taken.cells["time"] else None


def _course(taken: Taken) -> list[Any]:
    steps = [step for step in taken.ending.get("trace", ()) if step["kind"] in ("message", "tool")]
    said = [(step["name"], step.get("output" if step["kind"] == "message" else "input")) for step in steps]
    return [part for part in said if part[0] != reasoning.STEP]


def _size(taken: Taken) -> tuple[int, int]:
    return len(_course(taken)), len(canonical(taken.ending))


def _safe(value: Any) -> Any:
    return parse_value(canonical(storable(value)))
