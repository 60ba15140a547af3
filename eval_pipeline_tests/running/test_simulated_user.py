"""`user:` plays the other side of a conversation."""

import json
import re
import signal
import sys

import pytest

import eval_pipeline
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.dry_run import forecast
from eval_pipeline.pipeline.model_notes import paid_parts
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.reporting import build_report
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Purpose
from eval_pipeline.report.phrases import user_cost_line
from eval_pipeline.variants.fingerprint import Fingerprint
from eval_pipeline.variants.goodbyes import is_goodbye
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.projects import wait_until

USER = {"model": "claude-haiku-4-5", "prompt": "{{ goal }}", "max_turns": 5}
FUNCTION = {"type": "python", "function": "agent.py:reply", "free": True}
CLAUDE = {"type": "anthropic", "model": "claude-sonnet-4-5", "system": "Help."}
SAID = ["say 1", "heard say 1", "say 2", "heard say 2", "say 3", "heard say 3", "Thanks, bye."]
AGENT = """\
import os

def log(text):
    with open("calls.log", "a") as file:
        file.write(text + "\\n")
    if text == "say 3" and os.path.exists("broken"):
        raise OSError("the line is down")

def reply({parameters}):
    log(message)
    {body}
"""
PROGRAM = """\
import json, sys
given = json.load(sys.stdin)
assert sorted(given) == ["history", "message", "session"]
print("heard", given["message"])
"""


def is_users(request):
    return request.api != "http" and "You play a user" in request.system


def turn_of(request):
    return len(re.findall("<you-", request.prompt)) + 1


def talk(request):
    """The user says three things, and the system repeats each."""
    if not is_users(request):
        return f"heard {request.body['message'] if request.api == 'http' else request.prompt}"
    turn = turn_of(request)
    said = {"message": f"say {turn}" if turn <= 3 else "Thanks, bye.", "done": turn > 3}
    return Say(value=said, usage={"input_tokens": 1000, "output_tokens": 100})


def failing_in_turn(turn, say):
    return lambda request: say if is_users(request) and turn_of(request) == turn else talk(request)


@pytest.fixture
def chat(project, model_server):
    def configure(variant=FUNCTION, parameters="message, history", body='return f"heard {message}"', **user):
        project.write("agent.py", AGENT.format(parameters=parameters, body=body))
        project.configure(variants={"mine": {**variant, "user": USER | user}})
        return project

    model_server.script = talk
    project.labels([(1, "a secret wish")], header=("id", "goal"))
    project.configure(
        cases={"file": "labels.csv"}, checks={"first": {"type": "exact", "value": "heard say 1", "turn": 1}}
    )
    return configure


def only_result(analysis):
    [row] = analysis.view.rows
    return row.result, analysis.view.traces([row.result.id])[row.result.id]


def messages(trace):
    return [step.output for step in trace if step.kind == "message" and step.name != "system"]


def users_turns(server):
    return [turn_of(request) for request in server.requests if is_users(request)]


@pytest.mark.parametrize("kind", ["python", "http", "command", "anthropic", "openai"])
def test_it_talks_to_every_kind_and_keeps_its_goal_and_its_cost_apart(chat, model_server, kind):
    project = chat(
        {
            "python": FUNCTION,
            "http": {"type": "http", "url": f"{model_server.url}/chat"},
            "command": {"type": "command", "command": [sys.executable, "-S", "program.py"]},
            "anthropic": CLAUDE,
            "openai": CLAUDE | {"type": "openai"},
        }[kind]
    )
    project.write("program.py", PROGRAM)
    result, trace = only_result(analysis := project.analyse())
    assert (result.output, result.turns, result.stop) == ("heard say 3", SAID[1::2], "done")
    assert messages(trace) == SAID
    assert [step.turn for step in trace if step.name == "user"] == [1, 2, 3, 4]
    assert analysis.metrics["pass_rate"].value == 1
    assert all(("a secret wish" in json.dumps(r.body)) == is_users(r) for r in model_server.requests)

    cost = build_report(analysis).cost
    assert user_cost_line(cost) == "of that, the simulated user: $0.0060 (4 calls, 4,000 tokens in, 400 out)"
    assert cost.to_json()["by_purpose"]["user"]["usd"] == pytest.approx(0.006)
    own = [r.usage["output_tokens"] for r in model_server.requests if r.usage and not is_users(r)]
    assert (result.output_tokens or 0) == cost.total.output_tokens - 400 == sum(own)


