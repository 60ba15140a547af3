"""Every kind of check that suite.yaml can name."""

from eval_pipeline.grading.check import Check
from eval_pipeline.grading.checks.answers import Contains, Exact, Regex
from eval_pipeline.grading.checks.citations import Citation
from eval_pipeline.grading.checks.consensus import Agreement
from eval_pipeline.grading.checks.executed import Executed
from eval_pipeline.grading.checks.expect import Expect
from eval_pipeline.grading.checks.fields import Fields
from eval_pipeline.grading.checks.functions import Function
from eval_pipeline.grading.checks.grounding import Grounded
from eval_pipeline.grading.checks.judge import Judge, RecordedJudge
from eval_pipeline.grading.checks.labels import Label
from eval_pipeline.grading.checks.limits import Limits
from eval_pipeline.grading.checks.numbers import Number
from eval_pipeline.grading.checks.recordings import NoToolErrors, RecordedScore
from eval_pipeline.grading.checks.retrieval import Retrieval
from eval_pipeline.grading.checks.scores import Overlap, Score
from eval_pipeline.grading.checks.tool_calls import ExpectedCalls, ToolArgs
from eval_pipeline.grading.checks.trajectories import (
    EventLogged,
    NoRepeats,
    ToolCalled,
    ToolNotCalled,
    ToolOrder,
)
from eval_pipeline.grading.checks.validity import ValidJson

CHECKS: tuple[type[Check], ...] = (
    Label,
    Expect,
    Exact,
    Contains,
    Regex,
    Number,
    Overlap,
    ValidJson,
    Fields,
    Score,
    RecordedScore,
    ToolCalled,
    ToolNotCalled,
    ToolOrder,
    ToolArgs,
    ExpectedCalls,
    NoRepeats,
    NoToolErrors,
    Limits,
    EventLogged,
    Agreement,
    Grounded,
    Citation,
    Retrieval,
    Executed,
    Function,
    Judge,
    RecordedJudge,
)
