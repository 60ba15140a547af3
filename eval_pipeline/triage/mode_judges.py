"""The judges that people accepted for a mode, and how well each agrees with today's decisions."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from eval_pipeline.grading.check import Check
from eval_pipeline.records.annotation import Act, Annotation, OutputKey
from eval_pipeline.records.grade import Graded, Outcome
from eval_pipeline.stats.corrected_counts import JudgeRates
from eval_pipeline.triage.decisions import Decision, Decisions
from eval_pipeline.triage.modes import Mode


@dataclass(frozen=True, slots=True)
class MeasuredVerdict:
    """What the judge said of one output that people had decided."""

    key: OutputKey
    failed: bool
    """The result had failed another check."""
    found: bool
    """The judge found the mode in it."""


@dataclass(frozen=True)
class AcceptedJudge:
    check: str
    since: str
    """When it was first accepted. Cases decided after that may have been picked by its verdicts."""
    verdicts: dict[str, list[MeasuredVerdict]]
    """The latest measurement of each version of it, by `identity`."""


def acceptance(
    author: str, run: str, mode: str, check: str, identity: str, verdicts: Iterable[MeasuredVerdict]
) -> Annotation:
    """Returns the annotation that accepts a judge.

    It holds the judge's verdicts and not people's, so that the rates follow a decision that changes.
    """
    rows = [[*verdict.key, verdict.failed, verdict.found] for verdict in verdicts]
    details = {"mode": mode, "check": check, "judge": identity, "verdicts": rows}
    return Annotation(author, Act.JUDGE, run=run, details=details)


def accepted_judges(decisions: Decisions, modes: Mapping[str, Mode]) -> dict[str, AcceptedJudge]:
    """Returns the accepted judges, by the mode that each is tied to."""
    by_check: dict[str | None, AcceptedJudge] = {}
    for said in (said for said in decisions.active if said.act is Act.JUDGE):
        match said.details:
            case {"check": str(check), "judge": str(identity), "verdicts": [*rows]}:
                judge = by_check.setdefault(check, AcceptedJudge(check, said.time, {}))
                judge.verdicts[identity] = [verdict for row in rows if (verdict := _read(row))]
    return {name: by_check[mode.check] for name, mode in modes.items() if mode.check in by_check}


def has_mode(decision: Decision | None, mode: str) -> bool | None:
    """What people say: it has the mode, or it has only others or looks right. None while that is open."""
    if decision is None or decision.label_wrong or decision.clashes:
        return None
    return mode in decision.modes if decision.modes or decision.flagged is False else None


def decided_after(decision: Decision, time: str | None) -> bool:
    return time is not None and all(said.time > time for said in decision.history)


def fails_otherwise(graded: Graded, checks: Mapping[str, Check], judge: str) -> bool:
    """Whether the result fails without that check."""
    if judge not in checks or checks[judge].advisory:
        return graded.outcome is Outcome.FAILED
    others = (name for name, check in checks.items() if name != judge and not check.advisory)
    return any(graded.grades[name].outcome is Outcome.FAILED for name in others)


def rates_by_outcome(
    verdicts: Iterable[MeasuredVerdict], decisions: Decisions, mode: str
) -> dict[bool, JudgeRates]:
    """Returns a judge's rates on the results that had failed, under True, and on those that had not."""
    rates = {True: JudgeRates(), False: JudgeRates()}
    for verdict in verdicts:
        if (has := has_mode(decisions.on(verdict.key), mode)) is not None:
            found = verdict.found
            rates[verdict.failed] += JudgeRates(found, 1, 0, 0) if has else JudgeRates(0, 0, not found, 1)
    return rates


def _read(row: Any) -> MeasuredVerdict | None:
    match row:
        case [str(case_id), str(given), str(output), str() | None as trace, bool(failed), bool(found)]:
            return MeasuredVerdict((case_id, given, output, trace), failed, found)
    return None
