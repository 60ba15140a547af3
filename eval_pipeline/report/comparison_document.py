"""Chooses what a comparison says: the answer first, then what moved, then what was edited."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from eval_pipeline.grading.metrics.changes import Change, Verdict
from eval_pipeline.records.values import counted, from_difference
from eval_pipeline.report import comparison_phrases as say
from eval_pipeline.report.comparison import Comparison, Lineup
from eval_pipeline.report.document import (
    Bar,
    Block,
    Diff,
    Document,
    Note,
    Section,
    TextRow,
    TextTable,
    Tone,
    notes,
)
from eval_pipeline.report.metric_choice import is_main, lesser_repeat_metrics
from eval_pipeline.report.phrases import dollars, duration, number, some
from eval_pipeline.report.preference_phrases import preference_text
from eval_pipeline.report.system_names import system_columns

_UNBACKED = "A mode gets a verdict once a check counts it, or both runs are reviewed alike."
_CORRECTED = "* Intervals are wider here, since among many rows one would otherwise stand out by chance."


@dataclass(frozen=True)
class _Limits:
    """How much of each long list is shown."""

    cases: int
    rows: int
    edits: int
    diff_lines: int


class Detail(Enum):
    """How much a comparison shows."""

    SHORT = auto()
    """One screen: only the rows that moved."""
    MAIN = auto()
    """What fits in a pull request's comment."""
    PAGE = auto()
    ALL = auto()


_LIMITS = {
    Detail.SHORT: _Limits(cases=8, rows=6, edits=4, diff_lines=6),
    Detail.MAIN: _Limits(cases=12, rows=15, edits=5, diff_lines=20),
    Detail.PAGE: _Limits(cases=200, rows=400, edits=20, diff_lines=80),
    Detail.ALL: _Limits(cases=10**9, rows=10**9, edits=10**9, diff_lines=10**9),
}


def comparison_document(c: Comparison, detail: Detail, gate: bool = False) -> Document:
    """The gates are shown under `gate`, and whenever there is one on broken cases."""
    limits = _LIMITS[detail]
    more = '--all shows every row, also those that say "unclear", and every case and changed line.'
    return Document.of(
        f"{c.b.suite}: {c.b.name} against {c.a.name}, {c.paired:,} of {counted(c.total, 'case')} paired",
        _systems_note(c),
        _verdict(c, limits),
        _gates(c, "Gate", limits) if gate or c.broken_gate else None,
        *([_what_moved(c)] if detail is Detail.SHORT else _changes(c, detail)),
        *_preferences(c, limits),
        Section("edits", "What changed", _edits(c, detail), folded=detail is Detail.MAIN),
        Section("caveats", "", notes(_caveats(c), Tone.UNSURE)),
        Section("more", "", [Note(more, Tone.QUIET)]) if detail is Detail.SHORT else None,
    )


def lineup_document(lineup: Lineup, detail: Detail, gate: bool = False) -> Document:
    """One table of several runs, each against the first."""
    table, more = lineup_table(lineup), None
    if detail is Detail.SHORT:
        table = table.without("Change", "Interval", "Latency")
        more = "--all adds latency, the size of each change, and each comparison whole."
    gated = (c for c in lineup.comparisons if gate or c.broken_gate)
    return Document.of(
        f"{lineup.contenders[0].run.suite}: {len(lineup.contenders)} runs",
        "",
        Section("lineup", "", [table, *notes(lineup_notes(lineup))]),
        *(_gates(c, f"Gate for {c.b.name}", _LIMITS[detail]) for c in gated),
        Section("more", "", notes([more], Tone.QUIET)),
    )


def lineup_table(lineup: Lineup) -> TextTable:
    """A row for each run, with its model and its prompt where its settings name them."""
    system_headers, systems = system_columns([one.system for one in lineup.contenders])
    rows = []
    for one, system, comparison in zip(lineup.contenders, systems, [None, *lineup.comparisons], strict=True):
        value, low, high = (
            number(n, "rate") for n in (one.pass_rate.value, one.pass_rate.low, one.pass_rate.high)
        )
        if one.ungraded:
            value += f" ({one.ungraded:,} ungraded)"
        change = say.cells(*say.leading(comparison))[2:] if comparison else ["", "", ""]
        cost = "unknown" if one.cost is None else dollars(one.cost * 1000)
        seconds = "–" if one.seconds is None else duration(one.seconds)
        rows.append(TextRow([one.run.name, *system, value, f"{low} to {high}", *change, cost, seconds]))
    headers = ["Run", *system_headers, "Pass rate", "95% interval", "Change", "Interval", "Verdict"]
    headers += ["Cost per 1,000", "Latency"]
    numeric = [headers.index(header) for header in ("Pass rate", "Change", "Cost per 1,000", "Latency")]
    return TextTable("", headers, rows, numeric, state=headers.index("Verdict"))


