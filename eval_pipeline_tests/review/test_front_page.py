from dataclasses import replace
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from playwright.sync_api import expect

from eval_pipeline.history.nights import newer_night, nights_of, recent_nights
from eval_pipeline.history.schedule_status import load_status, save_status
from eval_pipeline.records.run import Run
from eval_pipeline.suite.schedule import Schedule
from eval_pipeline_tests.support.in_dagster import HANGING
from eval_pipeline_tests.support.projects import Project, wait_until
from eval_pipeline_tests.support.reviewing import MODES, SETTINGS, Keyboard, Visitor, inbox, reviewed, served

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


def test_a_visitor_from_another_machine_gets_no_link_to_a_dagster_on_loopback(suites):
    with served(suites.folder.parent, TOKEN, dagster=DAGSTER) as site:
        for path in ("/", "/case?suite=inbox&id=1", "/report?suite=inbox"):
            near, far = (
                site.get(path, {"authorization": f"Bearer {TOKEN}", "host": host})
                for host in ("localhost", "team.example")
            )
            assert (near.status, far.status) == (200, 200)
            assert any(to.startswith(DAGSTER) for to in links(near))
            assert not any(to.startswith(DAGSTER) for to in links(far))
            assert ("only on the machine that serves this page" in far.text) == (path == "/")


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


@pytest.mark.parametrize("zone", ["UTC", "Asia/Singapore", "Europe/Berlin"])
@pytest.mark.parametrize(
    "now", [datetime(2026, 3, 4, 9, 20, tzinfo=UTC), datetime(2026, 10, 25, 4, 20, tzinfo=UTC)]
)
def test_no_night_that_ran_is_missed_when_there_are_several_a_day(zone, now):
    schedule = Schedule(cron="0 * * * *", timezone=zone)
    ticks = [now.replace(minute=0) - timedelta(hours=n) for n in range(8)]
    runs = [
        replace(night(1, schedule.run_name("mine", tick)), created=tick.timestamp() + 5) for tick in ticks
    ]
    found = recent_nights(schedule, runs, "mine", now)
    assert (found.missed, found.ticks, found.last) == ([], 7, runs[0])
    del runs[2]
    assert [tick.timestamp() for tick in recent_nights(schedule, runs, "mine", now).missed] == [
        ticks[2].timestamp()
    ]


def test_nights_of_one_day_are_ordered_by_time_when_the_cron_has_changed():
    early = night(3, "mine-2026-03-03-0200")
    late = replace(night(3), created=early.created + 3600)
    assert nights_of([early, late, night(2)], "mine") == [late, early, night(2)]
    assert [newer_night([early, late], "mine", run.name) for run in (early, late)] == [late, None]


def test_no_night_is_missed_while_the_schedule_was_off_or_had_another_cron(monkeypatch):
    daily, hourly = Schedule(cron="0 2 * * *"), Schedule(cron="0 * * * *")

    def missed(day, schedule, is_on=True):
        now = datetime(2026, 3, day, 9, 30, tzinfo=UTC)
        monkeypatch.setattr("eval_pipeline.history.schedule_status.time.time", now.timestamp)
        save_status("inbox", "mine", schedule, is_on, [])
        found = recent_nights(schedule, [night(1)], "mine", now, load_status("inbox", "mine"))
        return [tick.day for tick in found.missed] if found.next_tick else "off"

    assert [missed(2, daily), missed(5, daily, is_on=False), missed(5, daily)] == [[2], "off", []]
    assert [missed(6, daily), missed(6, hourly)] == [[6], []]
    later = datetime(2026, 3, 7, tzinfo=UTC)
    assert recent_nights(hourly, [], "mine", later, load_status("inbox", "mine")).silent_since.day == 6


@pytest.mark.slow
def test_the_front_page_follows_a_run_from_running_to_stopped_to_finished_to_out_of_date(project, browser):
    def shows(words):
        expect(tab.page.locator("main")).to_contain_text(words, timeout=120_000)
        tab.wait()

    variant = {"type": "python", "function": "agent.py:answer", "free": True}
    project.configure(variants={"mine": variant}, run={"concurrency": 1}, gates=["pass_rate >= 0.5"])
    project.agent(HANGING + 'return "spam"')
    project.write("hang", "")
    with served(project.folder, starts_runs=True) as site:
        tab = Keyboard(browser, site.url)
        tab.click("Run mine, free")
        shows("Running mine-1: 3 of 10 cases done")
        assert "Fix this first" not in tab.text()
        (started,) = (child for child in psutil.Process().children() if "--variant=mine" in child.cmdline())
        started.kill()
        shows("Stopped, with 7 cases still to run")
        assert "Fix this first" not in tab.text() and not tab.page.locator(".bad").count()
        (project.folder / "hang").unlink()
        tab.click("Finish mine-1, free")
        shows("mine-1: 10 cases: 10 ok")
        assert "Stopped" not in tab.text() and "nothing was called" not in tab.text()

        calls = len(project.calls)
        tab.click("Run mine again, free")
        shows("mine-1 was complete, and your system had not changed, so nothing was called")
        tab.click("Start a fresh run, free")
        shows("mine-2: 10 cases: 10 ok")
        assert (len(project.calls) - calls, "nothing was called" in tab.text()) == (10, False)

        assert "Fix this first" in tab.text() and "at 50.0% (5/10)" in tab.text()
        project.edit("labels.csv", "message 2,ham", "message 2,spam")
        tab.page.reload()
        shows("at 60.0% (6/10)")
        project.agent('return "ham"')
        tab.page.reload()
        shows("This run is out of date: agent.py changed")
        assert "Fix this first" not in tab.text() and not tab.page.locator(".badge.passed").count()


@pytest.mark.slow
def test_a_start_that_is_refused_shows_its_cause_until_the_variant_is_run(project):
    project.configure(variants={"mine": {"type": "python", "function": "agent.py:answer", "free": True}})
    project.write("agent.py", "import no_such_module\ndef answer(text): ...")
    with served(project.folder, starts_runs=True) as site:
        site.post("run", {"suite": "inbox", "variant": "mine"})
        wait_until(lambda: "Running" not in site.get("/").text)
        text = site.get("/").text
        assert "no_such_module" in text and "Starting a new run" not in text
        project.agent('return "spam"')
        project.run()
        assert "no_such_module" not in site.get("/").text
