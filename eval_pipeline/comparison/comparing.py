"""Compares runs case by case, on today's labels and checks. Nothing is called."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from eval_pipeline.comparison.audited_changes import AuditedChanges
from eval_pipeline.comparison.common_checks import CaseShares, CommonGround, common_ground
from eval_pipeline.comparison.edits import edits_between, system_of
from eval_pipeline.comparison.holdout_changes import anonymous, with_holdout
from eval_pipeline.comparison.mode_changes import failure_type_changes, mode_changes, row_change
from eval_pipeline.comparison.noise import flaky_reasons, noise_of
from eval_pipeline.comparison.preference.stored import with_preferences
from eval_pipeline.comparison.regrading import as_of_today, regraded
from eval_pipeline.comparison.regression import gated_names, judge_broken, judge_regression
from eval_pipeline.grading.checks.labels import label_text
from eval_pipeline.grading.metrics.changes import Change, rate_change
from eval_pipeline.grading.metrics.gates import GateStatus
from eval_pipeline.grading.metrics.measures import Flags, Mean, Measure, Numbers
from eval_pipeline.grading.metrics.pairing import Pairing, shares, unknown_cases
from eval_pipeline.grading.rows import Status, case_frame
from eval_pipeline.grading.scorecard import EMPTY_SLICE, MOST_SLICE_VALUES
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.filling import left_out
from eval_pipeline.pipeline.reporting import ungraded_cases
from eval_pipeline.pipeline.view import CasePart
from eval_pipeline.records.grade import Outcome
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.records.run import Run
from eval_pipeline.records.values import counted
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.metric_choice import is_of_one_part
from eval_pipeline.report.phrases import some
from eval_pipeline.report.system_names import SystemName
from eval_pipeline.stats.critical import corrected_level
from eval_pipeline.suite.suite import Suite
from eval_pipeline.tables.cells import fold

_DRIFT_SHARE, _DRIFT_SECONDS = 0.1, 0.01


@dataclass(frozen=True)
class CompareOptions:
    target: str | None = None
    """The mode, or other row of a's ranking, that the fix aimed at."""
    metrics: tuple[str, ...] = ()
    """The metrics or modes to gate, where `*` matches anything. By default `pass_rate`."""
    margin: float = 0.0
    """A gated metric may get worse by this much, in its own unit."""
    level: float = 0.95
    max_broken: int | None = None
    """How many cases may break, besides the flaky ones. None sets no such gate."""
    rechecks_falls: bool = False
    """Whether the caller asks fallen cases again, so that a fall within chance need not hold a gate back."""


def compare_runs(
    suite: Suite, a: Run | str, b: Run | str | Analysis, options: CompareOptions | None = None
) -> Comparison:
    """b against a, with their stored preferences. An analysis must be on `suite`'s labels and checks.

    Raises `BadInput` for a stub's run, or an unknown run, mode or metric.
    """
    before = regraded(suite, a)
    after = b if isinstance(b, Analysis) else as_of_today(regraded(suite, b))
    return with_preferences(compare(before, after, options), before, after)


def compare(a: Analysis, b: Analysis, options: CompareOptions | None = None) -> Comparison:
    """Compares b with a. Both must cover the same cases."""
    options = options or CompareOptions()
    if options.target is not None:
        options = replace(options, target=target_named(a, options.target, "--target"))
    if b.suite.holdout.isdisjoint(b.view.statuses):
        return _compare(a, b, options)
    ungated = replace(options, metrics=(), max_broken=None)
    shown = _compare(a.of_part(CasePart.SHOWN), b.of_part(CasePart.SHOWN), ungated)
    # A row that code found is one of the shown cases' ranking.
    target = options.target if options.target in b.settings.modes else None
    held, together = (
        _compare(a.of_part(part), b.of_part(part), replace(asked, target=target))
        for part, asked in ((CasePart.HOLDOUT, ungated), (CasePart.ALL, options))
    )
    return with_holdout(shown, held, together)


