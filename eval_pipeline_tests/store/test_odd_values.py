"""No value that a system returns or reports makes a run, or any view of it, unreadable."""

import contextlib
import json
import shutil
import sqlite3
from pathlib import Path

import pytest

from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline.store.database import open_store
from eval_pipeline_tests.support.projects import Project
from eval_pipeline_tests.support.reviewing import served

SECRET = "4111111111111111"
AGENT = """
import datetime, decimal, functools, os
from eval_pipeline import trace

VALUES = [
    float("nan"), float("inf"), -1, 10**30, 10**400, 10**5000, 1e308, True, None, "", "\\0", "\\ud800",
    b"\\xff", b"spam", {1: 2, (3,): 4, None: 5}, {"": ""}, [[]], {"a"}, decimal.Decimal("NaN"), 1j, object(),
    range(3), functools.reduce(lambda inner, _: [inner], range(400), []), "<b>{{ x }}[/bold]",
    int(os.environ["CARD_TOKEN"]), "key:\\nsk-ant-Abc123" + "x" * 30, "\\x1b[2J" + "y" * 100_000,
]
USES = [
    lambda value: value,
    lambda value: {"verdict": value, "confidence": value},
    lambda value: trace.usage(value, input_tokens=value, output_tokens=value, usd=value),
    lambda value: trace.usage("claude-haiku-4-5", input_tokens=value),
    lambda value: trace.tool_call(value, value, value, error=value),
    lambda value: trace.event(value, about=value),
    lambda value: (_ for _ in ()).throw(ValueError(value)),
]

def answer(text):
    use, value = divmod(int(text.split()[1]) - 1, len(VALUES))
    return USES[use](VALUES[value]) if use < len(USES) else "spam"
"""


def strict(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is no JSON"))


@pytest.mark.slow
def test_every_view_opens(project, monkeypatch, tmp_path, home):
    monkeypatch.setenv("CARD_TOKEN", SECRET)
    project.write("agent.py", AGENT)
    project.cases(200)
    label = {"type": "label", "expected": "label"}
    project.configure(
        checks={"whole": label, "field": label | {"got": "output.verdict", "confidence": "output.confidence"}}
    )
    for _ in range(3):
        report = project.run(max_cost=1e30, concurrency=2)
    project.run(max_cost=1e30, concurrency=2, fresh=True)
    assert report.cases.missing == 0
    assert report.cases.ok > 150

    for verb in (["report"], ["runs"], ["failures"], ["compare"], ["sql", "select * from results"]):
        for flags in ([], ["--json"]):
            result = project.cli(*verb, *flags)
            assert result.exit_code in (0, 3), result.output
            assert SECRET not in result.output
            assert not flags or strict(result.stdout)
    files = [
        [
            "report",
            "--html",
            tmp_path / "r.html",
            "--junit",
            tmp_path / "r.xml",
            "--markdown",
            tmp_path / "r.md",
        ],
        *(["export", "--out", tmp_path / f"e.{kind}"] for kind in ("csv", "parquet", "jsonl")),
        ["pack", "--out", tmp_path / "p.jsonl.gz"],
        ["compare", tmp_path / "p.jsonl.gz", "mine-1"],
    ]
    for verb in files:
        result = project.cli(*verb)
        assert result.exit_code in (0, 3), result.output
    with served(OpenSuite(project.folder)) as site:
        pages = [site.get(path) for path in ("/ranking", "/cases", "/labels", "/compare", "/modes")]
        pages += [site.get("/case", id=case) for case in range(1, 190)]
    assert {page.status for page in pages} == {200}
    stored = b"".join(path.read_bytes() for path in home.glob("store.db*"))
    assert (SECRET.encode() in stored, b"sk-ant-Abc123" in stored) == (False, False)


@pytest.mark.parametrize(
    ("column", "old", "new", "errored"),
    [
        ("body", '"output":"spam"', '"output":{"card":[redacted]}', 1),
        ("body", '"output":"spam"', '"output":"line\\[redacted]"', 1),
        ("body", '"cost":', '"cost":NaN,"steps":', 1),
        ("body", '"input_tokens":', f'"input_tokens":{10**40},"steps":', 1),
        ("trace", '"input":{', '"input":{"n":12[redacted]3,', 1),
        ("trace", "[{", "{{", 1),
        ("body", '{"seconds"', "{{", 2),
    ],
)
def test_a_store_that_format_1_damaged_opens_and_a_row_costs_at_most_itself(
    tmp_path, home, column, old, new, errored
):
    kept = Path(__file__).with_name("formats") / "1"
    shutil.copy(kept / "store.db", home)
    with contextlib.closing(sqlite3.connect(home / "store.db")) as connection, connection:
        last = f"select max(id) from results where ok and instr({column}, ?)"
        change = f"update results set {column} = replace({column}, ?, ?) where id = ({last})"
        assert connection.execute(change, [old, new, old]).rowcount == 1
    project = Project(shutil.copytree(kept / "inbox", tmp_path / "inbox"))
    assert strict(project.cli("report", "--json").stdout)["cases"]["errored"] == errored
    assert len(strict(project.cli("runs", "--json").stdout)) == 2
    assert project.cli("report", "--html", tmp_path / "r.html").exit_code == 0


def test_a_row_that_is_damaged_later_costs_only_itself(project):
    project.run()
    with open_store().writing("inbox") as connection:
        connection.exec_driver_sql("update results set body = '{', trace = '[' where case_id = '4'")
    report = project.json("report")
    assert (report["cases"]["ok"], report["cases"]["errored"]) == (9, 1)
