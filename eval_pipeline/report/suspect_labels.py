"""What a report says of the labels against which most variants agree."""

from dataclasses import asdict, dataclass
from typing import Any

from eval_pipeline.records.values import counted
from eval_pipeline.report.document import Block, Note, Section, TextRow, TextTable, Tone

_ENOUGH_AGREEING = 3
"""Two variants are often one system before and after an edit, and then agree on most of their mistakes."""
_MOST_SLICES = 10


@dataclass(frozen=True)
class SuspectSlice:
    name: str
    """Such as `language = de`."""
    suspects: int
    """Its cases with a suspect label."""
    cases: int


@dataclass(frozen=True)
class SuspectSummary:
    """How many labels are suspect, and where. The holdout is in none of its numbers."""

    runs: list[str]
    """The runs whose answers were compared."""
    cases: list[str]
    """The cases with a suspect label. Those on which the most runs agree come first."""
    most_agreeing: int
    slices: list[SuspectSlice]
    """The slices that have any, with the most beyond their share first."""

    def to_json(self) -> dict[str, Any]:
        return {"count": len(self.cases), **asdict(self)}


def suspects_section(summary: SuspectSummary | None) -> Section | None:
    if summary is None:
        return None
    if summary.most_agreeing < _ENOUGH_AGREEING:
        agreeing = "two variants gave"
        doubt = "Variants that are alike share their mistakes, so these labels may well be right."
    else:
        agreeing = f"most of {len(summary.runs)} variants gave"
        doubt = "Variants can share a mistake, so read a case before you change its label."
    blocks: list[Block] = [
        Note(
            f"In {counted(len(summary.cases), 'case')} {agreeing} the same answer, and it is not the label."
        ),
        Note(doubt),
        Note(
            "Read them under Labels in `eval-pipeline review`, or `eval-pipeline export --suspects`.",
            Tone.QUIET,
        ),
    ]
    if summary.slices:
        rows = [
            TextRow([one.name, f"{one.suspects:,} of {one.cases:,}", f"{one.suspects / one.cases:.0%}"])
            for one in summary.slices
        ]
        blocks.append(TextTable("", ["Slice", "Suspect", "Share"], rows, [1, 2]).first(_MOST_SLICES))
    return Section("suspects", "Suspect labels", blocks)


def short_suspects_section(summary: SuspectSummary | None) -> Section | None:
    """One line for the short report, unless too few variants agree for it to be worth the room."""
    if summary is None or summary.most_agreeing < _ENOUGH_AGREEING:
        return None
    line = (
        f"Suspect labels: in {counted(len(summary.cases), 'case')} most of {len(summary.runs)} variants "
        "agree on another answer"
    )
    if summary.slices:
        first = summary.slices[0]
        line += f", {first.suspects:,} of them where {first.name}"
    return Section("suspects", "", [Note(f"{line}.", Tone.QUIET)])
