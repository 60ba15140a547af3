"""SWE-agent's trajectories, which it keeps in `.traj` files."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from eval_pipeline.importers.chat import read_transcript, unnamed_key
from eval_pipeline.importers.message_shapes import plain_message
from eval_pipeline.importers.recording import SWE_AGENT, LoggedTrace, field_at, parsed, without
from eval_pipeline.importers.source import LogFormat, NumberedRecord, Source
from eval_pipeline.importers.tokens import read_tokens
from eval_pipeline.records.result import Stop
from eval_pipeline.records.values import as_text, digest
from eval_pipeline.suite.follow import FieldNames

_STOPS = {"exit_cost": Stop.STEP_LIMIT, "exit_context": Stop.TRUNCATED}
_OUTAGES = ("exit_api", "exit_error", "exit_environment_error")
_READ = ("history", "trajectory", "attempts", "replay_config", "info.model_stats", "info.submission")


def is_trajectory(value: Any) -> bool:
    return isinstance(field_at(value, "history"), list) and field_at(value, "info.model_stats") is not None


def read_trajectory(trajectory: dict[str, Any], fields: FieldNames, file: str) -> LoggedTrace:
    """The task is the case, the model is the variant, and the patch that was submitted is the output."""
    info, config = trajectory["info"], parsed(trajectory.get("replay_config"))
    record = without(trajectory, _READ) | {"messages": list(_messages(trajectory["history"]))}
    recording = read_transcript(record, fields)
    model, stats = as_text(field_at(config, "agent.model.name")).rpartition("/")[2], info["model_stats"]
    counts = {"input": stats.get("tokens_sent"), "output": stats.get("tokens_received")}
    status = as_text(info.get("exit_status")).strip()
    answer = replace(
        recording.answer,
        output=info.get("submission") or recording.answer.output,
        usage=read_tokens(model, counts, usd=parsed(stats.get("instance_cost"))).usage,
        stop=next((stop for name, stop in _STOPS.items() if name in status), recording.answer.stop),
    )
    path = PurePosixPath(file)
    task = field_at(config, "problem_statement.id") or (path.stem if path.suffix == ".traj" else None)
    settings = [field_at(config, f"agent.{key}") for key in ("templates", "tools", "model.temperature")]
    return replace(
        recording,
        id=as_text(task) if task and not fields.id else recording.id,
        answer=answer,
        error=f"SWE-agent ended with {status}" if status in _OUTAGES else None,
        variant=model or recording.variant,
        setup=(f"config={digest(settings)[:8]}",) if config else (),
        log=digest(trajectory),
        one_attempt=True,
        former_key=unnamed_key(trajectory),
    )


def _messages(history: list[Any]) -> Iterator[Any]:
    """Without function calling, a command is in `action` and its result comes as the user's message."""
    awaits_result = False
    for message in map(plain_message, history):
        action = as_text(message.get("action")).strip() if not message.get("tool_calls") else ""
        if action:
            call = {"name": action.split()[0], "arguments": {"command": action}}
            yield message | {"tool_calls": [call]}
        else:
            yield message | {"role": "tool"} if awaits_result and message["role"] == "user" else message
        awaits_result = bool(action) and not message.get("is_demo")


def _read_file(source: Source, items: Sequence[NumberedRecord], fields: FieldNames) -> None:
    file = "" if items[1:] else source.name
    source.take(items, lambda trajectory: read_trajectory(trajectory, fields, file))


FORMAT = LogFormat(
    SWE_AGENT, lambda values, fields: is_trajectory(values[0]) and not fields.messages, _read_file
)
