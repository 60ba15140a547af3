"""Drafts a judge's rubric and examples from people's decisions, apart from those that measure it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from eval_pipeline.grading.checks.judge import JudgeExample, steps_to_judge
from eval_pipeline.grading.rows import Row, Traces
from eval_pipeline.records.result import Trace
from eval_pipeline.records.values import as_text, digest, excerpt, unwrapped
from eval_pipeline.tables.cells import fold
from eval_pipeline.triage.decisions import Decision
from eval_pipeline.triage.modes import Mode
from eval_pipeline.triage.transcripts import step_text

EXAMPLE_ONE_IN = 4
"""One case in so many may be an example. Accepted judges rest on this and on the hash, so neither changes."""
_EXAMPLES_A_VERDICT, _MOST_NOTES = 3, 8
_NOTE_CHARACTERS, _PART_CHARACTERS, _TRACE_CHARACTERS, _LEAST_OF_A_STEP = 300, 1500, 4000, 80
_SHORTEST_QUOTATION, _START_OF_A_TEXT = 20, 60


@dataclass(frozen=True)
class DecidedResult:
    """The one result that represents a case, and what people said of it."""

    row: Row
    run: str
    failed: bool
    """Whether the result failed a check."""
    has_mode: bool
    decision: Decision
    notes: list[str]
    """People's notes on any output of the case."""
    picked: bool = False
    """Whether it was picked by hand when a judge's verdict on it could be seen, so it would skew the
    rates."""

    @property
    def note(self) -> str:
        return "; ".join(dict.fromkeys(" ".join(n.note.split()) for n in self.decision.notes if n.note))

    @property
    def reason(self) -> str:
        """What people decided, with their notes."""
        verdict = self.decision.verdict or ""
        return f"{verdict}: {self.note}" if self.note else verdict


def may_be_example(case_id: str) -> bool:
    """Whether a case may be a judge's example.

    Only the id decides, so the answer is the same for every repeat, run, draft, mode and machine.
    """
    return int(digest(["judge", case_id]), 16) % EXAMPLE_ONE_IN == 0


def to_learn_from(decided: Sequence[DecidedResult]) -> list[DecidedResult]:
    """Returns the results that may be examples.

    Those with a note come first. None has the input of a case that may measure the judge.
    """
    others = {one.row.case.input_hash for one in decided if not may_be_example(one.row.case.id)}
    usable = (
        one
        for one in decided
        if may_be_example(one.row.case.id) and not (one.row.case.inputs and one.row.case.input_hash in others)
    )
    return sorted(usable, key=lambda one: (not one.note, digest(["example", one.row.case.id])))


def quoted_in(rubric: str, decided: Sequence[DecidedResult]) -> set[str]:
    """The cases whose own note, input or output the rubric quotes, as a definition made from a note does."""

    def starts(one: DecidedResult) -> set[str]:
        texts = [*one.notes, *one.row.case.inputs.values(), one.row.result and one.row.result.output]
        folded = (fold(as_text(text)).rstrip(".") for text in texts)
        return {text[:_START_OF_A_TEXT] for text in folded if len(text) >= _SHORTEST_QUOTATION}

    shared = {start for one in decided if may_be_example(one.row.case.id) for start in starts(one)}
    text = fold(rubric)
    return {one.row.case.id for one in decided if any(start in text for start in starts(one) - shared)}


def draft_rubric(name: str, mode: Mode, lessons: Sequence[DecidedResult]) -> str:
    """The mode's own `examples` are left out, since they may describe any case."""
    lines = [f'Fail the output if it shows this fault: "{name}".', *filter(None, [mode.about.strip()])]
    notes = dict.fromkeys(excerpt(one.note, _NOTE_CHARACTERS) for one in lessons if one.has_mode and one.note)
    if notes:
        lines += ["Notes on other outputs that showed it:", *[f"- {note}" for note in notes][:_MOST_NOTES]]
    return "\n".join([*lines, "Pass any output that does not show this fault, even if it has another."])


def draft_examples(lessons: Sequence[DecidedResult], traces: Traces | None) -> list[JudgeExample]:
    """Fails and passes in turn. The passes are of both kinds: with another fault, and with none."""
    fails = [one for one in lessons if one.has_mode][:_EXAMPLES_A_VERDICT]
    kinds = [[one for one in lessons if not one.has_mode and one.failed is kind] for kind in (True, False)]
    chosen = _in_turn(fails, _in_turn(*kinds)[:_EXAMPLES_A_VERDICT])
    loaded = traces([one.row.result.id for one in chosen if one.row.result]) if traces else {}
    return [_example(one, loaded.get(one.row.result.id, [])) for one in chosen if one.row.result]


def _in_turn(*lists: Sequence[DecidedResult]) -> list[DecidedResult]:
    return [each[n] for n in range(max(map(len, lists))) for each in lists if n < len(each)]


def _example(one: DecidedResult, trace: Trace) -> JudgeExample:
    case, said = one.row.case, one.decision
    if one.has_mode:
        reason = "It shows the fault" + (f", first at step {said.step}." if said.step and trace else ".")
    else:
        reason = f"It has another fault: {said.verdict}." if said.modes else "It looks right."
    parts = {
        "case": case.id,
        "input": _cut(unwrapped(case.inputs), _PART_CHARACTERS) if case.inputs else None,
        "trace": _steps(trace, said.step) or None,
        "output": _cut(one.row.result and one.row.result.output, _PART_CHARACTERS),
        "verdict": "fail" if one.has_mode else "pass",
        "reason": f"{reason} {excerpt(one.note, _NOTE_CHARACTERS)}".strip(),
    }
    return JudgeExample.model_validate({key: part for key, part in parts.items() if part is not None})


def _steps(trace: Trace, wrong: int | None) -> str:
    """A line a step, shortened. The step that a person pointed at keeps the most, and its neighbours stay."""
    steps = list(enumerate(steps_to_judge(trace), 1))
    most = _TRACE_CHARACTERS // _LEAST_OF_A_STEP
    kept = sorted(sorted(steps, key=lambda step: abs(step[0] - (wrong or len(steps))))[:most])
    width = _TRACE_CHARACTERS // max(len(kept), 1)
    lines = [
        f"{n}. {step.name if step.kind == 'message' else step.kind}: "
        + excerpt(step_text(step), max(width, _PART_CHARACTERS) if n == wrong else width)
        for n, step in kept
    ]
    return "\n".join(lines + [f"(of {len(steps):,} steps)"] * (len(kept) < len(steps)))


def _cut(value: Any, most: int) -> str:
    text = as_text(value)
    return text if len(text) <= most else f"{text[: most // 2]} […] {text[-most // 2 :]}"
