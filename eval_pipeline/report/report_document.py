"""Chooses what a report says: what to fix first, then the gates, then the metrics."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from eval_pipeline.grading.checks.field_values import Fault
from eval_pipeline.grading.metrics.audit import Audit
from eval_pipeline.grading.metrics.gates import Gate, GateResult, GateStatus
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.grading.verdicts import CaseVerdict
from eval_pipeline.records.values import counted, excerpt, unwrapped
from eval_pipeline.report import metric_choice, phrases
from eval_pipeline.report.document import Bar, Block, Document, Note, Section, TextRow, TextTable, Tone, notes
from eval_pipeline.report.phrases import audit_lines, audit_title, number, some
from eval_pipeline.report.report import ErrorGroup, Report
from eval_pipeline.report.suspect_labels import short_suspects_section, suspects_section
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.triage.confusions import ConfusionGroup
from eval_pipeline.triage.evidence import Evidence
from eval_pipeline.triage.headline import Headline
from eval_pipeline.triage.leads.lead import LeadKind
from eval_pipeline.triage.modes import UNCLASSIFIED
from eval_pipeline.triage.patterns import Pattern
from eval_pipeline.triage.ranking import RankedMode, Ranking
from eval_pipeline.triage.references import DifferenceGroup
from eval_pipeline.triage.retrieval_split import RetrievalGroup

_MOST_ROWS = 10
_MOST_GROUPS = 6
_MOST_FIELDS = 30
_MOST_FAILURES = 20
_MOST_SHORT_MODES = 4
_MOST_SHORT_ROWS = 3

_Numbers = dict[str, Callable[[RankedMode], str]]

_RANKING_COLUMNS: _Numbers = {
    "Cases": phrases.cases_of,
    "Confirmed": lambda row: f"{row.confirmed:,}",
    "Harm": lambda row: f"{row.harm:g}",
    "Priority": lambda row: f"{row.priority:,g}",
}
"""The numbers that are shown of each mode, by their header."""
_LEAD_COLUMNS: _Numbers = {
    "Cases": phrases.cases_of,
    "Could win": lambda row: phrases.could_win(row.could_win),
}


def report_document(report: Report, with_failures: bool = False) -> Document:
    """The whole report. `with_failures` adds the first failures, for a reader who cannot ask for them."""
    return Document.of(
        phrases.run_title(report),
        phrases.case_counts(report),
        _alert(report),
        _headline(report),
        _ranking(report),
        evidence_section(report.ranking, report.evidence),
        *_errors(report),
        Section("gates", "Gates", [_gates_table(report, report.gates)]) if report.gates else None,
        Section("metrics", "Metrics", [_main_metrics(report, report.metrics), *_cost_notes(report)]),
        _holdout(report),
        Section("judges", "", [block for item in report.judges.items() for block in _audit(*item)]),
        suspects_section(report.suspect_labels),
        _folded("classes", [_classes(report, check) for check, rows in report.confusion.items() if rows]),
        _folded("calibration", [_calibration(report, check) for check in report.reliability]),
        _folded("slices", [_slice(report, name) for name in report.slices]),
        Section("cases", "Every case", [_cases(report.every_case, 200)], folded=True)
        if report.every_case
        else None,
        _failures(report) if with_failures else None,
        _warnings(report, report.warnings),
    )


def short_report_document(report: Report) -> Document:
    """What decides the next step, in about one screen. Errors, stops and open gates are never left out."""
    ranking = ranking_section(report.ranking, report.evidence, report.headline, _MOST_SHORT_MODES, False)
    return Document.of(
        phrases.run_title(report),
        phrases.case_counts(report),
        _alert(report),
        _headline(report),
        replace(ranking, blocks=[*ranking.blocks, *_short_evidence(report)]),
        *_errors(report),
        _open_gates(report),
        _deciding_metrics(report),
        _first_cases(report.every_case),
        short_suspects_section(report.suspect_labels),
        _warnings(report, _short_warnings(report)),
        Section(
            "more",
            "",
            [Note("--all shows every metric, class, slice and case, and the evidence.", Tone.QUIET)],
        ),
    )


def ranking_section(
    ranking: Ranking, evidence: Evidence, headline: Headline, most: int = _MOST_ROWS, detailed: bool = True
) -> Section:
    """The ranking's table, and how far to trust it."""
    tables = [_ranking_table(ranking, evidence, most, detailed)] if ranking.rows else []
    return Section("ranking", "", [*tables, *notes(phrases.ranking_notes(ranking, headline), Tone.QUIET)])


