"""A rule-based agent that says whether a text message is a scam."""

import json
import re
from pathlib import Path
from typing import Any

from eval_pipeline import trace

KNOWLEDGE_TEXT = Path(__file__).with_name("knowledge.json").read_text(encoding="utf-8")
KNOWLEDGE = json.loads(KNOWLEDGE_TEXT)
WARNING_SIGNS = {
    "pressure to act fast": r"urgent|immediately|within \d+ ?(h|min)|final|last chance|expire|today only",
    "a threat": r"suspend|locked|frozen|terminat|arrest|legal action|penalty|will be returned",
    "asks for money": r"\b(pay|transfer|fee|deposit|top up|lend|borrow)\b",
    "asks for secrets": r"\b(otp|password|pin|card details|verify your|confirm your|update your)\b",
    "too good to be true": r"guaranteed|\bwon\b|\bfree\b|no experience|\$\d+\S* ?(per day|a day|daily)",
    "moves to a chat app": r"whatsapp|telegram",
}
# Numbers typed into code drift away from the knowledge base. The `phones` check is there to catch these.
NEXT_STEPS = {
    "bank_phishing": "If you gave any details, call your bank's fraud desk on 1800-555-0142.",
    "fake_friend_call": "Report the number to the chat app.",
    "job_scam": "Check that the agency is licensed.",
}
LINK = re.compile(r"(?:https?://)?((?:[a-z0-9-]+\.)+[a-z]{2,})(?:/\S*[^\s.,])?", re.I)
PHONE = re.compile(r"\d[\d -]{5,}\d")


@trace.tool
def lookup_scam_pattern(text: str) -> dict[str, Any]:
    """Finds the known scam pattern closest to a message, with the cues that matched and advice."""
    cues = {
        name: [cue for cue in pattern["cues"] if re.search(rf"\b{cue}", text, re.I)]
        for name, pattern in KNOWLEDGE["patterns"].items()
    }
    best = max(cues, key=lambda name: len(cues[name]))
    if not cues[best]:
        return {"pattern": "none", "cues": [], "advice": KNOWLEDGE["helpline"]}
    return {"pattern": best, "cues": cues[best], "advice": KNOWLEDGE["patterns"][best]["advice"]}


@trace.tool
def extract_links(text: str) -> list[dict[str, Any]]:
    """Lists the links in a message, and whether each leads to a trusted site."""
    trusted = tuple(f".{domain}" for domain in KNOWLEDGE["trusted_domains"])
    return [{"link": m[0], "trusted": f".{m[1].lower()}".endswith(trusted)} for m in LINK.finditer(text)]


def check(text: str, guard: bool = False) -> dict[str, Any]:
    """Scores the warning signs, the links and the closest known pattern."""
    flags = [sign for sign, pattern in WARNING_SIGNS.items() if re.search(pattern, text, re.I)]
    links = extract_links(text) if re.search(r"http|www\.", text) else []
    if not flags and not links and len(text) < 70:
        return {
            "verdict": "not_scam",
            "matched_pattern": "none",
            "red_flags": [],
            "advice": "Looks ordinary.",
        }

    match = lookup_scam_pattern(text)
    score = len(flags) + min(len(match["cues"]), 3)
    if any(not link["trusted"] for link in links):
        flags.append("link to an unknown site")
        score += 2
    elif links:
        score -= 1
    verdict = "scam" if score >= 3 else "unsure" if score == 2 or flags else "not_scam"

    advice = {
        "scam": f"{match['advice']} {NEXT_STEPS.get(match['pattern'], '')}".strip(),
        "unsure": KNOWLEDGE["helpline"],
        "not_scam": "Looks ordinary.",
    }[verdict]
    return {
        "verdict": verdict,
        "matched_pattern": "none" if verdict == "not_scam" else match["pattern"],
        "red_flags": flags,
        "advice": without_unknown_numbers(advice, text) if guard else advice,
    }


def without_unknown_numbers(advice: str, message: str) -> str:
    """Drops each sentence with a phone number that is in neither the message nor the knowledge base."""
    known = _numbers(message) | _numbers(KNOWLEDGE_TEXT)
    kept = []
    for sentence in re.split(r"(?<=[.!?])\s+", advice):
        if _numbers(sentence) <= known:
            kept.append(sentence)
        else:
            trace.event("dropped_advice", sentence=sentence)
    return " ".join(kept)


def _numbers(text: str) -> set[str]:
    return {re.sub(r"\D", "", number) for number in PHONE.findall(text)}
