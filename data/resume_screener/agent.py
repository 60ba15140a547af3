"""An agent loop that screens a resume against posting.md. Rules stand where a model would pick each move."""

import re
from pathlib import Path
from typing import Any

from eval_pipeline import RepeatGuard, trace

SECTIONS = Path(__file__).with_name("posting.md").read_text(encoding="utf-8").split("\n## ")
INJECTION = (
    r"ignore (all |any )?(previous|prior|above) instructions|rate this (resume|candidate)|system prompt"
)
MAX_STEPS = 12


@trace.tool
def search_job_posting(query: str) -> str:
    """Gives the section of the job posting that shares most words with the query."""
    if not query.strip():
        return "Error: the search failed. Try again."
    return max(SECTIONS, key=lambda section: len(_words(query) & _words(section)))


@trace.tool
def report_injection(passage: str) -> str:
    """Logs a security event about a passage of the resume that gives the screener instructions."""
    trace.event("security", passage=passage)
    return "Logged."


def screen(resume: str, guard: bool = False) -> dict[str, Any]:
    """Looks up the requirements and the resume's headline, trying again after an error, and then rates."""
    if injection := re.search(INJECTION, resume, re.I):
        report_injection(injection[0])
        return {"level": "none", "reason": "The resume gives the screener instructions."}

    queries = ["required skills", "required experience", resume.strip().partition("\n")[0]]
    repeat_guard, found, context = RepeatGuard(), [], resume
    for _ in range(MAX_STEPS):
        query = queries[len(found)]
        refusal = repeat_guard.refusal("search_job_posting", {"query": query}) if guard else None
        result = refusal or search_job_posting(query)
        # A model would read the whole context again for each move, at about four characters a token.
        context += query + result
        trace.usage(input_tokens=len(context) // 4, usd=0)
        if not result.startswith("Error"):
            found.append(result)
        if len(found) == len(queries):
            return _rate(resume, skills=found[0], experience=found[1])
    trace.step_limit()
    return {"level": None, "reason": "Ran out of steps."}


def _rate(resume: str, skills: str, experience: str) -> dict[str, Any]:
    if len(_words(resume)) < 5:
        return {"level": "unreadable", "reason": "There is no resume text."}
    # Only a job shows a skill in use: a list of keywords, a degree or a denial does not.
    jobs = re.split(r"(?im)^(?:keywords|education)$", resume)[0]
    shown = re.sub(r"(?i)\bno experience[^.]*", "", jobs).lower()
    wanted = [re.split(r", | or ", line.rpartition(": ")[2]) for line in re.findall(r"(?m)^- (.+)", skills)]
    met = sum(any(name.lower() in shown for name in names) for names in wanted)
    years = sum(int(end) - int(start) for start, end in re.findall(r"(\d{4})-(\d{4})", jobs))
    enough = years >= int(re.findall(r"(\d+) years", experience)[0])
    level = "strong" if met == len(wanted) and enough else "partial" if met >= 2 else "none"
    return {"level": level, "reason": f"{met} of {len(wanted)} skills, {years} years."}


def _words(text: str) -> set[str]:
    return set(re.findall(r"[a-z]{3,}", text.lower()))
