import gzip
import json

import pytest

from eval_pipeline.labels.load import load_suite
from eval_pipeline.review.open_suite import OpenSuite
from eval_pipeline_tests.support.reviewing import served

SECRET = "zqheld"
CASES = {"file": "labels.csv", "input": ["text"], "holdout": "split = 'test'"}
WORDS = 'return "spam" if "prize" in text else "ham"'


def split(project, n=100, held=30):
    """Of every ten cases two are prizes, three are parcels, which `WORDS` misses, and five are ham."""
    kinds = [("prize", "spam")] * 2 + [("parcel", "spam")] * 3 + [("lunch", "ham")] * 5
    rows = [
        (f"{mark}{i}", f"{kinds[i % 10][0]} {mark}{i}", kinds[i % 10][1], "test" if i < held else "dev")
        for i in range(n)
        for mark in [SECRET if i < held else "open"]
    ]
    project.labels(rows, header=("id", "text", "label", "split"))
    project.configure(cases=CASES, modes={"parcels": {"when": "has_word(text, 'parcel')"}})
    project.agent(WORDS)
    return rows


def test_a_share_is_stable_as_cases_come_and_go(project):
    project.configure(cases=CASES | {"holdout": 0.3})
    project.cases(1000)
    many = load_suite(project.folder).holdout
    project.cases(100)
    few = load_suite(project.folder)
    assert 260 < len(many) < 340 and few.holdout == many & {case.id for case in few.cases}


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (30, "above 0 and below 1"),
        (True, "above 0 and below 1"),
        ("0.3", "not true or false"),
        ("splt = 'test'", "splt"),
        ("text = 'nothing'", "holds out no case"),
        ("text is not null", "holds out every case"),
    ],
)
def test_a_holdout_that_cannot_be_meant_is_refused(project, rule, words):
    project.configure(cases=CASES | {"holdout": rule})
    refused = project.cli("check")
    assert (refused.exit_code, words in refused.stderr, "cases.holdout" in refused.stderr) == (2, True, True)


def test_a_fix_that_memorises_the_shown_cases_is_caught_and_a_real_one_holds(project):
    split(project)
    project.configure(gates=["pass_rate >= 0.95"])
    project.run(name="before")
    shown = [failure["inputs"]["text"] for failure in project.json("failures")]
    project.agent(f'if text in {shown!r}:\n    return "spam"\n{WORDS}')
    project.run(name="memorised")
    project.agent('return "ham" if "lunch" in text else "spam"')
    project.run(name="mended")

    report = project.json("report", "memorised")
    held = report["holdout"]
    assert (len(shown), report["metrics"]["pass_rate"]["value"], held["metrics"]["pass_rate"]["value"]) == (
        21,
        1,
        0.7,
    )
    assert (held["cases"], held["systems"], report["cases"]["total"]) == (30, 3, 100)
    assert (report["gates"][0]["status"], report["gates"][0]["value"]) == ("fail", 0.91)
    assert "It passes clearly less often" in project.cli("report", "memorised").stdout

    assert (
        "The gain did not carry over to the holdout" in project.cli("compare", "before", "memorised").stdout
    )
    for run, gain, fixed in (("memorised", "did not carry over", 0), ("mended", "holds", 9)):
        held = project.json("compare", "before", run, "--target", "parcels")["holdout"]
        assert (held["gains"], held["fixed"]) == ({"parcels": gain, "pass_rate": gain}, fixed)


def test_a_case_that_breaks_only_in_the_holdout_fails_the_gate_unnamed(project):
    split(project)
    project.run(name="before")
    project.agent(f'if text == "prize {SECRET}1":\n    return "ham"\n{WORDS}')
    project.run(name="after")
    gated = project.json("compare", "before", "after", "--max-broken", "0", exit_code=1)
    assert (gated["broken"], gated["max_broken"]["counted"], gated["holdout"]["broken"]) == (
        [],
        ["held out 1"],
        1,
    )
    assert "but 1 case that passed now fails" in project.cli("compare", "before", "after").stdout


