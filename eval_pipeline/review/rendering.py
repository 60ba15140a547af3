"""Pages as HTML. Everything is escaped: no template marks anything safe."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from eval_pipeline.grading.check import Check
from eval_pipeline.grading.checks.retrieval import Retrieval
from eval_pipeline.pipeline.audit import judges_of
from eval_pipeline.records.grade import Graded
from eval_pipeline.records.passage import Passage, passages_in
from eval_pipeline.records.result import Step
from eval_pipeline.records.values import as_text, counted, excerpt, excerpts_apart
from eval_pipeline.report import comparison_phrases, phrases
from eval_pipeline.review.browsing import ReviewedResult
from eval_pipeline.review.naming import harm_text
from eval_pipeline.review.visit import Page, Visit
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.suite.addresses import asset_link
from eval_pipeline.triage.decisions import in_words
from eval_pipeline.triage.proposals import agent_name

_FOLD_CHARACTERS, _FOLD_LINES = 700, 10
_OF_NO_RUN = ("problem", "front", "progress")
_BLIND = ("prefer",)
"""Pages that act on a suite, and must name none of its runs."""


@dataclass(frozen=True)
class RankedPassage:
    passage: Passage
    name: str | None
    is_right: bool = False
    is_past_k: bool = False


@dataclass(frozen=True)
class RankedPassages:
    passages: list[RankedPassage]
    lacking: list[str]
    """The right ones that this search did not find."""
    k: int | None = None


def ranked_passages(step: Step, checks: Mapping[str, Check], graded: Graded | None) -> RankedPassages:
    """Returns a search's passages in order. Without grades, as in a blind audit, nothing is marked."""
    passages = passages_in(step.output)
    for name, check in checks.items():
        facts = graded and graded.grades[name].facts
        if not (isinstance(check, Retrieval) and facts):
            continue
        if check.turn in (None, step.turn or 1) and check.step in (None, step.name):
            ids, right = [passage.id(check.by) for passage in passages], facts["right"]
            ranked = [
                RankedPassage(p, own if check.by else p.name, own in right, rank > (check.k or rank))
                for rank, (p, own) in enumerate(zip(passages, ids, strict=True), 1)
            ]
            return RankedPassages(ranked, [one for one in right if one not in ids], check.k)
    return RankedPassages([RankedPassage(passage, passage.name) for passage in passages], [])


def render(page: Page, visit: Visit, path: str) -> bytes:
    frame: dict[str, Any] = {"review": None, "suite_key": ""}
    if page.template in _BLIND:
        frame["suite_key"] = visit.opened.key
    elif page.template not in _OF_NO_RUN:
        review, opened, dagster = visit.review, visit.opened, visit.dagster
        known = dagster and review.view.run.variant in opened.file.settings.variants
        frame = {
            "review": review,
            "suite_key": opened.key,
            "runs": opened.runs(),
            "judges": judges_of(review),
            "in_dagster": known and asset_link(dagster or "", opened.file, review.view.run.variant, "report"),
        }
    frame |= {"visit": visit, "link": visit.link, "path": path}
    template = _environment().get_template(f"{page.template}.html")
    return template.render(frame | page.facts).encode(errors="replace")


def load_templates() -> None:
    for name in _environment().list_templates():
        _environment().get_template(name)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("eval_pipeline.review"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        text=as_text,
        pretty=_pretty,
        brief=_brief,
        outputs_apart=_outputs_apart,
        counted=counted,
        estimate=_estimate,
        harm=harm_text,
        in_words=in_words,
        agent_name=agent_name,
        opposing=lambda clash, decision: decision.opposing(clash),
        chance=phrases.chance,
        number=phrases.number,
    )
    environment.tests["long"] = lambda text: len(text) > _FOLD_CHARACTERS or text.count("\n") > _FOLD_LINES
    environment.globals.update(
        phrases=phrases,
        comparison_phrases=comparison_phrases,
        ranked_passages=ranked_passages,
    )
    return environment


def _pretty(value: Any) -> str:
    line = as_text(value)
    return (
        line if isinstance(value, str) or len(line) < 100 else json.dumps(value, ensure_ascii=False, indent=2)
    )


def _brief(value: Any, width: int = 140) -> str:
    if isinstance(value, dict):
        value = " · ".join(as_text(part)[: 4 * width] for part in value.values())
    return excerpt(as_text(value)[: 8 * width], width)


def _outputs_apart(pair: Sequence[ReviewedResult], width: int) -> tuple[str, str]:
    """Returns an excerpt of each of two results' outputs, which shows where they differ."""
    a, b = (one.row.result and one.row.result.output for one in pair)
    if isinstance(a, dict) and isinstance(b, dict) and a != b:
        a, b = (
            {k: v for k, v in own.items() if k not in other or other[k] != v}
            for own, other in ((a, b), (b, a))
        )
    return excerpts_apart(a, b, width)


def _estimate(estimate: Estimate, unit: str = "rate") -> str:
    if estimate.value is None:
        return "undefined"
    value, low, high = (phrases.number(n, unit) for n in (estimate.value, estimate.low, estimate.high))
    return f"{value} ({low} to {high})"
