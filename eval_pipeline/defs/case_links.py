"""Links into the review app. Dagster's tables cannot hold one, so each case is an entry of its own."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from eval_pipeline.defs.metadata import code_span, plain
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.values import excerpt
from eval_pipeline.suite.addresses import review_link, review_url

# Dagster folds away the entries after the 100th, and Markdown of 1,000 characters.
_MOST_CASES = 90
_WIDTH = 160


def case_link(suite: str, run: str, case_id: str, repeat: int) -> str:
    return plain(review_link("case", suite, run, id=case_id, repeat=repeat + 1))


def app_link(view: RunView, page: str) -> dict[str, Any]:
    link = {"review app": dg.MetadataValue.url(review_link(page, view.suite.name, view.run.name))}
    start = {"start it with": plain(f"eval-pipeline review {shlex.quote(str(view.suite.folder))}")}
    return link if review_url(view.suite.name) else link | start


def case_entries(view: RunView, rows: Sequence[tuple[str, int, Mapping[str, Any]]]) -> dict[str, Any]:
    """Each row is a case id, its repeat, and what to show of it. The last entry counts those left out."""
    entries: dict[str, Any] = {}
    for case_id, repeat, facts in rows[:_MOST_CASES]:
        label = f"case {excerpt(plain(case_id), 40)}"
        label += f", repeat {repeat + 1}" if repeat or view.scope.repeats > 1 else ""
        label += f" ({len(entries) + 1})" if label in entries else ""
        link = f"[Review this case](<{case_link(view.suite.name, view.run.name, case_id, repeat)}>)"
        lines = [
            f"{name}: {code_span(text)}" for name, v in facts.items() if (text := excerpt(plain(v), _WIDTH))
        ]
        entries[label] = dg.MetadataValue.md("  \n".join([link, *lines]))
    if len(rows) > _MOST_CASES:
        entries["more"] = f"and {len(rows) - _MOST_CASES:,} more, in the review app"
    return entries
