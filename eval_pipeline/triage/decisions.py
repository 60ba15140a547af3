"""What people have decided, worked out from everything that they said."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from eval_pipeline.records.annotation import Act, Annotation

OutputKey = tuple[str | None, str | None, str | None]
"""A case's id, and the hashes of its input and of one output."""


@dataclass(slots=True)
class Decision:
    """Where the annotations on one output of one case leave it. Of two that differ, the later wins."""

    modes: list[str] = field(default_factory=list)
    flagged: bool | None = None
    label_wrong: bool = False
    step: int | None = None
    notes: list[Annotation] = field(default_factory=list)
    author: str = ""
    time: str = ""

    @property
    def flags(self) -> bool:
        """Whether it makes a failure of a result that passed."""
        return bool(self.modes or self.flagged)


class Decisions:
    def __init__(self, annotations: Sequence[Annotation]) -> None:
        self.standing = _standing(annotations)
        """The annotations that were neither undone nor replaced, oldest first."""
        self.by_output: dict[OutputKey, Decision] = {}
        self.by_case: dict[str | None, list[Decision]] = {}
        for annotation in self.standing:
            if annotation.act is Act.DECISION:
                self._decide(annotation)
            elif annotation.act is Act.RENAME and annotation.details:
                self._rename(annotation.details.get("from"), str(annotation.details.get("to")))

    def on(self, case_id: str, input_hash: str, output_hash: str) -> Decision | None:
        """It holds in any run in which the case gave that output."""
        return self.by_output.get((case_id, input_hash, output_hash))

    def last_modes(self, case_id: str) -> list[str]:
        """The modes that the case was last given, whatever its output was then."""
        decided = [decision for decision in self.by_case.get(case_id, ()) if decision.modes]
        return max(decided, key=lambda decision: decision.time).modes if decided else []

    def _decide(self, said: Annotation) -> None:
        key = (said.case_id, said.input_hash, said.output_hash)
        if key not in self.by_output:
            self.by_case.setdefault(said.case_id, []).append(self.by_output.setdefault(key, Decision()))
        decision = self.by_output[key]
        if said.flagged is not None:
            decision.flagged = said.flagged
        if said.label_wrong is not None:
            decision.label_wrong = said.label_wrong
        if said.modes is not None:
            decision.modes = list(dict.fromkeys(said.modes))
            decision.label_wrong = decision.label_wrong and (bool(said.label_wrong) or not said.modes)
            decision.author, decision.time = said.author, said.time
        if said.step is not None:
            decision.step = said.step or None
        if said.note:
            decision.notes.append(said)

    def _rename(self, old: object, new: str) -> None:
        for decision in self.by_output.values():
            decision.modes = list(dict.fromkeys(new if mode == old else mode for mode in decision.modes))


def _standing(annotations: Iterable[Annotation]) -> list[Annotation]:
    said = list(annotations)
    undone = {annotation.replaces for annotation in said if annotation.act is Act.UNDO}
    said = [
        annotation for annotation in said if annotation.id not in undone and annotation.act is not Act.UNDO
    ]
    replaced = {annotation.replaces for annotation in said}
    return [annotation for annotation in said if annotation.id not in replaced]
