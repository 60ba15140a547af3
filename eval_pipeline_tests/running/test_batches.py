import pytest

from eval_pipeline.labels.load import load_suite
from eval_pipeline.models.batch_api import BatchApi
from eval_pipeline.pipeline.calling import call_variant
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.spending import Listener
from eval_pipeline.records.problems import BadInput, Fatal
from eval_pipeline.records.run import Halt, Purpose
from eval_pipeline.running import batches
from eval_pipeline.store.database import open_store
from eval_pipeline_tests.support.model_server import Say
from eval_pipeline_tests.support.paid_projects import at_length, billed, times_answered, use_claude
from eval_pipeline_tests.support.variant_calls import in_turn


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(batches, "FIRST_POLL", 0.01)
    monkeypatch.setattr(batches, "SECONDS_TO_APPEAR", 0.05)


def stop_before_collecting(project, monkeypatch, **options):
    async def unreachable(*_):
        raise Fatal("stopped")

    with monkeypatch.context() as patch:
        patch.setattr(BatchApi, "get", unreachable)
        return project.run(batch=True, **options)


def test_batches_cost_half_and_each_answer_reaches_its_case(project, model_server, monkeypatch):
    monkeypatch.setattr(batches, "MOST_ITEMS", 4)
    model_server.script = lambda request: "spam" if int(request.prompt.split()[1]) % 2 else "ham"
    use_claude(project, 10)
    report = project.run(batch=True)
    assert (report.cases.ok, report.metrics["pass_rate"].value, len(model_server.batches)) == (10, 1, 3)
    assert report.cost.usd == pytest.approx(billed(model_server))
    assert (report.cost.total.unconfirmed_usd, report.metrics["seconds.p50"].value) == (0, None)
    assert project.run().cases.reused == len(model_server.requests) == 10


def test_expired_and_faulted_items_go_again_and_count_once(project, model_server):
    scripts = {
        "message 1": in_turn(Say(code="expired"), "spam"),
        "message 2": in_turn(Say(status=529), Say(status=500), "ham"),
        "message 3": in_turn(Say("too long", status=400)),
        "message 4": in_turn(Say(code="expired")),
    }
    model_server.script = lambda request: scripts[request.prompt](request)
    use_claude(project, 4)
    report = project.run(batch=True)
    assert (report.cases.ok, report.cases.errored, report.metrics["error_rate"].value) == (2, 2, 0.5)
    assert [len(batch["items"]) for batch in model_server.batches.values()] == [4, 3, 2, 1]


@pytest.mark.parametrize("batch", [True, False], ids=["with the flag", "without it"])
def test_an_open_batch_is_collected_and_not_bought_again(project, model_server, monkeypatch, batch):
    use_claude(project, 6)
    stopped = stop_before_collecting(project, monkeypatch, limit=4)
    assert stopped.cases.missing == 4 and stopped.cost.total.unconfirmed_usd > billed(model_server)
    report = project.run(batch=batch)
    assert (report.cases.ok, set(times_answered(model_server).values())) == (6, {1})
    assert (report.cost.usd, report.cost.total.unconfirmed_usd) == (pytest.approx(billed(model_server)), 0)


def test_an_answer_to_a_text_that_was_edited_meanwhile_is_not_used(project, model_server, monkeypatch):
    model_server.script = lambda request: request.prompt
    use_claude(project, 2)
    stop_before_collecting(project, monkeypatch)
    project.edit("labels.csv", "message 2", "edited")
    assert [row.result.output for row in project.analyse(batch=True).view.rows] == ["message 1", "edited"]


@pytest.mark.parametrize("edit", ["the setting", "the file", "no file"])
def test_a_batch_is_collected_for_its_own_run_after_the_variant_is_edited(
    project, model_server, monkeypatch, edit
):
    model_server.script = lambda request: request.prompt
    old = project.write("old.txt", "Old: {{ text }}")
    use_claude(
        project,
        2,
        **(
            {"prompt": old.read_text()}
            if edit == "the setting"
            else {"prompt": None, "prompt_file": old.name}
        ),
    )
    stop_before_collecting(project, monkeypatch)
    if edit == "the file":
        old.write_text("New: {{ text }}")
    else:
        old.unlink()
        use_claude(project, 2, prompt="New: {{ text }}")
    model_server.hold_batches = True
    assert project.run(limit=1).cases.ok == 1
    model_server.hold_batches = False
    project.run()
    query = "select run, output_text from results where status = 'ok' order by all"
    assert [tuple(row.values()) for row in project.json("sql", query)] == [
        (run, f"{word}: message {n}")
        for run, word in (("claude-1", "Old"), ("claude-2", "New"))
        for n in (1, 2)
    ]
    assert (len(model_server.requests), project.json("report")["run"]) == (4, "claude-2")
    earlier = project.json("report", "claude-1", exit_code=0)
    assert earlier["cost"]["unconfirmed_usd"] == 0


def test_a_batch_whose_receipt_was_lost_is_found_among_others(project, model_server):
    use_claude(project, 3)
    project.configure(name="a colleague's")
    project.run(batch=True)
    project.configure(name="mine")
    model_server.on_batch = lambda batch: Say(drop=True)
    assert (project.run(batch=True, fresh=True).cases.ok, len(model_server.batches)) == (3, 2)


def test_a_batch_that_never_arrived_is_submitted_again(project, model_server):
    use_claude(project, 3)
    model_server.on_batch = in_turn(Say(status=429), Say(status=500), Say())
    report = project.run(batch=True)
    assert (report.cases.ok, len(model_server.batches), report.cost.total.unconfirmed_usd) == (3, 1, 0)


def test_batches_stay_under_the_cap(project, model_server):
    model_server.script = at_length
    use_claude(project, 30)
    report = project.run(batch=True, max_cost=0.01)
    assert report.stopped[Purpose.VARIANT].why is Halt.CAP and 0.009 < billed(model_server) <= 0.01
    assert project.run(batch=True, max_cost=1).cases.ok == len(model_server.requests) == 30


def test_a_refused_batch_stops_the_run_and_holds_no_money(project, model_server):
    use_claude(project, 3)
    model_server.on_batch = lambda batch: Say(status=404)
    report = project.run(batch=True)
    assert "Leave out --batch" in report.stopped[Purpose.VARIANT].message
    assert report.cost.total.unconfirmed_usd == 0
    assert project.run().cases.ok == 3


def test_a_tool_loop_cannot_be_batched(project):
    use_claude(project, 1, tools=["tools.py:look"])
    with pytest.raises(BadInput, match="has tools or turns"):
        project.run(batch=True)


@pytest.mark.parametrize("spoil", [lambda lines: lines[:3], lambda _: ["<html>Sign in</html>"]])
def test_a_spoilt_download_is_downloaded_again_and_not_bought_again(project, model_server, spoil):
    downloads = [spoil, lambda lines: lines]
    model_server.on_download = lambda lines: downloads.pop(0)(lines)
    use_claude(project, 6)
    assert (project.run(batch=True).cases.ok, len(model_server.requests), downloads) == (6, 6, [])


def test_a_prompt_that_is_edited_after_the_run_was_planned_is_not_submitted(project, model_server):
    class Editing(Listener):
        def say(self, line):
            project.write("prompt.txt", "Edited: {{ text }}")

    project.write("prompt.txt", "{{ text }}")
    use_claude(project, 2, prompt=None, prompt_file="prompt.txt")
    call_variant(open_store(), load_suite(project.folder), None, RunOptions(batch=True), Editing())
    assert model_server.requests == []
    assert "prompt.txt changed during the run" in project.cli("report").output
