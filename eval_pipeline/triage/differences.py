"""How the calls that one result made differ from those of a reference."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from eval_pipeline.grading.checks.matching import most_pairs, parsed, same
from eval_pipeline.records.values import as_text

EXPECTED = "the expected calls"
_NAMES = {"extra": "extra call to", "missing": "missing call to", "arguments": "wrong arguments to"}


@dataclass(frozen=True, slots=True)
class ToolUse:
    tool: str
    arguments: dict[str, Any]
    step: int | None = None
    """The call's place in a trace, from 1."""

    @classmethod
    def of(cls, tool: str, arguments: Any, step: int | None = None) -> "ToolUse":
        given = parsed(arguments)
        return cls(tool, given if isinstance(given, dict) else {"input": given}, step)


@dataclass(frozen=True, slots=True)
class Difference:
    kind: Literal["extra", "missing", "arguments"]
    tool: str
    step: int | None
    """The call's place in the trace, from 1. None for a missing call, unless it was tried and ended in an
    error."""
    expected: dict[str, Any] | None
    actual: dict[str, Any] | None
    arguments: list[str]
    """The names of those that differ."""
    reference: str
    """What the result was compared with."""

    @property
    def name(self) -> str:
        return f"{_NAMES[self.kind]} {self.tool}"

    @property
    def detail(self) -> str:
        """The arguments that matter, as text."""
        expected, actual = self.expected or {}, self.actual or {}
        if self.kind != "arguments":
            return as_text(actual or expected or None)
        return "; ".join(
            f"{name} is {_shown(actual.get(name))}, expected {_shown(expected.get(name))}"
            for name in self.arguments
        )

    def __str__(self) -> str:
        where = f" at step {self.step}" if self.step else ""
        return f"{self.name}{where}{self.detail and ': '}{self.detail}"


def differences_from(
    reference: str,
    wanted: Sequence[ToolUse],
    made: Sequence[ToolUse],
    errored: Sequence[ToolUse] = (),
    varying: Collection[tuple[str, str]] = (),
) -> list[Difference]:
    """Lists them in the trace's order, with missing calls last. Order itself is no difference.

    Expected calls need not name every argument. `varying` has the tools' arguments that are not compared.
    """

    def differing(want: ToolUse, call: ToolUse) -> list[str]:
        names = want.arguments if reference == EXPECTED else want.arguments | call.arguments
        return [
            name
            for name in names
            if (want.tool, name) not in varying
            and not _alike(call.arguments.get(name), want.arguments.get(name), reference == EXPECTED)
        ]

    apart = {
        (w, c): differing(want, call)
        for w, want in enumerate(wanted)
        for c, call in enumerate(made)
        if want.tool == call.tool
    }
    pairs = most_pairs([[c for c in range(len(made)) if apart.get((w, c)) == []] for w in range(len(wanted))])
    for w, c in sorted(apart, key=lambda pair: len(apart[pair])):
        if c not in pairs and w not in pairs.values():
            pairs[c] = w

    found = []
    for c, call in enumerate(made):
        if c not in pairs:
            found.append(Difference("extra", call.tool, call.step, None, call.arguments, [], reference))
        elif names := apart[pairs[c], c]:
            both = wanted[pairs[c]].arguments, call.arguments
            found.append(Difference("arguments", call.tool, call.step, *both, names, reference))
    for want in (want for w, want in enumerate(wanted) if w not in pairs.values()):
        tried = next((call.step for call in errored if call.tool == want.tool), None)
        found.append(Difference("missing", want.tool, tried, want.arguments, None, [], reference))
    return found


def _alike(got: Any, wanted: Any, partly: bool) -> bool:
    """Whether two values match. With `partly`, an object may have keys that `wanted` lacks."""
    if repr(got) == repr(wanted):
        return True
    got, wanted = parsed(got), parsed(wanted)
    if isinstance(got, dict) and isinstance(wanted, dict):
        return all(_alike(got.get(key), wanted.get(key), partly) for key in wanted | ({} if partly else got))
    if isinstance(got, list) and isinstance(wanted, list):
        if len(got) != len(wanted):
            return False
        if all(_alike(one, other, partly) for one, other in zip(got, wanted, strict=True)):
            return True
        fitting = [[n for n, item in enumerate(got) if _alike(item, want, partly)] for want in wanted]
        return len(most_pairs(fitting)) == len(wanted)
    return same(got, wanted, typed=partly)


def _shown(value: Any) -> str:
    return "absent" if value is None else as_text(value) or "empty"
