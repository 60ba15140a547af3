"""A suite whose cases are the user's own asset, and their assets after ours."""

import shutil

import dagster as dg
import pandas as pd
import pytest

from eval_pipeline import BadInput, definitions_for, evaluate
from eval_pipeline.defs.build import standalone_definitions
from eval_pipeline.defs.instance import open_instance
from eval_pipeline.defs.names import NIGHT_TAG, RUN_TAG
from eval_pipeline.defs.partitions import range_tags
from eval_pipeline.defs.statuses import GREEN
from eval_pipeline.labels.load import load_suite
from eval_pipeline.review import label_fixes
from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline_tests.support.in_dagster import FLAKY, Deployment, checks

TICKETS, LABELS = dg.AssetKey(["warehouse", "tickets"]), dg.AssetKey(["inbox", "labels"])
CASES = {"asset": ["warehouse", "tickets"], "input": ["text"]}


def tickets(n):
    return [{"id": i, "text": f"message {i}", "label": "spam" if i % 2 else "ham"} for i in range(1, n + 1)]


class Theirs(Deployment):
    """Its definitions are loaded once, as a code location's are."""

    defs = None

    def load(self):
        table = dg.asset(key=TICKETS)(lambda: self.value)
        self.defs = dg.Definitions.merge(dg.Definitions([table]), definitions_for(self.project.folder))

    def publish(self, value):
        self.value = value
        assert self.execute(assets=[TICKETS]).success

    def take(self, value):
        self.publish(value)
        return self.execute(assets=[LABELS])

    def frame(self, asset, kind=pd.DataFrame):
        key = self.names().key(asset)
        return self.defs.load_asset_value(key, python_type=kind, instance=self.instance)


@pytest.fixture
def theirs(project):
    (project.folder / "labels.csv").unlink()
    project.configure(cases=CASES, schedule="0 2 * * *")
    with open_instance() as instance:
        deployment = Theirs(project, instance)
        deployment.load()
        yield deployment


@pytest.mark.parametrize(
    "cases", [{}, {"file": "labels.csv", "asset": "a/b"}, {"asset": "a/"}, {"asset": []}]
)
def test_cases_need_a_file_or_an_asset(project, cases):
    project.configure(cases=cases | {"input": ["text"]})
    with pytest.raises(BadInput, match=r"suite.yaml, line \d+, cases.*(either `file`|is empty|at least 1)"):
        load_suite(project.folder)


def test_a_suite_with_a_file_has_no_asset_in_what_is_hashed(project):
    assert "asset" not in load_suite(project.folder).settings.cases.model_dump()


def test_before_any_snapshot_the_verbs_say_what_to_materialize(project):
    project.configure(cases=CASES | {"asset": "warehouse/tickets"})
    for verb in ("check", "run"):
        refused = project.cli(verb)
        said = " ".join(refused.stderr.split())
        assert (refused.exit_code, "materialize that asset and then inbox/labels" in said) == (2, True)
    assert "materialize the asset warehouse/tickets" in " ".join(project.cli("report").stderr.split())
    assert "Export that to a file" in project.cli("scrub").stderr
    dg.Definitions.validate_loadable(standalone_definitions(project.folder))


def test_an_invalid_table_calls_nothing_and_leaves_the_snapshot_to_the_cli_and_the_app(theirs, project):
    assert theirs.take(tickets(4)).success
    opened = OpenSuite(project.folder)
    assert len(opened.suite.cases) == 4

    theirs.publish(pd.DataFrame([*tickets(5), {"id": 2, "text": "again", "label": "ham"}]))
    said = checks(theirs.materialize_all())["valid"].description
    assert 'the asset warehouse/tickets, row 5, id: duplicate id "2"' in said
    assert (project.calls, project.json("check")["cases"]) == ([], 4)

    assert theirs.take(tickets(6)).success
    assert len(opened.suite.cases) == 6
    run = project.analyse().view.run
    (fix,) = label_fixes.fix_label(opened.suite, run, "2", {"label": "spam"}, "It is spam.", "tester")
    assert fix.details == {"column": "label", "from": "ham", "to": "spam", "pending": True}