def evidence_section(ranking: Ranking | None, evidence: Evidence) -> Section:
    """The evidence that the ranking's own rows do not show already."""
    return Section("evidence", "", [*_evidence_tables(ranking, evidence), *notes(evidence.notes, Tone.QUIET)])


def errors_table(errors: Sequence[ErrorGroup]) -> TextTable:
    rows = [TextRow([excerpt(e.cause, 200), f"{len(e.cases):,}", some(e.cases, 3)]) for e in errors]
    return TextTable("", ["Cause", "Cases", "Such as"], rows, [1]).first(_MOST_ROWS)


def metrics_table(metrics: Mapping[str, Metric], titles: Mapping[str, str]) -> TextTable:
    rows = [
        TextRow(
            [f"{name} ({titles[name]})" if name in titles else name, *_cells(metric), metric.graded_by],
            "" if name in titles else metric_choice.meaning(name, titles),
            metric_bar(name, metric),
        )
        for name, metric in metrics.items()
    ]
    return TextTable("", ["Metric", "Value", "95% interval", "Over", "By"], rows, [1])


def fields_table(evidence: Evidence) -> TextTable:
    several = len({one.check for one in evidence.fields}) > 1
    rows = []
    for one in evidence.fields:
        name = f"{one.check}: {one.field}" if several else one.field
        rows.append(TextRow([name, *_cells(one.right), *(f"{n:,}" for n in one.cases.values())]))
    headers = ["Field", "Right", "95% interval", "Over", *(fault.capitalize() for fault in Fault)]
    return TextTable("Fields that go wrong", headers, rows, [1, 4, 5, 6]).first(_MOST_FIELDS)


def details(evidence: Evidence) -> dict[str, str]:
    """Returns a few words on each group of evidence, by its name."""
    found = {}
    for group in evidence.differences:
        parts = [counted(group.results, "result")]
        if group.arguments:
            parts.append("in " + some([f"{name} ({n})" for name, n in group.arguments.items()], 3))
        if group.passed:
            parts.append(f"also in {group.passed:,} that passed")
        found[group.name] = "; ".join(parts)
    for classes in evidence.confusions:
        pair, n = next(iter(classes.pairs.items()))
        found[classes.name] = f"most often {pair} ({n:,})" if len(classes.pairs) > 1 else ""
    for answers in evidence.retrieval.groups:
        found[answers.name] = f"against {counted(answers.passed, 'right answer')}"
    return found


def metric_bar(name: str, metric: Metric, mark: float | None = None) -> Bar | None:
    """Returns a metric's bar, or None for a metric that does not run from 0 to 1.

    `mark` is a value to compare it with.
    """
    if metric.unit != "rate" and not metric_choice.is_score(name):
        return None
    label = f"{number(metric.value, metric.unit)} ({phrases.interval(metric)})"
    return _estimate_bar(label, metric.estimate, mark)


def _estimate_bar(label: str, estimate: Estimate, mark: float | None = None) -> Bar | None:
    if estimate.value is None:
        return None
    low, high = estimate.low, estimate.high
    return Bar(label, None if low is None or high is None else (low, high), estimate.value, mark)


def _cells(metric: Metric) -> list[str]:
    return [number(metric.value, metric.unit), phrases.interval(metric), phrases.basis(metric)]


def _folded(name: str, tables: Sequence[TextTable]) -> Section:
    return Section(name, "", tables, folded=True)


def _alert(report: Report) -> Section:
    """What makes all the rest misleading, and so comes first."""
    lines = [
        report.headline.warning,
        "This is a stub's run: no number here is real." if report.run.stub else "",
        report.lack_of_grades and f"Incomplete: {report.lack_of_grades}.",
    ]
    return Section("alert", "", [Note(line, Tone.UNSURE, strong=True) for line in lines if line])


def _headline(report: Report) -> Section:
    blocks: list[Block] = []
    if top := phrases.top_mode(report.ranking, report.headline):
        blocks = [*notes([top.about]), *notes([_example(report, top)], Tone.QUIET)]
    return Section(
        "headline", report.headline.title, [*blocks, *notes([report.headline.advice])], Tone.LEADING
    )