def target_named(a: Analysis, name: str, flag: str) -> str:
    """Returns the mode or the row of the run's ranking that a name means. Raises `BadInput`."""
    if name in a.settings.modes:
        return name
    known = [*a.settings.modes, *(row.mode for row in a.ranking.rows)]
    if found := [one for one in known if one == name] or [one for one in known if fold(one) == fold(name)]:
        return found[0]
    raise BadInput(f'{flag}: {a.view.run.name} has no mode or row "{name}". {suggest(name, known)}')


def _compare(a: Analysis, b: Analysis, options: CompareOptions) -> Comparison:
    if stubs := [side.view.run.name for side in (a, b) if side.view.run.stub]:
        raise BadInput(
            f"{stubs[0]} is a stub's run, so its answers are not real. Compare runs of real variants."
        )
    if a.scorecard.case_ids != b.scorecard.case_ids:
        raise ValueError("the two analyses must select the same cases")

    gaps = _gaps(b)
    ground = common_ground([a, b])
    a, b = ground.sides
    gaps += (dodged := _dodged(a, b))
    before, after = (side.memo.get(_measures, partial(_measures, side)) for side in (a, b))
    names = [name for name in after if name in before]
    is_by_type = not b.settings.modes and any(name not in names for name in options.metrics)
    rows = [row.mode for row in a.ranking.rows if row.mode in options.metrics] if is_by_type else []
    gated = gated_names(options.metrics, [*names, *b.settings.modes, *rows])
    of_classes = frozenset(filter(is_of_one_part, names))
    # A metric that was named beforehand is not one of many looked through, whatever its kind.
    levels = dict.fromkeys(of_classes, corrected_level(len(of_classes), options.level))
    levels |= dict.fromkeys(gated, corrected_level(len(gated), options.level))
    pairing = Pairing(ground.doubtful)

    def change_of(name: str) -> Change:
        level = levels.get(name, options.level)
        change = b.memo.get(
            (a.scorecard, name, level), lambda: pairing.change(before[name], after[name], level)
        )
        return _with_drift(change) if name.startswith("seconds.p") else change

    metrics = {name: change_of(name) for name in names}

    audited = AuditedChanges(a, b, metrics)
    metrics = {name: audited.of_metric(name) for name in metrics}

    unpaired, paired = unpaired_cases(a, b)
    cases = CaseShares(ground, paired)
    passes = [np.where(paired, pass_shares(side), np.nan) for side in (a, b)]
    modes = mode_changes(a, b, cases, pairing, options.target, lambda name: levels.get(name, options.level))
    for name in filter(None, [] if b.settings.modes else [options.target, *rows]):
        modes[name] = row_change(a, b, cases, name, levels.get(name, options.level))
    for name in modes.keys() & b.settings.modes.keys():
        change = audited.of_check(name, modes[name].change, b.settings.modes[name].check)
        modes[name] = replace(modes[name], change=change)
    types = failure_type_changes(a, b, cases, options.level)
    types = {name: audited.of_check(f"type {name}", change, name) for name, change in types.items()}
    told = [
        name for name in audited.remarks if name in (*gated, options.target) or name.endswith("pass_rate")
    ]
    judged = {name: mode.change for name, mode in modes.items()} | metrics

    def ids(flags: Flags) -> list[str]:
        return [b.scorecard.case_ids[index] for index in np.flatnonzero(flags)]

    def lacking(name: str) -> list[str]:
        behind = b.scorecard.checks_behind(name) if name in metrics else ground.dropped
        return [
            f"{check} could not grade {ground.dropped[check]}" for check in behind if check in ground.dropped
        ] or gaps

    up, down = passes[1] > passes[0], passes[1] < passes[0]
    broken = ids(down & (passes[0] == 1))
    no_longer_graded = ids((pass_shares(a) == 1) & np.isnan(passes[1]))
    broken_gate = None
    if (limit := options.max_broken) is not None:
        called = anonymous([*broken, *no_longer_graded], b.suite.holdout)
        excused = {called[case]: why for case, why in flaky_reasons(a, b, broken, ground.dropped).items()}
        lost, ungraded = ([called[case] for case in cases] for cases in (broken, no_longer_graded))
        broken_gate = judge_broken(limit, lost, excused, ungraded, ground.dropped, int(paired.sum()))
    failures = {failure.case_id: failure for failure in b.failures}
    # The gate on broken cases accounts for a fall in pass_rate case by case.
    accounted = options.rechecks_falls or (broken_gate is not None and broken_gate.status is GateStatus.PASS)
    return Comparison(
        a=a.view.run,
        b=b.view.run,
        systems=(SystemName.of(system_of(a.view)), SystemName.of(system_of(b.view))),
        total=len(paired),
        paired=int(paired.sum()),
        unpaired=unpaired,
        metrics=metrics,
        of_classes=of_classes,
        failure_types=types,
        modes=modes,
        slices=_slices(a, b, cases, options.level),
        fixed=ids(up & (passes[1] == 1)),
        broken=broken,
        no_longer_graded=no_longer_graded,
        improved=ids(up & (passes[1] < 1)),
        worsened=ids(down & (passes[0] < 1)),
        reasons={case: failures[case].type for case in broken},
        edits=edits_between(a.view, b.view),
        noise=noise_of(a, b),
        gates=[
            judge_regression(
                name,
                judged[name],
                options.margin,
                lacking(name),
                audited.remarks.get(name, ""),
                accounted and name == "pass_rate",
            )
            for name in gated
        ],
        broken_gate=broken_gate,
        target=options.target,
        left_out_checks=tuple(ground.dropped),
        out_of_date=b.view.out_of_date,
        warnings=[
            *_warnings(ground, cases),
            *(f"The rates are over different cases: {line}." for line in dodged),
            *(f"{name}: {audited.remarks[name]}." for name in told),
        ],
    )


