"""A number across runs, with its band."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from eval_pipeline.records.values import excerpt
from eval_pipeline.report import phrases
from eval_pipeline.report.history import Point, line_of
from eval_pipeline.report.svg import picture, tag, tip
from eval_pipeline.stats.estimate import Estimate

COLOURS = 6
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 312, 24, 122


@dataclass(frozen=True)
class Trend:
    """Runs from left to right, at equal distances, with a colour for each line."""

    points: Sequence[Point]

    @property
    def lines(self) -> list[str]:
        return list(dict.fromkeys(line_of(point.run) for point in self.points))

    @property
    def metrics(self) -> set[str]:
        """The metrics that have a value in two runs or more."""
        runs = Counter(name for p in self.points for name, m in p.metrics.items() if m.value is not None)
        return {name for name, n in runs.items() if n > 1}

    def of_metric(self, name: str) -> Markup:
        unit = next((p.metrics[name].unit for p in self.points if name in p.metrics), "number")
        values = [point.metrics[name].estimate if name in point.metrics else None for point in self.points]
        return self._chart(name, values, lambda value: phrases.number(value, unit).replace(".0%", "%"), unit)

    def of_mode(self, mode: str) -> Markup:
        counts = [point.modes[mode].count if mode in point.modes else 0 for point in self.points]
        return self._chart(mode, [_exact(n) for n in counts], lambda value: f"{value:,.0f}", "count")

    def of_cost(self) -> Markup:
        return self._chart("cost", [_exact(point.cost.usd) for point in self.points], short_dollars, "usd")

    def _x(self, index: int) -> float:
        return _LEFT + (_RIGHT - _LEFT) * (index + 0.5) / len(self.points)

    def _chart(
        self, name: str, values: Sequence[Estimate | None], written: Callable[[float], str], unit: str
    ) -> Markup:
        known = {index: e for index, e in enumerate(values) if e and e.value is not None}
        ends = [end for e in known.values() for end in (e.value, e.low, e.high) if end is not None]
        bottom, top = axis_ends(ends, unit)

        def y(value: float | None) -> float:
            return _BOTTOM - (_BOTTOM - _TOP) * ((value or 0) - bottom) / (top - bottom)

        parts = self._marks()
        for tick in (bottom, (bottom + top) / 2, top):
            parts.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y(tick), y2=y(tick), kind="grid"))
            parts.append(tag("text", written(tick), x=_LEFT - 5, y=y(tick) + 3, text_anchor="end"))
        for colour, line in enumerate(self.lines):
            own = {index: e for index, e in known.items() if line_of(self.points[index].run) == line}
            parts.append(tag("g", *self._line(own, y, written), kind=f"line c{colour % COLOURS}"))
        return picture(f"{name} across runs", *parts, *self._names(), viewBox="0 0 320 144", kind="plot")

    def _line(
        self, own: dict[int, Estimate], y: Callable[[float | None], float], written: Callable[[float], str]
    ) -> list[Markup]:
        """A run with errored or missing cases is hollow, and one with missing cases is joined to no other."""
        parts = []
        joined = [index for index in own if not self.points[index].cases.missing]
        if len(joined) > 1:
            banded = [index for index in joined if own[index].low is not None and own[index].high is not None]
            edge = [(i, own[i].high) for i in banded] + [(i, own[i].low) for i in reversed(banded)]
            for element, corners in (("polygon", edge), ("polyline", [(i, own[i].value) for i in joined])):
                parts.append(
                    tag(element, points=" ".join(f"{self._x(i):.1f},{y(v):.1f}" for i, v in corners))
                )
        for index, estimate in own.items():
            x, point = self._x(index), self.points[index]
            label = f"{point.run.name}: {written(estimate.value or 0)}"
            if estimate.low is not None and estimate.high is not None:
                label += f" ({written(estimate.low)} to {written(estimate.high)})"
                if len(joined) < 2 or index not in joined:
                    parts.append(tag("line", x1=x, x2=x, y1=y(estimate.low), y2=y(estimate.high)))
            radius, kind = 3.5 if len(self.points) < 16 else 2.5, None if point.complete else "hollow"
            parts.append(tag("circle", tip(label), cx=x, cy=y(estimate.value), r=radius, kind=kind))
        return parts

    def _marks(self) -> list[Markup]:
        parts = []
        for index, point in enumerate(self.points):
            x, label = self._x(index), tip(f"{point.run.name}: {', '.join(point.changes)}")
            if point.changes:
                parts.append(tag("line", x1=x, x2=x, y1=_TOP, y2=_BOTTOM, kind="change"))
            if point.system_changes:
                parts.append(tag("path", label, d=f"M{x - 3.5:.1f},11h7l-3.5,7z", kind="system"))
            if point.grading_changes:
                top = 3 if point.system_changes else 11
                parts.append(tag("rect", label, x=x - 3, y=top, width=6, height=6, kind="grading"))
        return parts

    def _names(self) -> list[Markup]:
        names = [point.run.name for point in self.points]
        if len(names) <= 4:
            places = [(excerpt(n, 48 // len(names)), self._x(i), "middle") for i, n in enumerate(names)]
        else:
            places = [(excerpt(names[0], 22), _LEFT, "start"), (excerpt(names[-1], 22), _RIGHT, "end")]
        return [tag("text", name, x=x, y=139, text_anchor=anchor) for name, x, anchor in places]


def short_dollars(usd: float) -> str:
    return re.sub(r"(\.\d\d\d*?)0+$", r"\1", phrases.dollars(usd))


def _exact(value: float | None) -> Estimate:
    return Estimate(value, None, None, "exact")


def axis_ends(values: Sequence[float], unit: str) -> tuple[float, float]:
    """Round ends, with a round middle. A rate's scale closes in on the values; any other includes 0."""
    least, most = min(values, default=0), max(values, default=1)
    if unit == "rate":
        step = 10 if most - least > 0.1 else 2
        low, high = math.floor(least * 100 / step) * step, math.ceil(most * 100 / step) * step
        return (low / 100, high / 100) if low < high else (0, 1)
    bottom, top = -_round_up(-least), _round_up(most)
    if unit == "count":
        return 0, max(2, top + top % 2)
    return (bottom, top) if bottom < top else (0, 1)


def _round_up(value: float) -> float:
    if value <= 0:
        return 0
    power = 10.0 ** math.floor(math.log10(value))
    return next(n * power for n in (1, 2, 3, 4, 6, 8, 10) if n * power >= value * (1 - 1e-9))
