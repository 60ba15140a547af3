"""Tells people who build LLM apps and agents what to fix first."""

# A variant's own interpreter imports this file too, without our dependencies: every name loads lazily.
import pkgutil
from typing import TYPE_CHECKING, Any

from eval_pipeline.runtime.garbage import collecting_seldom

if TYPE_CHECKING:
    from eval_pipeline.api.evaluating import compare, evaluate, improve, verify
    from eval_pipeline.api.python_suite import PythonSuite as Suite
    from eval_pipeline.api.results import PythonComparison as Comparison
    from eval_pipeline.api.results import PythonImprovement as Improvement
    from eval_pipeline.api.results import PythonReport as Report
    from eval_pipeline.api.results import PythonVerification as Verification
    from eval_pipeline.defs.build import definitions_for
    from eval_pipeline.defs.component import EvalSuites
    from eval_pipeline.records.problems import BadInput
    from eval_pipeline.runtime import trace
    from eval_pipeline.runtime.meter import meter
    from eval_pipeline.runtime.repeat_guard import RepeatGuard

__all__ = [
    "BadInput",
    "Comparison",
    "EvalSuites",
    "Improvement",
    "RepeatGuard",
    "Report",
    "Suite",
    "Verification",
    "compare",
    "definitions_for",
    "evaluate",
    "improve",
    "meter",
    "trace",
    "verify",
]

_DEFINED_AS = {
    "BadInput": "records.problems:BadInput",
    "Comparison": "api.results:PythonComparison",
    "EvalSuites": "defs.component:EvalSuites",
    "Improvement": "api.results:PythonImprovement",
    "RepeatGuard": "runtime.repeat_guard:RepeatGuard",
    "Report": "api.results:PythonReport",
    "Suite": "api.python_suite:PythonSuite",
    "Verification": "api.results:PythonVerification",
    "compare": "api.evaluating:compare",
    "definitions_for": "defs.build:definitions_for",
    "evaluate": "api.evaluating:evaluate",
    "improve": "api.evaluating:improve",
    "meter": "runtime.meter:meter",
    "trace": "runtime.trace",
    "verify": "api.evaluating:verify",
}


def __getattr__(name: str) -> Any:
    if name not in _DEFINED_AS:
        raise AttributeError(f"module 'eval_pipeline' has no attribute {name!r}")
    with collecting_seldom():
        return pkgutil.resolve_name(f"eval_pipeline.{_DEFINED_AS[name]}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
