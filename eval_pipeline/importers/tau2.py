"""tau2-bench's results: transcripts between an agent and a simulated user, beside their tasks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from eval_pipeline.importers.chat import read_transcript
from eval_pipeline.importers.recording import TAU2, LoggedTrace, field_at
from eval_pipeline.importers.source import LogFormat, NumberedRecord, Source
from eval_pipeline.records.result import Stop
from eval_pipeline.records.values import as_text, digest
from eval_pipeline.suite.follow import FieldNames
from eval_pipeline.tables.cells import as_id

_REWARD = "reward_info.reward"
_STOPS = {"max_steps": Stop.STEP_LIMIT, "context_window_exceeded": Stop.TRUNCATED}


def is_simulation(value: Any) -> bool:
    return isinstance(value, dict) and {"id", "task_id", "reward_info", "messages"} <= value.keys()


def is_results(value: Any) -> bool:
    listed = value.get("simulations") if isinstance(value, dict) else None
    return isinstance(listed, list) and any(map(is_simulation, listed))


def is_index(value: Any) -> bool:
    """Whether it is the `results.json` beside a folder of simulations."""
    return isinstance(value, dict) and "simulation_index" in value and not value.get("simulations")


class Simulations:
    """A task is a case, a trial is a repeat, and the agent with its model is the variant."""

    def __init__(self, results: dict[str, Any], fields: FieldNames) -> None:
        self._results, self._fields = results, fields
        self._tasks = {as_id(task["id"]): task for task in results.get("tasks") or ()}

    def read(self, simulation: dict[str, Any]) -> LoggedTrace:
        if simulation["messages"] is None and simulation.get("ticks"):
            raise ValueError("this is a voice simulation, which has no messages. Import a text run.")
        model = as_text(field_at(self._results, "info.agent_info.llm")).rpartition("/")[2]
        record = simulation | {
            "messages": [
                part for message in simulation["messages"] or () for part in _as_agent_sees(message)
            ],
            "system": simulation.get("policy") or field_at(self._results, "info.environment_info.policy"),
            "model": model or None,
            "seconds": simulation.get("duration"),
        }
        fields = self._fields.model_copy(update={"scores": self._fields.scores or [_REWARD]})
        recording = read_transcript(record, fields)
        ending = as_text(simulation.get("termination_reason"))
        # tau2-bench leaves these out of its own figures too.
        error = (
            as_text(field_at(simulation, "info.error") or ending)
            if ending == "infrastructure_error"
            else None
        )
        task = self._tasks.get(as_id(simulation["task_id"]))
        return replace(
            recording,
            answer=replace(recording.answer, stop=_STOPS.get(ending, recording.answer.stop)),
            error=error,
            scores=[] if error else recording.scores,
            labels=recording.labels
            | {"reward_info": simulation["reward_info"]}
            | (_labels(task) if task else {}),
            variant=model or recording.variant,
            task=as_text(field_at(self._results, "info.environment_info.domain_name")),
            setup=_setup(self._results.get("info") or {}),
            log=as_text(self._results.get("timestamp")),
            one_attempt=not self._fields.id or bool(recording.repeat),
            former_key=recording.key,
        )


def _as_agent_sees(message: dict[str, Any]) -> list[dict[str, Any]]:
    """The simulated user has tools of its own. Their calls are shown, and are none of the agent's."""
    if message["role"] == "tool" and message.get("requestor") == "user":
        return [{"role": "user's tool", "content": message.get("content")}]
    if message["role"] != "user" or not message.get("tool_calls"):
        return [message]
    calls = [f"{call['name']} {as_text(call.get('arguments'))}" for call in message["tool_calls"]]
    return [message | {"tool_calls": None}, {"role": "user's tool call", "content": "\n".join(calls)}]


def _setup(info: dict[str, Any]) -> tuple[str, ...]:
    """A model's arguments may hold a key, so a hash stands for them."""
    agent, user = info.get("agent_info") or {}, info.get("user_info") or {}
    named = {
        "": agent.get("implementation"),
        "user=": user.get("llm") and f"{user.get('implementation')} {user['llm']}",
        "arguments=": digest(agent.get("llm_args") or {})[:8],
    }
    return tuple(f"{name}{value}" for name, value in named.items() if value)


def _labels(task: dict[str, Any]) -> dict[str, Any]:
    criteria = dict(task.get("evaluation_criteria") or {})
    actions = [a for a in criteria.pop("actions", None) or () if a.get("requestor") != "user"]
    return {
        "user_scenario": task.get("user_scenario"),
        "expected_actions": [{"name": a["name"], "arguments": a.get("arguments")} for a in actions],
        "evaluation_criteria": criteria,
    }


def _read_file(source: Source, items: Sequence[NumberedRecord], fields: FieldNames) -> None:
    for line, value in items:
        results = value if is_results(value) else {"simulations": [value]}
        source.take(((line, one) for one in results["simulations"]), Simulations(results, fields).read)


FORMAT = LogFormat(TAU2, lambda values, _: is_results(values[0]) or is_simulation(values[0]), _read_file)
