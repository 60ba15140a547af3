"""A run's cases beside their results, as they stood at one moment."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property, lru_cache
from pathlib import Path

from eval_pipeline.grading.rows import Row, Status, case_statuses, result_frame
from eval_pipeline.labels.load import load_for_grading
from eval_pipeline.labels.source import source_of
from eval_pipeline.models.concurrency import ConcurrencySetting
from eval_pipeline.records.case import Case
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.result import Trace
from eval_pipeline.records.run import Run
from eval_pipeline.store.database import Store
from eval_pipeline.store.results import Slot, Stored, last_result_id, load_results, load_traces
from eval_pipeline.store.runs import get_run, load_snapshot
from eval_pipeline.suite.held_out_text import HeldOutText
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile


@dataclass(frozen=True)
class Scope:
    """Which results a table or a report is of: one run, up to its last result then, on one set of labels."""

    run: str
    snapshot: str
    last_result: int
    repeats: int
    cases: tuple[str, ...] | None = None
    """The selection, or None for all."""
    reused: int | None = None
    """Cases that needed no call. None means all the finished ones."""
    max_cost: float | None = None
    concurrency: ConcurrencySetting | None = None

    @classmethod
    def whole(cls, store: Store, run: Run) -> "Scope":
        with store.reading() as connection:
            return cls(run.id, run.snapshot, last_result_id(connection, run.id), run.repeats)

    def stored_run(self, store: Store) -> Run:
        """Raises `BadInput` if the run has been pruned."""
        with store.reading() as connection:
            if run := get_run(connection, self.run):
                return run
        raise BadInput("The run that this was computed from is gone. Materialize the results again.")


class CasePart(StrEnum):
    """A part of a suite's cases. Without a holdout, all are shown."""

    SHOWN = "shown"
    HOLDOUT = "holdout"
    ALL = "all"

    @classmethod
    def exported(cls, with_holdout: bool) -> "CasePart":
        return cls.ALL if with_holdout else cls.SHOWN


@dataclass(frozen=True)
class RunView:
    """The `run` table as records, with the suite and the store that it belongs to."""

    store: Store
    suite: Suite
    run: Run
    scope: Scope
    all_rows: list[Row]
    """The rows of every part. They are for calling, paying and counting, and never for showing."""
    part: CasePart = field(default=CasePart.SHOWN, kw_only=True)
    out_of_date: tuple[str, ...] = field(default=(), kw_only=True)
    """Why its numbers are not today's, such as `agent.py changed`."""

    @cached_property
    def hidden(self) -> frozenset[str]:
        """The ids of the cases that are not in its part."""
        if self.part is CasePart.HOLDOUT:
            return frozenset(case.id for case in self.suite.shown_cases)
        return self.suite.holdout if self.part is CasePart.SHOWN else frozenset()

    @cached_property
    def rows(self) -> list[Row]:
        """The rows of `part`, on which every analysis works."""
        return (
            [row for row in self.all_rows if row.case.id not in self.hidden] if self.hidden else self.all_rows
        )

    @classmethod
    def stored(cls, store: Store, today: SuiteFile, scope: Scope | Run) -> "RunView":
        """Loads a scope or a run with the labels and checks that it had."""
        return cls.on(store, stored_suite(store, today, scope.snapshot), scope)

    @classmethod
    def on(cls, store: Store, suite: Suite, scope: Scope | Run) -> "RunView":
        """Loads it with the labels and checks of `suite`. A case whose input has changed since is missing."""
        scope = Scope.whole(store, scope) if isinstance(scope, Run) else scope
        run = scope.stored_run(store)
        with store.reading() as connection:
            stored = load_results(connection, scope.run, scope.last_result)
        return cls(store, suite, run, scope, join_results(suite.cases, scope, stored))

    @cached_property
    def answered_cases(self) -> int:
        return len({row.case.id for row in self.rows if row.answered})

    @cached_property
    def statuses(self) -> dict[str, Status]:
        return case_statuses(self.all_rows)

    def traces(self, result_ids: Sequence[int]) -> dict[int, Trace]:
        return self.stored_traces(result_ids)

    def stored_traces(self, result_ids: Sequence[int]) -> dict[int, Trace]:
        """Reads the store, even if this run is in a file."""
        with self.store.reading() as connection:
            return load_traces(connection, result_ids)


def join_results(cases: Sequence[Case], scope: Scope, stored: Stored) -> list[Row]:
    """The `run` step: returns a row for each repeat of each selected case, with its latest result."""
    if scope.cases is not None:
        selected = set(scope.cases)
        cases = [case for case in cases if case.id in selected]
    rows = []
    for case, repeat in repeats_of(cases, scope.repeats, stored.latest):
        slot = Slot(case.id, case.input_hash, repeat)
        rows.append(Row(case, repeat, stored.latest.get(slot), slot in stored.first_errored))
    return rows


def stored_suite(
    store: Store, today: SuiteFile, snapshot: str, holdout: frozenset[str] | None = None
) -> Suite:
    """Returns a snapshot's labels and checks, with today's modes, slices and holdout.

    `holdout` saves reading today's labels, for a caller that has just done so.
    """
    with store.reading() as connection:
        then = Suite.from_snapshot(today.folder, load_snapshot(connection, snapshot))
    cases = then.settings.cases.model_copy(update={"holdout": today.settings.cases.holdout})
    then = replace(then.with_settings(cases=cases), saved_in=today.saved_in)
    then = replace(then, held_today=_held_today(then, today) if holdout is None else holdout)
    held = HeldOutText(then)
    then, now = replace(then, settings=held.removed_from(then.settings)), held.removed_from(today.settings)
    sliced = cases.model_copy(update={"slices": now.cases.slices})
    cases = sliced if _can_evaluate(sliced.slices, then) else cases
    same = (then.settings.checks, cases) == (now.checks, now.cases)
    same = same and _can_evaluate(now.failure_types.values(), then)
    kept = () if same else ("checks", "gates", "failure_types")
    settings = now.model_copy(update={"cases": cases, **{key: getattr(then.settings, key) for key in kept}})
    return replace(then, settings=settings)


def _held_today(then: Suite, today: SuiteFile) -> frozenset[str] | None:
    """An expression is read on today's labels, since a case may have been moved. None for a share."""
    if not isinstance(rule := today.settings.cases.holdout, str):
        return None
    stamp = source_of(today).stamp(today)
    if today.settings.cases.asset and not stamp and _can_evaluate([rule], then):
        # An unpacked run is all that this store has of the asset's cases.
        return None
    now = today if isinstance(today, Suite) else _loaded(today.folder, rule, stamp)
    deleted = {case.id for case in then.cases}.difference(case.id for case in now.cases)
    return now.holdout | (then.holdout & deleted if _can_evaluate([rule], then) else deleted)


@lru_cache(maxsize=8)
def _loaded(folder: Path, *version: object) -> Suite:
    return load_for_grading(folder)


def _can_evaluate(expressions: Iterable[str], suite: Suite) -> bool:
    try:
        for text in expressions:
            result_frame([], [], suite.columns).paths(text)
    except ValueError:
        return False
    return True


def repeats_of(cases: Sequence[Case], repeats: int, tried: Iterable[Slot]) -> list[tuple[Case, int]]:
    """Returns each case's first `repeats`, and any further ones that it was given."""
    further = defaultdict(list)
    for slot in tried:
        if slot.repeat >= repeats:
            further[slot.case_id, slot.input_hash].append(slot.repeat)
    return [
        (case, n)
        for case in cases
        for n in (*range(repeats), *sorted(further.get((case.id, case.input_hash), ())))
    ]