def _gaps(side: Analysis) -> list[str]:
    """Says why no gate can pass on the run, if it is out of date or a case lacks an answer or a grade."""
    name = side.view.run.name
    if side.view.out_of_date:
        return [f"{name} is out of date"]
    unanswered = {case for case, status in side.view.statuses.items() if status is not Status.OK}
    lacking = len((unanswered and unanswered - left_out(side.view)) | ungraded_cases(side))
    return [f"{name} has no grade for {counted(lacking, 'case')}"] if lacking else []


def _dodged(a: Analysis, b: Analysis) -> list[str]:
    """Says so if b's answers have, on balance, taken cases out of the reach of every check."""
    before, after = (
        {g.case_id for g in side.grades if g.outcome is Outcome.NOT_APPLICABLE}
        - {g.case_id for g in side.grades if g.outcome is not Outcome.NOT_APPLICABLE}
        for side in (a, b)
    )
    more = len(after) - len(before)
    return [f"no check applies to {counted(more, 'more case')} in {b.view.run.name}"] if more > 0 else []


def pass_shares(analysis: Analysis) -> Numbers:
    """Returns each case's share of passes among its graded repeats; NaN if it has none."""
    sheet = analysis.scorecard.overall
    return shares(sheet, sheet.passed, sheet.graded)


def result_values(analysis: Analysis, name: str) -> Numbers:
    """Returns one of `Result`'s numbers for each row; NaN where there is none."""
    return np.array([row.answered and getattr(row.answered, name) for row in analysis.view.rows], float)


def _measures(analysis: Analysis) -> dict[str, Measure]:
    found = dict(analysis.scorecard.measures)
    for name in ("cost", "input_tokens", "output_tokens"):
        values = result_values(analysis, name)
        if not np.isnan(values).all():
            found[f"{name}.mean"] = Mean(analysis.scorecard.overall, values, np.isnan(values))
    return found


