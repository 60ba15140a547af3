"""Every kind of check that suite.yaml can name."""

from eval_pipeline.grading.check import Check
from eval_pipeline.grading.expect import Expect
from eval_pipeline.grading.grounding import Grounded
from eval_pipeline.grading.labels import Label
from eval_pipeline.grading.trajectories import EventLogged, NoRepeats, ToolCalled, ToolNotCalled, ToolOrder

CHECKS: tuple[type[Check], ...] = (
    Label,
    Expect,
    ToolCalled,
    ToolNotCalled,
    ToolOrder,
    NoRepeats,
    EventLogged,
    Grounded,
)
