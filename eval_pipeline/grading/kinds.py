"""Every kind of check that suite.yaml can name."""

from eval_pipeline.grading.answers import Contains, Exact, Fields, Number, Regex
from eval_pipeline.grading.check import Check
from eval_pipeline.grading.citations import Citation
from eval_pipeline.grading.consensus import Agreement
from eval_pipeline.grading.executed import Executed
from eval_pipeline.grading.expect import Expect
from eval_pipeline.grading.functions import Function
from eval_pipeline.grading.grounding import Grounded
from eval_pipeline.grading.judge import Judge, RecordedJudge
from eval_pipeline.grading.labels import Label
from eval_pipeline.grading.limits import Limits
from eval_pipeline.grading.recordings import NoToolErrors, RecordedScore
from eval_pipeline.grading.scores import Overlap, Score
from eval_pipeline.grading.tool_calls import ExpectedCalls, ToolArgs
from eval_pipeline.grading.trajectories import EventLogged, NoRepeats, ToolCalled, ToolNotCalled, ToolOrder
from eval_pipeline.grading.validity import ValidJson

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
    Executed,
    Function,
    Judge,
    RecordedJudge,
)
