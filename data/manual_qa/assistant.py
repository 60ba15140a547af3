"""Answers questions about the manual by finding its closest sentence, and drafts scripts from a template."""

import re
from pathlib import Path
from typing import Any

from eval_pipeline import trace

MANUAL = Path(__file__).with_name("manual.md").read_text(encoding="utf-8")
SENTENCES = [
    {"id": section, "text": sentence}
    for section, body in re.findall(r"^## (\S+) .*\n\n(.+)", MANUAL, re.M)
    for sentence in re.split(r"(?<=\.) ", body)
]
FILLER = r"a|about|at|be|can|do|does|how|i|is|it|many|much|of|should|supply|that|the|to|what|which"
ERRATA = "9.1"


@trace.tool
def search_manual(query: str) -> list[dict[str, Any]]:
    """Finds the manual's sentences that share most words with the query, each with its section's id."""
    words = _stems(query)
    scored = [{**s, "score": len(words & _stems(s["text"])) / max(len(words), 1)} for s in SENTENCES]
    scored.sort(key=lambda hit: (hit["score"], hit["id"] == ERRATA), reverse=True)
    hits = [hit for hit in scored[:4] if hit["score"]]
    trace.retrieval(query, hits)
    return hits


def answer(question: str) -> dict[str, Any]:
    """Quotes the closest sentence. Asked what to do about an error, it first looks up its meaning."""
    if "script" in question:
        return {"answer": _script(question), "citations": ["4.2"]}
    hits = search_manual(question)[:1]
    if not hits or hits[0]["score"] < 0.4:
        return {"answer": "not in the manual", "citations": []}
    meaning = hits[0]["text"].partition(" means that ")[2]
    if meaning and "mean" not in question:
        hits += [hit for hit in search_manual(meaning) if hit["id"] != hits[0]["id"]][:1]
    return {"answer": " ".join(hit["text"] for hit in hits), "citations": [hit["id"] for hit in hits]}


def _script(request: str) -> str:
    volts = re.findall(r"([\d.]+) V", request)
    limit = re.search(r"([\d.]+) (m?)A", request)
    wait = re.search(r"for (\d+) (second|minute)", request)
    lines = [f"OVP {level}" for level in volts[1:2]] + [f"VOLT {level}" for level in volts[:1]]
    lines += [f"CURR {float(limit[1]) / (1000 if limit[2] else 1) if limit else 5:g}", "OUT ON"]
    if wait:
        lines += [f"WAIT {int(wait[1]) * (60 if wait[2] == 'minute' else 1)}", "OUT OFF"]
    return "\n".join(lines)


def _stems(text: str) -> set[str]:
    return {
        word.rstrip("s")[:6] for word in re.findall(r"\w+", text.lower()) if not re.fullmatch(FILLER, word)
    }
