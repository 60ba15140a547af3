import pytest

from eval_pipeline.grading.checks.functions import Function, returned_grade
from eval_pipeline.records.problems import BadInput, CallError
from eval_pipeline_tests.support.items import call, item, said, verdicts

SOURCE = """
def short(output, limit, slack=0):
    assert output != "rude", "it is rude"
    assert output != "bare"
    return len(output) <= int(limit) + slack, f"{len(output)} letters"

def searched(tools):
    return "search" in tools
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "checks.py").write_text(SOURCE, encoding="utf-8")
    return tmp_path


def test_a_function_passes_fails_or_crashes(folder):
    check = Function(type="python", function="checks.py:short", args={"slack": 1})
    items = [
        item(out, row={"limit": "2"}, pinned=check.pin(folder)) for out in ("abc", "abcd", "rude", "bare", 5)
    ]
    *grades, crash = verdicts(check, folder, *items)
    assert list(map(said, grades)) == [
        "passed: 3 letters",
        "failed: 4 letters",
        "failed: it is rude",
        'failed: assert output != "bare" does not hold',
    ]
    assert isinstance(crash, CallError)
    assert crash.cause.startswith("TypeError")


@pytest.mark.parametrize(
    ("returned", "grade"),
    [
        (False, "failed: f returned False"),
        (0.8, "passed"),
        ({"score": 0.5, "reason": "half"}, "failed: score 0.5 is under 0.8: half"),
        ({"passed": True}, "passed"),
        (None, "ungraded: f returned None"),
        ("no", 'ungraded: f returned "no". Return True, False or a score, alone or with a reason.'),
    ],
)
def test_what_a_function_may_return(returned, grade):
    assert said(returned_grade(returned, "f", 0.8)) == grade


def test_only_its_source_and_its_arguments_make_a_new_question(folder):
    check = Function(type="python", function="checks.py:short")

    def question(**row):
        return check.question(item("abc", row=row, pinned=check.pin(folder)))

    first = question(limit=2, note="a")
    assert question(limit=2, note="b") == first != question(limit=3, note="a")
    (folder / "checks.py").write_text(SOURCE.replace("<=", "<"), encoding="utf-8")
    assert question(limit=2, note="a") != first
    assert said(question(limits=2)).endswith('takes "limit", which is no column. Did you mean "limits"?')


def test_a_function_of_the_tools_is_ungraded_without_a_trace(folder):
    check = Function(type="python", function="checks.py:searched")
    pinned = check.pin(folder)
    assert said(check.question(item("x", pinned=pinned))) == "ungraded: the variant reported no trace"
    assert check.question(item("x", trace=[call("a")], pinned=pinned))["arguments"] == {"tools": ["a"]}


def test_a_misspelt_function_is_bad_input(folder):
    with pytest.raises(BadInput, match='Did you mean "short"'):
        Function(type="python", function="checks.py:shorts").pin(folder)
