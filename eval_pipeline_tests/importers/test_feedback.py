import json

import pytest

from eval_pipeline_tests.support.logs import COLUMNS, import_log, log_rows, outcomes, refusal, write_csv
from eval_pipeline_tests.support.traces import chat, export, imported, lines, model_span, rows, span


def flat_log(folder, name, values):
    return write_csv(folder / "log.csv", log_rows(*values, column=name)), *COLUMNS


def transcripts(folder, name, values):
    records = (chat(n, **{name: value}) for n, value in enumerate(values, 1))
    (folder / "log.jsonl").write_text(lines(*records), encoding="utf-8")
    return (folder / "log.jsonl",)


def traces(folder, name, values):
    spans = []
    for n, value in enumerate(values, 1):
        spans.append(model_span("1", None, 0, 1, 5, trace=f"a{n}"))
        if value is not None:
            key, given = ("value", value) if type(value) is int else ("label", str(value))
            score = {"gen_ai__evaluation__name": name, f"gen_ai__evaluation__score__{key}": given}
            spans.append(span("2", "1", trace=f"a{n}", name="gen_ai.evaluation.result", **score))
    (folder / "log.json").write_text(json.dumps(export(*spans)), encoding="utf-8")
    return (folder / "log.json",)


@pytest.mark.parametrize("log", [flat_log, transcripts, traces])
@pytest.mark.parametrize(
    ("name", "values", "flags", "expected"),
    [
        ("feedback", ["thumbs_up", "THUMBS DOWN", None, "none", "Not helpful", "neutral"], [], "+-..-."),
        ("feedback", ["👍🏽", "👎", ":+1:", ":-1:", "❤️"], [], "+-+-+"),
        ("verdict", ["like", "dislike", True, False], [], "+-+-"),
        ("vote", [1, -1, 0, None], [], "+-.."),
        ("rating", [1, 3, 4, 5, None], [], "--++."),
        ("mark", ["★★☆☆☆", "⭐⭐⭐⭐", "4/5", "1 star"], [], "-++-"),
        ("nps", [0, 6, 9], ["--pass-at", "7"], "--+"),
        ("stars", [0, 2, 5], ["--unrated", "0"], ".-+"),
        (
            "feedback",
            ["Super", "mies", "egal"],
            ["--good", "super", "--bad", "mies", "--unrated", "egal"],
            "+-.",
        ),
        ("flagged", [True, False], ["--bad", "true", "--unrated", "false"], "-."),
    ],
)
def test_feedback_reads_the_same_in_every_kind_of_log(tmp_path, log, name, values, flags, expected):
    assert outcomes(import_log(*log(tmp_path, name, values), "--score", name, *flags)) == expected


@pytest.mark.parametrize("log", [flat_log, transcripts, traces])
@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("feedback", ["up", "meh", "meh"], '"meh" (2). Name each value with --good, --bad or --unrated'),
        ("feedback", ["P", "N"], 'what is meant by "P"'),
        ("rating", [1, 7, 10], "from 1 to 10, on a scale that is not known. Give the lowest that passes"),
        ("rating", [1, 2], "--pass-at"),
        ("rating", [1, 1], "--pass-at"),
        ("stars", [0, 4, 5], "--pass-at"),
        ("severity", [1, 5], "--pass-at"),
        ("feedback", ["3/10", "5/10"], "--pass-at"),
        ("feedback", ["down", 1, 5], "both numbers and words"),
        ("thumbs_down", [True, False], "--bad true --good false"),
    ],
)
def test_what_would_have_to_be_guessed_is_refused(tmp_path, log, name, values, message):
    assert message in refusal(*log(tmp_path, name, values), "--score", name)


@pytest.mark.parametrize("log", [flat_log, transcripts, traces])
def test_feedback_is_found_by_its_name_and_stays_with_the_case(tmp_path, log):
    project = import_log(*log(tmp_path, "user_feedback", ["thumbs_up", "thumbs_down"]))
    assert [row["user_feedback"] for row in rows(project, "labels.jsonl")] == ["thumbs_up", "thumbs_down"]
    assert [f.reasons for f in project.run().failures] == [{"user_feedback": "user_feedback is thumbs_down"}]


@pytest.mark.parametrize("log", [flat_log, transcripts, traces])
def test_found_feedback_on_an_unknown_scale_decides_nothing_and_says_so(tmp_path, log):
    project = import_log(*log(tmp_path, "user_rating", [2, 9]))
    assert "nothing until --score names it" in project.printed
    assert "Nothing grades correctness" in project.cli("run").output


def test_a_mostly_unrated_log_ranks_its_thumbs_down_with_the_users_comments(tmp_path):
    feedback = [0] * 15 + [1] * 15 + [None] * 70
    records = (
        chat(n, feedback=v, comment="wrong fee quoted" if v == 0 else None) for n, v in enumerate(feedback)
    )
    project = imported(lines(*records), tmp_path, scores=["feedback"])
    report = project.json("run", exit_code=0)
    assert (report["ranking"][0]["count"], report["metrics"]["pass_rate"]["n"]) == (15, 30)
    assert project.analyse().evidence.patterns == []
    assert "wrong fee quoted" in project.json("failures")[0]["reasons"]["feedback"]
    assert "wrong fee quoted" in project.cli("brief").stdout


def test_an_object_of_feedback_gives_its_rating_and_its_comment(tmp_path):
    given = [{"rating": "down", "comment": "Too slow", "user": 7}, {"rating": "up"}, {"comment": "Hi"}, None]
    project = import_log(*transcripts(tmp_path, "feedback", given), "--score", "feedback")
    assert outcomes(project) == "-+.."
    assert project.run().failures[0].reasons == {"feedback_rating": "Too slow"}
    assert rows(project, "labels.jsonl")[0]["feedback"] == given[0]


def test_a_log_that_nobody_has_rated_passes_nothing(tmp_path):
    assert outcomes(import_log(*flat_log(tmp_path, "feedback", [None, None]), "--score", "feedback")) == ".."


def test_a_langfuse_user_score_decides_and_its_comment_is_the_reason(tmp_path):
    at = "2026-03-01T12:00:00Z"
    records = [
        {"id": "t", "timestamp": at, "bookmarked": False, "input": "Hi", "output": "Bye"},
        {"id": "s", "traceId": "t", "name": "user-feedback", "dataType": "NUMERIC", "source": "API"}
        | {"value": -1, "comment": "Rude"},
    ]
    [failure] = imported(lines(*records), tmp_path).run().failures
    assert failure.reasons["user_feedback"].endswith(": Rude")
    assert failure.labels["comment"] == "Rude"
