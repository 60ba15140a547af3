"""Dagster's buttons, pressed in Chromium. The tests share one `ui`, and the first needs it unused."""

import re

import pytest

from eval_pipeline.defs.names import NIGHT_TAG, RUN_TAG
from eval_pipeline.defs.partitions import range_tags
from eval_pipeline.defs.statuses import GREEN, RED
from eval_pipeline.store.database import open_store
from eval_pipeline.store.leases import leases_of
from eval_pipeline_tests.support.in_dagster import FLAKY, HANGING, deployed
from eval_pipeline_tests.support.live_dagster import Ui, browser_page, eventually, launch_backfill
from eval_pipeline_tests.support.model_server import ModelServer
from eval_pipeline_tests.support.projects import Project

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]
FREE = {"type": "python", "function": "agent.py:answer", "free": True, "ignore": [".down"]}
CLAUDE = {"type": "anthropic", "model": "claude-haiku-4-5", "prompt": "{{ text }}"}
LAUNCH = """mutation ($run: ExecutionParams!) {
  launchRun(executionParams: $run) { ... on LaunchRunSuccess { run { runId } } ... on Error { message } } }"""


@pytest.fixture(scope="module")
def server():
    """The paid model, and the webhook."""
    with ModelServer(lambda request: "spam") as found:
        yield found


@pytest.fixture(scope="module")
def ui(tmp_path_factory, server):
    folder = tmp_path_factory.mktemp("suites")
    for name, variants in {"free": {"mine": FREE, "claude": CLAUDE}, "Paid": {"mine": CLAUDE}}.items():
        project = Project(folder / name)
        project.configure(
            cases={"file": "labels.csv", "input": ["text"]},
            variants=variants,
            checks={"verdict": {"type": "label", "expected": "label"}},
            run={"concurrency": 1},
            schedule={"cron": "0 0 29 2 *", "webhook": f"{server.url}/hook"},
        )
        project.agent(HANGING + FLAKY)
        project.cases(6)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {**server.env, "EVAL_PIPELINE_HOME": str(folder / ".home")}.items():
            patch.setenv(name, value)
        for name in ("DAGSTER_HOME", "EVAL_PIPELINE_DB"):
            patch.delenv(name, raising=False)
        with Ui(folder, folder, flags=["--review-port", "0"]) as started:
            yield started


@pytest.fixture(scope="module")
def page(ui):
    with browser_page(ui) as opened:
        yield opened


@pytest.fixture
def free(ui, home, monkeypatch):
    monkeypatch.setenv("EVAL_PIPELINE_HOME", str(ui.folder / ".home"))
    with deployed(Project(ui.folder / "free")) as deployment:
        yield deployment


def see(page, path, text):
    page.goto(path)
    page.get_by_text(text).first.wait_for()


def front_page(ui):
    return re.search(r"Open (http://\S+)", ui.log.read_text(encoding="utf-8"))[1]


def open_menu(page, button):
    page.get_by_role("button", name=button).locator("xpath=following::button[1]").click()


def see_error_in_logs(page):
    """Of the red partition 3. The logs open at their end, where the error must be in sight."""
    from playwright.sync_api import expect

    page.goto("/assets/free/mine/results?view=partitions&partition=3")
    page.get_by_text("View logs").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_text("RUN_FAILURE").wait_for()
    expect(dialog.get_by_text("1 case (3): ConnectionError: the service is down").last).to_be_in_viewport()


def launch(ui, job, tags=None, config=None):
    selector = {"repositoryLocationName": "eval_pipeline", "repositoryName": "__repository__", "jobName": job}
    pairs = [{"key": key, "value": value} for key, value in (tags or {}).items()]
    run = {"selector": selector, "runConfigData": config or {}, "executionMetadata": {"tags": pairs}}
    return ui.ask(LAUNCH, run=run)["launchRun"]["run"]["runId"]


def settle(ui, page, dagster, cases):
    page.goto("about:blank")
    eventually(
        lambda: dagster.latest("report") and dagster.metadata("report")["cases"] == cases and ui.idle(), 240
    )


def paid_calls(server):
    return [request for request in server.requests if request.api != "http"]


def test_materializing_the_whole_graph_runs_only_the_free_variants(ui, page, free, server):
    from playwright.sync_api import expect

    free.project.write(".down", "3")
    page.goto("/asset-groups")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("dialog").get_by_role("button", name="Launch").click()
    page.get_by_role("dialog").wait_for(state="hidden")
    settle(ui, page, free, "6 cases: 5 ok, 1 errored")
    eventually(lambda: free.having(RED) == ["3"])
    assert (paid_calls(server), len(free.having(None, "claude"))) == ([], 6)
    see(page, "/assets/free/claude/report", "open the job free__claude")
    see(page, "/assets/Paid/mine/results", "it can cost money, and only its job starts a paid run")

    see_error_in_logs(page)

    see(page, "/assets/free/mine/failures", "Review this case")
    links = page.get_by_role("link", name="Review this case")
    assert [re.search(r"/case\?.*", link.get_attribute("href"))[0] for link in links.all()] == [
        f"/case?suite=free&run=mine-1&id={n}&repeat=1" for n in (2, 4, 6)
    ]
    assert links.first.bounding_box()["y"] < page.viewport_size["height"]
    see(page, "/assets/free/mine/confirmed_modes", "Review this case")
    see(page, "/assets/free/mine/metrics", "computed from")
    expect(page.get_by_text("0.4", exact=True).first).to_be_in_viewport()


