"""A request that has been bought is replayed, so that running the user's code again is nearly free."""

import random
import time

import pytest

from eval_pipeline.history.pruning import prune
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.sweep import Sweep
from eval_pipeline.store import schema
from eval_pipeline.store.database import open_store
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline_tests.support.model_server import KEY, Say
from eval_pipeline_tests.support.paid_projects import at_length, start_warm, use_claude
from eval_pipeline_tests.support.projects import Project, wait_until

AGENT = """\
import json, os, urllib.request

def ask(text):
    body = {"model": "claude-haiku-4-5", "max_tokens": 50, "messages": [{"role": "user", "content": text}]}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    with urllib.request.urlopen(url, json.dumps(body).encode()) as got:
        return json.load(got)["content"][0]["text"]

def answer(text):
    return BODY
"""


@pytest.fixture
def agent(project, model_server):
    """Makes this expression the system. Every reply of the model is another."""
    model_server.script = lambda request: Say(
        f"draw {request.number}", usage={"input_tokens": 100, "output_tokens": 20}
    )
    project.cases(3)

    def write(body="ask(text)"):
        project.write("agent.py", AGENT.replace("BODY", body))
        return project

    return write


def outputs(report):
    return [row.result.output for row, _ in report.results]


def test_with_a_model_that_varies_a_fix_in_code_makes_no_call_and_breaks_no_case(agent, model_server):
    chance = random.Random(0)

    def unsure_of_a_fifth(request):
        number = int(request.prompt.split()[1])
        is_spam = chance.random() < 0.5 if number % 5 == 0 else number % 2
        return ("spam" if is_spam else "ham") + "!?" * (number % 7 == 1)

    model_server.script = unsure_of_a_fifth
    (project := agent()).cases(100)
    before = project.run()
    after = agent("ask(text).strip('!?')").run()
    compared = project.json("compare", "mine-1", "mine-2", "--max-broken", 0)
    assert (len(model_server.requests), compared["broken"]) == (100, [])
    assert compared["fixed"] and {int(case) % 7 for case in compared["fixed"]} == {1}
    cost = after.to_json()["cost"]
    assert (cost["usd"], cost["paid_usd"], cost["replayed_calls"]) == (pytest.approx(before.cost.usd), 0, 100)
    assert (
        "100 of 100 model calls replayed from earlier runs, which saved $0.00" in project.cli("report").stdout
    )


def test_a_fix_to_a_late_step_pays_from_that_step_on_and_replays_under_any_cap(agent, model_server):
    agent("ask('check ' + ask(text))").run()
    assert agent("[ask('check ' + ask(text))]").run(max_cost=0).cases.ok == 3
    agent("ask('review ' + ask(text))").run()
    assert [request.prompt.split()[0] for request in model_server.requests[6:]] == ["review"] * 3


@pytest.mark.parametrize(
    "options", [{"fresh": True}, {"redo": True}, {"name": "mine-2027-01-02"}, {"repeats": 2}]
)
def test_new_draws_are_bought_where_they_are_asked_for(agent, model_server, options):
    project = agent()
    first, second = outputs(project.run()), outputs(project.run(**options))
    assert (len(model_server.requests), len({*first, *second})) == (6, 6)
    assert outputs(agent("ask(text) + ''").run(repeats=options.get("repeats"))) == second


def test_a_request_that_is_sent_twice_or_for_two_cases_alike_is_two_draws(agent, model_server):
    project = agent("[ask(text), ask(text)]")
    project.labels([(1, "same", "spam"), (2, "same", "spam")])
    first = outputs(project.run(concurrency=1))
    assert len({draw for output in first for draw in output}) == 4
    assert (outputs(project.run(name="again")), len(model_server.requests)) == (first, 4)


def test_another_variant_replays_but_a_variant_prefers_its_own_last_draws(agent, model_server):
    project = agent()
    function = {"type": "python", "function": "agent.py:answer"}
    project.configure(
        variants={"mine": function, "other": function | {"timeout": 9}, "new": function | {"version": "2"}}
    )
    own = outputs(project.run())
    assert outputs(project.run("other")) == own
    project.run("other", fresh=True)
    assert outputs(agent("ask(text) + ''").run()) == own
    assert (project.run("new").cost.total.replayed_calls, len(model_server.requests)) == (0, 9)


def test_a_replay_has_its_recorded_time_and_parallel_requests_overlap(agent, model_server):
    model_server.script = lambda request: Say("spam", delay=0.5)
    project = agent(
        "list(__import__('concurrent.futures').futures.ThreadPoolExecutor(8).map(ask, 'abcdefgh'))"
    )
    project.cases(1)
    first, again = (project.run(name=name).results[0][0].result for name in ("first", "again"))
    with open_store().reading() as connection:
        one_after_another = sum(row.seconds for row in connection.execute(schema.recordings.select())) / 2
    assert (again.replayed, again.cost) == (8, pytest.approx(first.cost))
    assert 0.5 <= again.seconds < one_after_another


