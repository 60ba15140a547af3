"""Token counts in any provider's or library's spelling, with each token counted once."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from eval_pipeline.importers.recording import parsed
from eval_pipeline.records.result import Usage
from eval_pipeline.records.values import as_text, excerpt

# A name is matched in lower case and without punctuation. The first pattern that fits gives its meaning.
_MEANINGS = {
    "input": r"^(input|prompt)(tokens|tokencount)?$",
    "output": r"^(output|completion|candidates)(tokens|tokencount)?$",
    "total": r"^total(tokens|tokencount)?$",
    "written for an hour": r"ephemeral1h",
    "no further tokens": r"(audio|image|video|text|prediction)(read)?(tokens)?$|ephemeral5m|cachemiss|nocache"
    r"|uncached|cost|time$",
    "written": r"cache(creation|write)",
    "read": r"cache(d|read|hit|input)",
    "thoughts beside the output": r"^thoughtstokencount$",
    "reasoning": r"reasoning|thought|thinking",
}
_BESIDE_THE_INPUT = re.compile(r"cache_?(read|creation|write)_?input_?tokens", re.IGNORECASE)


@dataclass(frozen=True)
class Tokens:
    usage: list[Usage] = field(default_factory=list)
    """Empty when the usage is unknown."""
    unread: list[str] = field(default_factory=list)
    """The names of the counts whose meaning is not known."""

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(self.usage + other.usage, self.unread + other.unread)


def read_tokens(model: Any, stated: Mapping[str, Any], *, inclusive: bool = True, usd: Any = None) -> Tokens:
    """Reads one call's counts. Raises ValueError for a count that is no number.

    `inclusive` says that the input holds the cached tokens, unless it is too small to or the total shows
    otherwise. What the total has beyond input and output is reasoning, which is billed as output.
    """
    found, unread = _by_meaning(stated)
    given, made, total, read, written, reasoning = (
        found.get(meaning, 0) for meaning in ("input", "output", "total", "read", "written", "reasoning")
    )
    if not (given or made):
        return Tokens([], [name for name, value in _flat(stated) if _is_positive(value)])
    hour, thoughts = found.get("written for an hour", 0), found.get("thoughts beside the output", 0)
    written, made = max(written, hour), made + thoughts
    cached, beyond = read + written, total - given - made
    if inclusive and given >= cached and beyond not in (cached, cached + reasoning):
        given -= cached
    if total:
        beyond = max(0, total - given - cached - made)
        made += min(beyond, reasoning) if unread else beyond
    elif reasoning > made:
        made += reasoning
    if "input" not in found:
        unread += [name for name, value in stated.items() if value is None and _meaning(name) == "input"]
    # Half of a call's tokens have no price.
    whole = {"input", "output"} <= found.keys() or thoughts or "embed" in as_text(model)
    price = float(usd) if isinstance(usd, int | float) and usd > 0 else None
    name = as_text(model) if whole else ""
    return Tokens([Usage(name or None, given, made, read, written - hour, hour, usd=price)], unread)


def api_tokens(model: Any, data: Any, usd: Any = None) -> Tokens:
    """Reads an API's `usage`, or a list of them. Anthropic's and Bedrock's input leaves out cached tokens."""
    if isinstance(data, list):
        return sum((api_tokens(model, item) for item in data), Tokens())
    if not isinstance(data, dict):
        return Tokens()
    inclusive = "prompt_tokens" in data or not any(map(_BESIDE_THE_INPUT.fullmatch, data))
    return read_tokens(data.get("model") or model, data, inclusive=inclusive, usd=usd)


def _by_meaning(stated: Mapping[str, Any]) -> tuple[dict[str, int], list[str]]:
    found: dict[str, int] = {}
    unread = []
    for name, value in _flat(stated):
        meaning = _meaning(name)
        if meaning in ("input", "output") or (meaning and _is_positive(value)):
            found[meaning] = found.get(meaning) or _count(value)
        elif _is_positive(value):
            unread.append(name)
    return found, unread


@lru_cache(maxsize=1000)
def _meaning(name: str) -> str | None:
    letters = re.sub(r"[^a-z0-9]", "", name.lower())
    return next((meaning for meaning, pattern in _MEANINGS.items() if re.search(pattern, letters)), None)


def _flat(stated: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in stated.items():
        if isinstance(value, dict):
            yield from ((f"{name}.{inner}", number) for inner, number in _flat(value))
        elif value is not None:
            yield name, value


def _is_positive(value: Any) -> bool:
    return type(number := parsed(value)) in (int, float) and number > 0


def _count(value: Any) -> int:
    try:
        if (number := int(parsed(value) or 0)) >= 0:
            return number
    except (TypeError, ValueError):
        pass
    raise ValueError(f'"{excerpt(value, 40)}" is not a number of tokens. Mend it.')
