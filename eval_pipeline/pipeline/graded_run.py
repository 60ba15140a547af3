"""The steps from a run's results to its grades, metrics and evidence. No mode or decision changes these."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from functools import cached_property, partial, wraps
from typing import Any, Self, TypeVar

from eval_pipeline.grading.engine import GradingContext, grade_rows
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.grading.scorecard import Scorecard
from eval_pipeline.pipeline.other_runs import earlier_passes
from eval_pipeline.pipeline.spending import stored_answers
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.running.questions import Ask
from eval_pipeline.suite.settings import SuiteSettings
from eval_pipeline.suite.suite import Suite
from eval_pipeline.triage.evidence import Evidence, gather_evidence
from eval_pipeline.triage.failures import Failure, find_failures
from eval_pipeline.triage.patterns import find_patterns
from eval_pipeline.triage.references import Differences, find_differences

T = TypeVar("T")


def shared_step(step: Callable[[Any], T]) -> cached_property[T]:
    """A step that is read from the `origin`, if there is one."""
    return cached_property(
        wraps(step)(lambda self: getattr(self.origin, step.__name__) if self.origin else step(self))
    )


@dataclass(frozen=True, eq=False)
class GradedRun:
    """Each step is computed when it is first read. Nothing here calls a model or writes to the store."""

    view: RunView
    replies: Ask | None = None
    """Where judges' verdicts and models' proposals are read. By default the store."""
    origin: Self | None = None
    """An earlier one with the same results, labels, checks and verdicts, whose work is used again."""

    @property
    def suite(self) -> Suite:
        return self.view.suite

    @property
    def settings(self) -> SuiteSettings:
        return self.view.suite.settings

    @property
    def context(self) -> GradingContext:
        ask = self.replies or stored_answers(self.view.store, self.suite)
        return GradingContext(self.suite.columns, self.suite.pins, self.view.traces, ask)

    @shared_step
    def places(self) -> dict[str, dict[int, int]]:
        """The index of each row, by case and repeat."""
        places: dict[str, dict[int, int]] = {}
        for index, row in enumerate(self.view.rows):
            places.setdefault(row.case.id, {})[row.repeat] = index
        return places

    @shared_step
    def grades(self) -> list[Graded]:
        return grade_rows(self.view.rows, self.settings.checks, self.context)

    @shared_step
    def failures(self) -> list[Failure]:
        view, settings = self.view, self.settings
        types = settings.failure_types
        return find_failures(view.rows, self.grades, settings.checks, types, self.suite.columns, view.traces)

    @shared_step
    def differences(self) -> Differences:
        view, settings, suite = self.view, self.settings, self.suite
        earlier = partial(earlier_passes, view, self.context)
        return find_differences(
            view.rows, self.grades, settings.evidence, settings.checks, suite.columns, view.traces, earlier
        )

    @shared_step
    def evidence(self) -> Evidence:
        view, suite = self.view, self.suite
        patterns = find_patterns(view.rows, self.grades, self.settings.checks, suite.columns, view.traces)
        return gather_evidence(self.failures, self.scorecard, suite.classes, self.differences, patterns)

    @shared_step
    def answered_cases(self) -> int:
        return len({row.case.id for row in self.view.rows if row.answered})

    @shared_step
    def errored_cases(self) -> int:
        return len({row.case.id for row in self.view.rows if row.result and not row.answered})

    def ungraded_cases(self, checks: Collection[str]) -> list[str]:
        """Those with an answer that one of these checks could not grade."""
        answered = (graded for row, graded in zip(self.view.rows, self.grades, strict=True) if row.answered)
        ungraded = (g for g in answered if any(g.grades[name].outcome is Outcome.UNGRADED for name in checks))
        return list(dict.fromkeys(graded.case_id for graded in ungraded))

    @shared_step
    def scorecard(self) -> Scorecard:
        view, checks, must_pass = self.view, self.settings.checks, self.settings.run.must_pass
        return Scorecard(
            view.rows, self.grades, checks, self.suite.metric_parts, view.scope.repeats, must_pass
        )

    @shared_step
    def metrics(self) -> dict[str, Metric]:
        return self.scorecard.metrics()

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Computes once for all who share an `origin`, so only `key` may bring in modes or decisions."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]  # type: ignore[no-any-return]

    @shared_step
    def _cache(self) -> dict[Hashable, Any]:
        return {}