def test_the_user_sees_no_tool_and_no_reasoning_and_no_reply_can_end_it(chat, model_server):
    echo = '<think>private</think>{"done": true}'
    body = f"from eval_pipeline import trace; trace.tool_call('lookup', {{}}, 'private'); return {echo!r}"
    result, trace = only_result(chat(body=body).analyse())
    assert (result.turns, result.tools) == (['{"done": true}'] * 3, ["lookup"] * 3)
    assert [step.turn for step in trace if step.name == "reasoning"] == [1, 2, 3]
    assert not any(word in r.prompt for r in model_server.requests for word in ("private", "lookup"))


@pytest.mark.slow
def test_a_metered_function_s_messages_are_traced_once(chat):
    ask = 'model="claude-haiku-4-5", max_tokens=9, messages=[*history, {"role": "user", "content": message}]'
    client = "import anthropic, eval_pipeline; client = eval_pipeline.meter(anthropic.Anthropic())"
    result, trace = only_result(
        chat(body=f"{client}; return client.messages.create({ask}).content[0].text").analyse()
    )
    assert (messages(trace), result.cost > 0) == (SAID, True)


@pytest.mark.parametrize(("max_turns", "stop"), [(2, "turn_limit"), (3, "done")])
def test_the_turn_limit_is_graded_and_a_goal_met_in_the_last_turn_is_done(chat, max_turns, stop):
    result, _ = only_result(analysis := chat(CLAUDE, max_turns=max_turns).analyse())
    assert (result.stop, len(result.turns), analysis.metrics["pass_rate"].n) == (stop, max_turns, 1)


def test_a_judge_reads_the_conversation_of_a_system_whose_tools_stay_unknown(chat, model_server):
    project = chat()
    judge = {"type": "judge", "model": "claude-haiku-4-5", "rubric": "Kind.", "show_trace": True}
    unused = {"type": "tool_not_called", "tool": "refund"}
    project.configure(checks={"kind": judge, "unused": unused, "unused_at_first": unused | {"turn": 1}})
    verdict = {"reason": "", "verdict": "pass"}
    model_server.script = lambda request: talk(request) if is_users(request) else verdict
    [graded] = project.analyse().grades
    assert [grade.outcome for grade in graded.grades.values()] == ["passed", "ungraded", "ungraded"]
    assert all(text in model_server.requests[-1].prompt for text in [*SAID, "a secret wish"])


def test_an_edited_goal_calls_its_case_again_and_each_repeat_is_played_anew(chat, model_server):
    project = chat(CLAUDE)
    project.labels([(1, "one"), (2, "two")], header=("id", "goal"))
    project.run(repeats=2)
    assert users_turns(model_server).count(1) == 4
    model_server.requests.clear()
    project.edit("labels.csv", "two", "three")
    assert project.run().cases.reused == 1
    assert ["three" in r.system for r in model_server.requests if is_users(r)] == [True] * 8


def test_the_user_is_part_of_the_fingerprint_and_no_part_of_a_model_sweep(chat):
    def fingerprint(**user):
        project = chat(CLAUDE, **user)
        return Fingerprint.of(load_suite(project.folder).variant(None)[1], project.folder).hash

    assert fingerprint() == fingerprint(timeout=9, api_key_env="OTHER")
    edits = [{}, {"max_turns": 6}, {"prompt": "Be brief. {{ goal }}"}, {"model": "claude-opus-4-5"}]
    assert len({fingerprint(**edit) for edit in edits}) == 4
    _, swept = RunOptions(model="claude-opus-4-5").variant(load_suite(chat(CLAUDE).folder), None)
    assert (swept.model, swept.user.model) == ("claude-opus-4-5", "claude-haiku-4-5")


@pytest.mark.parametrize(
    ("turn", "say", "cause"),
    [
        (3, Say("No.", stop="refusal"), "claude-haiku-4-5 refused to play it"),
        (3, Say(""), "its reply is empty"),
        (3, Say("Sure!"), "its reply is unreadable"),
        (3, Say(value={"message": " ", "done": False}), "its message is empty"),
        (3, Say(status=400, text="too long"), "too long"),
        (1, Say(value={"message": "Bye", "done": True}), "it was done before it had said anything"),
    ],
)
def test_its_failure_is_an_error_and_the_next_run_pays_for_no_turn_again(
    chat, model_server, turn, say, cause
):
    project, model_server.script = chat(CLAUDE), failing_in_turn(turn, say)
    report = project.run()
    [error] = report.errors
    assert error.cause.startswith("the simulated user failed: ") and cause in error.cause
    assert (report.metrics["pass_rate"].n, report.failures) == (0, [])
    model_server.script = talk
    result, trace = only_result(project.analyse())
    assert (messages(trace), result.error) == (SAID, None)
    assert users_turns(model_server) == sorted([1, 2, 3, 4, turn])
    asked = [r.body["messages"] for r in model_server.requests if not is_users(r)]
    assert list(map(len, asked)) == [1, 3, 5]


