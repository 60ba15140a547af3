"""What a comparison shows, the same in the terminal, HTML and Markdown. All of it is plain text."""

from collections.abc import Iterable
from dataclasses import dataclass

from eval_pipeline.grading.metrics.changes import Change, Verdict
from eval_pipeline.records.values import counted
from eval_pipeline.report import comparison_phrases as say
from eval_pipeline.report import holdout_gain_phrases
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.metric_choice import is_main, lesser_repeat_metrics
from eval_pipeline.report.phrases import some

_UNBACKED = "A mode gets a verdict once a check counts it, or both runs are reviewed alike."
_NO_NUMBER = "No number is worse beyond chance"
CORRECTED = "* Intervals are wider here, since among many rows one would otherwise stand out by chance."


@dataclass(frozen=True)
class ChangeTable:
    title: str
    main: list[tuple[str, Change]]
    others: list[tuple[str, Change]]
    """Those that did not move, or that moved least clearly."""
    note: str

    def reach(self, change: Change) -> float:
        """How far from 0 the scale of its bar goes. Rates share one scale, and so do counts."""
        if change.unit == "number":
            return max(abs(end or 0) for end in (change.low, change.high, (change.a or 0) / 4))
        alike = [c for _, c in self.main + self.others if c.unit == change.unit]
        return max(abs(end or 0) for c in alike for end in (c.low, c.high, c.delta))


def change_tables(c: Comparison, everything: bool = False) -> list[ChangeTable]:
    """With `everything`, all rows are main ones."""
    accuracies = (name for name in c.metrics if name.endswith(".accuracy") and name not in c.of_classes)
    named = {"pass_rate", c.target, *accuracies, *(gate.metric for gate in c.gates)}
    named |= {name for name, _ in say.all_changes(c) if everything}

    def table(title: str, changes: Iterable[tuple[str, Change]], room: int, note: str = "") -> ChangeTable:
        """Shows the named rows, those with a clear verdict, and as many that moved as fit in `room`."""
        known = [(name, change) for name, change in changes if change.n]
        first = {name for name, d in known if name in named or d.verdict in (Verdict.BETTER, Verdict.WORSE)}
        rest = [row for row in known if row[0] not in first and (row[1].delta or room >= len(known))]
        rest.sort(key=lambda row: -abs(row[1].delta or 0))
        first |= {name for name, _ in rest[: max(0, room - len(first))]}
        main, others = ([row for row in known if (row[0] in first) is leads] for leads in (True, False))
        return ChangeTable(title, main, others, note)

    modes = [(n, mode.change) for n, mode in c.modes.items() if mode.change.a or mode.change.b or n in named]
    unbacked = any(change.verdict is None for _, change in modes)
    scores = [
        (name, change)
        for name, change in c.metrics.items()
        if name not in (*c.of_classes, *say.EFFORT) and (name in named or is_main(name, c.metrics))
    ]
    effort = [(name, d) for name in say.EFFORT if (d := c.metrics.get(name)) and (d.a or d.b)]
    parts = "Classes and fields" if any(".field." in name for name in c.of_classes) else "Classes"
    tables = [
        table("Metrics", scores, 8),
        table("Modes, in cases", modes, 10, _UNBACKED * unbacked),
        table("Failure types, in cases*", c.failure_types.items(), 3),
        table(f"{parts}*", (row for row in c.metrics.items() if row[0] in c.of_classes), 3),
        table("Slices*", ((f"{n} = {v}", d) for n, of in c.slices.items() for v, d in of.items()), 3),
        table("Cost and effort", effort, len(effort)),
    ]
    return [table for table in tables if table.main or table.others]


def deciding_rows(c: Comparison) -> list[tuple[str, Change]]:
    """The rows that are worse, those that are better, and the modes that moved with no verdict."""
    lesser, rows = lesser_repeat_metrics(c.metrics), {}
    for table in change_tables(c):
        for name, change in table.main:
            moved = change.verdict in (Verdict.BETTER, Verdict.WORSE) or (
                change.verdict is None and change.delta
            )
            if moved and name not in lesser and name not in rows:
                rows[name] = name + "*" * table.title.endswith("*"), change
    return sorted(
        rows.values(), key=lambda row: (row[1].verdict is not Verdict.WORSE, row[1].verdict is None)
    )


def findings(c: Comparison) -> list[str]:
    """What follows the headline: what these cases can detect, and all that is better or worse."""
    lines = [note for note in [say.power_note(*say.leading(c))] if note]
    lesser = lesser_repeat_metrics(c.metrics)
    listed = [row for table in change_tables(c) for row in table.main if row[0] not in lesser]
    better, worse = (
        list(dict.fromkeys(name for name, change in rows if change.verdict is verdict))
        for rows, verdict in ((listed, Verdict.BETTER), (say.all_changes(c), Verdict.WORSE))
    )
    if better:
        lines.append(f"Better: {some(better, 8)}.")
    if c.holdout:
        lines = [*holdout_gain_phrases.comparison_lines(c), *lines]
        worse += [f"{name} on the holdout" for name in say.worse_on_holdout(c)]
    if c.paired:
        lines.append(f"Worse: {some(worse, 8)}." if worse else _short_of_worse(c))
    return lines


def is_bad_news(finding: str) -> bool:
    return finding.startswith(("Worse", _NO_NUMBER, holdout_gain_phrases.LOST))


def _short_of_worse(c: Comparison) -> str:
    """No rate need move beyond chance for cases to break."""
    lost = [
        f"{counted(n, 'case')} {one if n == 1 else many}"
        for how, one, many in (
            ("broken", "that passed now fails", "that passed now fail"),
            ("worsened", "fails more often", "fail more often"),
            ("no_longer_graded", "that passed has no grade now", "that passed have no grade now"),
        )
        if (n := len(getattr(c, how)) + getattr(c.holdout, how, 0))
    ]
    return f"{_NO_NUMBER}, but {' and '.join(lost)}." if lost else "Nothing is shown to be worse."


def systems_note(c: Comparison) -> str:
    """Each run's model and prompt; empty if neither's settings name any."""
    before, after = map(str, c.systems)
    if before == after:
        return before and f"Both runs: {before}."
    named = ((c.a.name, before), (c.b.name, after))
    return " ".join(f"{run}: {system}." for run, system in named if system)


def excuses(c: Comparison, most: int) -> list[str]:
    """The broken cases that `--max-broken` excused, a line for each reason."""
    by_reason: dict[str, list[str]] = {}
    for case, why in c.broken_gate.excused.items() if c.broken_gate else ():
        by_reason.setdefault(why, []).append(case)
    return [f"Excused as flaky: {some(cases, most)} ({why})." for why, cases in by_reason.items()]


def case_lists(c: Comparison) -> dict[str, list[str]]:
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


def caveats(c: Comparison) -> list[str]:
    unpaired = [
        f"Not paired, {counted(len(ids), 'case')} {why}: {some(ids)}." for why, ids in c.unpaired.items()
    ]
    return [*map(say.noise_note, c.noise), *unpaired, *c.warnings]
