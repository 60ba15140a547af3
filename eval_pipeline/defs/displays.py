"""What each asset shows. A number plots across runs, so one that is unknown is left out and never 0."""

import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import dagster as dg

from eval_pipeline.defs.metadata import code_span, plain, ranking_chart, table
from eval_pipeline.defs.partitions import layout
from eval_pipeline.grading.metrics.gates import Gate
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.reporting import case_counts, cost_of, error_groups
from eval_pipeline.pipeline.view import CasePart, RunView
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.record_table import TEXT, RecordTable
from eval_pipeline.records.values import excerpt, unwrapped
from eval_pipeline.report import phrases
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.comparison_document import Detail, comparison_document
from eval_pipeline.report.cost import Cost
from eval_pipeline.report.document import Note, Section, TextTable
from eval_pipeline.report.holdout import HOLDOUT_RATE
from eval_pipeline.report.report import Report
from eval_pipeline.report.report_document import (
    errors_table,
    evidence_section,
    metrics_table,
    ranking_section,
    report_document,
)
from eval_pipeline.store.leases import leases_of
from eval_pipeline.suite.addresses import review_link, review_url
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.triage.headline import out_of_date_line

Display = dict[str, Any]

_SCHEMA = "dagster/column_schema"
_TYPE_NAMES = {TEXT: "text", "boolean": "bool", "Int64": "int", "float64": "number", "object": "json"}
_MOST_PLOTS = 60
_MOST_ROWS = 400
# Dagster folds away the entries after the 100th, and Markdown of 1,000 characters.
_MOST_CASES = 90
_WIDTH = 160


def columns(declared: RecordTable[Any], last: bool = False) -> Display:
    """Dagster shows a schema above all metadata, unless it is an ordinary entry, which comes `last`."""
    schema = [
        dg.TableColumn(name, _TYPE_NAMES[c.dtype], constraints=dg.TableColumnConstraints(nullable=c.nullable))
        for name, c in declared.columns.items()
    ]
    return {"columns" if last else _SCHEMA: dg.TableSchema(schema)}


def label_columns(file: SuiteFile) -> Display:
    """The columns of the labelled file, as suite.yaml declares them."""
    cases, schema = file.settings.cases, []
    for name in file.columns if isinstance(file, Suite) else dict.fromkeys([*cases.input, *cases.columns]):
        declared = cases.columns.get(name)
        rules = dg.TableColumnConstraints(
            nullable=declared is None or declared.optional, unique=bool(declared and declared.unique)
        )
        role = "An input: the variant sees it." if name in cases.input else None
        schema.append(dg.TableColumn(name, declared.type if declared else "text", role, rules))
    return {_SCHEMA: dg.TableSchema(schema)}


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
        **label_columns(suite),
    }


