"""Reads the tokens that a response was billed for, as the counts of a `Usage`. None if it does not say."""

from typing import Any


def anthropic_tokens(usage: Any) -> dict[str, int] | None:
    """A compaction is billed besides the response's own counts, which hold the other kinds of iteration."""
    if not _states(usage, "input_tokens", "output_tokens"):
        return None
    parts = [usage, *_iterations(usage, "compaction")]

    def total(key: str) -> int:
        return sum(_count(part, key) for part in parts)

    for_an_hour = sum(_count(part.get("cache_creation"), "ephemeral_1h_input_tokens") for part in parts)
    tokens = {
        "input_tokens": total("input_tokens"),
        "output_tokens": total("output_tokens"),
        "cache_read_tokens": total("cache_read_input_tokens"),
        "cache_write_tokens": max(0, total("cache_creation_input_tokens") - for_an_hour),
        "cache_write_1h_tokens": for_an_hour,
    }
    return tokens if any(tokens.values()) else None


def advice_tokens(usage: Any) -> list[tuple[str | None, dict[str, int]]]:
    """Returns the model and the tokens of each advisor that one of Anthropic's responses consulted."""
    advice = _iterations(usage, "advisor_message")
    return [(part.get("model"), tokens) for part in advice if (tokens := anthropic_tokens(part))]


def gemini_tokens(usage: Any) -> dict[str, int] | None:
    if not _states(usage, "promptTokenCount"):
        return None
    sent = _count(usage, "promptTokenCount") + _count(usage, "toolUsePromptTokenCount")
    read = _count(usage, "cachedContentTokenCount")
    output = _count(usage, "candidatesTokenCount") + _count(usage, "thoughtsTokenCount")
    return {"input_tokens": max(0, sent - read), "output_tokens": output, "cache_read_tokens": read}


def openai_tokens(usage: Any, sent: str, generated: str | None) -> dict[str, int] | None:
    """`sent` and `generated` name the two counts. Cached tokens are inside the first."""
    if not _states(usage, *filter(None, (sent, generated))):
        return None
    details = usage.get(f"{sent}_details")
    read = _count(details, "cached_tokens") or _count(usage, "prompt_cache_hit_tokens")
    written, output = _count(details, "cache_write_tokens"), _count(usage, generated)
    # Some servers count reasoning beside the output, and some only in the total.
    thought = _count(usage.get(f"{generated}_details"), "reasoning_tokens")
    output = max(output + thought * (thought > output), _count(usage, "total_tokens") - _count(usage, sent))
    tokens = {
        "input_tokens": max(0, _count(usage, sent) - read - written),
        "output_tokens": output,
        "cache_read_tokens": read,
        "cache_write_tokens": written,
    }
    return tokens if _count(usage, sent) else None


def _iterations(usage: Any, kind: str) -> list[Any]:
    found = usage.get("iterations") if isinstance(usage, dict) else None
    return [part for part in found or () if part.get("type") == kind]


def _states(usage: Any, *keys: str) -> bool:
    return isinstance(usage, dict) and all(_is_count(usage.get(key)) for key in keys)


def _is_count(value: Any) -> bool:
    return type(value) in (int, float) and value >= 0


def _count(counts: Any, key: str | None) -> int:
    return int(counts[key]) if isinstance(counts, dict) and _is_count(counts.get(key)) else 0
