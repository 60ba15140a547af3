"""A comparison as Markdown: a before-and-after table for a README or a pull request."""

from collections.abc import Iterator, Sequence

from eval_pipeline.grading.metrics.changes import Change, Verdict
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report import comparison_phrases as say
from eval_pipeline.report import comparison_tables as tables
from eval_pipeline.report.comparison import Comparison, Lineup
from eval_pipeline.report.lineup_tables import lineup_notes, lineup_table
from eval_pipeline.report.markdown_parts import bold, bullets, document, fenced, fold, table, text
from eval_pipeline.report.phrases import some

_MOST_ROWS = 15
_MOST_EDITS = 5
_MOST_DIFF_LINES = 20


def comparison_markdown(comparison: Comparison) -> str:
    return document(comparison_blocks(comparison))


def standings_markdown(lineup: Lineup) -> str:
    title = f"### {text(lineup.contenders[0].run.suite)}: {len(lineup.contenders)} runs"
    found = lineup_table(lineup)
    rows = table(found.headers, found.rows, found.numeric)
    gates = (block for c in lineup.comparisons for block in _gates(c, f"Gate for {c.b.name}"))
    return document([title, rows, bullets(lineup_notes(lineup)), *gates])


def comparison_blocks(c: Comparison) -> Iterator[str]:
    yield f"### {text(c.b.name)} against {text(c.a.name)}"
    yield f"{bold(say.headline(c) + '.')} {' '.join(map(text, tables.findings(c)))}"
    yield from _gates(c, "Gate")
    every = [shown for shown in tables.change_tables(c) if shown.main]
    for shown in every[:2]:
        yield from _table(c, shown.title, shown.main, shown.note)
    lists = [f"{title}, {len(cases):,}: {some(cases, 12)}" for title, cases in tables.case_lists(c).items()]
    paired = f"Over {counted(c.paired, 'paired case')} of {c.total:,}. Intervals are 95%, and paired by case."
    yield bullets([*lists, paired, *filter(None, [tables.systems_note(c)]), *tables.caveats(c)])
    if said := say.preferred(c):
        yield f"#### {text(said.title)}"
        yield bold(said.headline + ".")
        yield bullets([*said.findings, *said.caveats])
    if rest := every[2:]:
        blocks = (block for shown in rest for block in _table(c, shown.title, shown.main, shown.note))
        titles = [shown.title.split(",")[0].rstrip("*").lower() for shown in rest]
        corrected = text(tables.CORRECTED) * any(shown.title.endswith("*") for shown in rest)
        yield fold(", ".join(titles).capitalize(), *blocks, corrected)
    if c.edits:
        yield fold("What changed", *_edits(c))


def _gates(c: Comparison, title: str) -> Iterator[str]:
    if c.broken_gate:
        rows = [[g.metric, g.status if g.status == "pass" else bold(g.status), g.reason] for g in c.all_gates]
        yield table([title, "Status", "Why"], rows)
        yield bullets(tables.excuses(c, 12))


def _table(c: Comparison, title: str, changes: Sequence[tuple[str, Change]], note: str) -> Iterator[str]:
    worst_first = sorted(
        changes, key=lambda row: (row[0] != "pass_rate", row[1].verdict is not Verdict.WORSE)
    )
    rows = []
    for name, change in worst_first[:_MOST_ROWS] if len(changes) > _MOST_ROWS else changes:
        *numbers, verdict = say.cells(name, change)
        rows.append(
            [name, *numbers, bold(verdict) if verdict in (Verdict.BETTER, Verdict.WORSE) else verdict]
        )
    yield table([title, c.a.name, c.b.name, "Change", "Interval", "Verdict"], rows, right=(1, 2, 3))
    yield f"{note} {f'And {len(changes) - len(rows):,} more.' if len(rows) < len(changes) else ''}".strip()


def _edits(c: Comparison) -> Iterator[str]:
    yield text(some([edit.what for edit in c.edits], 12))
    for edit in [edit for edit in c.edits if edit.diff][:_MOST_EDITS]:
        lines = [line if len(line) < 200 else excerpt(line, 200) for line in edit.diff.splitlines()]
        more = [f"… {len(lines) - _MOST_DIFF_LINES:,} more lines"] * (len(lines) > _MOST_DIFF_LINES)
        yield fenced("\n".join([f"# {excerpt(edit.what)}", *lines[:_MOST_DIFF_LINES], *more]), "diff")
