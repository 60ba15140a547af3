"""What is wrong with a suite's `cases.holdout`."""

from collections.abc import Iterator

from eval_pipeline.expressions.frame import Unevaluable
from eval_pipeline.records.problems import Problem
from eval_pipeline.suite.suite import Suite


def holdout_problems(suite: Suite) -> Iterator[Problem]:
    """A case for which the expression has no answer must not be shown by default."""
    if (rule := suite.settings.cases.holdout) is None:
        return
    try:
        values = suite.frame.evaluate(rule) if isinstance(rule, str) else []
    except ValueError as error:
        yield suite.problem(str(error), "cases", "holdout")
        return
    for case, value in zip(suite.cases, values, strict=False):
        if not isinstance(value, bool | None):
            why = value.reason.rstrip(".") if isinstance(value, Unevaluable) else "it is not true or false"
            remedy = "Write a condition such as split = 'test', or a share such as 0.3 without quotes."
            yield suite.problem(f"for line {case.line} of the labels, {why}. {remedy}", "cases", "holdout")
            return
    if not suite.holdout:
        yield suite.problem(
            "this holds out no case. Raise the share, or mend the expression.", "cases", "holdout"
        )
    elif not suite.shown_cases:
        yield suite.problem(
            "this holds out every case, so none could be read. Hold out fewer.", "cases", "holdout"
        )
