"""Corrects the changes that rest on a judge, by that judge's audits."""

from collections.abc import Sequence
from dataclasses import replace

from eval_pipeline.grading.metrics.changes import Change
from eval_pipeline.grading.metrics.corrections import corrected_change
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.audit import audits
from eval_pipeline.pipeline.audited_metrics import Reliance, reliances


class AuditedChanges:
    """Corrects a comparison for its judges' errors.

    Only a pass rate can be corrected. Any other number keeps its verdict unless an audit changes that of its
    judge's own pass rate.
    """

    def __init__(self, a: Analysis, b: Analysis, metrics: dict[str, Change]) -> None:
        """`metrics` are the changes on the judges' own verdicts."""
        self.remarks: dict[str, str] = {}
        """Remarks on the judges behind each number that was asked for."""
        self._sides, self._audits, self._metrics = (a, b), (audits(a), audits(b)), metrics

    def of_metric(self, name: str) -> Change:
        return self.of(name, self._metrics[name], name)

    def of_check(self, name: str, change: Change, check: str | None) -> Change:
        """Returns the change for a mode or a failure type, which may count that check's failures."""
        return self.of(name, change, f"{check}.failed") if f"{check}.failed" in self._metrics else change

    def of(self, name: str, change: Change, metric: str) -> Change:
        said = []
        for pair in self._reliances(metric) if change.n else ():
            if metric in ("pass_rate", own := f"{pair[0].judge}.pass_rate"):
                change, remark = _corrected(change, pair)
            else:
                audited, remark = _corrected(self._metrics[own], self._reliances(own)[0])
                if audited.verdict is not self._metrics[own].verdict or audited.may_be_worse:
                    is_doubted = audited.is_worse or audited.may_be_worse or change.is_worse
                    change = replace(_without_verdict(change), may_be_worse=is_doubted)
                    remark = f"the audit of {pair[0].judge} does not bear its verdicts out: see {own}"
                elif all(one.error for one in self._reliances(own)[0]):
                    remark = f"the audit of {pair[0].judge} agrees"
            said.append(remark)
        if said:
            self.remarks[name] = "; ".join(said)
        return change

    def _reliances(self, metric: str) -> list[tuple[Reliance, Reliance]]:
        (a, b), (first, second) = self._sides, self._audits
        pairs = zip(reliances(a, metric, first), reliances(b, metric, second), strict=True)
        return [pair for pair in pairs if a.scorecard.sheets[pair[0].judge].graded.any()]


def _corrected(change: Change, pair: Sequence[Reliance]) -> tuple[Change, str]:
    first, second = pair
    sampled = [one.error.estimate.value or 0.0 if one.error and one.error.sampled else None for one in pair]
    if None in sampled and any(one.audit and one.audit.is_near_chance for one in pair):
        # A run with a sample of its own is known better than the judge knows it.
        partly = change.shifted((sampled[1] or 0) - (sampled[0] or 0))
        remark = f"its audit shows {first.judge} to be little better than chance, so audit both runs"
        return _without_verdict(change).spanning(partly), remark
    if first.error and second.error:
        return corrected_change(change, [first.error, second.error]), first.remark(is_corrected=True)
    return change, (first if first.audit and first.audit.pairs else second).remark(is_corrected=False)


def _without_verdict(change: Change) -> Change:
    return change.spanning(replace(change, low=0.0, high=0.0))
