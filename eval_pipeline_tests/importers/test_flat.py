import json
import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from eval_pipeline.labels.load import load_suite
from eval_pipeline.tables.write import table_bytes
from eval_pipeline_tests.support.logs import COLUMNS, cli, import_log, log_rows, outcomes, refusal, write_csv
from eval_pipeline_tests.support.projects import Project
from eval_pipeline_tests.support.traces import lines, rows

ROWS = log_rows("thumbs_up", "thumbs_down", None, comment=[None, "=Wrong; 'fee'", None])
FLAGS = (*COLUMNS, "--score", "feedback")


def database(path, **tables):
    with closing(sqlite3.connect(path)) as connection:
        for name, records in tables.items():
            pd.DataFrame(records).to_sql(name, connection, index=False)
    return path


@pytest.mark.parametrize("flags", [FLAGS, ()])
@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".json", ".jsonl", ".yaml", ".parquet", ".xlsx", ".db"])
def test_every_format_gives_the_same_suite(tmp_path, suffix, flags):
    path, frame = tmp_path / f"log{suffix}", pd.DataFrame(ROWS)
    if suffix == ".db":
        database(path, answers=ROWS, users=[{"name": "Ana"}])
    elif suffix == ".xlsx":
        frame.assign(comment=[None, "Wrong", None]).to_excel(path, index=False)
    else:
        path.write_bytes(
            table_bytes({name: [row[name] for row in ROWS] for name in ROWS[0]}, path, exact=True)
        )
    project = import_log(path, *flags)
    assert outcomes(project) == "+-."
    [failure] = project.run().failures
    comment = "Wrong" if suffix == ".xlsx" else "=Wrong; 'fee'"
    assert (failure.inputs, failure.output) == ({"question": "question 2"}, "answer 2")
    assert failure.labels == {"id": "2", "feedback": "thumbs_down", "comment": comment}
    assert failure.reasons == {"feedback": comment}


@pytest.mark.parametrize("flags", [(), ("--messages", "messages", "--score", "feedback")])
@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".xlsx"])
def test_conversations_in_a_table_s_cells_are_read_as_those_in_json_lines_are(tmp_path, suffix, flags):
    said = [
        [{"role": "user", "content": row["question"]}, {"role": "assistant", "content": row["answer"]}]
        for row in ROWS
    ]
    frame = pd.DataFrame(ROWS)[["id", "feedback"]].assign(messages=said)
    frame.to_json(as_lines := tmp_path / "log.jsonl", orient="records", lines=True)
    as_text, path = frame.assign(messages=list(map(json.dumps, said))), tmp_path / f"table{suffix}"
    write = {".csv": as_text.to_csv, ".xlsx": as_text.to_excel, ".parquet": frame.to_parquet}[suffix]
    write(path, index=False)
    for log in (as_lines, path):
        project = Project(tmp_path / log.stem)
        assert cli("init", project.folder, "--from", log, *flags).exit_code == 0
        assert outcomes(project) == "+-."
        [failure] = project.run().failures
        assert (list(failure.inputs.values()), failure.output) == (["question 2"], "answer 2")


@pytest.mark.parametrize(("column", "variant"), [("reward", "recorded"), ("expected", "python")])
def test_a_table_of_conversations_is_a_log_unless_it_has_right_answers(tmp_path, column, variant):
    said = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    table = [{"id": f"1.{n}", "chat": json.dumps(said), column: n % 2} for n in range(1, 11)]
    pd.DataFrame(table).to_csv(path := tmp_path / "chats.csv", index=False)
    assert cli("init", tmp_path / "suite", "--from", path).exit_code == 0
    suite = load_suite(tmp_path / "suite")
    assert ([case.id for case in suite.cases], suite.variant(None)[1].type) == (
        [r["id"] for r in table],
        variant,
    )


def test_a_database_is_only_read_and_its_names_are_not_sql(tmp_path):
    odd = 'log"; drop table other; --'
    path = database(tmp_path / "a b?.db", **{odd: [row | {"vector": b"\xff"} for row in ROWS], "other": ROWS})
    before = path.read_bytes()
    assert "Choose one with --table" in refusal(path, *FLAGS)
    assert 'no table "othr". Did you mean "other"?' in refusal(path, *FLAGS, "--table", "othr")
    project = import_log(path, *FLAGS, "--table", odd)
    assert (outcomes(project), path.read_bytes()) == ("+-.", before)
    assert 'left out the column "vector"' in project.printed


