"""Pays for the verdicts and proposals that the store lacks. An analysis that is made afterwards reads
them.
"""

from dataclasses import replace

from eval_pipeline.grading.check import CostlyCheck
from eval_pipeline.grading.engine import grade_rows
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.spending import SpendingLimits, bought_answers
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.run import Purpose


def buy_verdicts(view: RunView, limits: SpendingLimits, judges: bool = True) -> Analysis:
    """Runs the judges and other costly checks, and returns a new analysis that reads their verdicts.

    Without `judges`, it runs only the checks that name no model.
    """
    analysis, checks = Analysis(view), view.suite.settings.checks
    costly = {n: c for n, c in checks.items() if isinstance(c, CostlyCheck) and (judges or not c.models())}
    if costly:
        ask = bought_answers(view, Purpose.JUDGES, limits)
        grade_rows(view.all_rows, costly, replace(analysis.context, ask=ask))
    return analysis


def buy_proposals(analysis: Analysis, limits: SpendingLimits) -> Analysis:
    """Asks the triage model, and returns the analysis, which must not have read its proposals yet."""
    if analysis.settings.triage:
        # Deciding never costs money, so nothing is bought for a result that a person flagged.
        analysis.proposers.buy(analysis.failures, bought_answers(analysis.view, Purpose.TRIAGE, limits))
    return analysis
