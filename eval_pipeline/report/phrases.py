"""How numbers and states read, the same in every renderer. All of it is plain text."""

import math
from dataclasses import replace

from eval_pipeline.grading.metrics.audit import FEWEST_TO_CORRECT, Audit
from eval_pipeline.grading.metrics.gates import GateResult
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.records.run import Purpose, Stopped
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report.cost import Cost
from eval_pipeline.report.report import Report
from eval_pipeline.stats.estimate import Estimate, clearly_exceeds
from eval_pipeline.triage.headline import Headline
from eval_pipeline.triage.modes import UNCLASSIFIED
from eval_pipeline.triage.ranking import RankedMode, Ranking
from eval_pipeline.triage.track_records import FEWEST_DECISIONS

_BASES = {
    "prediction_powered": "prediction-powered, from this run's audit",
    "lee": "Lee's method, from all audits of this judge",
}


def number(value: float | None, unit: str = "number") -> str:
    if value is None:
        return "–"
    if unit == "rate":
        # Rounding must not turn one failure in thousands into none.
        return f"{min(max(value, 0.001), 0.999) if 0 < value < 1 else value:.1%}"
    return f"{value:,.0f}" if unit == "count" or abs(value) >= 1000 else f"{value:.3g}"


def dollars(usd: float) -> str:
    return f"${usd:,.{2 if usd == 0 or usd >= 1 else min(max(4, 1 - math.floor(math.log10(usd))), 8)}f}"


def interval(metric: Metric) -> str:
    low, high = metric.estimate.low, metric.estimate.high
    if metric.value is None or low is None or high is None:
        return ""
    return f"{number(low, metric.unit)} to {number(high, metric.unit)}"


def basis(metric: Metric) -> str:
    """What the number is over, and how far the ungraded cases could move it."""
    over = counted(metric.n, "case") if metric.hits is None else f"{metric.hits:,}/{metric.n:,}"
    if not metric.ungraded:
        return over
    least, most = metric.least.value, metric.most.value
    bounded = least is not None and most is not None
    span = f": {number(least, metric.unit)} to {number(most, metric.unit)} with them" if bounded else ""
    return f"{over} graded, {metric.ungraded:,} not{span}"


def gate_value(gate: GateResult, report: Report) -> str:
    metric = report.gated_metrics.get(gate.metric)
    if metric is None or not (metric.n or metric.ungraded):
        return "no selected case exercises it"
    if report.run.stub:
        return "a stub's run enters no gate"
    if gate.value is None and metric.value is not None:
        return f"it has no interval ({basis(metric)})"
    over = basis(replace(metric, hits=None) if gate.judges else metric)
    remarks = filter(None, [over, gate.judges, "out of date" if report.out_of_date else ""])
    return f"{number(gate.value, metric.unit)} ({'; '.join(remarks)})"


def unfinished_lines(report: Report) -> list[str]:
    """Says what the command left undone, besides the run's own cases."""
    lines = []
    if failed := report.failed_redos:
        lines.append(
            f"The redo failed for {counted(len(failed), 'case')}, so the earlier answers are shown. The same "
            f"command tries those again. One error: {excerpt(next(iter(failed.values())), 200)}"
        )
    if days := [day.run for day in report.earlier_days if day.incomplete]:
        lines.append(f"Incomplete, of the earlier days: {some(days)}. `report SUITE DAY` says why.")
    if report.unread:
        lines.append(f"Incomplete, since not every trace could be read. {report.unread[0]}")
    return lines


def stop_line(purpose: str, stop: Stopped) -> str:
    return f"Calls for the {purpose} stopped. {stop.message}"


def case_counts(report: Report) -> str:
    cases = report.cases
    states = [f"{n:,} {state}" for state in ("ok", "errored", "missing") if (n := getattr(cases, state))]
    repeats = f" × {report.repeats} repeats" if report.repeats > 1 else ""
    return f"{counted(cases.total, 'case' if report.full else 'selected case')}{repeats}: {', '.join(states)}"


def run_title(report: Report) -> str:
    run = report.run
    marks = [
        mark
        for mark, there in (("stub", run.stub), ("mixed", run.mixed), (run.model, True))
        if mark and there
    ]
    return f"{run.suite}, variant {run.variant}, run {run.name}" + (f" ({', '.join(marks)})" if marks else "")


