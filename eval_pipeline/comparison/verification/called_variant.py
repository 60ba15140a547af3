"""The real system, as `verify` and `improve` call it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from eval_pipeline.comparison.verification.judging import Further
from eval_pipeline.export.run_files import FileView
from eval_pipeline.grading.check import CostlyCheck
from eval_pipeline.grading.engine import VERDICTS, grade_rows
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.buying import buy_verdicts
from eval_pipeline.pipeline.calling import call_variant, plan_start
from eval_pipeline.pipeline.choosing import next_name
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.rechecking import call_again
from eval_pipeline.pipeline.spending import Listener, SpendingLimits, bought_answers
from eval_pipeline.pipeline.today import marked
from eval_pipeline.pipeline.view import RunView, Scope
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.run import Purpose
from eval_pipeline.records.values import counted
from eval_pipeline.store.database import open_store
from eval_pipeline.store.replies import adopt_replies
from eval_pipeline.suite.suite import Suite


class CalledVariant:
    """One run of a variant, which is called a part at a time under one cap.

    With `search` it is a trial of that search. `finish` goes on with a service's run that stopped early.
    """

    def __init__(
        self,
        suite: Suite,
        variant: str | None,
        options: RunOptions,
        listener: Listener,
        finish: bool = False,
        search: str | None = None,
    ) -> None:
        self._store, self._suite, self._listener = open_store(), suite, listener
        with self._store.reading() as connection:
            plan = plan_start(connection, suite, variant, options, search=search)
            if (
                plan.may_be_stale
                and not search
                and not (finish and plan.to_call and plan.choice.run.rejected)
            ):
                why = f"its service may have changed since {plan.choice.run.name}"
                options = replace(options, name=next_name(plan.variant_name, plan.runs))
                plan = plan_start(connection, suite, variant, options)
                plan = replace(plan, choice=replace(plan.choice, why=why))
        self.plan, self._options, self._search = plan, options, search
        self.limits = replace(SpendingLimits.of(suite, None, options.concurrency, listener), cap=plan.cap)
        self.can_be_asked = not plan.variant.is_recorded
        self._called: set[str] = set()
        self._view: RunView | None = None
        self.today: Analysis

    def answer(self, cases: Sequence[str], further: Further = lambda _: ()) -> Analysis:
        return self._graded(self._call(set(cases) - self._called, further))

    def ask_again(self, cases: Sequence[str], draws: int) -> Mapping[str, Sequence[bool]]:
        self._listener.say(f"Rechecking {counted(len(cases), 'case')}, to {counted(draws, 'recheck')} each.")
        view, wanted = self.today.view, set(cases)
        asked = [case for case in self._suite.cases if case.id in wanted]
        rows = call_again(view, self.plan, asked, draws, self.limits)
        passes: dict[str, list[bool]] = {case: [] for case in cases}
        for graded in buy_verdicts(replace(view, all_rows=rows), self.limits).all_grades:
            if graded.outcome in (Outcome.PASSED, Outcome.FAILED):
                passes[graded.case_id].append(graded.outcome is Outcome.PASSED)
        return passes

    def with_verdicts(self, baseline: Analysis) -> Analysis:
        """Returns the baseline with the verdicts that it lacks, as after a judge's edit. Today's run pays."""
        if isinstance(view := baseline.view, FileView):
            # An answer that has not changed keeps its pinned verdict, and is not paid for again.
            with self._store.writing(self._suite.name) as connection:
                adopt_replies(connection, self._suite.name, VERDICTS, view.file.replies.get(VERDICTS, {}))
        costly = {name: c for name, c in baseline.settings.checks.items() if isinstance(c, CostlyCheck)}
        if costly:
            ask = bought_answers(self._call(set()), Purpose.JUDGES, self.limits)
            grade_rows(view.all_rows, costly, replace(baseline.context, ask=ask))
        return Analysis(view, baseline.ask) if costly else baseline

    def _call(self, cases: set[str], further: Further = lambda _: ()) -> RunView:
        """The first call starts the run as it was planned, and later ones continue it by its name."""
        options, plan = self._options, None
        if self._view:
            options = replace(options, name=self._view.run.name, fresh=False)
        else:
            now, later = (
                [p for p in self.plan.to_call if (p[0].id in cases) is due] for due in (True, False)
            )
            plan = replace(self.plan, to_call=now, later=later)

        def view_of(scope: Scope) -> RunView:
            self._view = RunView.on(self._store, self._suite, replace(scope, reused=self.plan.reused))
            return self._view

        def next_cases(scope: Scope) -> set[str]:
            named = set(further(self._graded(view_of(scope)))) - self._called
            self._called |= named
            return named

        self._called |= cases
        scope = call_variant(
            self._store,
            self._suite,
            self.plan.variant_name,
            options,
            self._listener,
            only=cases,
            plan=plan,
            announce=False,
            search=self._search,
            further=next_cases,
        )
        return view_of(scope)

    def _graded(self, view: RunView) -> Analysis:
        self.today = buy_verdicts(marked(view), self.limits)
        return self.today
