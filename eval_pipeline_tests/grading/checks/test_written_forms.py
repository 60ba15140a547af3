import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eval_pipeline.expressions.words import has_word
from eval_pipeline.grading.checks.answers import Contains, Exact, Regex
from eval_pipeline.grading.checks.citations import Citation
from eval_pipeline.grading.checks.executed import Executed
from eval_pipeline.grading.checks.fields import Fields
from eval_pipeline.grading.checks.grounding import Grounded
from eval_pipeline.grading.checks.labels import Label
from eval_pipeline.grading.checks.scores import Overlap, Score
from eval_pipeline.grading.checks.tool_calls import ExpectedCalls, ToolArgs
from eval_pipeline.suite.suite_file import read_suite_file
from eval_pipeline.tables.cells import as_json, as_number
from eval_pipeline_tests.support.items import call, item, said, value_of, verdicts

EXACT = Exact(type="exact", expected="gold")
FIELDS = Fields(type="fields", expected="gold")
OVERLAP = Overlap(type="overlap", expected="gold")
BANNED = Contains(type="contains", expected="gold", need="none")
CALLS = ExpectedCalls(type="expected_calls", expected="gold")
LABEL = Label(type="label", expected="gold", match_case=True)


def outcome(check, got, label=None, **more):
    return check.grade(item(got, expected=label, **more)).outcome


def objects(items):
    return np.array(items, dtype=object)


@pytest.mark.parametrize(
    "kind", [list, tuple, set, frozenset, np.array, objects, lambda x: list(np.array(x))]
)
def test_a_list_that_pandas_wrote_is_a_list(tmp_path, kind):
    tags = ["kite", "it's free", *(f"a long name {n}" for n in range(8))]
    pd.DataFrame({"tags": [kind(tags)]}).to_csv(tmp_path / "tags.csv")
    cell = pd.read_csv(tmp_path / "tags.csv")["tags"][0]
    assert sorted(as_json(cell)) == sorted(tags)
    assert said(BANNED.grade(item("Yes, it's free", expected=cell))) == 'failed: contains "it\'s free"'
    assert outcome(OVERLAP, ", ".join(tags), cell) == outcome(OVERLAP, cell, tags) == "passed"
    assert outcome(EXACT, "kite", cell) == "passed"


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("[ 1.   2.5 -3.   nan]", [1, 2.5, -3, None]),
        ("[[1 2]\n [3 4]]", [[1, 2], [3, 4]]),
        ("(1,)", [1]),
        ("set()", []),
        ("{'a': array(['x', 'y'], dtype='<U1'), 1: np.True_}", {"a": ["x", "y"], "1": True}),
        ("[{'a': None}\n {'a': np.float64(1e-05)}]", [{"a": None}, {"a": 1e-5}]),
    ],
)
def test_a_json_column_takes_what_python_prints(cell, value):
    assert as_json(cell) == value


@pytest.mark.parametrize(
    "cell",
    ["['a' 'b' ... 'z']", "['a', 'b'", "[a, b]", "[1,000]", "[1-2]", "['a''b']", "(1)", "{'a': 1, 'a': 2}",
     "[len('a')]", "['a'], ['b']", "[" * 500 + "'a'" + "]" * 500],
)  # fmt: skip
def test_a_json_column_refuses_what_python_does_not_print(cell):
    with pytest.raises(ValueError, match=r"is not JSON|nest"):
        as_json(cell)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(
        st.recursive(
            st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | st.text(),
            lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
            max_leaves=6,
        )
    )
)
def test_any_printed_list_reads_back(value):
    assert as_json(repr(tuple(value))) == value


@pytest.mark.parametrize("check", [BANNED, OVERLAP])
def test_a_list_that_numpy_shortened_is_ungraded(check):
    assert said(check.grade(item("k", expected="['a' ... 'z']"))).endswith(
        'whole list. Write it as ["a", "b"]'
    )


