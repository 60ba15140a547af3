"""The tokens that a span states, under any library's names."""

import re
from dataclasses import replace
from typing import Any

from eval_pipeline.importers.conventions import Role, attribute, model_of, role_of
from eval_pipeline.importers.message_shapes import generated_message
from eval_pipeline.importers.recording import parsed
from eval_pipeline.importers.source import Span
from eval_pipeline.importers.tokens import Tokens, read_tokens
from eval_pipeline.tables.structures import as_structure

LANGFUSE_USAGE = "langfuse.observation.usage_details"
_PREFIX = re.compile(r"(gen_ai\.(aggregated_)?usage|llm\.token_count|llm\.usage|ai\.usage)\.")
_OBJECTS = (LANGFUSE_USAGE, "mlflow.chat.tokenUsage")
_SOUNDS_LIKE_USAGE = re.compile(r"(?<!max.)(input|output|prompt|completion|total).?tokens$", re.IGNORECASE)


def tokens_in(span: Span) -> Tokens:
    stated: dict[str, Any] = {}
    written_as: dict[str, str] = {}
    for key, value in span.attributes.items():
        if prefix := _PREFIX.match(key):
            stated.setdefault(key[prefix.end() :], _decoded(value))
            written_as[key[prefix.end() :]] = key
        elif key in _OBJECTS and isinstance(counts := parsed(value), dict):
            stated = counts | stated
    if stated and (generated := generated_message(parsed(attribute(span, "gen_ai.completion")))):
        # LangSmith leaves the cached tokens in the reply.
        stated = (generated.get("usage_metadata") or {}) | stated
    tokens = read_tokens(model_of(span), stated, usd=attribute(span, "llm.cost.total"))
    unread = [written_as.get(name, name) for name in tokens.unread]
    if not stated and role_of(span) is Role.MODEL:
        unread = [key for key, value in span.attributes.items() if value and _SOUNDS_LIKE_USAGE.search(key)]
    return replace(tokens, unread=unread)


def _decoded(value: Any) -> Any:
    """LangSmith writes the details of a count as a Python dictionary."""
    structure = as_structure(value) if isinstance(value, str) and value.startswith("{") else None
    return value if structure is None else structure