def run(analysis: Analysis) -> Display:
    view = analysis.view
    with view.store.reading() as connection:
        cost = cost_of(view, leases_of(connection, view.run.id))
    errors = error_groups(view)
    return {
        **{f"cases {state}": n for state, n in vars(case_counts(view)).items()},
        **({"errors": _table(errors_table(errors))} if errors else {}),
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
    facts = {
        f.key: {"type": f.type, "why": f.why, "input": unwrapped(f.inputs), "output": f.output}
        for f in analysis.failures
    }
    by_type = [{"type": kind, "cases": n} for kind, n in types.most_common()]
    return {**_app_link(analysis.view, "next"), **_cases(analysis.view, facts), "by type": table(by_type)}


def evidence(analysis: Analysis) -> Display:
    found = analysis.evidence
    counts = {"differences": len(found.differences), "patterns": len(found.patterns)}
    return {**_app_link(analysis.view, "ranking"), **_sections([evidence_section(None, found)]), **counts}


def proposed_modes(analysis: Analysis) -> Display:
    facts = {
        p.key: {"mode": p.mode, "proposer": p.proposer, "reason": p.reason} for p in analysis.proposed_modes
    }
    return {**_app_link(analysis.view, "next"), **_cases(analysis.view, facts)}


def confirmed_modes(analysis: Analysis) -> Display:
    findings, view = sorted(analysis.confirmed_modes, key=lambda f: not f.undecided), analysis.view
    facts = {}
    for finding in findings:
        modes = ", ".join(finding.modes) or "no mode"
        facts[finding.key] = {
            "to confirm" if finding.undecided else "modes": modes,
            "notes": " ".join(finding.notes),
        }
    undecided = len({finding.case_id for finding in findings if finding.undecided})
    return {**_app_link(view, "next"), "undecided cases": undecided, **_cases(view, facts)}


def ranking(analysis: Analysis) -> Display:
    ranked, found = analysis.ranking, analysis.evidence
    counts = dict.fromkeys(analysis.settings.modes, 0) | {row.mode: row.count for row in ranked.rows}
    plots = {plain(f"cases of {mode}"): n for mode, n in list(counts.items())[:_MOST_PLOTS]}
    return {
        **_headline(analysis),
        **_sections([ranking_section(ranked, found, analysis.headline), evidence_section(ranked, found)]),
        **(plots if analysis.view.answered_cases else {}),
    }


def metrics(analysis: Analysis) -> Display:
    changes = analysis.view.out_of_date
    notices = {"out of date": changes and out_of_date_line(changes), "warning": analysis.correctness_warning}
    shown: Display = {label: plain(text) for label, text in notices.items() if text}
    gated = {"pass_rate", *(Gate.parse(text).metric for text in analysis.settings.gates)}
    # With many classes, a plot for each would bury the rest.
    first = sorted(analysis.metrics.items(), key=lambda item: (item[0] not in gated, item[0].count(".") > 1))
    numbers = {name: float(m.value) for name, m in first[:_MOST_PLOTS] if m.value is not None}
    # A table's values are out of sight until it is scrolled sideways.
    shown |= {plain(name): value for name, value in numbers.items() if name in gated}
    shown["metrics"] = _table(metrics_table(analysis.metrics, {}))
    if analysis.suite.holdout:
        held = analysis.of_part(CasePart.HOLDOUT).metrics
        shown["holdout metrics"] = _table(metrics_table(held, {}))
        if (rate := held["pass_rate"].value) is not None:
            shown[HOLDOUT_RATE] = float(rate)
    return shown | {plain(name): value for name, value in numbers.items()}


OF_TABLES: dict[str, Callable[[Analysis], Display]] = {
    display.__name__: display
    for display in (run, grades, metrics, failures, evidence, proposed_modes, confirmed_modes, ranking)
}


def comparison(compared: Comparison) -> Display:
    verdict, *others = comparison_document(compared, Detail.MAIN).sections
    change = compared.metrics["pass_rate"].delta
    return {
        "headline": plain(verdict.title),
        "baseline run": plain(compared.a.name),
        **_sections([verdict, *others]),
        "paired cases": compared.paired,
        **({} if change is None else {"change in pass_rate": float(change)}),
    }


def report(built: Report, analysis: Analysis) -> Display:
    document, rate = report_document(built), built.metrics["pass_rate"].value
    sections = [one for one in document.sections if one.name not in ("alert", "headline") and not one.folded]
    return {
        **_headline(analysis),
        "cases": document.subtitle,
        **({} if rate is None else {"pass_rate": float(rate)}),
        **_sections(sections),
        **_cost(built.cost),
        **_lineage(analysis.view),
    }


def case_link(suite: str, run: str, case_id: str, repeat: int) -> str:
    return plain(review_link("case", suite, run, id=case_id, repeat=repeat + 1))


def _sections(sections: Iterable[Section]) -> Display:
    """Formats sections of a document: an entry for each table, and one for each section's notes."""
    entries: Display = {}
    for section in sections:
        tables = [block for block in section.blocks if isinstance(block, TextTable)]
        entries |= {plain(one.title.lower() or f"{section.name} table"): _table(one) for one in tables}
        lines = [
            b.text if isinstance(b, Note) else b.title for b in section.blocks if not isinstance(b, TextTable)
        ]
        if lines:
            entries[section.name] = plain("\n".join(lines))
    return entries


def _table(found: TextTable) -> dg.MetadataValue[Any]:
    return table(
        [dict(zip(found.headers, row.cells, strict=True)) for row in found.rows + found.rest], _MOST_ROWS
    )


def _headline(analysis: Analysis) -> Display:
    chart = {"chart": ranking_chart(analysis.ranking)} if analysis.ranking.rows else {}
    return {"headline": plain(analysis.headline.text), **_app_link(analysis.view, "ranking"), **chart}


def _app_link(view: RunView, page: str) -> Display:
    link = {"review app": dg.MetadataValue.url(review_link(page, view.suite.name, view.run.name))}
    start = {"start it with": plain(f"eval-pipeline review {shlex.quote(str(view.suite.folder))}")}
    return link if review_url(view.suite.name) else link | start


def _cases(view: RunView, facts: Mapping[tuple[str, int], Mapping[str, Any]]) -> Display:
    """An entry for each result, with a link to it in the review app, which Dagster's tables cannot hold."""
    entries: Display = {}
    for (case_id, repeat), own in list(facts.items())[:_MOST_CASES]:
        label = f"case {excerpt(plain(case_id), 40)}"
        if repeat or view.scope.repeats > 1:
            label += f", repeat {repeat + 1}"
        if label in entries:
            label += f" ({len(entries) + 1})"
        link = f"[Review this case](<{case_link(view.suite.name, view.run.name, case_id, repeat)}>)"
        lines = [
            f"{name}: {code_span(text)}" for name, v in own.items() if (text := excerpt(plain(v), _WIDTH))
        ]
        entries[label] = dg.MetadataValue.md("  \n".join([link, *lines]))
    if len(facts) > _MOST_CASES:
        entries["more"] = f"and {len(facts) - _MOST_CASES:,} more, in the review app"
    return entries


def _cost(cost: Cost) -> Display:
    total = cost.total
    known = {
        "cost in USD": cost.usd,
        "input tokens": total.input_tokens,
        "output tokens": total.output_tokens,
    }
    line = "; ".join(filter(None, [phrases.cost_line(cost), phrases.replay_line(cost)]))
    return {"cost": line, **({} if cost.usd is None else known)}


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
