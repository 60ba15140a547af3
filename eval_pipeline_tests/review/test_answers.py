"""Giving right answers to a log's cases, in a sheet and in the app."""

import base64

import pandas as pd
import pytest

from eval_pipeline import definitions_for
from eval_pipeline.labels.load import load_suite
from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline.review.picking import varied
from eval_pipeline_tests.support.logs import COLUMNS, import_log, log_rows, read_csv, write_csv
from eval_pipeline_tests.support.projects import Project
from eval_pipeline_tests.support.reviewing import Keyboard, served
from eval_pipeline_tests.support.traces import chat, imported, lines, rows

FORMULA = '=HYPERLINK("x"); drop table cases\n«é»'


@pytest.fixture
def log(tmp_path):
    """Cases 1 to 4 failed, 5 and 6 passed, and 7 and 8 are unrated. Case 4 asks what case 3 does."""
    records = log_rows(*["down"] * 4, "up", "up", None, None, comment=["@rude", *[None] * 7])
    records[1]["question"], records[3]["question"] = FORMULA, "question 3"
    project = import_log(write_csv(tmp_path / "log.csv", records), *COLUMNS)
    project.run()
    project.sheet = tmp_path / "answers.csv"
    return project


def pick(log, *flags):
    result = log.cli("annotations", "--export", log.sheet, "--pick", *flags)
    assert result.exit_code == 0, result.output
    return [row["case"] for row in read_csv(log.sheet)]


def fill(log, **cells):
    """`_1={"expected": "a"}` types into the row of case 1."""
    write_csv(log.sheet, [row | cells.get(f"_{row['case']}", {}) for row in read_csv(log.sheet)])


def send(log):
    return log.cli("annotations", "--import", log.sheet)


def labels(log):
    return {row["id"]: row["expected"] for row in rows(log, "regressions.jsonl")}


def test_only_an_answer_that_a_person_gave_becomes_a_label(log):
    assert pick(log, "all") == ["1", "2", "3", "5", "6", "7", "8"]
    assert "Added 0 cases. Left out 7" in send(log).output
    assert not (log.folder / "regressions.jsonl").exists()
    fill(log, _1={"expected": "right"}, _5={"output_is_right": "Yes"}, _6={"output_is_right": "no"})
    assert "Added 2 cases to regressions.jsonl. Left out 5 cases" in send(log).output
    assert labels(log) == {"1": "right", "5": "answer 5"}


def test_the_answers_make_a_suite_that_a_live_variant_runs_on_and_that_grows(log):
    pick(log, "failures")
    fill(log, _1={"expected": "billing"})
    send(log)
    suite = Project(log.folder / "regressions")
    suite.write("agent.py", "def answer(question):\n    return 'billing'\n")
    fill(log, _3={"expected": "shipping"})
    assert "Added 1 case to regressions.jsonl. It had 1 already." in send(log).output
    assert [(f.case_id, f.output) for f in suite.run().failures] == [("3", "billing")]
    assert load_suite(suite.folder).name == "support_regressions"


@pytest.mark.parametrize("served_folder", ["support", "."])
def test_the_regression_suite_is_served_beside_its_log_without_a_restart(log, tmp_path, served_folder):
    with served(tmp_path / served_folder, starts_runs=True) as site:
        pick(log, "failures")
        fill(log, _1={"expected": "billing"})
        send(log)
        Project(log.folder / "regressions").run()
        assert "support_regressions" in site.get("/suites").text
        assert site.get("/report", suite="support_regressions").status == 200
    assets = definitions_for(tmp_path / served_folder).resolve_all_asset_keys()
    assert {key.path[0] for key in assets} == {"support", "support_regressions"}


