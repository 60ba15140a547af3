"""Which metrics a page leads with, and what they mean to a reader who has not seen the suite."""

import re
from collections.abc import Iterable, Mapping

from eval_pipeline.grading.checks.field_values import Fault
from eval_pipeline.grading.checks.fields import PER_FIELD
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.report.report import Report
from eval_pipeline.stats.retrieval import METRICS

PER_CLASS = ("precision", "recall", "f1")
_REPEATS = re.compile(r"pass([\^@])(\d+)")
_MEANINGS = {
    "pass_rate": "cases that passed all the checks that count",
    "error_rate": "first attempts that ended in an error",
    "must_pass": "cases that passed enough of their repeats",
    "steps.mean": "steps taken on an average case",
    "steps.max": "most steps taken on one case",
    "seconds.p50": "seconds taken on a typical case",
    "seconds.p95": "seconds that 95% of cases stay under",
}
_MEANINGS_OF_A_CHECK = {
    "pass_rate": "cases that passed this check",
    "failed": "cases that failed this check",
    "accuracy": "answers that match the label",
    "macro_f1": "F1, with every class counting the same",
    "wrong": "wrong answers, abstentions aside",
    "missed": "abstained where an answer was due",
    "abstain_rate": "answers that abstain",
    "pick_recall": "right where an answer was due",
    "ece": "gap between stated confidence and accuracy",
    "brier": "squared error of the stated confidence",
    "missing_rate": "results that lack a value",
    "wrong_rate": "results with a wrong value",
    "invented_rate": "results with a value that the label lacks",
    "field": "results that have this field right",
    "recall": "cases of this class that it found",
    "precision": "answers of this class that are right",
}


def is_of_one_part(name: str) -> bool:
    """Whether it is about one class, or one field."""
    return _kind(name) in (*PER_CLASS, *PER_FIELD) and name.count(".") > 1


def is_score(name: str) -> bool:
    """Whether it runs from 0 to 1 although it is no rate."""
    return _kind(name) in ("f1", "macro_f1", "ece", "brier", *METRICS)


def is_main(name: str, metrics: Mapping[str, object]) -> bool:
    """Whether it is neither about one class or field, nor another metric under a second name."""
    same_as_accuracy = _kind(name) == "pass_rate" and f"{name.split('.')[0]}.accuracy" in metrics
    return not (
        is_of_one_part(name) or same_as_accuracy or _kind(name) == "failed" or name in ("pass^1", "pass@1")
    )


def main_metrics(report: Report) -> dict[str, Metric]:
    """`pass_rate`, the gated metrics, and the main ones that have a value. Latency has a line of its own."""
    named = {"pass_rate", *(gate.metric for gate in report.gates)}
    return {
        name: metric
        for name, metric in report.metrics.items()
        if name in named
        or (is_main(name, report.metrics) and metric.value is not None and not name.startswith("seconds."))
    }


def deciding_metrics(report: Report) -> dict[str, Metric]:
    """`pass_rate`, how reliable the passes are, the costly directions, and `error_rate` unless it is 0."""
    main = main_metrics(report)
    named = {"pass_rate", "must_pass", *report.titles}
    named |= {name for name in main if _REPEATS.fullmatch(name)} - lesser_repeat_metrics(main)
    return {name: m for name, m in main.items() if name in named or (name == "error_rate" and m.value)}


def lesser_repeat_metrics(names: Iterable[str]) -> set[str]:
    """Every pass@k and pass^k, but for the pass^k of the most tries."""
    found = [match for name in names if (match := _REPEATS.fullmatch(name))]
    most = max((int(match[2]) for match in found), default=0)
    return {match[0] for match in found} - {f"pass^{most}"}


def meaning(name: str, titles: Mapping[str, str]) -> str:
    """Says what a metric means. Empty for a metric that only its check's manual explains."""
    if repeats := _REPEATS.fullmatch(name):
        return f"chance of passing {'each' if repeats[1] == '^' else 'at least one'} of {repeats[2]} tries"
    if _kind(name) in list(Fault) and is_of_one_part(name):
        return f"results in which this field is {_kind(name)}"
    return titles.get(name) or _MEANINGS.get(name) or _MEANINGS_OF_A_CHECK.get(_kind(name), "")


def by_class(
    check: str, classes: Iterable[str], metrics: Mapping[str, Metric]
) -> dict[str, dict[str, Metric]]:
    return {name: {kind: metrics[f"{check}.{kind}.{name}"] for kind in PER_CLASS} for name in classes}


def weakest_first(groups: Mapping[str, Mapping[str, Metric]], metric: str) -> list[str]:
    """The groups' names. One with no value comes last."""
    return sorted(
        groups, key=lambda name: (groups[name][metric].value is None, groups[name][metric].value or 0)
    )


def _kind(name: str) -> str:
    return [*name.split("."), ""][1]
