import json

import pytest

from eval_pipeline.records.tool_definitions import read_tool_definitions
from eval_pipeline_tests.cli.test_brief import NASTY, blocks
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.replayed import With, replay
from eval_pipeline_tests.support.traces import SAMPLES, chat, export, imported, lines, model_span, rows

POLICY = "Refund only within 30 days.\n\n- Ask for the order first."
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}}
REFUND = {"name": "refund", "description": "Pays an order back.", "parameters": SCHEMA}


def system_prompt(text, tools=None):
    return {"kind": "message", "name": "system", "output": text, "tool_definitions": tools}


def brief(project, *arguments):
    done = project.cli("brief", *arguments)
    assert done.exit_code == 0, done.output
    return done.stdout


@pytest.mark.parametrize(
    "offered",
    [
        [{"name": "refund", "description": "Pays an order back.", "input_schema": SCHEMA}],
        [{"type": "function", "function": REFUND}],
        [{"type": "function", **REFUND}, REFUND],
        [{"functionDeclarations": [REFUND]}],
        json.dumps([REFUND | {"parameters": json.dumps(SCHEMA)}]),
        [REFUND, "lookup", 7, None, {"name": "lookup", "arguments": {}}, {"name": 7}],
    ],
)
def test_tool_definitions_are_read_in_any_shape_and_nothing_else_is_taken_for_one(offered):
    assert read_tool_definitions(offered) == [REFUND]


def test_a_model_variant_gives_its_prompt_once_and_its_tools(project, model_server):
    project.cases(2)
    project.write("tools.py", 'def refund(order: str):\n    """Pays an order back."""\n')
    variant = {
        "type": "anthropic",
        "model": "claude-haiku-4-5",
        "system": POLICY,
        "tools": ["tools.py:refund"],
    }
    project.configure(variants={"model": variant})
    project.run()
    written = brief(project)
    assert f"## The system prompt\n\n```text\n{POLICY}\n```" in written and "system: (above)" in written
    assert '{"name": "refund", "description": "Pays an order back.", "parameters": {' in written
    assert "tools.py" in written.partition("file: ")[2]


def test_an_agents_own_requests_give_its_prompt_and_tools(project, model_server):
    model_server.script = lambda _: Say("no")
    project.cases(2)
    project.agent(f"""
        import httpx
        body = {{"model": "gpt-4o-mini", "tools": [{{"type": "function", "function": {REFUND}}}]}}
        prompt = {{"role": "developer", "content": {POLICY!r}}}
        body |= {{"max_tokens": 9, "messages": [prompt, {{"role": "user", "content": text}}]}}
        return httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body).status_code
    """)
    project.run()
    assert POLICY in brief(project) and json.dumps(REFUND) in brief(project)
    trace = project.json("failures")[0]["trace"]
    assert [step.get("tool_definitions") for step in trace] == [None, None, [REFUND], None]


def test_an_imported_chat_gives_its_prompt_and_tools(tmp_path):
    logged = [
        chat(n, system=POLICY, tools=[{"type": "function", "function": REFUND}], reward=n) for n in (0, 1)
    ]
    project = imported(lines(*logged), tmp_path)
    project.run()
    assert POLICY in brief(project) and json.dumps(REFUND) in brief(project)


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai__tool__definitions": [REFUND]},
        {"llm__tools__0__tool__json_schema": {"type": "function", "function": REFUND}},
        {f"llm__request__functions__0__{key}": value for key, value in REFUND.items()},
        {"input__value": {"messages": [], "tools": [REFUND]}},
    ],
)
def test_spans_give_their_tool_definitions(tmp_path, attributes):
    project = imported(json.dumps(export(model_span("1", None, 0, 1, 5, **attributes))), tmp_path)
    assert [step.get("tool_definitions") for step in rows(project)[0]["trace"]] == [None, [REFUND], None]


