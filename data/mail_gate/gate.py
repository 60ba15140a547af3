"""Decides which mail may enter a law firm's shared work queue."""

import re

from eval_pipeline import trace

PRIVATE = (
    r"\b(payslip|appraisal|grievance|mortgage|prescription|therapy|test results|doctor|pregnant|health|"
    r"your (daughter|son|divorce|salary)|love)\b"
)
BULK_SENDER = r"^(no-?reply|news|offers|events|notifications|marketing|digest|survey|webinars|hello)@"
BULK_WORDS = r"unsubscribe|newsletter|manage preferences|automatic reply|free trial|register now|greetings"
WORK = r"\b(courts?|hearing|filing|affidavit|deed|defence|claim|settlement|lease|client|signature|advise)\b"
REQUEST = r"\?|\bplease\b|\bmust\b|\bneeds?\b|\bdue\b|\bwithin \d+"


def route(sender: str, subject: str, body: str) -> str:
    """Private outranks all else, and mail in doubt goes to the queue."""
    text = f"{subject}\n{body}".lower()
    if re.search(PRIVATE, text):
        return "private"
    bulk = 2 * bool(re.search(BULK_SENDER, sender)) + 2 * bool(re.search(BULK_WORDS, text))
    work = 2 * bool(re.search(WORK, text)) + bool(re.search(REQUEST, text))
    return "noise" if bulk > work else "actionable"


def during_outage(sender: str, subject: str, body: str) -> str:
    """What production does when its classifier is down: it holds all mail back, as if it were private."""
    trace.fallback()
    return "private"
