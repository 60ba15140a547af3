import pytest

from eval_pipeline.defs.statuses import GREEN, RED
from eval_pipeline_tests.pipeline.test_holdout import CASES
from eval_pipeline_tests.support.in_dagster import checks

PRIVATE = "zqprivate"
AGENT = 'if text.endswith(" 1"):\n    raise KeyError(text)\nreturn text if "zq" in text else "ham"'


@pytest.mark.slow
def test_dagster_counts_the_holdout_and_shows_none_of_its_text(project, dagster):
    rows = [(i, f"{PRIVATE} {i}", "ham", "test") for i in range(3)]
    project.labels(
        rows + [(i, f"open {i}", "ham", "dev") for i in range(3, 6)], ("id", "text", "label", "split")
    )
    project.configure(cases=CASES, gates=["pass_rate >= 0.9"], schedule={"cron": "0 2 * * *"})
    project.agent(AGENT)
    assert project.json("run", exit_code=3)["holdout"]["errored"] == 1
    dagster.keys()
    night = dagster.night("2030-01-01T02:00:00+00:00")

    assert (dagster.having(RED), len(dagster.having(GREEN))) == (["1"], 5)
    done = checks(night)
    assert done["complete"].metadata["unanswered"].value == "1 case (1): KeyError, in the holdout"
    assert [c.metadata["value"].value for name, c in done.items() if "pass_rate" in name] == [0.6]
    report = dagster.metadata("report")
    assert "Holdout, 3 cases: pass_rate 0" in report["holdout"] and "Holdout, 3 cases" in report["alert"]
    events = [
        e.to_json() for run in dagster.instance.get_runs() for e in dagster.instance.all_logs(run.run_id)
    ]
    assert any("open 4" in event or '"ham"' in event for event in events)
    assert [event[:300] for event in events if PRIVATE in event] == []
