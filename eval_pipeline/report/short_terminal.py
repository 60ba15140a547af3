"""The part of a report that decides the next step, in about one screen."""

import re
from collections.abc import Iterator
from dataclasses import replace

from rich.console import Console, RenderableType

from eval_pipeline.grading.metrics.gates import GateStatus
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report import holdout_phrases, phrases, terminal
from eval_pipeline.report.judges import audit_title
from eval_pipeline.report.metric_choice import deciding_metrics
from eval_pipeline.report.report import Report
from eval_pipeline.report.report_tables import evidence_tables, metrics_table, ranking_table
from eval_pipeline.report.terminal_parts import heading, table, text

_MOST_MODES = 4
_MOST_ROWS = 3
_OF_A_REPEATED_CALL = re.compile(r"`.*` called \d+ times with identical input")


def print_short_report(report: Report, console: Console) -> None:
    """Errors, stops and gates that did not pass are never left out."""
    sections = (_ranking, _evidence, terminal.errors, _gates, _metrics, _cases, _warnings)
    terminal.print_sections(report, console, sections)
    console.print(text("--all shows every metric, class, slice and case, and the evidence.", "dim"))


def _ranking(report: Report) -> Iterator[RenderableType]:
    ranking = report.ranking
    yield from terminal.headline(report)
    if ranking.rows:
        found = ranking_table(ranking, report.evidence, _MOST_MODES)
        width = 3 if ranking.by_type else len(found.headers)
        yield table(found.headers[:width], [row[:width] for row in found.rows], found.numeric)
        if found.more:
            yield text(f"and {found.more:,} more", "dim")
    yield from (text(note, "dim") for note in phrases.ranking_notes(ranking, report.headline))


def _evidence(report: Report) -> Iterator[RenderableType]:
    """Where no mode leads, the evidence is what there is to go on."""
    if report.headline.mode is None:
        for found in evidence_tables(report.ranking, report.evidence)[:1]:
            yield from terminal.table_parts(replace(found, rows=found.rows[:_MOST_ROWS], more=0))
    else:
        for p in report.evidence.patterns[:1]:
            yield text(f"Clearest pattern: {p.name} ({p.failed:,} of {p.cases:,} fail).")
    if not report.ranking.by_type and (groups := report.evidence.retrieval.groups):
        yield text(f"Of the wrong answers, {'; '.join(f'in {len(g.cases):,} {g.name}' for g in groups)}.")
    # A note that names a setting tells of a guess, on which a ranking without modes rests.
    guesses = [note for note in report.evidence.notes if "`evidence." in note and report.ranking.by_type]
    yield from (text(note, "dim") for note in guesses)


def _gates(report: Report) -> Iterator[RenderableType]:
    open_gates = [gate for gate in report.gates if gate.status is not GateStatus.PASS]
    if report.gates:
        yield heading(f"Gates: {len(report.gates) - len(open_gates)} of {len(report.gates)} pass")
    if open_gates:
        yield terminal.gates_table(report, open_gates)


def _metrics(report: Report) -> Iterator[RenderableType]:
    found = metrics_table(report, deciding_metrics(report))
    yield heading(found.title + ", with 95% intervals")
    yield table([""] * len(found.headers), found.rows, found.numeric)
    yield from map(text, holdout_phrases.report_lines(report))
    yield text(f"{phrases.cost_line(report.cost)}; {phrases.latency_line(report)}")
    if of_user := phrases.user_cost_line(report.cost):
        yield text(of_user)
    for check, audit in report.judges.items():
        yield text(audit_title(check, audit), "" if audit.status == "audited" else "yellow")


def _cases(report: Report) -> Iterator[RenderableType]:
    """Of a few cases, all; otherwise the first that did not pass."""
    cases = report.every_case
    others = cases if len(cases) <= _MOST_ROWS else [case for case in cases if case.outcome != "passed"]
    if shown := others[:_MOST_ROWS]:
        more = f", {len(shown)} of {len(others)}" if len(shown) < len(others) else ""
        yield heading("Every case" if others is cases else f"Cases that did not pass{more}")
        yield table([""] * 3, [[c.case_id, terminal.state(c.outcome), excerpt(c.reason, 70)] for c in shown])


def _warnings(report: Report) -> Iterator[RenderableType]:
    """Each tool that was called repeatedly has a warning. Those after the first are only counted."""
    repeats = list(filter(_OF_A_REPEATED_CALL.match, report.warnings))
    yield text("")
    for warning in report.warnings:
        if warning not in (report.headline.warning, *repeats[1:]):
            more = f" Likewise {counted(len(repeats) - 1, 'other tool')}." if warning in repeats[:-1] else ""
            yield text(f"Warning: {warning}{more}", "yellow")