def _example(report: Report, top: RankedMode) -> str | None:
    cases = set(top.cases[:50])
    row_of = report.evidence.leads_or_symptoms if report.ranking.by_type else {}
    for failure in report.failures:
        if failure.case_id in cases and failure.reasons and row_of.get(failure.key, top.mode) == top.mode:
            reason = failure.reasons.get(top.check or "") or report.evidence.first_difference(failure.key)
            said = str(reason or next(iter(failure.reasons.values())))
            return f"Case {failure.case_id}: {excerpt(unwrapped(failure.inputs), 70)} → {excerpt(said, 90)}"
    return None


def _ranking(report: Report) -> Section:
    section = ranking_section(report.ranking, report.evidence, report.headline)
    if not report.failure_types or report.ranking.by_type:
        return section
    types = some([f"{name} {count}" for name, count in report.failure_types.items()], 8)
    return replace(section, blocks=[*section.blocks, Note(f"Failure types: {types}")])


def _ranking_table(ranking: Ranking, evidence: Evidence, most: int, detailed: bool) -> TextTable:
    """`unclassified` is always shown. Without modes there is no harm, so only the cases are counted."""
    sizes = {row.mode: (row.could_win or 0) if ranking.tells_wins else row.priority for row in ranking.rows}
    longest, detail = max(sizes.values()), details(evidence)
    numbers = _RANKING_COLUMNS
    if ranking.by_type:
        numbers = _LEAD_COLUMNS if ranking.tells_wins else {"Cases": phrases.cases_of}
    shown: list[TextRow] = []
    rest: list[TextRow] = []
    for place, row in enumerate(ranking.rows):
        cells = [row.mode, *(cell(row) for cell in numbers.values()), ", ".join(row.cases[:2])]
        length = sizes[row.mode] / longest if longest else 0
        label = f"{row.confirmed:,} confirmed, {row.proposed:,} proposed"
        bar = Bar(label, (0, length), solid=length * row.confirmed / (row.estimate.value or 1))
        line = TextRow([*cells, detail.get(row.mode, "")], row.about, bar, row.mode)
        (shown if place < most or row.mode == UNCLASSIFIED else rest).append(line)

    headers = ["What went wrong" if ranking.by_type else "Mode", *numbers, "Such as", "In detail"]
    table = TextTable("", headers, shown, range(1, len(numbers) + 1), rest=rest, scale=())
    has_details = detailed and ranking.by_type and any(row.cells[-1] for row in shown)
    return table if has_details else table.without("In detail")


def _evidence_tables(ranking: Ranking | None, evidence: Evidence) -> list[TextTable]:
    ranked = {row.mode for row in ranking.rows} if ranking and ranking.by_type else set()
    detail = details(evidence)

    def groups(
        title: str, header: str, found: Sequence[DifferenceGroup | ConfusionGroup | RetrievalGroup]
    ) -> TextTable:
        rows = [TextRow([g.name, f"{len(g.cases):,}", detail[g.name]]) for g in found if g.name not in ranked]
        return TextTable(title, [header, "Cases", "In detail"], rows, [1]).first(_MOST_GROUPS)

    by_group = ranking.unexplained_groups if ranking and not ranking.by_type else {}
    unexplained = [TextRow([name, f"{len(ids):,}", ", ".join(ids[:3])]) for name, ids in by_group.items()]
    leads = [
        TextRow([lead.name, f"{len(lead.cases):,}", phrases.could_win(lead.could_win), lead.detail])
        for lead in evidence.leads
        if lead.name not in ranked and lead.kind is not LeadKind.TYPE
    ]
    ranked |= {row.cells[0] for row in leads[:_MOST_GROUPS]}
    patterns = []
    for p in evidence.patterns:
        rates = number(p.rate, "rate"), number(p.rate_elsewhere, "rate")
        patterns.append(TextRow([p.name, f"{p.failed:,} of {p.cases:,}", *rates, p.when]))
    tables = [
        TextTable(
            "The unexplained failures", ["Group of evidence", "Cases", "Such as"], unexplained, [1]
        ).first(_MOST_GROUPS),
        TextTable("Leads", ["Lead", "Cases", "Could win", "In detail"], leads, [1, 2]).first(_MOST_GROUPS),
        groups("Wrong answers, by retrieval", "Group", evidence.retrieval.groups),
        fields_table(evidence),
        groups("How the failures' calls differ", "First difference", evidence.differences),
        groups("Classes that are confused", "Group", evidence.confusions),
        TextTable(
            "Where it fails", ["Pattern", "Failing", "Rate", "Elsewhere", "Expression"], patterns, [1, 2, 3]
        ),
    ]
    return [table for table in tables if table.rows]


