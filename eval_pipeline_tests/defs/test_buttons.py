"""Each way to start or repeat work finishes it or says what to press, and none pays by surprise."""

import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill

from eval_pipeline.defs import selection
from eval_pipeline.defs.names import PAY_TAG
from eval_pipeline.defs.partitions import range_tags
from eval_pipeline.defs.statuses import GREEN, QUIET, RED
from eval_pipeline.defs.unmarked import graph_job_name, run_events, step_errors
from eval_pipeline_tests.support.in_dagster import checks
from eval_pipeline_tests.support.model_server import Say

FREE = {"type": "python", "function": "agent.py:answer", "free": True}
CLAUDE = {"type": "anthropic", "model": "claude-haiku-4-5", "prompt": "{{ text }}"}
VERDICT = {"type": "label", "expected": "label"}
JUDGE = {"type": "judge", "model": "claude-haiku-4-5", "rubric": "Kind."}


def descriptions(defs):
    named = {part.name: part.description for part in (*defs.jobs, *defs.schedules, *defs.sensors)}
    return named | {"/".join(spec.key.path[1:]): spec.description for spec in defs.resolve_all_asset_specs()}


def test_all_that_can_pay_says_so_first_and_nothing_else_does(project, dagster):
    def paying():
        return {
            name for name, text in descriptions(dagster.defs).items() if text.startswith("Can cost money")
        }

    schedule = {"cron": "0 2 * * *", "variants": ["mine", "claude"]}
    project.configure(variants={"mine": FREE, "claude": CLAUDE}, schedule=schedule)
    own = {"inbox__claude", "inbox__claude__retry_failed", "inbox__claude__nightly", "claude/results"}
    assert paying() == own
    assert "the variant claude (claude-haiku-4-5)" in descriptions(dagster.defs)["inbox__claude"]
    project.configure(checks={"kind": JUDGE})
    graded = {
        "inbox",
        "inbox__retry_failed",
        "inbox__nightly",
        "mine/results",
        "mine/grades",
        "claude/grades",
    }
    assert paying() == own | graded


@pytest.mark.slow
def test_a_run_over_several_variants_buys_nothing_and_says_what_to_press(project, dagster, model_server):
    verdict = Say(value={"reason": "Fine.", "verdict": "pass"})
    model_server.script = lambda request: verdict if request.schema else "spam"
    variants = {"mine": FREE, "claude": CLAUDE, "empty": {"type": "stub"}}
    project.configure(variants=variants, checks={"verdict": VERDICT, "kind": JUDGE})
    project.write(".down", "3")
    everything = range_tags(dagster.keys())
    assert dagster.execute(tags=everything).success
    assert (model_server.requests, len(project.calls)) == ([], 10)
    report = dagster.metadata("report")
    assert "the judge kind" in report["not bought"] and "inbox__retry_failed" in report["errors"]
    (note,) = dagster.instance.fetch_observations(dagster.names("claude").key("report"), 5).records
    assert "open the job inbox__claude" in note.asset_observation.metadata["not run"].value
    dagster.tick()
    assert (dagster.having(RED), len(dagster.having(None, "claude"))) == (["3"], 10)

    assert dagster.materialize_all("inbox__claude").success
    bought = len(model_server.requests)
    project.edit("suite.yaml", "{{ text }}", "Say: {{ text }}")
    assert dagster.execute(tags=everything).success
    assert (len(model_server.requests), len(dagster.having(GREEN, "claude"))) == (bought, 10)
    report = dagster.metadata("report", "claude")
    assert (report["cases"], "older system's" in report["out of date"]) == ("10 cases: 10 ok", True)

    both = [dagster.names(variant).key("results") for variant in ("mine", "claude")]
    dagster.execute(assets=both, tags={**everything, PAY_TAG: "true"})
    assert sum(request.prompt.startswith("Say: ") for request in model_server.requests) == 10


@pytest.mark.slow
def test_no_selection_on_the_graph_starts_a_paid_run_and_a_backfill_pays_only_for_failed_cases(
    project, dagster, model_server
):
    def paid(assets=None, keys=None, **config):
        before, config = (
            len(model_server.requests),
            {"ops": {names.op("results"): {"config": config}}} if config else None,
        )
        dagster.execute(assets=assets, tags=range_tags(keys or dagster.keys()), config=config)
        return len(model_server.requests) - before

    verdict = Say(value={"reason": "Fine.", "verdict": "pass"})
    model_server.script = lambda request: (
        Say("bad", status=400) if request.prompt == "message 2" else answer(request)
    )
    project.configure(variants={"mine": CLAUDE}, checks={"kind": JUDGE})
    project.cases(4)
    names = dagster.names()
    results = [names.key("results")]

    def answer(request):
        return verdict if request.schema else "spam"

    assert [paid(), paid(results), paid(results, ["1"]), dagster.runs()] == [0, 0, 0, []]
    (note, *_) = dagster.instance.fetch_observations(names.key("report"), 1).records
    assert 'open the job inbox, press "Materialize all"' in note.asset_observation.metadata["not run"].value

    dagster.backfill("1", "3", job="inbox")
    model_server.script = answer
    project.edit("suite.yaml", "Kind.", "Polite.")
    assert [paid(), paid(names.from_on("grades")), paid(results, ["2"], fresh=True)] == [0, 0, 0]
    assert "To buy them, open the job inbox" in dagster.metadata("report")["not bought"]
    # The answer and the verdict of case 2. Case 4 was never asked for, and 1 and 3 lack the new verdict.
    assert [paid(results), paid(results), len(dagster.runs())] == [2, 0, 1]
    assert dagster.having(GREEN) == ["1", "2", "3"]


