"""What people have decided, worked out from everything that they said."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from eval_pipeline.records.annotation import Act, Annotation, OutputKey
from eval_pipeline.triage.decision import Decision, Shown
from eval_pipeline.triage.failures import Failure


class Decisions:
    def __init__(self, annotations: Sequence[Annotation], modes: Collection[str] = ()) -> None:
        """`modes` is today's vocabulary."""
        self.standing = _standing(annotations)
        """The annotations that were neither undone nor replaced, oldest first."""
        self.audited: dict[tuple[str | None, ...], bool] = {}
        """Whether a person passed what a judge read, by the judge's name, the case, its input and output."""
        self._traces: dict[OutputKey, dict[OutputKey, Decision]] = {}
        for said in self.standing:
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
        reworded = {(said.details or {}).get("rewords") for said in self.standing}
        for said in _with_todays_names(self.standing, modes):
            self._add(replace(said, note=None) if said.id in reworded else said)

    def on(self, key: OutputKey) -> Decision | None:
        """The decision on this output and trace, in whichever run the case gave them."""
        traces = self._traces.get(_any_trace(key), {})
        return traces.get(key) or traces.get(_any_trace(key))

    def key_of(self, key: OutputKey) -> OutputKey:
        """The key under which `by_output` has the decision on that result, if it has it."""
        return key if key in self.by_output else _any_trace(key)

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
        """The cases that people gave each mode, in decisions that stand or are still to be settled."""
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


def _with_todays_names(standing: Sequence[Annotation], modes: Collection[str]) -> list[Annotation]:
    renames = {
        said.id: (str(said.details.get("from")), str(said.details.get("to")))
        for said in standing
        if said.act is Act.RENAME and said.details
    }
    final: dict[str, str] = {}
    for old, new in renames.values():
        final = {name: new if now == old else now for name, now in final.items()} | {old: new}
    # On a branch that had not seen a rename yet, people went on using the old name.
    names = {old: new for old, new in final.items() if old not in modes and new in modes}
    renamed = []
    for said in reversed(standing):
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
