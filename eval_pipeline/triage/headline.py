"""The one thing to say about a ranking: what to fix first, or why that cannot be said yet.

The top lead is the headline if it could win at least 4% of the failing cases.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from eval_pipeline.records.values import counted
from eval_pipeline.triage.evidence import Evidence
from eval_pipeline.triage.leads.lead import LeadKind
from eval_pipeline.triage.modes import UNCLASSIFIED
from eval_pipeline.triage.ranking import RankedMode, Ranking

_MOST_CHANGES = 5
_THIN_SHARE, _THIN_LEAD = 0.1, 0.04
_CLOSE = 0.4
"""The runner-up is close when its chance of being first is at least this share of the leader's."""


@dataclass(frozen=True)
class Headline:
    mode: str | None
    """None when no row can be said to come first."""
    title: str
    advice: str = ""
    """What limits it, and the next step."""
    warning: str = ""
    """Shown above all else: that nothing grades correctness."""

    @property
    def text(self) -> str:
        said = f"{self.title}. {self.advice}" if self.advice else self.title
        return f"{self.warning} {said}".lstrip()


def headline_of(ranking: Ranking, evidence: Evidence, any_graded: bool) -> Headline:
    if not ranking.rows:
        if ranking.ungraded and any_graded:
            advice = f"But {counted(ranking.ungraded, 'case')} could not be graded: the warnings say why."
            return Headline(None, "No failures to rank", advice)
        return Headline(
            None, "No failures to rank" if any_graded else "Nothing to rank: no result was graded"
        )

    named = [row for row in ranking.rows if row.mode != UNCLASSIFIED]
    top = next(iter(named), None)
    so_far = f"The largest so far is {_sized(top, ranking)}. " if top else ""
    failing = counted(ranking.failing, "failing case")
    if ranking.ungraded > ranking.failing:
        title = f"Too much is ungraded to say what to fix first: {counted(ranking.ungraded, 'case')}"
        return Headline(
            None, f"{title}, against {failing}", f"{so_far}Mend what the warnings name, and run again."
        )
    read = "Next, read some with `eval-pipeline review`, and name their causes."
    if evidence.only_scores and ranking.by_type and not evidence.leads:
        title = f"No cause is known yet for {failing}"
        return Headline(None, title, "No condition on the cases or their tools explains them. " + read)
    if (
        not ranking.by_type
        and not ranking.estimated
        and (not top or (2 * ranking.unexplained > ranking.failing and not _is_first_lead(top, evidence)))
    ):
        leads = [lead.name for lead in evidence.leads if lead.name in ranking.unexplained_groups]
        group = next(iter([*leads, *ranking.unexplained_groups]), "")
        cases = ranking.unexplained_groups.get(group, [])
        return Headline(
            None,
            f"Most failures are unexplained: {ranking.unexplained:,} of {failing}",
            f"The {'best lead among' if leads else 'largest group of'} them is {group} ({len(cases):,}). "
            "Next, decide some in the queue of `eval-pipeline review`: it draws at random, so a sample is "
            "enough.",
        )
    last = ranking.rows[-1]
    if (
        ranking.by_type
        and evidence.differences
        and not evidence.leads
        and last.mode == UNCLASSIFIED
        and 2 * last.count > ranking.failing
    ):
        return Headline(None, f"Most failures are unexplained: {last.count:,} of {failing}", so_far + read)
    if top is None or _is_thin(top, named, ranking):
        if ranking.by_type and len(ranking.rows) == 1:
            return Headline(None, f"No cause is known yet: code finds nothing that parts the {failing}", read)
        most = max(named, key=lambda row: row.count if ranking.by_type else row.priority, default=None)
        largest = f"The largest group is {_sized(most, ranking)}. " if most else ""
        how = "as chance would spread them" if ranking.by_type and not evidence.leads else "thin"
        return Headline(None, f"Nothing stands out: the {failing} are spread {how}", largest + read)

    advice, can_decide = "", ranking.undecided and not ranking.by_type
    step = "decide more with `eval-pipeline review`" if can_decide else "add cases"
    rival = max(named[1:], key=lambda row: row.chance_first or 0, default=None)
    if rival and rival.chance_first and rival.chance_first >= _CLOSE * (top.chance_first or 0):
        advice = (
            f"Close behind is {_sized(rival, ranking)}. The data cannot tell the two apart: take the easier "
            f"one, or {step}."
        )
    elif not ranking.by_type and top.chance_first is None:
        advice = f"It is the best lead, but most failures have no mode yet: {step}."
    elif top.chance_first is not None and top.chance_first < 0.5:
        advice = f"It is more likely than not that something else is really first: {step}."
    return Headline(top.mode, f"Fix this first: {_sized(top, ranking)}", advice)


def outdated(headline: Headline, changes: Sequence[str]) -> Headline:
    """Returns the headline of a run that is not of today's system, whose top mode may be mended already."""
    then = f" In this run the top mode was {headline.mode}." if headline.mode else ""
    return Headline(
        headline.mode, out_of_date_line(changes), f"`eval-pipeline run` gives today's numbers.{then}"
    )


def out_of_date_line(changes: Sequence[str]) -> str:
    more = f", and {len(changes) - _MOST_CHANGES:,} more" if len(changes) > _MOST_CHANGES else ""
    return f"This run is out of date: {', '.join(changes[:_MOST_CHANGES])}{more}"


def _is_first_lead(top: RankedMode, evidence: Evidence) -> bool:
    """Whether the mode was made of the best lead, so that code knows of nothing better."""
    return (
        bool(evidence.leads)
        and top.count > 1
        and set(evidence.leads[0].cases) <= set(top.cases)
        and evidence.leads[0].kind is not LeadKind.TYPE
    )


def _is_thin(top: RankedMode, named: list[RankedMode], ranking: Ranking) -> bool:
    if not ranking.by_type:
        return top.priority < _THIN_SHARE * sum(row.priority for row in named)
    return (top.could_win or 0) < _THIN_LEAD * ranking.failing or (top.count == 1 and len(named) > 2)


def _sized(row: RankedMode, ranking: Ranking) -> str:
    cases, estimate = counted(row.count, "case"), row.estimate
    if row.estimated:
        cases = f"about {counted(round(estimate.value or 0), 'case')}, {estimate.low:,} to {estimate.high:,},"
    return f"{row.mode} ({cases}{'' if ranking.by_type else f' × harm {row.harm:g}'})"
