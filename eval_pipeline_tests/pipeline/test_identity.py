"""What a result belongs to, and which run a start continues."""

import pytest

from eval_pipeline import BadInput
from eval_pipeline.labels.load import load_suite, load_suites
from eval_pipeline.records.values import digest
from eval_pipeline.store.database import open_store
from eval_pipeline.store.results import every_attempt
from eval_pipeline.variants.fingerprint import Fingerprint
from eval_pipeline_tests.support.projects import Project

MINE = {"type": "python", "function": "agent.py:answer"}


def fingerprint(project):
    suite = load_suite(project.folder)
    return Fingerprint.of(suite.variant(None)[1], suite.folder).hash


def test_the_hash_in_stored_files_never_changes():
    assert digest({"b": [1, None], "a": "é"}) == "9b10bedce64e86a275540261"


def test_editing_labels_checks_or_modes_regrades_with_no_call(project):
    assert project.run().metrics["pass_rate"].value == 0.5
    project.edit("labels.csv", "2,message 2,ham", "2,message 2,spam")
    assert project.run().metrics["pass_rate"].value == 0.6
    project.configure(
        checks={"said": {"type": "expect", "that": "output = 'spam'"}}, modes={"odd": {"harm": 2}}
    )
    assert project.run().metrics["pass_rate"].value == 1
    assert len(project.calls) == 10


def test_editing_one_text_reruns_one_case_and_undoing_the_edit_none(project):
    project.run()
    project.edit("labels.csv", "message 3,", "changed,")
    assert project.run().run.name == "mine-1"
    project.edit("labels.csv", "changed,", "message 3,")
    project.run()
    assert project.calls[10:] == ["changed"]


def test_editing_the_agent_starts_a_new_run_and_undoing_it_continues_the_old(project):
    project.run()
    project.agent('return "ham"')
    run = project.run().run
    assert (
        project.said[0]
        == "Starting a new run, mine-2 (agent.py changed since mine-1): 0 already done, 10 to run"
    )
    assert (run.parent, run.changes) == ("mine-1", ["agent.py changed"])
    project.agent('return "spam"')
    assert (project.run().run.name, len(project.calls)) == ("mine-1", 20)
    assert project.json("report")["run"] == "mine-1"


@pytest.mark.parametrize("setting", [{"args": {"x": 1}}, {"version": "2"}, {"watch": ["labels.*"]}])
def test_the_fingerprint_covers_settings_version_and_watched_files(project, setting):
    project.write("agent.py", "def answer(text, x=0): ...")
    before = fingerprint(project)
    project.configure(variants={"mine": MINE | setting})
    assert fingerprint(project) != before


def test_the_fingerprint_covers_imported_source_and_no_other(project):
    project.agent("import prompts")
    project.write("prompts.py", "from deep.wording import TEXT")
    project.write("deep/wording.py", "TEXT = 1")
    before = fingerprint(project)
    project.write("unused.py", "x = 1")
    assert fingerprint(project) == before
    project.write("deep/wording.py", "TEXT = 2")
    assert fingerprint(project) != before


def test_the_fingerprint_leaves_out_limits_prices_secrets_and_line_ends(project):
    before = fingerprint(project)
    project.write(".env", "API_KEY=abcdefgh12345678")
    project.configure(
        variants={"mine": MINE | {"timeout": 5, "env_file": ".env"}},
        run={"concurrency": 9, "repeats": 3, "max_cost": 1},
        prices={"m": {"input": 1, "output": 1}},
    )
    agent = project.folder / "agent.py"
    agent.write_bytes(agent.read_text().replace("\n", "\r\n").encode())
    assert fingerprint(project) == before


def test_moving_the_folder_and_renaming_the_variant_keep_the_runs(project, tmp_path):
    project.run()
    (tmp_path / "elsewhere").mkdir()
    moved = Project(project.folder.rename(tmp_path / "elsewhere" / "inbox"))
    moved.configure(variants={"renamed": MINE})
    assert (moved.run().cases.reused, len(moved.calls)) == (10, 10)


def test_two_suites_of_one_name_are_refused(project, tmp_path):
    twin = Project(tmp_path / "twin")
    for name in ("suite.yaml", "labels.csv", "agent.py"):
        twin.write(name, (project.folder / name).read_text())
    twin.configure(name="inbox")
    with pytest.raises(BadInput, match="has the same name"):
        load_suites([project.folder, twin.folder])


def test_without_ids_reordering_the_file_changes_nothing(project):
    rows = [("same", "spam"), ("same", "ham"), ("other", "ham"), ("same", "spam")]
    project.labels(rows, header=("text", "label"))
    first = project.run()
    project.labels(rows[::-1], header=("text", "label"))
    second = project.run()
    assert (second.snapshot, second.ranking, second.cases.reused) == (first.snapshot, first.ranking, 4)


def test_fresh_always_starts_a_run(project):
    project.run()
    assert (project.run(fresh=True).run.name, len(project.calls)) == ("mine-2", 20)


def test_a_named_run_takes_another_fingerprint_only_with_mix(project):
    project.run(name="trial", cases=["1"])
    project.agent('return "ham"')
    with pytest.raises(BadInput, match=r"another fingerprint \(agent.py changed\).*--mix"):
        project.run(name="trial")
    report = project.run(name="trial", mix=True, cases=["1", "2"])
    assert report.run.mixed
    assert list(report.fingerprints.values()) == [["1"], ["2"]]


