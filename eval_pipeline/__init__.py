"""Tells people who build LLM apps and agents what to fix first."""

# A variant's own interpreter imports this file too, without our dependencies: every name loads lazily.
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from eval_pipeline.api.evaluating import compare, evaluate
    from eval_pipeline.api.python_suite import PythonSuite as Suite
    from eval_pipeline.defs.build import definitions_for
    from eval_pipeline.defs.component import EvalSuites
    from eval_pipeline.records.problems import BadInput
    from eval_pipeline.report.comparison import Comparison
    from eval_pipeline.report.report import Report
    from eval_pipeline.runtime import trace
    from eval_pipeline.runtime.meter import meter
    from eval_pipeline.runtime.repeat_guard import RepeatGuard

__all__ = [
    "BadInput",
    "Comparison",
    "EvalSuites",
    "RepeatGuard",
    "Report",
    "Suite",
    "compare",
    "definitions_for",
    "evaluate",
    "meter",
    "trace",
]

_HOMES = {
    "BadInput": "records.problems",
    "Comparison": "report.comparison",
    "EvalSuites": "defs.component",
    "RepeatGuard": "runtime.repeat_guard",
    "Report": "report.report",
    "compare": "api.evaluating",
    "definitions_for": "defs.build",
    "evaluate": "api.evaluating",
    "meter": "runtime.meter",
}


def __getattr__(name: str) -> Any:
    if name == "trace":
        return import_module("eval_pipeline.runtime.trace")
    if name == "Suite":
        return import_module("eval_pipeline.api.python_suite").PythonSuite
    if name in _HOMES:
        return getattr(import_module(f"eval_pipeline.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'eval_pipeline' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
