"""Every failure with its trace, in a page that stays small and opens at once.

The first are plain HTML. The rest are the same HTML, compressed, and are unpacked when a reader asks.
"""

import base64
import gzip
import json
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from markupsafe import Markup

from eval_pipeline.grading.rows import Traces
from eval_pipeline.records.result import Step, Trace
from eval_pipeline.records.values import as_text
from eval_pipeline.report.report import RankedResult

PAGE = 50
PLAIN_BYTES = 1_500_000
UNPACKED_BYTES = 60_000_000
_PACK = 250
_SAMPLE = 60


@dataclass
class Shortener:
    """Cuts long texts and traces in the middle, and remembers whether it had to."""

    width: int
    step_width: int
    steps: int
    has_cut: bool = False

    def text(self, value: Any, in_step: bool = False) -> str:
        text, width = as_text(value), self.step_width if in_step else self.width
        if len(text) <= width + 30:
            return text
        self.has_cut = True
        head = width * 3 // 4
        return f"{text[:head]} [… {len(text) - width:,} characters …] {text[head - width :]}"

    def trace(self, trace: Trace, marked: Collection[int | None]) -> list[tuple[int, Step | None]]:
        """Returns each step with its number. A stretch that is left out is one None, with its count.

        The `marked` steps are never left out.
        """
        numbered: list[tuple[int, Step | None]] = list(enumerate(trace, 1))
        if len(trace) <= self.steps + 1:
            return numbered
        self.has_cut = True
        middle = range(self.steps // 2 + 1, len(trace) - self.steps // 2 + 1)
        shown: list[tuple[int, Step | None]] = []
        for is_kept, stretch in groupby(numbered, lambda step: step[0] in marked or step[0] not in middle):
            steps = list(stretch)
            shown += steps if is_kept else [(len(steps), None)]
        return shown


_LEVELS = (
    (20_000, 20_000, 400),
    (4000, 2000, 200),
    (2000, 800, 100),
    (1500, 400, 80),
    (1000, 200, 60),
    (600, 120, 40),
    (400, 60, 30),
    (300, 40, 16),
    (200, 30, 6),
    (120, 20, 2),
)
Render = Callable[[RankedResult, Trace | None, Shortener], str]


@dataclass(frozen=True)
class FailureList:
    plain: list[Markup]
    packs: list[str]
    """Each is base64 of gzip of a JSON list of [tags, HTML]."""
    listed: int
    has_cut: bool


def tags_of(ranked: RankedResult) -> list[str]:
    """What the page's filter can pick it by."""
    return [*(f"mode {mode}" for mode in ranked.finding.modes), f"type {ranked.failure.type}"]


def list_failures(ranked: Sequence[RankedResult], traces: Traces, render: Render, room: int) -> FailureList:
    """Shortens the texts to fit `room` bytes, and leaves failures out only if it must."""

    def rendered(ranked_results: Sequence[RankedResult], shortener: Shortener) -> list[tuple[list[str], str]]:
        loaded = traces([one.failure.result_id for one in ranked_results])
        return [(tags_of(e), render(e, loaded.get(e.failure.result_id), shortener)) for e in ranked_results]

    for head_shortener in (Shortener(*level) for level in _LEVELS):
        plain = [Markup(html) for _, html in rendered(ranked[:PAGE], head_shortener)]
        if (used := sum(len(html.encode(errors="replace")) for html in plain)) <= PLAIN_BYTES:
            break
    room -= used
    rest = ranked[PAGE:]
    sample = rest[:: max(1, len(rest) // _SAMPLE)]
    for level in _LEVELS:
        shortener, last = Shortener(*level), level == _LEVELS[-1]
        if last or _fits(
            *_packed(rendered(sample, Shortener(*level))), len(rest) / max(len(sample), 1), room
        ):
            batches = (rendered(rest[at : at + _PACK], shortener) for at in range(0, len(rest), _PACK))
            packs = list(_packs_that_fit(batches, room))
            if last or len(packs) * _PACK >= len(rest):
                break
    listed = len(plain) + min(len(rest), len(packs) * _PACK)
    return FailureList(plain, packs, listed, head_shortener.has_cut or shortener.has_cut)


def _packs_that_fit(batches: Iterator[list[tuple[list[str], str]]], room: int) -> Iterator[str]:
    packed = unpacked = 0
    for pack, size in map(_packed, batches):
        packed, unpacked = packed + len(pack), unpacked + size
        if packed > room or unpacked > UNPACKED_BYTES:
            return
        yield pack


def _packed(entries: list[tuple[list[str], str]]) -> tuple[str, int]:
    text = json.dumps(entries, ensure_ascii=False).encode(errors="replace")
    return base64.b64encode(gzip.compress(text, 6, mtime=0)).decode(), len(text)


def _fits(pack: str, size: int, times: float, room: int) -> bool:
    return len(pack) * times <= room and size * times <= UNPACKED_BYTES
