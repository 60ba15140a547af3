"""Functions of this process keep the promises of those in a worker."""

import asyncio
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from eval_pipeline import BadInput, evaluate, meter, trace
from eval_pipeline.labels.load import load_suite
from eval_pipeline.records.run import Halt, Purpose
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.notebooks import run, suite_of
from eval_pipeline_tests.support.paid_projects import MODEL, at_length, billed


def test_calls_in_flight_together_keep_their_own_traces():
    together = threading.Barrier(4, timeout=60)

    async def step(text):
        trace.tool_call(f"async {text}")

    def answer(text):
        trace.tool_call(text)
        together.wait()
        return step(text)

    results = run(suite_of({"function": answer, "ignore": ["together"]})).to_pandas()
    assert list(results["tools"]) == [[text, f"async {text}"] for text in results["text"]]


def test_the_work_that_a_function_gives_to_a_pool_is_traced_under_its_case():
    def answer(text):
        trace.tool_call("first")
        with ThreadPoolExecutor() as pool:
            pool.submit(trace.tool_call, text).result()

    results = run(suite_of(answer)).to_pandas()
    assert list(results["tools"]) == [["first", text] for text in results["text"]]


def test_a_thread_of_the_function_s_own_is_never_traced_under_another_case():
    def answer(text):
        trace.tool_call("first")
        (thread := threading.Thread(target=trace.tool_call, args=[text])).start()
        thread.join()

    assert list(run(suite_of(answer)).to_pandas()["tools"]) == [None] * 4
    alone = run(suite_of(answer), fresh=True, concurrency=1).to_pandas()
    assert list(alone["tools"]) == [["first", text] for text in alone["text"]]


@pytest.mark.slow
def test_a_hang_or_an_exit_errors_one_case_and_only_that_is_called_again():
    released, calls = threading.Event(), []

    async def slowly():
        await asyncio.sleep(600)

    def answer(text):
        calls.append(text)
        if released.is_set() or text == "message 1":
            return "spam"
        if text == "message 2":
            raise SystemExit(3)
        return slowly() if text == "message 3" else released.wait()

    suite = suite_of({"function": answer, "timeout": 1, "ignore": ["released"]})
    errors = run(suite).to_pandas()["error"]
    released.set()
    assert list(errors.fillna("")) == ["", "SystemExit: 3", "timed out after 1 s", "timed out after 1 s"]
    assert (run(suite).cases.ok, len(calls)) == (4, 7)


def test_a_check_gets_what_it_names_and_grades_again_only_when_it_changes(kernel):
    notebook = kernel("""
        graded, LONGEST = [], 3
        def answer(text): return 'spam'
        async def short(output, label):
            graded.append(label)
            assert len(output) <= LONGEST or label == 'spam', 'too long'
            return True""")
    suite = notebook.suite(
        checks={"short": notebook.names["short"], "same": lambda output, label: output == label}
    )
    assert run(suite).failures[0].reasons == {"short": "too long", "same": "same returned False"}
    assert (run(suite).metrics["short.pass_rate"].value, len(notebook.names["graded"])) == (0.5, 2)
    notebook.run("LONGEST = 4")
    assert run(suite).metrics["short.pass_rate"].value == 1


@pytest.mark.slow
@pytest.mark.parametrize("how", ["sync", "async", "own thread"])
def test_a_metered_client_is_counted_and_capped(how, model_server):
    import anthropic

    model_server.script = at_length
    client = meter(anthropic.AsyncAnthropic() if how == "async" else anthropic.Anthropic())

    def ask(text):
        return client.messages.create(
            model=MODEL, max_tokens=2000, messages=[{"role": "user", "content": text}]
        )

    def on_a_thread(text):
        with ThreadPoolExecutor() as pool:
            return pool.submit(ask, text).result().content[0].text

    async def awaiting(text):
        return (await ask(text)).content[0].text

    answer = {"sync": lambda text: ask(text).content[0].text, "async": awaiting, "own thread": on_a_thread}[
        how
    ]
    capped = run(suite := suite_of(answer), max_cost=0.025)
    assert capped.stopped[Purpose.VARIANT].why is Halt.CAP
    assert (len(model_server.answered), capped.cases.errored) == (2, 0)
    whole = run(suite)
    assert (whole.run.name, whole.cases.ok) == ("mine-1", 4)
    assert whole.cost.total.usd == pytest.approx(billed(model_server))
    if how != "own thread":
        assert len(model_server.answered) == 4
    assert run(load_suite(suite.save("saved")), repeats=2, cases=["1"]).cases.ok == 1


@pytest.mark.slow
def test_an_async_client_serves_both_a_cell_and_the_suite(model_server):
    import anthropic
    import httpx2

    model_server.script = lambda request: "spam"
    kept_open = anthropic.DefaultAsyncHttpxClient(limits=httpx2.Limits(keepalive_expiry=600))
    client = anthropic.AsyncAnthropic(max_retries=0, http_client=kept_open)

    async def answer(text):
        said = [{"role": "user", "content": text}]
        return (await client.messages.create(model=MODEL, max_tokens=9, messages=said)).content[0].text

    async def cell():
        await answer("before")
        report = evaluate(suite_of({"function": answer, "timeout": 20}))
        return report.errors, await answer("after")

    assert asyncio.run(cell()) == ([], "spam")
    assert len(model_server.requests) == 6


@pytest.mark.slow
def test_a_model_s_tool_can_be_a_closure(model_server):
    stock = {"lamp": 3}

    def look(item: str):
        """Counts an item."""
        return stock[item]

    model_server.script = lambda r: (
        Say("spam") if len(r.body["messages"]) > 1 else Say(tools=[("look", {"item": "lamp"})])
    )
    suite = suite_of({"type": "anthropic", "model": MODEL, "tools": [look]})
    assert list(run(suite, cases=["1"]).to_pandas()["tools"]) == [["look"]]
    assert run(load_suite(suite.save("saved")), cases=["1", "2"]).cases.reused == 1
    last = [request.body for request in model_server.answered if len(request.body["messages"]) > 1]
    assert [body["messages"][-1]["content"][0]["content"] for body in last] == ["3", "3"]
    assert last[0]["tools"] == last[1]["tools"]
    stock["lamp"] = 4
    assert run(suite, cases=["1"]).run.changes == ["the tool look changed"]


@pytest.mark.slow
def test_a_cache_that_two_variants_share_starts_no_new_run(kernel):
    names = kernel("""
        CACHE = {}
        def ask(prompt): return CACHE.setdefault(prompt, "spam")
        variants = {"a": lambda text: ask("a" + text), "b": lambda text: ask("b" + text)}
    """).names
    suite = suite_of(None, variants=names["variants"])
    assert [evaluate(suite, variant).run.name for variant in "aba"] == ["a-1", "b-1", "a-1"]


@pytest.mark.parametrize(
    ("options", "words"), [({"cases": []}, "selects no case"), ({"name": 5}, "must be text")]
)
def test_an_option_that_cannot_be_meant_is_refused(options, words):
    with pytest.raises(BadInput, match=words):
        evaluate(suite_of(lambda text: "spam"), redo=True, **options)


def test_garbage_is_collected_seldom_only_while_it_runs():
    before = gc.get_threshold()
    gc.set_threshold(700, 11, 12)
    try:
        during = evaluate(suite_of(lambda text: gc.get_threshold()[0])).to_pandas()["output"]
        after = gc.get_threshold()
    finally:
        gc.set_threshold(*before)
    assert (set(during), after) == ({100_000}, (700, 11, 12))
