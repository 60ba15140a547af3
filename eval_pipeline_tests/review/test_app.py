import base64
import json
import re
import socket

import pytest

from eval_pipeline.follow.following import grade_days
from eval_pipeline.labels.load import load_suite
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline_tests.support.projects import Heard, Project
from eval_pipeline_tests.support.reviewing import (
    MODES,
    SETTINGS,
    Site,
    inbox,
    lines,
    notes,
    record,
    reviewed,
    seen,
    served,
)
from eval_pipeline_tests.support.traces import chat

NASTY = '<script>alert(1)</script><answer x="\'">&amp;</textarea>'
TOKEN = "a-token-for-this-test"
TRACE = [
    {"kind": "message", "name": "user", "output": NASTY},
    {"kind": "model", "name": "haiku", "usage": {"input_tokens": 1200, "output_tokens": 30}},
    {"kind": "tool", "name": NASTY, "input": {"q": 1}, "output": "long " * 300},
    {"kind": "tool", "name": NASTY, "input": {"q": 1}, "error": NASTY},
]


def about(opened, case_id):
    case = seen(opened, case_id)
    return {
        "id": case.case_id,
        "input_hash": case.input_hash,
        "output_hash": case.output_hash,
        "run": case.run,
    }


@pytest.fixture
def opened(project):
    return inbox(project, answers={1: {"output": NASTY, "trace": TRACE}, 5: {"error": NASTY}})


@pytest.fixture
def site(opened):
    with served(opened) as site:
        yield site


def test_every_page_shows_users_text_as_typed_and_loads_nothing_from_elsewhere(opened, site, project):
    record(project, "mine.jsonl", {1: {"output": "spam"}, 5: {"error": NASTY}, 13: {"output": NASTY}})
    project.run()
    case = about(opened, 13)
    assert site.post("decide", case | {"typed": NASTY, "about": NASTY}).status == 200
    assert site.post("note", case | {"text": NASTY, "draft": "a" * 16, "version": "1"}).status == 200
    assert site.post("draft", {"run": "mine-1"}).status == 200
    showing = ["/", "/case?id=13", "/case?id=5", "/case?id=1&run=mine-1", "/cases", "/modes", "/compare"]
    showing += ["/pair?id=1", "/regression?id=13", "/drafts?run=mine-1"]
    replies = {
        path: site.get(path)
        for path in [*showing, "/suites", "/team", "/labels", "/relabel", "/fix?id=1", "/group", "/audit"]
    }
    replies |= {path: site.get(path, mode=NASTY, q=NASTY) for path in ("/split", "/cases")}
    for path, reply in replies.items():
        assert reply.status == 200, path
        assert path not in showing or "<script>alert(1)</script><answer" in reply.text, path
        assert [a for tag, a in reply.tags if tag in ("script", "answer")] == [
            {"src": "/static/review.js", "type": "module"}
        ]
        addresses = [a[key] for _, a in reply.tags for key in ("href", "src", "action") if key in a]
        assert all(re.match(r"#|/(?!/)", address) for address in addresses), path
        assert "default-src 'none'" in reply.headers["content-security-policy"]


def test_a_case_shows_its_label_reasons_tokens_and_repeated_calls(site):
    reply = site.get("/case", id="1")
    for part in (
        "Courier notice",
        "label spam",
        "expected spam",
        "1,200 tokens in, 30 out",
        "repeats step 3",
    ):
        assert part in reply.text
    assert sum("folded" in (a.get("class") or "") for _, a in reply.tags) == 1


def test_other_hosts_and_other_sites_are_refused(opened, site):
    form = about(opened, 1) | {"act": "label_wrong"}
    for host in ("evil.example", "127.0.0.1.evil.example", "evil.example/@127.0.0.1", ""):
        assert site.get("/", {"host": host}).status == 403
    for origin in ("http://evil.example", "null", "http://127.0.0.1:1"):
        assert site.post("decide", form, {"origin": origin}).status == 403
    assert site.post("decide", form, {"content-type": "text/plain"}).status == 415
    assert site.get("/api/decide").status == 404
    assert lines(opened) == []
    assert [site.get("/", {"host": host}).status for host in ("localhost:9000", "[::1]:8765")] == [200, 200]
    assert site.post("decide", form, {"origin": site.url, "cookie": "review_author=Zo%C3%AB"}).status == 200
    assert [(said.author, said.label_wrong) for said in lines(opened)] == [("Zoë", True)]


def test_with_a_token_every_request_needs_it(opened):
    with served(opened, TOKEN) as site:
        refused = [
            site.get("/"),
            site.get("/", token="é"),
            site.get("/annotations.csv"),
            site.post("undo", {}),
        ]
        assert [reply.status for reply in refused] == [401] * 4
        entered = site.get("/case", id="1", token=TOKEN)
        assert (entered.status, entered.headers["location"]) == (303, "/case?id=1")
        cookie = entered.headers["set-cookie"]
        assert "HttpOnly" in cookie and TOKEN not in cookie
        assert site.get("/", {"cookie": cookie.split(";")[0], "host": "team.example"}).status == 200
        assert site.get("/", {"authorization": f"Bearer {TOKEN}"}).status == 200


