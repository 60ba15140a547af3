import dagster as dg
import pytest

from eval_pipeline.defs.build import standalone_definitions
from eval_pipeline.defs.follow import DAY_TAG
from eval_pipeline.defs.instance import open_instance
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.paid_projects import at_length, billed
from eval_pipeline_tests.support.projects import Project
from eval_pipeline_tests.support.traces import chat, lines

pytestmark = pytest.mark.slow
MONDAY, TUESDAY = "2026-03-02", "2026-03-03"


@pytest.fixture
def live(tmp_path, model_server):
    model_server.script = lambda request: Say(value={"reason": "It is curt.", "verdict": "fail"})
    project = Project(tmp_path / "live")
    project.configure(
        follow="traces",
        checks={
            "answered": {"type": "expect", "that": "output is not null"},
            "polite": {"type": "judge", "model": "claude-haiku-4-5", "rubric": "It is polite."},
        },
        modes={"rude": {"check": "polite"}, "silent": {}},
        triage={"model": "claude-haiku-4-5"},
        gates=["polite.pass_rate >= 0.5"],
    )
    (project.folder / "traces").mkdir()
    return project


def tick(project):
    """Evaluates the sensor and runs what it requests, as the daemon would. Returns the days."""
    definitions = standalone_definitions(project.folder)
    with open_instance() as instance:
        with dg.build_sensor_context(instance=instance, definitions=definitions) as context:
            requests = definitions.resolve_sensor_def("live__follow").evaluate_tick(context).run_requests
        for request in requests:
            job = definitions.resolve_job_def("live")
            assert job.execute_in_process(request.run_config, instance=instance, tags=request.tags).success
    return [request.tags[DAY_TAG] for request in requests]


def test_the_sensor_grades_each_new_day_and_buys_nothing(live, model_server):
    assert tick(live) == []
    live.write("traces/a.jsonl", lines(chat(1, time=MONDAY, answer=""), chat(2, time=TUESDAY)))
    assert tick(live) == [MONDAY, TUESDAY]
    assert tick(live) == []
    live.write("traces/late.jsonl", lines(chat(3, time=MONDAY)))
    assert tick(live) == [MONDAY]
    report = live.json("report", MONDAY)
    assert (report["metrics"]["answered.pass_rate"]["value"], report["failure_types"]) == (
        0.5,
        {"answered": 1},
    )
    assert live.json("report", TUESDAY)["cases"]["total"] == 1
    assert model_server.requests == []


def test_the_sensor_buys_each_verdict_once_when_the_suite_says_so(live, model_server):
    live.configure(follow={"folder": "traces", "buy": True})
    live.write("traces/a.jsonl", lines(chat(1, time=MONDAY)))
    tick(live)
    live.write("traces/b.jsonl", lines(chat(2, time=MONDAY, answer="No.")))
    tick(live)
    assert len(model_server.requests) == 2
    assert [(row["mode"], row["count"]) for row in live.json("report")["ranking"]] == [("rude", 2)]


def test_the_sensor_spends_one_cap_a_day_on_a_backlog_and_goes_on_when_it_is_raised(live, model_server):
    model_server.script = lambda request: at_length(request, value={"reason": "Fine.", "verdict": "pass"})
    live.configure(follow={"folder": "traces", "buy": True}, run={"max_cost": 0.01})
    days = [MONDAY] * 3 + [TUESDAY] * 3
    live.write("traces/a.jsonl", lines(*(chat(n, time=day, question=f"{n}?") for n, day in enumerate(days))))
    assert [tick(live), tick(live)] == [[MONDAY], [TUESDAY]]
    assert 0 < billed(model_server) <= 0.01
    live.configure(run={"max_cost": 1})
    assert TUESDAY in tick(live) + tick(live)
    assert (tick(live), len(model_server.requests)) == ([], 6)
