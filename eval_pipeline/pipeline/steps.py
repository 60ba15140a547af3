"""The steps from a run's results to its ranking. Each computes one table from the tables before it.

None of them calls a model or writes to the store. Dagster's assets, the verbs and the review app all reach
them through `Analysis`.
"""

from collections.abc import Callable, Sequence
from functools import partial

from eval_pipeline.grading.checks.judge import Audited
from eval_pipeline.grading.engine import GradingContext, grade_rows
from eval_pipeline.grading.scorecard import Scorecard
from eval_pipeline.pipeline.other_runs import earlier_passes
from eval_pipeline.pipeline.suspects import Suspect
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.triage.coded_modes import CodedModes
from eval_pipeline.triage.decisions import Decisions
from eval_pipeline.triage.evidence import Evidence, gather_evidence
from eval_pipeline.triage.failures import Failure, find_failures
from eval_pipeline.triage.findings import Finding, confirm, judge_records
from eval_pipeline.triage.judged_counts import judged_counts
from eval_pipeline.triage.leads.finding import LeadSearch
from eval_pipeline.triage.patterns import find_patterns
from eval_pipeline.triage.proposals import Proposal
from eval_pipeline.triage.ranking import Ranking, rank
from eval_pipeline.triage.references import find_differences
from eval_pipeline.triage.track_records import TrackRecord, track_records


def grades(run: RunView, context: GradingContext) -> list[Graded]:
    """Grades every result, those of the holdout too. Judges' verdicts are read, and not bought."""
    return grade_rows(run.all_rows, run.suite.settings.checks, context)


def scorecard(run: RunView, grades: Sequence[Graded]) -> Scorecard:
    """Arranges the grades for counting. Its `metrics()` are the `metrics` table."""
    suite, settings = run.suite, run.suite.settings
    return Scorecard(
        run.rows, grades, settings.checks, suite.metric_parts, run.scope.repeats, settings.run.must_pass
    )


def failures(run: RunView, grades: Sequence[Graded]) -> list[Failure]:
    """Joins each failed result with its case and its reasons, and gives it a type."""
    settings = run.suite.settings
    return find_failures(
        run.rows, grades, settings.checks, settings.failure_types, run.suite.columns, run.traces
    )


def evidence(
    run: RunView,
    card: Scorecard,
    failures: Sequence[Failure],
    context: GradingContext,
    suspects: Callable[[], Sequence[Suspect]],
) -> Evidence:
    """Finds what the failures have in common, and how they differ from the passes."""
    settings, columns = run.suite.settings, run.suite.columns
    earlier = partial(earlier_passes, run, context)
    differences = find_differences(
        run.rows, card.graded, settings.evidence, settings.checks, columns, run.traces, earlier
    )
    patterns = find_patterns(run.rows, card.graded, settings.checks, columns, run.traces)
    search = LeadSearch(
        rows=run.rows,
        card=card,
        failures=failures,
        classes=run.suite.classes,
        slices=settings.cases.slices,
        columns=columns,
        traces=run.traces,
        differences=differences,
        patterns=patterns,
        suspects=lambda: {suspect.case.id for suspect in suspects() if len(suspect.variants) > 2},
    )
    return search.with_leads(gather_evidence(failures, card, run.suite.classes, differences, patterns))


def confirmed_modes(
    run: RunView,
    failures: Sequence[Failure],
    proposed_modes: Sequence[Proposal],
    coded: CodedModes,
    decisions: Decisions,
) -> tuple[list[Finding], list[TrackRecord]]:
    """Overrules the proposals with what code and people found, and scores each proposer by that."""
    settings = run.suite.settings
    proposals = {proposal.key: proposal for proposal in proposed_modes}
    proposed = [(failure, proposals[failure.key]) for failure in failures if failure.key in proposals]
    judges = (check for check in settings.checks.values() if isinstance(check, Audited))
    examples = {case_id for judge in judges for case_id in judge.example_cases}
    new_to_judges = [row for row in run.rows if row.case.id not in examples]
    records = [
        *track_records(decisions, proposed),
        *judge_records(new_to_judges, coded, settings.modes, decisions),
    ]
    return confirm(run.rows, failures, proposed_modes, coded, decisions, settings.modes, records), records


def ranking(
    run: RunView,
    grades: Sequence[Graded],
    evidence: Evidence,
    confirmed_modes: Sequence[Finding],
    records: Sequence[TrackRecord],
    decisions: Decisions,
) -> Ranking:
    """Orders the modes by count × harm."""
    settings = run.suite.settings
    return rank(
        confirmed_modes,
        settings.modes,
        evidence,
        decisions,
        records,
        answered=run.answered_cases,
        ungraded=_ungraded_cases(run, grades),
        errored=len({row.case.id for row in run.rows if row.result and not row.answered}),
        judged=judged_counts(run.rows, grades, settings.checks, settings.modes, decisions, records),
    )


def _ungraded_cases(run: RunView, grades: Sequence[Graded]) -> list[str]:
    """Returns the cases with an answer that a deciding check, or a mode's check, could not grade."""
    settings = run.suite.settings
    of_modes = {mode.check for mode in settings.modes.values()}
    names = [name for name, check in settings.checks.items() if not check.advisory or name in of_modes]
    ungraded = (
        graded.case_id
        for row, graded in zip(run.rows, grades, strict=True)
        for name in names
        if graded.grades[name].outcome is Outcome.UNGRADED and row.answered
    )
    return list(dict.fromkeys(ungraded))