def lineup_notes(lineup: Lineup) -> list[str]:
    first, comparisons = lineup.contenders[0].run.name, lineup.comparisons
    held = ", besides the holdout" if comparisons[0].holdout else ""
    corrected = f", and corrected for {len(comparisons)} comparisons" if len(comparisons) > 1 else ""
    lines = [
        f"On the {counted(lineup.cases, 'case')} that all were run on{held}. "
        f"Changes are in {say.leading(comparisons[0])[0]}, against {first}{corrected}."
    ]
    lines += [
        f"{one.beaten_by} costs no more than {one.run.name} and passed no less."
        for one in lineup.contenders
        if one.beaten_by
    ]
    for c in comparisons if corrected else ():
        moved = f"{c.b.name}: {len(c.fixed):,} fixed, {len(c.broken):,} broken."
        lines.append(" ".join([moved, *(note.text for note in [*say.holdout_notes(c), *_what_is_worse(c)])]))
        lines += _caveats(c)
    return list(dict.fromkeys(lines))


def excuses(c: Comparison, most: int) -> list[str]:
    """Returns the broken cases that `--max-broken` excused, a line for each reason."""
    by_reason: dict[str, list[str]] = {}
    for case, why in c.broken_gate.excused.items() if c.broken_gate else ():
        by_reason.setdefault(why, []).append(case)
    return [f"Excused as flaky: {some(cases, most)} ({why})." for why, cases in by_reason.items()]


@dataclass(frozen=True)
class _ChangeGroup:
    """The changes of one kind, such as the modes'."""

    name: str
    title: str
    main: list[tuple[str, Change]]
    others: list[tuple[str, Change]]
    """The rows that did not move, or that moved least clearly."""
    corrected: bool
    """Whether the group's intervals are widened for the number of its rows."""


def _change_groups(c: Comparison, everything: bool = False) -> list[_ChangeGroup]:
    """With `everything`, all rows are main ones."""
    accuracies = (name for name in c.metrics if name.endswith(".accuracy") and name not in c.of_classes)
    named = {"pass_rate", c.target, *accuracies, *(gate.metric for gate in c.gates)}
    named |= {name for name, _ in say.all_changes(c) if everything}

    def group(
        name: str, title: str, changes: Iterable[tuple[str, Change]], room: int, corrected: bool = False
    ) -> _ChangeGroup:
        """Shows the named rows, those with a clear verdict, and as many that moved as fit in `room`."""
        known = [(name, change) for name, change in changes if change.n]
        first = {name for name, d in known if name in named or d.verdict in (Verdict.BETTER, Verdict.WORSE)}
        rest = [row for row in known if row[0] not in first and (row[1].delta or room >= len(known))]
        rest.sort(key=lambda row: -abs(row[1].delta or 0))
        first |= {name for name, _ in rest[: max(0, room - len(first))]}
        main, others = ([row for row in known if (row[0] in first) is leads] for leads in (True, False))
        return _ChangeGroup(name, title, main, others, corrected)

    modes = [(n, mode.change) for n, mode in c.modes.items() if mode.change.a or mode.change.b or n in named]
    scores = [
        (name, change)
        for name, change in c.metrics.items()
        if name not in (*c.of_classes, *say.EFFORT) and (name in named or is_main(name, c.metrics))
    ]
    classes = [row for row in c.metrics.items() if row[0] in c.of_classes]
    slices = [(f"{name} = {value}", d) for name, of in c.slices.items() for value, d in of.items()]
    effort = [(name, d) for name in say.EFFORT if (d := c.metrics.get(name)) and (d.a or d.b)]
    parts = "Classes and fields" if any(".field." in name for name in c.of_classes) else "Classes"
    groups = [
        group("metrics", "Metrics", scores, 8),
        group("modes", "Modes, in cases", modes, 10),
        group("types", "Failure types, in cases", c.failure_types.items(), 3, corrected=True),
        group("classes", parts, classes, 3, corrected=True),
        group("slices", "Slices", slices, 3, corrected=True),
        group("effort", "Cost and effort", effort, len(effort)),
    ]
    return [one for one in groups if one.main or one.others]


