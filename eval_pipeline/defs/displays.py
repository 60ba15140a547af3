"""What each asset shows. A number plots across runs, so one that is unknown is left out and never 0."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from eval_pipeline.defs.case_links import app_link, case_entries
from eval_pipeline.defs.metadata import plain, ranking_chart, table
from eval_pipeline.defs.partitions import layout
from eval_pipeline.grading.metrics.gates import Gate
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.reporting import case_counts, cost_of, error_groups
from eval_pipeline.pipeline.view import CasePart, RunView
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.values import unwrapped
from eval_pipeline.report import comparison_phrases, holdout_gain_phrases, holdout_phrases, phrases
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.cost import Cost
from eval_pipeline.report.holdout import HOLDOUT_RATE
from eval_pipeline.report.report import Report
from eval_pipeline.report.report_tables import TextTable, cells, evidence_tables
from eval_pipeline.store.leases import leases_of
from eval_pipeline.suite.suite import Suite

Display = dict[str, Any]
_MOST_PLOTS = 60


def labels(suite: Suite) -> Display:
    counts = [
        {"column": column, "class": value, "cases": n}
        for column, values in suite.class_counts().items()
        for value, n in values.items()
    ]
    notes = {"notes": table([{"note": note} for note in suite.notes])} if suite.notes else {}
    return {
        "dagster/row_count": len(suite.cases),
        "class counts": table(counts),
        "snapshot of" if suite.settings.cases.asset else "file": plain(suite.settings.cases.origin),
        "partitions": layout(suite),
        **notes,
    }


def run(view: RunView) -> Display:
    with view.store.reading() as connection:
        cost = cost_of(view, leases_of(connection, view.run.id))
    errors = [
        {"cause": group.cause, "count": len(group.cases), "cases": phrases.some(group.cases, 20)}
        for group in error_groups(view)
    ]
    return {
        **{f"cases {state}": n for state, n in vars(case_counts(view)).items()},
        **({"errors": table(errors)} if errors else {}),
        **_cost(cost),
        **_lineage(view),
    }


def grades(analysis: Analysis) -> Display:
    rows = []
    for name in analysis.settings.checks:
        counts = Counter(g.grades[name].outcome for g in analysis.grades if name in g.grades)
        rows.append({"check": name, **{str(outcome): counts[outcome] for outcome in Outcome}})
    outcomes = Counter(graded.outcome for graded in analysis.grades)
    return {"by check": table(rows), **{str(outcome): outcomes[outcome] for outcome in Outcome}}


def failures(analysis: Analysis) -> Display:
    types = Counter(kind for kind, _ in {(f.type, f.case_id): None for f in analysis.failures})
    rows = [
        (
            f.case_id,
            f.repeat,
            {
                "type": f.type,
                "why": f.why,
                "input": unwrapped(f.inputs),
                "output": f.output,
            },
        )
        for f in analysis.failures
    ]
    by_type = [{"type": kind, "cases": n} for kind, n in types.most_common()]
    return {**app_link(analysis.view, "next"), **case_entries(analysis.view, rows), "by type": table(by_type)}


def evidence(analysis: Analysis) -> Display:
    found = analysis.evidence
    counts = {"differences": len(found.differences), "patterns": len(found.patterns)}
    notes = {"notes": plain(" ".join(found.notes))} if found.notes else {}
    return {**app_link(analysis.view, "ranking"), **_tables(evidence_tables(None, found)), **counts, **notes}


def proposed_modes(analysis: Analysis) -> Display:
    rows = [
        (p.case_id, p.repeat, {"mode": p.mode, "proposer": p.proposer, "reason": p.reason})
        for p in analysis.proposed_modes
    ]
    return {**app_link(analysis.view, "next"), **case_entries(analysis.view, rows)}


def confirmed_modes(analysis: Analysis) -> Display:
    findings, view = sorted(analysis.confirmed_modes, key=lambda f: not f.undecided), analysis.view
    rows = [
        (
            f.case_id,
            f.repeat,
            {
                "to confirm" if f.undecided else "modes": ", ".join(f.modes) or "no mode",
                "notes": " ".join(f.notes),
            },
        )
        for f in findings
    ]
    undecided = len({finding.case_id for finding in findings if finding.undecided})
    return {**app_link(view, "next"), "undecided cases": undecided, **case_entries(view, rows)}


def ranking(analysis: Analysis) -> Display:
    counts = dict.fromkeys(analysis.settings.modes, 0) | {r.mode: r.count for r in analysis.ranking.rows}
    plots = {plain(f"cases of {mode}"): n for mode, n in list(counts.items())[:_MOST_PLOTS]}
    return {
        "headline": plain(analysis.headline.text),
        **app_link(analysis.view, "ranking"),
        **_ranking(analysis),
        **(plots if analysis.answered_cases else {}),
    }


def metrics(analysis: Analysis) -> Display:
    gated = {Gate.parse(text).metric for text in analysis.settings.gates}
    # With many classes, a plot for each would bury the rest.
    first = sorted(analysis.metrics.items(), key=lambda item: (item[0] not in gated, item[0].count(".") > 1))
    plots = {plain(name): float(m.value) for name, m in first[:_MOST_PLOTS] if m.value is not None}
    warning = {"warning": plain(analysis.correctness_warning)} if analysis.correctness_warning else {}
    return {**warning, "metrics": _metrics_table(analysis.metrics), **_holdout_metrics(analysis), **plots}


def _holdout_metrics(analysis: Analysis) -> Display:
    if not analysis.suite.holdout:
        return {}
    held = analysis.of_part(CasePart.HOLDOUT).metrics
    rate = held["pass_rate"].value
    return {"holdout metrics": _metrics_table(held), **({} if rate is None else {HOLDOUT_RATE: float(rate)})}


def _metrics_table(found: Mapping[str, Metric]) -> Any:
    columns = ("metric", "value", "95% interval", "over")
    return table([dict(zip(columns, [name, *cells(m)], strict=True)) for name, m in found.items()], most=400)


def comparison(compared: Comparison) -> Display:
    words = ("baseline", "variant", "change", "interval", "verdict")
    rows = [
        {"of": name, **dict(zip(words, comparison_phrases.cells(name, change), strict=True))}
        for name, change in comparison_phrases.all_changes(compared)
    ]
    rate = compared.metrics["pass_rate"]
    notes = [comparison_phrases.power_note("pass_rate", rate), *compared.warnings]
    notes += [f"Not paired, {why}: {phrases.some(ids)}." for why, ids in compared.unpaired.items()]
    return {
        "headline": plain(comparison_phrases.headline(compared)),
        **_holdout(holdout_gain_phrases.comparison_lines(compared)),
        "baseline run": plain(compared.a.name),
        "changes": table(rows, most=400),
        "fixed": plain(phrases.some(compared.fixed, 50) or "none"),
        "broken": plain(phrases.some(compared.broken, 50) or "none"),
        "differences": plain(", ".join(edit.what for edit in compared.edits) or "none"),
        "paired cases": compared.paired,
        **({} if rate.delta is None else {"change in pass_rate": float(rate.delta)}),
        **({"notes": plain(" ".join(filter(None, notes)))} if any(notes) else {}),
    }


def report(built: Report, analysis: Analysis) -> Display:
    gates = [{"gate": g.gate, "status": g.status, "at": phrases.gate_value(g, built)} for g in built.gates]
    warnings = [*(stop.message for stop in built.stopped.values()), *built.warnings]
    rate = built.metrics["pass_rate"]
    shown = f"{phrases.number(rate.value, rate.unit)} ({phrases.interval(rate)}; {phrases.basis(rate)})"
    return {
        "headline": plain(built.headline.text),
        **app_link(analysis.view, "ranking"),
        "cases": phrases.case_counts(built),
        **({} if rate.value is None else {"passed": shown, "pass_rate": float(rate.value)}),
        **_holdout(holdout_phrases.report_lines(built)),
        **_ranking(analysis),
        "gates": table(gates),
        **({"warnings": table([{"warning": text} for text in warnings])} if warnings else {}),
        **_cost(built.cost),
        **_lineage(analysis.view),
    }


def _holdout(lines: list[str]) -> Display:
    return {"holdout": plain(" ".join(lines))} if lines else {}


def _tables(tables: list[TextTable]) -> Display:
    return {
        found.title.lower(): table([dict(zip(found.headers, row, strict=True)) for row in found.rows])
        for found in tables
    }


def _ranking(analysis: Analysis) -> Display:
    ranked = analysis.ranking
    columns = ("mode", "priority", "count", "harm", "confirmed")
    rows = [{column: getattr(row, column) for column in columns} for row in ranked.rows]
    if any(row.estimated for row in ranked.rows):
        rows = [
            shown | {"estimate": phrases.cases_of(row)} for shown, row in zip(rows, ranked.rows, strict=True)
        ]
    if not rows:
        return {"ranking": table(rows)}
    notes = plain(" ".join(phrases.ranking_notes(ranked, analysis.headline)))
    return {
        "chart": ranking_chart(ranked),
        "ranking": table(rows),
        **({"notes": notes} if notes else {}),
        **_tables(evidence_tables(ranked, analysis.evidence)),
    }


def _cost(cost: Cost) -> Display:
    total = cost.total
    known = {
        "cost in USD": cost.usd,
        "input tokens": total.input_tokens,
        "output tokens": total.output_tokens,
    }
    return {"cost": phrases.cost_line(cost), **({} if cost.usd is None else known)}


def _lineage(view: RunView) -> Display:
    run = view.run
    facts = {
        "parent run": run.parent,
        "changed since": ", ".join(run.changes) or (run.parent and "nothing"),
        "mixed": "it holds results of more than one fingerprint" if run.mixed else None,
        "git commit": run.git_commit,
        "fingerprint": run.fingerprint,
        "Dagster runs": phrases.some(run.dagster_runs[::-1], 10),
    }
    return {name: plain(fact) for name, fact in facts.items() if fact}