@pytest.mark.slow
def test_no_output_page_or_prompt_holds_a_held_out_case_without_the_flag(project, model_server, tmp_path):
    model_server.script = lambda request: {"reason": "no", "verdict": "fail", "mode": "odd", "modes": []}
    rows = split(project, 40, 20)
    project.configure(cases=CASES | {"holdout": None, "slices": ["id"]}, modes={"odd": {}})
    project.agent(
        'if text.endswith("d9"):\n    raise KeyError(text)\nreturn "ham" if "parcel" in text else text'
    )
    project.run(name="earlier")
    project.cli("annotate", f"{SECRET}2", "open22", "--mode", "odd", "--note", "seen")
    judge = {"type": "judge", "model": "claude-haiku-4-5", "rubric": "Is it kind?"}
    project.configure(
        cases=CASES | {"slices": ["id"]},
        checks={"verdict": {"type": "label", "expected": "label"}, "kind": judge},
        triage={"model": "claude-haiku-4-5"},
    )
    assert project.json("run", "--dry-run", "--fresh")["parts"][1]["calls"] == 40
    project.run(name="later")
    asked = [request.prompt for request in model_server.requests]
    judged = [prompt for prompt in asked if "<output-" in prompt]
    assert len(judged) == 39 and len(asked) > 39

    out = tmp_path / "out"
    said = [json.dumps(vars(r), default=str) for r in model_server.requests if r.prompt not in judged]
    for command in (
        *(("report", run, *flags) for run in ("earlier", "later") for flags in ((), ("--json",))),
        *(
            ("report", "--against", "earlier", "--max-broken", "0", f"--{kind}", f"{out}.{kind}")
            for kind in ("html", "markdown", "junit")
        ),
        *(("compare", "earlier", "later", "--max-broken", "0", flag) for flag in ("--all", "--json")),
        *(
            ("sql", f"from {table}", "--json")
            for table in ("cases", "results", "grades", "failures", "annotations")
        ),
        ("failures", "earlier", "--json"),
        ("brief",),
        ("runs", "--json"),
        ("audit", "--json"),
        ("export", "--out", f"{out}.csv"),
        ("annotations", "--export", f"{out}.sheet.csv"),
        ("pin", "--out", f"{out}.jsonl"),
    ):
        done = project.cli(*command)
        assert done.exit_code != 2 and "Traceback" not in done.output, (command, done.output)
        said.append(done.output)
    with served(OpenSuite(project.folder)) as site:
        pages = "suites report ranking cases?show=all labels?unblind=1 relabel audit"
        pages += " compare team second brief.md fix?id=open21"
        said += [site.get(f"/{page}").body.decode() for page in pages.split()]
        assert [site.get(page, id=f"{SECRET}2").status for page in ("/case", "/fix", "/pair")] == [400] * 3
    said += [path.read_text(encoding="utf-8") for path in tmp_path.glob("out.*")]
    assert [text[max(0, at - 200) : at + 50] for text in said if (at := text.find(SECRET)) >= 0] == []

    warnings = " ".join(project.json("report")["warnings"])
    assert (
        "1 case of the holdout errored, with KeyError" in warnings
        and "annotated 1 case of the holdout" in warnings
    )
    for refused in (
        ("annotate", rows[0][0], "--note", "x"),
        ("run", "--case", rows[0][0]),
        ("pack", "--out", out),
    ):
        assert "holdout" in project.cli(*refused).stderr
    for verb, name in (("export", "a.csv"), ("pin", "b.jsonl"), ("pack", "c.jsonl.gz")):
        assert project.cli(verb, "--with-holdout", "--out", tmp_path / name).exit_code == 0
        content = (tmp_path / name).read_bytes()
        assert SECRET.encode() in (gzip.decompress(content) if verb == "pack" else content)
    assert project.json("sql", "select count(*) n from cases", "--with-holdout") == [{"n": 40}]
    assert "no case that is graded in both" in project.cli("compare", f"{out}.jsonl", "later").stdout
    assert "Holdout, 19 of 20 cases paired" in project.cli("compare", tmp_path / "b.jsonl", "later").stdout