def _short_evidence(report: Report) -> list[Block]:
    """Where no mode leads, the evidence is what there is to go on."""
    evidence, by_type = report.evidence, report.ranking.by_type
    blocks: list[Block] = []
    if report.headline.mode is None:
        first = _evidence_tables(report.ranking, evidence)[:1]
        blocks += [replace(table, rows=table.rows[:_MOST_SHORT_ROWS], rest=[]) for table in first]
    elif evidence.patterns and not (by_type and _is_a_lead(evidence.patterns[0], evidence)):
        clearest = evidence.patterns[0]
        blocks += notes(
            [f"Clearest pattern: {clearest.name} ({clearest.failed:,} of {clearest.cases:,} fail)."]
        )
    if by_type:
        # A ranking without modes rests on the guesses that these tell of.
        blocks += notes(evidence.setting_notes, Tone.QUIET)
    elif groups := evidence.retrieval.groups:
        blocks += notes(
            [f"Of the wrong answers, {'; '.join(f'in {len(g.cases):,} {g.name}' for g in groups)}."]
        )
    return blocks


def _is_a_lead(pattern: Pattern, evidence: Evidence) -> bool:
    """Whether one lead has most of the pattern's failures, so that it would say nothing new."""
    leads = Counter(evidence.by_failure[key].lead for key in evidence.in_pattern(pattern.name))
    return any(lead and 2 * failures > leads.total() for lead, failures in leads.items())


def _errors(report: Report) -> tuple[Section | None, Section]:
    title = f"{counted(report.cases.errored, 'case')} errored, which is no wrong answer. Run again to retry."
    stops = [Note(phrases.stop_line(*stop), Tone.BAD, strong=True) for stop in report.stopped.items()]
    stops += [Note(line, Tone.BAD, strong=True) for line in phrases.unfinished_lines(report)]
    errors = Section("errors", title, [errors_table(report.errors)], Tone.BAD) if report.errors else None
    return errors, Section("stopped", "", stops)


def _gates_table(report: Report, gates: Sequence[GateResult]) -> TextTable:
    rows = []
    for gate in gates:
        parsed, metric = Gate.parse(gate.gate), report.gated_metrics.get(gate.metric)
        meaning = metric_choice.meaning(gate.metric, report.titles)
        if parsed.side != "value":
            meaning += f" (the {parsed.side} end of its interval)"
        bar = metric_bar(gate.metric, metric, parsed.bound) if metric and not report.run.stub else None
        rows.append(TextRow([gate.gate, gate.status, phrases.gate_value(gate, report)], meaning, bar))
    return TextTable("", ["Gate", "Status", "Tested"], rows, state=1)


def _open_gates(report: Report) -> Section | None:
    if not report.gates:
        return None
    others = [gate for gate in report.gates if gate.status is not GateStatus.PASS]
    title = f"Gates: {len(report.gates) - len(others)} of {len(report.gates)} pass"
    return Section("gates", title, [_bare(_gates_table(report, others))] if others else [])


def _bare(table: TextTable) -> TextTable:
    return replace(table, headers=[""] * len(table.headers))


def _main_metrics(report: Report, metrics: Mapping[str, Metric]) -> TextTable:
    main = {name: metrics[name] for name in metric_choice.main_metrics(report) if name in metrics}
    return metrics_table(main, report.titles)


def _cost_notes(report: Report) -> list[Note]:
    overall = f"{phrases.cost_line(report.cost)}; {phrases.latency_line(report)}"
    return notes([overall, phrases.replay_line(report.cost), phrases.user_cost_line(report.cost)])


def _deciding_metrics(report: Report) -> Section:
    table = _bare(metrics_table(metric_choice.deciding_metrics(report), report.titles))
    judges = [
        Note(audit_title(check, audit), Tone.PLAIN if audit.status == "audited" else Tone.UNSURE)
        for check, audit in report.judges.items()
    ]
    blocks: list[Block] = [table, *notes(phrases.holdout_lines(report)), *_cost_notes(report), *judges]
    return Section("metrics", "Metrics, with 95% intervals", blocks)


def _holdout(report: Report) -> Section | None:
    if report.holdout is None:
        return None
    table = _main_metrics(report, report.holdout.metrics)
    return Section("holdout", "Metrics on the holdout", [table, *notes(phrases.holdout_lines(report))])


def _audit(check: str, audit: Audit) -> list[Note]:
    tone = Tone.PLAIN if audit.status == "audited" else Tone.UNSURE
    return [Note(audit_title(check, audit), tone, strong=True), *notes(audit_lines(audit))]


