"""One line of annotations.jsonl: something that a person said, or that an agent proposed."""

import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

OutputKey = tuple[str | None, str | None, str | None, str | None]
"""What a decision is about: a case's id, and the hashes of its input, of one output and of its trace."""


class Act(StrEnum):
    DECISION = "decision"
    """About one output of one case. A field that is None leaves what was said before.

    `details["shown"]` has the proposal that was on the screen, and whether the case was drawn at random.
    `details["failed_on"]` is a hash of the labels on which the result had failed."""
    PROPOSE = "propose"
    """A model's or a coding agent's choice for one output, in a decision's fields. It decides nothing."""
    UNDO = "undo"
    """Takes back the annotation named by `replaces`."""
    RENAME = "rename"
    """Earlier decisions for the mode `details["from"]` now mean `details["to"]`. A merge is a rename too."""
    AUDIT = "audit"
    """A person's own verdict, `details["passed"]`, on what the judge `details["check"]` read."""
    PREFER = "prefer"
    """A blind pick under `details["rubric"]` between its own output and that of `details["other"]`.

    `details["outputs"]` has a hash of what was shown of each, and `details["chosen"]` is one of them, or None
    for a tie."""
    NAME = "name"
    """Says that its author is the guest who was called `details["was"]`."""
    JUDGE = "judge"
    """The check `details["check"]` was accepted as the judge of `details["mode"]`.

    `details["judge"]` is its identity, and `details["verdicts"]` what it said of the measuring cases."""
    RELABEL = "relabel"
    """A label given blind: `details["column"]` and `details["value"]`."""
    LABEL_FIX = "label_fix"
    """A label was changed: `details["column"]`, `details["from"]` and `details["to"]`, with why in `note`.

    With `details["pending"]` the file could not be edited, and the person was asked to."""


@dataclass(frozen=True, slots=True)
class Annotation:
    author: str
    act: Act = Act.DECISION
    case_id: str | None = None
    input_hash: str | None = None
    output_hash: str | None = None
    run: str | None = None
    modes: list[str] | None = None
    """An empty list withdraws the decision."""
    note: str | None = None
    step: int | None = None
    """The first step of the trace that went wrong, from 1."""
    flagged: bool | None = None
    """Whether a result that passed its checks is a failure all the same."""
    label_wrong: bool | None = None
    replaces: str | None = None
    """The id of an annotation that no longer counts, such as an earlier draft of this note."""
    details: dict[str, Any] | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    time: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="microseconds"))
    trace_hash: str | None = None
    """Without it, what is said holds for that output whatever trace led to it."""
    saw: list[str] | None = None
    """The ids of the decisions on that output which its author knew of. None stands for all before it."""

    @property
    def output_key(self) -> OutputKey:
        return self.case_id, self.input_hash, self.output_hash, self.trace_hash

    @property
    def outputs(self) -> list[tuple[str | None, OutputKey]]:
        """Returns each output that it is about, with the name of its run. A pick is about two."""
        other = (self.details or {}).get("other")
        if self.act is not Act.PREFER or not isinstance(other, dict):
            return [(self.run, self.output_key)]
        key = self.case_id, self.input_hash, other.get("output_hash"), other.get("trace_hash")
        return [(self.run, self.output_key), (other.get("run"), key)]
