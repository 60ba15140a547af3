"""Gathers an analysis into the report."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from eval_pipeline.grading.check import CostlyCheck
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.grading.rows import Status, slice_values
from eval_pipeline.grading.scorecard import MOST_SLICE_VALUES
from eval_pipeline.pipeline.agent_proposals import doubted_labels
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.audit import audits, judges_of
from eval_pipeline.pipeline.audited_metrics import judge_gates
from eval_pipeline.pipeline.holdout import holdout_summary, holdout_warnings, shown_error, without_held_errors
from eval_pipeline.pipeline.suspects import suspect_summary
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.grade import NO_TRACE, UNLABELLED, Grade, Outcome
from eval_pipeline.records.result import Stop
from eval_pipeline.records.run import Purpose, Spending
from eval_pipeline.records.values import counted
from eval_pipeline.report.cost import Cost
from eval_pipeline.report.phrases import some
from eval_pipeline.report.report import FEW_CASES, CaseCounts, ErrorGroup, Report
from eval_pipeline.runtime.secrets import MASK
from eval_pipeline.store.leases import Lease, by_purpose, leases_of
from eval_pipeline.store.results import errors_since

_PARTICULARS = re.compile(r"\b[0-9a-f]{8,}\b|(?<!\d)(?![45]\d\d\b)\d+")


def build_report(analysis: Analysis) -> Report:
    view, settings = analysis.view, analysis.settings
    ranking, metrics = analysis.ranking, analysis.metrics
    with view.store.reading() as connection:
        leases = leases_of(connection, view.run.payer)
    failures = analysis.failures + analysis.flagged
    types = Counter(failure_type for failure_type, _ in dict.fromkeys((f.type, f.case_id) for f in failures))
    slices, too_fine = _slices(analysis)
    return Report(
        run=view.run,
        cases=case_counts(view),
        headline=analysis.headline,
        ranking=ranking,
        evidence=analysis.evidence,
        shortened=sum(proposal.shortened for proposal in analysis.proposed_modes),
        failures=failures,
        failure_types=dict(sorted(types.items(), key=lambda item: (-item[1], item[0]))),
        gates=judge_gates(analysis),
        metrics=metrics,
        cost=cost_of(view, leases),
        errors=error_groups(view),
        confusion=analysis.scorecard.confusions(),
        reliability=analysis.scorecard.reliability(),
        slices=slices,
        titles={f"{n}.{key}": text for n, c in settings.checks.items() for key, text in c.titles().items()},
        warnings=[*_warnings(analysis), *holdout_warnings(analysis), *too_fine],
        stopped={
            s.purpose: without_held_errors(s.stopped, view)
            for s in leases
            if s.stopped and s.started >= view.run.used
        },
        full=view.scope.cases is None,
        repeats=view.scope.repeats,
        snapshot=view.scope.snapshot,
        last_result=view.scope.last_result,
        fingerprints=_by_fingerprint(view) if view.run.mixed else {},
        judges=audits(analysis),
        holdout=holdout_summary(analysis),
        results=list(zip(view.rows, analysis.grades, strict=True)),
        findings=analysis.confirmed_modes,
        must_pass=settings.run.must_pass,
        repeated_calls=list(_repeated_calls(view)),
        failed_redos=_failed_redos(view),
        out_of_date=list(view.out_of_date),
        ungraded=len(ungraded_cases(analysis)),
        suspect_labels=suspect_summary(view, analysis.suspects),
    )


def ungraded_cases(analysis: Analysis) -> set[str]:
    """Returns the cases, of the holdout too, with an answer that lacks a grade.

    An advisory check decides nothing, so it counts only if it is a judge or code that gave no verdict.
    """
    checks = analysis.settings.checks

    def is_lacking(name: str, grade: Grade) -> bool:
        is_costly = isinstance(checks[name], CostlyCheck) and grade.kind != UNLABELLED and grade != NO_TRACE
        return is_costly or not checks[name].advisory

    return {
        row.case.id
        for row, graded in zip(analysis.view.all_rows, analysis.all_grades, strict=True)
        for name, grade in graded.grades.items()
        if grade.outcome is Outcome.UNGRADED and row.answered and is_lacking(name, grade)
    }


def _failed_redos(view: RunView) -> dict[str, str]:
    with view.store.reading() as connection:
        errors = list(errors_since(connection, view.run.id, view.run.used, view.scope.last_result))
    answers = {row.key: row.answered for row in view.all_rows if row.answered} if errors else {}
    return {
        error.case_id: shown_error(error, view.hidden)
        for error in errors
        if (answer := answers.get((error.case_id, error.repeat))) and answer.id < error.id
    }


def case_counts(view: RunView) -> CaseCounts:
    n = Counter(view.statuses.values())
    reused = n[Status.OK] if view.scope.reused is None else view.scope.reused
    return CaseCounts(n.total(), n[Status.OK], n[Status.ERRORED], n[Status.MISSING], reused)


def spent_by_purpose(leases: list[Lease]) -> dict[Purpose, Spending]:
    spent: dict[Purpose, Spending] = defaultdict(Spending)
    for lease in by_purpose(leases):
        lost = 0.0 if lease.alive else lease.held
        if lease.spent != Spending() or lost:
            spent[lease.purpose] += replace(lease.spent, unconfirmed_usd=lease.spent.unconfirmed_usd + lost)
    return dict(spent)


def cost_of(view: RunView, leases: list[Lease]) -> Cost:
    spent = spent_by_purpose(leases)
    if recorded := spent.get(Purpose.RECORDED):
        # A result that was read twice was still paid for once.
        used = [r for row in view.all_rows if (r := row.result) and r.input_tokens is not None]
        tokens = sum(r.input_tokens or 0 for r in used), sum(r.output_tokens or 0 for r in used)
        if tokens != (recorded.input_tokens, recorded.output_tokens):
            unpriced, usd = sum(r.cost is None for r in used), sum(r.cost or 0.0 for r in used)
            spent[Purpose.RECORDED] = Spending(len(used), unpriced, usd, 0.0, *tokens)
    silent = [row.result for row in view.all_rows if row.result and row.result.input_tokens is None]
    unseen = sum(result.error is None for result in silent)
    variant = view.suite.settings.variants.get(view.run.variant)
    if not set(spent) - {Purpose.USER} and not (variant and variant.models()):
        # A system that has only ever failed may have paid first, and would not have said so.
        unseen = len(silent)
    cap = view.suite.settings.run.max_cost if view.scope.max_cost is None else view.scope.max_cost
    return Cost(
        spent,
        0 if view.run.stub else unseen,
        cap,
        Purpose.RECORDED in spent or bool(variant and variant.is_recorded),
    )


def error_groups(view: RunView) -> list[ErrorGroup]:
    """Causes that differ only in an id or a number are one. An HTTP status is no such number."""
    groups: dict[str, ErrorGroup] = {}
    for row in view.rows:
        if row.result and (cause := row.result.error) is not None:
            cases = groups.setdefault(_PARTICULARS.sub("#", cause), ErrorGroup(cause, [])).cases
            if row.case.id not in cases[-1:]:
                cases.append(row.case.id)
    return sorted(groups.values(), key=lambda group: -len(group.cases))


def _slices(analysis: Analysis) -> tuple[dict[str, dict[str, dict[str, Metric]]], list[str]]:
    view, found, warnings = analysis.view, {}, []
    for name in analysis.settings.cases.slices:
        cards = analysis.scorecard.slices(slice_values(name, view.rows, analysis.suite.columns, view.traces))
        if len(cards) > MOST_SLICE_VALUES:
            warnings.append(f"The slice {name} has {len(cards):,} values, too many to report. Group them.")
        else:
            found[name] = {value: card.pass_rates() for value, card in cards.items()}
    return found, warnings


def _by_fingerprint(view: RunView) -> dict[str, list[str]]:
    cases: dict[str, dict[str, None]] = defaultdict(dict)
    for row in view.rows:
        if row.answered:
            cases[row.answered.fingerprint][row.case.id] = None
    return {fingerprint: list(ids) for fingerprint, ids in cases.items()}


def _warnings(analysis: Analysis) -> Iterator[str]:
    view, settings = analysis.view, analysis.settings
    results = [row.answered for row in view.rows if row.answered]
    if analysis.correctness_warning:
        yield analysis.correctness_warning
    yield from analysis.evidence.retrieval.warnings
    if view.run.stub:
        yield "This is a stub's run: its answers, and so its numbers, are not real."
    if view.run.mixed:
        parts = [
            f"{fingerprint[:8]} answered {some(ids)}" for fingerprint, ids in _by_fingerprint(view).items()
        ]
        yield f"This run is mixed, from more than one version of the system: {'; '.join(parts)}."
    if not settings.checks:
        yield "The suite has no checks, so nothing is graded. Add some under `checks` in suite.yaml."
    if 0 < (n := analysis.metrics["pass_rate"].n) < FEW_CASES:
        yield f"With {counted(n, 'graded case')} a rate means little. Read the cases."

    if masked := list(dict.fromkeys(r.case_id for r in results if MASK in str(r.output))):
        yield (
            f"The output of {counted(len(masked), 'case')} ({some(masked)}) held what looks like a secret. "
            f"It was stored and graded as {MASK}."
        )

    if queued := sum(bool(result.queued) for result in results):
        yield (
            f"{counted(queued, 'result')} waited behind the run's other calls, so latency is of the other "
            f"{len(results) - queued:,}."
        )

    yield from _repeated_calls(view)

    endings: dict[str, dict[str, None]] = defaultdict(dict)
    for result in results:
        if result.fallback or result.stop is not Stop.DONE:
            endings["production fallback" if result.fallback else result.stop.replace("_", " ")][
                result.case_id
            ] = None
    for ending, ids in endings.items():
        remedy = " Raise the model's max_tokens, or call them again with --redo." * (ending == Stop.TRUNCATED)
        yield f"{ending.capitalize()} in {counted(len(ids), 'case')}: {some(list(ids))}.{remedy}"

    for name in settings.checks:
        grades = (
            (row.case.id, g.grades[name])
            for row, g in zip(view.rows, analysis.grades, strict=True)
            if row.answered
        )
        if ungraded := {case_id: g.reason for case_id, g in grades if g.outcome is Outcome.UNGRADED}:
            case_id, reason = next(iter(ungraded.items()))
            example = f"Case {case_id}: {reason.rstrip('.')}."
            yield f"{name} could not grade {counted(len(ungraded), 'case')}. {example}"
    for name, check in settings.checks.items():
        if check.graded_by == "model" and name not in judges_of(analysis):
            yield f"{name} was graded by a model elsewhere, and is unaudited."
    if clashing := list(dict.fromkeys(view.rows[index].case.id for index in analysis.clashing)):
        yield (
            f"People disagree on {counted(len(clashing), 'case')} ({some(clashing)}). The earlier decision "
            "counts until somebody settles it, in the review app or with `annotate`."
        )
    if doubted := doubted_labels(analysis):
        yield (
            f"An agent proposes that the label is wrong in {counted(len(doubted), 'case')} "
            f"({some(doubted)}). Such a case counts as failed until a person agrees, in the review app."
        )
    yield from analysis.coded_modes.problems
    if triage := settings.triage:
        if analysis.lacks_model_proposals:
            why = f": {fault.rstrip('.')}" if (fault := analysis.triage_fault) else ""
            yield f"{triage.model} has not proposed for every failure{why}. `run` asks it again."
        if shortened := sum(proposal.shortened for proposal in analysis.proposed_modes):
            yield (
                f"{counted(shortened, 'trace')} had to be shortened for {triage.model}. To show it more, "
                f"raise `triage.max_bytes` from {triage.max_bytes:,}."
            )
        if misquoted := sum(proposal.misquoted for proposal in analysis.proposed_modes):
            yield (
                f"In {counted(misquoted, 'proposal')} {triage.model} quoted words that are not there, "
                "so the step that it named is not shown."
            )
    yield from map(str, analysis.annotations[1])


def _repeated_calls(view: RunView) -> Iterator[str]:
    repeated: dict[str, dict[str, int]] = defaultdict(dict)
    for result in filter(None, (row.answered for row in view.rows)):
        for tool, times in (result.repeated or {}).items():
            repeated[tool][result.case_id] = max(times, repeated[tool].get(result.case_id, 0))
    for tool, cases in repeated.items():
        worst = max(cases, key=cases.__getitem__)
        others = f", and again in {counted(len(cases) - 1, 'other case')}" if len(cases) > 1 else ""
        yield f"`{tool}` called {cases[worst]} times with identical input in case {worst}{others}."
