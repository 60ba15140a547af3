"""The scores that evaluators attached to a trace, as `gen_ai.evaluation.result` events."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from eval_pipeline.importers.recording import ImportedScore
from eval_pipeline.importers.source import Span
from eval_pipeline.records.values import as_text

EVALUATION = "gen_ai.evaluation.result"
NAME, VALUE, LABEL = (
    "gen_ai.evaluation.name",
    "gen_ai.evaluation.score.value",
    "gen_ai.evaluation.score.label",
)
EXPLANATION, GRADED_BY = "gen_ai.evaluation.explanation", "eval_pipeline.graded_by"
_MORE_IS_BETTER = re.compile(
    r"(?<![a-z])(?<!not.)(correct(ness)?(?![a-z])|accura|helpful|relevan|faithful|grounded|quality|pass|success|reward)",
    re.IGNORECASE,
)


def scores_in(spans: Iterable[Span]) -> list[ImportedScore]:
    """Returns the spans' scores. Of several with one name, the lowest counts."""
    found = [
        _score(holder) for span in spans for holder in (*span.events, span.attributes) if holder.get(NAME)
    ]
    lowest: dict[str, ImportedScore] = {}
    for score in sorted(found, key=lambda score: (score.passed is not False, _number(score))):
        lowest.setdefault(score.name, score)
    return sorted(lowest.values(), key=lambda score: score.name)


def _number(score: ImportedScore) -> float:
    return score.value if isinstance(score.value, int | float) else float("inf")


def _score(given: dict[str, Any]) -> ImportedScore:
    name, reason, by = as_text(given[NAME]), as_text(given.get(EXPLANATION)), given.get(GRADED_BY, "code")
    value, label = given.get(VALUE), given.get(LABEL)
    if given.get("error.type") or (value is None and label is None):
        score = ImportedScore.ungraded(name, as_text(given.get("error.type")) or "it has no value", by)
    else:
        score = ImportedScore.of(name, value if label is None else label, reason, by)
        score = replace(score, value=value) if isinstance(value, int | float) else score
    # Under a name such as `toxicity`, a 1 or a "yes" is no pass.
    says_which = as_text(label).lower().startswith(("pass", "fail")) or _MORE_IS_BETTER.search(name)
    return replace(score, advisory=not says_which)