def _verdict(c: Comparison, limits: _Limits) -> Section:
    """The headline, what these cases can detect, and all that is better or worse."""
    lines: list[str | None] = []
    if c.target is not None:
        mode = c.modes[c.target]
        lists = {
            "Gone from": mode.gone,
            "New in": mode.new,
            "Still failing, and counted until they are decided:": mode.undecided,
        }
        lines += [f"{what} {some(ids, 10)}." for what, ids in lists.items() if ids]
        lines.append(say.sentence("pass_rate", c.metrics["pass_rate"]))

    lesser = lesser_repeat_metrics(c.metrics)
    listed = (row for group in _change_groups(c) for row in group.main if row[0] not in lesser)
    better = list(dict.fromkeys(name for name, change in listed if change.verdict is Verdict.BETTER))
    findings = [say.power_note(*say.leading(c)), f"Better: {some(better, 8)}." if better else None]
    cases = [f"{title}, {len(ids):,}: {some(ids, limits.cases)}" for title, ids in _case_lists(c).items()]
    blocks = [*notes(lines), *say.holdout_notes(c), *notes(findings), *_what_is_worse(c), *notes(cases)]
    return Section("verdict", say.headline(c), blocks, Tone.of_state(say.leading(c)[1].verdict))


def _what_is_worse(c: Comparison) -> list[Note]:
    """Cases can break though no rate moves beyond chance, so those are counted too."""
    if not c.paired:
        return []
    worse = list(
        dict.fromkeys(name for name, change in say.all_changes(c) if change.verdict is Verdict.WORSE)
    )
    if worse := worse + [f"{name} on the holdout" for name in say.worse_on_holdout(c)]:
        return [Note(f"Worse: {some(worse, 8)}.", Tone.BAD)]
    lost = [
        f"{counted(n, 'case')} {one if n == 1 else many}"
        for how, one, many in (
            ("broken", "that passed now fails", "that passed now fail"),
            ("worsened", "fails more often", "fail more often"),
            ("no_longer_graded", "that passed has no grade now", "that passed have no grade now"),
        )
        if (n := len(getattr(c, how)) + getattr(c.holdout, how, 0))
    ]
    if lost:
        return [Note(f"No number is worse beyond chance, but {' and '.join(lost)}.", Tone.BAD)]
    return [Note("Nothing is shown to be worse.")]


def _gates(c: Comparison, title: str, limits: _Limits) -> Section:
    rows = [TextRow([gate.metric, gate.status, gate.reason]) for gate in c.all_gates]
    table = TextTable("", [title, "Status", "Why"], rows, state=1)
    return Section("gate", "", [table, *notes(excuses(c, limits.cases))])


def moved_rows(c: Comparison) -> list[tuple[str, Change, bool]]:
    """Returns the rows that are worse, then the better, then the modes that moved with no verdict.

    Each has its name, its change, and whether its interval is corrected. `pass_rate` and the target are
    left out, since the headline says them.
    """
    left_out = {"pass_rate", c.target, *lesser_repeat_metrics(c.metrics)}
    moved: dict[str, tuple[str, Change, bool]] = {}
    for group in _change_groups(c):
        for name, change in group.main:
            is_clear = change.verdict in (Verdict.BETTER, Verdict.WORSE)
            if name not in left_out and (is_clear or (change.verdict is None and change.delta)):
                moved.setdefault(name, (name, change, group.corrected))
    return sorted(moved.values(), key=lambda row: (row[1].verdict is not Verdict.WORSE, not row[1].verdict))


def _what_moved(c: Comparison) -> Section | None:
    if not (moved := moved_rows(c)):
        return None
    rows = [TextRow([name + "*" * corrected, *say.cells(name, change)]) for name, change, corrected in moved]
    most = _LIMITS[Detail.SHORT].rows
    note = _CORRECTED if any(corrected for *_, corrected in moved[:most]) else None
    table = _changes_table("What moved", ("Before", "After"), rows).first(most)
    return Section("changes", "", [table, *notes([note], Tone.QUIET)])


def _changes(c: Comparison, detail: Detail) -> list[Section]:
    """A section for each group. Where room is short, those after the first two are folded."""
    sides = (c.a.name, c.b.name) if detail is Detail.MAIN else ("Before", "After")
    groups = [one for one in _change_groups(c, detail is Detail.ALL) if one.main or detail is Detail.PAGE]
    sections = []
    for place, group in enumerate(groups):
        main, every = group.main, [change for _, change in group.main + group.others]
        if len(main) > _LIMITS[detail].rows:
            main = sorted(main, key=lambda row: (row[0] != "pass_rate", row[1].verdict is not Verdict.WORSE))
        rows, rest = ([_change_row(*row, every) for row in part] for part in (main, group.others))
        table = _changes_table(f"{group.title}*" if group.corrected else group.title, sides, rows)
        table = replace(table, rest=rest).first(_LIMITS[detail].rows)
        unbacked = group.name == "modes" and any(change.verdict is None for change in every)
        blocks: list[Block] = [table, *notes([_UNBACKED if unbacked else None], Tone.QUIET)]
        sections.append(Section(group.name, "", blocks, folded=place > 1 and detail is Detail.MAIN))
    lines = ["Intervals are 95%, and paired by case.", _CORRECTED] if c.paired else []
    return [*sections, Section("intervals", "", notes(lines, Tone.QUIET))]


