"""The preferences that were asked for between two runs. Nothing is called.

A packed run takes its choices along, and a pinned one does not.
"""

from dataclasses import replace

from eval_pipeline.comparison.preference.choices import PreferenceRequest
from eval_pipeline.comparison.preference.counting import preference_of
from eval_pipeline.comparison.preference.judge import PreferenceJudge
from eval_pipeline.export.run_files import FileView
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.view import RunView
from eval_pipeline.report.comparison import Comparison
from eval_pipeline.report.preference import Preference
from eval_pipeline.store.preferences import REQUESTS, load_requests


def requests_between(a: RunView, b: RunView) -> dict[str, PreferenceRequest]:
    """Returns the requests that the store or a packed run holds, by key and newest first."""
    packed = (view.file.replies.get(REQUESTS, {}) for view in (a, b) if isinstance(view, FileView))
    asked = {key: reply["value"] for replies in packed for key, reply in replies.items()}
    with b.store.reading() as connection:
        asked |= load_requests(connection, b.suite.name)
    return {
        key: PreferenceRequest(a, b, PreferenceJudge.model_validate(one["judge"]))
        for key, one in reversed(asked.items())
        if one["runs"] == sorted([a.run.id, b.run.id])
    }


def with_preferences(
    comparison: Comparison, a: Analysis, b: Analysis, asked: Preference | None = None
) -> Comparison:
    """Adds every stored preference, with people's picks. The one that was just `asked` for comes first."""
    found = [asked] if asked else []
    for request in requests_between(a.view, b.view).values():
        if not asked or (request.judge.rubric, request.judge.model) != (asked.rubric, asked.model):
            found.append(preference_of(request, request.stored(), b.decisions.active))
    return replace(comparison, preference=next(iter(found), None), other_preferences=tuple(found[1:]))
