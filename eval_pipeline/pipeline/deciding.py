"""Turns what a person decided into annotations, the same from the command line, the app and a sheet."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.records.annotation import Act, Annotation, OutputKey
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.records.values import counted
from eval_pipeline.store.annotations import append_annotations, default_author
from eval_pipeline.tables.cells import fold
from eval_pipeline.triage.decisions import Decision, Shown, in_words, labels_hash, topics_of


@dataclass(frozen=True)
class Seen:
    """One output of one case, as a person saw it. What is said of it holds if the run has moved on."""

    case_id: str
    input_hash: str | None
    output_hash: str | None
    trace_hash: str | None
    run: str | None
    saw: tuple[str, ...] = field(default=(), compare=False)
    """The ids of the decisions that had been made on it."""
    failed_on: str | None = field(default=None, compare=False)
    """If it had failed, the hash of its labels."""

    @classmethod
    def of(cls, analysis: Analysis, index: int) -> "Seen":
        """Returns that row as it is now."""
        row, failed = analysis.view.rows[index], analysis.grades[index].outcome is Outcome.FAILED
        saw = tuple(said.id for said in analysis.decision_at(index).history)
        labels = labels_hash(row.case) if failed else None
        return cls(row.case.id, *row.output_key[1:], analysis.view.run.name, saw, labels)

    @property
    def key(self) -> OutputKey:
        return self.case_id, self.input_hash, self.output_hash, self.trace_hash

    def annotation(self, author: str, **said: Any) -> Annotation:
        about = self.case_id, self.input_hash, self.output_hash, self.run
        return Annotation(author, Act.DECISION, *about, trace_hash=self.trace_hash, **said)

    def decision(
        self,
        author: str,
        known: Collection[str],
        shown: Shown | None = None,
        modes: Sequence[str] | None = None,
        **said: Any,
    ) -> Annotation:
        """Raises `BadInput` unless there is an output, and its modes are among the `known`.

        What is None stays as it was. No modes withdraw the earlier ones, and step 0 the earlier step.
        """
        if self.output_hash is None:
            raise BadInput(f"Case {self.case_id} has no answer to decide on, so it can take only a note.")
        named = None if modes is None else spelled(modes, known)
        if unknown := [mode for mode in named or () if mode not in known]:
            remedy = "A new one goes under `modes` in suite.yaml."
            raise BadInput(
                *(f'There is no mode "{mode}". {suggest(mode, known)} {remedy}' for mode in unknown)
            )
        settles = modes or said.get("label_wrong") or said.get("flagged") is False
        details = (shown.details if shown and settles else None) or {}
        details |= {"failed_on": self.failed_on} if named and self.failed_on else {}
        details |= said.pop("details", {})
        return self.annotation(author, modes=named, saw=list(self.saw), details=details or None, **said)


def spelled(modes: Sequence[str], known: Collection[str]) -> list[str]:
    """The modes, in the suite's own letter case and spacing."""
    spellings = {fold(name): name for name in known}
    return list(dict.fromkeys(mode if mode in known else spellings.get(fold(mode), mode) for mode in modes))


def outputs_of(analysis: Analysis, case_id: str) -> list[Seen]:
    """What a decision on a whole case is about: each output with which it failed, or else each that it
    gave.
    """
    view = analysis.view
    view.suite.refuse_held_out(case_id.strip())
    if not (places := analysis.places.get(case_id.strip())):
        raise BadInput(
            f'The run {view.run.name} has no case "{case_id}". {suggest(case_id, analysis.places)}'
        )
    rows = [i for i in places.values() if analysis.grades[i].outcome is Outcome.FAILED]
    rows = rows or [i for i in places.values() if view.rows[i].answered] or list(places.values())
    return list(dict.fromkeys(Seen.of(analysis, index) for index in rows))


def outputs_of_all(analysis: Analysis, case_ids: Sequence[str]) -> list[Seen]:
    """Returns `outputs_of` each case. Raises `BadInput` with the problems of all of them."""
    outputs, problems = [], []
    for case_id in dict.fromkeys(case_ids):
        try:
            outputs += outputs_of(analysis, case_id)
        except BadInput as bad:
            problems += bad.problems
    if problems:
        raise BadInput(*problems, *(["Nothing was saved."] if outputs else []))
    return outputs


def row_of(analysis: Analysis, seen: Seen) -> int | None:
    """The first row with that output and trace, if the run has one."""
    rows = analysis.view.rows
    places = analysis.places.get(seen.case_id, {}).values()
    return next((i for i in places if seen.key in (key := rows[i].output_key, (*key[:3], None))), None)


def shown_with(analysis: Analysis, seen: Seen) -> Shown:
    """What a page would show with this output now."""
    index = row_of(analysis, seen)
    return analysis.shown(None if index is None else analysis.findings.get(index))


def check_step(analysis: Analysis, seen: Seen, step: int) -> None:
    """Raises `BadInput` if the run has that output, and its trace has no such step."""
    index = row_of(analysis, seen)
    if index is None or (result := analysis.view.rows[index].answered) is None:
        return
    if step > (steps := len(analysis.view.traces([result.id]).get(result.id, ()))):
        has = f"a trace of {counted(steps, 'step')}" if steps else "no trace"
        remedy = "Name one of them." if steps else "Leave the step out."
        raise BadInput(f"There is no step {step}: case {seen.case_id} has {has}. {remedy}")


def annotate(
    analysis: Analysis,
    case_ids: str | Sequence[str],
    modes: Sequence[str] = (),
    note: str | None = None,
    *,
    label_wrong: bool = False,
    step: int | None = None,
    author: str | None = None,
) -> list[Annotation]:
    """Saves one decision on each case, or on none. A note is saved even when the decision is refused."""
    by, folder = author or default_author(), analysis.suite.folder
    outputs = outputs_of_all(analysis, [case_ids] if isinstance(case_ids, str) else case_ids)
    notes = [seen.annotation(by, note=note) for seen in outputs if note]
    if not (modes or label_wrong or step):
        if not notes:
            raise BadInput("There is nothing to record. Give --mode, --note or --label-wrong.")
        append_annotations(folder, *notes)
        return notes
    said, saved = {"note": note or None, "step": step, "label_wrong": label_wrong or None}, []
    try:
        for seen in outputs:
            saved.append(
                seen.decision(by, analysis.settings.modes, shown_with(analysis, seen), modes or None, **said)
            )
            if step:
                check_step(analysis, seen, step)
    except BadInput as bad:
        append_annotations(folder, *notes)
        raise BadInput(*bad.problems, *(["The note was saved."] if notes else [])) from None
    append_annotations(folder, *saved)
    return saved


def overruled(analysis: Analysis, saved: Sequence[Annotation]) -> list[str]:
    """A sentence for each decision, as `analysis` has it, that these have replaced with another."""
    sentences = []
    for said in saved:
        before = analysis.decisions.on(said.output_key) or Decision()
        earlier = [one for topic in topics_of(said) for one in before.backing.get(topic, [])] + before.clashes
        sentences += [
            f"In case {said.case_id} this replaces what {one.author} decided: {in_words(one)}."
            for one in earlier
            if set(topics_of(one)) & set(topics_of(said)) and before.after(one).differs(said)
        ]
    return list(dict.fromkeys(sentences))