def cost_line(cost: Cost) -> str:
    total = cost.total
    tokens = f"{total.input_tokens:,} tokens in, {total.output_tokens:,} out"
    details = [tokens] if total.input_tokens or total.output_tokens else []
    if len(cost.by_purpose) > 1 or {Purpose.RECORDED, Purpose.USER} & set(cost.by_purpose):
        details += [
            f"{p} {'unknown' if s.unpriced_calls else dollars(s.usd)}" for p, s in cost.by_purpose.items()
        ]
    if total.unconfirmed_usd:
        details.append(f"up to {dollars(total.unconfirmed_usd)} more for calls with no usage or no price")
    if cost.usd is None and total.usd:
        details.append(f"at least {dollars(total.usd)}")
    head = "cost unknown" if cost.usd is None else f"cost {dollars(cost.usd)}"
    head += "" if cost.is_capped else ", cap not enforced"
    return head + (f" ({'; '.join(details)})" if details else "")


def replay_line(cost: Cost) -> str | None:
    """What was replayed, and what that saved. None if nothing was."""
    if not (total := cost.total).replayed_calls:
        return None
    saved = f", which saved {dollars(total.replayed_usd)}" if total.replayed_usd else ""
    paid = "" if cost.paid_usd is None else f"; this run paid {dollars(cost.paid_usd)}"
    share = f"{total.replayed_calls:,} of {counted(total.calls, 'model call')}"
    return f"{share} replayed from earlier runs{saved}{paid}"


def user_cost_line(cost: Cost) -> str | None:
    """The simulated user's part of the cost. None if there was none."""
    if (spent := cost.by_purpose.get(Purpose.USER)) is None:
        return None
    tokens = f", {spent.input_tokens:,} tokens in, {spent.output_tokens:,} out" * bool(spent.input_tokens)
    usd = "cost unknown" if spent.unpriced_calls else dollars(spent.usd)
    return f"of that, the simulated user: {usd} ({spent.calls:,} call{'s' * (spent.calls != 1)}{tokens})"


def latency_line(report: Report) -> str:
    median, slow = (report.metrics[name].value for name in ("seconds.p50", "seconds.p95"))
    if median is None or slow is None:
        return "latency unknown"
    return f"latency {duration(median)} median, {duration(slow)} at p95"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def top_mode(ranking: Ranking, headline: Headline) -> RankedMode | None:
    return next((row for row in ranking.rows if row.mode == headline.mode), None)


def cases_of(row: RankedMode) -> str:
    """The mode's count, or its estimate with the interval."""
    estimate = row.estimate
    if not row.estimated:
        return f"{row.count:,}"
    return f"about {round(estimate.value or 0):,} ({estimate.low:,} to {estimate.high:,})"


def could_win(cases: float | None) -> str:
    return "–" if cases is None else f"{max(1, round(cases)):,}"


