"""A number that cannot be meant is refused by name, before anything is called or removed."""

import json

import pytest

ABSURD = ["nan", "inf", "-inf", "-1", "1e300", "9" * 30]
N = "<number>"
PYTHON = {"type": "python", "function": "agent.py:answer"}
OPENAI = {"type": "openai", "model": "gpt-4o-mini"}
HTTP = {"type": "http", "url": "http://service.invalid"}
MODEL = {"model": "claude-haiku-4-5"}


def variant(base, **keys):
    return {"variants": {"mine": base | keys}}


def check(kind, **keys):
    return {"checks": {"mine": {"type": kind, **keys}}}


def cases(**keys):
    return {"cases": {"file": "labels.csv", "input": ["text"], **keys}}


SETTINGS = [
    *((key, {"run": {key: N}}) for key in ("concurrency", "repeats", "must_pass", "max_cost", "partitions")),
    *((key, variant(PYTHON, **{key: N})) for key in ("timeout", "max_cost_per_call")),
    *(
        (key, variant(OPENAI, **{key: N}))
        for key in ("max_tokens", "max_steps", "max_tool_output", "temperature")
    ),
    *((key, variant(HTTP, **{key: N})) for key in ("attempts", "max_cost_per_call")),
    *(
        (key, variant(OPENAI, user=MODEL | {"prompt": "Ask.", key: N}))
        for key in ("max_turns", "max_message_bytes")
    ),
    *((key, check("limits", **{key: N})) for key in ("steps", "tokens", "cost", "seconds")),
    *(
        (key, check("judge", **MODEL, rubric="Kind.", **{key: N}))
        for key in ("max_tokens", "timeout", "turn")
    ),
    ("relative", check("number", expected="id", relative=N)),
    ("relative", check("fields", expected="label", relative={"total": N})),
    ("threshold", check("overlap", expected="label", threshold=N)),
    ("k", check("retrieval", expected="label", k=N)),
    ("timeout", check("executed", command="true", timeout=N)),
    ("holdout", cases(holdout=N)),
    ("skip_lines", cases(skip_lines=N)),
    ("min_per_value", cases(columns={"label": {"values": ["spam", "ham"], "min_per_value": N}})),
    ("harm", {"modes": {"rude": {"harm": N}}}),
    ("input", {"prices": {"house": {"input": N, "output": 1}}}),
    ("cache_read", {"prices": {"house": {"input": 1, "output": 1, "cache_read": N}}}),
    *((key, {"follow": {"folder": ".", key: N}}) for key in ("sample", "minutes")),
]
OPTIONS = [
    *(["run", flag] for flag in ("--limit", "--repeats", "--concurrency", "--workers", "--max-cost")),
    ["runs", "--prune", "--keep"],
    ["runs", "--prune", "--older-than"],
    ["report", "--against", "mine-1", "--max-broken"],
    ["annotate", "2", "--note", "Rude.", "--step"],
    ["judge", "rude", "--max-cost"],
    ["review", "--port"],
    ["ui", "--port"],
    ["ui", "--review-port"],
]


@pytest.mark.parametrize(("key", "sections"), SETTINGS, ids=[key for key, _ in SETTINGS])
def test_a_setting(project, key, sections):
    settings = json.loads((project.folder / "suite.yaml").read_text(encoding="utf-8")) | sections
    for number in [*ABSURD, ".nan", ".inf"]:
        project.write("suite.yaml", json.dumps(settings, indent=1).replace(f'"{N}"', number))
        problems = project.json("check", exit_code=2)["problems"]
        assert any(key in (problem["column"] or "").split(".") for problem in problems), (number, problems)


@pytest.mark.parametrize("words", OPTIONS, ids=" ".join)
def test_an_option(project, words):
    for number in ABSURD:
        result = project.cli(*words, number)
        assert (result.exit_code, words[-1] in result.stderr) == (2, True), (number, result.output)
    assert project.calls == []


def test_the_refusal_is_json_where_that_was_asked_for(project):
    [problem] = project.json("runs", "--prune", "--older-than", "nan", exit_code=2)["problems"]
    assert problem["message"] == "--older-than must be a number from 0 up to 1,000,000,000."
