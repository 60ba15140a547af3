"""Records what a model or a coding agent chose, as proposals that a person may confirm."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.deciding import check_step, outputs_of_all
from eval_pipeline.records.annotation import Act, Annotation
from eval_pipeline.records.problems import BadInput
from eval_pipeline.report.phrases import some
from eval_pipeline.store.annotations import append_annotations
from eval_pipeline.triage.findings import Finding
from eval_pipeline.triage.proposals import BY_AGENT, BY_CHECK, BY_EARLIER_DECISION, agent_name, open_modes
from eval_pipeline.triage.track_records import counts


def propose(
    analysis: Analysis,
    case_ids: Sequence[str],
    modes: Sequence[str] = (),
    note: str | None = None,
    *,
    label_wrong: bool = False,
    step: int | None = None,
    author: str | None = None,
) -> list[Annotation]:
    """Saves one proposal for each case. Raises `BadInput` with none saved."""
    if not (modes or note or label_wrong or step):
        raise BadInput("There is nothing to propose. Give --mode, --note or --label-wrong.")
    choice = {"note": note or None, "step": step, "label_wrong": label_wrong or None}
    saved = []
    for seen in outputs_of_all(analysis, case_ids):
        said = seen.decision(author or BY_AGENT, analysis.settings.modes, None, modes or None, **choice)
        saved.append(replace(said, act=Act.PROPOSE, details=None))
        if step:
            check_step(analysis, seen, step)
    _refuse_what_cannot_count(analysis, saved)
    append_annotations(analysis.suite.folder, *saved)
    return saved


def uncounted(analysis: Analysis, saved: Sequence[Annotation]) -> list[str]:
    """Returns a sentence for each reason why some of these proposed modes do not count in the ranking."""
    failures = {failure.output_key: failure for failure in analysis.failures + analysis.flagged}
    cases: dict[str, dict[str, None]] = defaultdict(dict)
    for said in (said for said in saved if said.modes):
        failure = failures[said.output_key]
        if why := _why_uncounted(analysis, analysis.finding_of(failure), said.author):
            cases[why][failure.case_id] = None
    return [f"The proposal does not count for {some(list(ids))}: {why}." for why, ids in cases.items()]


def doubted_labels(analysis: Analysis) -> list[str]:
    """Returns the failing cases whose label an agent calls wrong, and that no person has decided."""
    doubted = (
        failure.case_id
        for failure in analysis.failures
        if (said := analysis.decisions.proposed_for(failure.output_key))
        and said.label_wrong
        and not analysis.finding_of(failure).reviewed
    )
    return list(dict.fromkeys(doubted))


def _refuse_what_cannot_count(analysis: Analysis, proposals: Sequence[Annotation]) -> None:
    proposable = open_modes(analysis.settings.modes, analysis.accepted_judges)
    failing = {failure.output_key for failure in analysis.failures + analysis.flagged}
    problems = [
        f'The mode "{mode}" is counted by its `check` or `when`, so it cannot be proposed.'
        for mode in proposals[0].modes or ()
        if mode not in proposable
    ]
    if passed := [said.case_id or "" for said in proposals if said.modes and said.output_key not in failing]:
        problems.append(
            f"No check failed in {some(passed)}, and only a person may flag a result. Give only --note."
        )
    if problems:
        raise BadInput(*problems, "Nothing was saved.")


def _why_uncounted(analysis: Analysis, finding: Finding, author: str) -> str | None:
    proposer = finding.proposal and finding.proposal.proposer
    if finding.reviewed:
        return "a person has decided"
    if proposer == BY_CHECK:
        return "code explains the failure"
    if proposer == BY_EARLIER_DECISION:
        return "a person chose a mode for another output of the case"
    if not counts(agent_name(author), analysis.track_records):
        return "people have found this agent no better than a guess"
    return None
