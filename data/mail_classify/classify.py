"""Sorts a law firm's work mail by what it needs."""

import re
from typing import Any

CUES = {
    "needs_action": r"please|must|(?:can|could) you|need|by (?:\w+day|tomorrow)|within \d+|unless|advise",
    "waiting": r"waiting|pending|get back to you|will send|no word|chased|expects to",
    "scheduling": r"reschedule|available|invitation|calendar|appointment|slot|convenient|dates",
    "billing": r"invoice|billed|fee note|payment|payable|retainer|remittance|overdue",
    "fyi": r"for your (?:information|records)|fyi|no action|thank",
}
AWAITED = r"(?:[Ww]aiting(?: for| on)?|from|with) (?:the )?((?:[A-Z]\w+ ?)+)"


def classify(sender: str, subject: str, body: str) -> dict[str, Any]:
    """Takes the class with the most cues. Its confidence is its share of all the cues, smoothed."""
    hits = {name: len(re.findall(cues, f"{subject}\n{body}", re.I)) for name, cues in CUES.items()}
    category = max(hits, key=lambda name: hits[name]) if any(hits.values()) else "fyi"
    confidence = (hits[category] + 0.2) / (sum(hits.values()) + 0.2 * len(hits))
    waiting_on = None
    if category == "waiting":
        named = re.search(AWAITED, body)
        waiting_on = named[1].strip() if named else sender
    return {"category": category, "waiting_on": waiting_on, "confidence": round(confidence, 2)}