def test_a_dot_leads_into_a_cell_of_json(tmp_path):
    row = {"request": '{"text": "Hi", "lang": "de"}', "response": '{"text": "Bye"}', "meta": '{"vote": -1}'}
    flags = ["--input", "request.text", "--input", "request.lang", "--output", "response.text"]
    project = import_log(write_csv(tmp_path / "log.csv", [row]), *flags, "--score", "meta.vote")
    [failure] = project.run().failures
    assert (failure.inputs, failure.output) == ({"request.text": "Hi", "request.lang": "de"}, "Bye")
    assert "Bye" not in json.dumps(rows(project, "labels.jsonl"))


def test_rows_that_share_an_id_or_are_equal_are_all_cases(tmp_path):
    project = import_log(write_csv(tmp_path / "log.csv", [ROWS[1], ROWS[1], ROWS[0] | {"id": 2}]), *FLAGS)
    assert sorted(outcomes(project)) == ["+", "-", "-"]
    assert '"id" has repeats or gaps' in project.printed


def test_read_options_are_given_with_set(tmp_path):
    (tmp_path / "log.csv").write_text("Hi,Bye,down\nHo,Yo,up\n", encoding="utf-8")
    project = import_log(tmp_path / "log.csv", *FLAGS, "--set", "header=question,answer,feedback")
    assert [failure.output for failure in project.run().failures] == ["Bye"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input", "qestion", "--output", "answer"], 'line 1: there is no column "qestion". Did you mean'),
        ([*COLUMNS, "--score", "feedbak"], 'no field "feedbak". Did you mean "feedback"?'),
        ([*FLAGS, "--comment", "coment"], 'no field "coment"'),
        (["--input", "answer", "--output", "answer"], "named both by --output and by another flag"),
        (["--input", "answer"], "name the column of the system's answers with --output"),
        ([*FLAGS, "--table", "log"], "no SQLite database"),
        ([*FLAGS, "--good", "x", "--bad", "X"], '"x" is named twice'),
        ([*COLUMNS, "--score", "comment"], "line 3, comment: cannot tell what is meant"),
    ],
)
def test_a_wrong_flag_is_explained(tmp_path, flags, message):
    assert message in refusal(write_csv(tmp_path / "log.csv", ROWS), *flags)


def test_a_table_without_feedback_is_not_taken_for_a_log(tmp_path):
    path = write_csv(tmp_path / "labels.csv", [{"question": "Hi", "answer": "Hello"}])
    assert "For a table of labels, use `init DIR --from FILE`" in refusal(path)


def test_a_folder_of_flat_logs_is_followed_and_late_feedback_counts(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    day = log_rows(5, 1, None, column="rating", time=["2026-03-02T10:00:00Z"] * 3, comment=["", "Slow", ""])
    write_csv(logs / "a.csv", day)
    project = import_log(logs, *COLUMNS, "--follow")
    assert project.json("run")["metrics"]["pass_rate"]["n"] == 2
    (logs / "b.jsonl").write_text(lines(day[2] | {"rating": 2}) + '{"id": 4, "ques', encoding="utf-8")
    assert project.json("run")["metrics"]["pass_rate"]["n"] == 3
    assert [(f["inputs"], f["reasons"]["rating"]) for f in project.json("failures")] == [
        ({"input": "question 2"}, "score 1 is under 4: Slow"),
        ({"input": "question 3"}, "score 2 is under 4"),
    ]


def test_following_asks_for_the_pass_mark_of_a_rating_that_no_trace_has_yet(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    flags = (*COLUMNS, "--score", "rating", "--follow")
    assert "--pass-at" in refusal(logs, *flags)
    project = import_log(logs, *flags, "--pass-at", "4")
    write_csv(logs / "a.csv", log_rows(3, 4, column="rating"))
    project.cli("run")
    assert [failure["case_id"] for failure in project.json("failures")] == ["1"]


@pytest.mark.parametrize(
    ("records", "flags", "label"),
    [
        (ROWS, ["--label", "answer"], "answer"),
        ([row | {"expected": f"right {row['id']}"} for row in ROWS], [], "expected"),
        (
            [{"feedback": f"The app crashes on page {n}", "label": ["bug", "idea"][n % 2]} for n in range(9)],
            [],
            "label",
        ),
        (
            [{"text": f"Kettle number {n}", "rating": n, "label": ["home", "work"][n % 2]} for n in range(9)],
            [],
            "label",
        ),
    ],
)
def test_init_takes_right_answers_that_stand_beside_feedback(tmp_path, records, flags, label):
    result = cli("init", tmp_path / "suite", "--from", write_csv(tmp_path / "l.csv", records), *flags)
    assert f"label        {label}" in result.output
