"""What `evaluate`, `verify`, `improve` and `compare` return, in forms that also suit pandas and notebooks."""

from dataclasses import fields, replace
from typing import Any, Literal, Self

import pandas as pd

from eval_pipeline.export import frames
from eval_pipeline.records.values import excerpt
from eval_pipeline.report import comparison_phrases, phrases
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.comparison_document import Detail, comparison_document
from eval_pipeline.report.html import notebook_html
from eval_pipeline.report.improvement import Improvement, improvement_document
from eval_pipeline.report.preference_phrases import preference_text
from eval_pipeline.report.report import Report
from eval_pipeline.report.report_document import report_document
from eval_pipeline.report.verification import Verification
from eval_pipeline.report.verification_document import verdict_line, verification_document


class PythonReport(Report):
    """What one run shows: what to fix first, its metrics and gates, and its failures."""

    @classmethod
    def _of(cls, report: Report) -> Self:
        return cls(**_fields_of(report))

    def to_pandas(
        self, table: Literal["results", "failures", "ranking", "metrics", "holdout"] = "results"
    ) -> pd.DataFrame:
        """Returns one of the report's tables, as a new DataFrame."""
        return frames.chosen(
            table,
            results=lambda: frames.results_frame(self.results),
            failures=lambda: frames.failures_frame(self.failures, self.ranking),
            ranking=lambda: frames.ranking_frame(self.ranking),
            metrics=lambda: frames.metrics_frame(self.metrics),
            holdout=lambda: frames.metrics_frame(self.holdout.metrics if self.holdout else {}),
        )

    def __repr__(self) -> str:
        rate = self.metrics["pass_rate"]
        parts = [
            excerpt(phrases.run_title(self), 100),
            phrases.case_counts(self),
            f"pass_rate {phrases.number(rate.value, 'rate')} ({phrases.basis(rate)})",
            excerpt(self.headline.title, 140),
        ]
        return f"<Report of {'. '.join(parts)}>"

    def _repr_html_(self) -> str:
        return notebook_html(report_document(self, with_failures=True))


class PythonComparison(Comparison):
    """b against a, on the same labels and checks. Every number is over the cases that both runs have."""

    @classmethod
    def _of(cls, comparison: Comparison) -> Self:
        return cls(**_fields_of(comparison))

    def to_pandas(
        self, table: Literal["metrics", "modes", "failure_types", "cases"] = "metrics"
    ) -> pd.DataFrame:
        """Returns one of the comparison's tables, as a new DataFrame."""
        moved = {name: getattr(self, name) for name in ("broken", "fixed", "worsened", "improved")}
        return frames.chosen(
            table,
            metrics=lambda: frames.changes_frame("metric", self.metrics),
            modes=lambda: frames.changes_frame("mode", {name: m.change for name, m in self.modes.items()}),
            failure_types=lambda: frames.changes_frame("type", self.failure_types),
            cases=lambda: frames.moved_cases_frame(moved, self.reasons, self.flaky),
        )

    def __repr__(self) -> str:
        runs = excerpt(f"{self.b.name} against {self.a.name}", 100)
        moved = f"{len(self.fixed):,} fixed, {len(self.broken):,} broken"
        if self.preference:
            moved += f". {excerpt(preference_text(self.preference).headline, 200)}"
        return f"<Comparison of {runs}. {excerpt(comparison_phrases.headline(self), 200)}. {moved}>"

    def _repr_html_(self) -> str:
        return notebook_html(comparison_document(self, Detail.MAIN))


class PythonVerification(Verification):
    """Today's system against an earlier run."""

    @classmethod
    def _of(cls, found: Verification) -> Self:
        report, comparison = PythonReport._of(found.report), PythonComparison._of(found.comparison)
        return cls(**_fields_of(replace(found, report=report, comparison=comparison)))

    def __repr__(self) -> str:
        runs = excerpt(f"{self.comparison.b.name} against {self.comparison.a.name}", 100)
        return f"<Verification of {runs}. {excerpt(verdict_line(self), 300)}>"

    def _repr_html_(self) -> str:
        return notebook_html(verification_document(self))


class PythonImprovement(Improvement):
    """The best rewrite of a prompt, and the verdict on it."""

    @classmethod
    def _of(cls, found: Improvement) -> Self:
        return cls(**_fields_of(replace(found, verification=PythonVerification._of(found.verification))))

    def __repr__(self) -> str:
        return f"<Improvement of {excerpt(self.place, 100)}. {excerpt(verdict_line(self.verification), 300)}>"

    def _repr_html_(self) -> str:
        return notebook_html(improvement_document(self))


def _fields_of(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record)}
