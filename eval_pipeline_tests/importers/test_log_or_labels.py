"""`init --from` takes logs and labelled files, and says so where a file could be either."""

import json
import shlex
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from eval_pipeline_tests.support.logs import COLUMNS, cli, log_rows, write_csv
from eval_pipeline_tests.support.traces import lines

SAMPLES = Path(__file__).parent / "samples"
RATED = log_rows("thumbs_up", "thumbs_down", None)
TEAMS = ["billing", "shipping"]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files(folder):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


def init_as_import(source, *flags):
    """What `init` printed, having written the very files that `import` writes."""
    drafted, imported = cli("init", "a", "--from", source, *flags), cli("import", source, "b", *flags)
    assert (drafted.exit_code, imported.exit_code) == (0, 0), drafted.output
    assert files("a") == files("b")
    return drafted.output


def chat(n, replies=True):
    messages = [{"role": "user", "content": f"Where is order {n}?"}]
    return messages + [{"role": "assistant", "content": f"Order {n} is late."}] * replies


def save(record):
    Path("data.jsonl").write_text(lines(*map(record, range(8))), encoding="utf-8")
    return "data.jsonl"


@pytest.mark.parametrize(
    "name", ["inspect_shop.eval", "inspect_set", "otlp_shop.json", "promptfoo_capitals.json"]
)
def test_another_tool_s_log_is_imported_with_no_doubt(name):
    assert "--label" not in init_as_import(SAMPLES / name)