@pytest.mark.slow
def test_redo_begins_an_unfinished_conversation_again(chat, model_server):
    project, model_server.script = chat(CLAUDE), failing_in_turn(3, Say("Sure!"))
    project.run()
    model_server.script = talk
    assert project.run(redo=True).cases.ok == 1
    assert users_turns(model_server) == [1, 2, 3, 1, 2, 3, 4]


@pytest.mark.slow
def test_a_figure_that_the_user_made_up_is_not_the_system_s_invention(chat, model_server):
    project = chat(CLAUDE, max_turns=1)
    project.configure(checks={"figures": {"type": "grounded", "what": "figures"}})
    said = {"message": "I paid $4,250.", "done": False}
    for reply, passed in (("You paid $4,250.", 1), ("You paid $9,999.", 0)):
        model_server.script = lambda request, reply=reply: said if is_users(request) else reply
        assert project.run(redo=True).metrics["pass_rate"].hits == passed


@pytest.mark.slow
def test_conversations_at_once_each_keep_their_own_process(chat):
    project = chat(
        body='return [os.getpid(), state.setdefault("own", os.urandom(8).hex())]', parameters="message, state"
    )
    project.labels([(n, f"goal {n}") for n in range(8)], header=("id", "goal"))
    turns = [row.result.turns for row in project.analyse(concurrency=4).view.rows]
    assert all(own == [own[0]] * 3 for own in turns)
    assert len({own[0][1] for own in turns}) == 8


def test_its_bad_key_stops_the_run_and_names_it(chat, model_server):
    model_server.script = failing_in_turn(1, Say(status=401))
    report = chat(CLAUDE).run()
    assert report.stopped[Purpose.VARIANT].message.startswith("The simulated user cannot be played.")
    assert report.cases.missing == 1


@pytest.mark.parametrize(
    ("parameters", "memory"),
    [
        ("message, state", "state.setdefault('all', [])"),
        ("message", "globals().setdefault('all', [])"),
        ("message, history", "globals().setdefault('all', [])"),
    ],
)
def test_a_function_that_remembers_starts_over_after_an_error_and_the_user_is_not_paid_again(
    chat, model_server, parameters, memory
):
    project = chat(FUNCTION, parameters, f"(said := {memory}).append(message); return len(said)")
    broken = project.write("broken", "")
    project.edit("suite.yaml", '"free": true', '"free": true, "ignore": ["broken"]')
    result, trace = only_result(project.analyse())
    assert (result.error, messages(trace)[-1]) == ("OSError: the line is down", "say 3")
    broken.unlink()
    assert only_result(project.analyse())[0].turns == [1, 2, 3]
    assert ("".join(call[-1] for call in project.calls), users_turns(model_server)) == (
        "123123",
        [1, 2, 3, 4],
    )


@pytest.mark.parametrize(
    ("settings", "requests"),
    [({}, 5), ({"stateless": True}, 3), ({"body": {"message": "{{ message }}", "past": "{{ history }}"}}, 5)],
)
@pytest.mark.slow
def test_a_service_that_may_keep_a_session_starts_over_in_a_new_one(chat, model_server, settings, requests):
    project = chat({"type": "http", "url": f"{model_server.url}/chat", **settings})
    model_server.script = failing_in_turn(3, Say("Sure!"))
    project.run()
    model_server.script = talk
    assert messages(only_result(project.analyse())[1]) == SAID
    sent = [request.body for request in model_server.requests if request.api == "http"]
    assert len(sent) == requests
    assert "session" not in sent[0] or sent[0]["session"] != sent[-1]["session"]


def test_the_cap_and_the_dry_run_count_it(chat, model_server):
    project = chat(max_tokens=100)
    suite = load_suite(project.folder)
    assert paid_parts(suite, "mine") == ["the simulated user (claude-haiku-4-5)"]
    assert not suite.variant(None)[1].is_free
    own, users = forecast(suite, None, RunOptions()).parts
    assert (own.max_usd, users.name, users.calls) == (0, "simulated user", 6)
    stopped = project.run(max_cost=0.005)
    assert stopped.stopped[Purpose.VARIANT].why == "cap" and 0 < stopped.cost.usd <= 0.005
    assert project.run(max_cost=1).cost.usd == pytest.approx(0.006)
    assert (users_turns(model_server), project.calls[-3:]) == ([1, 2, 3, 4], SAID[:-1:2])


