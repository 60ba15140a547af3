"""Gathers what a brief says of the system: its prompts, tools, settings and files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from eval_pipeline.pipeline.view import RunView
from eval_pipeline.records.result import StepKind, Trace
from eval_pipeline.records.tool_definitions import read_tool_definitions, tool_definitions
from eval_pipeline.records.values import Json, as_text
from eval_pipeline.report.brief import BriefSystem
from eval_pipeline.report.report import RankedResult
from eval_pipeline.store.replies import load_files, reads_topic
from eval_pipeline.suite.held_out_text import HeldOutText
from eval_pipeline.variants.file_hashes import is_path
from eval_pipeline.variants.fingerprint import Fingerprint
from eval_pipeline.variants.system_files import files_read


def system_of(view: RunView, failures: Sequence[RankedResult], traces: Mapping[int, Trace]) -> BriefSystem:
    """The prompts and tools come from the traces of `failures`, so none is a held-out case's."""
    with view.store.reading() as connection:
        system = Fingerprint.of_run(connection, view.run)
        reads = load_files(connection, view.run.suite, reads_topic(view.run.id, view.run.fingerprint))
    read = [name for name in files_read(reads) if name not in system.files]
    # A file that the system opened for a held-out case may be named after it, unless its own code names it.
    source = "\n".join([as_text(system.settings), *system.texts.values()])
    named = [name for name in read if not view.hidden or PurePath(name).name in source]

    own = {one.failure.case_id: traces.get(one.failure.result_id, []) for one in failures}
    sent = {case_id: prompts for case_id, trace in own.items() if (prompts := _prompts(trace))}
    case_id, prompts = next(iter(sent.items()), (None, []))
    variant, held = view.suite.settings.variants.get(view.run.variant), HeldOutText(view.suite)
    return BriefSystem(
        prompts=held.masked(prompts),
        prompts_case=case_id if any(other != prompts for other in sent.values()) else None,
        tools=held.masked(_tools(failures, list(own.values()))),
        settings=held.masked(system.settings),
        files=[*filter(is_path, system.files), *named],
        unnamed_files=len(read) - len(named),
        is_recorded=bool(variant and variant.is_recorded),
    )


def _prompts(trace: Trace) -> list[str]:
    steps = (step for step in trace if step.kind is StepKind.MESSAGE and step.name in ("system", "developer"))
    return list(dict.fromkeys(as_text(step.output) for step in steps if step.output))


def _tools(failures: Sequence[RankedResult], traces: Sequence[Trace]) -> list[Json]:
    """Returns the definitions: first of tools whose calls differ, then of those that failed or ran."""
    calls = [step for trace in traces for step in trace if step.kind is StepKind.TOOL]
    differing = Counter(difference.tool for one in failures for difference in one.differences)
    failed = Counter(step.name for step in calls if step.error is not None)
    called = Counter(step.name for step in calls)
    tools = read_tool_definitions(list(map(tool_definitions, traces)))
    return sorted(tools, key=lambda tool: [-counts[tool["name"]] for counts in (differing, failed, called)])