def test_no_button_on_the_graph_pays_when_only_a_paid_variant_is_selected(ui, page, free, server):
    """The suite's name has a capital, which would put its job before Dagster's own."""
    graph = "/locations/eval_pipeline/asset-groups/run_Paid"
    before = len(ui.runs())
    launch_backfill(page, graph, "All")
    eventually(lambda: len(ui.runs()) > before and ui.idle())

    before = len(ui.runs())
    page.goto("/asset-groups")
    open_menu(page, "Materialize all")
    page.get_by_text("Materialize unsynced").click()
    page.get_by_role("dialog").get_by_role("button", name=re.compile(r"Materialize \d")).click()
    page.get_by_role("dialog").get_by_role("button", name="Launch").click()
    eventually(lambda: len(ui.runs()) > before and ui.idle())
    assert paid_calls(server) == []
    see(page, "/assets/Paid/mine/report", 'open the job run_Paid, press "Materialize all"')


def test_re_executing_from_failure_calls_nothing_and_names_the_job_that_does(ui, page, free):
    free.project.write(".down", "3")
    failed = launch(ui, "free", range_tags(free.keys()))
    eventually(lambda: free.instance.get_run_by_id(failed).is_failure)
    free.project.write(".down", "")
    before = len(free.project.calls)
    see_error_in_logs(page)
    page.goto(f"/runs/{failed}")
    open_menu(page, "Re-execute all")
    page.get_by_text("From failure", exact=True).click()
    page.wait_for_url(lambda url: failed not in url)
    page.get_by_text("launch the job free__retry_failed").first.wait_for()
    assert free.project.calls[before:] == []
    launch(ui, "free__retry_failed")
    settle(ui, page, free, "6 cases: 6 ok")
    assert (free.project.calls[before:], len(free.having(GREEN))) == (["message 3"], 6)


def test_materializing_what_is_unsynced_says_that_the_answers_are_an_older_systems(ui, page, free):
    free.project.write(".down", "")
    launch(ui, "free", range_tags(free.keys()))
    settle(ui, page, free, "6 cases: 6 ok")
    free.project.agent(HANGING + FLAKY + "# edited")
    eventually(lambda: ui.stale("free")["mine/run"] == "STALE")
    eventually(ui.idle)
    before = len(ui.runs())
    page.goto("/locations/eval_pipeline/asset-groups/free")
    page.get_by_text("confirmed_modes").first.wait_for()
    open_menu(page, "Materialize all")
    page.get_by_text("Materialize unsynced").click()
    page.get_by_role("dialog").get_by_role("button", name=re.compile(r"Materialize \d")).click()
    eventually(
        lambda: any(run["status"] == "SUCCESS" and not _is_refresh(run) for run in ui.runs()[:-before]), 200
    )
    see(page, "/assets/free/mine/report", "These answers are an older system's (agent.py changed)")


def _is_refresh(run):
    return any(tag["key"] == "eval_pipeline/free" for tag in run["tags"])


def _is_stopping(run):
    with open_store().reading() as connection:
        return any(lease.stopped for lease in leases_of(connection, run.id))


def test_a_terminated_night_alerts_plainly_and_the_retry_job_finishes_it(ui, page, free, server):
    name, project = "mine-2027-03-02", free.project
    project.write("hang", "")
    before = len(project.calls)
    tags = {**range_tags(free.keys()), NIGHT_TAG: "free", RUN_TAG: name}
    night = launch(ui, "free", tags, {"ops": {"free__mine__results": {"config": {"name": name}}}})
    eventually(lambda: len(project.calls) == before + 4)
    see(page, front_page(ui), f"Running {name}: 3 of 6 cases done")
    ui.ask("mutation ($id: String!) { terminateRun(runId: $id) { __typename } }", id=night)
    eventually(lambda: _is_stopping(free.runs()[-1]), 60)
    (project.folder / "hang").unlink()
    (alert,) = eventually(lambda: [r.body["text"] for r in server.requests if r.api == "http"], 200)
    assert alert.splitlines() == [
        f"CANCELED: free, run {name}, stopped with answers to 4 of 6 cases",
        "It was terminated in Dagster.",
        "Finished results are kept. To finish it, launch the job free__retry_failed.",
    ]
    settle(ui, page, free, "6 cases: 4 ok, 2 missing")
    assert free.having(RED) == ["5", "6"]
    see(page, front_page(ui), "Stopped, with 2 cases still to run")
    launch(ui, "free__retry_failed")
    settle(ui, page, free, "6 cases: 6 ok")
    assert (len(project.calls) - before, free.metadata("report")["run"]) == (6, name)
    assert {status for key, status in ui.stale("free").items() if key.startswith("mine/")} == {"FRESH"}


def test_a_variants_own_job_says_that_it_pays_and_does(ui, page, free, server):
    see(page, "/locations/eval_pipeline/jobs/run_Paid", "Can cost money: it pays for the variant mine")
    launch_backfill(page, "/locations/eval_pipeline/jobs/run_Paid", "All")
    with deployed(Project(ui.folder / "Paid")) as paid:
        settle(ui, page, paid, "6 cases: 6 ok")
    assert len(paid_calls(server)) == 6
    see(page, "/assets/Paid/mine/report", "6 cases: 6 ok")
    assert not page.get_by_text("was not called").count()


def test_the_front_page_says_when_a_schedule_is_switched_off(ui, page):
    def says(words):
        page.goto(front_page(ui))
        return words in page.locator("[data-name=free]").inner_text()

    assert says(" night of mine is ")
    page.goto("/locations/eval_pipeline/schedules/free__nightly")
    page.get_by_role("row").filter(has_text="Running").locator("label").click()
    page.wait_for_load_state("networkidle")
    eventually(lambda: says("The schedule of mine is switched off in Dagster"), 200)
    assert not says(" night of mine is ")