def test_an_inspect_log_is_known_under_any_name():
    init_as_import(shutil.copy(SAMPLES / "inspect_shop.eval", "log.zip"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["tau-bench/gpt-4o-airline.json", "agentrx/tau_dataset_failed.json", "langfuse/trace.json", "otlp"],
)
def test_a_public_log_is_imported(shared_data, name):
    init_as_import(shared_data / name)


@pytest.mark.parametrize(
    "record",
    [
        chat,
        lambda n: chat(n // 2)[n % 2],
        lambda n: {"messages": chat(n)},
        lambda n: {"messages": chat(n, replies=False), "response": f"Order {n} is late."},
        lambda n: {"messages": chat(n), "model": f"gpt-{n % 2}", "channel": ["web", "app"][n % 2]},
        lambda n: {"messages": chat(n), "reward": n % 2},
        lambda n: {"messages": chat(n), "feedback": ["up", "down"][n % 2]},
    ],
    ids=["lists", "a message a line", "bare", "response", "model", "score", "feedback"],
)
def test_transcripts_are_imported(record):
    assert "Imported chat transcripts" in init_as_import(save(record))


@pytest.mark.parametrize(
    "records", [RATED, log_rows(1, 5, column="stars"), log_rows("👍", "👎", column="how it went")]
)
def test_a_table_with_feedback_is_a_log_unless_a_label_is_named(records):
    source = write_csv(Path("my log.csv"), records)
    assert "was read as a log of your system's answers. If it holds the right answers" in init_as_import(
        source
    )
    assert "label        answer" in cli("init", "c", "--from", source, "--label", "answer").output


@pytest.mark.parametrize(
    ("header", "written_id"),
    [
        (["Trace ID", "Messages", "Score", "MODEL"], "{}"),
        (["trace_id", "messages", "score", "model"], "{}.0"),
    ],
)
def test_a_spreadsheet_of_transcripts_gives_the_same_as_a_clean_one(header, written_id):
    def imported(folder, header, written_id):
        said = json.dumps([{"role": "user", "content": "Where?"}, {"role": "assistant", "content": "Here."}])
        rows = [dict(zip(header, [written_id.format(n), said, n % 2, "m"], strict=True)) for n in range(4)]
        assert cli("init", folder, "--from", write_csv(Path("log.csv"), rows)).exit_code == 0
        return files(folder)

    clean = imported("clean", ["trace_id", "messages", "score", "model"], "{}")
    assert imported("saved", header, written_id) == clean
    assert b'{"id": "3", ' in clean[Path("labels.jsonl")] and b"recorded_score" in clean[Path("suite.yaml")]


def test_a_database_is_a_log():
    with closing(sqlite3.connect("app.db")) as connection:
        pd.DataFrame(RATED).to_sql("answers", connection, index=False)
    init_as_import("app.db")


@pytest.mark.parametrize(
    "flags", [COLUMNS, ("--score", "nps", "--pass-at", "0"), ("--output", "answer", "--set", "delimiter=,")]
)
def test_a_flag_of_a_log_makes_the_file_one(flags):
    init_as_import(write_csv(Path("log.csv"), log_rows(0, 9, 3, column="nps")), *flags)


def test_a_folder_is_followed():
    Path("logs").mkdir()
    assert "follows logs" in init_as_import("logs", "--follow")


@pytest.mark.parametrize(
    ("record", "label"),
    [
        (lambda n: {"question": f"Order {n}?", "output": f"It is {n}", "score": n % 2}, "output"),
        (lambda n: {"prompt": f"Order {n}?", "response": f"It is {n}", "latency_ms": n}, "response"),
        (lambda n: log_rows("up")[0] | {"id": n, "question": f"{n}?", "expected": TEAMS[n % 2]}, "expected"),
        (lambda n: {"messages": chat(n), "team": TEAMS[n % 2]}, "team"),
        (lambda n: {"messages": chat(n), "model": "gpt", "label": TEAMS[n % 2]}, "label"),
        (lambda n: chat(n)[n % 2] | {"label": TEAMS[n // 4]}, "label"),
    ],
)
def test_a_file_that_could_be_either_stays_labelled_and_leads_to_the_other_reading(record, label):
    source = save(record)
    said = cli("init", "a", "--from", source).output
    assert f"label        {label}" in said
    assert "Warning: data.jsonl was read as a labelled file." in said
    assert "Imported" in cli(*shlex.split(said.partition("use: eval-pipeline ")[2].splitlines()[0])).output
    assert "Warning: data.jsonl" not in cli("init", "b", "--from", source, "--label", label).output
    assert files("a") == files("b")


@pytest.mark.parametrize(
    "record",
    [
        lambda n: {"question": f"Order {n}?", "answer": f"It is {n}"},
        lambda n: {"messages": chat(n, replies=False), "model": "gpt", "team": TEAMS[n % 2]},
    ],
)
def test_a_plain_labelled_file_gets_no_word_of_logs(record):
    result = cli("init", "a", "--from", save(record))
    assert (result.exit_code, "a log" in result.output, Path("a/agent.py").exists()) == (0, False, True)


@pytest.mark.parametrize(
    ("more", "flags", "message"),
    [
        ({"label": "billing"}, [], "add --input question --output answer --score feedback\nIf a column"),
        ({}, ["--label", "answer", "--score", "feedback"], "--label is for a labelled file, and --score for"),
        ({"prompt": "Be brief"}, [], "with --input, from: question, prompt.\nlog.csv looks like a log."),
    ],
)
def test_what_cannot_be_settled_is_refused(more, flags, message):
    result = cli("init", "a", "--from", write_csv(Path("log.csv"), [row | more for row in RATED]), *flags)
    assert (result.exit_code, Path("a").exists()) == (2, False)
    assert message in result.output


@pytest.mark.parametrize(
    ("column", "cells", "score"),
    [
        ("nps", [2, 9], " --score nps"),
        ("flagged", [True, False], " --score flagged"),
        ("result", ["FAIL", "PASS"], " --score result"),
        ("feedback", ["This is not at all what I asked", None], ""),
        ("session_id", ["s1", "s2"], ""),
    ],
)
def test_a_system_s_answers_are_not_silently_taken_for_the_right_ones(column, cells, score):
    source = save(lambda n: {"question": f"Order {n}?", "answer": f"It is {n}", column: cells[n % 2]})
    said = cli("init", "a", "--from", source).output
    assert f"import data.jsonl NEW_DIR --input question --output answer{score}\n" in said


def test_who_spoke_is_not_taken_for_the_label():
    source = write_csv(
        Path("log.csv"), [{"conversation_id": n // 2, **chat(n // 2)[n % 2]} for n in range(8)]
    )
    refused = cli("init", "a", "--from", source)
    assert (refused.exit_code, "role says who spoke" in refused.output) == (2, True)
    assert "label        role" in cli("init", "a", "--from", source, "--label", "role").output


def test_a_flag_of_a_log_needs_a_file():
    assert "Name it with --from" in cli("init", "a", "--score", "feedback").output


def test_a_guess_at_the_encoding_is_said_once():
    Path("labels.txt").write_text("text,label\nA café à côté,food\nIt costs £5,money\n", encoding="cp1252")
    assert cli("init", "a", "--from", "labels.txt").output.count("is not UTF-8") == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        (
            lines(
                *({"messages": [{"role": "client", "content": f"{n}"}], "reward": n % 2} for n in range(4))
            ),
            '"client" is not a known role',
        ),
    ],
)
def test_a_broken_log_is_refused_for_its_fault(text, message):
    Path("log.jsonl").write_text(text, encoding="utf-8")
    result = cli("init", "a", "--from", "log.jsonl")
    assert (result.exit_code, message in result.output) == (2, True), result.output
