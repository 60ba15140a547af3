"""`run` and `evaluate()`, through Dagster."""

import csv
import json
import subprocess
import sys

import pytest
from pytest import approx

import eval_pipeline
from eval_pipeline.defs.statuses import GREEN, RED
from eval_pipeline_tests.support.in_dagster import deployed
from eval_pipeline_tests.support.projects import COMMAND


@pytest.mark.slow
def test_seven_errors_in_a_hundred_are_seven_failed_partitions_and_a_report(project):
    project.cases(100)
    project.agent('assert int(text.split()[1]) % 14\nreturn "spam"')
    report = project.json("run", exit_code=3)
    assert report["cases"] == {"total": 100, "ok": 93, "errored": 7, "missing": 0, "reused": 0}
    assert report["errors"] == [
        {"cause": "AssertionError", "count": 7, "cases": [str(i) for i in range(14, 100, 14)]}
    ]
    with deployed(project) as dagster:
        assert [refresh.success for refresh in dagster.tick()] == [True]
        assert dagster.having(RED) == [str(i) for i in range(14, 100, 14)]
        assert (len(dagster.having(GREEN)), len(project.calls)) == (93, 100)
        assert dagster.metadata("report")["cases"] == "100 cases: 93 ok, 7 errored"


def test_the_report_leads_with_what_to_fix_and_a_gate_sets_the_exit_code_when_asked(project):
    project.configure(gates=["pass_rate >= 0.9"])
    result = project.cli("run", "--gate")
    assert result.exit_code == 1
    assert result.stderr.startswith("Starting a new run, mine-1")
    places = [
        result.stdout.index(part)
        for part in ("Fix this first: verdict: ham taken for spam", "Gates", "Metrics")
    ]
    assert places == sorted(places)
    assert "cost unknown, cap not enforced; latency" in result.stdout

    report = eval_pipeline.evaluate(project.folder, variant="mine")
    assert (report.exit_code(), report.cases.reused, len(project.calls)) == (0, 10, 10)
    assert report.to_json() == project.json("report")
    assert [run["name"] for run in project.json("runs")] == ["mine-1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "--variant", "min"], 'no variant "min". Did you mean "mine"?'),
        (["run", "--limit", "0"], "--limit must be 1 or more."),
        (["report"], "inbox has no run in"),
        (["annotate", "1", "--note", "x"], "inbox has no run in"),
    ],
)
def test_bad_input_exits_2_with_its_remedy(project, arguments, message):
    result = project.cli(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_verbs_that_only_show_never_import_dagster(project):
    project.run()
    script = """
import sys
from eval_pipeline.cli import main
for verb in (["check"], ["report"], ["runs"], ["failures"], ["annotate", "2", "--note", "x"]):
    main([verb[0], sys.argv[1], *verb[1:]], standalone_mode=False)
assert not {"dagster", "anthropic", "sklearn", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, project.folder], check=True, capture_output=True)


def sms(shared_data):
    path = shared_data / "sms" / "SMSSpamCollection"
    rows = [line.split("\t", 1)[::-1] for line in path.read_text(encoding="utf-8").rstrip("\n").split("\n")]
    rule = "'spam' if sum(c.isdigit() for c in text) > 4 else 'ham'"
    return {"file": str(path), "header": ["label", "text"]}, "label", rows, rule, (5574, 2)


def banking77(shared_data):
    path = shared_data / "banking77" / "test.csv"
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))[1:]
    names = sorted({category for _, category in rows})
    share = "sum(word in text for word in name.split('_')) / (name.count('_') + 2)"
    rule = f"max({names}, key=lambda name: {share})"
    return {"file": str(path)}, "category", rows, rule, (3080, 77)


@pytest.mark.slow
@pytest.mark.parametrize("data_set", [sms, banking77])
def test_public_data_gives_scikit_learn_s_metrics(project, shared_data, data_set):
    from sklearn import metrics

    cases, column, rows, rule, size = data_set(shared_data)
    project.configure(cases=cases | {"input": ["text"]}, checks={"v": {"type": "label", "expected": column}})
    project.write("agent.py", f"def answer(text):\n    print(end='noise')\n    return {rule}")
    report = json.loads(
        subprocess.run([*COMMAND, "run", project.folder, "--json"], capture_output=True, check=True).stdout
    )

    predict = eval(f"lambda text: {rule}")
    expected, got = [label for _, label in rows], [predict(text) for text, _ in rows]
    classes, ours = (
        sorted(set(expected)),
        {name: metric["value"] for name, metric in report["metrics"].items()},
    )
    assert (report["cases"]["ok"], len(classes)) == size
    assert sum(row["count"] for row in report["ranking"]) == sum(
        a != b for a, b in zip(expected, got, strict=True)
    )
    assert ours["v.accuracy"] == approx(metrics.accuracy_score(expected, got))
    assert ours["v.macro_f1"] == approx(metrics.f1_score(expected, got, average="macro"))
    theirs = metrics.precision_recall_fscore_support(expected, got, labels=classes, zero_division=0)
    for kind, values in zip(("precision", "recall", "f1"), theirs, strict=False):
        assert [ours[f"v.{kind}.{name}"] or 0 for name in classes] == approx(list(values))
    matrix = [[report["confusion"]["v"][a].get(b, 0) for b in classes] for a in classes]
    assert matrix == metrics.confusion_matrix(expected, got, labels=classes).tolist()