@pytest.mark.parametrize(
    ("check", "got", "label", "grade"),
    [
        (EXACT, "1", "(1, 2)", "failed"),
        (EXACT, "(1, 2)", "[1, 2]", "failed"),
        (EXACT, "('a', 'b')", "['a', 'b']", "failed"),
        (EXACT, "['a']", ["['a']", "a"], "passed"),
        (EXACT, {"a": True}, "{'a': True}", "passed"),
        (EXACT, -1000, "−1,000", "passed"),
        (EXACT, 103, "10³", "failed"),
        (Label(type="label", expected="gold"), "103", "10³", "failed"),
        (BANNED, "1 and 2", "(1, 2)", "passed"),
        (OVERLAP, "[kite, owl]", "owl, kite", "passed"),
        (OVERLAP, "(1, 2)", "[1. 2.]", "passed"),
        (FIELDS, "{'n': 5}", "{'n': 5.0}", "passed"),
        (EXACT, "```sql\nSELECT 1\n```", "SELECT 1", "passed"),
        (EXACT, '```json\n{"n":5}\n```', '{"n": 5}', "passed"),
        (EXACT, "Not this:\n```\n5\n```", "5", "failed"),
        (OVERLAP, 'Tags:\n```json\n["owl"]\n```', "owl", "passed"),
        (FIELDS, '```json\n{"n": 5}\n```\nor\n```json\n{"n": 6}\n```', {"n": 5}, "failed"),
    ],
)
def test_answers_are_graded_as_they_are_written(check, got, label, grade):
    assert outcome(check, got, label) == grade


def test_number_cells_are_read_whole():
    assert as_number("–1,00,000") == -100_000
    with pytest.raises(ValueError, match="not a number"):
        as_number("10³")


def test_citations_may_be_a_printed_list():
    sources = {"found": "[{'id': 'a', 'text': 'one'}, {'id': 'b', 'text': 'two'}]"}
    check = Citation(type="citation", expected="gold")
    assert outcome(check, "['a', 'b']", "['b' 'a']", inputs=sources) == "passed"


FENCES = [
    "```{}\n{}\n```",
    "Here:\r\n```{}\r\n{}\r\n```\r\nDone.",
    "1. Save this:\n    ```{}\n    {}\n    ```\n2. Done.",
    "- ```{}\n  {}\n  ```",
    "Here it is: ```{}\n{}\n```",
    "Here:\n~~~{}\n{}\n~~~",
    "```{}\n{}\n````",
    "```{}\n{}```",
    "Here:\n```{}\n{}",
]


@pytest.mark.parametrize("fence", [*FENCES, "```{} {}```"])
def test_fenced_json_has_fields(fence):
    answer = fence.format("json", '{"n": 5}')
    assert (outcome(FIELDS, answer, {"n": 5}), outcome(FIELDS, answer, {"n": 6})) == ("passed", "failed")
    assert value_of("output.n", output=answer) == 5


def test_fenced_code_runs_without_its_indent(tmp_path):
    check = Executed(type="executed", command="{python} {file}", expected="gold")
    answers = [fence.format("python", "print(4)") for fence in FENCES]
    answers += ['"""\nTitle\n~~~~~\n"""\nprint(4)', "1. Run:\n   ```\n   if True:\n       print(4)\n   ```"]
    items = [item(answer, expected="4", pinned=check.pin(tmp_path)) for answer in answers]
    assert list(map(said, verdicts(check, tmp_path, *items))) == ["passed"] * len(answers)


def test_indented_code_that_ran_before_keeps_its_stored_verdict():
    asked = Executed(type="executed", command="cat").question(item("  ```sql\n  SELECT 1\n  ```", pinned={}))
    assert asked["output"] == "  SELECT 1\n"


