"""The model requests of the user's own code are counted, capped and traced, with no change to that code."""

import asyncio
import json
import sys
import urllib.error
import urllib.request

import pytest

from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Halt, Purpose
from eval_pipeline.variants.gateway import Gateway, Sender
from eval_pipeline_tests.support import other_apis
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.model_wire import response_body, response_events
from eval_pipeline_tests.support.notebooks import run, suite_of
from eval_pipeline_tests.support.variant_calls import in_turn

TOKENS = {"input_tokens": 1000, "output_tokens": 100}
HAIKU_USD, MINI_USD = 0.0015, 0.00021
START = """\
import asyncio, json, os, subprocess, sys, urllib.request

def claude(text, **more):
    said = [{"role": "user", "content": text}]
    return {"model": "claude-haiku-4-5", "max_tokens": 100, "messages": said, **more}

def gpt(text, **more):
    return claude(text, model="gpt-4o-mini", **more)

def post(path, body):
    with urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + path, json.dumps(body).encode()) as reply:
        return json.load(reply)

def ask(text):
    return post("/v1/messages", claude(text))["content"][0]["text"]

URL = os.environ["ANTHROPIC_BASE_URL"]
"""
WAYS = {
    "urllib": "def answer(text): return ask(text)",
    "anthropic": """
import anthropic
def answer(text): return anthropic.Anthropic().messages.create(**claude(text)).content[0].text
""",
    "anthropic, streamed over aiohttp": """
import anthropic
async def answer(text):
    client = anthropic.AsyncAnthropic(http_client=anthropic.DefaultAioHttpClient())
    async with client, client.messages.stream(**claude(text)) as stream:
        return await stream.get_final_text()
""",
    "openai, streamed": """
import openai
def answer(text):
    chunks = openai.OpenAI().chat.completions.create(**gpt(text), stream=True)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
""",
    "requests, streamed": """
import requests
session = requests.Session()
def answer(text):
    lines = session.post(URL + "/v1/chat/completions", json=gpt(text, stream=True), stream=True).iter_lines()
    events = [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]
    return "".join(event["choices"][0]["delta"].get("content") or "" for event in events)
""",
    "aiohttp": """
import aiohttp
async def answer(text):
    async with aiohttp.ClientSession() as session:
        got = await session.post(URL + "/v1/messages", json=claude(text))
        return (await got.json())["content"][0]["text"]
""",
    "a forked pool": """
import multiprocessing
def answer(text):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(ask, [text])
""",
    "a spawned pool": """
import multiprocessing
def answer(text):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(ask, [text])
""",
    "a child process": """
def answer(text):
    code = "import agent, sys; print(agent.ask(sys.argv[1]), end='')"
    return subprocess.check_output([sys.executable, "-c", code, text], env=dict(os.environ), text=True)
""",
    "command": 'print(ask(json.load(sys.stdin)["text"]))',
    "command, streamed": """
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions")
lines = urllib.request.urlopen(request, json.dumps(gpt(json.load(sys.stdin)["text"], stream=True)).encode())
events = [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]
print("".join(event["choices"][0]["delta"].get("content") or "" for event in events))
""",
}
QUICK = ("urllib", "requests, streamed", "a forked pool", "a child process", "command", "command, streamed")


@pytest.fixture
def agent(project, model_server):
    """Gives the project one case, and this code as its system."""
    model_server.script = lambda request: Say("spam", usage=TOKENS)
    project.cases(1)

    def write(code, command=False, **settings):
        project.write("agent.py", START + code)
        own = {"command": [sys.executable, "agent.py"]} if command else {"function": "agent.py:answer"}
        project.configure(variants={"mine": {"type": "command" if command else "python", **own, **settings}})
        return project

    return write


def only(analysis):
    [row] = analysis.view.rows
    return row.result, analysis.view.traces([row.result.id]).get(row.result.id)


