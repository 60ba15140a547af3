"""Keeps out of a suite's modes and judges the text that was copied from cases that are now held out.

suite.yaml is not changed, so the text is back once its case leaves the holdout.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from eval_pipeline.grading.check import Check
from eval_pipeline.grading.checks.judge import Judge
from eval_pipeline.records.annotation import Act, Annotation
from eval_pipeline.records.settings import Settings
from eval_pipeline.records.values import as_text, excerpt, unwrapped
from eval_pipeline.store.annotations import read_annotations
from eval_pipeline.suite.settings import SuiteSettings
from eval_pipeline.suite.suite import Suite
from eval_pipeline.tables.cells import fold
from eval_pipeline.triage.modes import Mode

S = TypeVar("S", bound=Settings)

_SHORTEST_EXCERPT = 120
"""A draft copies at least this much of an input or a note."""
_SHORTEST_QUOTATION = 20
"""A shorter input may stand inside a sentence by chance."""
_NOTE = (
    "Some examples or definitions in suite.yaml quote held-out cases. They are not shown, and no model is "
    "given them, but whoever opens that file can read them."
)


def without_held_out_text(suite: Suite) -> Suite:
    """Returns the suite with modes and judges that quote none of its held-out cases."""
    settings = HeldOutText(suite).removed_from(suite.settings)
    if settings == suite.settings:
        return suite
    return replace(suite, settings=settings, notes=[*suite.notes, _NOTE])


class _Excerpt(NamedTuple):
    """The start of a case's input or of a note on it, as every copy has it."""

    case_id: str
    text: str
    is_cut: bool

    def begins(self, copy: str) -> bool:
        if self.is_cut:
            return copy.startswith(self.text)
        return f"{copy}.".startswith((f"{self.text}.", f"{self.text};"))

    def is_quoted_in(self, copy: str) -> bool:
        if len(self.text) >= _SHORTEST_QUOTATION:
            return self.text in copy
        return copy == self.text or copy.endswith(f": {self.text}")


class HeldOutText:
    """The inputs of a suite's held-out cases and people's notes on them, but for any that a shown case has.

    A mode's text names no case, so a copy is known by its words.
    """

    def __init__(self, suite: Suite) -> None:
        self._suite, self._held = suite, suite.holdout

    def removed_from(self, settings: SuiteSettings) -> SuiteSettings:
        if not self._held:
            return settings
        modes = {name: self._mode(mode) for name, mode in settings.modes.items()}
        checks = {name: self._check(name, check) for name, check in settings.checks.items()}
        return _with(settings, modes=modes, checks=checks)

    def removed_from_draft(self, judge: Judge) -> Judge:
        """Returns a drafted judge without such examples, and without such lines in its rubric."""
        lines = [line for line in judge.rubric.split("\n") if not self._is_in(line.removeprefix("- "))]
        return self._without_examples(_with(judge, rubric="\n".join(lines) or judge.rubric))

    def masked(self, value: Any) -> Any:
        """Returns a text or JSON without the held-out inputs that it quotes whole, as a prompt may."""
        if isinstance(value, dict):
            return {key: self.masked(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.masked(item) for item in value]
        for text in self._whole_inputs if isinstance(value, str) else ():
            value = value.replace(text, "[a held-out case]")
        return value

    def _mode(self, mode: Mode) -> Mode:
        # A draft quotes the output of a case that has no input, and then nothing tells whose it is.
        of_outputs = not any(case.inputs for case in self._suite.cases)
        examples = [
            text for text in mode.examples if not (self._is_in(text) or (of_outputs and ": " in text))
        ]
        return _with(mode, about="" if self._is_in(mode.about) else mode.about, examples=examples)

    def _check(self, name: str, check: Check) -> Check:
        if not isinstance(check, Judge):
            return check
        drafted = (said.details or {} for said in self._annotations if said.act is Act.JUDGE)
        if any(details.get("check") == name for details in drafted):
            return self.removed_from_draft(check)
        return self._without_examples(check)

    def _without_examples(self, judge: Judge) -> Judge:
        kept = [e for e in judge.examples if not (e.case in self._held or self._is_in(as_text(e.input)))]
        return _with(judge, examples=kept)

    def _is_in(self, text: str) -> bool:
        """Whether the text begins with a held-out note, or quotes a held-out input."""
        text = fold(text).rstrip(".")
        if not (self._held and text):
            return False
        notes = [note for note in self._notes if note.begins(text)]
        inputs = [given for given in self._inputs if given.is_quoted_in(text)]
        return self._are_held(notes) or self._are_held(inputs)

    def _are_held(self, found: list[_Excerpt]) -> bool:
        """Whether only held-out cases have the longest of these excerpts."""
        longest = max((len(one.text) for one in found), default=0)
        return bool(found) and all(one.case_id in self._held for one in found if len(one.text) == longest)

    @cached_property
    def _notes(self) -> list[_Excerpt]:
        """Every wording that a note has had, since a draft may have copied an earlier one."""
        return _excerpts((said.case_id or "", said.note) for said in self._annotations if said.note)

    @cached_property
    def _inputs(self) -> list[_Excerpt]:
        return _excerpts((case.id, unwrapped(case.inputs)) for case in self._suite.cases if case.inputs)

    @cached_property
    def _whole_inputs(self) -> list[str]:
        """The texts that only held-out cases have as an input, longest first."""
        held: set[str] = set()
        shown: set[str] = set()
        for case in self._suite.cases if self._held else ():
            texts = (text.strip() for text in case.inputs.values() if isinstance(text, str))
            (held if case.id in self._held else shown).update(texts)
        return sorted(
            (text for text in held - shown if len(text) >= _SHORTEST_QUOTATION), key=len, reverse=True
        )

    @cached_property
    def _annotations(self) -> list[Annotation]:
        return read_annotations(self._suite.own_folder)[0]


def _excerpts(texts: Iterable[tuple[str, Any]]) -> list[_Excerpt]:
    cut = ((case_id, excerpt(text, _SHORTEST_EXCERPT)) for case_id, text in texts)
    found = (_Excerpt(case_id, fold(t.removesuffix("…")).rstrip("."), t.endswith("…")) for case_id, t in cut)
    return [one for one in found if one.text]


def _with(settings: S, **values: Any) -> S:
    """Sets only the keys that differ, so that settings with nothing to remove keep their hashes."""
    return settings.model_copy(update={k: v for k, v in values.items() if v != getattr(settings, k)})
