"""Runs `verify` on a stored baseline and the real system."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from eval_pipeline.comparison.comparing import target_named
from eval_pipeline.comparison.regrading import regraded
from eval_pipeline.comparison.verification.judging import VerifyOptions, judge_fix
from eval_pipeline.export.run_files import FileView
from eval_pipeline.grading.check import CostlyCheck
from eval_pipeline.grading.engine import VERDICTS, grade_rows
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.buying import buy_proposals, buy_verdicts
from eval_pipeline.pipeline.calling import Plan, call_variant, plan_start
from eval_pipeline.pipeline.choosing import next_name
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.rechecking import call_again
from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.pipeline.spending import Listener, SpendingLimits, bought_answers
from eval_pipeline.pipeline.today import marked
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Purpose, Run
from eval_pipeline.records.values import counted
from eval_pipeline.report.verification import Verification
from eval_pipeline.store.database import open_store
from eval_pipeline.store.replies import adopt_replies
from eval_pipeline.store.results import attempts
from eval_pipeline.store.runs import get_run, save_run
from eval_pipeline.suite.suite import Suite

_RUNS_SEARCHED = 20
_NEARLY_ALL = 0.9


def verify_fix(
    suite: Suite,
    variant: str | None,
    against: str | None,
    options: VerifyOptions,
    run_options: RunOptions,
    listener: Listener,
) -> Verification:
    """Raises `BadInput`, before any call, for a baseline or a mode that does not exist."""
    if not source_of(suite).labelled:
        raise BadInput(f"{suite.name} follows a folder, so it has no system to run. Verify a labelled suite.")
    if (chosen := suite.variant(variant))[1].type == "stub":
        raise BadInput(f"{chosen[0]} is a stub, which answers nothing real. Name another with --variant.")
    if options.gate and not suite.settings.gates:
        listener.say("The suite has no gates, so --gate adds nothing.")
    system = _CalledVariant(suite, variant, run_options, listener, options.finish)
    baseline = _baseline(suite, system.plan, against)
    if options.mode is not None:
        options = replace(options, mode=target_named(baseline, options.mode, "--mode"))
    is_own_baseline = (
        baseline.view.run.id == system.plan.choice.run.id
        and baseline.view.run.name == system.plan.choice.run.name
    )
    listener.say(system.plan.announcement())
    if not is_own_baseline:
        baseline = system.with_verdicts(baseline)
    judged = judge_fix(
        None if is_own_baseline else baseline, system, [case.id for case in suite.cases], options
    )

    today = system.today
    if not is_own_baseline:
        _record(today.view.run, judged.is_rejected)
    if judged.stopped_after is None:
        today = buy_proposals(Analysis(today.view, shared=today.shared), system.limits)
    return Verification(
        verdict=judged.verdict,
        reason=judged.reason,
        expect=options.expect,
        comparison=judged.comparison,
        rechecks=judged.rechecks,
        stopped_after=judged.stopped_after,
        report=build_report(today),
        gated=options.gate,
    )


def _record(run: Run, rejected: bool) -> None:
    with open_store().writing(run.suite) as connection:
        if (stored := get_run(connection, run.id)) and stored.rejected != rejected:
            save_run(connection, replace(stored, rejected=rejected))


def _baseline(suite: Suite, plan: Plan, against: str | None) -> Analysis:
    """The variant's own name stands for its previous run, as no name does."""
    is_run = any(run.name == against for run in plan.runs)
    baseline = regraded(
        suite, against if is_run or against not in (None, plan.variant_name) else _previous(suite, plan)
    )
    if baseline.view.run.stub:
        raise BadInput(f"{baseline.view.run.name} is a stub's run. Name a real one with --against.")
    return baseline


def _previous(suite: Suite, plan: Plan) -> Run:
    """Returns the variant's latest run but today's, passing over those that were rejected or are partial.

    Without one it is that on the variant's own model, then the first variant's, and then today's itself.
    """
    today, first = plan.choice.run, next(iter(suite.settings.variants))
    usable = [run for run in plan.runs if not (run.stub or run.rejected)]
    for system in ((today.variant, today.model), (today.variant, None), (first, None)):
        own = sorted((run for run in usable if (run.variant, run.model) == system), key=lambda run: -run.used)
        if found := _nearly_whole(suite, own[:_RUNS_SEARCHED], today):
            return found
    if plan.choice.new or today.rejected:
        raise BadInput(
            f"{plan.variant_name} has no earlier run to be judged against. Run it before you change it, or "
            "name a run or a pinned baseline with --against."
        )
    return today


def _nearly_whole(suite: Suite, runs: Sequence[Run], today: Run) -> Run | None:
    """Returns the first run but today's that holds nearly as many of the cases as any."""
    cases = {(case.id, case.input_hash) for case in suite.cases}
    with open_store().reading() as connection:

        def held(run: Run) -> int:
            answered = (slot[:2] for slot, last in attempts(connection, run.id).items() if last.answer)
            return len(cases.intersection(answered))

        sizes = [(run, held(run)) for run in runs]
    others = [(run, size) for run, size in sizes if run.id != today.id and size]
    # Today's run sets the bar only for those after it. One before it may lack cases that were added since.
    for run, size in others:
        bar = max(n for other, n in sizes if other.id != today.id or other.created < run.created)
        if size >= _NEARLY_ALL * bar:
            return run
    return None


class _CalledVariant:
    """One run of a variant, which is called a part at a time under one cap."""

    def __init__(
        self, suite: Suite, variant: str | None, options: RunOptions, listener: Listener, finish: bool
    ) -> None:
        self._store, self._suite, self._listener = open_store(), suite, listener
        with self._store.reading() as connection:
            plan = plan_start(connection, suite, variant, options)
            if plan.may_be_stale and not (finish and plan.to_call and plan.choice.run.rejected):
                why = f"its service may have changed since {plan.choice.run.name}"
                options = replace(options, name=next_name(plan.variant_name, plan.runs))
                plan = plan_start(connection, suite, variant, options)
                plan = replace(plan, choice=replace(plan.choice, why=why))
        self.plan, self._options = plan, options
        self.limits = replace(SpendingLimits.of(suite, None, options.concurrency, listener), cap=plan.cap)
        self.can_be_asked = not plan.variant.is_recorded
        self._called: set[str] = set()
        self._view: RunView | None = None
        self.today: Analysis

    def answer(self, cases: Sequence[str]) -> Analysis:
        return self._graded(self._call(set(cases) - self._called))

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

    def _call(self, cases: set[str]) -> RunView:
        """The first call starts the run as it was planned, and later ones continue it by its name."""
        options, plan = self._options, None
        if self._view:
            options = replace(options, name=self._view.run.name, fresh=False)
        else:
            plan = replace(self.plan, to_call=[pair for pair in self.plan.to_call if pair[0].id in cases])
        store, suite, name = self._store, self._suite, self.plan.variant_name
        scope = call_variant(
            store, suite, name, options, self._listener, only=cases, plan=plan, announce=False
        )
        self._called |= cases
        self._view = RunView.on(store, suite, replace(scope, reused=self.plan.reused))
        return self._view

    def _graded(self, view: RunView) -> Analysis:
        self.today = buy_verdicts(marked(view), self.limits)
        return self.today