def test_users_text_is_inert_in_the_sheet_and_exact_in_the_case(log):
    pick(log, "failures")
    first, second, _ = read_csv(log.sheet)
    assert (first["logged_verdict"], second["logged_input"]) == ("failed: @rude", f"'{FORMULA}")
    fill(log, _2={"expected": "+1 555 0100", "logged_input": "mangled", "case": "2E0"})
    pick(log, "all")
    assert read_csv(log.sheet)[1]["expected"] == "'+1 555 0100"
    pd.DataFrame(read_csv(log.sheet)).to_excel(workbook := log.sheet.with_suffix(".xlsx"), index=False)
    log.cli("annotations", "--import", workbook)
    [case] = load_suite(log.folder / "regressions").cases
    assert (case.id, case.inputs, case.row["expected"]) == ("2", {"question": FORMULA}, "+1 555 0100")


def test_picking_twice_adds_no_duplicate_and_loses_no_edit(log):
    pick(log, "failures")
    write_csv(
        log.sheet, [row | {"expected": "a", "mine": "keep"} for row in read_csv(log.sheet)], delimiter=";"
    )
    before = log.sheet.read_bytes()
    assert "Nothing new" in log.cli("annotations", "--export", log.sheet, "--pick", "failures").output
    assert log.cli("annotations", "--export", log.sheet).exit_code == 2
    assert log.sheet.read_bytes() == before
    assert pick(log, "passed") == ["1", "2", "3", "5", "6"]
    assert [(row["expected"], row["mine"]) for row in read_csv(log.sheet)[:3]] == [("a", "keep")] * 3
    send(log)
    log.edit("regressions.jsonl", '"question 1", "expected": "a"', '"question 1", "expected": "mended"')
    assert "another answer for 1 case, and keeps it: 1." in send(log).output
    assert labels(log) == {"1": "mended", "2": "a", "3": "a"}
    log.sheet.unlink()
    assert pick(log, "all") == ["5", "6", "7", "8"]


def test_a_sample_takes_turns_between_outcomes_and_a_larger_one_extends_it(log):
    kinds = [
        {"5": "+", "6": "+", "7": ".", "8": "."}.get(case, "-") for case in pick(log, "all", "--sample", 3)
    ]
    assert kinds == ["-", "+", "."]
    assert len(pick(log, "all", "--sample", 5)) == 5


def test_a_varied_sample_has_each_kind_of_request_before_any_comes_twice():
    kinds = {"my parcel is late": 40, "refund the double charge": 5, "reset password please": 2}
    texts = [f"{text} {n}" for text, count in kinds.items() for n in range(count)]
    assert [texts[place].rpartition(" ")[0] for place in varied(texts, 3)] == list(kinds)
    assert sorted(varied(["1", "", "2"], 9)) == [0, 1, 2]


def test_a_mode_narrows_the_pick(log):
    log.edit("suite.yaml", "# modes:", "modes: {rude: {when: comment is not null}}\n#")
    assert pick(log, "failures", "--mode", "rude") == ["1"]
    assert (
        'Did you mean "rude"'
        in log.cli("annotations", "--export", log.sheet, "--pick", "all", "--mode", "rud").output
    )


def test_held_out_cases_are_neither_picked_nor_taken_from_a_sheet(log):
    pick(log, "failures")
    fill(log, _1={"expected": "a"})
    log.edit("suite.yaml", "cases:\n", "cases:\n  holdout: id in ('1', '5')\n")
    assert "line 2: the run recorded-1 no longer shows this result" in send(log).output
    log.sheet.unlink()
    assert pick(log, "all") == ["2", "3", "6", "7", "8"]
    with served(OpenSuite(log.folder)) as site:
        shown = site.get("/answers", show="all").text + site.get("/answers.csv", show="all").body.decode()
    assert ("question 6" in shown, "question 1" in shown, "question 5" in shown) == (True, False, False)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"label": "spma"}, 'label: "spma" is not one of its values'),
        ({"output_is_right": "maybe"}, 'output_is_right: "maybe" is not yes or no'),
        ({"label": "ham", "output_is_right": "x"}, "the output is marked as right, but label differs"),
        ({"label": "ham", "key": ""}, "key: it is empty or was changed"),
    ],
)
def test_a_suite_of_ones_own_takes_all_of_a_sheet_or_none(log, project, cells, message):
    project.configure(
        cases={"file": "labels.csv", "input": ["text"], "columns": {"label": {"values": ["spam", "ham"]}}}
    )
    log.edit("suite.yaml", "# regressions: ../my_suite", "regressions: ../inbox")
    pick(log, "passed")
    good = read_csv(log.sheet)
    fill(log, _5={"label": "spam"}, _6=cells)
    refused = send(log)
    assert (refused.exit_code, len(load_suite(project.folder).cases)) == (2, 10)
    assert "answers.csv, line 3" in refused.output
    assert message in refused.output
    write_csv(log.sheet, [row | {"label": "spam"} for row in good])
    send(log)
    added = [case.row for case in load_suite(project.folder).cases if case.row["text"].startswith("question")]
    assert [(row["text"], row["label"]) for row in added] == [("question 5", "spam"), ("question 6", "spam")]


