"""A run's metrics, by name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eval_pipeline.grading.check import Check
from eval_pipeline.grading.checks.labels import Label, label_text
from eval_pipeline.grading.metrics.label_measures import LabelSheet
from eval_pipeline.grading.metrics.measures import (
    Indexes,
    Maximum,
    Mean,
    Measure,
    Numbers,
    Percentile,
    Rate,
    RepeatRate,
    Sheet,
)
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.grading.rows import Row
from eval_pipeline.records.grade import Grade, Graded, Outcome
from eval_pipeline.stats import rates
from eval_pipeline.stats.calibration import Bin

MOST_SLICE_VALUES = 200
EMPTY_SLICE = "(empty)"


@dataclass(frozen=True, eq=False)
class Scorecard:
    rows: Sequence[Row]
    graded: Sequence[Graded]
    """The grades of each row."""
    checks: Mapping[str, Check]
    classes: Mapping[str, Sequence[str]]
    """The classes of each label check, and the fields of each `fields` check."""
    repeats: int = 1
    must_pass: int | None = None

    @cached_property
    def overall(self) -> Sheet:
        """What the checks decided together."""
        grades = {outcome: Grade(outcome) for outcome in Outcome}
        return self._sheet([grades[graded.outcome] for graded in self.graded])

    @cached_property
    def pass_rate(self) -> Rate:
        """Over the results that every deciding check graded, so that failing is no way into it."""
        sheet, partly = self.overall, np.zeros(len(self.rows), bool)
        for name in self.checks_behind("pass_rate"):
            partly |= self.sheets[name].ungraded & sheet.failed
        return Rate(
            sheet, sheet.passed, sheet.graded & ~partly, sheet.ungraded, sheet.ungraded, missed=partly
        )

    def checks_behind(self, metric: str) -> list[str]:
        if (name := metric.split(".")[0]) in self.checks and "." in metric:
            return [name]
        return [name for name, check in self.checks.items() if not check.advisory and "pass" in metric]

    @cached_property
    def sheets(self) -> dict[str, Sheet]:
        return {
            name: self._sheet([graded.grades[name] for graded in self.graded], self.classes.get(name, ()))
            for name in self.checks
        }

    @cached_property
    def measures(self) -> dict[str, Measure]:
        found: dict[str, Measure] = {"pass_rate": self.pass_rate, **self._repeat_measures()}
        for name, sheet in self.sheets.items():
            common = {"pass_rate": _pass_rate(sheet), "failed": sheet.count(sheet.failed)}
            check = self.checks[name]
            own = LabelSheet(check, sheet).measures() if isinstance(check, Label) else check.measures(sheet)
            found |= {f"{name}.{key}": m for key, m in (common | own).items()}
        return found | self._run_measures()

    def metrics(self) -> dict[str, Metric]:
        def graded_by(name: str) -> str:
            return (
                " and ".join(sorted({self.checks[c].graded_by for c in self.checks_behind(name)})) or "code"
            )

        return {name: replace(m.metric(), graded_by=graded_by(name)) for name, m in self.measures.items()}

    def slices(self, values: Sequence[object]) -> dict[str, "Scorecard"]:
        """A scorecard for each distinct one of `values`, which has one for each row."""
        members = defaultdict(list)
        for index, value in enumerate(values):
            members[label_text(value) or EMPTY_SLICE].append(index)
        return {
            name: replace(
                self, rows=[self.rows[i] for i in indexes], graded=[self.graded[i] for i in indexes]
            )
            for name, indexes in sorted(members.items())
        }

    def pass_rates(self) -> dict[str, Metric]:
        """Overall and for each check: the metrics that a slice reports."""
        of_checks = {f"{name}.pass_rate": _pass_rate(sheet).metric() for name, sheet in self.sheets.items()}
        return {"pass_rate": self.pass_rate.metric(), **of_checks}

    def confusions(self) -> dict[str, dict[str, dict[str, int]]]:
        return {name: labels.confusion() for name, labels in self._label_sheets.items()}

    def reliability(self) -> dict[str, list[Bin]]:
        return {name: bins for name, labels in self._label_sheets.items() if (bins := labels.reliability())}

    @cached_property
    def case_ids(self) -> list[str]:
        """Returns the cases' ids, in the order of the sheets' `case_index`."""
        return list(dict.fromkeys(row.case.id for row in self.rows))

    @cached_property
    def _case_index(self) -> Indexes:
        position = {case_id: index for index, case_id in enumerate(self.case_ids)}
        return np.array([position[row.case.id] for row in self.rows], np.int64)

    @cached_property
    def _label_sheets(self) -> dict[str, LabelSheet]:
        return {
            name: LabelSheet(c, self.sheets[name]) for name, c in self.checks.items() if isinstance(c, Label)
        }

    def _sheet(self, grades: Sequence[Grade], classes: Sequence[str] = ()) -> Sheet:
        return Sheet(grades, self._case_index, len(self.case_ids), classes)

    def _repeat_measures(self) -> dict[str, Measure]:
        rate = self.pass_rate
        rows = (rate.sheet, rate.hit, rate.tried, rate.may_hit, rate.may_miss)
        found: dict[str, Measure] = {
            f"pass{sign}{k}": RepeatRate(*rows, k, of_k, missed=rate.missed)
            for sign, of_k in (("^", rates.pass_all), ("@", rates.pass_any))
            for k in range(1, self.repeats + 1)
            if self.repeats > 1
        }
        if self.must_pass:
            found["must_pass"] = RepeatRate(*rows, self.must_pass, self._passed_enough, missed=rate.missed)
        return found

    def _passed_enough(self, hits: Numbers, tries: Numbers, k: int) -> Numbers:
        still_open = np.maximum(max(self.repeats, k) - tries, 0)
        return np.where(hits >= k, 1.0, np.where(hits + still_open < k, 0.0, np.nan))

    def _run_measures(self) -> dict[str, Measure]:
        sheet = self.overall
        tried = np.array([row.result is not None for row in self.rows], bool)
        errored = np.array([row.first_errored for row in self.rows], bool)
        unanswered = np.array([row.answered is None for row in self.rows], bool)
        steps, seconds = (
            np.array([row.answered and getattr(row.answered, name) for row in self.rows], float)
            for name in ("steps", "seconds")
        )

        def unknown(values: Numbers) -> np.ndarray:
            return unanswered if np.isnan(values).all() else np.isnan(values)

        # Which calls were queued depends on their place in a shuffled order, so the others are a fair sample.
        untimed = unknown(seconds) & ~np.array(
            [bool(row.answered and row.answered.queued) for row in self.rows], bool
        )

        return {
            "error_rate": sheet.rate(errored, tried, ~tried, higher_is_better=False),
            "steps.mean": Mean(sheet, steps, unknown(steps)),
            "steps.max": Maximum(sheet, steps, unknown(steps)),
            "seconds.p50": Percentile(sheet, seconds, untimed, 50),
            "seconds.p95": Percentile(sheet, seconds, untimed, 95),
        }


def _pass_rate(sheet: Sheet) -> Rate:
    return sheet.rate(sheet.passed, sheet.graded, sheet.ungraded)