def _with_drift(change: Change) -> Change:
    """A busy machine or provider slows a whole run at once, which resampling its cases cannot show."""
    if change.a is None or change.low is None or change.high is None:
        return change
    drift = max(_DRIFT_SHARE * change.a, _DRIFT_SECONDS)
    wider = change.spanning(change.shifted(-drift), change.shifted(drift))
    return replace(wider, low=max(wider.low or 0, -max(change.a, change.b or 0, drift)), may_be_worse=False)


def unpaired_cases(a: Analysis, b: Analysis) -> tuple[dict[str, list[str]], Flags]:
    ids = b.scorecard.case_ids
    reasons: dict[str, list[str]] = defaultdict(list)
    paired = np.ones(len(ids), bool)
    for side in (b, a):
        sheet = side.scorecard.overall
        answered = sheet.per_case(np.array([row.answered is not None for row in side.view.rows], bool)) > 0
        lacking = ~answered | unknown_cases(sheet, sheet.graded, sheet.ungraded)
        for index in np.flatnonzero(lacking & paired):
            errored = side.view.statuses[ids[index]] is Status.ERRORED
            state = "ungraded" if answered[index] else "errored" if errored else "missing"
            reasons[f"{state} in {side.view.run.name}"].append(ids[index])
        paired &= ~lacking
    return dict(reasons), paired


def _slices(a: Analysis, b: Analysis, shares: CaseShares, level: float) -> dict[str, dict[str, Change]]:
    cases = list({row.case.id: row.case for row in b.view.rows}.values())
    frame, passes = case_frame(cases, b.suite.columns), [pass_shares(side) for side in (a, b)]
    graded = shares.paired & ~np.isnan(passes[0] + passes[1])
    groups = {}
    for name in b.suite.case_slices:
        values = np.array([label_text(value) or EMPTY_SLICE for value in frame.evaluate(name)], object)
        if len(found := sorted(set(values[graded]))) <= MOST_SLICE_VALUES:
            groups[name] = {value: (values == value) & (graded | shares.doubtful) for value in found}
    of = partial(rate_change, level=corrected_level(sum(map(len, groups.values())), level))
    before, after = map(np.nan_to_num, passes)
    return {
        name: {value: shares.change(of, before, after, inside) for value, inside in values.items()}
        for name, values in groups.items()
    }


def _warnings(ground: CommonGround, cases: CaseShares) -> Iterator[str]:
    runs, paired = [side.view.run for side in ground.sides], cases.paired.any()
    # A variant's own earlier run is expected to be of an older system.
    for view in (side.view for side in ground.sides[runs[0].variant == runs[1].variant :]):
        if view.out_of_date:
            yield f"{view.run.name} is out of date: {some(list(view.out_of_date), 5)}."
    for check, name in ground.dropped.items():
        yield f"{check} could not grade {name}, so both runs are compared without it."
    if ground.dropped:
        yield "After a check is added or edited, start the older run again, which grades what it holds."
    if paired and (n := int(cases.doubtful.sum())):
        yield f"Intervals are wider for the {counted(n, 'ungraded case')}, which could have gone either way."
    if (runs[0].id, runs[0].name) == (runs[1].id, runs[1].name):
        yield f"Both sides are the run {runs[0].name}. `eval-pipeline runs` lists the others."
    if not paired and not ground.dropped:
        yield "No case has a graded result in both runs. A case whose input was edited counts as missing."
    for run in runs:
        if run.mixed:
            yield f"{run.name} is mixed, from more than one version of the system."
    if runs[0].repeats != runs[1].repeats:
        yield (
            f"The runs have {runs[0].repeats} and {runs[1].repeats} repeats. The numbers allow for that; the "
            "lists of cases do not, since more repeats give a case more chances to fail once."
        )
