"""Checks of tool calls with their arguments."""

from typing import Literal, Self

from pydantic import Field, JsonValue, model_validator

from eval_pipeline.grading.check import Check, Item
from eval_pipeline.grading.checks.answers import no_label
from eval_pipeline.grading.checks.call_lists import ExpectedCall, expected_calls_in
from eval_pipeline.grading.checks.matching import is_built_from_cells, listed, most_pairs, parsed, shown
from eval_pipeline.records.grade import Grade
from eval_pipeline.records.result import Step, StepKind


def _calls(item: Item) -> list[Step]:
    return [step for step in item.trace if step.kind == StepKind.TOOL]


def _fits(call: Step, wanted: ExpectedCall, typed: bool) -> bool:
    return call.name == wanted.name and not wanted.faults(call.input, typed)


def _missed(wanted: ExpectedCall, calls: list[Step], typed: bool) -> Grade:
    """Why none of these calls is the wanted one, from the closest of them."""
    near = [wanted.faults(call.input, typed) for call in calls if call.name == wanted.name]
    if not near:
        arguments = f" with {shown(wanted.arguments)}" if wanted.arguments else ""
        return Grade.failed(f"missing a call to {wanted.name}{arguments}", f"missing call to {wanted.name}")
    closest = min(near, key=len)
    wrong = "; ".join(closest)
    return Grade.failed(f"in the call to {wanted.name}, {wrong}", f"wrong arguments to {wanted.name}")


class ToolArgs(Check):
    """Passes when the agent called `tool` with these arguments. It may pass others too."""

    type: Literal["tool_args"]
    tool: str
    args: dict[str, JsonValue] = Field(default_factory=dict)
    """Arguments that are the same for every case."""
    expected: str | None = None
    """An expression about the case that gives arguments: a JSON column, or `{'order_id': order_id}`."""
    every: bool = False
    """Every call of the tool must have them, not only one."""

    of_case = ("expected",)
    needs_trace = True
    reads_trace = True

    @model_validator(mode="after")
    def _has_arguments(self) -> Self:
        if not self.args and self.expected is None:
            raise ValueError("give `args` (constants) or `expected` (an expression), or use tool_called")
        return self

    def grade(self, item: Item) -> Grade:
        from_case = {} if self.expected is None else parsed(item.values["expected"])
        if from_case is None:
            return no_label(self.expected)
        if not isinstance(from_case, dict):
            return Grade.unlabelled(f"the label {shown(from_case)} is not a JSON object of arguments")
        wanted = ExpectedCall(self.tool, self.args | from_case)
        calls = [call for call in _calls(item) if call.name == self.tool]
        if calls and not wanted.arguments and all(parsed(call.input) for call in calls):
            return Grade.unlabelled(f"the label names no arguments, and {self.tool} was called with some")
        typed = not is_built_from_cells(self.expected)
        wrong = [call for call in calls if not _fits(call, wanted, typed)]
        if len(wrong) == len(calls) or (wrong and self.every):
            return _missed(wanted, wrong, typed)
        return Grade.passed()


class ExpectedCalls(Check):
    """Passes when the agent made the calls that the case lists."""

    type: Literal["expected_calls"]
    expected: str
    """An expression about the case: a list of tool names, or of `{"name": …, "arguments": {…}}`."""
    ordered: bool = False
    """The calls must come in the listed order."""
    allow_extra: bool | None = None
    """The agent may make other calls too. By default it may, unless the case's list is empty."""
    only: list[str] = Field(default_factory=list)
    """Look only at these tools, such as those that change something."""
    ignore: str | list[str] = Field(default_factory=list)
    """Tools to pass over, such as a framework's own `final_result`."""
    skip_errors: bool = False
    """Pass over calls that ended in an error, since they changed nothing."""

    of_case = ("expected",)
    needs_trace = True
    reads_trace = True

    def ignores(self, tool: str) -> bool:
        return tool in listed(self.ignore)

    def _looks_at(self, tool: str) -> bool:
        return (not self.only or tool in self.only) and not self.ignores(tool)

    def grade(self, item: Item) -> Grade:
        if (label := item.values["expected"]) is None:
            return no_label(self.expected)
        try:
            labelled = expected_calls_in(label)
        except ValueError as error:
            return Grade.unlabelled(str(error))
        wanted = [call for call in labelled if self._looks_at(call.name)]
        typed = not is_built_from_cells(self.expected)
        calls = [call for call in _calls(item) if self._looks_at(call.name)]
        calls = [call for call in calls if not (self.skip_errors and call.error)]

        pairs = most_pairs(
            [[n for n, call in enumerate(calls) if _fits(call, want, typed)] for want in wanted]
        )
        spare = [call for position, call in enumerate(calls) if position not in pairs]
        for index, call in enumerate(wanted):
            if index not in pairs.values():
                return _missed(call, spare, typed)
        remaining = iter(calls)
        for index, call in enumerate(wanted if self.ordered else ()):
            if not any(_fits(made, call, typed) for made in remaining):
                return Grade.failed(
                    f"called {call.name} before {wanted[index - 1].name}", "tools out of order"
                )
        if spare and not (labelled if self.allow_extra is None else self.allow_extra):
            extra = f"extra call to {spare[0].name}"
            return Grade.failed(f"{extra} with {shown(spare[0].input)}", extra)
        return Grade.passed()
