"""Which fields of an extraction go wrong, and how."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

from eval_pipeline.grading.checks.field_values import Fault
from eval_pipeline.grading.checks.fields import Fields
from eval_pipeline.grading.metrics.measures import Rate
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.grading.scorecard import Scorecard
from eval_pipeline.records.grade import Grade
from eval_pipeline.triage.failures import Failure, Key


@dataclass(frozen=True)
class FaultyField:
    check: str
    field: str
    right: Metric
    cases: dict[Fault, int]


def faulty_fields(card: Scorecard) -> list[FaultyField]:
    """The weakest first. One that holds others is left out, unless it has a fault that none of them has."""

    def cases(metric: str) -> int:
        rate = card.measures[metric]
        assert isinstance(rate, Rate)
        return int((rate.counts()[0] > 0).sum())

    found = []
    for check in (name for name, kind in card.checks.items() if isinstance(kind, Fields)):
        sheet = card.sheets[check]
        faulty = {
            name for faults in compress(sheet.facts("faults"), sheet.failed) for name, _ in faults or ()
        }
        for name in (name for name in card.classes.get(check, ()) if name in faulty):
            right = card.measures[f"{check}.field.{name}"].metric()
            found.append(FaultyField(check, name, right, {f: cases(f"{check}.{f}.{name}") for f in Fault}))
    return sorted(found, key=lambda one: (-sum(one.cases.values()), one.right.value or 0))


def commonest_faults(failures: Sequence[Failure], deciding: Mapping[Key, Grade]) -> dict[Key, str]:
    """Names each failed extraction after that one of its faults which most cases share."""
    causes = {
        f.key: [f"{f.check}: {cause}" for cause in (deciding[f.key].facts or {}).get("causes", ())]
        for f in failures
        if f.check
    }
    shared = Counter(cause for _, cause in {(key[0], c) for key, own in causes.items() for c in own})
    return {key: max(own, key=shared.__getitem__) for key, own in causes.items() if own}
