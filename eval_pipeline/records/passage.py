"""What a retriever found, however its library writes that."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from eval_pipeline.records.result import Step, StepKind
from eval_pipeline.records.values import as_text, composed

_IDS = ("id", "id_", "_id", "chunk_id", "doc_id", "document_id", "source")
_TEXTS = ("text", "content", "page_content", "pageContent", "document", "snippet")
_SCORES = ("score", "_score", "distance", "relevance_score", "similarity")
_HOLDERS = ("node", "document", "metadata", "meta", "payload", "_source")
"""Objects inside a passage whose fields count as its own."""
_LISTS = ("passages", "documents", "matches", "results", "hits", "nodes")
_BOOKKEEPING = re.compile(
    r"(sparse_)?embedding|vector|values|relationships|mimetype|class_name|\w+_(char_idx|template|separator)"
    r"|excluded_\w+_keys|split_(id|idx_start)"
)


@dataclass(frozen=True)
class Passage:
    layers: list[tuple[str, dict[str, Any]]]
    """The passage's own fields, then those of each object that it holds, with that object's key. A bare
    text or number is both the `id` and the `text`."""

    def id(self, by: str | None = None) -> str | None:
        """The field `by`, such as `source` or `metadata.id`, or else the first that is commonly an id."""
        return next(filter(None, map(id_text, self._values([by] if by else _IDS))), None)

    @property
    def text(self) -> str:
        return as_text(next(self._values(_TEXTS), None))

    @property
    def name(self) -> str | None:
        """The passage's id, unless that is only its text again."""
        return None if self.id() == id_text(self.text) else self.id()

    @property
    def score(self) -> Any:
        return next(self._values(_SCORES), None)

    @property
    def content(self) -> dict[str, Any]:
        """All that an answer could draw on. A score, a vector or an offset backs no figure."""
        found: dict[str, Any] = {}
        for holder, fields in self.layers:
            for key, value in fields.items():
                if key not in _SCORES and not _BOOKKEEPING.fullmatch(key):
                    found[f"{holder}.{key}" if key in found else key] = value
        return found

    def _values(self, keys: Sequence[str]) -> Iterator[Any]:
        for holder, fields in self.layers:
            yield from (fields[own] for key in keys if (own := key.removeprefix(f"{holder}.")) in fields)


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
    return [Passage(_layers(entry)) for entry in entries]


def retrievals(trace: Sequence[Step], name: str | None = None) -> Iterator[list[Passage]]:
    searches = (step for step in trace if step.kind is StepKind.RETRIEVAL and name in (None, step.name))
    return (passages_in(step.output) for step in searches)


def _layers(entry: Any, holder: str = "") -> list[tuple[str, dict[str, Any]]]:
    match entry:
        case [inner, int() | float() as score]:
            return [(holder, {"score": score}), *_layers(inner)]
        case dict():
            held = [key for key in _HOLDERS if isinstance(entry.get(key), dict)]
            own = {key: value for key, value in entry.items() if key not in held and value is not None}
            return [(holder, own), *(layer for key in held for layer in _layers(entry[key], key))]
    return [(holder, {"id": entry, "text": entry})]
