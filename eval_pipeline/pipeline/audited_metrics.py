"""Puts judges' audits to use in the gates and in comparisons, and says where there is none."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from eval_pipeline.grading.metrics.audit import Audit
from eval_pipeline.grading.metrics.corrections import JudgeError, corrected, failures_at, judge_error
from eval_pipeline.grading.metrics.gates import Gate, GateResult, GateStatus
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.audit import audits
from eval_pipeline.pipeline.view import CasePart
from eval_pipeline.records.grade import Outcome

_NO_OBJECTION = (Outcome.PASSED, Outcome.NOT_APPLICABLE)


@dataclass(frozen=True)
class Reliance:
    """How one metric of one run rests on one judge."""

    judge: str
    audit: Audit | None
    """None for a model that graded elsewhere, and cannot be audited here."""
    error: JudgeError | None

    @property
    def is_too_lenient(self) -> bool:
        """Whether the judge's audit shows that people pass fewer results than it does."""
        if self.audit is None or self.audit.corrected is None:
            return False
        return (self.audit.corrected.high or 0) < (self.audit.pass_rate.value or 0)

    def remark(self, is_corrected: bool) -> str:
        if is_corrected:
            return f"corrected by the audit of {self.judge}"
        audited = self.audit is not None and self.audit.status != "unaudited"
        return f"the audit of {self.judge} cannot correct it" if audited else f"{self.judge} is unaudited"


def reliances(analysis: Analysis, metric: str, audited: dict[str, Audit]) -> list[Reliance]:
    """Returns an entry for each judge behind the metric. Only a `pass_rate` has an error to correct."""
    checks, found = analysis.settings.checks, []
    for name in analysis.scorecard.checks_behind(metric):
        if checks[name].graded_by == "model":
            audit, is_rate = audited.get(name), metric in ("pass_rate", f"{name}.pass_rate")
            error = _error(analysis, metric, name, audit) if audit and audit.corrected and is_rate else None
            found.append(Reliance(name, audit, error))
    return found


def _error(analysis: Analysis, metric: str, judge: str, audit: Audit) -> JudgeError | None:
    """A random sample is of the cases that are shown, and its error is taken to be the holdout's too."""
    read = analysis.of_part(CasePart.SHOWN) if audit.sample else analysis
    others = [name for name in read.scorecard.checks_behind(metric) if name != judge]
    decisive = {
        (graded.case_id, graded.repeat): graded.grades[judge].outcome is Outcome.PASSED
        for graded in read.grades
        if graded.grades[judge].is_verdict
        and all(graded.grades[other].outcome in _NO_OBJECTION for other in others)
    }
    return judge_error(audit, decisive, read.scorecard.measures[metric].metric().n, read is not analysis)


def judge_gates(analysis: Analysis, gates: Iterable[str] | None = None) -> list[GateResult]:
    """Judges gates: by default the suite's own gates, on all the cases, the holdout too.

    A stub's run enters none, and a run that is out of date passes none.
    """
    analysis = analysis.of_part(CasePart.ALL)
    parsed = [Gate.parse(text) for text in (analysis.settings.gates if gates is None else gates)]
    audited, results = audits(analysis) if parsed else {}, []
    for gate in parsed:
        if analysis.view.run.stub or (metric := analysis.metrics.get(gate.metric)) is None:
            results.append(gate.judge({}))
            continue
        metric, judges = with_audits(analysis, gate.metric, metric, audited)
        result = gate.judge({gate.metric: metric})
        is_lenient = any(one.is_too_lenient and not one.error for one in judges)
        if result.status is GateStatus.PASS and (is_lenient or analysis.view.out_of_date):
            result = replace(result, status=GateStatus.INCOMPLETE)
        results.append(replace(result, judges="; ".join(one.remark(one.error is not None) for one in judges)))
    return results


def with_audits(
    analysis: Analysis, name: str, metric: Metric, audited: dict[str, Audit]
) -> tuple[Metric, list[Reliance]]:
    """The metric as people would have graded it, where that is known, and the judges behind it."""
    check = name.split(".")[0]
    if name == f"{check}.failed" and check in audited:
        rate, judges = with_audits(
            analysis, f"{check}.pass_rate", analysis.metrics[f"{check}.pass_rate"], audited
        )
        return failures_at(metric, rate) if judges[0].error else metric, judges
    judges = reliances(analysis, name, audited)
    for one in judges:
        metric = corrected(metric, one.error) if one.error else metric
        if (
            one.error
            and one.audit
            and (shown := one.audit.corrected)
            and name != "pass_rate"
            and not metric.ungraded
            and analysis.of_part(CasePart.SHOWN) is analysis
        ):
            # The very interval that the report gives for this judge.
            metric = replace(metric, estimate=shown, least=shown, most=shown)
    return metric, judges
