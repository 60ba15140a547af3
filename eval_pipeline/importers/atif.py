"""The Agent Trajectory Interchange Format, which Harbor and OpenHands write."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from eval_pipeline.importers.chat import read_transcript
from eval_pipeline.importers.recording import ATIF, LoggedTrace, field_at, keyword, without
from eval_pipeline.importers.source import LogFormat, NumberedRecord, Source
from eval_pipeline.importers.tokens import Tokens, read_tokens
from eval_pipeline.records.values import as_text, digest, excerpt
from eval_pipeline.suite.follow import FieldNames

_COUNTS = ("prompt_tokens", "completion_tokens", "cached_tokens")
_READ = ("schema_version", "agent", "steps", "final_metrics", "subagent_trajectories")
_CONTINUED = "a trajectory goes on in another file, and each part is imported as a result of its own."


def is_trajectory(value: Any) -> bool:
    return as_text(field_at(value, "schema_version")).strip().upper().startswith("ATIF")


def read_trajectory(trajectory: dict[str, Any], fields: FieldNames) -> LoggedTrace:
    """The first request is the case, and the agent with its version and model is the variant."""
    agent, steps = trajectory["agent"], trajectory["steps"]
    record = without(trajectory, _READ) | {
        "messages": [message for step in steps for message in _messages(step)],
        "tools": agent.get("tool_definitions"),
        "timestamp": next((step["timestamp"] for step in steps if step.get("timestamp")), None),
    }
    recording, tokens = read_transcript(record, fields), _tokens(trajectory)
    return replace(
        recording,
        answer=replace(recording.answer, usage=tokens.usage),
        labels=without(recording.labels, ["tools", "timestamp"]) | {"session": trajectory.get("session_id")},
        case_id="" if fields.id else digest(recording.input)[:12],
        variant=as_text(agent.get("name")).strip() or recording.variant,
        setup=tuple(filter(None, (as_text(agent.get(key)).strip() for key in ("model_name", "version")))),
        log=as_text(trajectory.get("trajectory_id") or record["timestamp"]),
        notes=recording.notes + [_CONTINUED] * bool(trajectory.get("continued_trajectory_ref")),
    )


def _messages(step: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if (role := keyword(step["source"])) not in ("system", "user", "agent"):
        raise ValueError(f'a step has the source "{excerpt(role, 40)}". Use system, user or agent.')
    results = field_at(step, "observation.results") or ()
    if role == "agent" and step.get("is_copied_context"):
        # Its calls were made, and are counted, in the trajectory that it was copied from.
        yield {"role": "assistant (earlier)", "content": step.get("message")}
        return
    yield {
        "role": "assistant" if role == "agent" else role,
        "content": step.get("message"),
        "reasoning_content": step.get("reasoning_content"),
        "tool_calls": [
            {"id": call["tool_call_id"], "name": call["function_name"], "arguments": call.get("arguments")}
            for call in step.get("tool_calls") or ()
        ],
    }
    for result in results:
        yield {"role": "tool", "tool_call_id": result.get("source_call_id"), "content": result.get("content")}


def _tokens(trajectory: dict[str, Any]) -> Tokens:
    """Returns each step's tokens, unless the totals are larger, as they are with a subagent's."""
    model = field_at(trajectory, "agent.model_name")
    own = (step for step in trajectory["steps"] if not step.get("is_copied_context"))
    by_step = sum((_counted(s.get("model_name") or model, s.get("metrics") or {}) for s in own), Tokens())
    totals = {name.removeprefix("total_"): n for name, n in (trajectory.get("final_metrics") or {}).items()}
    whole = _counted(model, totals)
    sizes = [sum(u.all_input_tokens + u.output_tokens for u in one.usage) for one in (by_step, whole)]
    only_total_is_priced = totals.get("cost_usd") and any(usage.usd is None for usage in by_step.usage)
    return whole if sizes[1] > sizes[0] or (sizes[1] == sizes[0] and only_total_is_priced) else by_step


def _counted(model: Any, metrics: dict[str, Any]) -> Tokens:
    counts = {name: metrics.get(name) for name in _COUNTS}
    counts["cache_write_tokens"] = field_at(metrics, "extra.cache_creation_input_tokens")
    return read_tokens(as_text(model).rpartition("/")[2], counts, usd=metrics.get("cost_usd"))


def _read_file(source: Source, items: Sequence[NumberedRecord], fields: FieldNames) -> None:
    source.take(items, lambda trajectory: read_trajectory(trajectory, fields))


FORMAT = LogFormat(ATIF, lambda values, _: is_trajectory(values[0]), _read_file)
