"""Whether anything tested that the answers are right, and not only that they came."""

import re
from collections.abc import Mapping, Sequence

from eval_pipeline.expressions.syntax import parse
from eval_pipeline.grading.check import Check
from eval_pipeline.grading.checks.expect import Expect
from eval_pipeline.grading.checks.limits import Limits
from eval_pipeline.grading.checks.recordings import NoToolErrors
from eval_pipeline.grading.checks.retrieval import Retrieval
from eval_pipeline.grading.checks.trajectories import NoRepeats
from eval_pipeline.records.grade import Graded, Outcome

NOT_GRADED = "Nothing grades correctness"

_OUTPUT = r"(?:\boutput\b|\btrim\(\s*output\s*\))"
_IS_ANSWERED = re.compile(
    rf"{_OUTPUT}\s*(?:is\s+(?:not\s+)?null|(?:<>|!=)\s*'')|\blen(?:gth)?\(\s*{_OUTPUT}\s*\)\s*>\s*0(?![.\d])",
    re.IGNORECASE,
)
_HOW_IT_RAN = {"stop", "fallback", "tool_errors", "steps", "seconds", "cost", "input_tokens", "output_tokens"}


def correctness_warning(checks: Mapping[str, Check], grades: Sequence[Graded]) -> str:
    """Returns a warning if nothing checks that answers are right.

    It is empty unless results were decided, and only by checks that a wrong answer passes.
    """
    decided = [
        name
        for name, check in checks.items()
        if not check.advisory
        and any(g.grades[name].outcome in (Outcome.PASSED, Outcome.FAILED) for g in grades)
    ]
    if not decided or any(tests_correctness(checks[name]) for name in decided):
        return ""
    return (
        f"{NOT_GRADED}: a wrong answer passes {', '.join(decided)}, and no other check decided a result. "
        "Add a check of the answer to suite.yaml, such as a judge."
    )


def tests_correctness(check: Check) -> bool:
    if isinstance(check, Retrieval):
        return check.got == "output"
    if not isinstance(check, Expect):
        return not isinstance(check, NoToolErrors | NoRepeats | Limits)
    try:
        paths = parse(_IS_ANSWERED.sub("true", check.that)).paths
    except ValueError:
        return True
    return any(str(path[0]).lower() not in _HOW_IT_RAN for path in paths)
