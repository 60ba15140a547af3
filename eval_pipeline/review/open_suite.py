"""A suite as the review app holds it: cached, and read again when its files or the store change."""

import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from eval_pipeline.expressions.frame import Unevaluable
from eval_pipeline.grading.checks.labels import label_text
from eval_pipeline.grading.rows import Row, slice_values
from eval_pipeline.labels.load import load_for_grading
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.choosing import find_run
from eval_pipeline.pipeline.ownership import own_runs
from eval_pipeline.pipeline.suspects import Suspect, suspect_labels, witnesses
from eval_pipeline.pipeline.today import marked, on_todays_suite
from eval_pipeline.pipeline.view import RunView, Scope
from eval_pipeline.records.files import stamp
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Run
from eval_pipeline.records.values import as_text, digest
from eval_pipeline.review.drafting import Drafted
from eval_pipeline.review.paid_work import PaidWork
from eval_pipeline.review.people import OpenCases
from eval_pipeline.review.undoing import Undoer
from eval_pipeline.store import annotations
from eval_pipeline.store.database import open_store
from eval_pipeline.store.replies import last_reply_id
from eval_pipeline.suite.held_out_text import without_held_out_text
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import FILE, SuiteFile, read_suite_file
from eval_pipeline.triage.failures import Failure
from eval_pipeline.triage.modes import Mode
from eval_pipeline.triage.sampling import passed_lot
from eval_pipeline.variants.recorded import RecordedVariant

SAMPLE_SIZE = 20

T = TypeVar("T")
_MOST_KEPT = 40


class RowIndex:
    """A row is its index in `rows`. Nothing here depends on modes or decisions."""

    def __init__(self, view: RunView, grades: Sequence[Graded], failures: Sequence[Failure]) -> None:
        self._view, self._rows, self._grades, self._suite = view, view.rows, grades, view.suite
        self.types = sorted({failure.type for failure in failures})

    @cached_property
    def outcomes(self) -> list[str]:
        """`passed`, `failed`, `ungraded`, `n/a`, `errored` or `missing`."""
        pairs = zip(self._rows, self._grades, strict=True)
        return [str(graded.outcome if row.answered else row.status) for row, graded in pairs]

    @cached_property
    def texts(self) -> list[str]:
        """All that a search reads, case-folded."""

        def text(row: Row, graded: Graded) -> str:
            result = row.result
            given = [result.output, result.error, *(result.tools or ())] if result else []
            cells = (row.case.row | row.case.inputs).values()
            reasons = [grade.reason for grade in graded.grades.values()]
            return "\n".join(map(as_text, [row.case.id, *cells, *given, *reasons])).casefold()

        return list(map(text, self._rows, self._grades))

    @cached_property
    def slices(self) -> dict[str, set[int]]:
        """Returns each slice's rows, under a name such as `language = de`."""
        found: dict[str, set[int]] = {}
        for name in self._suite.settings.cases.slices:
            for index, value in enumerate(
                slice_values(name, self._rows, self._suite.columns, self._view.traces)
            ):
                text = None if isinstance(value, Unevaluable) else label_text(value)
                found.setdefault(f"{name} = {text or '(empty)'}", set()).add(index)
        return dict(sorted(found.items()))

    @cached_property
    def passed_sample(self) -> list[int]:
        """Random passed cases, the same for everyone, and as far as may be from run to run."""
        passed = {
            row.case.id: index
            for index, row in reversed(list(enumerate(self._rows)))
            if self._grades[index].outcome in (Outcome.PASSED, Outcome.NOT_APPLICABLE) and row.answered
        }
        shuffled = sorted(passed, key=passed_lot)
        return [passed[case_id] for case_id in shuffled[:SAMPLE_SIZE]]


@dataclass(frozen=True, eq=False)
class Review(Analysis):
    """An analysis with the look-ups that pages need."""

    @property
    def row_index(self) -> RowIndex:
        return self.memo.get(RowIndex, lambda: RowIndex(self.view, self.grades, self.failures))

    @property
    def labelled(self) -> bool:
        return source_of(self.suite).labelled

    @property
    def drafts_key(self) -> Hashable:
        """Drafts quote cases, so those of a run hold only while its holdout is the same."""
        return self.view.run.id, self.view.hidden

    @cached_property
    def waiting(self) -> list[int]:
        """The rows of the queue."""
        return [self.places[finding.case_id][finding.repeat] for finding in self.queue.waiting]

    def revised(self, modes: dict[str, Mode]) -> "Review":
        """A new review with these modes, and the annotations as they are now."""
        shown = without_held_out_text(self.suite.with_settings(modes=modes)).settings.modes
        suite = self.suite.with_settings(modes=shown)
        return Review(replace(self.view, suite=suite), shared=self.shared)


