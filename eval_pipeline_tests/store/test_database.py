import importlib.util
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from eval_pipeline.records.problems import BadInput, StoreFault
from eval_pipeline.records.values import digest
from eval_pipeline.store import schema
from eval_pipeline.store.database import Store, open_store
from eval_pipeline.store.replies import forget_replies, load_replies, reply_row
from eval_pipeline.store.runs import list_runs
from eval_pipeline_tests.support.servers import require

OPENS_ON_CUE = """
import alembic.command, sys
from eval_pipeline.store.database import open_store
from eval_pipeline.store.runs import save_snapshot
print(flush=True)
input()
with open_store().writing("inbox") as connection:
    save_snapshot(connection, "inbox", sys.argv[1])
"""
UNCOMPRESSIBLE = "".join(digest(n) for n in range(400))
ODD = [
    "a\0b",
    "half \ud83d pair",
    '\uffff"x"',
    "🙂 ñ 漢",
    "'; drop table runs; --",
    "%s :x \\",
    UNCOMPRESSIBLE,
]


def count(store, table):
    with store.reading() as connection:
        return connection.scalar(sa.select(sa.func.count()).select_from(table))


def test_processes_that_create_the_store_at_once_all_use_it(database):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", OPENS_ON_CUE, name], **pipes) for name in "abcd"]
    for process in processes:
        process.stdout.readline()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda process: process.communicate(b"\n")[1], processes)) == [b""] * 4
    assert count(open_store(), schema.snapshots) == 4


def test_the_migrations_give_the_schema(database):
    with open_store().reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "eval_pipeline_format"})
        assert context.get_current_revision() == schema.FORMAT
        assert compare_metadata(context, schema.metadata) == []
        assert connection.dialect.name == database.partition(":")[0]


def test_writers_about_a_suite_take_turns(database):
    store = open_store()

    def append(_):
        with store.writing("inbox") as connection:
            key = str(len(load_replies(connection, "inbox", "turns")))
            connection.execute(schema.replies.insert(), reply_row("inbox", "turns", key, None, str))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(append, range(60)))
    with store.reading() as connection:
        assert list(load_replies(connection, "inbox", "turns")) == [str(n) for n in range(60)]


def test_a_transaction_that_fails_stores_nothing(database):
    store = open_store()
    with pytest.raises(StoreFault, match="then run again"), store.writing("inbox") as connection:
        connection.execute(schema.replies.insert(), reply_row("inbox", "topic", "key", 1, str))
        connection.execute(schema.snapshots.insert(), {"id": "no body"})
    assert count(store, schema.replies) == 0


def test_any_text_can_be_a_topic_a_key_or_a_reply(database):
    texts = [*ODD, UNCOMPRESSIBLE + "!", "a?b"]
    with open_store().writing("half \ud83d") as connection:
        connection.execute(schema.replies.insert(), [reply_row("inbox", t, t, t, str) for t in texts])
        assert [load_replies(connection, "inbox", text) for text in texts] == [{t: t} for t in texts]
        forget_replies(connection, "inbox", texts[1:])
    assert count(open_store(), schema.replies) == 1


def test_any_text_can_be_a_case_id_an_output_or_a_run_name(database, project):
    rows = [{"id": text, "text": f"<{text}>", "label": "spam"} for text in ODD if "\ud83d" not in text]
    project.write("labels.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    project.configure(cases={"file": "labels.jsonl", "input": ["text"]})
    project.write("agent.py", "def answer(text):\n    return text")
    project.run(name="a\0b")
    analysis = project.analyse(name="a\0b")
    assert {row.case.id: row.result.output for row in analysis.view.rows} == {
        r["id"]: r["text"] for r in rows
    }
    assert count(open_store(), schema.results) == len(rows)
    with open_store().reading() as connection:
        assert [run.name for run in list_runs(connection, "inbox")] == ["a\0b"]


def test_a_store_from_a_newer_version_is_refused_and_keeps_its_rows(database, project):
    project.run()
    store = open_store()
    with store.writing("") as connection:
        connection.execute(sa.text("UPDATE eval_pipeline_format SET version_num = '999'"))
    with pytest.raises(BadInput, match="has format 999, from a newer eval-pipeline"):
        Store(database)
    assert count(store, schema.results) == 10


@pytest.mark.parametrize("url", ["mysql://ada@127.0.0.1/evals", "evals", "postgresql://127.0.0.1:port/evals"])
def test_a_url_of_another_kind_is_refused(url):
    with pytest.raises(BadInput, match="is not a PostgreSQL URL"):
        Store(url)


def test_a_server_that_is_down_is_named_without_its_password():
    require(importlib.util.find_spec("psycopg2"), "psycopg2")
    with socket.socket() as deaf, pytest.raises(BadInput, match="Check EVAL_PIPELINE_HOME and") as refusal:
        deaf.bind(("127.0.0.1", 0))
        Store(f"postgresql://ada:hunter2@127.0.0.1:{deaf.getsockname()[1]}/evals")
    assert "ada:***@127.0.0.1" in str(refusal.value)
    assert "hunter2" not in str(refusal.value)
