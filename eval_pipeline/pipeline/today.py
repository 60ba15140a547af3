"""A stored run as it stands today: on today's labels and checks, and with what has changed since."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache, partial

from eval_pipeline.grading.rows import Row
from eval_pipeline.labels.load import load_for_grading
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.filling import system_changes
from eval_pipeline.pipeline.view import RunView, Scope, stored_suite
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Run
from eval_pipeline.store.database import Store
from eval_pipeline.store.runs import runs_of, snapshot_id
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile


def todays_view(store: Store, file: SuiteFile, run: Run) -> RunView:
    """Returns the whole run on today's labels and checks, marked if its system has changed."""
    return marked(on_todays_suite(store, file, run, lambda day: load_for_grading(file.folder, day)))


class ListedRuns:
    """A suite's runs as a list of them shows them.

    Each variant's latest is read as today's, so it is on today's labels and checks. An earlier one is as it
    was last graded. `known` is a `todays_view`, if the caller has one, and saves loading the labels again.
    """

    def __init__(self, store: Store, file: SuiteFile, known: RunView | None = None) -> None:
        self._store, self._file, self._known = store, file, known
        self._suite_of = lru_cache(maxsize=1)(partial(stored_suite, store, file))
        by_use = sorted(runs_of(store, file.name), key=lambda run: run.used)
        self._latest = {run.id for run in {run.variant: run for run in by_use}.values()}

    def scope(self, run: Run) -> Scope:
        whole = Scope.whole(self._store, run)
        return replace(whole, snapshot=self._today[1]) if run.id in self._latest and self._today else whole

    def view(self, run: Run) -> RunView:
        if run.id in self._latest and (today := self._today):
            return on_todays_suite(self._store, self._file, run, lambda _: today[0])
        return RunView.on(self._store, self._suite_of(run.snapshot), run)

    @cached_property
    def _today(self) -> tuple[Suite, str] | None:
        """Today's suite and its snapshot's id. None if it does not load, or has other cases for each run."""
        if not source_of(self._file).labelled:
            return None
        if self._known and not self._known.out_of_date:
            return self._known.suite, self._known.scope.snapshot
        with suppress(BadInput):
            suite = load_for_grading(self._file.folder)
            return suite, snapshot_id(suite.name, suite.snapshot())
        return None


def on_todays_suite(store: Store, file: SuiteFile, run: Run, load: Callable[[str | None], Suite]) -> RunView:
    """Returns the run on the suite that `load` gives, which takes the day of a followed folder.

    If today's labels cannot grade the run at all, it is on its own labels and is marked out of date.
    """
    try:
        suite = load(None if source_of(file).labelled else run.name)
    except BadInput as bad:
        why = f"the suite no longer loads ({str(bad.problems[0]).rstrip('.')})"
        return replace(RunView.stored(store, file, run), out_of_date=(why,))
    scope = replace(Scope.whole(store, run), snapshot=snapshot_id(suite.name, suite.snapshot()))
    view = RunView.on(store, suite, scope)
    if scope.last_result and not any(row.result for row in view.all_rows):
        return replace(RunView.stored(store, file, run), out_of_date=("the inputs of all its cases changed",))
    return view


def marked(view: RunView) -> RunView:
    """Returns the view with how today's system differs from those that gave its answers."""
    run, variants = view.run, view.suite.settings.variants
    if view.out_of_date:
        return view
    if variants and run.variant not in variants:
        return replace(view, out_of_date=(f"the variant {run.variant} was removed",))
    return replace(view, out_of_date=changes_since(view.store, view.suite, run, lambda: view.all_rows))


def changes_since(store: Store, suite: Suite, run: Run, rows: Callable[[], Iterable[Row]]) -> tuple[str, ...]:
    """Returns how today's system differs from the run's. `rows` are read only for a mixed run."""
    labels = {row.answered.fingerprint for row in rows() if row.answered} if run.mixed else {run.fingerprint}
    changes = (change for label in sorted(labels) for change in system_changes(store, suite, run, label))
    return tuple(dict.fromkeys(changes))
