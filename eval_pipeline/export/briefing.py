"""Gathers what somebody needs to fix one mode."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, cycle, islice, zip_longest
from pathlib import Path

from eval_pipeline.export.brief_system import system_of
from eval_pipeline.expressions.words import words_of
from eval_pipeline.grading.rows import Row
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.records.result import StepKind, Trace
from eval_pipeline.records.values import as_text, counted
from eval_pipeline.report.brief import Brief, BriefCase, BriefFailure
from eval_pipeline.report.report import RankedResult, ranked_results
from eval_pipeline.report.report_document import details
from eval_pipeline.tables.cells import fold
from eval_pipeline.triage.headline import out_of_date_line
from eval_pipeline.triage.ranking import RankedMode

_MOST_CASES = 5
_LAST_STEPS = 4
_READ_FOR_LIKENESS = 2000


def brief_of(analysis: Analysis, mode: str | None, folder: Path) -> Brief:
    """`mode` is a row of the ranking, by default the first. Raises `BadInput` if it has no case."""
    view, evidence, row = analysis.view, analysis.evidence, _row(analysis, mode)
    own = [
        ranked
        for ranked in ranked_results(
            zip(analysis.view.rows, analysis.grades, strict=True),
            analysis.failures + analysis.flagged,
            analysis.confirmed_modes,
            analysis.evidence,
        )
        if row.mode in ranked.finding.modes
    ]
    own.sort(
        key=lambda one: (
            row.mode not in one.finding.confirmed,
            not (one.finding.notes or one.finding.step),
            len(one.finding.modes),
        )
    )
    by_group: dict[str, dict[str, RankedResult]] = defaultdict(dict)
    for ranked in own:
        by_group[evidence.groups.get(ranked.failure.key, ranked.failure.type)].setdefault(
            ranked.failure.case_id, ranked
        )
    groups = sorted(by_group.items(), key=lambda group: -len(group[1]))
    chosen = _varied([list(cases.values()) for _, cases in groups], row.mode)
    traces = view.traces([ranked.failure.result_id for ranked in chosen])
    shown = [view.rows[analysis.places[one.failure.case_id][one.failure.repeat]] for one in chosen]
    keys, passed = {ranked.failure.key for ranked in own}, _passed(analysis)
    meeting = [
        (p, len({key[0] for key in keys.intersection(evidence.in_pattern(p.name))}))
        for p in evidence.patterns
    ]
    labels, more = analysis.suite.label_columns(), details(evidence)
    return Brief(
        run=view.run,
        folder=str(folder),
        row=row,
        mode=analysis.settings.modes.get(row.mode),
        headline=analysis.headline,
        groups=[
            (f"{name} (over the run: {more[name]})" if more.get(name) else name, len(of))
            for name, of in groups
        ],
        patterns=sorted((pair for pair in meeting if 3 * pair[1] >= row.count), key=lambda pair: -pair[1]),
        reasons=_reasons(own, row.check),
        notes=list(
            {fold(note): (one.failure.case_id, note) for one in own for note in one.finding.notes}.values()
        ),
        failures=[
            _failure(_case(at, labels), ranked, traces.get(ranked.failure.result_id, []))
            for at, ranked in zip(shown, chosen, strict=True)
        ],
        passes=[_case(one, labels) for one in _most_alike(shown, passed)],
        passed=len(passed),
        system=system_of(view, chosen, traces),
        holdout=len(analysis.suite.holdout),
        labels_file=analysis.settings.cases.origin,
        warnings=list(_warnings(analysis)),
    )


def _row(analysis: Analysis, mode: str | None) -> RankedMode:
    rows, run = {fold(row.mode): row for row in analysis.ranking.rows}, analysis.view.run.name
    if row := rows.get(fold(mode or analysis.headline.mode or next(iter(rows), ""))):
        return row
    if mode is None:
        raise BadInput(f"The run {run} has no failure to write a brief on. {analysis.headline.text}")
    if fold(mode) in map(fold, analysis.settings.modes):
        raise BadInput(
            f'No case of the run {run} has the mode "{mode}". Decide some in `eval-pipeline review`.'
        )
    raise BadInput(f'The ranking has no row "{mode}". {suggest(mode, [row.mode for row in rows.values()])}')


def _varied(groups: Sequence[Sequence[RankedResult]], mode: str) -> list[RankedResult]:
    """Picks failures: one from each group in turn, a case once, and the confirmed before the proposed."""
    in_turn = (ranked for ranked in chain.from_iterable(zip_longest(*groups)) if ranked)
    cases: dict[str, RankedResult] = {}
    for ranked in sorted(in_turn, key=lambda ranked: mode not in ranked.finding.confirmed):
        cases.setdefault(ranked.failure.case_id, ranked)
    return list(islice(cases.values(), _MOST_CASES))


def _reasons(failures: Sequence[RankedResult], only_check: str | None) -> list[tuple[str, int]]:
    said = dict.fromkeys(
        (one.failure.case_id, f"{check}: {reason}")
        for one in failures
        for check, reason in one.failure.reasons.items()
        if only_check in (None, check)
    )
    return Counter(reason for _, reason in said).most_common()


def _case(row: Row, labels: Sequence[str]) -> BriefCase:
    case = row.case
    expected = {name: case.row[name] for name in labels if case.row[name] is not None}
    output, tools = (row.result.output, row.result.tools) if row.result else (None, None)
    return BriefCase(case.id, case.inputs, expected, output, tools or [])


def _failure(case: BriefCase, ranked: RankedResult, trace: Trace) -> BriefFailure:
    """Keeps the marked steps and what led up to each; where nothing is marked, how the trace ends."""
    proposal = ranked.finding.proposal
    marks = [
        (ranked.finding.step, "a person found that it first went wrong here"),
        (proposal and proposal.step, f"{proposal and proposal.proposer} points here"),
        *((difference.step, difference.name) for difference in ranked.differences),
        *((n, "it ended in an error") for n, step in enumerate(trace, 1) if step.error is not None),
    ]
    told = [
        n
        for n, step in enumerate(trace, 1)
        if step.kind is not StepKind.MODEL and (step.kind, step.name) != (StepKind.MESSAGE, "system")
    ]
    kept: dict[int, str] = {}
    marked = {n: why for n, why in reversed(marks) if n in told}
    for number in dict.fromkeys(n for n, _ in marks if n and n in marked):
        before = [n for n in told if n < number]
        asked = [n for n in before if (trace[n - 1].kind, trace[n - 1].name) == (StepKind.MESSAGE, "user")]
        kept |= {n: marked.get(n, "") for n in (number, *asked[-1:], *before[:-3:-1]) if n not in kept}
    kept = kept or dict.fromkeys(told[: -_LAST_STEPS - 1 : -1], "")
    return BriefFailure(case, ranked, [(n, trace[n - 1], why) for n, why in kept.items()], len(trace))


def _passed(analysis: Analysis) -> list[Row]:
    """Returns one row of each case that passed in every repeat, and that nobody found wrong."""
    return [
        analysis.view.rows[min(rows.values())]
        for rows in analysis.places.values()
        if all(
            analysis.grades[i].outcome is Outcome.PASSED and i not in analysis.findings for i in rows.values()
        )
    ]


def _most_alike(failed: Sequence[Row], passed: Sequence[Row]) -> list[Row]:
    """Returns, for each failure in turn, the passed case that shares the most of its rarer words and
    tools."""

    def words(row: Row) -> set[str]:
        text = " ".join(map(as_text, row.case.inputs.values()))[:_READ_FOR_LIKENESS]
        return {*words_of(text), *((row.result and row.result.tools) or ())}

    left = {index: words(row) for index, row in enumerate(passed)}
    common, found = Counter(chain.from_iterable(left.values())), []
    for own in islice(cycle(map(words, failed)), min(_MOST_CASES, len(left))):
        best = max(left, key=lambda index: sum(1 / common[word] for word in sorted(own & left[index])))
        found.append(passed[best])
        del left[best]
    return found


def _warnings(analysis: Analysis) -> Iterator[str]:
    if analysis.view.run.stub:
        yield "This is a stub's run: its answers are not real."
    if changes := analysis.view.out_of_date:
        yield f"{out_of_date_line(changes)}. This may be mended already."
    if analysis.correctness_warning:
        yield analysis.correctness_warning
    if lacking := len(analysis.places) - analysis.view.answered_cases:
        yield f"{counted(lacking, 'case')} errored or are missing, and are not counted here."
