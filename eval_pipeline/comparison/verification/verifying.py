"""Runs `verify` on a stored baseline and the real system."""

from collections.abc import Sequence
from dataclasses import replace

from eval_pipeline.comparison.comparing import target_named
from eval_pipeline.comparison.regrading import regraded
from eval_pipeline.comparison.verification.called_variant import CalledVariant
from eval_pipeline.comparison.verification.judging import VerifyOptions, judge_fix
from eval_pipeline.labels.source import source_of
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.buying import buy_proposals
from eval_pipeline.pipeline.calling import Plan
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Run
from eval_pipeline.report.verification import Verification
from eval_pipeline.store.database import open_store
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
    system = CalledVariant(suite, variant, run_options, listener, options.finish)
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
    return judged.with_report(build_report(today), options)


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
