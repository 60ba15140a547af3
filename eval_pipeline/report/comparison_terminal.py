"""A comparison in the terminal: the answer first, then what moved."""

from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.text import Text

from eval_pipeline.grading.metrics.changes import Change
from eval_pipeline.records.values import counted
from eval_pipeline.report import comparison_phrases as say
from eval_pipeline.report import comparison_tables as tables
from eval_pipeline.report.comparison import Comparison, Lineup
from eval_pipeline.report.lineup_tables import lineup_notes, lineup_table
from eval_pipeline.report.phrases import some
from eval_pipeline.report.terminal_parts import heading, table, text

_STYLES = {"better": "green", "pass": "green", "worse": "red", "fail": "red", "incomplete": "yellow"}
_MOST_CASES = 8
_MOST_ROWS = 6
_MOST_EDITS = 4
_MOST_DIFF_LINES = 6


def print_comparison(comparison: Comparison, console: Console, gate: bool, everything: bool = False) -> None:
    """Without `everything`, long lists are cut, and rows that say "unclear" are left out."""
    for part in _parts(comparison, gate, everything):
        console.print(part, soft_wrap=isinstance(part, Text))


def print_lineup(lineup: Lineup, console: Console, gate: bool, everything: bool = False) -> None:
    """With `everything`, each comparison follows whole."""
    found = lineup_table(lineup, () if everything else ("Change", "Interval", "Latency"))
    verdict = found.headers.index("Verdict")
    rows = [[*row[:verdict], _marked(row[verdict]), *row[verdict + 1 :]] for row in found.rows]
    console.print(text(f"{lineup.contenders[0].run.suite}: {len(rows)} runs", "bold"))
    console.print(table(found.headers, rows, found.numeric))
    console.print(text("\n" + "\n".join(lineup_notes(lineup))), soft_wrap=True)
    for c in lineup.comparisons if gate else ():
        for part in _gates(c, f"Gate for {c.b.name}", everything):
            console.print(part, soft_wrap=isinstance(part, Text))
    for c in lineup.comparisons if everything else ():
        console.print()
        print_comparison(c, console, False, True)
    if not everything:
        console.print(text("--all adds latency, the size of each change, and each comparison whole.", "dim"))


def _parts(c: Comparison, gate: bool, everything: bool) -> Iterator[RenderableType]:
    yield text(
        f"{c.b.suite}: {c.b.name} against {c.a.name}, {c.paired:,} of {counted(c.total, 'case')} paired"
    )
    if systems := tables.systems_note(c):
        yield text(systems)
    yield heading(say.headline(c), f"bold {_STYLES.get(say.leading(c)[1].verdict or '', '')}")
    if c.target is not None:
        mode = c.modes[c.target]
        yield from (
            text(f"{what} {some(ids, 10)}.")
            for what, ids in (
                ("Gone from", mode.gone),
                ("New in", mode.new),
                ("Still failing, and counted until they are decided:", mode.undecided),
            )
            if ids
        )
        yield text(say.sentence("pass_rate", c.metrics["pass_rate"]))
    yield from (text(line, "red" * tables.is_bad_news(line)) for line in tables.findings(c))
    for title, cases in tables.case_lists(c).items():
        yield text(f"{title}, {len(cases):,}: {some(cases, len(cases) if everything else _MOST_CASES)}")
    if gate:
        yield from _gates(c, "Gate", everything)
    yield from _every_table(c) if everything else _deciding_table(c)
    if said := say.preferred(c, c.total if everything else _MOST_CASES):
        yield heading(said.title)
        yield text(said.headline, f"bold {_STYLES.get(said.verdict or '', '')}")
        yield from map(text, said.findings)
        yield from (text(line, "yellow") for line in said.caveats)
    yield heading("What changed")
    yield from _edits(c, everything)
    if notes := tables.caveats(c):
        yield heading("\n".join(notes), "yellow")
    if not everything:
        yield heading(
            '--all shows every row, also those that say "unclear", and every case and changed line.', "dim"
        )


def _deciding_table(c: Comparison) -> Iterator[RenderableType]:
    """The headline has said `pass_rate` and the target already."""
    rows = [row for row in tables.deciding_rows(c) if row[0] not in ("pass_rate", c.target)]
    if shown := rows[:_MOST_ROWS]:
        yield from _table("What moved", shown, "95% interval")
        if len(rows) > len(shown):
            yield text(f"and {len(rows) - len(shown):,} more", "dim")
        if any(name.endswith("*") for name, _ in shown):
            yield text(tables.CORRECTED, "dim")


def _every_table(c: Comparison) -> Iterator[RenderableType]:
    for shown in tables.change_tables(c, everything=True):
        yield from _table(shown.title, shown.main, "interval")
        if shown.note:
            yield text(shown.note, "dim")
    if c.paired:
        yield text(f"\nIntervals are 95%, and paired by case.\n{tables.CORRECTED}", "dim")


def _table(title: str, changes: list[tuple[str, Change]], interval: str) -> Iterator[RenderableType]:
    rows = [[name, *say.cells(name, change)] for name, change in changes]
    yield text("")
    headers = [title, "before", "after", "change", interval, "verdict"]
    yield table(headers, [[*row[:-1], _marked(row[-1])] for row in rows], right=(1, 2, 3))


def _edits(c: Comparison, everything: bool) -> Iterator[Text]:
    if not c.edits:
        yield text("Nothing in the variant's settings or files.")
    edits = c.edits if everything else c.edits[:_MOST_EDITS]
    room = _MOST_DIFF_LINES // max(1, sum(bool(edit.diff) for edit in edits))
    for edit in edits:
        lines = edit.diff.splitlines()
        changed = [line for line in lines if line.startswith(("+", "-"))]
        cut = not everything and len(changed) > room
        yield text(edit.what + f" ({counted(len(changed), 'line')})" * cut)
        for line in lines if everything else changed[:room]:
            short = line if everything or len(line) <= 98 else line[:97] + "…"
            yield text(f"  {short}", {"+": "green", "-": "red"}.get(line[:1], "dim"))
    if len(c.edits) > len(edits):
        yield text(f"and {len(c.edits) - len(edits):,} more", "dim")


def _gates(c: Comparison, title: str, everything: bool) -> Iterator[RenderableType]:
    yield heading(title)
    yield table(["", "", ""], [[_marked(gate.status), gate.metric, gate.reason] for gate in c.all_gates])
    yield from map(text, tables.excuses(c, len(c.broken) if everything else _MOST_CASES))


def _marked(word: str) -> Text:
    return text(word, _STYLES.get(word, ""))