@pytest.mark.parametrize(("name", "job"), [("inbox", "inbox"), ("Inbox", "run_Inbox"), ("2nd", "run_2nd")])
def test_the_graph_launches_dagsters_own_job_whatever_the_suite_is_called(project, dagster, name, job):
    project.configure(name=name, schedule="0 2 * * *")
    defs = dagster.defs
    # The graph takes the first of the names, in sorted order.
    assert graph_job_name() < min(one.name for one in defs.jobs) == job
    assert [one.name for one in defs.schedules] == [f"{name}__nightly"]


@pytest.mark.slow
def test_a_job_of_the_users_that_the_graph_would_launch_pays_only_when_it_is_scheduled(
    project, dagster, model_server
):
    project.configure(variants={"mine": CLAUDE})
    theirs = dg.define_asset_job("Evals", [dagster.names().key("results")])
    job = dg.Definitions.merge(dagster.defs, dg.Definitions(jobs=[theirs])).resolve_job_def("Evals")
    for tags, calls in (({}, 0), ({"dagster/schedule_name": "theirs"}, 10)):
        job.execute_in_process(QUIET, dagster.instance, tags=range_tags(dagster.keys()) | tags)
        assert len(model_server.requests) == calls


@pytest.mark.slow
def test_a_backfills_whole_selection_decides_also_when_it_is_re_executed(project, dagster, model_server):
    model_server.script = lambda request: "spam"
    project.configure(variants={"mine": CLAUDE, "rules": FREE})
    names, everything = dagster.names(), range_tags(dagster.keys())
    own = [names.labels, *names.from_on("results")]
    selections = {
        "both": [*own, dagster.names("rules").key("comparison")],
        "alone": own,
    }
    for name, assets in selections.items():
        dagster.instance.add_backfill(
            PartitionBackfill(name, BulkActionStatus.COMPLETED_FAILED, False, {}, 0.0, asset_selection=assets)
        )

    def calls(**tags):
        tags = everything | {f"dagster/{tag}": value for tag, value in tags.items()}
        assert dagster.execute("inbox", [names.key("results")], tags=tags).success
        return len(model_server.requests)

    assert calls(backfill="both") == 0
    assert calls(backfill="alone", root_backfill_id="both") == 0
    # Dagster gives the re-execution of a finished backfill's run none of the backfill's tags.
    part = dagster.execute("inbox", tags={**everything, "dagster/backfill": "both"})
    assert (dagster.reexecute(part).is_success, model_server.requests) == (True, [])
    assert calls(backfill="alone") == 10


@pytest.mark.slow
@pytest.mark.parametrize("executor", ["in_process", "multiprocess"])
def test_re_executing_the_report_calls_nothing_and_names_the_job_that_does(project, dagster, executor):
    project.write(".down", "3 8")
    config = {"ops": {"inbox__mine__results": {"config": {"fresh": True}}}}
    failed = dagster.execute("inbox", tags=range_tags(dagster.keys()), config=config)
    project.write(".down", "")
    again = dagster.reexecute(failed, from_failure=True, executor=executor)
    assert (again.status, dagster.having(RED), len(project.calls)) == (
        dg.DagsterRunStatus.FAILURE,
        ["3", "8"],
        10,
    )
    (error,) = step_errors(run_events(dagster.instance, again.run_id, dg.DagsterEventType.STEP_FAILURE))
    assert error.message.endswith(
        "This run called nothing. To call them again, launch the job inbox__retry_failed."
    )

    assert dagster.execute("inbox__retry_failed").success
    assert sorted(project.calls[10:]) == ["message 3", "message 8"]
    assert [refresh.success for refresh in dagster.tick()] == [True]
    assert (dagster.metadata("report")["cases"], len(dagster.having(GREEN))) == ("10 cases: 10 ok", 10)
    assert (len(dagster.runs()), dagster.points("report", "cases errored")) == (1, [2, 0])