@pytest.mark.slow
def test_the_dry_run_bounds_a_user_who_never_ends_and_replies_of_any_length(chat, model_server):
    project = chat(body='return "long " * 50_000', max_tokens=100, max_message_bytes=1000)
    bound = forecast(load_suite(project.folder), None, RunOptions()).max_usd
    model_server.script = lambda request: Say(
        value={"message": "x" * 100, "done": False},
        usage={"input_tokens": len((request.system + request.prompt).encode()), "output_tokens": 100},
    )
    assert bound / 2 < project.run().cost.usd <= bound


@pytest.mark.slow
def test_the_dry_run_holds_when_one_model_counts_more_tokens_than_the_other_wrote(chat, model_server):
    def script(request):
        text = "x" * 2000
        usage = {"input_tokens": len(json.dumps(request.body)) // 2, "output_tokens": 500}
        return Say(text, {"message": text, "done": False} if is_users(request) else None, usage=usage)

    project, model_server.script = chat(CLAUDE | {"max_tokens": 500}, max_turns=10), script
    bound = forecast(load_suite(project.folder), None, RunOptions()).max_usd
    assert bound / 3 < project.run().cost.usd <= bound


@pytest.mark.slow
def test_a_killed_run_goes_on_and_a_pack_keeps_the_user_s_cost(chat, model_server, tmp_path, monkeypatch):
    project, model_server.script = chat(), failing_in_turn(3, Say("never", delay=120))
    process = project.start("run")
    try:
        wait_until(lambda: 3 in users_turns(model_server))
    finally:
        process.kill()
        process.communicate()
    model_server.script = talk
    result = project.cli("run")
    assert "of that, the simulated user: $0.0060" in result.stdout
    assert (users_turns(model_server), project.calls[-3:]) == ([1, 2, 3, 3, 4], SAID[:-1:2])
    parts = project.json("report")["cost"]["by_purpose"]
    assert parts["user"]["unconfirmed_usd"] > 0 == parts["variant"]["unconfirmed_usd"]
    pack = tmp_path / "run.pack"
    assert project.cli("pack", "--out", pack).exit_code == 0
    for home in (None, tmp_path / "elsewhere"):
        if home:
            monkeypatch.setenv("EVAL_PIPELINE_HOME", str(home))
        assert project.cli("unpack", pack).exit_code == 0
        assert project.json("report")["cost"]["by_purpose"]["user"]["usd"] == pytest.approx(0.006)


@pytest.mark.slow
def test_ctrl_c_keeps_the_message_in_flight_and_a_time_out_is_an_error(chat, model_server):
    slow = Say(value={"message": "say 2", "done": False}, delay=2)
    project, model_server.script = chat(), failing_in_turn(2, slow)
    process = project.start("run")
    try:
        wait_until(lambda: 2 in users_turns(model_server))
    finally:
        process.send_signal(signal.SIGINT)
        process.communicate()
    model_server.script = failing_in_turn(4, Say("never", delay=120))
    [error] = chat(timeout=0.5).run().errors
    assert error.cause.startswith("the simulated user failed") and "time" in error.cause
    model_server.script = talk
    assert chat().run().cases.ok == 1
    assert ([turn for turn in users_turns(model_server) if turn < 4], project.calls[-3:]) == (
        [1, 2, 3],
        SAID[:-1:2],
    )


def test_scripted_turns_open_the_conversation(chat, model_server):
    project = chat(CLAUDE | {"turns": "opening", "prompt": "{{ opening }}"})
    project.configure(cases={"file": "labels.csv", "input": ["opening"]})
    project.labels([(1, "a", "Hi"), (2, "b", '["Hi", "Hm"]'), (3, "c", "")], header=("id", "goal", "opening"))
    assert [row.result.turns for row in project.analyse().view.rows] == [
        ["heard Hi", "heard say 2", "heard say 3"],
        ["heard Hi", "heard Hm", "heard say 3"],
        SAID[1::2],
    ]


@pytest.mark.parametrize(
    ("variant", "user", "message"),
    [
        (
            FUNCTION,
            {"prompt": "{{ gaol }}"},
            'user.prompt: labels.csv has no column "gaol". Did you mean "goal"?',
        ),
        (FUNCTION, {"prompt": '{{ inputs["the goal"] }}'}, 'has no column "the goal"'),
        (FUNCTION, {"function": "agent.py:reply"}, "give either `model` or `function`"),
        (FUNCTION, {"model": "", "function": "agent.py:reply"}, 'needs "message". It can take prompt'),
        (FUNCTION, {"max_turn": 3}, 'Did you mean "max_turns"?'),
        (FUNCTION | {"function": "agent.py:log"}, {}, 'has no parameter "message"'),
        ({"type": "stub"}, {}, "a stub variant cannot take turns"),
        ({"type": "recorded", "file": "labels.csv"}, {}, "a recorded variant cannot take turns"),
        (CLAUDE | {"system": "{{ goal }}"}, {}, '"goal" is not an input'),
        (CLAUDE | {"prompt": "Hello"}, {}, "the user's message is never sent"),
        ({"type": "http", "url": "http://127.0.0.1/chat", "body": {}}, {}, "its message is never sent"),
    ],
)
def test_a_mistake_is_found_before_any_call(chat, variant, user, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        load_suite(chat(variant, **user).folder)


def test_a_batch_is_refused_and_a_goal_among_the_inputs_is_pointed_out(chat):
    project = chat(CLAUDE)
    with pytest.raises(BadInput, match="mine has a simulated user"):
        project.run(batch=True)
    before = load_suite(project.folder)
    project.configure(cases={"file": "labels.csv", "input": ["goal"]})
    after = load_suite(project.folder)
    assert (before.notes, "take it out of cases.input" in after.notes[0]) == ([], True)
    assert before.cases[0].input_hash != after.cases[0].input_hash


@pytest.mark.slow
def test_a_suite_in_python_takes_functions_for_both_sides(tmp_path):
    def reply(message, state):
        import sqlite3

        notes = state["notes"] = state.get("notes") or sqlite3.connect(":memory:")
        notes.execute(f"create table {message} (n)")
        return notes.execute("select count(*) from sqlite_master").fetchone()[0]

    def twice(prompt, history):
        return f"{prompt}{len(history)}" if len(history) < 4 else None

    def thrice(prompt, history):
        return f"{prompt}{len(history)}" if len(history) < 6 else None

    def suite(system, user):
        variant = {"function": system, "user": {"function": user, "prompt": "{{ goal }}"}}
        checks = {"two": lambda output: output == 2}
        cases = [{"goal": "a"}, {"goal": "b"}]
        return eval_pipeline.Suite("chat", cases, variants={"mine": variant}, checks=checks, folder=tmp_path)

    def passed(suite):
        return eval_pipeline.evaluate(suite).metrics["pass_rate"].hits

    assert [
        passed(suite(*pair)) for pair in ((reply, twice), (reply, thrice), (lambda message: 0, twice))
    ] == [2, 0, 0]
    saved = load_suite(suite(reply, twice).save(tmp_path / "saved"))
    assert forecast(saved, None, RunOptions()).to_run == 0


@pytest.mark.parametrize(("max_turns", "turns", "stop"), [(5, 2, "done"), (1, 1, "turn_limit")])
def test_last_words_that_ask_for_something_are_answered(chat, model_server, max_turns, turns, stop):
    last = "Yes, go ahead and cancel it. Thanks!"
    model_server.script = failing_in_turn(2, Say(value={"message": last, "done": True}))
    result, _ = only_result(chat(max_turns=max_turns).analyse())
    assert (result.turns, result.stop) == (["heard say 1", f"heard {last}"][:turns], stop)
    assert users_turns(model_server) == [1, 2]


@pytest.mark.parametrize(
    ("reply", "message", "ends"),
    [
        ("Anything else?", "", True),
        ("Anything else?", "No, that’s all. Thanks, bye!", True),
        ("It is booked.", "Great, thanks for booking it. I'll be there at 7.", True),
        ("Erledigt.", "Vielen Dank, tschüss!", True),
        ("Shall I cancel it?", "Cancel it, thanks.", False),
        ("Shall I cancel it?", "Ok, thanks!", False),
        ("It is booked.", "Thanks! Is there parking?", False),
        ("It is booked.", "Thanks. Please mail me the receipt.", False),
        ("Erledigt.", "Stornieren Sie die andere Bestellung.", False),
    ],
)
def test_only_a_plain_goodbye_is_not_sent(reply, message, ends):
    assert is_goodbye(message, reply) is ends
