"""Runs a system, and scores its report's headline against the planted cause."""

import os
from dataclasses import dataclass
from unittest.mock import patch

from eval_pipeline_tests.benchmarks.planted.systems import System

MIN_RECALL = 0.6
MIN_PRECISION = 0.5


@dataclass(frozen=True)
class Score:
    system: System
    cause: set[str]
    failures: set[str]
    headline: str | None
    named: set[str]
    """The cases of the headline's row."""

    @property
    def recall(self):
        return len(self.cause & self.named) / max(len(self.cause), 1)

    @property
    def precision(self):
        return len(self.cause & self.named) / max(len(self.named), 1)

    @property
    def is_right(self):
        """Whether the headline is the planted cause, or names nothing where there is none."""
        if not self.system.fault:
            return self.headline is None
        return self.recall >= MIN_RECALL and self.precision >= MIN_PRECISION


def score(system, folder, seed=0):
    """Writes the system's suite under `folder`, runs it with a store of its own, and returns its `Score`."""
    # The suite is named after its folder, so that name must not give the cause away.
    home = folder / f"{system.name}-{seed}"
    project, cause, failures = system.write(home / "suite", seed)
    with patch.dict(os.environ, EVAL_PIPELINE_HOME=str(home / ".eval-pipeline"), EVAL_PIPELINE_DB=""):
        for n in range(system.peers):
            project.analyse(f"model_{n + 1}")
        report = project.run()
    # Prose that only mentions the right letter is ungraded. It still counts among the cause's cases.
    failed = {failure.case_id for failure in report.failures} | set(report.ranking.ungraded_cases)
    assert failed == failures, f"{system.name}: the checks and the system differ on {failed ^ failures}"
    headline = report["headline"]["mode"]
    rows = {row["mode"]: row["cases"] for row in report["ranking"]}
    rows |= {lead["name"]: lead["cases"] for lead in report.to_json().get("leads", [])}
    return Score(system, cause, failures, headline, set() if headline is None else set(rows[headline]))


def totals(scores):
    planted = [one.is_right for one in scores if one.system.fault]
    led = [not one.is_right for one in scores if not one.system.fault]
    return (
        f"The planted cause is the headline in {sum(planted)} of {len(planted)}. "
        f"A system with no cause is given a lead in {sum(led)} of {len(led)}."
    )
