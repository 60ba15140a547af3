"""A label check's confusion matrix and calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from markupsafe import Markup

from eval_pipeline.records.values import counted, excerpt
from eval_pipeline.report.svg import picture, tag, tip
from eval_pipeline.stats.calibration import Bin

MOST_NUMBERED = 10
MOST_DRAWN = 100


@dataclass(frozen=True)
class Confusion:
    counts: Mapping[str, Mapping[str, int]]
    """The number of results, by label and then by answer."""

    @cached_property
    def labels(self) -> list[str]:
        """The classes that are drawn: all, or else those with the most mistakes."""
        worst = sorted(self.counts, key=lambda name: self.counts[name].get(name, 0) - self.total(name))
        drawn = set(worst[:MOST_DRAWN])
        return [name for name in self.counts if name in drawn]

    @cached_property
    def answers(self) -> list[str]:
        """The labels, in the same order so that right answers lie on the diagonal; then other answers."""
        others = sorted({answer for name in self.labels for answer in self.counts[name]} - set(self.labels))
        return self.labels + others[:MOST_DRAWN]

    @cached_property
    def mistakes(self) -> list[tuple[str, str, int]]:
        """Label, answer and count, the most frequent first."""
        cells = [(name, got, n) for name, row in self.counts.items() for got, n in row.items() if got != name]
        return sorted(cells, key=lambda cell: -cell[2])

    @property
    def is_small(self) -> bool:
        return len(self.answers) <= MOST_NUMBERED

    def total(self, label: str) -> int:
        return sum(self.counts[label].values())

    def share(self, label: str, answer: str) -> float:
        return self.counts[label].get(answer, 0) / self.total(label)


def confusion_map(confusion: Confusion) -> Markup:
    """Draws a matrix that is too large for a table."""
    labels, answers = confusion.labels, confusion.answers
    size, margin = max(10, min(26, 780 // len(answers))), 170
    width, height = size * len(answers), size * len(labels)
    parts = [tag("rect", x=margin, y=margin, width=width, height=height, kind="ground")]
    for column, answer in enumerate(answers):
        turn = f"translate({margin + column * size + size / 2 + 3},{margin - 5}) rotate(-90)"
        parts.append(tag("text", excerpt(answer, 30), transform=turn))
    for row, label in enumerate(labels):
        y = margin + row * size
        if row % 2:
            parts.append(tag("rect", x=margin, y=y, width=width, height=size, kind="stripe"))
        parts.append(tag("text", excerpt(label, 30), x=margin - 5, y=y + size / 2 + 3, text_anchor="end"))
        parts += [
            tag(
                "rect",
                tip(f"{label}, answered {answer}: {n:,} of {confusion.total(label):,}"),
                x=margin + column * size,
                y=y,
                width=size - 1,
                height=size - 1,
                kind="right" if answer == label else "wrong",
                opacity=f"{0.1 + 0.9 * confusion.share(label, answer) ** 0.5:.2f}",
            )
            for column, answer in enumerate(answers)
            if (n := confusion.counts[label].get(answer))
        ]
    box = f"0 0 {margin + width + 2} {margin + height + 2}"
    return picture("Confusion matrix", *parts, viewBox=box, kind="map", width=margin + width + 2)


def calibration_chart(bins: Sequence[Bin]) -> Markup:
    def x(share: float) -> float:
        return 52 + 250.0 * share

    def y(share: float) -> float:
        return 260 - 250.0 * share

    parts = []
    for tick in (0, 0.25, 0.5, 0.75, 1):
        parts += [
            tag("line", x1=x(0), x2=x(1), y1=y(tick), y2=y(tick), kind="grid"),
            tag("text", f"{tick:.0%}", x=x(0) - 6, y=y(tick) + 3, text_anchor="end"),
            tag("text", f"{tick:.0%}", x=x(tick), y=276, text_anchor="middle"),
        ]
    parts += [
        tag("line", x1=x(0), y1=y(0), x2=x(1), y2=y(1), kind="ideal"),
        tag("text", "Stated confidence", x=x(0.5), y=294, text_anchor="middle"),
        tag(
            "text", "Answers that were right", transform="translate(10,135) rotate(-90)", text_anchor="middle"
        ),
    ]
    for row in bins:
        at, right = x(row.confidence), row.accuracy
        label = f"{counted(row.n, 'result')}: stated {row.confidence:.0%}, right {right.value or 0:.0%}"
        parts += [
            tag("line", x1=at, x2=at, y1=y(right.low or 0), y2=y(right.high or 0), kind="whisker"),
            tag("circle", tip(label), cx=at, cy=y(right.value or 0), r=4.5, kind="dot"),
        ]
    return picture("Accuracy against stated confidence", *parts, viewBox="0 0 320 300", kind="plot")
