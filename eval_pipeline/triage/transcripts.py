"""A failure as a model reads it: whole where it fits, and with long tool results shortened first."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from eval_pipeline.records.result import Step, StepKind, Trace
from eval_pipeline.records.values import as_text, digest
from eval_pipeline.triage.differences import Difference
from eval_pipeline.triage.failures import Failure

_SHORTEST = 200
_GAP_BYTES = 40


@dataclass(frozen=True, slots=True)
class _Part:
    heading: str
    text: bytes
    is_tool_result: bool = False


@dataclass(frozen=True)
class Transcript:
    """All that is known of one failure."""

    failure: Failure
    trace: Trace | None
    differences: Sequence[Difference] = ()
    notes: Sequence[str] = ()
    step: int | None = None
    """The one that a person pointed at."""
    decided: bool = False
    tools: str = ""
    """The definitions of the tools that the system offered its model, one a line."""

    @property
    def policy(self) -> str:
        """The system prompt that the trace begins with, or empty text."""
        first = self.trace[0] if self.trace else None
        is_prompt = first and (first.kind, first.name) == (StepKind.MESSAGE, "system")
        return as_text(first.output) if first and is_prompt else ""

    def text(
        self, most_bytes: int, policy_above: bool = False, tools_above: bool = False
    ) -> tuple[str, bool]:
        """Returns the text, and whether it had to be shortened. What is given above is left out."""
        parts = self._parts(policy_above, tools_above)
        if _size(parts) <= most_bytes:
            return _joined(parts), False
        for only_tool_results in (True, False):
            if _size(parts := _fitted(parts, most_bytes, only_tool_results)) <= most_bytes:
                return _joined(parts), True
        return _shortened(_joined(parts).encode(), most_bytes).decode(errors="ignore"), True

    def quoted_step(self, step: object, quotation: str) -> int | None:
        """The step that holds these words: the one named, or else the only one. 0 is the input or the
        output.
        """
        words = _squeezed(quotation)
        texts = {n: step_text(one) for n, one in enumerate(self.trace or (), 1)}
        holding = [n for n, text in texts.items() if words and words in _squeezed(text)]
        if step in holding or len(holding) == 1:
            return step if type(step) is int and step in holding else holding[0]
        outside = (self.failure.output, *self.failure.inputs.values())
        return 0 if words and any(words in _squeezed(as_text(value)) for value in outside) else None

    def _parts(self, policy_above: bool, tools_above: bool) -> list[_Part]:
        failure = self.failure
        named = [
            *((f"Input {name}", value) for name, value in failure.inputs.items()),
            *((f"Label {name}", value) for name, value in failure.labels.items() if name != "id"),
        ]
        parts = [_part(heading, value) for heading, value in named if value not in (None, "")]
        if self.tools:
            parts.append(_part("Tool definitions", "(given above)" if tools_above else self.tools, True))
        for number, step in enumerate(self.trace or (), 1):
            if number == 1 and policy_above:
                parts.append(_part("[step 1] system", "(the system prompt, given above)"))
            else:
                parts += _step_parts(number, step)
        named = [
            ("Failure type", failure.type),
            *((f"Failed check {name}", reason) for name, reason in failure.reasons.items()),
            *(("Difference from the right calls", str(one)) for one in self.differences),
            *(("A person's note", note) for note in self.notes),
            ("The step that a person pointed at", self.step),
        ]
        ending = [_part(heading, value) for heading, value in named if value]
        return [*parts, _part("Output", failure.output), *ending]


def step_text(step: Step) -> str:
    name = "" if step.kind is StepKind.MESSAGE else step.name
    return "\n".join(filter(None, map(as_text, (name, step.input, step.output, step.error))))


def fenced(tag: str, text: str) -> str:
    """Between tags that the text cannot close, since they end in its own hash."""
    code = digest(text)[:12]
    return f"<{tag}-{code}>\n{text}\n</{tag}-{code}>"


def _step_parts(number: int, step: Step) -> list[_Part]:
    is_tool = step.kind is StepKind.TOOL
    if step.kind is StepKind.MESSAGE:
        return [_part(f"[step {number}] {step.name}", step.output, step.name == "tool")]
    parts = [_part(f"[step {number}] {'call to' if is_tool else step.kind} {step.name}", step.input)]
    endings = (("  result", step.output), ("  error", step.error))
    return parts + [
        _part(heading, value, is_tool or step.kind is StepKind.RETRIEVAL)
        for heading, value in endings
        if value is not None
    ]


def _part(heading: str, value: object, is_tool_result: bool = False) -> _Part:
    heading = heading.encode(errors="replace").decode()
    return _Part(heading, as_text(value).encode(errors="replace"), is_tool_result)


def _size(parts: Sequence[_Part]) -> int:
    return sum(len(part.heading.encode()) + len(part.text) + 3 for part in parts)


def _joined(parts: Sequence[_Part]) -> str:
    return "\n".join(f"{part.heading}: {part.text.decode(errors='ignore')}" for part in parts)


def _fitted(parts: Sequence[_Part], most_bytes: int, only_tool_results: bool) -> list[_Part]:
    """Cuts the longest of them down to one length, as far as is needed and no further than `_SHORTEST`."""
    lengths = sorted(len(part.text) for part in parts if part.is_tool_result or not only_tool_results)
    room = most_bytes - _size(parts) + sum(lengths)
    longest = max(lengths, default=0)
    for index, length in enumerate(lengths):
        if length > (share := room // (len(lengths) - index)):
            longest = max(share, _SHORTEST)
            break
        room -= length
    return [
        replace(part, text=_shortened(part.text, longest))
        if part.is_tool_result or not only_tool_results
        else part
        for part in parts
    ]


def _shortened(text: bytes, most: int) -> bytes:
    if len(text) <= most:
        return text
    half = (most - _GAP_BYTES) // 2
    return text[:half] + f" [… {len(text) - 2 * half:,} bytes left out …] ".encode() + text[-half:]


def _squeezed(text: str) -> str:
    """Models change spacing, letter case and the escaping of quotes and line breaks when they copy."""
    return re.sub(r"\\+[nrt]?|\s", "", text).casefold()
