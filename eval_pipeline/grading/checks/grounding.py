"""Checks that the output invents nothing."""

import re
from collections import defaultdict
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from eval_pipeline.grading.check import Item
from eval_pipeline.grading.checks import mentions
from eval_pipeline.grading.checks.answers import AnswerCheck
from eval_pipeline.grading.checks.figures import SCALE_WORDS, Figure, figures
from eval_pipeline.grading.checks.matching import listed
from eval_pipeline.grading.checks.passages import cited_in, mentions_citation, read_sources
from eval_pipeline.grading.checks.units import WrittenUnit, unit_of
from eval_pipeline.records.grade import Grade
from eval_pipeline.records.passage import retrievals
from eval_pipeline.records.result import StepKind
from eval_pipeline.records.values import as_text

Mention = Literal["phones", "urls", "figures", "citations"]

_STATED_SCALE = re.compile(rf"(?<![a-z\d])(?<!\d[ -])({'|'.join(SCALE_WORDS)})s?(?![a-z])", re.I)
_SHORT_SCALES = {"k": 3, "000": 3, "m": 6, "mm": 6, "mn": 6, "b": 9, "bn": 9}
# As in a heading: ($M), (USD mn), ('000s).
_SHORT_SCALE = re.compile(rf"\((?:in )?(?:[$£€¥']|(?-i:[A-Z]{{3}}))? ?({'|'.join(_SHORT_SCALES)})s?\)", re.I)


# The named files are the same for every result, so each is searched once.
@lru_cache(maxsize=256)
def _known_phones(source: str) -> frozenset[str]:
    # A number that a tool returns as a bare field has no "call" before it.
    bare = [line.strip() for line in source.splitlines() if line.strip().isdecimal()]
    return frozenset(form for n in [*mentions.phones(source), *bare] for form in mentions.phone_forms(n))


@lru_cache(maxsize=256)
def _known_links(source: str) -> frozenset[str]:
    return frozenset(form for link in mentions.links(source) for form in (link, link.split("/")[0]))


@lru_cache(maxsize=256)
def _known_figures(source: str) -> frozenset[Decimal]:
    """Returns the source's numbers. Under a heading such as "in millions", 5 also stands for 5 million."""
    words = {word.lower() for word in _STATED_SCALE.findall(source)}
    short = {_SHORT_SCALES[word.lower()] for word in _SHORT_SCALE.findall(source)}
    powers = {0, *(SCALE_WORDS.get(word, 0) for word in words), *short}
    return frozenset(number.scaleb(power) for number in _figures_by_value(source) for power in powers)


@lru_cache(maxsize=256)
def _figures_by_value(source: str) -> dict[Decimal, list[Figure]]:
    found = defaultdict(list)
    for figure in figures(source):
        for number in figure.parts if figure.value is None else (figure.value, *figure.parts):
            found[abs(number)].append(figure)
    return dict(found)


def _other_unit(figure: Figure, sources: list[str]) -> WrittenUnit | None:
    """Returns the figure's unit, if the sources have its number only in units that are surely others."""
    if figure.value is None or not (unit := unit_of(figure)) or not unit.meanings:
        return None
    stated = [one for source in sources for one in _figures_by_value(source).get(abs(figure.value), ())]
    return unit if stated and all((u := unit_of(one)) and u.differs_from(unit) for one in stated) else None


def _invented_phones(text: str, sources: list[str]) -> list[str]:
    return [
        written
        for number, written in mentions.phones(text).items()
        if not any(mentions.phone_forms(number) & _known_phones(source) for source in sources)
    ]


def _invented_links(text: str, sources: list[str]) -> list[str]:
    found = mentions.links(text).items()
    return [written for link, written in found if not any(link in _known_links(s) for s in sources)]


def _invented_figures(text: str, sources: list[str]) -> list[str]:
    def known(number: Decimal) -> bool:
        return any(abs(number) in _known_figures(source) for source in sources)

    def backed(figure: Figure) -> bool:
        if figure.value is None:
            return all(map(known, figure.parts))
        return known(figure.value) or (bool(figure.parts) and all(map(known, figure.parts)))

    invented = []
    for figure in mentions.claimed_figures(text):
        if not backed(figure):
            invented.append(figure.written.lstrip("$£€¥"))
        elif unit := _other_unit(figure, sources):
            invented.append(f"{figure.written.lstrip('$£€¥')} {unit.written}")
    return list(dict.fromkeys(invented))


def _invented_citations(text: str, sources: list[str]) -> list[str]:
    return [f"[{name}]" for name in cited_in(text) if not any(mentions_citation(s, name) for s in sources)]


_SEARCHES: dict[Mention, tuple[str, Callable[[str, list[str]], list[str]]]] = {
    "phones": ("phone number", _invented_phones),
    "urls": ("link", _invented_links),
    "figures": ("figure", _invented_figures),
    "citations": ("citation", _invented_citations),
}


class Grounded(AnswerCheck):
    """Passes when each phone number, link, figure or citation in the output comes from a source.

    The sources are the case's inputs, the results of tools, the retrieved passages, and `files`.
    """

    type: Literal["grounded"]
    what: Mention | Annotated[list[Mention], Field(min_length=1)]
    """What to look for: one kind, or a list. A citation is a name in square brackets."""
    files: list[str] = Field(default_factory=list)
    """Globs of text files in the suite's folder, such as a knowledge base."""
    allow: str | None = None
    """An expression about the case: further text that counts as a source, such as a worked-out total."""

    of_case = ("allow",)
    reads_trace = True

    def pin(self, folder: Path) -> dict[str, str]:
        return read_sources(folder, self.files)

    def grade_answer(self, got: Any, item: Item) -> Grade:
        results = [step.output for step in item.trace if step.kind == StepKind.TOOL]
        passages = [passage.content for found in retrievals(item.trace) for passage in found]
        files = item.pinned or {}
        inputs = {name: value for name, value in item.case.inputs.items() if name not in item.case.for_user}
        given = [inputs, *item.user_messages, results, passages, item.values.get("allow"), list(files)]
        # A key such as revenue_millions states a scale too, and keys are no part of the text.
        scales = _STATED_SCALE.findall(as_text(given)) if "figures" in listed(self.what) else []
        own = mentions.text_of([given, scales])
        text, sources = mentions.text_of(got), [own, *map(mentions.text_of, files.values())]
        searches = (_SEARCHES[what] for what in listed(self.what))
        invented = {noun: found for noun, search in searches if (found := search(text, sources))}
        if not invented:
            return Grade.passed()
        what = "; ".join(f"{noun} {', '.join(found)}" for noun, found in invented.items())
        traced = {"the tool results": results, "the retrieved passages": passages}
        places = ["the input", *(name for name, found in traced.items() if found), *self.files]
        return Grade.failed(
            f"invented {what}: not in {' or '.join(places)}", f"invented {next(iter(invented))}"
        )
