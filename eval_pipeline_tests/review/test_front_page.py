from datetime import UTC, datetime, timedelta

import pytest

from eval_pipeline.history.nights import recent_nights
from eval_pipeline.records.run import Run
from eval_pipeline.suite.schedule import Schedule
from eval_pipeline_tests.support.projects import Project
from eval_pipeline_tests.support.reviewing import MODES, SETTINGS, Visitor, inbox, reviewed, served

DAGSTER, TOKEN = "http://127.0.0.1:9", "a-token-for-this-test"
PAID = SETTINGS.replace(
    "variants:\n", "variants:\n  claude: {type: anthropic, model: claude-haiku-4-5, prompt: '{{ text }}'}\n"
)


@pytest.fixture
def suites(project):
    """`inbox` has a run and a gate, `paid` has none, and `broken` cannot be read."""
    opened = inbox(project, SETTINGS + "gates: [pass_rate >= 0.9]\n" + MODES)
    (project.folder.parent / "paid").mkdir()
    inbox(Project(project.folder.parent / "paid"), PAID, run=False)
    Project(project.folder.parent / "broken").write("suite.yaml", "cses: {}")
    return opened


def links(reply):
    return [a["href"] for tag, a in reply.tags if tag == "a" and "href" in a]


def test_the_front_page_lists_each_suite_and_every_link_keeps_to_its_suite(suites):
    with served(suites.folder.parent, dagster=DAGSTER, starts_runs=True) as site:
        ann = Visitor(site, "ann")
        front = ann.get("/")
        for words in (
            "Most failures are unexplained",
            "fail pass_rate >= 0.9 at 67.6%",
            'Did you mean "cases"',
            "Run claude in Dagster, paid",
            "A run pays for the variant claude (claude-haiku-4-5)",
        ):
            assert words in front.text
        assert {f"{DAGSTER}/guess/inbox", f"{DAGSTER}/guess/paid__mine"} <= set(links(front))

        report = ann.get("/report", suite="inbox")
        assert "/case?suite=inbox&run=mine-1&id=7&repeat=1" in links(report)
        case = ann.get("/next", suite="inbox")
        assert f"{DAGSTER}/assets/inbox/mine/report" in links(case)
        own = [to for to in links(case) if to.startswith("/") and to != "/suites"]
        assert own and all("suite=inbox&run=mine-1" in to for to in own)
        form = case.form("decide") | {"suite_key": suites.key, "mode": "prize scam missed"}
        ann.post("decide", form)
        assert reviewed(suites, form["id"][0]).decision.modes == ["prize scam missed"]
        assert "names no suite" in ann.get("/ranking").text


def test_the_app_starts_no_run_that_can_cost_money_and_none_without_ui(suites):
    with served(suites.folder.parent, starts_runs=True) as site, served(suites) as alone:
        assert (
            "would pay for the variant claude"
            in site.post("run", {"suite": "paid", "variant": "claude"}).json["problems"][0]
        )
        assert "starts no run" in alone.post("run", {"variant": "mine"}).json["problems"][0]


def test_the_guards_hold_for_the_front_page_the_report_and_runs(suites):
    run = {"suite": "inbox", "variant": "mine"}
    with served(suites.folder.parent, starts_runs=True) as site:
        assert [site.get(path, {"host": "evil.example"}).status for path in ("/", "/report?suite=inbox")] == [
            403,
            403,
        ]
        assert site.post("run", run, {"origin": DAGSTER}).status == 403
        assert (
            "frame-ancestors 'none'" in site.get("/report", suite="inbox").headers["content-security-policy"]
        )
    with served(suites.folder.parent, TOKEN, starts_runs=True) as site:
        assert [
            site.get("/").status,
            site.get("/report", suite="inbox").status,
            site.post("run", run).status,
        ] == [401] * 3


def night(day, name=None):
    created = datetime(2026, 3, day, 2, 0, 5, tzinfo=UTC).timestamp()
    return Run("", "", name or f"mine-2026-03-{day:02}", "mine", "", "", 1, created, created)


@pytest.mark.parametrize(
    ("runs", "now", "missed"),
    [
        ([night(1), night(3)], (4, 9, 0), [4, 2]),
        ([night(3)], (4, 2, 5), []),
        ([night(3), night(4)], (4, 9, 0), []),
        ([night(1, "mine-1")], (4, 9, 0), [4]),
        ([], (4, 9, 0), []),
    ],
)
def test_a_tick_with_no_run_is_missed_once_it_has_had_time_to_start(runs, now, missed):
    found = recent_nights(Schedule(cron="0 2 * * *"), runs, "mine", datetime(2026, 3, *now, tzinfo=UTC))
    assert ([tick.day for tick in found.missed], found.next_tick.day) == (missed, 5)


def test_the_front_page_shows_a_missed_night_beside_the_last_that_ran(project, monkeypatch):
    opened = inbox(project, SETTINGS + 'schedule: "0 2 * * *"\n', run=False)
    then = datetime.now(UTC) - timedelta(days=3)
    with monkeypatch.context() as patched:
        patched.setattr("eval_pipeline.pipeline.choosing.time.time", then.timestamp)
        project.run(name=f"mine-{then:%Y-%m-%d}")
    with served(opened) as site:
        text = site.get("/suites").text
    assert "missed The night of" in text and f"Last night that ran: mine-{then:%Y-%m-%d} ok 37 cases" in text