@pytest.mark.parametrize("way", [w if w in QUICK else pytest.param(w, marks=pytest.mark.slow) for w in WAYS])
def test_any_way_of_sending_is_capped_counted_traced_and_replayed(agent, model_server, way):
    project = agent(WAYS[way], command=way.startswith("command"))
    assert project.run(max_cost=0.00001, concurrency=1).stopped[Purpose.VARIANT].why is Halt.CAP
    assert model_server.requests == []

    result, trace = only(project.analyse(concurrency=1))
    usd = MINI_USD if "gpt(" in WAYS[way] else HAIKU_USD
    assert (result.output, result.cost) == ("spam", pytest.approx(usd))
    assert [(step.kind, step.output) for step in trace] == [
        ("message", "message 1"),
        ("model", None),
        ("message", "spam"),
    ]

    project.edit("agent.py", "URL = ", "EDITED = True\nURL = ")
    again = project.run(concurrency=1)
    assert (again.run.name, again.metrics["pass_rate"].value, len(model_server.requests)) == ("mine-2", 1, 1)
    assert (again.cost.usd, again.cost.paid_usd) == (pytest.approx(usd), 0)


def test_a_notebook_s_client_is_seen_and_its_pool_s_work_too(model_server):
    import anthropic

    model_server.script = lambda request: Say(request.prompt, usage=TOKENS)
    client = anthropic.Anthropic()

    def answer(text):
        from concurrent.futures import ThreadPoolExecutor

        asked = {
            "model": "claude-haiku-4-5",
            "max_tokens": 100,
            "messages": [{"role": "user", "content": text}],
        }
        with ThreadPoolExecutor() as pool:
            return pool.submit(client.messages.create, **asked).result().content[0].text

    results = run(suite_of(answer)).to_pandas()
    assert (list(results["output"]), set(results["cost"])) == (list(results["text"]), {HAIKU_USD})
    assert (run(suite_of(answer), name="again").cost.paid_usd, len(model_server.requests)) == (0, 4)


def test_a_request_at_import_counts_once_for_all_the_workers(agent, model_server):
    project = agent(
        "PROMPT = ask('warm up')\ndef answer(text):\n    __import__('time').sleep(0.2)\n    return PROMPT"
    )
    project.cases(6)
    assert (project.run().cost.total.usd, len(model_server.requests)) == (pytest.approx(HAIKU_USD), 1)


def test_a_case_that_the_code_answers_alone_costs_nothing(agent):
    project = agent("def answer(text): return ask(text) if text.endswith('2') else 'spam'")
    project.cases(3)
    assert project.run().cost.usd == pytest.approx(HAIKU_USD)


@pytest.mark.parametrize(
    ("report", "more_usd"),
    [
        (
            "trace.usage('claude-haiku-4-5-20251001', 1000, 100); trace.usage('claude-haiku-4-5', 1000, 100)",
            0,
        ),
        ("trace.usage(None, 2000, 200)", 0),
        ("trace.usage(usd=0.003)", 0),
        ("trace.usage('search', usd=0.25)", 0.25),
        ("trace.usage('gpt-4o', 1000, 7)", 0.00257),
    ],
)
def test_usage_that_the_code_reports_too_is_counted_once(agent, report, more_usd):
    project = agent(f"from eval_pipeline import trace\ndef answer(text):\n    ask('a'); ask('b'); {report}")
    assert project.run().cost.usd == pytest.approx(2 * HAIKU_USD + more_usd)


LOOP = """
def answer(text):
    body = gpt(text, tools=[{"type": "function", "function": {"name": "look"}}])
    said = post("/v1/chat/completions", body)["choices"][0]["message"]
    result = {"role": "tool", "tool_call_id": said["tool_calls"][0]["id"], "content": look("pear")}
    body["messages"] += [said, result]
    return post("/v1/chat/completions", body)["choices"][0]["message"]["content"]
"""


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        ("pear found", "passed"),
        ('{"items": 3, "error": null}', "passed"),
        ('{"error": "no such item"}', "failed"),
        ("An error occurred while running the tool. Please try again. Error: no", "failed"),
        ("no such item\n\nFix the errors and try again.", "failed"),
        ("The lookup failed, sorry", "ungraded"),
    ],
)
def test_a_tool_s_error_is_an_error_or_else_is_ungraded(agent, model_server, result, outcome):
    project = agent(f"def look(word): return {result!r}\n{LOOP}")
    project.configure(checks={"clean": {"type": "no_tool_errors"}})
    model_server.script = in_turn(Say(tools=[("look", {"word": "pear"})]), "spam")
    assert project.analyse().grades[0].grades["clean"].outcome == outcome