@pytest.mark.parametrize("say", [Say("spa", stop="max_tokens"), Say(f"The key is {KEY}"), Say(status=400)])
def test_a_cut_off_redacted_or_failed_reply_is_not_replayed(agent, model_server, say):
    model_server.script = lambda request: say
    project = agent()
    project.run(), project.run(name="again")
    assert len(model_server.requests) == 6
    with open_store().reading() as connection:
        assert connection.execute(schema.recordings.select()).all() == []


def test_a_recording_is_replayed_for_seven_days_and_only_from_the_same_address(
    agent, model_server, monkeypatch
):
    project = agent()
    project.run()
    for days, requests in ((6.9, 3), (7.1, 6)):
        with open_store().writing("inbox") as connection:
            connection.execute(schema.recordings.update().values(began=time.time() - days * 86400))
        project.run(name=f"after {days} days")
        assert len(model_server.requests) == requests
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model_server.url.replace("127.0.0.1", "localhost"))
    assert (project.run().cost.total.replayed_calls, len(model_server.requests)) == (0, 9)


@pytest.mark.parametrize("batch", [False, True])
def test_renumbered_rows_and_a_renamed_folder_pay_for_nothing_again(project, model_server, batch):
    use_claude(project, 3)
    project.run(batch=batch)
    project.labels([(n + 1, f"message {n}", "spam") for n in range(4)])
    assert (project.run(batch=batch).cases.ok, len(model_server.requests)) == (4, 4)
    report = Project(project.folder.rename(project.folder.with_name("support"))).run(batch=batch)
    assert (report.cases.ok, report.cost.paid_usd, len(model_server.requests)) == (4, 0, 4)


def test_a_stopped_tool_loop_goes_on_and_its_cost_is_the_bill(project, model_server):
    use_claude(project, 1, tools=["tools.py:look"], max_tool_output=50)
    model_server.script = lambda r: at_length(r, tools=[("look", {"word": "a"})] * (len(r.tool_results) < 4))
    assert project.run(max_cost=0.005).cases.missing == 1 and model_server.requests
    report = project.run()
    assert (report.cases.ok, report.cost.total.calls, len(model_server.requests)) == (1, 5, 5)
    assert report.results[0][0].result.cost == pytest.approx(report.cost.paid_usd)


@pytest.mark.parametrize("flag", ["fresh", "redo"])
def test_the_same_command_goes_on_after_a_stop_and_draws_anew_once_it_is_finished(agent, model_server, flag):
    project = agent("ask(ask(text))")
    spent = project.run().cost.usd * (flag == "redo")
    stopped = project.run(**{flag: True}, max_cost=spent + 0.0012, concurrency=1)
    assert stopped.stopped and 6 < len(model_server.requests) < 12
    finished = project.run(**{flag: True})
    assert (finished.run.name, len(model_server.requests)) == (stopped.run.name, 12)
    project.run(**{flag: True})
    assert len(model_server.requests) == 18


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--fresh", "--redo"])
def test_a_kill_loses_only_the_requests_in_flight(agent, model_server, flag):
    (project := agent("ask(ask(ask(text)))")).cases(12)
    model_server.script = lambda request: Say(f"draw {request.number}", delay=0.2)
    process = start_warm(project, flag, "--concurrency", "4")
    wait_until(lambda: len(model_server.requests) >= 18)
    process.kill(), process.join()
    assert project.json("run", flag)["cases"]["ok"] == 12
    assert 36 <= len(model_server.requests) <= 40


def test_a_sweep_that_was_cut_short_does_not_draw_its_finished_runs_again(project, model_server):
    use_claude(project, 3)
    model_server.script = at_length

    def sweep(cap):
        models, options = (
            ["claude-haiku-4-5", "claude-sonnet-4-5"],
            RunOptions(fresh=True, max_cost=cap, concurrency=1),
        )
        runs = Sweep([load_suite(project.folder)], [], models, options)
        for one in runs.combinations:
            runs.run(one, lambda suite, variant, options: project.run(variant, **vars(options)))
        return len(model_server.requests)

    assert (sweep(0.009), sweep(1), sweep(1)) == (4, 6, 12)


def test_recordings_go_with_the_last_run_that_used_them(agent, model_server):
    def prune_to_the_latest():
        prune(open_store(), read_suite_file(project.folder), keep=1)
        with open_store().reading() as connection:
            return len(connection.execute(schema.recordings.select()).all())

    project = agent()
    project.run(), agent("ask(text) + ''").run()
    with open_store().writing("inbox") as connection:
        connection.execute(schema.runs.update().values(used=schema.runs.c.used - 3600))
    assert prune_to_the_latest() == 3
    assert (project.run(name="again").cost.paid_usd, len(model_server.requests)) == (0, 3)


def test_a_replay_is_no_evidence_that_a_case_is_steady(agent):
    project = agent()
    project.run(name="first"), project.run(name="replayed")
    assert project.json("compare", "first", "replayed")["noise"] == []
    project.run(name="drawn", fresh=True)
    assert len(project.json("compare", "first", "drawn")["noise"]) == 1


def test_a_service_s_answers_are_replayed_only_under_a_version(project, model_server):
    for version, requests in ((None, 20), ("2.4", 30)):
        project.configure(variants={"mine": {"type": "http", "url": model_server.url, "version": version}})
        project.run(name=f"first {version}"), project.run(name=f"again {version}")
        assert len(model_server.requests) == requests
