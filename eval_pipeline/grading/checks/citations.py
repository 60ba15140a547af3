"""The check that an answer cites the passage that backs it."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from eval_pipeline.grading.check import Item
from eval_pipeline.grading.checks.answers import AnswerCheck, holds, no_label
from eval_pipeline.grading.checks.matching import folded, listed, members, parsed, shown
from eval_pipeline.grading.checks.passages import cited_in, name_of, passages_of, read_sources, retrieved
from eval_pipeline.records.grade import Grade
from eval_pipeline.records.passage import retrievals
from eval_pipeline.records.result import StepKind, Trace


class Citation(AnswerCheck):
    """Passes when the answer cites passages that exist, and they are the ones that hold the fact.

    `got` gives a list of names, or a text with names in square brackets. Passages come from `files`, from
    the trace's retrievals, and from each object with an `id` in the inputs or the tool results.
    """

    type: Literal["citation"]
    files: list[str] = Field(default_factory=list)
    """Globs of text files in the suite's folder. A file, a Markdown section or a JSON entry is a passage."""
    fact: str | None = None
    """An expression about the case: words, or a list of them, that the cited passages must hold."""
    expected: str | None = None
    """An expression about the case: the passages that must be cited, as a list or with commas between."""

    of_case = ("fact", "expected")
    reads_trace = True

    def pin(self, folder: Path) -> dict[str, str]:
        return passages_of(read_sources(folder, self.files))

    def grade(self, item: Item) -> Grade:
        for key in self.of_case:
            if getattr(self, key) is not None and item.values[key] is None:
                return no_label(getattr(self, key))
        return super().grade(item)

    def grade_answer(self, got: Any, item: Item) -> Grade:
        results = [parsed(step.output) for step in item.trace if step.kind == StepKind.TOOL]
        passages = retrieved([*map(parsed, item.case.inputs.values()), *results])
        passages |= _of_retrievals(item.trace) | (item.pinned or {})
        cited = _names(got, passages)
        if not cited:
            return Grade.failed("cites nothing", "no citation")
        if unknown := [name for name in cited if name not in passages]:
            return Grade.failed(f"cites {_brackets(unknown)}, which does not exist", "invented citation")
        for fact in listed(parsed(item.values.get("fact"))):
            if not any(holds(passages[name], fact, True) for name in cited):
                return _misplaced(fact, cited, passages)
        wanted = map(name_of, members(item.values.get("expected"), ","))
        if missing := [name for name in wanted if name not in cited]:
            return Grade.failed(
                f"cites {_brackets(cited)}, but not {_brackets(missing)}", "wrong passage cited"
            )
        return Grade.passed()


def _of_retrievals(trace: Trace) -> dict[str, str]:
    """An id has the text of all the passages that share it. One with no id is cited by its rank."""
    texts: dict[str, str] = {}
    for found in retrievals(trace):
        for rank, passage in enumerate(found, 1):
            for name in {name_of(passage.id() or rank), name_of(passage.name or rank)}:
                texts[name] = f"{texts.get(name, '')}\n{passage.text}"
    return texts


def _names(got: Any, passages: dict[str, str]) -> list[str]:
    entries = parsed(got)
    # As a list of numbers, the text [3.10] would cite 3.1.
    if isinstance(entries, list) and (isinstance(got, list) or "'" in got or '"' in got):
        return [name_of(entry.get("id") if isinstance(entry, dict) else entry) for entry in entries]
    if name_of(got) in passages:
        return [name_of(got)]
    return cited_in(folded(got))


def _misplaced(fact: Any, cited: list[str], passages: dict[str, str]) -> Grade:
    homes = [name for name, text in passages.items() if holds(text, fact, True)]
    hint = ""
    if homes:
        hint = f"; it is in [{min(homes, key=lambda name: (len(passages[name]), len(name)))}]"
    return Grade.failed(f"{shown(fact)} is not in {_brackets(cited)}{hint}", "wrong passage cited")


def _brackets(names: list[str]) -> str:
    return f"[{', '.join(names)}]"
