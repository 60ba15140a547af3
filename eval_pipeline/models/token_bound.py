"""An upper bound on a request's input tokens, found with no tokenizer and no network."""

import base64
import binascii
import re
import zlib
from typing import Any

FRAMING = 200
"""What a chat template adds to any request."""
TOOL_INSTRUCTIONS = 800
SCHEMA_INSTRUCTIONS = 400
ANTHROPIC_IMAGE = 5_000
"""Larger images are scaled down before they are counted."""
OPENAI_IMAGE = 50_000
"""gpt-4o-mini counts images at some thirty times the tokens of other models."""
UNSEEN = 1_000_000
"""The tokens allowed for content that the provider holds or fetches: a whole context window."""

_PAGE = re.compile(rb"/Type\s*/Page(?![A-Za-z])")
_STREAM = re.compile(rb"stream\r?\n(.*?)endstream", re.DOTALL)
_SHOWS_TEXT = re.compile(rb"[)\]>]\s*T[jJ]")
_LARGEST_STREAM = 2**24


def input_bound(body: dict[str, Any]) -> int:
    """No token is shorter than a byte, so text counts by its bytes; images and pages count at their most."""
    tokens = FRAMING + _size(body)
    if body.get("tools"):
        tokens += TOOL_INSTRUCTIONS
    if any(body.get(key) for key in ("output_config", "output_format", "response_format", "text")):
        tokens += SCHEMA_INSTRUCTIONS
    if any(body.get(key) for key in ("previous_response_id", "conversation", "prompt", "cachedContent")):
        tokens += UNSEEN
    return tokens


def _size(value: Any) -> int:
    if isinstance(value, str):
        return 2 + (len(value) if value.isascii() else len(value.encode("utf-8", "replace")))
    if isinstance(value, (list, tuple)):
        return 2 + sum(map(_size, value))
    if not isinstance(value, dict):
        return len(str(value))
    kind, source = value.get("type"), value.get("source")
    if kind == "image" and isinstance(source, dict):
        return ANTHROPIC_IMAGE
    if kind in ("image_url", "input_image") or str(value.get("mimeType")).startswith("image/"):
        return OPENAI_IMAGE
    if kind == "document" and isinstance(source, dict) and source.get("type") not in ("text", "content"):
        return _pdf(source.get("data"), ANTHROPIC_IMAGE)
    if kind == "input_file" or (kind == "file" and isinstance(value.get("file"), dict)):
        return _pdf(value.get("file", value).get("file_data"), OPENAI_IMAGE)
    if "fileUri" in value:
        return UNSEEN
    return 2 + sum(_size(key) + _size(item) for key, item in value.items())


def _pdf(encoded: Any, per_image: int) -> int:
    """Bounds a PDF's tokens.

    Each page is sent as a picture and as its text, which is no longer than the streams that draw it.
    """
    try:
        data = base64.b64decode(encoded.rpartition(",")[2])
    except (AttributeError, binascii.Error):
        return UNSEEN
    pages, text = len(_PAGE.findall(data)), 0
    for stream in _STREAM.findall(data):
        try:
            stream = zlib.decompressobj().decompress(stream, _LARGEST_STREAM)
            pages += len(_PAGE.findall(stream))
        except zlib.error:
            pass
        text += len(stream) if _SHOWS_TEXT.search(stream) else 0
    # Streams in an encoding that isn't read here show no text, so each page gets an allowance.
    return pages * per_image + max(text, pages * 3_000) if pages else UNSEEN
