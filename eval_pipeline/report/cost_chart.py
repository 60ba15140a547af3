"""Quality against cost: a dot for each run, with the interval of its pass rate."""

import math
from collections.abc import Callable, Sequence

from markupsafe import Markup

from eval_pipeline.report import phrases
from eval_pipeline.report.comparison import Contender
from eval_pipeline.report.svg import picture, tag, tip
from eval_pipeline.report.trend_charts import COLOURS, axis_ends, short_dollars

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 700, 22, 250
_UNKNOWN_WIDTH = 130
_LOG_FROM = 30
"""Costs are on a log scale once the dearest is this many times the cheapest, and none is 0."""


def cost_chart(contenders: Sequence[Contender]) -> Markup:
    """Runs are numbered from 1. One whose cost is unknown is drawn beside the scale, and never at 0."""
    rated = {n: one for n, one in enumerate(contenders, 1) if one.pass_rate.value is not None}
    costs = {n: one.cost * 1000 for n, one in rated.items() if one.cost is not None}
    unknown = [n for n in rated if n not in costs]
    right = _RIGHT if not unknown else _RIGHT - _UNKNOWN_WIDTH if costs else _LEFT
    rates = [one.pass_rate for one in rated.values()]
    bottom, top = axis_ends([v for r in rates for v in (r.value, r.low, r.high) if v is not None], "rate")

    def y(rate: float | None) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * ((rate or 0) - bottom) / (top - bottom)

    parts = [tag("text", "pass rate", x=0, y=9)]
    for tick in (bottom, (bottom + top) / 2, top):
        parts.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y(tick), y2=y(tick), kind="grid"))
        parts.append(tag("text", f"{tick:.0%}", x=_LEFT - 6, y=y(tick) + 3, text_anchor="end"))
    places = {n: right + (_RIGHT - right) * (i + 1) / (len(unknown) + 1) for i, n in enumerate(unknown)}
    if costs:
        share, ticks, title = _cost_axis(list(costs.values()))

        def x(usd: float) -> float:
            return _LEFT + 16 + (right - _LEFT - 48) * share(usd)

        places |= {n: x(usd) for n, usd in costs.items()}
        parts += [_below(short_dollars(usd), x(usd), 16) for usd in ticks]
        parts.append(_below(title, (_LEFT + right) / 2, 34))
    if unknown:
        parts.append(tag("line", x1=right, x2=right, y1=_TOP, y2=_BOTTOM + 20, kind="change"))
        parts.append(_below("cost unknown", (right + _RIGHT) / 2, 16))
    # Runs at one spot share a label, so that no number hides another.
    labels: dict[tuple[int, int], list[int]] = {}
    for n, one in rated.items():
        parts.append(_dot(n, one, places[n], y))
        labels.setdefault((round(places[n] / 14), round(y(one.pass_rate.value) / 12)), []).append(n)
    for near in labels.values():
        spot = {"x": max(places[n] for n in near) + 8, "y": y(rated[near[0]].pass_rate.value) + 4}
        parts.append(tag("text", ", ".join(map(str, near)), **spot))
    return picture("pass rate against cost", *parts, viewBox="0 0 710 290", kind="plot")


def _cost_axis(costs: Sequence[float]) -> tuple[Callable[[float], float], list[float], str]:
    """How far along the axis a cost is, the ticks, and the title."""
    title, least, most = "cost per 1,000 results", min(costs), max(costs)
    if least and most >= _LOG_FROM * least:
        low, high = math.floor(math.log10(least)), math.ceil(math.log10(most))
        ticks = [10.0**power for power in range(low, high + 1)]
        return lambda usd: (math.log10(usd) - low) / (high - low), ticks, f"{title}, on a log scale"
    _, end = axis_ends(costs, "usd")
    return lambda usd: usd / end, [0, end / 2, end], title


def _dot(number: int, one: Contender, x: float, y: Callable[[float | None], float]) -> Markup:
    rate, parts = one.pass_rate, []
    label = f"{one.run.name}: {phrases.number(rate.value, 'rate')}"
    if rate.low is not None and rate.high is not None:
        label += f" ({phrases.number(rate.low, 'rate')} to {phrases.number(rate.high, 'rate')})"
        parts.append(tag("line", x1=x, x2=x, y1=y(rate.low), y2=y(rate.high)))
    label += ", cost unknown" if one.cost is None else f", {phrases.dollars(one.cost * 1000)} per 1,000"
    hollow = "hollow" if one.cost is None else None
    parts.append(tag("circle", tip(label), cx=x, cy=y(rate.value), r=4.5, kind=hollow))
    return tag("g", *parts, kind=f"line c{(number - 1) % COLOURS}")


def _below(words: str, x: float, distance: int) -> Markup:
    return tag("text", words, x=x, y=_BOTTOM + distance, text_anchor="middle")