def test_another_file_is_never_overwritten(log):
    source = log.folder.parent / "log.csv"
    before = source.read_bytes()
    assert "no sheet of answers" in log.cli("annotations", "--export", source, "--pick", "all").output
    assert source.read_bytes() == before


def test_the_end_of_a_conversation_is_no_answer_to_its_first_message(tmp_path):
    log = imported(lines({"id": 1, "messages": chat(1)["messages"] * 2, "feedback": "up"}), tmp_path)
    log.run()
    log.sheet = tmp_path / "answers.csv"
    pick(log, "all")
    assert read_csv(log.sheet)[0]["logged_output"] == "[The last of 2 replies] On its way."
    fill(log, _1={"output_is_right": "yes"})
    assert "only its first message" in send(log).output


def test_a_sheet_of_a_followed_day_is_imported_after_later_days(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    write_csv(logs / "a.csv", log_rows("down", time=["2026-03-02T10:00:00Z"]))
    log = import_log(logs, *COLUMNS, "--follow")
    log.cli("run")
    log.sheet = tmp_path / "answers.csv"
    pick(log, "failures")
    fill(log, _1={"expected": "right"})
    write_csv(logs / "b.csv", [log_rows("up", time=["2026-03-03T10:00:00Z"])[0] | {"question": "Other"}])
    log.cli("run")
    send(log)
    [case] = load_suite(log.folder / "regressions").cases
    assert (case.inputs, case.row["source"]) == ({"input": "question 1"}, "support 2026-03-02 1")


def test_the_app_takes_a_sheet_back_and_undoes_that(log):
    with served(OpenSuite(log.folder)) as site:
        log.sheet.write_bytes(site.get("/answers.csv", sample=2).body)
        write_csv(log.sheet, [row | {"expected": "a"} for row in read_csv(log.sheet)])
        done = site.post("import", {"file": base64.b64encode(log.sheet.read_bytes()).decode()}).json
        assert len(labels(log)) == 2
        site.post("undo", {"ids": done["undo"]})
        assert not (log.folder / "regressions.jsonl").exists()
        form = site.get("/answers").form("answers")
        assert form["row"] == ["1", "2", "3"]
        assert "No case has an answer" in site.post("answers", form).json["problems"][0]
        stale = site.post("answers", form | {"cell.1.expected": "a", "mark.1": "k0"})
        assert "has changed" in stale.json["problems"][0]
        assert site.post("answers", form | {"cell.1.expected": "a"}).status == 200
    assert list(labels(log).values()) == ["a"]


@pytest.mark.slow
def test_many_cases_are_answered_on_one_page(log, browser):
    with served(OpenSuite(log.folder)) as site:
        tab = Keyboard(browser, f"{site.url}/cases?show=all")
        tab.click("Give the right answers")
        cards = tab.page.locator(".answer")
        cards.filter(has_text="Case 1").locator("textarea").fill("two\nlines")
        cards.filter(has_text="Case 5").get_by_label("The output is the right answer").check()
        tab.page.reload()
        tab.wait()
        tab.click("Add those")
        assert cards.count() == 5
        assert "eval-pipeline run" in tab.text()
    assert labels(log) == {"1": "two\nlines", "5": "answer 5"}
