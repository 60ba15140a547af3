"""What a retriever found, however its library writes that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from eval_pipeline.records.result import Step, StepKind
from eval_pipeline.records.values import as_text, composed

_IDS = ("id", "id_", "_id", "chunk_id", "doc_id", "document_id", "source")
_TEXTS = ("text", "content", "page_content", "pageContent", "document", "snippet")
_SCORES = ("score", "_score", "distance", "relevance_score", "similarity")
_VECTORS = ("embedding", "sparse_embedding", "vector", "values")
_HOLDERS = ("node", "document", "metadata", "meta", "payload", "_source")
"""Objects inside a passage whose fields count as its own."""
_LISTS = ("passages", "documents", "matches", "results", "hits", "nodes")


@dataclass(frozen=True)
class Passage:
    fields: dict[str, Any]
    """A bare text or number is both the `id` and the `text`."""

    def id(self, by: str | None = None) -> str | None:
        """The field `by`, or else the first that is commonly an id."""
        return next(filter(None, (id_text(self.fields.get(key)) for key in ([by] if by else _IDS))), None)

    @property
    def text(self) -> str:
        return as_text(self._first(_TEXTS))

    @property
    def name(self) -> str | None:
        """Its id, unless that is only its text again."""
        return None if self.id() == id_text(self.text) else self.id()

    @property
    def score(self) -> Any:
        return self._first(_SCORES)

    @property
    def content(self) -> dict[str, Any]:
        """All that an answer could draw on. A score or a vector backs no figure."""
        return {key: value for key, value in self.fields.items() if key not in (*_SCORES, *_VECTORS)}

    def _first(self, keys: Sequence[str]) -> Any:
        return next((self.fields[key] for key in keys if key in self.fields), None)


def id_text(value: Any) -> str | None:
    """7, 7.0 and "7" are one id, while the texts "3.10" and "3.1" are two."""
    whole = isinstance(value, float) and value.is_integer()
    return composed(as_text(int(value) if whole else value)).strip() or None


def passages_in(found: Any) -> list[Passage]:
    """A retriever's result, best first."""
    while isinstance(found, dict) and (
        key := next((key for key in _LISTS if isinstance(found.get(key), list | dict)), None)
    ):
        found = found[key]
    entries = found if isinstance(found, list) else [] if found is None else [found]
    return [Passage(_fields(entry)) for entry in entries]


def retrievals(trace: Sequence[Step]) -> Iterator[list[Passage]]:
    return (passages_in(step.output) for step in trace if step.kind is StepKind.RETRIEVAL)


def _fields(entry: Any) -> dict[str, Any]:
    match entry:
        case [inner, int() | float() as score]:
            return _fields(inner) | {"score": score}
        case dict():
            held = [key for key in _HOLDERS if isinstance(entry.get(key), dict)]
            inner = {name: value for key in reversed(held) for name, value in _fields(entry[key]).items()}
            return inner | {
                key: value for key, value in entry.items() if key not in held and value is not None
            }
    return {"id": entry, "text": entry}
