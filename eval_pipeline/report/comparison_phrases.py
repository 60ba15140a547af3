"""How a comparison reads, the same in every renderer. All of it is plain text."""

from collections.abc import Iterator

from eval_pipeline.grading.metrics.changes import Change, Verdict
from eval_pipeline.records.values import counted
from eval_pipeline.report.comparison import Comparison, Noise
from eval_pipeline.report.document import Note, Tone, notes
from eval_pipeline.report.holdout import CarryOver
from eval_pipeline.report.phrases import dollars, duration, number, some

EFFORT = (
    "cost.mean",
    "input_tokens.mean",
    "output_tokens.mean",
    "steps.mean",
    "steps.max",
    "seconds.p50",
    "seconds.p95",
)

_LOST = "The gain did not carry over to the holdout"
_GAINS = {
    CarryOver.HOLDS: "The gain in {} holds on the holdout.",
    CarryOver.IN_PART: "The gain in {} holds on the holdout, but is clearly smaller there.",
    CarryOver.LOST: _LOST + ", in {}: the fix may be fitted to the cases that were shown.",
    CarryOver.UNSEEN: _LOST + ", in {}, though the holdout is too small to rule out chance.",
    CarryOver.UNCLEAR: "The holdout can neither confirm nor deny the gain in {}.",
}


def amount(name: str, change: Change, value: float | None) -> str:
    """Formats one of the change's numbers, in its unit."""
    if value is None:
        return "–"
    if name == "cost.mean":
        return dollars(value)
    if name in ("seconds.p50", "seconds.p95"):
        return duration(value)
    if change.unit == "count":
        return (
            f"{value:,.2f}".rstrip("0").rstrip(".") if 0 < value < 0.1 else f"{value:,.1f}".removesuffix(".0")
        )
    return number(value, change.unit)


def signed(name: str, change: Change, value: float | None) -> str:
    """A difference with its sign. A rate's is in percentage points."""
    if value is None:
        return "–"
    if round(value, 12) == 0:
        return "0"
    return ("+" if value > 0 else "-") + amount(name, change, abs(value)).removesuffix("%")


def cells(name: str, change: Change) -> list[str]:
    """Returns the cells: before, after, the difference, its interval and the verdict."""
    low, high = (signed(name, change, end) for end in (change.low, change.high))
    points = " pts" if change.unit == "rate" and change.delta is not None else ""
    return [
        amount(name, change, change.a),
        amount(name, change, change.b),
        signed(name, change, change.delta) + points,
        "" if change.low is None or change.low == change.high == 0 else f"{low} to {high}",
        change.verdict or "no verdict",
    ]


def sentence(name: str, change: Change) -> str:
    if change.delta is None:
        return f"{name}: nothing to compare"
    before, after, delta, interval, verdict = cells(name, change)
    cases = " cases" if change.unit == "count" else ""
    details = f"{delta}, interval {interval}" if interval else delta
    return f"{name}: {verdict}, {before} to {after}{cases} ({details})"


def leading(comparison: Comparison) -> tuple[str, Change]:
    """The target mode, or else `pass_rate`."""
    if comparison.target is not None:
        return comparison.target, comparison.modes[comparison.target].change
    return "pass_rate", comparison.metrics["pass_rate"]


def headline(comparison: Comparison) -> str:
    """One sentence: whether the fix worked."""
    return sentence(*leading(comparison))


def power_note(name: str, change: Change) -> str | None:
    """Says, for an unclear verdict, what these cases can detect and how many the difference seen would
    need."""
    if change.detectable is None:
        return None
    unit = {"rate": " points", "count": " cases", "number": ""}[change.unit]
    if change.detectable >= {"rate": 1, "count": change.n}.get(change.unit, float("inf")):
        note = f"With {counted(change.n, 'case')}, no change in {name} can be detected reliably."
    else:
        size = amount(name, change, change.detectable).removesuffix("%")
        note = f"{counted(change.n, 'case')} can detect a change in {name} of about {size}{unit}."
    if not (needed := change.cases_needed):
        return note
    cases = "over a million" if needed > 1_000_000 else f"about {needed:,}"
    return f"{note} One of the size seen would need {cases} cases."


