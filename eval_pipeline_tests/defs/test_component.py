"""`EvalSuites`, and a real project from `create-dagster`."""

import subprocess
import sys
from pathlib import Path

import dagster as dg
import duckdb
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from eval_pipeline import BadInput, definitions_for
from eval_pipeline.suite.addresses import REVIEW_URL, review_link
from eval_pipeline_tests.support.projects import Project

# dagster-duckdb-pandas 0.29 needs pandas 2 and the tests pin 3, so the project has a type handler of its own.
WAREHOUSE = """
import dagster as dg
import pandas as pd
from dagster._core.storage.db_io_manager import DbTypeHandler
from dagster_duckdb import build_duckdb_io_manager

RANKING = dg.AssetIn(["inbox", "mine", "ranking"])


class Frames(DbTypeHandler):
    supported_types = [pd.DataFrame]

    def handle_output(self, context, table, frame, connection):
        connection.register("given", frame)
        connection.execute(f"create or replace table {table.schema}.{table.table} as from given")

    def load_input(self, context, table, connection):
        return connection.sql(f"from {table.schema}.{table.table}").df()


@dg.asset(key_prefix="warehouse", io_manager_key="duckdb", kinds={"duckdb"})
def tickets() -> pd.DataFrame:
    return pd.read_csv("tickets.csv")


@dg.asset(key_prefix="warehouse", io_manager_key="duckdb", ins={"ranking": RANKING})
def to_fix(ranking: pd.DataFrame) -> pd.DataFrame:
    return ranking[["mode", "count"]]


everything = dg.define_asset_job("everything", dg.AssetSelection.assets(to_fix).upstream())
refresh = dg.define_asset_job("refresh", [tickets])


@dg.definitions
def warehouse():
    manager = build_duckdb_io_manager([Frames()]).configured({"database": "shop.duckdb"})
    return dg.Definitions([tickets, to_fix], jobs=[everything, refresh], resources={"duckdb": manager})
"""


def test_review_url_outranks_the_variable(project, monkeypatch):
    monkeypatch.setenv(REVIEW_URL, "http://variable.example")
    definitions_for(project.folder, review_url="https://review.example/")
    assert review_link("ranking", "inbox", "r") == "https://review.example/ranking?suite=inbox&run=r"
    definitions_for(project.folder)
    assert review_link("ranking", "inbox", "r").startswith("http://variable.example/")
    with pytest.raises(BadInput, match="is no address"):
        definitions_for(project.folder, review_url="review.example")


@pytest.mark.slow
def test_a_dg_project_goes_from_its_warehouse_to_the_ranking_and_back(project, tmp_path, monkeypatch):
    (instance := tmp_path / "instance").mkdir()
    (instance / "dagster.yaml").write_text("telemetry: {enabled: false}\n", encoding="utf-8")
    (tmp_path / "dg-user.toml").write_text("[cli.telemetry]\nenabled = false\n", encoding="utf-8")
    monkeypatch.setenv("DAGSTER_HOME", str(instance))
    monkeypatch.setenv("DG_CLI_CONFIG", str(tmp_path / "dg-user.toml"))
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("DAGSTER_DG_UPDATE_CHECK_ENABLED", "0")
    shop = Project(tmp_path / "shop")
    # In place of installing the project.
    monkeypatch.setenv("PYTHONPATH", str(shop.folder / "src"), prepend=":")
    monkeypatch.syspath_prepend(shop.folder / "src")

    def run(program, *arguments, cwd=shop.folder, exit_code=0):
        command = [Path(sys.executable).with_name(program), *arguments]
        done = subprocess.run(command, cwd=cwd, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        assert done.returncode == exit_code, done.stdout
        return done.stdout

    def publish(n):
        project.cases(n)
        (project.folder / "labels.csv").replace(shop.folder / "tickets.csv")

    def to_fix():
        with duckdb.connect(shop.folder / "shop.duckdb") as warehouse:
            return warehouse.sql("from warehouse.to_fix").fetchall()

    def stale():
        definitions = dg.load_from_defs_folder(path_within_project=shop.folder)
        graph = definitions.resolve_asset_graph()
        with dg.DagsterInstance.get() as opened:
            resolver = CachingStaleStatusResolver(opened, graph, LoadingContextForTest(opened))
            return {k.to_user_string() for k in graph.get_all_asset_keys() if resolver.get_stale_causes(k)}

    run("create-dagster", "project", "shop", "--no-uv-sync", cwd=tmp_path)
    assert '"eval_pipeline.EvalSuites"' in run("dg", "list", "components", "--json")
    run("dg", "scaffold", "defs", "eval_pipeline.EvalSuites", "evals")
    with pytest.raises(Exception) as refused:
        stale()
    assert f"There is no suite in {shop.folder / 'evals'}" in str(refused.value.__cause__)

    (shop.folder / "evals").mkdir()
    project = Project(project.folder.rename(shop.folder / "evals" / "inbox"))
    project.configure(
        cases={"asset": ["warehouse", "tickets"], "input": ["text"]}, modes={"eager": {"check": "verdict"}}
    )
    shop.write("src/shop/defs/warehouse.py", WAREHOUSE)
    shop.edit(
        "src/shop/defs/evals/defs.yaml", "attributes:", "attributes:\n  review_url: https://review.example"
    )
    publish(6)
    from_run_on = "dg", "launch", "--assets", 'key:"inbox/mine/run"+'
    assert "names no partitions" in run("dg", "launch", "--job", "everything")
    assert len(project.calls) == 6
    assert "multiprocess executor" in run(*from_run_on)
    assert (to_fix(), len(project.calls), stale()) == ([("eager", 3)], 6, set())
    with dg.DagsterInstance.get() as opened:
        event = opened.get_latest_materialization_event(dg.AssetKey(["inbox", "mine", "ranking"]))
    assert event.asset_materialization.metadata["review app"].value.startswith("https://review.example/")

    publish(8)
    run("dg", "launch", "--job", "refresh")
    shop.edit("src/shop/defs/evals/defs.yaml", "{{ context.project_root }}", "../../../..")
    assert stale() == {"inbox/labels"}
    in_process = '{"execution": {"config": {"in_process": {}}}}'
    run("dg", "launch", "--job", "everything", "--config-json", in_process)
    run(*from_run_on, "--config-json", in_process)
    assert (to_fix(), sorted(project.calls[6:]), stale()) == (
        [("eager", 4)],
        ["message 7", "message 8"],
        set(),
    )

    (shop.folder / "shop.duckdb").unlink()
    monkeypatch.delenv("DAGSTER_HOME")
    assert (project.json("run")["cases"]["ok"], len(project.calls)) == (8, 8)