@pytest.mark.slow
@pytest.mark.parametrize("unknown", ["backfill", "job_assets", "graph_job_name"])
def test_a_launch_that_cannot_be_recognised_pays_nothing(
    project, dagster, model_server, monkeypatch, unknown
):
    def gone(*arguments):
        raise AttributeError("a later Dagster has no such thing")

    model_server.script = lambda request: "spam"
    project.configure(variants={"mine": CLAUDE})
    tags = range_tags(dagster.keys())
    if unknown == "backfill":
        tags |= {"dagster/backfill": "nobody knows it"}
    elif unknown == "job_assets":
        monkeypatch.setattr(selection, "_launched_assets", gone)
    else:
        monkeypatch.setattr(selection, unknown, gone)
    dagster.execute("inbox", tags=tags)
    assert (model_server.requests, dagster.runs()) == ([], [])
    assert dagster.execute("inbox", tags=tags | {PAY_TAG: "true"}).success
    assert len(model_server.requests) == 10


@pytest.mark.slow
def test_a_report_says_when_a_file_that_the_system_only_read_has_changed(project, dagster):
    project.write("word.txt", "spam")
    project.agent('return Path("word.txt").read_text(encoding="utf-8")')
    dagster.materialize_all()
    assert (dagster.tick(), "out of date" in dagster.metadata("report")) == ([], False)
    project.write("word.txt", "ham")
    assert (len(dagster.tick()), dagster.tick()) == (1, [])
    assert dagster.metadata("report")["out of date"] == (
        "These answers are an older system's (word.txt changed). To run today's, open the job inbox, "
        'press "Materialize all" and choose "All" partitions.'
    )
    dagster.materialize_all()
    assert ("out of date" in dagster.metadata("report"), len(project.calls)) == (False, 20)


@pytest.mark.slow
def test_each_complete_run_is_one_point_of_each_plot(project, dagster, model_server):
    model_server.script = lambda request: "spam"
    project.configure(variants={"mine": CLAUDE})
    dagster.materialize_all()
    project.cli("annotate", "2", "--note", "Odd.")
    assert len(dagster.tick()) == 1
    project.edit("suite.yaml", "{{ text }}", "Say: {{ text }}")
    dagster.backfill("1", job="inbox")
    dagster.tick()
    assert dagster.metadata("report")["plots"] == "Not plotted, since mine-2 has called 1 of 10 cases."
    project.json("run", "--case", "3")
    assert dagster.points("report", "pass_rate") == dagster.points("metrics", "pass_rate") == [0.5]
    assert len(dagster.points("report", "cost in USD")) == len(dagster.points("run", "cost in USD")) == 1
    dagster.materialize_all()
    assert dagster.points("metrics", "pass_rate") == [0.5, 0.5]
    assert dagster.points("report", "cases covered") == [10, 10]


@pytest.mark.slow
def test_re_executing_an_older_failure_leaves_the_newer_run_standing(project, dagster):
    project.write(".down", "3 8")
    old = dagster.materialize_all()
    project.agent('return "ham"')
    dagster.materialize_all()
    calls = len(project.calls)
    assert dagster.reexecute(old, from_failure=True).is_success
    assert (len(project.calls), dagster.metadata("report")["run"]) == (calls, "mine-2")
    assert not any(run.mixed for run in dagster.runs())


@pytest.mark.slow
def test_a_night_whose_judge_failed_is_plotted_with_that_count_and_not_compared_with(
    project, dagster, model_server
):
    def judging(others):
        passed = Say(value={"reason": "Fine.", "verdict": "pass"})
        return lambda request: passed if "message 2" in request.prompt or others is None else others

    project.configure(
        variants={"mine": FREE},
        checks={"kind": JUDGE},
        schedule={"cron": "0 2 * * *"},
        run={"concurrency": 1},
    )
    nights = (None, Say("bad", status=400), Say(value={"reason": "No.", "verdict": "fail"}))
    for day, others in enumerate(nights, 1):
        model_server.script = judging(others)
        project.agent(f'return "day {day}"')
        dagster.night(f"2026-12-0{day}T02:00:00+00:00")
    alert = dagster.metadata("report")["alert"]
    assert "Since mine-2026-12-01, the last complete night" in alert and "Broken, 9 cases" in alert
    assert dagster.points("report", "pass_rate") == [1, 1, 0.1]
    assert dagster.points("report", "cases ungraded") == [0, 9, 0]


@pytest.mark.slow
def test_no_asset_gives_a_changed_system_s_verdict_as_today_s(project, dagster):
    project.configure(gates=["pass_rate >= 0.5"])
    assert checks(dagster.materialize_all())["pass_rate_min"].passed
    project.agent('return "nonsense"')
    [refresh] = dagster.tick()
    assert checks(refresh)["pass_rate_min"].metadata["status"].value == "incomplete"
    said = "This run is out of date: agent.py changed"
    assert dagster.metadata("metrics")["out of date"] == said
    assert [dagster.metadata(asset)["headline"][: len(said)] for asset in ("ranking", "report")] == [said] * 2
    report = refresh.asset_value(dagster.names().key("report"))
    assert (report.out_of_date, report.exit_code(gate=True)) == (["agent.py changed"], 3)
    assert project.json("report", "--gate", exit_code=3)["out_of_date"] == report.out_of_date
    assert dagster.tick() == []
