"""Chooses what `verify` says: the verdict, what backs it, what it cost and what to do next."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from eval_pipeline.grading.metrics.gates import GateStatus
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report import comparison_phrases, phrases
from eval_pipeline.report.cost import Cost
from eval_pipeline.report.document import Document, Note, Section, Tone, notes
from eval_pipeline.report.holdout import HELD_OUT
from eval_pipeline.report.phrases import some
from eval_pipeline.report.verification import UNDECIDED, FixVerdict, Rechecks, Verification

_MOST_CASES, _MOST_REASONS = 8, 3
_TONES = {0: Tone.GOOD, 1: Tone.BAD, 3: Tone.UNSURE}


def verification_document(v: Verification) -> Document:
    c = v.comparison
    after, before = (f"{run.name} ({run.model})" if run.model else run.name for run in (c.b, c.a))
    title = f"{c.b.suite}: {after} against {before}, {c.paired:,} of {counted(c.total, 'case')} paired"
    return Document.of(title, "", verdict_section(v, v.cost, _next_step(v)))


def verdict_section(v: Verification, spent: Cost, next_step: str) -> Section:
    """Its last two blocks are the cost and the next step."""
    c, report = v.comparison, v.report
    stops = [Note(phrases.stop_line(*stop), Tone.BAD) for stop in report.stopped.items()]
    errors = [f"Errored, {len(e.cases):,}: {excerpt(e.cause, 200)}" for e in report.errors[:2]]
    cost = [phrases.cost_line(spent), phrases.replay_line(spent)]
    blocks = [
        *notes(list(_changes(v))),
        *comparison_phrases.holdout_notes(c, "newly failing"),
        *notes(list(_cases(v))),
        *notes(errors, Tone.BAD),
        *stops,
        *notes([report.headline.warning, *c.warnings], Tone.UNSURE),
        Note("; ".join(filter(None, cost))),
        Note(next_step, strong=True),
    ]
    return Section("verdict", verdict_line(v), blocks, _TONES[v.exit_code()])


def verdict_line(v: Verification) -> str:
    line = f"{v.verdict.capitalize()}: {v.reason}"
    if failed := v.gates_with(GateStatus.FAIL):
        return f"{line}. {counted(len(failed), 'gate')} failed: {some(failed, 3)}"
    if undecided := v.gates_with(*UNDECIDED):
        return f"{line}. {counted(len(undecided), 'gate')} cannot be decided: {some(undecided, 3)}"
    return line


def _changes(v: Verification) -> Iterator[str]:
    c = v.comparison
    if c.target is not None:
        yield comparison_phrases.headline(c)
    yield comparison_phrases.sentence("pass_rate", c.metrics["pass_rate"])
    others = (
        name
        for name, change in comparison_phrases.all_changes(c)
        if change.is_worse and not name.endswith(".failed")
    )
    if worse := [name for name in dict.fromkeys(others) if name not in ("pass_rate", c.target)]:
        yield f"Also worse: {some(worse, 5)}."


def _cases(v: Verification) -> Iterator[str]:
    rechecks = v.rechecks
    if fixed := v.comparison.fixed:
        yield f"Newly passing, {len(fixed):,}: {some(fixed, _MOST_CASES)}"
    if rechecks.broken:
        yield from _broken(rechecks, v.comparison.reasons)
    elif v.comparison.paired and not rechecks.unanswered:
        yield "No case is broken."
    if unjudged := _without_baseline(v):
        yield unjudged
    if recovered := rechecks.recovered:
        yield f"Failed, then passed a recheck, {len(recovered):,}: {_listed(recovered)}"
    if unanswered := rechecks.unanswered:
        yield f"Failed, and could not be rechecked, {len(unanswered):,}: {_listed(unanswered)}"


def _broken(rechecks: Rechecks, reasons: Mapping[str, str]) -> Iterator[str]:
    how = f"each failed again in {counted(rechecks.draws, 'recheck')}"
    if not rechecks.draws:
        how = "recorded answers cannot be asked again"
    elif rechecks.recovered and not rechecks.beyond_chance:
        how += ", which some may have done by chance"
    yield f"Broken, {len(rechecks.broken):,} ({how}):"
    by_reason = defaultdict(list)
    for case in (case for case in rechecks.broken if case in reasons):
        by_reason[reasons[case]].append(case)
    largest = sorted(by_reason.items(), key=lambda group: -len(group[1]))
    for reason, cases in largest[:_MOST_REASONS]:
        yield f"  {excerpt(reason, 80)}: {some(cases, _MOST_CASES)}"
    if rest := [case for _, cases in largest[_MOST_REASONS:] for case in cases]:
        yield f"  in other ways: {some(rest, _MOST_CASES)}"
    if held := [case for case in rechecks.broken if case not in reasons]:
        yield f"  {_listed(held)}"


def _listed(cases: Sequence[str]) -> str:
    shown = [case for case in cases if not case.startswith(HELD_OUT)]
    held = len(cases) - len(shown)
    return "; ".join(filter(None, [some(shown, _MOST_CASES), f"{held:,} in the holdout" if held else ""]))


def _without_baseline(v: Verification) -> str:
    """Tells of the cases that today's run graded and the baseline did not, which the verdict leaves out."""
    unpaired = {case for cases in v.comparison.unpaired.values() for case in cases}
    results = [g for _, g in v.report.results if g.case_id in unpaired]
    graded = {g.case_id for g in results if g.outcome in (Outcome.PASSED, Outcome.FAILED)}
    failed = list(dict.fromkeys(g.case_id for g in results if g.outcome is Outcome.FAILED))
    if not graded:
        return ""
    today = f"{len(failed):,} fail today: {some(failed, _MOST_CASES)}" if failed else "all pass today"
    return f"{v.comparison.a.name} has no grade for {counted(len(graded), 'case')}, of which {today}"


def _next_step(v: Verification) -> str:
    report, c = v.report, v.comparison
    if v.stopped_after is not None:
        stopped = f"It stopped after {v.stopped_after:,} of {counted(report.cases.total, 'case')}"
        return f"{stopped}. The same command with --finish runs the rest."
    if v.verdict is FixVerdict.NOT_CARRIED_OVER:
        return "Next: mend the cause, and not the cases that were shown."
    if v.verdict is FixVerdict.WORSE:
        return f"Next: undo the change{', or read what broke with `eval-pipeline review`' * bool(c.broken)}."
    if report.incomplete or v.rechecks.unanswered:
        return "Next: mend what is named above, and verify again. Finished calls are kept."
    power = comparison_phrases.power_note("pass_rate", c.metrics["pass_rate"])
    if v.verdict is FixVerdict.UNCLEAR and power and len(c.fixed) > len(c.broken):
        return power
    return f"{report.headline.title}."
