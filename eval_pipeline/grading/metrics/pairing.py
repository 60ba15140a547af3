"""Pairs two runs' measures of the same cases.

A case that one run could not grade is left out of both values, and the interval allows for it to have gone
either way.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from eval_pipeline.grading.metrics.changes import Change, count_change, rate_change
from eval_pipeline.grading.metrics.label_measures import F1, Calibration, LabelSheet
from eval_pipeline.grading.metrics.measures import (
    Count,
    Flags,
    Indexes,
    Mean,
    Measure,
    Numbers,
    Percentile,
    Rate,
    Sheet,
    ValueMeasure,
)
from eval_pipeline.grading.metrics.metric import Metric
from eval_pipeline.stats import calibration
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.stats.f1 import f1_scores
from eval_pipeline.stats.paired import paired_mean
from eval_pipeline.stats.paired_bootstrap import Answers, paired_f1, paired_percentile, paired_ratio
from eval_pipeline.stats.resampling import ratio


class Pairing:
    """Gives each pair of measures its `Change`. It keeps the F1 scores, which come all at once."""

    def __init__(self, doubtful: Sequence[Flags]) -> None:
        """`doubtful` marks, for each run, the rows whose lack of a grade may depend on how they went."""
        self._doubtful = doubtful
        self._f1: dict[tuple[LabelSheet, float], list[list[Estimate]]] = {}

    def change(self, a: Measure, b: Measure, level: float) -> Change:
        if isinstance(a, Rate) and isinstance(b, Rate):
            return _rates(a, b, level, self._doubtful)
        if isinstance(a, Count) and isinstance(b, Count):
            return _counts(a, b, level, self._doubtful)
        if isinstance(a, F1) and isinstance(b, F1):
            return self._f1_scores(a, b, level)
        if isinstance(a, ValueMeasure) and isinstance(b, ValueMeasure):
            return _values(a, b, level, self._doubtful)
        before, after = a.metric(), b.metric()
        values = before.value, after.value
        n = min(before.n, after.n)
        return Change.of(
            values, _bare(*values), n, level, unit=before.unit, higher_is_better=a.higher_is_better
        )

    def _f1_scores(self, a: F1, b: F1, level: float) -> Change:
        sheets = a.labels.sheet, b.labels.sheet
        blind = [unknown_cases(sheet, sheet.graded, sheet.ungraded) for sheet in sheets]
        runs = [_answers(side.labels, ~blind[0] & ~blind[1]) for side in (a, b)]
        if (a.labels, level) not in self._f1:
            classes = len(sheets[0].classes)
            scores = [
                *(f1_scores(*run, classes) for run in runs),
                paired_f1(runs[0], runs[1], classes, level),
            ]
            self._f1[a.labels, level] = [[*each, macro] for each, macro in scores]
        before, after, difference = (
            row[-1 if a.index is None else a.index] for row in self._f1[a.labels, level]
        )
        involved = np.zeros(sheets[0].n_cases, bool)
        for expected, got, case in (map(np.asarray, run) for run in runs):
            involved[case if a.index is None else case[(expected == a.index) | (got == a.index)]] = True
        change = Change.of((before.value, after.value), difference, int(involved.sum()), level)
        if change.n and any(
            (s.ungraded & rows).any() for s, rows in zip(sheets, self._doubtful, strict=True)
        ):
            (a_down, a_up), (b_down, b_up) = (_room(side.metric()) for side in (a, b))
            change = change.spanning(change.shifted(-b_down - a_up), change.shifted(b_up + a_down)).clipped(1)
        return _with_left_out(change, [sheet.per_case(sheet.graded) > 0 for sheet in sheets], blind)


def shares(sheet: Sheet, hit: Flags, tried: Flags) -> Numbers:
    """Returns each case's share of hits among its tried repeats; NaN if it has none."""
    return ratio(sheet.per_case(hit & tried), sheet.per_case(tried))


def unknown_cases(sheet: Sheet, tried: Flags, unknown: Flags) -> Flags:
    """The cases that belong in a number, and have no graded repeat."""
    return np.asarray((sheet.per_case(tried) == 0) & (sheet.per_case(unknown) > 0))


def _rates(a: Rate, b: Rate, level: float, doubtful: Sequence[Flags]) -> Change:
    sides = list(zip((a, b), doubtful, strict=True))
    change = _rate_change(
        a, [side.counts() for side, _ in sides], [(s.sheet, s.unknown) for s, _ in sides], level
    )
    if not any((side.unknown & rows).any() for side, rows in sides):
        return change
    least = [side.counts(extra_misses=side.may_miss & rows) for side, rows in sides]
    most = [side.counts(extra_hits=side.may_hit & rows) for side, rows in sides]
    others = [(side.sheet, side.unknown & ~rows) for side, rows in sides]
    return change.spanning(
        *(_rate_change(a, pair, others, level) for pair in ((most[0], least[1]), (least[0], most[1])))
    )


