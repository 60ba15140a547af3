import sqlite3

import pytest

from eval_pipeline import BadInput
from eval_pipeline.labels.load import load_suite
from eval_pipeline_tests.support.notebooks import CASES, run, suite_of
from eval_pipeline_tests.support.projects import Project


def test_the_folder_and_the_suite_share_runs_verdicts_and_annotations():
    def make():
        checks = {"right": lambda output, label, strict=True: output == label}
        return suite_of(lambda text: "spam", checks=checks, modes={"eager": {"harm": 2}})

    run(make())
    saved = Project(make().save("saved"))
    assert saved.cli("annotate", "2", "--mode", "eager").exit_code == 0
    assert saved.json("run", "--dry-run")["to_run"] == 0
    from_folder = saved.run()
    assert (from_folder.run.name, from_folder.cost.by_purpose) == ("mine-1", {})
    assert load_suite(saved.folder).pins == make()._now().suite.pins
    again = run(make())
    assert (again.cases.reused, again.ranking.rows[0].mode, again.ranking.rows[0].confirmed) == (
        4,
        "eager",
        1,
    )


def test_annotations_follow_the_suite_to_a_second_folder(caplog):
    run(suite := suite_of(lambda text: "spam", modes={"eager": {}}))
    Project(suite.save("first")).cli("annotate", "2", "--mode", "eager")
    assert Project(suite.save("second")).run().ranking.rows[0].confirmed == 1
    assert "first has the same name" in caplog.text


def test_another_folder_s_suite_of_that_name_is_refused(project):
    project.run()
    with pytest.raises(BadInput, match="are those of the suite in"):
        run(suite_of(lambda text: "spam"))


def test_it_replaces_only_what_it_wrote(here):
    suite_of(lambda text: "spam").save("saved")
    suite = suite_of(lambda text: "ham")
    suite.save("saved")
    (labels := here / "saved" / "cases.jsonl").write_text("my edit")
    with pytest.raises(BadInput, match=r"cases\.jsonl: it exists(.|\n)*overwrite=True"):
        suite.save("saved")
    assert labels.read_text() == "my edit"
    assert len(load_suite(suite.save("saved", overwrite=True)).cases) == 4


def test_it_names_all_that_it_cannot_write_and_writes_nothing(here):
    db, rows = sqlite3.connect(":memory:"), iter(n for n in range(3))
    suite = suite_of(lambda text: db, checks={"next": lambda output: rows})
    with pytest.raises(BadInput) as bad:
        suite.save("saved")
    assert str(bad.value).splitlines()[:2] == [
        "variants.mine: cannot write db, an object of the type Connection.",
        "checks.next: cannot write rows, an object of the type generator.",
    ]
    assert list(here.iterdir()) == []
    [stop] = run(load_suite(suite.save("saved", incomplete=True))).stopped.values()
    assert "Suite.save could not write db" in stop.message


def test_a_secret_in_the_settings_is_refused():
    headers = {"X-Api-Key": "a8Kq0zLm-77Xy_Pq31"}
    suite = suite_of({"type": "http", "url": "http://127.0.0.1:1/", "headers": headers})
    with pytest.raises(BadInput, match=r"variants\.mine\.headers\.X-Api-Key: cannot write what looks like a"):
        suite.save("saved", incomplete=True)


def test_the_files_that_the_settings_name_are_copied_and_nothing_is_called_again(here, caplog):
    (here / "agent.py").write_text("def answer(text): return text")
    (here / "one.txt").write_text("spam")
    suite = suite_of(
        "agent.py:answer", cases=[CASES[0] | {"text": "one.txt"}], columns={"text": {"file": "text"}}
    )
    run(suite)
    assert run(load_suite(suite.save("saved"))).cases.reused == 1
    assert "its own copies of: agent.py, one.txt" in caplog.text


def test_python_goes_on_from_the_calls_that_the_saved_folder_made():
    suite = suite_of(lambda text: "spam")
    run(suite, limit=2)
    Project(suite.save("saved")).run()
    again = run(suite)
    assert (again.run.name, again.cases.reused) == ("mine-1", 4)


@pytest.mark.slow
def test_a_client_with_another_address_never_gets_the_provider_s_key(
    model_server, monkeypatch, kernel, caplog
):
    monkeypatch.setenv("OPENAI_API_KEY", "the-key-for-openai-1")
    monkeypatch.setenv("OTHER_API_KEY", "the-key-for-another-2")
    model_server.script = lambda request: "spam"
    suite = kernel("""
        import openai, os
        client = openai.OpenAI(api_key="the-key-for-another-2", base_url=os.environ["OPENAI_BASE_URL"])
        def answer(text):
            asked = [{"role": "user", "content": text}]
            return client.chat.completions.create(model="gpt-4o", messages=asked).choices[0].message.content
    """).suite()
    Project(suite.save("saved")).run()
    sent = [
        v
        for request in model_server.requests
        for k, v in request.headers.items()
        if k.lower() == "authorization"
    ]
    assert sent == ["Bearer the-key-for-another-2"] * 4
    monkeypatch.delenv("OTHER_API_KEY")
    suite.save("saved")
    assert "set API_KEY_127_0_0_1." in caplog.text