def _classes(report: Report, check: str) -> TextTable:
    confusion = report.confusion[check]
    scores = metric_choice.by_class(check, confusion, report.metrics)
    title, names = f"{check}, by class", list(scores)
    if len(names) > _MOST_ROWS:
        title, names = f"{title}, with the least recall first", metric_choice.weakest_first(scores, "recall")
    rows = []
    for name in names:
        recall, precision, f1 = (scores[name][kind] for kind in ("recall", "precision", "f1"))
        answers = sorted(confusion[name].items(), key=lambda answer: -answer[1])
        answered = some([f"{answer} {n:,}" for answer, n in answers], 4)
        cells = [name, _with_interval(recall), _with_interval(precision), number(f1.value), answered]
        rows.append(TextRow(cells, bar=metric_bar("recall", recall)))
    headers = ["Expected", "Recall", "Precision", "F1", "Answered"]
    return TextTable(title, headers, rows, [1, 2, 3]).first(_MOST_ROWS)


def _with_interval(metric: Metric) -> str:
    if metric.value is None:
        return "–"
    low, high = metric.estimate.low or 0, metric.estimate.high or 0
    return f"{number(metric.value, 'rate')} ({low * 100:.0f}–{high:.0%})"


def _calibration(report: Report, check: str) -> TextTable:
    rows = []
    for one in report.reliability[check]:
        rates = [number(rate, "rate") for rate in (one.confidence, one.accuracy.value)]
        interval = f"{one.accuracy.low or 0:.0%} to {one.accuracy.high or 0:.0%}"
        rows.append(TextRow([f"{one.low:.0%} to {one.high:.0%}", f"{one.n:,}", *rates, interval]))
    headers = ["Confidence", "Results", "Stated", "Right", "95% interval"]
    return TextTable(f"{check}, by stated confidence", headers, rows, [1, 2, 3])


def _slice(report: Report, name: str) -> TextTable:
    values, overall = report.slices[name], report.metrics["pass_rate"].value
    rows = []
    for value in metric_choice.weakest_first(values, "pass_rate"):
        rate = values[value]["pass_rate"]
        rows.append(TextRow([value, *_cells(rate)], bar=metric_bar("pass_rate", rate, overall)))
    headers = [name, "pass_rate", "95% interval", "Over"]
    return TextTable(f"pass_rate by {name}", headers, rows, [1]).first(_MOST_ROWS)


def _cases(cases: Sequence[CaseVerdict], width: int) -> TextTable:
    rows = [TextRow([case.case_id, case.outcome, excerpt(case.reason, width)]) for case in cases]
    return TextTable("", ["Case", "Outcome", "Why"], rows, state=1)


def _first_cases(cases: Sequence[CaseVerdict]) -> Section | None:
    """Lists a few cases whole, and otherwise the first that did not pass."""
    title = "Every case"
    if len(cases) > _MOST_SHORT_ROWS:
        cases, title = (
            [case for case in cases if case.outcome not in ("passed", "n/a")],
            "Cases that did not pass",
        )
    if len(cases) > _MOST_SHORT_ROWS:
        cases, title = cases[:_MOST_SHORT_ROWS], f"{title}, {_MOST_SHORT_ROWS} of {len(cases)}"
    return Section("cases", title, [_bare(_cases(cases, 70))]) if cases else None


def _failures(report: Report) -> Section | None:
    total = len(report.failures)
    rows = [
        TextRow(
            [one.failure.case_id, excerpt(one.question, 100), one.failure.type, excerpt(one.reason(), 120)]
        )
        for one in report.ranked_results[: min(_MOST_FAILURES, total)]
    ]
    title = counted(total, "failure")
    if len(rows) < total:
        title = f"The first {len(rows)} of {title}"
    table = TextTable("", ["Case", "Input", "Type", "Reason"], rows)
    return Section("failures", title, [table], folded=True) if rows else None


def _warnings(report: Report, warnings: Sequence[str]) -> Section:
    lines = [f"Warning: {warning}" for warning in warnings if warning != report.headline.warning]
    return Section("warnings", "", notes(lines, Tone.UNSURE))


def _short_warnings(report: Report) -> list[str]:
    """Returns the warnings, of which only the first about a repeated tool is in full.

    The others are counted.
    """
    if len(report.repeated_calls) < 2:
        return report.warnings
    first, *others = report.repeated_calls
    joined = f"{first} Likewise {counted(len(others), 'other tool')}."
    return [joined if warning == first else warning for warning in report.warnings if warning not in others]