def noise_note(noise: Noise) -> str:
    source = " and ".join(noise.runs) + (" are one system" if len(noise.runs) > 1 else " has repeats")
    if not noise.flaky:
        return f"{source}, and none of {counted(noise.cases, 'case')} both passed and failed."
    return (
        f"{source}: its pass_rate moves by up to {noise.floor * 100:.1f} points with no change. "
        f"Flaky, {len(noise.flaky):,} of {noise.cases:,}: {some(noise.flaky, 10)}."
    )


def changes_by_kind(comparison: Comparison) -> Iterator[tuple[str, str, Change]]:
    """Yields every change, with its kind and its name."""
    yield from (("metric", *row) for row in comparison.metrics.items())
    yield from (("mode", name, mode.change) for name, mode in comparison.modes.items())
    yield from (("failure type", *row) for row in comparison.failure_types.items())
    for name, values in comparison.slices.items():
        yield from (("slice", f"{name} = {value}", change) for value, change in values.items())


def all_changes(comparison: Comparison) -> list[tuple[str, Change]]:
    return [(name, change) for _, name, change in changes_by_kind(comparison)]


def worse_on_holdout(comparison: Comparison) -> list[str]:
    """A class is not named, since its few held-out cases would be told apart."""
    changes = comparison.holdout.metrics | comparison.holdout.modes if comparison.holdout else {}
    return [n for n, c in changes.items() if c.verdict is Verdict.WORSE and n not in comparison.of_classes]


def what_broke(comparison: Comparison) -> str:
    """Says, for an alert, what is worse and which cases broke. Empty if there is neither."""
    worse = [name for name, change in all_changes(comparison) if change.verdict is Verdict.WORSE]
    worse += [f"{name} on the holdout" for name in worse_on_holdout(comparison)]
    broken = [f"{case} ({comparison.reasons[case]})" for case in comparison.broken]
    parts = [f"Worse: {some(worse, 8)}."] if worse else []
    parts += [f"Broken, {counted(len(broken), 'case')}: {some(broken, 8)}."] if broken else []
    if held := comparison.holdout and comparison.holdout.broken:
        parts.append(f"Broken in the holdout: {counted(held, 'case')}.")
    return " ".join(parts)


def holdout_notes(c: Comparison, fell: str = "broken") -> list[Note]:
    """Returns what is said of the holdout, if there is one. `fell` is the word for a case that fails now."""
    if (held := c.holdout) is None:
        return []
    if not held.paired:
        why = "`pin` keeps it only with --with-holdout."
        if held.no_longer_graded:
            why = f"{counted(held.no_longer_graded, 'case')} of it passed, and now have no grade."
        return [Note(f"The holdout has no case that is graded in both runs. {why}")]
    changes = {name: held.modes[name] for name in [c.target] if name in held.modes and name}
    changes["pass_rate"] = held.metrics["pass_rate"]
    moved = "; ".join(sentence(name, change) for name, change in changes.items())
    counts = f"{held.fixed:,} fixed, {held.broken:,} {fell}"
    names = {gain: [name for name in held.gains if held.gains[name] is gain] for gain in held.gains.values()}
    lines = [f"Holdout, {held.paired:,} of {counted(held.cases, 'case')} paired, {counts}. {moved}."]
    lines += [
        f"{check} has not graded the holdout in both runs, so that is without it."
        for check in held.left_out_checks
    ]
    lost = (CarryOver.LOST, CarryOver.UNSEEN)
    gains = [
        Note(_GAINS[gain].format(" and ".join(of)), Tone.BAD if gain in lost else Tone.PLAIN)
        for gain, of in names.items()
    ]
    return [*notes(lines), *gains]
