"""The graph is the data flow: each asset computes from its upstream tables, and from nothing twice."""

import os
import traceback
from collections import Counter
from pathlib import Path

import dagster as dg
import pandas as pd
import pandera.pandas as pa
import pytest

from eval_pipeline.defs.partitions import range_tags
from eval_pipeline.defs.resources import LoadedSuite
from eval_pipeline.defs.statuses import GREEN, QUIET, RED
from eval_pipeline.defs.table_files import read_table_file, write_table
from eval_pipeline.labels import read
from eval_pipeline.pipeline import steps, view
from eval_pipeline.pipeline.proposing import ModeProposers
from eval_pipeline.pipeline.tables import FAILURES, TABLES, UPSTREAM
from eval_pipeline_tests.support.in_dagster import job_of

MODES = {"eager": {"harm": 3, "about": "It takes ham for spam."}, "rude": {"harm": 1}}


def table(dagster, asset):
    return read_table_file(Path(dagster.metadata(asset)["path"]))


def swap(dagster, asset, change):
    """Replaces the asset's latest table."""
    old = table(dagster, asset)
    new = change(old.copy())
    new.attrs = old.attrs
    write_table(Path(dagster.metadata(asset)["path"]), new)


def setting(column, value):
    def change(frame):
        frame[column] = pd.Series([value] * len(frame), dtype=frame[column].dtype)
        return frame

    return change


def test_a_swapped_table_changes_the_next_asset(project, dagster):
    def after(asset):
        assert dagster.execute(assets=[dagster.names().key(asset)]).success
        return table(dagster, asset)

    dagster.materialize_all()
    assert list(table(dagster, "failures").case_id) == ["2", "4", "6", "8", "10"]
    swap(dagster, "run", setting("output", "ham"))
    assert list(after("grades").outcome[:2]) == ["failed", "passed"]
    assert list(after("failures").case_id) == ["1", "3", "5", "7", "9"]
    assert len(project.calls) == 10


@pytest.mark.slow
def test_every_asset_follows_the_table_before_it(project, dagster):
    def after(asset):
        assert dagster.execute(assets=[dagster.names().key(asset)]).success
        return table(dagster, asset) if asset in TABLES else dagster.metadata(asset)

    project.configure(modes=MODES)
    dagster.materialize_all()
    swap(dagster, "grades", lambda grades: grades[grades.case_id != "1"])
    assert after("metrics").set_index("name").loc["pass_rate", ["hits", "n"]].tolist() == [4, 9]
    swap(dagster, "failures", setting("type", "swapped"))
    assert set(after("evidence").group) == {"swapped"}
    swap(dagster, "failures", lambda failures: failures[:3])
    assert list(after("proposed_modes").case_id) == ["2", "4", "6"]
    swap(
        dagster,
        "proposed_modes",
        lambda frame: setting("proposer", "a model")(setting("mode", "rude")(frame)),
    )
    assert list(after("confirmed_modes").proposed) == [["rude"]] * 3
    swap(dagster, "confirmed_modes", setting("proposed", ["eager"]))
    assert after("ranking")[["mode", "count", "priority"]].to_numpy().tolist() == [["eager", 3, 9]]
    swap(dagster, "ranking", setting("mode", "swapped"))
    swap(dagster, "metrics", setting("value", 0.25))
    report = after("report")
    assert (report["headline"].startswith("Fix this first: swapped"), report["pass_rate"]) == (True, "0.25")


def test_results_calls_the_cases_of_the_labels_table(project, dagster, monkeypatch):
    def only_two(loaded):
        return labels(loaded)[:2]

    labels = LoadedSuite.labels
    monkeypatch.setattr(LoadedSuite, "labels", only_two)
    assert dagster.materialize_all().success
    assert (sorted(project.calls), list(table(dagster, "run").case_id)) == (
        ["message 1", "message 2"],
        ["1", "2"],
    )


@pytest.mark.slow
def test_a_table_of_another_run_or_of_older_settings_is_not_joined(project, dagster):
    project.configure(modes=MODES)
    dagster.materialize_all()
    project.agent('return "ham"')
    project.run()
    names = dagster.names()
    assert dagster.execute(assets=[names.key(asset) for asset in ("run", "grades")]).success
    assert dagster.execute(assets=[names.key("ranking")]).success
    assert (dagster.metadata("ranking")["run"], table(dagster, "ranking").cases[0][0]) == ("mine-1", "2")

    dagster.tick()
    project.cli("annotate", "1", "3", "--mode", "rude")
    assert dagster.execute(assets=[names.key("ranking")]).success
    assert table(dagster, "ranking").set_index("mode").confirmed["rude"] == 2


def counting_job(folder, log):
    """The job, in which each step function notes in `log` that it was called."""

    def count(owner, name):
        function = getattr(owner, name)
        if not hasattr(function, "counted"):

            def counted(*arguments, **keywords):
                # Loading the definitions reads the labels too, for the assets' code versions.
                if "read_state" not in {frame.name for frame in traceback.extract_stack()}:
                    with open(log, "a", encoding="utf-8") as file:  # noqa: PTH123
                        file.write(f"{name} {os.getpid()}\n")
                return function(*arguments, **keywords)

            counted.counted = True
            setattr(owner, name, counted)

    job = job_of(folder, "inbox")
    if os.environ.get("COUNT_IN") != str(os.getpid()):
        for name in ("grades", "failures", "evidence", "confirmed_modes", "ranking"):
            count(steps, name)
        count(steps.Scorecard, "metrics")
        count(ModeProposers, "proposed_modes")
        count(read, "schema_problems")
        count(view, "join_results")
    return job