@pytest.mark.slow
def test_a_launch_of_all_cases_takes_in_the_new_ones_and_pays_only_for_what_changed(theirs, project):
    theirs.publish(pd.DataFrame(tickets(4)))
    assert theirs.night("2026-03-01T02:00:00+00:00").success
    assert theirs.having(GREEN) == ["1", "2", "3", "4"]
    theirs.load()
    assert [cause for asset in ("run", "grades", "report") for cause in theirs.unsynced(asset)] == []

    rows = tickets(6)[1:]
    rows[0]["label"], rows[1]["text"] = "spam", "edited"
    theirs.publish(rows)
    assert theirs.materialize_all().success
    assert sorted(project.calls[4:]) == ["edited", "message 5", "message 6"]
    assert theirs.metadata("report")["cases"] == "5 cases: 5 ok"
    assert theirs.tick() == []
    assert theirs.having(GREEN) == ["2", "3", "4", "5", "6"]
    assert [cause for asset in ("run", "grades", "report") for cause in theirs.unsynced(asset)] == []

    theirs.publish([*rows, *tickets(7)[6:]])
    theirs.execute("inbox", tags=range_tags(["2", "3"]))
    assert len(project.calls) == 7

    theirs.take([*rows[:-1], rows[-1] | {"label": "spam"}, *tickets(7)[6:]])
    assert (theirs.unsynced("run"), theirs.unsynced("grades")) == (["has a new dependency data version"], [])
    theirs.execute(assets=[theirs.names().key("run")])
    assert theirs.unsynced("grades") == ["has a new dependency data version"]


@pytest.mark.slow
def test_the_dataframes_are_the_notebooks_and_come_from_the_store_without_the_holdout(theirs, project, home):
    project.configure(cases=CASES | {"holdout": "id::int > 4"})
    theirs.load()
    theirs.take(tickets(6))
    report = evaluate(project.folder)
    theirs.tick()
    shutil.rmtree(home / "assets")
    for asset in ("grades", "failures", "ranking", "metrics"):
        pd.testing.assert_frame_equal(
            theirs.frame(asset), report.to_pandas(asset.replace("grades", "results"))
        )
    assert (list(theirs.frame("grades").case_id), len(project.calls)) == (["1", "2", "3", "4"], 6)
    assert len(theirs.frame("grades", pd.DataFrame | None)) == 4
    for asset in ("run", "grades", "failures", "evidence", "confirmed_modes"):
        assert {row["case_id"] for row in theirs.frame(asset, None).records()} <= {"1", "2", "3", "4"}
    with pytest.raises(dg.Failure, match="Take one of: labels, run, grades"):
        theirs.frame("report")


@pytest.mark.slow
def test_the_retry_job_calls_no_row_that_came_after_the_failed_launch(theirs, project):
    project.agent(FLAKY)
    project.write(".down", "2")
    theirs.load()
    theirs.take(tickets(3))
    theirs.materialize_all()
    project.write(".down", "")
    theirs.take(tickets(8))
    theirs.execute(theirs.names().retry_job)
    assert project.calls[3:] == ["message 2"]


@pytest.mark.slow
def test_a_night_covers_the_rows_that_came_after_its_tick(theirs, project):
    theirs.take(tickets(6))
    theirs.execute("inbox", tags=range_tags(["1", "3"]) | {NIGHT_TAG: "mine", RUN_TAG: "mine-2026-03-01"})
    assert len(project.calls) == 6


@pytest.mark.slow
def test_the_command_line_leaves_labels_in_sync_and_reads_an_unpacked_run(
    theirs, project, tmp_path, monkeypatch
):
    project.configure(cases=CASES | {"holdout": "id::int > 4"})
    theirs.load()
    theirs.take(tickets(6))
    project.cli("run")
    assert theirs.unsynced(LABELS) == []
    project.cli("pack", "--with-holdout", "--out", packed := tmp_path / "run.jsonl.gz")
    monkeypatch.setenv("EVAL_PIPELINE_HOME", str(tmp_path / "another"))
    project.cli("unpack", packed)
    assert [failure["case_id"] for failure in project.json("failures")] == ["2", "4"]


def test_a_partitioned_asset_is_one_table(theirs, project):
    @dg.asset(key=TICKETS, partitions_def=dg.StaticPartitionsDefinition(["0", "1"]))
    def table(context):
        return pd.DataFrame(tickets(4)[int(context.partition_key) :: 2])

    theirs.defs = dg.Definitions.merge(dg.Definitions([table]), definitions_for(project.folder))
    for key in "01":
        theirs.execute(assets=[TICKETS], tags={"dagster/partition": key})
    theirs.execute(assets=[LABELS])
    assert [case.id for case in load_suite(project.folder).cases] == ["1", "2", "3", "4"]