@pytest.mark.parametrize(("one", "other"), [("NFC", "NFD"), ("NFD", "NFC")])
@pytest.mark.parametrize("word", ["crème", "한국"])
def test_accents_match_however_they_are_encoded(one, other, word):
    a, b = unicodedata.normalize(one, word), unicodedata.normalize(other, word)
    passage = {"found": [{"id": b, "text": b}]}
    grades = [
        *(outcome(check, a, b) for check in (EXACT, OVERLAP, LABEL)),
        *(outcome(check, {a: [a]}, {b: [b]}) for check in (EXACT, FIELDS)),
        outcome(Contains(type="contains", value=b, whole_words=True), f"the {a}."),
        outcome(Regex(type="regex", pattern=f"^{b}$"), a),
        outcome(Grounded(type="grounded", what="citations"), f"[{a}]", pinned={"notes.md": b}),
        outcome(Citation(type="citation", fact="fact"), f"[{a}]", inputs=passage, fact=a),
        outcome(CALLS, None, [{"name": "find", "args": {"q": b}}], trace=[call("find", q=a)]),
    ]
    assert grades == ["passed"] * len(grades)
    assert len(LABEL.classes([a, b])) == 1
    assert has_word(f"the {a}", b)
    assert value_of(f'has_word(a, b) and a = b and c."{b}" = 1', a=a, b=b, c={a: 1}) is True


def test_a_letter_is_not_found_in_its_accented_form():
    assert outcome(BANNED, "cafe\u0301", "cafe") == "passed"


@pytest.mark.parametrize("cell", [None, "", "nan", "NaN", "<NA>", float("nan")])
def test_a_score_that_was_not_given_is_ungraded(cell):
    assert said(Score(type="score").grade(item(cell))).startswith("ungraded: there is no score: output is")


@pytest.mark.parametrize(
    "entry",
    [
        *(
            {"name": "book", key: {"seat": "2A"}}
            for key in ("args", "kwargs", "parameters", "input", "params")
        ),
        {"tool_name": "book", "tool_input": "{'seat': '2A'}"},
        {"id": "c1", "type": "function", "function": {"name": "book", "arguments": '{"seat": "2A"}'}},
        {"function": {"name": "book"}, "arguments": {"seat": "2A"}},
        {"function": "book", "arguments": {"seat": "2A"}, "parse_error": None},
        {"name": "book", "args": {"day": 1}, "kwargs": {"seat": "2A"}},
        {"name": "book", "arguments": {"seat": "2A", "why": "asked"}, "compare_args": ["seat"]},
    ],
)
def test_an_expected_call_keeps_its_arguments_in_every_spelling(entry):
    grades = [
        CALLS.grade(item(expected=repr([entry]), trace=[call("book", seat=s, day=1)])) for s in ("2A", "9F")
    ]
    assert list(map(said, grades)) == ["passed", 'failed: in the call to book, seat is "9F", expected "2A"']


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"name": "book", "seat": "2A"}, 'unknown key "seat". Put arguments under "arguments"'),
        ({"function": {"name": "book", "argumnts": {"seat": "2A"}}}, 'unknown key "argumnts"'),
        ({"name": "book", "args": ["2A"]}, "Give each argument its name"),
        ({"arguments": {"seat": "2A"}}, "does not name one tool"),
    ],
)
def test_an_expected_call_that_is_not_understood_says_how_to_mend_it(entry, reason):
    grade = CALLS.grade(item(expected=[entry], trace=[call("book", seat="9F")]))
    assert grade.outcome == "ungraded"
    assert reason in grade.reason


@pytest.mark.parametrize(("ignore", "grade"), [([], "failed"), ("final_result", "passed")])
def test_a_frameworks_own_tool_can_be_ignored(ignore, grade):
    check = ExpectedCalls(type="expected_calls", expected="gold", allow_extra=False, ignore=ignore)
    assert outcome(check, None, "book", trace=[call("book"), call("final_result")]) == grade
    assert outcome(check, None, "book, final_result", trace=[call("book")]) == grade


