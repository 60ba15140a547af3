"""DataFrames as people have them, and the mistakes that people make."""

import datetime

import numpy as np
import pandas as pd
import pytest

from eval_pipeline import BadInput, Suite, compare, evaluate
from eval_pipeline.labels.load import load_suite
from eval_pipeline_tests.support.notebooks import CASES, suite_of


def answer(**inputs):
    return "spam"


def cases_of(cases, **arguments):
    return suite_of(answer, cases=cases, checks={}, **arguments)._now().suite.cases


def test_every_dtype_becomes_json_and_the_saved_file_gives_the_same_cases():
    frame = pd.DataFrame(
        {
            "text": pd.array(['é\u2028\n"', pd.NA], dtype="string"),
            "gappy": [1, np.nan],
            "small": np.array([0.1, 2], dtype="float32"),
            "nullable": pd.array([2**60, pd.NA], dtype="Int64"),
            "flag": pd.array([True, pd.NA], dtype="boolean"),
            "kind": pd.Categorical(["a", None]),
            "when": pd.to_datetime(["2024-01-02 03:04", None], utc=True),
            "day": [datetime.date(2024, 1, 2), pd.NaT],
            "span": pd.to_timedelta(["1min", None]),
            "nested": [{"a": np.array([1, 2]), 3: (np.nan, {"y", "x"})}, []],
            7: [np.int8(1), np.inf],
        },
        index=pd.Index(["T-1", "T-2"], name="ticket"),
    )
    suite = suite_of(answer, cases=frame, input=frame.columns, checks={})
    first, second = cases = suite._now().suite.cases
    assert (first.id, second.id) == ("T-1", "T-2")
    assert repr(first.inputs) == repr(
        {
            **{"text": 'é\u2028\n"', "gappy": 1, "small": 0.1, "nullable": 2**60, "flag": True, "kind": "a"},
            **{"when": "2024-01-02T03:04:00+00:00", "day": "2024-01-02", "span": 60.0},
            **{"nested": {"a": [1, 2], "3": [None, ["x", "y"]]}, "7": 1},
        }
    )
    assert {k: v for k, v in second.row.items() if v is not None} == {
        "ticket": "T-2",
        "small": 2,
        "nested": [],
    }
    assert load_suite(suite.save("saved")).cases == cases


def test_positions_are_no_ids_and_a_list_of_dicts_is_the_same_as_its_frame():
    frame = pd.DataFrame(CASES).drop(columns="id")
    ids = [case.id for case in cases_of(frame)]
    assert [case.id for case in cases_of(frame.iloc[::-1])] == ids
    assert [case.id for case in cases_of(frame.to_dict("records"))] == ids
    assert [case.id for case in cases_of(frame.set_axis(list("abcd")))] == list("abcd")
    assert cases_of(frame.set_index(["label", "text"]))[0].row.keys() == {"label", "text"}


FRAME = pd.DataFrame(
    {"id": [1, 2, 2], "text": list("abc"), "label": ["ham", "spma", "ham"]}, index=[10, 20, 30]
)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"cases": FRAME}, 'cases, row 30, id: duplicate id "2", already in row 20.'),
        (
            {"cases": FRAME[:2], "columns": {"label": {"values": ["ham", "spam"]}}},
            'cases, row 20, label: "spma" is not one of its values. Did you mean "spam"?',
        ),
        ({"cases": FRAME[["text", "text"]]}, 'cases: two columns are both named "text".'),
        ({"cases": FRAME[:0]}, "cases: there are no cases."),
        ({"cases": FRAME["text"]}, "cases: a value of the type Series is no table."),
        ({"cases": ["hello"]}, "cases, row 0: 'hello' is not a row."),
        ({"cases": [{"text": object()}]}, "cases, row 0, text: a value of the type object cannot be stored."),
        ({"input": ["txet"]}, 'cases: there is no column "txet". Did you mean "text"?'),
        ({"input": []}, 'input: name the columns that a variant sees, as in  input=["text"]'),
        ({"inputs": ["text"]}, 'inputs: Suite takes no such argument. Did you mean "input"?'),
        ({"variants": answer}, 'variants: give each a name, as in variants={"mine": answer}.'),
        ({"variants": {"mine": "spam"}}, "variants.mine: it must be a function, not yet called,"),
        ({"variants": {"mine": lambda x: x}}, 'variants.mine.function: answer has no parameter "text"'),
        ({"variants": {"mine": len}}, "variants.mine: it is called with keyword arguments"),
        (
            {"variants": {"mine": {"function": answer, "workdir": "."}}},
            "workdir: a function that is given as",
        ),
        ({"checks": {"a": {"type": "lable"}}}, 'checks.a: no check type "lable". Did you mean "label"?'),
        ({"run": {"repeats": 0}}, "run.repeats: it must be greater than or equal to 1"),
        ({"name": None}, "A suite needs a name"),
    ],
)
def test_a_mistake_names_the_argument_and_the_row(arguments, said):
    with pytest.raises(BadInput) as bad:
        suite_of(answer, **arguments)
    assert said in str(bad.value)
    assert "yaml" not in str(bad.value)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda suite: evaluate(FRAME), "not a value of the type DataFrame. Put the cases in a Suite"),
        (lambda suite: Suite(FRAME), 'Suite(name="routing", cases=frame'),
        (lambda suite: evaluate(suite, answer), 'as in evaluate(suite, "mine")'),
        (lambda suite: evaluate(suite, "mien"), 'no variant "mien". Did you mean "mine"?'),
        (lambda suite: evaluate(suite, limt=2), 'no option "limt". Did you mean "limit"?'),
        (lambda suite: evaluate(suite, limit="2"), "limit must be a whole number"),
        (lambda suite: evaluate(suite, cases=FRAME), "cases takes ids to select"),
        (lambda suite: compare(suite, answer, answer), 'compare(suite, "before", "after")'),
        (lambda suite: compare(suite, "mine", "mine"), 'Make one with evaluate(suite, "mine").'),
    ],
)
def test_a_wrong_call_shows_the_right_one(call, said):
    with pytest.raises(BadInput) as bad:
        call(suite_of(answer))
    assert said in str(bad.value)