def test_a_tool_that_the_code_traces_too_is_one_step(agent, model_server):
    project = agent(
        f"from eval_pipeline import trace\n@trace.tool\ndef look(word): return 'failed to rot'\n{LOOP}"
    )
    model_server.script = in_turn(Say("Looking", tools=[("look", {"word": "pear"})]), "spam")
    _, trace = only(project.analyse())
    assert [step.name for step in trace if step.kind != "model"] == ["user", "assistant", "look", "assistant"]
    assert [(s.input, s.output, s.may_have_failed) for s in trace if s.kind == "tool"] == [
        ({"word": "pear"}, "failed to rot", None)
    ]


def test_where_no_tool_is_offered_or_reported_the_tools_are_unknown(agent):
    project = agent(WAYS["urllib"])
    project.configure(checks={"safe": {"type": "tool_not_called", "tool": "refund"}})
    assert project.analyse().grades[0].grades["safe"].outcome == "ungraded"


RESPONSES = """
def answer(text):
    asked = {"model": "gpt-4o-mini", "input": text, "max_output_tokens": 100, "stream": True}
    lines = urllib.request.urlopen(URL + "/v1/responses", json.dumps(asked).encode())
    events = [json.loads(line[5:]) for line in lines if line.strip()]
    return "".join(event.get("delta", "") for event in events)
"""


