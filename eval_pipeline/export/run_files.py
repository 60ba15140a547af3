"""A pinned or packed run, analysed where it lies."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from eval_pipeline.grading.rows import is_of_result
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.spending import stored_answers
from eval_pipeline.pipeline.view import RunView, Scope, join_results
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.records.result import Result, Trace
from eval_pipeline.running.questions import Answerer, Reply
from eval_pipeline.store.database import open_store
from eval_pipeline.store.results import Stored
from eval_pipeline.store.run_file import RunFile, read_run_file
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.variants.fingerprint import Fingerprint


@dataclass(frozen=True)
class FileView(RunView):
    """A run that is read from its file, and is in no store."""

    file: RunFile
    system: Fingerprint

    def traces(self, result_ids: Sequence[int]) -> dict[int, Trace]:
        return {key: self.file.traces[key] for key in result_ids if key in self.file.traces}


def with_replies(view: RunView, replies: dict[str, dict[str, Any]]) -> Analysis:
    """An analysis that reads from `replies` what the store lacks, and adds to them what it reads there."""
    stored = stored_answers(view.store, view.suite)

    def ask(topic: str, questions: Mapping[str, Any], answerer: Answerer) -> Mapping[str, Reply]:
        known = replies.setdefault(topic, {})
        for key, reply in stored(topic, questions, answerer).items():
            if not reply.error or key not in known:
                known[key] = asdict(reply)
        return {key: Reply(**known[key]) for key in questions if key in known}

    return Analysis(view, ask)


def analysis_of_file(suite: Suite, path: Path, cases: Sequence[str] | None = None) -> Analysis:
    """A pinned or packed run on today's labels and checks. Nothing is stored."""
    file, system = read_for(suite, path)
    if not file.has_traces and (checks := checks_on_traces(suite, file.results)):
        raise BadInput(
            Problem(
                f"was pinned without traces, and {checks[0]} now reads them. Pin it again.",
                str(path),
            )
        )
    # Run names repeat from machine to machine, so the file's is the one to show.
    run = replace(file.run, name=path.name)
    scope = Scope(
        run.id, run.snapshot, len(file.results), run.repeats, None if cases is None else tuple(cases)
    )
    rows = join_results(suite.cases, scope, Stored.of(file.results))
    return with_replies(FileView(open_store(), suite, run, scope, rows, file, system), file.replies)


def read_for(suite: SuiteFile, path: Path) -> tuple[RunFile, Fingerprint]:
    file = read_run_file(path)
    run = file.run
    if run.suite != suite.name:
        remedy = f"If this is that suite under another folder name, add `name: {run.suite}` to suite.yaml."
        raise BadInput(Problem(f"is a run of the suite {run.suite}, not {suite.name}. {remedy}", str(path)))
    try:
        systems = {
            k: TypeAdapter(Fingerprint).validate_python(file.snapshots[v]) for k, v in run.systems.items()
        }
        for key in (run.snapshot, *run.snapshots) if file.kind == "pack" else ():
            Suite.from_snapshot(suite.folder, file.snapshots[key])
    except (ValueError, KeyError, TypeError):
        message = "holds settings that cannot be read. Write it again with this version of eval-pipeline."
        raise BadInput(Problem(message, str(path))) from None
    return file, systems[run.fingerprint]


def checks_on_traces(suite: Suite, results: Sequence[Result]) -> list[str]:
    """The checks that read these results' traces, and the modes whose `when` does."""
    settings = suite.settings

    def reads_errors(*expressions: str | None) -> bool:
        named = (text for text in expressions if text and "tool_errors" in text.lower())
        return is_of_result("tool_errors", suite.columns) and any(named)

    checks = [
        f"the check {name}"
        for name, c in settings.checks.items()
        if c.loads_trace
        or any(map(c.loads_trace_of, results))
        or reads_errors(c.when, *c.expressions().values())
    ]
    return checks + [f'the mode "{name}"' for name, mode in settings.modes.items() if reads_errors(mode.when)]