def test_bad_requests_are_explained(opened, site):
    for path, words in {
        "/case?id=nope": 'no case "nope"',
        "/case?id=1&repeat=0": "no repeat 0",
        "/cases?page=x": "not a whole number",
        "/cases?show=x": 'no list "x"',
        "/?run=x": 'no run "x"',
        "/?suite=other": "This app serves inbox",
        "/relabel?column=text": "no column of classes",
    }.items():
        reply = site.get(path)
        assert (reply.status, words in reply.text) == (400, True), path
    actions = [
        "note",
        "decide",
        "regression",
        "add-modes",
        "edit-mode",
        "merge-mode",
        "split-mode",
        "remove-mode",
    ]
    for action in [*actions, "relabel", "fix", "audit", "import", "propose"]:
        for form in ({}, [], {"id": 5}, {"id": [5]}):
            assert site.post(action, form).status == 400, (action, form)
    assert "another suite" in site.post("decide", about(opened, 1) | {"suite_key": "x"}).json["problems"][0]
    assert lines(opened) == []


def test_edits_by_hand_show_at_once_and_a_broken_file_loses_no_note(opened, site, project):
    case = about(opened, 2)
    project.edit("suite.yaml", "harm: 2", "when: topic <> 'parcel'\n    harm: 9")
    assert "Fix this first prize scam missed" in site.get("/").text
    project.edit("suite.yaml", "harm: 9", "hram: 9")
    assert 'Did you mean "harm"' in site.get("/").text
    assert site.post("note", case | {"text": "kept", "draft": "a" * 16, "version": "1"}).status == 200
    project.edit("suite.yaml", "hram", "harm")
    assert notes(opened, 2) == ["kept"]


def test_the_blind_pages_hold_no_label_and_no_verdict(project):
    judge = """\
  polite: {type: recorded_judge, verdict: "topic = 'lunch'", reason: "'JUDGE SAID'", rubric: Is it kind?}
"""
    opened = inbox(project, SETTINGS + judge + MODES)
    with served(opened) as site:
        assert "JUDGE SAID" in site.get("/case", id="1").text
        for _ in range(30):
            page = site.get("/audit")
            assert "Is it kind?" in page.text and not re.search(r"JUDGE SAID|badge|topic", page.body.decode())
            form = {a["name"]: a["value"] for _, a in page.tags if a.get("type") == "hidden"}
            assert (
                site.post("audit", form | {"verdict": "pass" if int(form["id"]) > 12 else "fail"}).status
                == 200
            )
        assert re.search(r"The judge polite is audited.*kappa 1 ", site.get("/audit").text)
        blind = site.get("/relabel").body.decode()
        assert (blind.count("spam"), blind.count("ham"), "topic" in blind) == (2, 2, False)


def test_a_production_failure_becomes_a_regression_case(tmp_path):
    live = Project(tmp_path / "live")
    live.configure(follow="traces", checks={"answered": {"type": "expect", "that": "output is not null"}})
    live.write("traces/a.jsonl", json.dumps(chat(7, timestamp="2026-03-02T12:00:00Z", answer="")) + "\n")
    grade_days(load_suite(live.folder), RunOptions(), Heard(), lambda *_: live.run())
    with served(OpenSuite(live.folder)) as site:
        assert [site.get(path).status for path in ("/", "/cases", "/modes")] == [200] * 3
        assert "Regression case" in site.get("/case", id="7").text
        assert "expected" in site.get("/regression", id="7").text
        assert site.post("decide", about(OpenSuite(live.folder), 7) | {"typed": "said nothing"}).status == 200
        assert site.post("regression", {"id": "7", "cell.expected": "an answer"}).status == 200
    added = json.loads((live.folder / "regressions.jsonl").read_text(encoding="utf-8"))
    assert (added["id"], added["expected"], added["mode"]) == ("7", "an answer", "said nothing")


def test_a_sheet_goes_down_and_up(opened, site):
    assert site.get("/annotations.csv").body.decode("utf-8-sig").startswith('"case","run"')
    sheet = base64.b64encode(b"case,modes\n6,prize scam missed\n").decode()
    done = site.post("import", {"file": sheet, "file.name": "mine.csv"}).json
    assert reviewed(opened, 6).decision.modes == ["prize scam missed"]
    assert site.post("undo", {"ids": done["undo"]}).json["say"] == "Undid 1 decision."


def test_the_command_refuses_before_it_listens(project):
    assert "has no run" in project.cli("review").stderr
    # With no run it could not listen, even if the check for a token were gone.
    assert "needs a token" in project.cli("review", "--host", "0.0.0.0").stderr
    assert "too short" in project.cli("review", "--token", "short").stderr
    inbox(project)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Pick another --port" in project.cli("review", "--port", taken.getsockname()[1]).stderr


@pytest.mark.slow
def test_the_command_serves_on_loopback(opened, project):
    with project.start("review", "--port", 0) as process:
        try:
            port = re.search(r"at http://127\.0\.0\.1:(\d+)/", process.stdout.readline())[1]
            assert "Most failures are unexplained" in Site(int(port)).get("/").text
        finally:
            process.terminate()