def test_a_streamed_response_s_ending_and_the_provider_s_own_tools_are_read(agent, model_server):
    items = [
        {"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "pear"}},
        {"type": "mcp_call", "id": "m", "name": "lookup", "arguments": "{}", "error": "down"},
        {"type": "custom_tool_call", "id": "c", "call_id": "c", "name": "run_sql", "input": "select 1"},
    ]
    replies = {
        "1": response_body("sp", status="incomplete", incomplete_details={"reason": "max_output_tokens"}),
        "2": response_body(status="failed", error={"message": "It broke."}),
        "3": response_body("spam", items=items),
    }
    model_server.script = lambda request: other_apis.stream(
        response_events(replies[request.body["input"][-1]])
    )
    (project := agent(RESPONSES)).cases(3)
    cut, broken, searched = (row.result for row in project.analyse().view.rows)
    assert (cut.stop, cut.cost, broken.error) == (
        "truncated",
        MINI_USD,
        "the model did not finish: It broke.",
    )
    assert (searched.tools, searched.tool_errors) == (["web_search", "lookup", "run_sql"], ["lookup"])
    assert searched.cost is None, "a search has a fee that is not known"
    project.run(name="again")
    assert sorted(request.body["input"][-1] for request in model_server.requests[3:]) == ["1", "2"]


def test_a_stored_prompt_is_priced_by_the_model_that_answered_and_refused_under_an_explicit_cap(
    agent, model_server
):
    project = agent(
        "def answer(text): return post('/v1/responses', {'prompt': {'id': 'p'}, 'input': text})['id']"
    )
    model_server.script = lambda request: Say(body=response_body("spam"))
    assert "names no model" in project.run(max_cost=1).stopped[Purpose.VARIANT].message
    assert model_server.requests == []
    assert project.run().cost.usd == MINI_USD


def test_a_background_response_is_paid_for_when_it_is_fetched(agent, model_server):
    project = agent("""
def answer(text):
    began = post("/v1/responses", {"model": "gpt-4o-mini", "input": text, "background": True})
    url = f"{URL}/v1/responses/{began['id']}"
    while (got := json.load(urllib.request.urlopen(url)))["status"] == "queued":
        pass
    return got["output"][0]["content"][0]["text"]
""")
    queued = Say(body=response_body(status="queued", usage=None))
    model_server.script = in_turn(queued, queued, Say(body=response_body("spam")))
    first, again = project.run(), project.run(name="again")
    assert (first.cost.usd, first.cost.total.unconfirmed_usd) == (MINI_USD, 0)
    assert (again.metrics["pass_rate"].value, again.cost.paid_usd, len(model_server.requests)) == (1, 0, 3)


def test_an_advisor_is_priced_as_its_own_model(agent, model_server):
    advice = {
        "type": "advisor_message",
        "model": "claude-opus-4-5",
        "input_tokens": 2000,
        "output_tokens": 4000,
    }
    said = {"content": [{"type": "text", "text": "spam"}], "stop_reason": "end_turn"}
    model_server.script = lambda request: Say(body=said | {"usage": TOKENS | {"iterations": [advice]}})
    assert agent(WAYS["urllib"]).run().cost.usd == pytest.approx(HAIKU_USD + 0.01 + 0.1)


@pytest.mark.parametrize("method", ["generateContent", "streamGenerateContent"])
def test_gemini_s_calls_are_priced_and_traced(agent, model_server, method):
    project = agent(f"""
def answer(text):
    tools, contents = [{{"functionDeclarations": [{{"name": "look"}}]}}], [{{"parts": [{{"text": text}}]}}]
    for result in ({{"error": "down"}}, {{"found": 3}}, None):
        path = "/v1beta/models/gemini-2.5-flash:{method}?key=abcdefgh1234"
        got = post(path, {{"contents": contents, "tools": tools}})
        said = (got[0] if isinstance(got, list) else got)["candidates"][0]["content"]
        part = {{"functionResponse": {{"name": "look", "response": result, "id": os.urandom(4).hex()}}}}
        contents += [said, {{"role": "user", "parts": [part]}}]
    return said["parts"][0]["text"]
""")

    def reply(part):
        parts = [other_apis.gemini(part, ended=None), other_apis.gemini()]
        return Say(body=parts if method.startswith("stream") else other_apis.gemini(part))

    looking = reply({"functionCall": {"name": "look", "args": {"word": "pear"}}})
    model_server.script = in_turn(looking, looking, reply({"text": "spam"}))
    result, trace = only(project.analyse())
    assert (result.output, result.cost) == ("spam", pytest.approx(3 * (1000 * 0.3 + 100 * 2.5) / 1e6))
    assert [(s.error, s.output) for s in trace if s.kind == "tool"] == [
        ('{"error": "down"}', None),
        (None, '{"found": 3}'),
    ]
    assert (project.run(name="again").cost.paid_usd, len(model_server.requests)) == (0, 3)


def test_embeddings_are_priced_and_another_api_makes_the_cost_unknown(agent, model_server):
    embed = "post('/v1/embeddings', {'model': 'text-embedding-3-small', 'input': text})"
    model_server.script = lambda request: Say(body={"data": [], "usage": {"prompt_tokens": 1000}})
    assert agent(f"def answer(text): {embed}").run().cost.usd == pytest.approx(0.00002)
    drawing = agent(
        f"def answer(text): {embed}; post('/v1/images/generations', {{'model': 'd', 'prompt': 'a'}})"
    )
    assert (drawing.run().cost.usd, drawing.run().cost.is_capped) == (None, False)


def test_a_tool_s_own_service_is_no_model(agent, model_server):
    project = agent("""
def answer(text):
    post("/team/messages", {"text": "hello"}), post("/generate-quote", {"model": "Corolla"})
    return ask(text)
""")
    model_server.script = lambda request: Say(body={}) if request.api == "http" else Say("spam", usage=TOKENS)
    assert project.run().cost.usd == HAIKU_USD


@pytest.mark.parametrize(
    "way",
    ["requests, streamed", "command, streamed", pytest.param("openai, streamed", marks=pytest.mark.slow)],
)
def test_a_server_that_refuses_to_be_asked_for_usage_gets_the_request_as_it_was_written(
    agent, model_server, way
):
    model_server.script = lambda request: Say(status=422) if "stream_options" in request.body else "spam"
    result, _ = only(agent(WAYS[way], command=way.startswith("command")).analyse())
    assert (result.output, len(model_server.requests)) == ("spam", 2)


def test_a_failed_attempt_keeps_its_hold_only_if_it_may_have_been_billed_and_is_no_draw(agent, model_server):
    project = agent(
        "def answer(text):\n    while True:\n        try: return ask(text)\n        except Exception: pass"
    )
    model_server.script = in_turn(Say(status=429), Say(drop=True), Say("spam", usage=TOKENS))
    spent = project.run().cost.total
    assert (spent.usd, 0.0005 < spent.unconfirmed_usd < 0.001) == (HAIKU_USD, True)
    assert (project.run(name="again").cost.paid_usd, len(model_server.requests)) == (0, 3)


def test_a_model_with_no_price_counts_at_the_dearest_unless_the_system_is_free(agent, model_server):
    code = "def answer(text): return post('/v1/messages', claude(text, model='house'))['id']"
    (project := agent(code)).cases(40)
    report = project.run(concurrency=1)
    # Each counts 1,000 tokens at $150 a million, and 100 at $600.
    assert (len(model_server.requests), report.cost.usd, report.cost.is_capped) == (23, None, True)
    assert "house has no known price" in report.stopped[Purpose.VARIANT].message
    report = agent(code, free=True).run(fresh=True)
    assert (report.cases.ok, report.cost.usd) == (40, 0)


def test_an_explicit_cap_is_refused_for_a_service_whose_cost_has_no_bound(project, model_server):
    project.configure(variants={"mine": {"type": "http", "url": model_server.url}})
    with pytest.raises(BadInput, match="max_cost_per_call"):
        project.run(max_cost=1)
    assert model_server.requests == []
    assert project.run().cases.ok == 10


def test_an_explicit_cap_stops_a_command_whose_requests_stay_unseen(agent, model_server):
    project = agent(
        f"os.environ['ANTHROPIC_BASE_URL'] = {model_server.url!r}\nprint(ask('hi'))", command=True
    )
    project.cases(10)
    report = project.run(max_cost=1, concurrency=1)
    assert (len(model_server.requests), report.cost.usd, report.exit_code()) == (3, None, 3)
    assert "max_cost cannot be kept" in report.stopped[Purpose.VARIANT].message


def test_a_command_s_address_serves_only_its_call_and_its_provider(agent, model_server):
    project = agent(
        """
import http.client
host, _, path = URL.removeprefix("http://").partition("/")
def status(path):
    (connection := http.client.HTTPConnection(host)).request("POST", path, b"{}")
    return connection.getresponse().status
print(json.dumps({"url": URL, "statuses": [status(f"/{path}/../other"), status("/wrong/v1/messages")]}))
""",
        command=True,
    )
    output = only(project.analyse())[0].output
    assert (output["statuses"], model_server.requests) == ([403, 403], [])
    assert output["url"].startswith("http://127.0.0.1:") and output["url"] != model_server.url


def test_an_address_is_refused_once_its_call_has_ended(model_server):
    async def status():
        gateway = Gateway()
        address = Sender(gateway).environment({"ANTHROPIC_BASE_URL": model_server.url})["ANTHROPIC_BASE_URL"]
        with pytest.raises(urllib.error.HTTPError, match="403"):
            await asyncio.to_thread(urllib.request.urlopen, f"{address}/v1/messages", json.dumps({}).encode())
        await gateway.close()

    asyncio.run(status())
    assert model_server.requests == []


@pytest.mark.parametrize(
    ("words", "given", "is_set"),
    [
        ((), {}, True),
        (["OPENAI_BASE_URL"], {}, False),
        (["AzureOpenAI"], {}, False),
        ((), {"OPENAI_API_BASE": "http://127.0.0.1:1/v1"}, False),
        (["OPENAI_BASE_URL"], {"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}, True),
    ],
)
def test_a_program_that_may_have_an_address_of_its_own_is_not_sent_to_the_provider_s(words, given, is_set):
    async def changed():
        gateway = Gateway(words)
        found = Sender(gateway).environment(given)
        await gateway.close()
        return found

    assert ("OPENAI_BASE_URL" in asyncio.run(changed())) == is_set


def test_an_app_that_is_called_in_process_is_the_user_s_code(agent, model_server):
    project = agent("""
import httpx2
def app(environ, respond):
    respond("200 OK", [])
    return [json.dumps({"choices": [{"message": {"content": "old " + ask("hi")}}]}).encode()]
def answer(text):
    client = httpx2.Client(transport=httpx2.WSGITransport(app), base_url="http://app.invalid")
    return client.post("/v1/chat/completions", json=gpt(text)).json()["choices"][0]["message"]["content"]
""")
    assert project.run().cost.usd == HAIKU_USD
    project.edit("agent.py", "old ", "new ")
    assert (only(project.analyse())[0].output, len(model_server.requests)) == ("new spam", 1)


NESTED = {
    "sync": """
import httpx2
def answer(text):
    asked = gpt(text, stream=True, max_tokens=9000)
    with httpx2.stream("POST", URL + "/v1/chat/completions", json=asked) as got:
        for line in got.iter_lines():
            if '"finish_reason": "stop"' in line:
                break
            elif text == "message 1":
                text = httpx2.post(URL + "/v1/chat/completions", json=gpt(text, max_tokens=9000)).text
    return "spam"
""",
}
NESTED["async"] = (
    NESTED["sync"]
    .replace("def answer(text):", "async def answer(text):\n    client = httpx2.AsyncClient()")
    .replace("with httpx2.", "async with client.")
    .replace("for line in got.iter", "async for line in got.aiter")
    .replace("= httpx2.post(", "= (await client.post(")
    .replace(")).text", "))).text")
)


@pytest.mark.parametrize("kind", NESTED)
def test_a_request_within_a_stream_is_not_held_up_by_it_and_a_stream_left_at_its_end_has_a_cost(
    agent, model_server, kind
):
    model_server.script = lambda request: Say("spam", usage=TOKENS, gap=0.02)
    (project := agent(NESTED[kind])).cases(2)
    # There is room for one reservation at a time.
    report = project.run(max_cost=0.009, concurrency=1)
    assert (report.cases.ok, report.cost.usd) == (2, pytest.approx(3 * MINI_USD))


GIVES_UP_WAITING = """
import httpx2
client = httpx2.AsyncClient()
async def answer(text):
    def sent(text): return client.post(URL + "/v1/messages", json=claude(text, max_tokens=9000))
    async def late():
        await asyncio.sleep(0.5)
        await asyncio.wait_for(sent("late"), 1.5)
    replies = await asyncio.gather(sent("first"), late(), return_exceptions=True)
    return "fallback" if any(isinstance(reply, Exception) for reply in replies) else "spam"
"""


def slow_at_first(request):
    return Say("spam", usage=TOKENS, delay=3 if "first" in json.dumps(request.body) else 0)


@pytest.mark.slow
def test_an_answer_that_a_wait_for_money_has_spoilt_is_not_kept(agent, model_server):
    model_server.script = slow_at_first
    report = agent(GIVES_UP_WAITING).run(max_cost=0.05, concurrency=4)
    assert (report.cases.ok, len(model_server.requests)) == (0, 1)
    assert "waited for room under the cap" in report.stopped[Purpose.VARIANT].message
    assert (report.cost.usd, report.cost.total.unconfirmed_usd) == (pytest.approx(HAIKU_USD), 0)


@pytest.mark.slow
def test_under_auto_such_a_call_is_made_again_and_the_request_that_was_never_sent_costs_nothing(
    agent, model_server
):
    model_server.script = slow_at_first
    view = agent(GIVES_UP_WAITING).analyse(max_cost=0.05)
    report, (result, _) = build_report(view), only(view)
    assert (result.output, len(model_server.requests)) == ("spam", 2)
    assert (report.cost.usd, report.cost.total.unconfirmed_usd) == (pytest.approx(2 * HAIKU_USD), 0)


@pytest.mark.slow
def test_a_request_that_was_given_up_holds_up_no_later_one(agent, model_server):
    model_server.script = slow_at_first
    project = agent("""
import httpx2
client = httpx2.AsyncClient()
async def answer(text):
    def sent(text, most): return client.post(URL + "/v1/messages", json=claude(text, max_tokens=most))
    first = asyncio.create_task(sent("first", 9000))
    await asyncio.sleep(0.5)
    await asyncio.gather(asyncio.wait_for(sent("dear", 9000), 0.2), return_exceptions=True)
    await sent("cheap", 10)
    open("order.log", "a").write(f"{first.done()} ")
    await first
    return "spam"
""")
    report = project.run(max_cost=0.05, concurrency=1)
    assert "waited for room under the cap" in report.stopped[Purpose.VARIANT].message
    assert (project.folder / "order.log").read_text() == "False "


def test_a_command_that_takes_an_address_from_its_own_dotenv_has_no_whole_cost(agent, model_server):
    project = agent(WAYS["command"], command=True)
    project.write(".env", f"OPENAI_API_BASE={model_server.url}/v1")
    assert "OPENAI_API_BASE" in project.run(max_cost=1).stopped[Purpose.VARIANT].message
    assert model_server.requests == []
    cost = project.run().cost
    assert (cost.usd, cost.total.usd) == (None, HAIKU_USD)
