"""Which recordings are repeats of one case, and which are copies, retries or something else."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from eval_pipeline.importers.recording import CHAT, FLAT, PRODUCTION, LoggedTrace, retry_rank
from eval_pipeline.labels.read import natural_order
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.values import counted, digest

_Detailed = tuple[str, tuple[str, ...]]
_LONGEST_DETAIL = 40


def told_apart(recordings: Sequence[LoggedTrace]) -> list[LoggedTrace]:
    """Gives variants and cases that are not the same thing different names."""
    if _compares_setups(recordings):
        recordings = [replace(r, variant_details=(*r.variant_details, *r.setup)) for r in recordings]
    variants = _full_names((r.variant, r.variant_details) for r in recordings)
    tasks = _full_names((r.task, r.task_details) for r in recordings)
    named = []
    for r in recordings:
        case, repeat = (r.case_id, f"{r.repeat} {r.id}") if r.case_id else (r.id, r.repeat)
        task = f"{tasks[r.task, r.task_details]}/" if r.task and len(tasks) > 1 else ""
        case, variant = task + case, variants[r.variant, r.variant_details]
        is_named = (case, repeat, variant) == (r.id, r.repeat, r.variant)
        named.append(r if is_named else replace(r, id=case, repeat=repeat, variant=variant))
    return named


def distinct(recordings: Sequence[LoggedTrace], notes: list[str]) -> list[LoggedTrace]:
    """Leaves out copies and what a retry replaced. Raises `BadInput` if two others share a `key`."""
    kept: dict[tuple[str, ...], LoggedTrace] = {}
    clashes, copies, retried = [], 0, 0
    for recording in recordings:
        earlier = kept.setdefault(recording.key, recording)
        if earlier is recording:
            continue
        if replace(earlier, file=recording.file, line=recording.line) == recording:
            copies += 1
        elif recording.one_attempt and earlier.file != recording.file:
            kept[recording.key] = max(recording, earlier, key=lambda r: retry_rank(r.ending(), r.time))
            retried += 1
        else:
            clashes.append((earlier, recording))
    if clashes:
        remedy = _remedy([*kept.values(), *(later for _, later in clashes)])
        raise BadInput(*(_clash(earlier, later, remedy) for earlier, later in clashes))
    if copies:
        notes.append(f"left out {counted(copies, 'record')} that came twice, equal in every field.")
    if retried:
        notes.append(f"left out {counted(retried, 'record')} that a retry replaced.")
    return list(kept.values())


def in_order(recordings: Sequence[LoggedTrace]) -> list[LoggedTrace]:
    """Sorts by case, then by when their log began, then by repeat."""
    began = {r.log: r.time or 0 for r in sorted(recordings, key=lambda r: -(r.time or 0))}
    return sorted(
        recordings, key=lambda r: (natural_order(r.id), began[r.log], r.log, natural_order(r.repeat))
    )


def must_pass(recordings: Sequence[LoggedTrace], repeats: int, notes: list[str]) -> int | None:
    """How many repeats must pass for the source to count a case as passed, where it has such a rule."""
    reducers = sorted({recording.reducer for recording in recordings})
    if reducers == [""] or len({(r.variant, r.id) for r in recordings}) == len(recordings):
        return None
    rules = {"max": 1} | dict.fromkeys(
        ("mode", "median", "majority") if repeats % 2 else (), repeats // 2 + 1
    )
    at_least = re.fullmatch(r"at_least_(\d+)", reducers[0])
    needed = int(at_least[1]) if at_least else rules.get(reducers[0], 0)
    one_log = len({(r.variant, r.id, r.log) for r in recordings}) == len(
        {(r.variant, r.id) for r in recordings}
    )
    said = f"the log reduces its epochs with {' and '.join(name or 'mean' for name in reducers)}"
    if reducers[1:] or not one_log or not 0 < needed <= repeats:
        notes.append(f"{said}, so its own figure may differ from pass_rate, which is their mean.")
        return None
    notes.append(f"{said}, so its own figure is the metric must_pass. pass_rate is their mean.")
    return needed


def _compares_setups(recordings: Sequence[LoggedTrace]) -> bool:
    """Whether one task was run under two set-ups. In production, which may mix models, one case must be."""
    in_production = any(r.format in PRODUCTION for r in recordings)
    if in_production and not all(r.setup for r in recordings):
        return False
    setups = defaultdict(set)
    for r in recordings:
        task = (r.case_id or r.id) if in_production else (r.task, r.task_details)
        setups[r.variant, r.variant_details, task].add(r.setup)
    return any(len(own) > 1 for own in setups.values())


def _full_names(given: Iterable[_Detailed]) -> dict[_Detailed, str]:
    """Returns each name, with those of its details that another of that name lacks."""
    alike: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for name, details in given:
        alike[name].add(details)
    return {
        (name, own): " ".join([name, *(_short(d) for d in own if any(d not in other for other in every))])
        for name, every in alike.items()
        for own in every
    }


def _short(detail: str) -> str:
    if len(detail) <= _LONGEST_DETAIL and detail.isprintable():
        return detail
    return f"{detail.partition('=')[0][:_LONGEST_DETAIL]}={digest(detail)[:8]}"


def _clash(earlier: LoggedTrace, later: LoggedTrace, remedy: str) -> Problem:
    where = earlier.file + (f", line {earlier.line}" if earlier.line else "")
    return Problem(f'the id "{later.id}" is also in {where}. {remedy}', later.file, later.line)


def _remedy(recordings: Sequence[LoggedTrace]) -> str:
    """Names a flag only with a field that would do."""
    if all(recording.format in (CHAT, FLAT) for recording in recordings):
        for name in recordings[0].labels:
            values = [(r.id, v) for r in recordings if isinstance(v := r.labels.get(name), str | int | float)]
            if len(set(values)) == len(recordings):
                return f'If "{name}" tells repeats apart, pass --repeat {shlex.quote(name)}.'
    return "Give each an id of its own, or import them one by one."
