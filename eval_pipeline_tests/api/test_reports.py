"""Reports and comparisons in Python, and the page that describes them."""

import asyncio
import gc
import inspect
import pickle
import re
import sqlite3
import warnings
from dataclasses import fields
from pathlib import Path

import pandas as pd
import pytest

import eval_pipeline
from eval_pipeline import BadInput, compare, evaluate
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline_tests.support.notebooks import CASES, run, suite_of

PAGE = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
MARKUP = "<script>alert(1)</script><style>p{}</style>"


def before(text):
    if text == "message 3":
        raise ValueError(MARKUP)
    return "spam" if text != "message 4" else MARKUP


@pytest.fixture
def suite():
    variants = {"before": before, "after": lambda text: "spam" if text[-1] in "13" else "ham"}
    return suite_of(
        None, variants=variants, cases=[case | {"cost": MARKUP} for case in CASES], slices=["cases.cost"]
    )


def test_an_error_is_no_failure_and_an_unknown_cost_is_not_zero(suite):
    report = run(suite)
    results = report.to_pandas()
    assert list(results["outcome"]) == ["passed", "failed", "errored", "failed"]
    assert list(results["passed"]) == [True, False, pd.NA, False]
    assert results["cost"].isna().all() and set(results["cases.cost"]) == {MARKUP}
    assert list(report.to_pandas("failures")["case_id"]) == ["2", "4"]
    assert report.to_pandas("ranking")["count"].sum() == 2
    rate = report.to_pandas("metrics").set_index("metric").loc["pass_rate"]
    assert (rate["hits"], rate["n"], rate["ungraded"]) == (1, 3, 1)
    assert pickle.loads(pickle.dumps(report)).to_pandas().equals(results)
    with pytest.raises(BadInput, match='Did you mean "failures"'):
        report.to_pandas("failure")


def test_compare_takes_names_reports_or_a_folder_and_users_text_stays_text(suite):
    reports = run(suite, "before"), run(suite, "after")
    ways = [
        compare(suite, "before", "after"),
        compare(suite),
        compare(*reports),
        compare(suite.save("s"), *reports),
    ]
    assert [comparison.fixed for comparison in ways] == [["2", "4"]] * 4
    assert list(ways[0].to_pandas("cases")["change"]) == ["fixed", "fixed"]
    assert "+    return 'spam' if text[-1] in '13' else 'ham'" in ways[0].edits[-1].diff
    for shown in (reports[0], ways[0]):
        assert len(repr(shown)) < 400
        assert "&lt;script&gt;" in shown._repr_html_()
        assert not re.search("<(script|style|link)", shown._repr_html_())


def test_a_comparison_says_when_a_variant_has_changed_since_its_run(kernel):
    notebook = kernel("WORD = 'spam'\nanswer = lambda text: WORD")
    suite = suite_of(None, variants={"before": before, "after": notebook.names["answer"]})
    run(suite, "before"), run(suite, "after"), notebook.run("WORD = 'ham'")
    said = "after-1 is out of date: the function changed."
    assert compare(suite, "before", "after").warnings[0] == said


def test_the_page_has_every_public_name_parameter_and_column(suite):
    for name in eval_pipeline.__all__:
        value = getattr(eval_pipeline, name)
        methods = vars(value).items() if name in ("Suite", "Report", "Comparison", "Verification") else ()
        called = {f"{name}.{key}": method for key, method in methods if key[0] != "_" and callable(method)}
        if name not in ("BadInput", "Report", "Comparison", "Verification", "Improvement", "trace"):
            called[name] = value
        assert f"`{name}" in PAGE
        for title, function in called.items():
            parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
            assert (
                f"`{title}({', '.join('**' * (p.kind is p.VAR_KEYWORD) + p.name for p in parameters)})`"
                in PAGE
            )
            assert function.__doc__ and all(p.annotation is not p.empty for p in parameters)
    assert [f.name for f in fields(RunOptions) if f"`{f.name}`" not in PAGE] == []
    made = {"report": run(suite), "comparison": compare(run(suite), run(suite, "after"))}
    tables = re.findall(
        r"^\| `(\w+\.to_pandas\(.*?\))` \|.*\|(.*)\|$", PAGE.partition("## Reference")[0], re.M
    )
    assert len(tables) == 9
    for call, listed in tables:
        theirs = (*CASES[0], "cases.cost" if "cost" in listed else "cost")
        own = [c.removeprefix("verdict") or c for c in eval(call, made) if c not in theirs]
        assert own == re.findall("`(.+?)`", listed)


@pytest.mark.slow
def test_the_page_s_example_runs_inside_an_event_loop_with_no_warning(kernel):
    async def cell():
        return kernel(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1]).names

    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", RuntimeWarning)
        names = asyncio.run(cell())
        gc.collect()
    assert [str(warning.message) for warning in warned if warning.category is RuntimeWarning] == []
    assert (list(names["failures"]["text"]), len(names["comparison"].fixed)) == (["It is late"], 1)
    assert evaluate("routing", "after").cases.reused == 2


@pytest.mark.slow
def test_evaluate_excuses_a_function_s_own_cache_and_says_what_it_cannot_know(caplog):
    cache, db = {}, sqlite3.connect(":memory:")
    variants = {"cached": lambda text: cache.setdefault(text, "spam"), "unknown": lambda text: db and "ham"}
    suite = suite_of(None, variants=variants, checks={"right": lambda output, label: db and output == label})
    assert [evaluate(suite, limit=limit).run.name for limit in (2, 4)] == ["cached-1", "cached-1"]
    cache["message 1"] = "ham"
    assert evaluate(suite).run.name == "cached-2"
    reports = [evaluate(suite, "unknown"), evaluate(suite, "unknown")]
    assert [report.run.name for report in reports] == ["unknown-1", "unknown-2"]
    said = "whether the variant unknown has changed, since it uses db, an object of the type Connection"
    assert said in reports[1].warnings[0] and said in caplog.text
    assert compare(suite, "cached-1", "unknown").fixed == ["2", "4"]
