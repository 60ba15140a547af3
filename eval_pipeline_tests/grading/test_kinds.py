"""Each kind of check through a whole run, written as the manual writes it."""

import re
from pathlib import Path
from typing import get_args

import pytest
from ruamel.yaml import YAML

from eval_pipeline.grading.check import Check
from eval_pipeline.grading.checks.kinds import CHECKS

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = "\n".join((DOCS / page).read_text(encoding="utf-8") for page in ("checks.md", "judges.md"))
REFERENCE = (DOCS / "suite-yaml.md").read_text(encoding="utf-8").partition("\n## `checks`")[2]
KINDS = {get_args(kind.model_fields["type"].annotation)[0]: kind for kind in CHECKS}
WRITTEN = {
    name: settings
    for block in re.findall(r"```yaml\n(.*?)```", MANUAL, re.S)
    for name, settings in YAML(typ="safe").load(block).get("checks", {}).items()
}

AGENT = """
from eval_pipeline import trace

def answer(text):
    good = text == "good"
    for tool in ["search", "verify_user", "book", "refund"] if good else ["refund"] * 7:
        trace.tool_call(tool, {"order_id": 7 if good else 8, "currency": "SGD"}, "Call 6555 0101")
    trace.usage(input_tokens=10, usd=0)
    trace.event("security" if good else "other")
    trace.step("plan", "a budget" if good else "none")
    trace.step("first", {"level": "high"})
    trace.step("second", {"level": "high" if good else "low"})
    if good:
        return dict(city="oslo", reference="ORD-123456", tags=["a", "b"], reward=1, net=10, tax=2,
                    advice="Call 6555 0101", citations=["1.1"], verdict="scam", confidence=0.9, total=12)
    return dict(city="Rome", reference="x", tags=["c"], reward=0, advice="I guarantee it: call 6555 0177",
                citations=["1.2"], verdict="not_scam", confidence=0.9)
"""
LABELS = {
    "verdict": "scam",
    "city": "Oslo",
    "keywords": "oslo; ord",
    "total": "12",
    "tags": "a, b",
    "invoice": '{"net": 10, "total": 12}',
    "order_id": "7",
    "actions": "book",
    "kind": "injection",
    "level": "high",
    "fact": "40 W",
}
RUN = (
    "verdict city mentions no_promise reference total tags well_formed invoice reward adds_up looked_up "
    "verified_first right_order did_the_job no_loop cheap raised_alarm plan_has_budget reviewers_agree "
    "nothing_invented backed"
)


@pytest.mark.parametrize("name", sorted(KINDS.keys() - {"recorded_score", "no_tool_errors"}))
def test_the_manual_shows_each_kind_and_the_reference_names_its_keys(name):
    shown = [KINDS[name](**settings) for settings in WRITTEN.values() if settings["type"] == name]
    assert shown
    own = KINDS[name].model_fields.keys() - Check.model_fields.keys()
    entry = REFERENCE.partition(f"### `type: {name}`")[2].partition("\n#")[0]
    assert [key for key in own if not re.search(rf"^(- |It (also )?takes .*)`{key}`", entry, re.M)] == []


def test_the_manuals_checks_pass_a_good_agent_and_fail_a_bad_one(project):
    project.write("agent.py", AGENT)
    project.write("manual.md", "## 1.1 Power\nIt draws 40 W.\n## 1.2 Fuse\nNone.\n")
    project.write("kb/empty.md", "")
    project.labels([(text, text, *LABELS.values()) for text in ("bad", "good")], ("id", "text", *LABELS))
    project.configure(checks={name: WRITTEN[name] for name in RUN.split()})
    bad, good = project.analyse().grades
    assert {name: grade.reason for name, grade in good.grades.items() if grade.outcome != "passed"} == {}
    assert {name: grade.outcome for name, grade in bad.grades.items() if grade.outcome != "failed"} == {}
    assert all(grade.reason for grade in bad.grades.values())


def test_the_manuals_function_grades_a_run_and_is_called_again_only_when_edited(project):
    source = re.search(r"```python\n(def fits.*?)```", MANUAL, re.S)[1]
    logged = source.replace("    words =", "    open('graded.log', 'a').write('x')\n    words =")
    project.write("checks.py", logged)
    project.agent('return "word " * 12')
    project.labels([(1, "a", 2), (2, "b", 1)], ("id", "text", "max_words"))
    project.configure(checks={"fits": WRITTEN["fits"]})
    for _ in range(2):
        assert [graded.outcome for graded in project.analyse().grades] == ["passed", "failed"]
    assert (project.folder / "graded.log").read_text(encoding="utf-8") == "xx"
    project.edit("checks.py", "<=", ">")
    assert [graded.outcome for graded in project.analyse().grades] == ["failed", "passed"]
    assert len(project.calls) == 2


def test_trajectory_checks_are_ungraded_without_a_trace(project):
    project.labels([(1, "a", *LABELS.values())], ("id", "text", *LABELS))
    project.labels([(1, "answer")], ("id", "output"), "outputs.csv")
    names = [
        "looked_up",
        "verified_first",
        "right_order",
        "did_the_job",
        "no_loop",
        "cheap",
        "reviewers_agree",
    ]
    project.configure(
        variants={"logged": {"type": "recorded", "file": "outputs.csv"}},
        checks={name: WRITTEN[name] for name in [*names, "raised_alarm"]},
    )
    assert {grade.outcome for grade in project.analyse().grades[0].grades.values()} == {"ungraded"}