@pytest.mark.slow
@pytest.mark.parametrize("holdout", [None, "id::int > 8"])
def test_with_a_process_for_each_step_none_repeats_an_earlier_one(
    project, dagster, tmp_path, monkeypatch, holdout
):
    project.configure(modes=MODES, cases={"file": "labels.csv", "input": ["text"], "holdout": holdout})
    monkeypatch.setenv("COUNT_IN", str(os.getpid()))
    log = tmp_path / "steps.log"
    job = dg.build_reconstructable_job(__name__, "counting_job", (str(project.folder), str(log)))
    with dg.execute_job(job, dagster.instance, QUIET, tags=range_tags(dagster.keys())) as outcome:
        assert outcome.success

    calls = [line.split() for line in log.read_text(encoding="utf-8").splitlines()]
    once = ["schema_problems", "join_results", "grades", "failures", "evidence", "proposed_modes"]
    # With a holdout, the metrics are also those of the holdout, and of all the cases.
    expected = dict.fromkeys([*once, "confirmed_modes", "ranking"], 1) | {"metrics": 3 if holdout else 1}
    assert Counter(name for name, _ in calls) == expected
    assert len({process for _, process in calls}) == len(expected)
    assert dagster.metadata("report")["headline"] == project.json("report")["headline"]["text"]


def test_each_table_fits_its_schema_which_dagster_shows_and_is_an_input_where_it_is_used(project, dagster):
    project.labels([(1, "half a pair", "ham"), (2, "=1+1", "spam")])
    project.agent('return ["\\ud83d", 2**70, {"a": None}] if text[0] == "h" else "spam"')
    project.configure(modes=MODES)
    dagster.materialize_all()
    specs = {spec.key.path[-1]: spec for spec in dagster.defs.resolve_all_asset_specs()}
    for asset in TABLES.keys() - {"labels", "comparison"}:
        frame, metadata = table(dagster, asset), specs[asset].metadata
        TABLES[asset].schema.validate(frame)
        shown = metadata.get("columns") or metadata["dagster/column_schema"]
        assert [column.name for column in shown.columns] == list(frame.columns)
    for asset in UPSTREAM.keys() - {"comparison"}:
        assert {dep.asset_key.path[-1] for dep in specs[asset].deps} - {"annotations"} == set(UPSTREAM[asset])

    failures = table(dagster, "failures")
    assert FAILURES.records(failures) == project.analyse().failures
    with pytest.raises(pa.errors.SchemaError, match="not unique"):
        FAILURES.frame(FAILURES.records(failures) * 2)


def test_any_text_and_any_json_come_back_from_a_file(tmp_path):
    frame = pd.DataFrame(
        {
            "text": pd.Series(["\ud83d", "\0'\né", None], dtype="string[python]"),
            "plain": pd.Series(["007", "", None], dtype="string[python]"),
            "anything": pd.Series([{"a": [None]}, 2**70, "7"], dtype=object),
            "count": pd.Series([1, None, 2**40], dtype="Int64"),
        }
    )
    write_table(path := tmp_path / "it's [a] count=7" / "run.parquet", frame)
    pd.testing.assert_frame_equal(read_table_file(path), frame)


@pytest.mark.slow
def test_each_run_of_the_command_line_gets_its_point_and_the_latest_its_partitions(project, dagster, home):
    for right in (2, 4, 6):
        project.agent(f'return "ham" if text.endswith(tuple("{"2468"[: right // 2]}")) else "spam"')
        project.json("run")
    assert dagster.instance.get_runs() == []
    assert [refresh.success for refresh in dagster.tick()] == [True]
    assert dagster.points("report", "pass_rate") == dagster.points("metrics", "pass_rate") == [0.6, 0.7, 0.8]
    assert (dagster.metadata("report")["run"], len(dagster.having(GREEN)), dagster.tick()) == (
        "mine-3",
        10,
        [],
    )

    project.agent('assert text != "message 3"\nreturn "new"')
    project.json("run", exit_code=3)
    dagster.cursor = None
    assert len(dagster.tick()) == 1
    assert (dagster.having(RED), dagster.points("report", "cases errored")) == (["3"], [0, 0, 0, 1])
    shown = dagster.instance.fetch_materializations(dagster.names().key("results"), 9).records
    assert {record.asset_materialization.metadata["output"].value for record in shown} == {"new"}
    assert len(project.calls) == 40


@pytest.mark.slow
def test_new_labels_on_the_command_line_reach_dagster_though_nothing_was_called(project, dagster):
    project.json("run")
    dagster.tick()
    project.edit("labels.csv", "message 2,ham", "message 2,spam")
    project.json("run")
    assert (len(dagster.tick()), dagster.metadata("report")["pass_rate"]) == (1, "0.6")


def test_a_count_is_a_whole_number_after_its_table_as_before(project):
    through_assets, direct = project.json("run")["metrics"], project.json("report")["metrics"]
    assert repr(through_assets) == repr(direct)
    assert int in {type(metric["value"]) for metric in through_assets.values()}
