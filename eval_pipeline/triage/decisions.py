"""What people have decided, worked out from everything that they said."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from eval_pipeline.records.annotation import Act, Annotation, OutputKey
from eval_pipeline.records.case import Case
from eval_pipeline.records.values import digest
from eval_pipeline.triage.failures import Failure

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
    """A later decision replaces an earlier one that its author had seen. Otherwise the earlier is kept."""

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
    """Decisions that differ from the current one, and were made without seeing it."""
    history: list[Annotation] = field(default_factory=list, compare=False, repr=False)
    """Every annotation that decided something, oldest first."""
    backing: dict[str, list[Annotation]] = field(default_factory=dict, compare=False, repr=False)
    """The annotations that gave the current `verdict` and `step`."""

    @property
    def flags(self) -> bool:
        """Whether it makes a failure of a result that passed."""
        return bool(self.modes or self.flagged)

    @property
    def verdict(self) -> str | None:
        """The decision in words, the same for any two people who agree. None while it is undecided."""
        if self.label_wrong or self.modes:
            return "the label is wrong" if self.label_wrong else ", ".join(sorted(self.modes))
        return None if self.flagged is None else _FLAGGED if self.flagged else "it looks right"

    def on_a_pass(self) -> "Decision":
        """Modes that explained a failure lapse once a changed label or check lets the result pass."""
        if self.failed_on is not None:
            return replace(self, modes=[], clashes=[])
        return replace(self, clashes=[one for one in self.clashes if "failed_on" not in (one.details or {})])

    @property
    def visible_ids(self) -> tuple[str, ...]:
        """The ids of the annotations that a person sees when shown this decision without its clashes."""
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
        """Returns the annotation behind the current decision that this clash differs from."""
        return self.backing.get(next(iter(self.differs(clash)), "verdict"), self.history)[0]

    def differs(self, said: Annotation) -> list[str]:
        """Returns the topics on which an annotation differs from the current decision."""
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


class Decisions:
    def __init__(self, annotations: Sequence[Annotation], modes: Collection[str] = ()) -> None:
        """`modes` is today's vocabulary."""
        self.standing = _standing(annotations)
        """The annotations that were neither undone nor replaced, oldest first."""
        self.active = [said for said in self.standing if said.act is not Act.PROPOSE]
        """The standing annotations that people made."""
        self.proposals: dict[OutputKey, list[Annotation]] = {}
        """What agents proposed for each output, oldest first. No decision takes any of it in."""
        self.audited: dict[tuple[str | None, ...], bool] = {}
        """Whether a person passed what a judge read, by the judge's name, the case, its input and output."""
        self._traces: dict[OutputKey, dict[OutputKey, Decision]] = {}
        for said in self.active:
            if said.act is Act.DECISION:
                self._traces.setdefault(_any_trace(said.output_key), {}).setdefault(
                    said.output_key, Decision()
                )
        self.by_output: dict[OutputKey, Decision] = {
            key: decision
            for traces in self._traces.values()
            for key, decision in traces.items()
            if key[3] or len(traces) == 1
        }
        """Each decision once: one that names no trace is part of those on the same output that name one."""
        self.by_case: dict[str | None, list[Decision]] = {}
        for key, decision in self.by_output.items():
            self.by_case.setdefault(key[0], []).append(decision)
        # Only its author rewords a note.
        reworded = {((said.details or {}).get("rewords"), said.author) for said in self.active}
        for said in _with_todays_names(self.standing, modes):
            self._add(replace(said, note=None) if (said.id, said.author) in reworded else said)

    def on(self, key: OutputKey) -> Decision | None:
        """The decision on this output and trace, in whichever run the case gave them."""
        traces = self._traces.get(_any_trace(key), {})
        return traces.get(key) or traces.get(_any_trace(key))

    def key_of(self, key: OutputKey) -> OutputKey:
        """The key under which `by_output` has the decision on that result, if it has it."""
        return key if key in self.by_output else _any_trace(key)

    def proposed_for(self, key: OutputKey) -> Annotation | None:
        """Returns an agent's latest choice of modes for this output, or its latest doubt of the label."""
        chosen = (said for said in reversed(self.proposals.get(key, ())) if said.modes or said.label_wrong)
        return next(chosen, None)

    def noted(self, failure: Failure) -> str:
        """All the notes on the failure, as one text."""
        said = self.on(failure.output_key)
        return ". ".join(note.note or "" for note in said.notes) if said else ""

    def last_modes(self, failure: Failure) -> list[str]:
        """The modes that its case was last given with another output or trace."""
        own = self.on(failure.output_key)
        decided = [one for one in self.by_case.get(failure.case_id, ()) if one.modes and one is not own]
        return max(decided, key=lambda decision: decision.time).modes if decided else []

    def cases_by_mode(self) -> dict[str, set[str | None]]:
        """The cases that people gave each mode, in decisions that are current or still to be settled."""
        cases: dict[str, set[str | None]] = {}
        for key, decision in (pair for traces in self._traces.values() for pair in traces.items()):
            for mode in [
                *decision.modes,
                *(mode for clash in decision.clashes for mode in clash.modes or ()),
            ]:
                cases.setdefault(mode, set()).add(key[0])
        return cases

    def _add(self, said: Annotation) -> None:
        details = said.details or {}
        if said.act is Act.DECISION:
            for key, decision in self._traces[_any_trace(said.output_key)].items():
                if said.trace_hash in (None, key[3]):
                    decision.add(said)
        elif said.act is Act.PROPOSE:
            self.proposals.setdefault(said.output_key, []).append(said)
        elif said.act is Act.AUDIT and details:
            self.audited[str(details.get("check")), *said.output_key[:3]] = bool(details.get("passed"))
        elif said.act is Act.LABEL_FIX and not details.get("pending"):
            of_case = (traces for key, traces in self._traces.items() if key[0] == said.case_id)
            for decision in (decision for traces in of_case for decision in traces.values()):
                decision.label_wrong = False
                decision.clashes = [clash for clash in decision.clashes if not clash.label_wrong]
                if decision.modes and decision.history[-1].saw is None and not decision.flagged:
                    # An annotation without `saw` does not say on which labels it was made. These were others.
                    decision.failed_on = ""


