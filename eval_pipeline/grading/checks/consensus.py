"""The check that several agents gave one answer."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from eval_pipeline.grading.check import Check, Item
from eval_pipeline.grading.checks.answers import no_answer, no_label
from eval_pipeline.grading.checks.choices import unwrapped
from eval_pipeline.grading.checks.matching import listed, parsed, parsed_answer, same, shown
from eval_pipeline.grading.metrics.measures import Measure, Sheet
from eval_pipeline.records.grade import NO_TRACE, Grade
from eval_pipeline.records.result import StepKind


def _alike(a: Any, b: Any) -> bool:
    are_texts = isinstance(a, str) and isinstance(b, str) and isinstance(parsed(a), str)
    return same(a, b, ignore_case=True) or (are_texts and same(unwrapped(a), unwrapped(b), ignore_case=True))


class Agreement(Check):
    """Passes when the agents agree and, if the case has a right answer, agree on that one."""

    type: Literal["agreement"]
    agents: list[str] | None = Field(default=None, min_length=2)
    """The named steps of the trace that hold the agents' answers."""
    got: str | None = None
    """In place of `agents`, an expression that gives the answers: `[output.first, output.second]`."""
    field: str | None = None
    """Compare only this field of each answer."""
    expected: str | None = None
    """An expression about the case: the right answer."""

    of_result = ("got",)
    of_case = ("expected",)
    reads_trace = True

    @model_validator(mode="after")
    def _has_agents(self) -> Self:
        if (self.agents is None) == (self.got is None):
            raise ValueError("give either `agents` (names of steps) or `got` (an expression)")
        return self

    def grade(self, item: Item) -> Grade:
        if self.agents and item.result.tools is None:
            return NO_TRACE
        answers = self._answers(item)
        if len(answers) < 2:
            return no_answer(f"a second answer in {self.got}")
        if silent := [agent for agent, answer in answers.items() if answer is None]:
            return Grade.failed(f"no answer from {', '.join(silent)}", "no answer")
        first, *others = answers.values()
        if not all(_alike(first, other) for other in others):
            said = ", ".join(f"{agent} said {shown(answer)}" for agent, answer in answers.items())
            return Grade.failed(said, "agents disagree")
        if self.expected is None:
            return Grade.passed(agreed=True)
        if (wanted := item.values["expected"]) is None:
            return no_label(self.expected)
        if _alike(first, wanted):
            return Grade.passed(agreed=True)
        kind = f"agreed and {'both' if len(answers) == 2 else 'all'} wrong"
        return Grade.failed(f"{kind}: {shown(first)}, expected {shown(wanted)}", kind, agreed=True)

    def _answers(self, item: Item) -> dict[str, Any]:
        if self.agents:
            outputs = {step.name: step.output for step in item.trace if step.kind == StepKind.STEP}
            answers = {agent: parsed(outputs.get(agent)) for agent in self.agents}
        elif isinstance(got := parsed(item.values["got"]), dict):
            answers = got
        else:
            answers = {f"agent {n}": answer for n, answer in enumerate(listed(got), 1)}
        if self.field is None:
            return answers
        objects = {name: parsed_answer(answer) for name, answer in answers.items()}
        return {name: a.get(self.field) if isinstance(a, dict) else None for name, a in objects.items()}

    def measures(self, sheet: Sheet) -> dict[str, Measure]:
        agreed = np.array([bool(fact) for fact in sheet.facts("agreed")], dtype=bool)
        wrong = {"agreed_wrong": sheet.count(agreed & sheet.failed)} if self.expected else {}
        return {"agreed": sheet.rate(agreed, sheet.graded, sheet.ungraded), **wrong}
