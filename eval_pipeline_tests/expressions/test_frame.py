import pytest

from eval_pipeline.expressions.frame import Frame, Unevaluable


def evaluate(text, outputs, **columns):
    named = {"output": outputs, **columns}
    return Frame({name: (lambda v=v: v) for name, v in named.items()}, len(outputs)).evaluate(text)


@pytest.mark.parametrize(
    ("text", "outputs", "values"),
    [
        (
            "output.a = 'x'",
            [{"a": "x"}, {"b": 1}, "plain", None, '{"a": "x"}'],
            [True, None, None, None, True],
        ),
        ("output = 'yes'", ["yes", "no", {"a": 1}], [True, False, False]),
        ("output.n > 0.5", [{"n": 1}, {"n": 0.25}, {"n": "0.75"}], [True, False, True]),
        ("output.items[2].name", [{"items": [{}, {"name": "b"}]}, {"items": []}], ["b", None]),
        ("output['a b'] || '!'", [{"a b": "x"}], ["x!"]),
        (
            "'x' in output.tags",
            [{"tags": ["x"]}, {"tags": []}, {}, {"tags": ["x", 1]}],
            [True, False, None, True],
        ),
        ("len(list_filter(output, lambda x: x.n > 1))", [[{"n": 1}, {"n": 2}], []], [1, 0]),
        ("output->>'a'", [{"a": "x"}], ["x"]),
        ("output is not null and output.a = 1", [{"a": 1}, None], [True, False]),
        ("has_url(output)", ["see example.com/x", "no link"], [True, False]),
        ("output * 1.5", [2], [3.0]),
        ("output = '007'", ["007", "7"], [True, False]),
        ("output || '!'", ["it's\0 \\'); --"], ["it's\0 \\'); --!"]),
        ("output - 2", [1, 10**20], [-1, 1e20]),
        ("1 + 1", [None, None], [2, 2]),
    ],
)
def test_each_row_s_shape_is_its_own(text, outputs, values):
    assert evaluate(text, outputs) == values


@pytest.mark.parametrize(
    ("text", "output", "label", "value"),
    [
        ("output = label", 3, "2.5", False),
        ("output = label", 3, " 3.0", True),
        ("output = label", "1.10", "1.1", False),
        ("output in (1, 2.5)", "0.6", "", False),
        ("output + 1 = label", 2, "2.5", False),
        ("output <= label", "9", "10", True),
        ("output between 1 and label", "100", "20", False),
        ("length(output) <= label", "42", "2", True),
        ("output || '!'", "1.50", "", "1.50!"),
        ("output = label", {"a": 1, "b": 2}, {"b": 2, "a": 1}, True),
        ("year(label)", None, "2026-01-31", 2026),
    ],
)
def test_text_is_read_as_a_number_or_a_date_only_where_one_is_meant(text, output, label, value):
    assert evaluate(text, [output], label=[label]) == [value]


def test_a_row_that_cannot_be_evaluated_spoils_no_other():
    first, broken, last = evaluate("output::date > date '2020-01-01'", ["2021-01-01", "soon", "2019-01-01"])
    assert (first, last) == (True, False)
    assert isinstance(broken, Unevaluable)
    assert "soon" in broken.reason


def test_a_column_s_exact_name_means_that_column():
    assert evaluate("right answer?", [1], **{"right answer?": ["x"]}) == ["x"]
    assert evaluate("a - b", [1], **{"a - b": ["x"], "a": [2], "b": [1]}) == ["x"]


@pytest.mark.parametrize("text", ["1; select 2", "output from other", "1, 2", "output =", "outptu = 1"])
def test_what_is_not_one_expression_over_known_columns_is_refused(text):
    with pytest.raises(ValueError):
        evaluate(text, [1])


def test_an_expression_cannot_read_a_file(tmp_path):
    (secret := tmp_path / "secret.txt").write_text("hidden")
    [value] = evaluate(f"(select count(*) from read_text('{secret}'))", [1])
    assert isinstance(value, Unevaluable)
    assert "disabled" in value.reason


@pytest.mark.parametrize(
    ("text", "output", "label", "value"),
    [
        ("len(output) / len(output) >= 0.9", [], None, None),
        ("output / label >= 0.9", 1, 0, None),
        ("label = 0 or output / label >= 0.9", 0, 0, True),
        ("output = label", {"sum": [3]}, {"sum": [3.0]}, True),
        ("output = label", {"sum": 3}, '{"sum":3.0}', True),
        ("output = label", {"sum": 3}, {"sum": 3.5}, False),
        ("output = label", 1234, "01234", False),
        ("output != label", 1234, "01234", True),
        ("output = label", "2024-01-05", "2024-01-05T00:00:00", True),
        ("output = label", "2024-01-05", "2024-01-05T10:00:00", False),
        ("label <= '2024-01-05'", None, "2024-01-05 00:00:00", True),
        ("label = '2024-01-05T00:00:00'", None, "2024-01-05T00:00:00", True),
    ],
)
def test_values_are_compared_and_not_their_forms(text, output, label, value):
    assert evaluate(text, [output], label=[label]) == [value]


@pytest.mark.parametrize("text", ["list_sum([i.price for i in output])", "[i.tax.rate for i in output]"])
def test_a_row_has_the_same_value_alone_as_among_others(text):
    prices = [3, 0.5, "N/A", None, True, 10**30, [1]]
    outputs = [*([{"price": p, "tax": {"rate": p}}] for p in prices), [{"name": "x"}], [{"price": 1}, {}], []]
    assert evaluate(text, outputs) == [evaluate(text, [output])[0] for output in outputs]


def test_a_field_that_no_item_has_is_null():
    outputs = [[{"price": 3}], [{"price": "N/A"}], [{"name": "x"}], [{"Price": 2}, {}]]
    three, broken, absent, two = evaluate("list_sum([i.price for i in output])", outputs)
    assert (three, type(broken), absent, two) == (3, Unevaluable, None, 2)


def test_a_word_is_not_greater_than_a_number():
    word, code = evaluate("output >= label", ["N/A", "007"], label=["0.9", "100"])
    assert (type(word), code) == (Unevaluable, False)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("output::double >= 0.5", [None, None, True]),
        ("0.5 < try_cast(output as float) * 2", [None, None, True]),
        ("output::double not between 0 and 0.5", [None, None, True]),
        ("[x::double > 0.5 for x in [output]]", [[None], [None], [True]]),
        ("isnan(output::double) or output::double > 1", [True, True, False]),
        ("if(isnan(output::double), 0, output::double) > 0.5", [False, False, True]),
        ("output::varchar > 'A'", [True, False, False]),
        ("'2024-05-06'::date > '2024-01-01' and [1]::int[] < [2]", [True, True, True]),
    ],
)
def test_nan_is_neither_greater_nor_less_than_a_number(text, values):
    assert evaluate(text, ["NaN", "-nan", "0.7"]) == values
