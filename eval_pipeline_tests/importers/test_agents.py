"""Agents' trajectories, and messages in the shapes of other libraries and providers."""

import json

import pytest

from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.repeated_calls import repeated_calls
from eval_pipeline.records.result import Step, StepKind
from eval_pipeline_tests.support.traces import chat, imported, lines, rows

ASKED, SAID, WHERE = "Is the ferry late?", "By ten minutes.", {"port": "Aldby"}
CALL = json.dumps({"name": "ferry", "arguments": WHERE})


def read(project, variant="recorded"):
    """The first case's input, output and tool calls."""
    row = rows(project, f"results/{variant}.jsonl")[0]
    calls = [(s["name"], s.get("input"), s.get("output")) for s in row["trace"] if s["kind"] == "tool"]
    return rows(project, "labels.jsonl")[0]["input"], row["output"], calls


def turns(role_key, content_key, *pairs):
    return [{role_key: role, content_key: content} for role, content in pairs]


def blocks(key, *pairs):
    return turns("role", key, *((role, [block]) for role, block in pairs))


SHAPES = {
    "ShareGPT": turns(
        "from", "value", ("human", ASKED), ("function_call", CALL), ("observation", "10"), ("gpt", SAID)
    ),
    "ShareGPT with tags": turns(
        "from",
        "value",
        ("human", ASKED),
        ("gpt", f"<tool_call>\n{CALL}\n</tool_call>"),
        ("tool", "<tool_response>\n10\n</tool_response>"),
        ("gpt", SAID),
    ),
    "LLaMA-Factory": blocks(
        "content",
        ("user", {"type": "text", "value": ASKED}),
        ("assistant", {"type": "tool_call", "value": CALL}),
        ("tool", {"type": "text", "value": "10"}),
        ("assistant", {"type": "text", "value": SAID}),
    ),
    "LangChain's classes": [
        {"type": "HumanMessage", "content": ASKED},
        {"type": "AIMessage", "content": "", "tool_calls": [{"name": "ferry", "args": WHERE}]},
        {"type": "ToolMessage", "content": "10", "tool_name": "ferry"},
        {"lc": 1, "type": "constructor", "id": ["langchain", "AIMessage"], "kwargs": {"content": SAID}},
    ],
    "Gemini": blocks(
        "parts",
        ("user", {"text": ASKED}),
        ("model", {"functionCall": {"name": "ferry", "args": WHERE}}),
        ("user", {"functionResponse": {"name": "ferry", "response": "10"}}),
        ("model", {"text": SAID}),
        ("model", {"text": "Hm.", "thought": True}),
    ),
    "Bedrock": blocks(
        "content",
        ("user", {"text": ASKED}),
        ("assistant", {"toolUse": {"toolUseId": "a", "name": "ferry", "input": WHERE}}),
        ("user", {"toolResult": {"toolUseId": "a", "content": [{"text": "10"}]}}),
        ("assistant", {"text": SAID}),
    ),
    "the AI SDK": [
        {"role": "user", "parts": [{"type": "text", "text": ASKED}]},
        {
            "role": "assistant",
            "parts": [
                {"type": "step-start"},
                {
                    "type": "tool-ferry",
                    "toolCallId": "a",
                    "state": "output-available",
                    "input": WHERE,
                    "output": "10",
                },
                {"type": "text", "text": SAID},
            ],
        },
    ],
    "Mastra": [
        {"role": "user", "content": {"format": 2, "parts": [{"type": "text", "text": ASKED}]}},
        {
            "role": "assistant",
            "content": {
                "format": 2,
                "parts": [
                    {
                        "type": "tool-invocation",
                        "toolInvocation": {
                            "toolCallId": "a",
                            "toolName": "ferry",
                            "args": WHERE,
                            "result": "10",
                        },
                    },
                    {"type": "text", "text": SAID},
                ],
            },
        },
    ],
    "a tool that OpenAI hosts": [
        {
            "role": "user",
            "content": [{"type": "input_text", "text": ASKED}, {"type": "input_text", "text": None}],
        },
        {"role": "assistant", "content": SAID},
        {"type": "mcp_call", "id": "a", "name": "ferry", "arguments": json.dumps(WHERE), "output": "10"},
    ],
    "stray spaces and capitals": [
        {"role": " User ", "content": ASKED},
        {"role": "ASSISTANT", "tool_calls": [{"name": "ferry", "args": WHERE}]},
        *turns("role", "content", ("Tool:\u00a0", "10"), ("assistant ", SAID)),
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_conversation_reads_the_same_in_every_shape(tmp_path, shape):
    project = imported(lines({"conversations": SHAPES[shape]}), tmp_path)
    assert read(project) == (ASKED, SAID, [("ferry", WHERE, "10")])


@pytest.mark.parametrize(
    "response",
    [
        {
            "candidates": [
                {"content": {"role": "model", "parts": [{"text": SAID}]}, "finishReason": "MAX_TOKENS"}
            ]
        },
        {
            "output": {"message": {"role": "assistant", "content": [{"text": SAID}]}},
            "stopReason": "max_tokens",
        },
    ],
)
def test_a_response_of_gemini_or_bedrock_beside_its_request(tmp_path, response):
    row = rows(imported(lines({"messages": chat(1)["messages"][:1], "response": response}), tmp_path))[0]
    assert (row["output"], row["stop"]) == (SAID, "truncated")


@pytest.mark.parametrize(
    ("asker", "replier", "odd"), [("Kunde", "assistant", "kunde"), ("user", "Rep", "rep")]
)
def test_an_unknown_role_in_place_of_the_user_or_the_assistant_is_refused(tmp_path, asker, replier, odd):
    with pytest.raises(BadInput, match=f'"{odd}" is not a known role'):
        imported(lines({"messages": turns("role", "content", (asker, ASKED), (replier, SAID))}), tmp_path)


def trajectory(session="s1", model="openai/gpt-4o", **keys):
    steps = [
        {"source": "user", "message": [{"type": "text", "text": ASKED}]},
        {
            "source": "agent",
            "message": "Earlier.",
            "is_copied_context": True,
            "metrics": {"prompt_tokens": 9},
        },
        {
            "source": "agent",
            "message": "",
            "tool_calls": [{"tool_call_id": "a", "function_name": "ferry", "arguments": WHERE}],
            "observation": {"results": [{"source_call_id": "a", "content": "10"}]},
            "metrics": {"prompt_tokens": 100, "cached_tokens": 40, "completion_tokens": 20},
        },
        {"source": "agent", "message": SAID, "metrics": {"prompt_tokens": 130, "completion_tokens": 10}},
    ]
    agent = {"name": "pilot", "version": "1", "model_name": model}
    return {"schema_version": "ATIF-v1.6", "session_id": session, "agent": agent, "steps": steps} | keys


@pytest.mark.parametrize(
    ("totals", "tokens"),
    [(None, (230, 30)), ({"total_prompt_tokens": 500, "total_completion_tokens": 50}, (500, 50))],
)
def test_an_atif_trajectory(tmp_path, totals, tokens):
    project = imported(lines(trajectory(final_metrics=totals)), tmp_path)
    assert read(project, "pilot") == (ASKED, SAID, [("ferry", WHERE, "10")])
    assert (project.summary.input_tokens, project.summary.output_tokens) == tokens


def test_atif_trajectories_of_two_models_on_one_task_are_two_variants(tmp_path):
    got = imported(lines(trajectory(), trajectory("s2", "o3")), tmp_path).summary
    assert (got.variants, got.cases, got.repeats) == (["pilot_openai_gpt_4o", "pilot_o3"], 1, 1)


def swe_agent(folder, status="submitted"):
    history = [
        {"role": "user", "content": "A worked example.", "is_demo": True},
        {"role": "user", "content": ASKED},
    ]
    for action, seen in (("pytest", "1 failed"), ("edit 3:4", "done"), ("pytest", "1 failed")):
        history += [
            {"role": "assistant", "content": "Next.", "action": action},
            {"role": "user", "content": seen},
        ]
    stats = {"instance_cost": 0.25, "tokens_sent": 12000, "tokens_received": 300, "api_calls": 3}
    info = {"exit_status": status, "submission": "diff --git", "model_stats": stats}
    (folder := folder / "runs").mkdir()
    (folder / "shop__scales-7.traj").write_text(json.dumps({"history": history, "info": info}))
    return folder


def test_a_trajectory_of_swe_agent(tmp_path):
    project = imported(swe_agent(tmp_path), tmp_path)
    asked, output, calls = read(project)
    assert (asked, output, len(calls), calls[0]) == (
        ASKED,
        "diff --git",
        3,
        ("pytest", {"command": "pytest"}, "1 failed"),
    )
    row = rows(project)[0]
    assert (row["id"], row["usage"]) == (
        "shop__scales-7",
        [{"input_tokens": 12000, "output_tokens": 300, "usd": 0.25}],
    )
    assert project.run().failure_types == {}


@pytest.mark.parametrize(
    ("status", "key", "value"),
    [("submitted (exit_cost)", "stop", "step_limit"), ("exit_api", "error", "SWE-agent ended with exit_api")],
)
def test_how_swe_agent_ended(tmp_path, status, key, value):
    assert rows(imported(swe_agent(tmp_path, status), tmp_path))[0][key] == value


@pytest.mark.parametrize(
    ("calls", "repeated"),
    [
        ("bash:test edit:1 bash:test edit:2 bash:test", {}),
        ("run_tests:all Write:1 run_tests:all", {}),
        ("bash:test edit:1 bash:test edit:1 bash:test", {"edit": 2, "bash": 2}),
        ("bash:test bash:test edit:1", {"bash": 2}),
        ("book:1 check_credit:1 book:1", {"book": 2}),
    ],
)
def test_a_call_after_a_new_edit_is_no_repeat(calls, repeated):
    assert repeated_calls([Step(StepKind.TOOL, *call.split(":")) for call in calls.split()]) == repeated


def logged(role, content, reply=None, made=1, **keys):
    usage = {"id": reply, "usage": {"input_tokens": 100, "output_tokens": made}} if reply else {}
    return {"type": role, "sessionId": "s1", "message": {"role": role, "content": content} | usage} | keys


def test_a_session_of_claude_code(tmp_path):
    log = lines(
        {"type": "summary", "summary": "Ferries", "leafUuid": "u"},
        logged("user", "Caveat: these came from local commands.", isMeta=True),
        logged("user", "<command-name>/clear</command-name>"),
        logged("user", ASKED),
        logged("assistant", [{"type": "thinking", "thinking": "Hm."}], "m1"),
        logged("assistant", [{"type": "tool_use", "id": "a", "name": "ferry", "input": WHERE}], "m1", 20),
        logged("user", [{"type": "tool_result", "tool_use_id": "a", "content": "10"}]),
        logged("assistant", SAID, "m2", 10),
        logged("assistant", "A subagent's reply.", "m3", 5, isSidechain=True),
    )
    project = imported(log, tmp_path)
    assert read(project) == (ASKED, SAID, [("ferry", WHERE, "10")])
    assert (rows(project)[0]["id"], project.summary.input_tokens, project.summary.output_tokens) == (
        "s1",
        300,
        35,
    )


def test_a_session_that_ends_in_an_api_error_is_an_error(tmp_path):
    log = lines(logged("user", ASKED), logged("assistant", "API Error: 529", isApiErrorMessage=True))
    row = rows(imported(log, tmp_path))[0]
    assert (row["output"], row["error"]) == (None, "API Error: 529")


def test_a_session_of_codex(tmp_path):
    def item(kind="response_item", **payload):
        return {"type": kind, "payload": payload}

    def count(given):
        usage = {
            "input_tokens": given,
            "cached_input_tokens": 50,
            "output_tokens": 30,
            "total_tokens": given + 30,
        }
        return item("event_msg", type="token_count", info={"total_token_usage": usage})

    log = lines(
        item("session_meta", id="s1"),
        item(type="message", role="user", content=[{"type": "input_text", "text": "<environment_context>…"}]),
        item(type="message", role="user", content=[{"type": "input_text", "text": ASKED}]),
        item("event_msg", type="user_message", message=ASKED),
        item("turn_context", model="gpt-5"),
        item(type="custom_tool_call", name="ferry", input=json.dumps(WHERE), call_id="a"),
        count(100),
        item(type="custom_tool_call_output", call_id="a", output="10"),
        item(type="message", role="assistant", content=[{"type": "output_text", "text": SAID}]),
        count(230),
    )
    project = imported(log, tmp_path)
    assert read(project) == (ASKED, SAID, [("ferry", WHERE, "10")])
    usage = {"model": "gpt-5", "input_tokens": 180, "output_tokens": 30, "cache_read_tokens": 50}
    assert (rows(project)[0]["id"], rows(project)[0]["usage"]) == ("s1", [usage])


@pytest.mark.parametrize(("field", "flags"), [("conversation_id", {}), ("ticket", {"id": "ticket"})])
def test_the_lines_of_two_conversations_are_two_cases(tmp_path, field, flags):
    said = [("a", "user", "One?"), ("b", "user", "Two?"), ("b", "assistant", "2"), ("a", "assistant", "1")]
    log = lines(*({field: name, "role": role, "content": text} for name, role, text in said))
    assert [(row["id"], row["output"]) for row in rows(imported(log, tmp_path, **flags))] == [
        ("a", "1"),
        ("b", "2"),
    ]


def test_a_hosted_search_that_failed_is_a_failed_call(tmp_path):
    search = {"type": "web_search_call", "id": "a", "status": "failed", "action": {"query": "ferry"}}
    project = imported(lines({"messages": [*chat(1)["messages"], search]}), tmp_path)
    assert project.run().failure_types == {"tools_worked: web_search": 1}


def test_an_atif_step_of_an_unknown_source_is_refused(tmp_path):
    with pytest.raises(BadInput, match='the source "oracle"'):
        imported(lines(trajectory(steps=[{"source": "oracle", "message": SAID}])), tmp_path)


def test_an_empty_count_of_input_tokens_gets_a_note(tmp_path):
    notes = imported(lines(chat(1, usage={"input_tokens": None, "output_tokens": 5})), tmp_path).summary.notes
    assert 'did not read the usage count "input_tokens", so tokens and cost may be too low.' in notes


def test_rows_that_each_hold_a_question_as_a_message_are_no_conversation(tmp_path):
    log = lines(*({"message": {"role": "user", "content": text}, "reply": SAID} for text in ("One?", "Two?")))
    with pytest.raises(BadInput, match="name its columns with --input"):
        imported(log, tmp_path)