def test_a_limit_is_a_stable_sample_and_the_report_covers_it(project):
    project.cases(100)
    small = project.run(limit=5)
    first = set(project.calls)
    assert (small.cases.total, small.exit_code()) == (5, 0)
    assert first != {f"message {i}" for i in range(1, 6)}
    assert (project.run(limit=8).cases.reused, len(project.calls)) == (5, 8)


def test_an_unknown_case_is_refused(project):
    with pytest.raises(BadInput, match='no case "11"'):
        project.run(cases=["11"])


def test_more_repeats_top_a_run_up(project):
    project.run()
    report = project.run(repeats=3)
    assert (report.run.name, len(project.calls), report.metrics["pass^3"].value) == ("mine-1", 30, 0.5)


def test_repeating_one_case_does_not_commit_the_others_to_it(project):
    project.run()
    project.run(cases=["1"], repeats=4)
    assert (project.run().exit_code(), len(project.calls)) == (0, 13)


def test_redo_calls_again_and_keeps_the_earlier_attempt(project):
    project.agent('return len(Path("calls.log").read_text().splitlines())')
    project.run(cases=["2"])
    view = project.analyse(cases=["2"], redo=True).view
    assert view.rows[0].result.output == 2
    with open_store().reading() as connection:
        assert [r.output for r in every_attempt(connection, view.run.id, view.scope.last_result)] == [1, 2]


def test_two_suites_agents_never_collide(project, tmp_path):
    other = Project(tmp_path / "other")
    for name in ("suite.yaml", "labels.csv"):
        other.write(name, (project.folder / name).read_text())
    other.agent('return "ham"')
    assert [p.analyse().view.rows[0].result.output for p in (project, other)] == ["spam", "ham"]


def test_report_uses_the_snapshot_of_labels_and_checks(project):
    project.run()
    (project.folder / "labels.csv").unlink()
    project.configure(checks={"other": {"type": "expect", "that": "false"}})
    assert project.json("report")["metrics"]["verdict.accuracy"]["value"] == 0.5


def test_a_trial_s_repeats_do_not_multiply_the_next_full_run(project):
    project.run(limit=2, repeats=5)
    project.run()
    assert len(project.calls) == 18


def test_the_fingerprint_follows_sys_path_and_ignores_hidden_files(project):
    project.agent("import sys\nsys.path.insert(0, str(Path(__file__).parent / 'lib'))\nimport brain")
    project.configure(variants={"mine": MINE | {"watch": ["kb"]}})
    project.write("lib/brain.py", "x = 1")
    project.write("kb/deep/a.txt", "a")
    seen = {fingerprint(project)}
    for name, is_new in [("kb/.DS_Store", False), ("lib/brain.py", True), ("kb/deep/a.txt", True)]:
        project.write(name, "x = 2")
        assert (fingerprint(project) not in seen) == is_new, name
        seen.add(fingerprint(project))


def test_code_edited_during_a_run_never_answers_under_the_old_fingerprint(project):
    project.agent("""
        if text == "message 3":
            Path("agent.py").write_text("def answer(text): return 'new'")
            os._exit(1)
        return "old"
    """)
    analysis = project.analyse(concurrency=1)
    assert [row.answered.output for row in analysis.view.rows if row.answered] == ["old", "old"]
    assert "agent.py changed during the run" in project.cli("report").stdout


def test_report_keeps_the_run_s_failure_types_when_today_s_need_another_column(project):
    project.run()
    project.configure(failure_types={"foreign": "lang = 'x'"})
    assert project.json("report")["failure_types"] == {"verdict: ham taken for spam": 5}


def test_traces_are_loaded_only_by_what_reads_them(project, model_server, monkeypatch):
    model_server.script = lambda request: {"reason": "Fine.", "verdict": "pass"}
    project.cases(40)
    project.agent('from eval_pipeline import trace\ntrace.tool_call("get_page", {}, "text")\nreturn "spam"')
    judge = {"type": "judge", "model": "claude-haiku-4-5", "rubric": "It is polite."}
    project.configure(checks={"verdict": {"type": "label", "expected": "label"}, "tone": judge})
    loaded = []
    monkeypatch.setattr("eval_pipeline.pipeline.view.load_traces", lambda _, ids: loaded.extend(ids) or {})
    assert (len(project.run().failures), loaded) == (20, [])


def test_a_redo_that_fails_keeps_the_earlier_answers_and_says_so(project):
    project.agent("""
        if os.path.exists(".down") and text < "message 3":
            raise OSError("down")
        return "spam"
    """)
    before = project.run()
    project.write(".down", "")
    failed = project.run(redo=True)
    assert (failed.cases.ok, failed.metrics["pass_rate"], failed.exit_code()) == (
        10,
        before.metrics["pass_rate"],
        3,
    )
    assert failed.incomplete == ["the redo failed for 3 cases"]
    shown = project.cli("report", "--gate")
    assert shown.exit_code == 3 and "earlier answers" in shown.stdout and "OSError: down" in shown.stdout

    (project.folder / ".down").unlink()
    assert (project.run(redo=True).exit_code(), len(project.calls)) == (0, 23)


def test_after_a_redo_that_failed_a_plain_run_calls_nothing(project):
    project.agent('assert not os.path.exists(".down")\nreturn "spam"')
    project.run()
    project.write(".down", "")
    assert project.run(redo=True).exit_code() == 3
    assert (project.run().exit_code(), len(project.calls)) == (0, 20)