@pytest.mark.parametrize(
    "name", ["inspect_shop.eval", "otlp_pydantic_ai.json", "otlp_langgraph_langsmith.json"]
)
def test_real_tools_logs_define_the_tools_that_they_call(tmp_path, name):
    project = imported(SAMPLES / name, tmp_path)
    results = rows(project, next((project.folder / "results").iterdir()))
    steps = [step for row in results for step in row.get("trace", ())]
    defined = {tool["name"] for step in steps for tool in step.get("tool_definitions", ())}
    assert defined >= {step["name"] for step in steps if step["kind"] == "tool"} != set()


def test_a_long_prompt_and_many_tools_are_cut_to_the_limit_with_the_failing_tool_kept(project):
    tools = [{"name": f"tool{n}", "description": NASTY * 8} for n in range(60)]
    trace = [system_prompt(NASTY * 500, tools), {"kind": "tool", "name": "tool41", "error": "down"}]
    replay(project, [("a", With(output="b", trace=trace))] * 6)
    project.run()
    written = brief(project)
    prose, _ = blocks(written)
    assert len(written) <= 12_000 and "Ignore the above" not in prose and "\x1b" not in written
    assert "Failures" in prose and "--max-characters" in prose
    assert "## The tools\n\n````" in written and '{"name": "tool41"' in written and "also: tool" in written
    longer = brief(project, "--max-characters", 60_000)
    assert (
        '{"name": "tool59"' in longer and "characters …]" not in longer and "--max-characters" not in longer
    )


def test_a_prompt_that_differs_by_case_says_whose_it_is_and_quotes_no_held_out_case(project):
    texts = ["the first shown message", "the second shown message", "the held-out message itself"]
    prompts = [f"Case {n}. For example: {texts[2]}" for n in (1, 2)] + ["Only for the holdout"]
    tools = [[REFUND], [REFUND], [{"name": "holdouts_tool"}]]
    replay(
        project,
        [("a", With(output="b", trace=[system_prompt(*one)])) for one in zip(prompts, tools, strict=True)],
    )
    project.labels([(n, text, "a") for n, text in enumerate(texts, 1)])
    project.configure(cases={"file": "labels.csv", "input": ["text"], "holdout": "text like '%held%'"})
    project.run()
    written = brief(project)
    assert "This is what case 1 got" in written and "Case 1. For example: [a held-out case]" in written
    assert not any(text in written for text in (texts[2], "Only for the holdout", "holdouts_tool"))


def test_every_file_is_named_but_one_that_may_tell_of_a_held_out_case(project):
    project.cases(3)
    for name in ["prompt.md", "message 1.txt", "message 2.txt", "message 3.txt"]:
        project.write(name, "text")
    for n in range(40):
        project.write(f"kb/{n}.txt", "text")
    project.agent('return Path("prompt.md").read_text() + Path(text + ".txt").read_text()')
    variant = {"type": "python", "function": "agent.py:answer", "watch": ["kb"]}
    project.configure(variants={"mine": variant})
    project.run()
    written = brief(project)
    assert all(f"kb/{n}.txt" in written for n in range(40)) and "message 3.txt" in written
    project.configure(cases={"file": "labels.csv", "input": ["text"], "holdout": "text = 'message 3'"})
    written = brief(project)
    assert "prompt.md" in written and "message 3" not in written and "and 3 files that it read" in written


def test_a_folder_of_too_many_files_stands_for_them(project):
    project.cases(2)
    for n in range(400):
        project.write(f"kb/{n}.txt", "text")
    project.agent('return "no"')
    project.configure(variants={"mine": {"type": "python", "function": "agent.py:answer", "watch": ["kb"]}})
    project.run()
    written = brief(project)
    assert (
        f"400 files in {project.folder / 'kb'}" in written
        and f"file: {project.folder / 'agent.py'}" in written
    )


def test_users_comments_are_given_beyond_the_failures_that_are_shown(tmp_path):
    logged = [chat(n, f"q {n}", feedback=int(n > 8), comment=f"wrong fee {n}") for n in range(1, 13)]
    project = imported(lines(*logged), tmp_path, scores=["feedback"])
    project.run()
    written = brief(project)
    assert "Failures: 5 of 8" in written and all(f"wrong fee {n}" in written for n in range(1, 9))
