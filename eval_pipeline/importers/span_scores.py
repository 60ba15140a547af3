"""The scores that evaluators attached to a trace, under `gen_ai`'s names or OpenInference's."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from eval_pipeline.importers.conventions import numbered
from eval_pipeline.importers.directions import directed, sounds_bad
from eval_pipeline.importers.recording import ImportedScore
from eval_pipeline.importers.source import Span
from eval_pipeline.records.values import as_text, composed

EVALUATION = "gen_ai.evaluation.result"
NAME, VALUE, LABEL = (
    "gen_ai.evaluation.name",
    "gen_ai.evaluation.score.value",
    "gen_ai.evaluation.score.label",
)
EXPLANATION, GRADED_BY = "gen_ai.evaluation.explanation", "eval_pipeline.graded_by"
_OPENINFERENCE = {"name": NAME, "score": VALUE, "label": LABEL, "explanation": EXPLANATION}
_ANNOTATORS = {"HUMAN": "person", "LLM": "model"}


def scores_in(spans: Iterable[Span]) -> list[ImportedScore]:
    """Returns the spans' scores. Of several with one name, the worst counts."""
    found = [_score(holder) for span in spans for holder in _holders(span) if holder.get(NAME)]
    worst: dict[str, ImportedScore] = {}
    for score in sorted(found, key=_worst_first):
        worst.setdefault(score.name, score)
    return sorted(worst.values(), key=lambda score: score.name)


def _holders(span: Span) -> Iterator[dict[str, Any]]:
    yield from (*span.events, span.attributes)
    for kind in ("evaluation", "annotation"):
        for entry in numbered(span, f"{kind}s"):
            given = entry.get(kind) or {}
            # A remark with no result is no verdict that a grader failed to give.
            if "score" in given or "label" in given:
                by = _ANNOTATORS.get(as_text(given.get("annotator_kind")).strip().upper(), "code")
                yield {name: given.get(key) for key, name in _OPENINFERENCE.items()} | {GRADED_BY: by}


def _worst_first(score: ImportedScore) -> tuple[bool, float]:
    if not isinstance(score.value, int | float):
        return True, float("inf")
    if sounds_bad(score.name) and not score.has_direction:
        return True, -score.value
    return score.passed is not False, score.value


def _score(given: dict[str, Any]) -> ImportedScore:
    name, by = composed(as_text(given[NAME])).strip(), given.get(GRADED_BY, "code")
    value, label = given.get(VALUE), given.get(LABEL)
    if given.get("error.type") or (value is None and label is None):
        return directed(
            ImportedScore.ungraded(name, as_text(given.get("error.type")) or "it has no value", by)
        )
    score = ImportedScore.of(name, value if label is None else label, as_text(given.get(EXPLANATION)), by)
    return directed(replace(score, value=value) if type(value) in (int, float) else score)