def _any_trace(key: OutputKey) -> OutputKey:
    return *key[:3], None


def _standing(annotations: Iterable[Annotation]) -> list[Annotation]:
    said = list(annotations)
    undone = {annotation.replaces for annotation in said if annotation.act is Act.UNDO}
    said = [
        annotation for annotation in said if annotation.id not in undone and annotation.act is not Act.UNDO
    ]
    replaced = {annotation.replaces for annotation in said}
    names = {one.details.get("was"): one.author for one in said if one.act is Act.NAME and one.details}
    kept = (one for one in said if one.id not in replaced)
    return [replace(one, author=names[one.author]) if one.author in names else one for one in kept]


def _with_todays_names(active: Sequence[Annotation], modes: Collection[str]) -> list[Annotation]:
    renames = {
        said.id: (str(said.details.get("from")), str(said.details.get("to")))
        for said in active
        if said.act is Act.RENAME and said.details
    }
    final: dict[str, str] = {}
    for old, new in renames.values():
        final = {name: new if now == old else now for name, now in final.items()} | {old: new}
    # On a branch that had not seen a rename yet, people went on using the old name.
    names = {old: new for old, new in final.items() if old not in modes and new in modes}
    renamed = []
    for said in reversed(active):
        if said.id in renames:
            old, new = renames[said.id]
            names[old] = names.get(new, new)
        renamed.append(_renamed(said, names) if names else said)
    return renamed[::-1]


def _renamed(said: Annotation, names: Mapping[str, str]) -> Annotation:
    if said.modes and not names.keys().isdisjoint(said.modes):
        said = replace(said, modes=[names.get(mode, mode) for mode in said.modes])
    shown = Shown.read((said.details or {}).get("shown"))
    if shown and shown.proposed and shown.proposed in names:
        shown = replace(shown, proposed=names[shown.proposed])
        said = replace(said, details=(said.details or {}) | (shown.details or {}))
    return said