def ranking_notes(ranking: Ranking, headline: Headline) -> list[str]:
    """How far to trust the ranking, and what would improve it."""
    notes = []
    if ranking.by_type and ranking.rows:
        notes.append("This ranks what went wrong. To rank why, name the causes with `eval-pipeline review`.")
        if ranking.tells_wins and any(not row.could_win for row in ranking.rows):
            notes.append("A row with – is no larger than chance would make it.")
    elif ranking.undecided:
        proposed = f", with modes proposed by {' and '.join(ranking.proposers)}" if ranking.proposers else ""
        notes.append(
            f"Provisional: {counted(ranking.undecided, 'case')} undecided{proposed}. "
            "Decide them with `eval-pipeline review` or `eval-pipeline annotate`."
        )
    if ranking.estimated:
        notes.append(
            f"The estimates and their 95% intervals rest on {counted(ranking.drawn, 'case')} drawn at "
            "random, and take in the undecided ones."
        )
    notes += ranking.corrections.values()
    if (top := top_mode(ranking, headline)) and top.chance_first is not None and not ranking.by_type:
        odds = f"its chance of really being first is {chance(top.chance_first)}"
        if ranking.ungraded or ranking.errored:
            odds = f"the {'ungraded' if ranking.ungraded else 'errored'} cases could change it"
        notes.append(f"The top is {'settled' if ranking.settled else 'not settled'}: {odds}.")
    if ranking.ungraded and ranking.rows:
        ungraded = counted(ranking.ungraded, "ungraded case")
        notes.append(f"Provisional: {ungraded} may hold more failures ({some(ranking.ungraded_cases)}).")
    if compared := ranking.agreed + ranking.disagreed:
        notes.append(
            f"People agreed with {ranking.agreed} of the {counted(compared, 'proposal')} they decided."
        )
    notes += [
        f"What {record.proposer} proposes does not count: it was right in {record.agreed} of "
        f"{counted(record.decisions, 'decision')}, and the majority guess in {record.majority}."
        for record in ranking.track_records
        if not record.counts and record.decisions >= FEWEST_DECISIONS
    ]
    unweighed = [row.mode for row in ranking.rows if row.harm_assumed and row.mode != UNCLASSIFIED]
    if unweighed and not ranking.by_type:
        notes.append(f"No harm is set for {', '.join(unweighed)}, so the middle of the scale stands in.")
    if ranking.label_wrong:
        notes.append(f"Left out because a person found the label wrong: {some(ranking.label_wrong)}.")
    return notes


def chance(share: float) -> str:
    """A simulated chance, which can never show certainty."""
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{share:.0%}"


def some(ids: list[str], most: int = 5) -> str:
    return ", ".join(ids[:most]) + (f" and {len(ids) - most:,} more" if len(ids) > most else "")


def holdout_lines(report: Report) -> list[str]:
    """Returns what is said of the holdout, which is nothing if there is none."""
    if (held := report.holdout) is None:
        return []
    rate, shown = held.metrics["pass_rate"], report.metrics["pass_rate"]
    details = "; ".join(filter(None, [interval(rate), basis(rate)]))
    value = f"pass_rate {number(rate.value, 'rate')} ({details})" if rate.n else "none is graded"
    used = "1 system" if held.systems == 1 else f"{held.systems:,} different systems"
    shown_cases = report.cases.total - held.cases
    lines = [
        f"Holdout, {counted(held.cases, 'case')}: {value}. It has been used on {used}.",
        f"The gates are on all {report.cases.total:,} cases, and all else is of the other {shown_cases:,}."
        if report.gates
        else f"The ranking and the metrics are of the other {counted(shown_cases, 'case')}.",
    ]
    if clearly_exceeds(shown.least, rate.most):
        lines.append("It passes clearly less often than the others: the system may be fitted to those.")
    return lines


def audit_title(check: str, audit: Audit) -> str:
    return f"The judge {check} is {audit.status}"


def audit_lines(audit: Audit) -> list[str]:
    if not audit.judged:
        return ["It has given no verdict in this run."]
    lines = [f"It passes {_shown(audit.pass_rate)} of the {counted(audit.judged, 'case')} that it judged."]
    if audit.corrected:
        basis = _BASES.get(audit.corrected.method, "a person graded them all")
        lines.append(f"Corrected for its errors: {_shown(audit.corrected)}; {basis}.")
    elif audit.pairs.total() >= min(FEWEST_TO_CORRECT, audit.queued):
        lines.append("There is no corrected rate: the audits so far do not show that it beats chance.")
    if audit.pairs:
        (true_pass, passed), (true_fail, failed) = audit.agreement(True), audit.agreement(False)
        lines.append(
            f"It passed {true_pass:,} of the {passed:,} that a person passed, and failed {true_fail:,} "
            f"of the {failed:,} that a person failed; kappa {_shown(audit.kappa, 'number')}."
        )
    if audit.done < audit.queued:
        lines.append(
            f"A person has graded {audit.done:,} of the {audit.queued:,} in its audit queue. "
            "Grade the rest with `eval-pipeline review` or `audit`."
        )
    return lines


def _shown(estimate: Estimate, unit: str = "rate") -> str:
    if estimate.value is None:
        return "undefined"
    return f"{number(estimate.value, unit)} ({number(estimate.low, unit)} to {number(estimate.high, unit)})"
