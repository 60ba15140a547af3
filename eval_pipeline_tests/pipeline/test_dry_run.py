import pytest

from eval_pipeline_tests.support.paid_projects import MODEL, VERDICT, at_length, billed, use_claude

JUDGE = {"type": "judge", "model": MODEL, "rubric": "It is polite."}
METERED = """
import anthropic
from eval_pipeline import meter
client = meter(anthropic.Anthropic())
messages = [{"role": "user", "content": text}]
client.messages.create(model="claude-haiku-4-5", max_tokens=2000, messages=messages)
"""


def dearest(request):
    if "verdict" in str(request.schema):
        return at_length(request, '{"reason": "rude", "verdict": "fail"}')
    if request.schema:
        return at_length(request, '{"reason": "so", "mode": "rude"}')
    if "tools" in request.body and len(request.tool_results) < 2:
        return at_length(request, "", tools=[("look", {"word": "長い"})])
    return at_length(request, "word " * 200)


def with_judge_and_triage(project):
    checks = {"verdict": VERDICT, "polite": JUDGE}
    project.configure(checks=checks, modes={"rude": {}, "lost": {}}, triage={"model": MODEL})


@pytest.mark.parametrize(
    ("keys", "batch"), [({}, False), ({}, True), ({"tools": ["tools.py:look"], "max_steps": 2}, False)]
)
def test_the_bound_is_over_the_dearest_run_and_nothing_is_called_or_stored(
    project, model_server, keys, batch
):
    model_server.script = dearest
    use_claude(project, 4, **keys)
    with_judge_and_triage(project)
    said = project.json("run", "--dry-run", *["--batch"] * batch)
    assert (said["dry_run"], said["to_run"], model_server.requests) == (True, 4, [])
    assert project.cli("report").exit_code == 2
    spent = project.run(batch=batch).cost.by_purpose
    bounds = [part["max_usd"] for part in said["parts"]]
    assert all(
        0 < spent[p].usd <= bound for p, bound in zip(("variant", "judges", "triage"), bounds, strict=True)
    )
    assert billed(model_server) <= said["max_usd"] == sum(bounds)
    after = project.json("run", "--dry-run")
    assert (after["to_run"], after["max_usd"], after["spent_usd"]) == (
        0,
        0,
        pytest.approx(billed(model_server)),
    )


def test_a_new_judge_is_bounded_by_the_stored_outputs(project, model_server):
    model_server.script = dearest
    project.cases(3)
    project.agent("return 'long ' * 5000")
    project.run()
    project.configure(checks={"polite": {**JUDGE, "when": "id <> '1'"}})
    said = project.json("run", "--dry-run")
    assert [part["calls"] for part in said["parts"]] == [0, 2]
    project.run()
    assert billed(model_server) <= said["max_usd"] < 1.2 * billed(model_server)


def test_a_judge_of_recorded_outputs_is_bounded_by_the_file(project, model_server):
    model_server.script = dearest
    project.cases(1)
    project.labels([(1, "long " * 5000)], header=("id", "output"), name="outputs.csv")
    project.configure(variants={"old": {"type": "recorded", "file": "outputs.csv"}}, checks={"polite": JUDGE})
    bound = project.json("run", "--dry-run")["max_usd"]
    project.run()
    assert 0.025 < billed(model_server) <= bound


def test_what_cannot_be_bounded_is_said_and_the_users_code_is_not_run(project):
    project.cases(2)
    project.write("agent.py", "open('imported', 'w')\ndef answer(text): ...")
    project.configure(checks={"polite": JUDGE})
    said = project.json("run", "--dry-run")
    assert said["max_usd"] is None and [line.split(":")[0] for line in said["unbounded"]] == [
        "variant",
        "judge polite",
    ]
    assert "In all: no bound" in project.cli("run", "--dry-run").stdout
    assert not (project.folder / "imported").exists()


def test_an_unknown_price_is_no_bound(project):
    use_claude(project, 2, model="house-model")
    assert "price of house-model is unknown" in project.json("run", "--dry-run")["unbounded"][0]
    project.configure(prices={"house-model": {"input": 0, "output": 10}})
    assert project.json("run", "--dry-run")["max_usd"] == pytest.approx(2 * 200 * 10 / 1e6)


def test_a_declared_ceiling_bounds_a_function_and_holds_it_to_the_cap(project):
    project.cases(10)
    project.agent("return 'spam'")
    project.configure(
        variants={"own": {"type": "python", "function": "agent.py:answer", "max_cost_per_call": 0.25}}
    )
    assert project.json("run", "--dry-run")["max_usd"] == 2.5
    assert project.run(max_cost=1).cases.ok == len(project.calls) == 4


@pytest.mark.slow
def test_a_probe_runs_the_function_but_sends_nothing(project, model_server):
    project.cases(10)
    project.agent(METERED)
    shown = project.cli("run", "--dry-run", "--probe").stdout
    assert "Probed on 3 cases: a first request reserves at most $0.010" in shown
    assert (len(project.calls), model_server.requests) == (3, [])
