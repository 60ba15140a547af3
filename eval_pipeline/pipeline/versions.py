"""What each step's outcome depends on, so that an edit makes the affected steps stale and no others."""

from dataclasses import dataclass
from typing import Any, Self

from eval_pipeline.labels.source import source_of
from eval_pipeline.records.values import digest
from eval_pipeline.suite.suite import Suite

_GRADES = ("system", "inputs", "labels", "checks")
_EVIDENCE = (*_GRADES, "failure_types", "evidence")
_PROPOSALS = (*_EVIDENCE, "modes")
_NEEDS = {
    "labels": ("inputs", "labels", "schema"),
    "results": ("system",),
    "run": ("system", "inputs"),
    "grades": _GRADES,
    "failures": (*_GRADES, "failure_types"),
    "evidence": _EVIDENCE,
    "proposed_modes": _PROPOSALS,
    "confirmed_modes": _PROPOSALS,
    "ranking": (*_PROPOSALS, "harms"),
    "metrics": (*_GRADES, "gates"),
    "comparison": (*_PROPOSALS, "slices"),
    "report": (*_PROPOSALS, "harms", "gates", "slices"),
}


@dataclass(frozen=True)
class Versions:
    """A hash of each part of a suite. A snapshot has the same as the files that it was taken of."""

    parts: dict[str, str]

    @classmethod
    def of(cls, suite: Suite) -> Self:
        def section(*names: str) -> dict[str, Any]:
            """Keys at their defaults are left out, so a release that adds one changes no version."""
            return suite.settings.model_dump(mode="json", include=set(names), exclude_defaults=True)

        cases, modes = sorted(suite.cases, key=lambda case: case.id), suite.settings.modes
        is_asset = bool(suite.settings.cases.asset)
        held: list[Any] = [suite.settings.cases.holdout] if is_asset else sorted(suite.holdout)
        if is_asset or not source_of(suite).labelled:
            # An asset's new rows are data, not an edit, as new traces are.
            cases = []
        parts = {
            "inputs": [(case.id, case.input_hash) for case in cases],
            "labels": [*(case.row for case in cases), *held],
            "schema": section("cases"),
            "checks": [section("checks"), suite.pins],
            "failure_types": list(suite.settings.failure_types.items()),
            "evidence": section("evidence"),
            "modes": [
                {n: m.model_dump(exclude={"harm"}, exclude_defaults=True) for n, m in modes.items()},
                section("triage"),
            ],
            "harms": {name: mode.harm for name, mode in modes.items()},
            "gates": [suite.settings.gates, suite.settings.run.must_pass],
            "slices": suite.settings.cases.slices,
        }
        return cls({name: digest(part) for name, part in parts.items()})

    def step(self, name: str, fingerprint: str = "") -> str:
        """Covers all that is upstream of the step too, since Dagster passes no staleness on."""
        parts = {**self.parts, "system": fingerprint}
        return digest([parts[part] for part in _NEEDS[name]])[:12]