@pytest.mark.parametrize(
    ("got", "label", "grade"),
    [
        (1234, "01234", "failed"),
        ("01234", 1234, "failed"),
        (6561234567, "+6561234567", "failed"),
        (3.1, "3.10", "failed"),
        ("3.10", 3.1, "passed"),
        (3, "3.0", "passed"),
        (1250.5, "1,250.50", "passed"),
        ("2024-01-05", "2024-01-05T00:00:00", "passed"),
        ("2024-01-05 10:30:00", "2024-01-05T10:30:00", "passed"),
        ("2024-01-05", "2024-01-05T10:30:00", "failed"),
    ],
)
def test_a_code_is_no_number_and_a_date_is_its_midnight(got, label, grade):
    calls = [{"name": "set", "arguments": {"v": label}}]
    assert [
        *(outcome(check, {"v": got}, {"v": label}) for check in (EXACT, FIELDS)),
        outcome(CALLS, None, calls, trace=[call("set", v=got)]),
    ] == [grade] * 3


def test_a_cell_may_be_an_amount_but_keeps_its_leading_zero():
    built = Fields(type="fields", expected="{'total': total}")
    assert outcome(EXACT, 12.5, "12.50") == outcome(built, {"total": 12.5}, {"total": "12.50"}) == "passed"
    loose = Fields(type="fields", expected="gold", tolerance=0.01)
    assert outcome(EXACT, 1234, "01234") == outcome(loose, {"zip": 1234}, {"zip": "01234"}) == "failed"


def test_a_dataframes_date_is_found_in_prose():
    check, day = Contains(type="contains", expected="gold"), pd.Timestamp("2024-01-05").isoformat()
    assert [outcome(check, f"Due 2024-01-0{n}.", day) for n in (5, 6)] == ["passed", "failed"]


def test_a_value_in_suite_yaml_keeps_its_last_zero(tmp_path):
    (tmp_path / "suite.yaml").write_text(
        "cases: {file: a.csv}\nvariants: {v: {type: recorded, file: a.csv}}\nchecks:\n"
        "  a: {type: contains, value: 3.10}\n  b: {type: contains, value: [3.10, 3.0]}\n"
        "  c: {type: fields, value: {total: 12.50}}\n"
    )
    checks = read_suite_file(tmp_path).settings.checks
    assert [check.value for check in checks.values()] == ["3.10", ["3.10", 3.0], {"total": 12.5}]


@pytest.mark.parametrize(
    ("keys", "grade"),
    [({}, "failed"), ({"allow_extra": True}, "passed"), ({"only": ["book"]}, "passed")],
)
def test_an_empty_list_expects_no_call(keys, grade):
    check = ExpectedCalls(type="expected_calls", expected="gold", **keys)
    assert outcome(check, None, "[]", trace=[call("refund")]) == grade
    assert outcome(check, None, [], trace=[]) == "passed"


@pytest.mark.parametrize(
    ("arguments", "grade"),
    [
        ({"city": "Oslo"}, "passed"),
        ({"city": "Oslo, NO", "unit": "C", "at": {"day": 1}}, "passed"),
        (
            {"city": "Oslo", "unit": "F"},
            'failed: in the call to weather, unit is "F", expected one of ["C", ""]',
        ),
        ({}, 'failed: in the call to weather, city is nothing, expected one of ["Oslo", "Oslo, NO"]'),
    ],
)
def test_an_argument_may_have_choices_as_in_bfcl(arguments, grade):
    label = [{"weather": {"city": ["Oslo", "Oslo, NO"], "unit": ["C", ""], "at": [{"day": [1, 2]}, ""]}}]
    assert said(CALLS.grade(item(expected=label, trace=[call("weather", **arguments)]))) == grade


@pytest.mark.parametrize(
    ("got", "grade"),
    [("ANSWER: A, B, and C", "passed"), ("C, A and B", "passed"), ("**A, B, C,**", "passed"),
     ("ANSWER: A and B", "failed"), ("A, B or C", "failed")],
)  # fmt: skip
def test_several_options_are_a_set_however_they_are_listed(got, grade):
    assert [outcome(check, got, "A,B,C") for check in (OVERLAP, LABEL)] == [grade] * 2


def test_a_label_with_no_arguments_passes_no_call_that_has_some():
    check = ToolArgs(type="tool_args", tool="book", expected="gold")
    traces = [call("book", seat="9F")], [call("book")], []
    assert [outcome(check, None, {}, trace=trace) for trace in traces] == ["ungraded", "passed", "failed"]
