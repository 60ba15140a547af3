"""Turns any value into JSON that every view can read, and reads what format 1 stored otherwise."""

import json
import math
import re
from contextlib import suppress
from dataclasses import fields
from typing import Any

from pydantic_core import from_json

from eval_pipeline.records.record_table import without_none
from eval_pipeline.records.result import Result
from eval_pipeline.records.values import amount, as_text
from eval_pipeline.runtime.call_log import plain
from eval_pipeline.runtime.reasoning import split_output
from eval_pipeline.runtime.secrets import MASK, redact, redact_error

DEEPEST = 100
_LARGEST = 10**308
_SHORTEST_SECRET = 10**7
_BARE_MASK = re.compile(rf'"(?:[^"\\]|\\.)*"|([-+.\deE]*(?:{re.escape(MASK)}[-+.\deE]*)+)')
_SPLIT_ESCAPE = re.compile(rf"(\\\\)|\\(?:u[0-9a-fA-F]{{0,3}})?(?={re.escape(MASK)})")
_NUMBERS = {f.name: kind for f in fields(Result) if (kind := without_none(f.type)[0]) in (int, float)}


def storable(value: Any, redacted: bool = True, depth: int = 0, name: str = "") -> Any:
    """NaN becomes null. What is too deep or too large for a number becomes text."""
    if isinstance(value, str):
        return redact(value, name) if redacted else value
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float):
        if isinstance(value, float) and not math.isfinite(value):
            return None
        if isinstance(value, int) and abs(value) > _LARGEST:
            return hex(value) if value.bit_length() > 14_000 else str(value)
        holds_secret = redacted and abs(value) >= _SHORTEST_SECRET and MASK in redact(repr(value))
        return redact(repr(value)) if holds_secret else value
    if not isinstance(value, dict | list | tuple):
        return storable(plain(value), redacted, depth)
    if depth >= DEEPEST:
        return storable(as_text(value), redacted)
    if isinstance(value, dict):
        named = zip(map(as_text, value), value.values(), strict=True)
        return {redact(k) if redacted else k: storable(v, redacted, depth + 1, k) for k, v in named}
    return [storable(item, redacted, depth + 1) for item in value]


def sound_fields(body: dict[str, Any], redacted: bool = True) -> dict[str, Any]:
    """The fields of a `Result`, without those that are None or cannot be what they say."""
    sound: dict[str, Any] = {
        name: amount(value, _NUMBERS[name]) if name in _NUMBERS else storable(value, redacted)
        for name, value in body.items()
    }
    sound |= {
        name: list(map(as_text, sound[name]))
        for name in ("tools", "tool_errors", "events")
        if sound.get(name)
    }
    if redacted:
        sound |= {name: redact_error(sound[name]) for name in ("error", "error_detail") if sound.get(name)}
    if not isinstance(sound.get("turns"), list):
        sound.pop("turns", None)
    return {name: value for name, value in sound.items() if value is not None}


def format_1_fields(body: dict[str, Any]) -> dict[str, Any]:
    """Like `sound_fields`, for a result that may have been stored with reasoning in its output."""
    sound = sound_fields(body, redacted=False)
    if (output := split_output(sound.get("output"))[1]) != sound.get("output"):
        sound |= {"output": output, "with_reasoning": sound["output"]}
    return sound | ({"turns": split_output(sound["turns"])[1]} if "turns" in sound else {})


def parse_stored(text: str) -> Any:
    """Format 1 redacted JSON text, which could leave the mask outside any quotes. Raises `ValueError`."""
    # This parser is twice as fast, but refuses half a character.
    with suppress(ValueError):
        return from_json(text, cache_strings="keys")
    try:
        return json.loads(text)
    except ValueError:
        text = _SPLIT_ESCAPE.sub(lambda found: found[1] or "", text)
        return json.loads(_BARE_MASK.sub(lambda found: json.dumps(found[1]) if found[1] else found[0], text))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