def _rate_change(
    a: Rate, counts: Sequence[tuple[Numbers, Numbers]], unknown: Sequence[tuple[Sheet, Flags]], level: float
) -> Change:
    share = [ratio(*side) for side in counts]
    tried = [~np.isnan(values) for values in share]
    blind = [~t & (sheet.per_case(rows) > 0) for (sheet, rows), t in zip(unknown, tried, strict=True)]
    kept = (tried[0] | tried[1]) & ~blind[0] & ~blind[1]
    if (tried[0] & tried[1])[kept].all():
        change = rate_change(share[0][kept], share[1][kept], level, a.higher_is_better)
    else:
        # The answers decide which cases count, as in precision.
        before, after = (np.nan_to_num(values[kept]) for values in share)
        in_a, in_b = (flags[kept] for flags in tried)
        change = Change.of(
            (_mean(before[in_a]), _mean(after[in_b])),
            paired_ratio(before, in_a, after, in_b, level),
            int(kept.sum()),
            level,
            unit="rate",
            higher_is_better=a.higher_is_better,
        )
    return _with_left_out(change, tried, blind)


def _counts(a: Count, b: Count, level: float, doubtful: Sequence[Flags]) -> Change:
    def filled(side: Count, rows: Flags, as_hits: bool) -> Count:
        rows = rows & side.unknown
        return replace(
            side, hit=side.hit | (rows & as_hits), tried=side.tried | rows, unknown=side.unknown & ~rows
        )

    change = _count_change(a, b, level)
    if not ((a.unknown & doubtful[0]).any() or (b.unknown & doubtful[1]).any()):
        return change
    ends = ((filled(a, doubtful[0], up), filled(b, doubtful[1], not up)) for up in (True, False))
    return change.spanning(*(_count_change(*pair, level) for pair in ends))


def _count_change(a: Count, b: Count, level: float) -> Change:
    share = [shares(side.sheet, side.hit, side.tried) for side in (a, b)]
    tried = [~np.isnan(values) for values in share]
    blind = [unknown_cases(side.sheet, side.tried, side.unknown) for side in (a, b)]
    kept = (tried[0] | tried[1]) & ~blind[0] & ~blind[1]
    change = count_change(
        np.nan_to_num(share[0][kept]), np.nan_to_num(share[1][kept]), level, a.higher_is_better
    )
    return _with_left_out(change, tried, blind)


def _values(a: ValueMeasure, b: ValueMeasure, level: float, doubtful: Sequence[Flags]) -> Change:
    """An unknown value is taken to lie between the least and the greatest that either run has."""
    change = _value_change(a, b, level)
    if change.low is None:
        return change
    seen, rows = (
        np.concatenate([_known(a)[0], _known(b)[0]]),
        (a.unknown & doubtful[0], b.unknown & doubtful[1]),
    )
    least, most = (0.0, 1.0) if isinstance(a, Calibration) else (float(seen.min()), float(seen.max()))
    if isinstance(a, Calibration) and (unknown := int(rows[0].sum() + rows[1].sum())):
        change = change.spanning(*(change.shifted(sign * unknown / change.n) for sign in (-1, 1)))
    elif rows[0].any() or rows[1].any():
        for ends in ((least, most), (most, least)):
            first, second = (
                replace(side, values=np.where(own, end, side.values))
                for side, own, end in zip((a, b), rows, ends, strict=True)
            )
            change = change.spanning(_value_change(first, second, level))
    return change.clipped(most - least)


def _room(metric: Metric) -> tuple[float, float]:
    """How far down and up its ungraded cases could move it."""
    value = metric.value or 0.0
    return value - (metric.least.value or 0.0), (metric.most.value or 0.0) - value


def _value_change(a: ValueMeasure, b: ValueMeasure, level: float) -> Change:
    tried = [side.sheet.per_case(side.known) > 0 for side in (a, b)]
    kept = tried[0] & tried[1]
    sides = [
        replace(side, values=np.where(kept[side.sheet.case_index], side.values, np.nan)) for side in (a, b)
    ]
    before, after = (side.metric().value for side in sides)
    if isinstance(a, Percentile):
        difference = paired_percentile(*_known(sides[0]), *_known(sides[1]), a.q, level)
    elif isinstance(a, Mean) or (isinstance(a, Calibration) and a.score is calibration.brier):
        difference = paired_mean(_case_means(sides[0]), _case_means(sides[1]), level)
    else:
        difference = _bare(before, after)
    change = Change.of(
        (before, after), difference, int(kept.sum()), level, higher_is_better=a.higher_is_better
    )
    return _with_left_out(
        change, tried, [unknown_cases(side.sheet, side.known, side.unknown) for side in (a, b)]
    )


def _known(measure: ValueMeasure) -> tuple[Numbers, Indexes]:
    return measure.values[measure.known], measure.sheet.case_index[measure.known]


def _case_means(measure: ValueMeasure) -> Numbers:
    sheet, (values, case) = measure.sheet, _known(measure)
    if isinstance(measure, Calibration):
        values = (values - sheet.passed[measure.known]) ** 2
    # Rounded, or the mean of three equal repeats could differ from that of one in the last bit.
    return ratio(np.bincount(case, values, sheet.n_cases).astype(float), sheet.per_case(measure.known)).round(
        12
    )


def _answers(labels: LabelSheet, cases: Flags) -> Answers:
    sheet = labels.sheet
    rows = sheet.graded & (labels.expected >= 0) & cases[sheet.case_index]
    return Answers(labels.expected[rows], labels.got[rows], sheet.case_index[rows])


def _with_left_out(change: Change, tried: list[Flags], blind: list[Flags]) -> Change:
    return replace(change, only_a=int((tried[0] & blind[1]).sum()), only_b=int((tried[1] & blind[0]).sum()))


def _mean(values: Numbers) -> float | None:
    return float(values.mean()) if len(values) else None


def _bare(before: float | None, after: float | None) -> Estimate:
    return Estimate(None if before is None or after is None else after - before, None, None, "none")
