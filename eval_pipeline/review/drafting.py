"""Drafts modes from the failures and people's notes, and buys proposals once there are modes."""

from dataclasses import dataclass

from eval_pipeline.pipeline import buying
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.spending import Listener, SpendingLimits, bought_answers
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Purpose
from eval_pipeline.records.values import counted
from eval_pipeline.store.leases import leases_of
from eval_pipeline.triage.clusters import free_drafts
from eval_pipeline.triage.drafts import DRAFTS, DraftQuestion, ModeDraft, Noted, spread
from eval_pipeline.triage.modes import NAMED_HARMS

BY_GROUPING = "grouping notes and evidence"


@dataclass(frozen=True)
class Drafted:
    by: str
    drafts: list[ModeDraft]
    remark: str = ""


def undecided_failures(analysis: Analysis) -> list[Noted]:
    failures = (f for f in analysis.failures + analysis.flagged if analysis.finding_of(f).undecided)
    return [(failure, analysis.decisions.noted(failure)) for failure in failures]


def draft_modes(analysis: Analysis, use_model: bool = True, listener: Listener | None = None) -> Drafted:
    """The triage model is paid under the run's cap, and once for the same failures, notes and modes."""
    failures, modes, choice = undecided_failures(analysis), analysis.settings.modes, analysis.settings.triage
    if not failures:
        raise BadInput("No failure is undecided, so there is nothing to draft modes from.")
    evidence, view = analysis.evidence, analysis.view
    if not (choice and use_model) or view.run.stub:
        return Drafted(BY_GROUPING, free_drafts(failures, evidence, modes))
    sample = [failure for failure, _ in spread(failures, evidence.groups)]
    question = DraftQuestion(choice, analysis.proposers.transcripts(sample), modes)
    ask = bought_answers(view, Purpose.TRIAGE, _limits(analysis, listener))
    reply = ask(DRAFTS, {question.key: question.prompt}, question.answerer).get(question.key)
    if reply and (drafts := question.read(reply.value)):
        read = f"It read {len(question.shown)} of {counted(len(failures), 'undecided failure')}"
        cut = f", {question.shortened} of them shortened" if question.shortened else ", each whole"
        return Drafted(choice.model, drafts, f"{read}{cut}.")
    why = (reply.error or "its reply held no modes") if reply else _stopped(analysis)
    remark = f"{choice.model} drafted nothing, so notes and evidence stand in: {why.rstrip('.')}."
    return Drafted(BY_GROUPING, free_drafts(failures, evidence, modes), remark)


def draft_harm(draft: ModeDraft, analysis: Analysis) -> str:
    """The drafted harm on the suite's own scale; empty where the draft has none."""
    numbers = [mode.harm for mode in analysis.settings.modes.values() if isinstance(mode.harm, int | float)]
    if draft.harm is None or not numbers:
        return draft.harm or ""
    share = list(NAMED_HARMS).index(draft.harm) / 2
    return f"{min(numbers) + share * (max(numbers) - min(numbers)):g}"


def triage_model(analysis: Analysis) -> str:
    """Returns the model's name. Raises `BadInput` if the suite has none."""
    if analysis.settings.triage is None:
        raise BadInput(
            "The suite names no triage model. Add to suite.yaml:  triage: {model: claude-haiku-4-5}"
        )
    return analysis.settings.triage.model


def buy_proposals(analysis: Analysis, listener: Listener | None = None) -> int:
    """Has the triage model propose for undecided failures, as `run` does. Returns how many it now covers.

    Raises `BadInput`, with the cause, if a call failed or was not made.
    """
    model, limits = triage_model(analysis), _limits(analysis, listener)
    bought = buying.buy_proposals(Analysis(analysis.view, shared=analysis.shared), limits)
    covered = sum(proposal.proposer == model for proposal in bought.proposed_modes)
    if not covered or bought.lacks_model_proposals:
        done = f"for only {counted(covered, 'failure')}" if covered else "nothing"
        raise BadInput(f"{model} proposed {done}: {_stopped(analysis, bought.triage_fault).rstrip('.')}.")
    return covered


def _limits(analysis: Analysis, listener: Listener | None) -> SpendingLimits:
    return SpendingLimits.of(analysis.suite, None, None, listener or Listener())


def _stopped(analysis: Analysis, fault: str | None = None) -> str:
    with analysis.view.store.reading() as connection:
        leases = [s for s in leases_of(connection, analysis.view.run.id) if s.purpose is Purpose.TRIAGE]
    last = max(leases, key=lambda lease: lease.started, default=None)
    return last.stopped.message if last and last.stopped else fault or "no call gave an answer"
