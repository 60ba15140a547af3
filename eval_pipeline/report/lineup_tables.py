"""What a table of several runs shows, the same in every renderer. All of it is plain text."""

from collections.abc import Collection

from eval_pipeline.records.values import counted
from eval_pipeline.report import comparison_phrases as say
from eval_pipeline.report.comparison import Lineup
from eval_pipeline.report.comparison_tables import caveats, findings
from eval_pipeline.report.holdout_gain_phrases import comparison_lines
from eval_pipeline.report.phrases import dollars, duration, number
from eval_pipeline.report.report_tables import TextTable
from eval_pipeline.report.system_names import system_columns

LINEUP_HEADERS = (
    "Run",
    "Pass rate",
    "95% interval",
    "Change",
    "Interval",
    "Verdict",
    "Cost per 1,000",
    "Latency",
)
_NUMERIC = ("Pass rate", "Change", "Cost per 1,000", "Latency")


def lineup_rows(lineup: Lineup) -> list[list[str]]:
    """A row for each run, with the columns of `LINEUP_HEADERS`."""
    rows = []
    for one, comparison in zip(lineup.contenders, [None, *lineup.comparisons], strict=True):
        value, low, high = (
            number(n, "rate") for n in (one.pass_rate.value, one.pass_rate.low, one.pass_rate.high)
        )
        value += f" ({one.ungraded:,} ungraded)" * bool(one.ungraded)
        change = say.cells(*say.leading(comparison))[2:] if comparison else ["", "", ""]
        cost = "unknown" if one.cost is None else dollars(one.cost * 1000)
        seconds = "–" if one.seconds is None else duration(one.seconds)
        rows.append([one.run.name, value, f"{low} to {high}", *change, cost, seconds])
    return rows


def lineup_table(lineup: Lineup, without: Collection[str] = ()) -> TextTable:
    """`lineup_rows` with each run's model and prompt, and without the columns of these headers."""
    headers, systems = system_columns([one.system for one in lineup.contenders])
    headers = [LINEUP_HEADERS[0], *headers, *LINEUP_HEADERS[1:]]
    rows = [[row[0], *system, *row[1:]] for row, system in zip(lineup_rows(lineup), systems, strict=True)]
    kept = [index for index, header in enumerate(headers) if header not in without]
    headers, *rows = ([row[index] for index in kept] for row in (headers, *rows))
    return TextTable("", headers, rows, [index for index, header in enumerate(headers) if header in _NUMERIC])


def lineup_notes(lineup: Lineup) -> list[str]:
    first, name = lineup.contenders[0].run.name, say.leading(lineup.comparisons[0])[0]
    n, held = len(lineup.comparisons), ", besides the holdout" * bool(lineup.comparisons[0].holdout)
    notes = [
        f"On the {counted(lineup.cases, 'case')} that all were run on{held}. Changes are in {name}, "
        f"against {first}{f', and corrected for {n} comparisons' if n > 1 else ''}."
    ]
    notes += [
        f"{one.beaten_by} costs no more than {one.run.name} and passed no less."
        for one in lineup.contenders
        if one.beaten_by
    ]
    for comparison in lineup.comparisons if n > 1 else ():
        moved = f"{len(comparison.fixed):,} fixed, {len(comparison.broken):,} broken."
        notes.append(
            " ".join(
                [f"{comparison.b.name}: {moved}", *comparison_lines(comparison), *findings(comparison)[-1:]]
            )
        )
        notes += caveats(comparison)
    return list(dict.fromkeys(notes))
