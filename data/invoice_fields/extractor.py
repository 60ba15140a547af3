"""Reads an invoice's fields with regular expressions."""

import re
from typing import Any


def extract(text: str) -> dict[str, Any]:
    name, _, city = text.splitlines()[0].partition(", ")
    lines = re.findall(r"^(.+) \.\.\. ([\d.]+)$", text, re.M)
    return {
        "number": _first(r"INV-\d+", text),
        "vendor": {"name": name, "city": city},
        "order": _first(r"PO-\d+", text),
        "due": _first(r"\d{4}-\d\d-\d\d", text),
        "lines": [{"item": item, "amount": float(amount)} for item, amount in lines],
        "total": float(_first(r"(?<=Total )[\d.]+", text) or 0),
    }


def _first(pattern: str, text: str) -> str | None:
    return match[0] if (match := re.search(pattern, text)) else None
