"""Where the annotations on one output leave it: what stands, and who has said otherwise."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from eval_pipeline.records.annotation import Annotation
from eval_pipeline.records.case import Case
from eval_pipeline.records.values import digest

_FLAGGED = "it is wrong"


@dataclass(frozen=True, slots=True)
class Shown:
    """What a person had before them when they decided. An annotation holds it as `details["shown"]`."""

    proposed: str | None = None
    proposer: str = ""
    fair: bool = True
    """The case was decided on its own, and the proposal did not rest on the person's note or step."""
    drawn: bool = False
    """The case was the next in the queue's random order."""
    skipped: tuple[str, ...] = ()
    """If so, the cases before it that the person passed over."""

    @classmethod
    def read(cls, value: Any) -> "Shown | None":
        match value:
            case {
                "proposed": str() | None as mode,
                "proposer": str(by),
                "fair": bool(fair),
                "drawn": bool(drawn),
                "skipped": [*skipped],
            }:
                return cls(mode, by, fair, drawn, tuple(map(str, skipped)))
        return None

    @property
    def details(self) -> dict[str, Any] | None:
        return None if self == Shown() else {"shown": asdict(self)}


@dataclass(slots=True)
class Decision:
    """A later decision replaces an earlier one that its author had seen. Otherwise the earlier stands."""

    modes: list[str] = field(default_factory=list)
    flagged: bool | None = None
    label_wrong: bool = False
    step: int | None = None
    notes: list[Annotation] = field(default_factory=list)
    author: str = ""
    time: str = ""
    shown: Shown | None = None
    """When it was drawn, or else when it was first decided."""
    failed_on: str | None = None
    """If its modes explain a failed check, a hash of the labels on which it failed."""
    clashes: list[Annotation] = field(default_factory=list)
    """Decisions that differ from the one that stands, and were made without seeing it."""
    history: list[Annotation] = field(default_factory=list, compare=False, repr=False)
    """Every annotation that decided something, oldest first."""
    backing: dict[str, list[Annotation]] = field(default_factory=dict, compare=False, repr=False)
    """Those that gave the `verdict` and the `step` that stand."""

    @property
    def flags(self) -> bool:
        """Whether it makes a failure of a result that passed."""
        return bool(self.modes or self.flagged)

    @property
    def verdict(self) -> str | None:
        """In words, the same for any two people who agree. None while it is undecided."""
        if self.label_wrong or self.modes:
            return "the label is wrong" if self.label_wrong else ", ".join(sorted(self.modes))
        return None if self.flagged is None else _FLAGGED if self.flagged else "it looks right"

    def on_a_pass(self, case: Case) -> "Decision":
        """Modes that explained a failure lapse once a changed label lets the result pass."""
        now = (None, labels_hash(case))
        clashes = [said for said in self.clashes if (said.details or {}).get("failed_on") in now]
        return (
            replace(self, clashes=clashes) if self.failed_on in now else replace(self, modes=[], clashes=[])
        )

    @property
    def unopposed(self) -> tuple[str, ...]:
        """The ids of its annotations that somebody sees who is shown only what stands."""
        return tuple(said.id for said in self.history if said not in self.clashes)

    def after(self, said: Annotation) -> "Decision":
        """A copy with what `said` decides."""
        new = replace(self)
        new._take(said)
        return new

    def add(self, said: Annotation) -> None:
        if said.note:
            self.notes.append(said)
        if not (topics := topics_of(said)):
            return
        self.history.append(said)
        new, changed = self.after(said), self.differs(said)
        replaced = [
            topic for topic in changed if getattr(self, topic) not in (None, _FLAGGED) or not new.modes
        ]
        if any(getattr(self, topic) and not _saw(said, self.backing.get(topic, [])) for topic in replaced):
            self.clashes.append(said)
            return
        seen = (one for one in self.clashes if _saw(said, [one]))
        settled = [one for one in seen if set(self.differs(one)) <= set(topics)]
        for topic in topics:
            self.backing[topic] = [*([] if topic in changed else self.backing.get(topic, [])), said]
        self._take(said)
        self.clashes = [one for one in self.clashes if one not in settled and self.differs(one)]

    def opposing(self, clash: Annotation) -> Annotation:
        """The annotation behind what stands against that clash."""
        return self.backing.get(next(iter(self.differs(clash)), "verdict"), self.history)[0]

    def differs(self, said: Annotation) -> list[str]:
        """The topics on which it says something else than stands."""
        new = self.after(said)
        return [topic for topic in topics_of(said) if getattr(new, topic) != getattr(self, topic)]

    def _take(self, said: Annotation) -> None:
        details = said.details or {}
        if said.flagged is not None:
            self.flagged = said.flagged
        if said.label_wrong is not None:
            self.label_wrong = said.label_wrong
        if said.modes is not None:
            self.modes, self.failed_on = list(dict.fromkeys(said.modes)), details.get("failed_on")
            self.label_wrong = self.label_wrong and (bool(said.label_wrong) or not said.modes)
            self.author, self.time = said.author, said.time
        if shown := Shown.read(details.get("shown")):
            self.shown = shown if shown.drawn else self.shown or shown
        if said.step is not None:
            self.step = said.step or None


def topics_of(said: Annotation) -> list[str]:
    """Which of a decision's `verdict` and `step` it speaks of."""
    verdict = any(part is not None for part in (said.modes, said.flagged, said.label_wrong))
    return ["verdict"] * verdict + ["step"] * (said.step is not None)


def in_words(said: Annotation) -> str:
    """What one annotation decided."""
    alone = Decision().after(said)
    words = {
        "verdict": alone.verdict or "undecided",
        "step": f"step {alone.step}" if alone.step else "no step",
    }
    return "; ".join(words[topic] for topic in topics_of(said))


def labels_hash(case: Case) -> str:
    return digest(case.row)[:12]


def _saw(said: Annotation, earlier: list[Annotation]) -> bool:
    return said.saw is None or all(one.id in said.saw for one in earlier)