class OpenSuite:
    """Safe to share between threads. Nothing here calls a model."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve() if (folder / FILE).is_file() else read_suite_file(folder).folder
        self.key = digest(str(self.folder))
        """Tells a browser's unsent notes on this suite from those on another that had the same address."""
        self.open_cases, self.undoer = OpenCases(), Undoer(self.folder)
        self._name = self.folder.name
        self.drafted: dict[Hashable, Drafted] = {}
        """By `Review.drafts_key`, the modes that were last drafted and wait to be accepted."""
        self.paid_work: PaidWork | None = None
        """What a paid button last started."""
        self._kept: dict[Hashable, tuple[Any, Any]] = {}
        self._lock = threading.RLock()

    @property
    def name(self) -> str:
        """While suite.yaml cannot be read, the name that it last had."""
        with suppress(BadInput):
            self._name = self.file.name
        return self._name

    @property
    def file(self) -> SuiteFile:
        # Two edits can fall within one tick of the file's time, so its bytes tell.
        path = self.folder / FILE
        return self.kept(FILE, path.is_file() and path.read_bytes(), lambda: read_suite_file(self.folder))

    @property
    def suite(self) -> Suite:
        """The suite with today's labels and checks. Its modes may be out of date."""
        return self._loaded(None)

    def _loaded(self, day: str | None) -> Suite:
        return self.kept(("suite", day), _suite_state(self.file), lambda: load_for_grading(self.folder, day))

    def runs(self) -> list[Run]:
        return own_runs(open_store(), self.file)

    def stored_state(self, run: Run) -> tuple[Scope, Run, int | None]:
        """Differs once the run has a new result or snapshot, or a model has said something new."""
        store = open_store()
        with store.reading() as connection:
            last_reply = last_reply_id(connection, run.suite)
        return Scope.whole(store, run), run, last_reply

    def run_named(self, name: str | None) -> Run:
        """The run of that name, or that variant's latest, or with no name the suite's latest."""
        return find_run(open_store(), self.file, name or None)

    def review(self, run_name: str | None = None) -> Review:
        """Analyses a run on today's labels and checks, as `report` does."""
        file, run = self.file, self.run_named(run_name)
        stored, modes = self.stored_state(run), file.settings.modes
        with self._lock:
            state = (stored, _suite_state(file))
            first = self.kept(
                run.id, state, lambda: Review(on_todays_suite(open_store(), file, run, self._loaded))
            )
            view = marked(first.view)
            revision = (first, view.out_of_date, list(modes.items()), stamp(self.folder / annotations.FILE))
            return self.kept((run.id, "revised"), revision, lambda: replace(first, view=view).revised(modes))

    def suspects(self, view: RunView) -> list[Suspect]:
        """The suspect labels, which are found again once the labels or any witness's results change."""
        runs = witnesses(view)
        state = (view.suite.cases, view.hidden, view.suite.settings.checks)
        stored = [Scope.whole(view.store, run) for run in runs]
        return self.kept("suspects", (state, stored), lambda: suspect_labels(view, runs))

    def start(self, work: PaidWork) -> None:
        """Raises `BadInput` while other paid work is under way."""
        with self._lock:
            if self.paid_work and not self.paid_work.ending:
                raise BadInput(f"{self.paid_work.title} is still under way. Wait for it, or stop it.")
            self.paid_work = work
        work.start()

    def kept(self, name: Hashable, state: Any, compute: Callable[[], T]) -> T:
        """What was last computed under this name, while `state` is equal to what it was then."""
        with self._lock:
            earlier = self._kept.pop(name, None)
            self._kept[name] = entry = earlier if earlier and earlier[0] == state else (state, compute())
            if len(self._kept) > _MOST_KEPT:
                del self._kept[next(iter(self._kept))]
        value: T = entry[1]
        return value


def _without_modes(file: SuiteFile) -> dict[str, Any]:
    return dict(file.settings) | {"modes": None}


def _suite_state(file: SuiteFile) -> object:
    """Differs once anything that loading the suite reads has changed, but for its modes."""
    variants = file.settings.variants.values()
    recorded = [stamp(file.folder / one.file) for one in variants if isinstance(one, RecordedVariant)]
    return _without_modes(file), source_of(file).stamp(file), _pins(file), recorded


def _pins(file: SuiteFile) -> list[Any] | None:
    """Returns what the checks need from the folder, such as a `python` check's code. None if it is gone."""
    try:
        return [check.pin(file.folder) for check in file.settings.checks.values()]
    except BadInput:
        return None