def _changes_table(title: str, sides: Sequence[str], rows: list[TextRow]) -> TextTable:
    headers = [title, *sides, "Change", "95% interval", "Verdict"]
    return TextTable("", headers, rows, [1, 2, 3], state=5, scale=("less", "0", "more"))


def _change_row(name: str, change: Change, group: Sequence[Change]) -> TextRow:
    """The bar has 0 in its middle. The rates of a group share one scale, and so do its counts."""
    cells = say.cells(name, change)
    interval = cells[3]
    if not interval:
        return TextRow([name, *cells])
    ends = [change.low, change.high, (change.a or 0) / 4]
    if change.unit != "number":
        ends = [end for c in group if c.unit == change.unit for end in (c.low, c.high, c.delta)]
    width = 2 * max(abs(end or 0) for end in ends) or 1
    at, low, high = (0.5 + (value or 0) / width for value in (change.delta, change.low, change.high))
    return TextRow([name, *cells], bar=Bar(interval, (low, high), at, mark=0.5))


def _preferences(c: Comparison, limits: _Limits) -> Iterator[Section]:
    for place, preference in enumerate(filter(None, [c.preference, *c.other_preferences]), 1):
        said = preference_text(preference, limits.cases)
        headline = Note(said.headline, Tone.of_state(said.verdict), strong=True)
        blocks = [headline, *notes(said.findings), *notes(said.caveats, Tone.UNSURE)]
        yield Section("preference" if place == 1 else f"preference_{place}", said.title, blocks)


def _edits(c: Comparison, detail: Detail) -> list[Block]:
    if not c.edits:
        return [Note("Nothing in the variant's settings or files.")]
    limits = _LIMITS[detail]
    edits, room = c.edits[: limits.edits], limits.diff_lines
    if detail is Detail.SHORT:
        room //= max(1, sum(bool(edit.diff) for edit in edits))
    blocks: list[Block] = []
    for edit in edits:
        lines = edit.diff.splitlines()
        changed = [line for line in lines if line.startswith(("+", "-"))]
        lines = changed if detail is Detail.SHORT else lines
        title = f"{edit.what} ({counted(len(changed), 'line')})" if len(lines) > room else edit.what
        width = {Detail.SHORT: 98, Detail.ALL: 10**9}.get(detail, 300)
        blocks.append(Diff(title, [_cut(line, lines, width) for line in lines[:room]]))
    if len(c.edits) > len(edits):
        blocks.append(Note(f"and {len(c.edits) - len(edits):,} more", Tone.QUIET))
    return blocks


def _cut(line: str, diff: Sequence[str], width: int) -> str:
    """Shortens a line of a diff, and keeps the place at which it differs from its counterpart."""
    if len(line) > width and (opposite := {"+": "-", "-": "+"}.get(line[0])):
        counterparts = [other[1:] for other in diff if other.startswith(opposite)]
        line = line[0] + from_difference(line[1:], counterparts, width - 1)
    return line if len(line) <= width else line[: width - 1] + "…"


def _systems_note(c: Comparison) -> str:
    """Names each run's model and prompt; empty if neither's settings name any."""
    before, after = map(str, c.systems)
    if before == after:
        return before and f"Both runs: {before}."
    named = ((c.a.name, before), (c.b.name, after))
    return " ".join(f"{run}: {system}." for run, system in named if system)


def _case_lists(c: Comparison) -> dict[str, list[str]]:
    """The fixed and the broken cases, each list under its title."""
    flaky = set(c.flaky)
    if c.broken_gate:
        flaky = flaky.difference(c.broken).union(c.broken_gate.excused)

    def described(case: str) -> str:
        marks = [mark for mark in (c.reasons.get(case), "flaky" if case in flaky else None) if mark]
        return f"{case} ({', '.join(marks)})" if marks else case

    lists = {
        "Broken": c.broken,
        "Fixed": c.fixed,
        "Fail more often": c.worsened,
        "Fail less often": c.improved,
    }
    return {title: [described(case) for case in ids] for title, ids in lists.items() if ids}


def _caveats(c: Comparison) -> list[str]:
    unpaired = [
        f"Not paired, {counted(len(ids), 'case')} {why}: {some(ids)}." for why, ids in c.unpaired.items()
    ]
    return [*map(say.noise_note, c.noise), *unpaired, *c.warnings]
