import time
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eval_pipeline.grading.checks.answers import Contains
from eval_pipeline.grading.checks.figures import figures
from eval_pipeline.grading.checks.grounding import Grounded
from eval_pipeline.grading.checks.numbers import Number
from eval_pipeline_tests.support.items import item, said

WHOLE = {
    "0.5": [
        r"\frac{1}{2}",
        r"$\dfrac12$",
        r"\tfrac 1 2",
        "1/2",
        "1 / 2",
        "½",
        "¹⁄₂",
        "1⁄2",
        ".5",
        "2^-1",
        "0,500",
    ],
    "1.5": [
        "1 1/2",
        "1-1/2",
        "1½",
        "1 ½",
        r"1\frac{1}{2}",
        "1 and a half",
        "1 and 1/2",
        "3/2",
        "1¹⁄₂",
        "１．５",
        "1,5",
        "1{,}5",
    ],
    "-0.5": [r"-\frac{1}{2}", r"\frac{-1}{2}", r"$- \frac{1}{2}$", "−½", "-.5"],
    "-5": ["−5", "–5", "**-5**", "$-5$", "-$5", "$-5", "－５", "minus 5", "negative 5", "≈-5", r"-\$5"],
    "1000": [
        *(
            "1{,}000",
            r"1,\!000",
            r"1\,000",
            "1\u2009000",
            "1\u202f000",
            "1\u00a0000",
            "1 000",
            "1'000",
            "1’000",
        ),
        *("10^3", "10^{3}", "10³", "10**3", "1k", "１０００", "１，０００", "١٠٠٠", "1 thousand", "1_000"),
    ],
    "1200": ["1.2e3", "1.2E+03", "1.2×10^3", r"1.2 \times 10^{3}", "1.2 x 10³", r"1.2\cdot10^3", "1.2K"],
    "1234.56": ["1.234,56", "1 234,56", "1\u202f234,56 €"],
    "1.2345": ["1,2345"],
    "35000": [
        "3万5000",
        "3만 5천 원",
        "35 mil",
        "35 mil m",
        "35 тыс.",
        "35 тысяч",
        "35 हज़ार",
        "3.5万米",
        "35 nghìn",
    ],
    "1200000": ["1 million 200 thousand", "1,2 Millionen", "1,2 Mio.", "1.200.000", "1.2 ล้านบาท", "12 लाख"],
    "3000000000": ["3 mil millones", "3 Milliarden", "3 billion", "30억", "3 milliards"],
    "-7": ["负7", "零下7度", "マイナス7", "минус 7"],
    "0.002": ["2×10⁻³", "2e−3", r"2\times10^{-3}"],
    "100000": ["1,00,000", "₹1 lakh", "10万", "$0.1m", "0.1 million", "1 hundred thousand", "$100 k"],
    "90": [
        r"90^\circ",
        r"90^{\circ}",
        "90°",
        r"90\%",
        "90 m²",
        r"90\text{ cm}^2",
        "90m",
        "90 kg",
        "90千克",
        "90 bin bags",
        "90 miles",
        "$90 T-shirt",
        "$90 M&Ms",
        "90m2",
    ],
    "2": ["2nd", r"2^{\text{nd}}", "$2/h", "2 of H2O", "2 of CO₂", r"x_{10} = 2", r"\textbf{2}"],
    "0.3333333333333333": ["1/3", "⅓", r"\frac{2}{6}"],
    str(2**100): ["2^100"],
}
NO_VALUE = [
    *("2024-01-05", "12/03/2026", "12.03.2026", "March 5, 2024", "5 March 2024", "10:30", "3:4", "1h30"),
    *("10-20", "10–20", "10 - 20", "$10-$20", "10%-20%", "10 to 20", "between 10 and 20", "5-10k"),
    *("1,2,3", "1,234,5", "1.2.3", "1/0", "3x4", "5'10", "0x1F", "3万5", "5 million 20"),
    *(
        r"\sqrt{2}",
        "√2",
        "sqrt(2)",
        r"2\sqrt{3}",
        r"2\pi",
        "2π",
        r"\frac{\pi}{2}",
        r"\frac{x}{2}",
        "x/2",
        "2^n",
    ),
    *(
        r"\frac{\sqrt{3}}{2}",
        r"\frac{\text{all of it}}{4}",
        r"0.\overline{3}",
        "0.(3)",
        r"\binom{5}{2}",
        "±5",
    ),
    *("3 + 1", "(1+2)/3", "3+2i", "2x^2", "x^2 + 1", "2^0.5", "2^3^2", r"\log_2 8", "101_2", "9^99999"),
    *("2 thousand 3 million", r"2\frac{3}{2}", "1/2/3", "e^2", "1/e", "P/3", "k + 2", "3-p", "1.2e3.5"),
]


def graded(got, label, **keys):
    return said(Number(type="number", expected="gold", **keys).grade(item(got, expected=label)))


@pytest.mark.parametrize(("value", "written"), [(v, w) for v, forms in WHOLE.items() for w in forms])
def test_a_number_is_read_whole(value, written):
    for text in (written, f"It comes to {written}.", rf"After 7 steps: $\boxed{{{written}}}$ (8 in all)"):
        assert graded(text, value) == "passed"
    assert graded(value, written) == "passed"


@pytest.mark.parametrize("written", NO_VALUE)
def test_what_is_not_one_number_gives_no_piece_of_itself(written):
    assert {figure.value for figure in figures(f"It comes to {written}.")} == {None}


@pytest.mark.parametrize(
    ("got", "pick", "grade"),
    [
        ("It rose from 3 to 4", "last", "passed"),
        ("4 ± 0.1", "first", "passed"),
        ("10 minus 4", "last", "passed"),
        ("Items:\n- 3\n- 4", "last", "passed"),
        ("3，4", "last", "passed"),
        (r"Not \boxed{3} but \boxed{4}, in 2 steps", "last", "passed"),
        (r"Put it in \boxed{}: 4", "only", "passed"),
        ("4, so it is 3/4", "last", "failed: got 0.75, expected 4"),
        ("4 gives √4", "last", 'failed: "√4" cannot be read as one number'),
        (r"4 gives \boxed{y}", "last", 'failed: "y" cannot be read as one number'),
        (r"\boxed{(3, 4)}", "last", 'failed: "(3, 4)" cannot be read as one number'),
    ],
)
def test_pick_chooses_among_whole_numbers(got, pick, grade):
    assert graded(got, 4, pick=pick) == grade


def test_a_label_that_is_a_formula_is_ungraded():
    assert graded("2", r"2\pi") == r'ungraded: the label "2\pi" is not one number'


@pytest.mark.parametrize(
    ("text", "found"),
    [("5 apples", True), ("3-5 apples", True), ("4.5/5", True), ("10^5", False), ("-5", False), ("5½", False),
     ("5 1/2", False), ("5{,}000", False), ("5\u2009000", False), ("5 million", False)],
)  # fmt: skip
def test_a_whole_word_is_no_piece_of_a_number(text, found):
    grade = Contains(type="contains", value=5, whole_words=True).grade(item(text))
    assert (grade.outcome == "passed") is found


@pytest.mark.parametrize(
    ("source", "output", "backed"),
    [
        ("5k users", "5,000 users", True),
        ("0.5 tablet", "½ tablet", True),
        ("due 2026-03-12", "due on March 12, 2026", True),
        ("at 2026-03-12T10:30:00", "at 10:30", True),
        ("5-10 million", "from 5 million to 10 million", True),
        ("rated 4.5/5", "4.5 out of 5", True),
        ("4 of 5 stars", "4/5", True),
        ("sizes 10 200 300", "size 200", True),
        ("Revenue, in millions: 5.2", "$5.2 million", True),
        ({"revenue_millions": 5.2}, "$5.2 million", True),
        ("Revenue ($M): 5.2", "$5.2 million", True),
        ("$5 million", "$5 billion", False),
        ("$5", "$5k", False),
        ("1/2 tablet", "2 tablets", False),
        ("2×10^3 cells", "10 cells", False),
        ("1{,}000 cells", "1 cell", False),
        ("10-20 days", "10-30 days", False),
    ],
)
def test_figures_are_grounded_by_their_whole_value(source, output, backed):
    grade = Grounded(type="grounded", what="figures").grade(item(output, inputs={"text": source}))
    assert (grade.outcome == "passed") is backed


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.decimals(-(10**12), 10**12, places=2),
    st.sampled_from([",", "{,}", r"\,", "\u2009", "'", ""]),
    st.sampled_from("-−–"),
)
def test_any_grouped_number_reads_back(number, separator, minus):
    written = f"{number:,}".replace(",", separator).replace("-", minus)
    assert [figure.value for figure in figures(f"about {written} in all")] == [Decimal(number)]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from([*"019.,-/^{} ek$²½万", r"\frac", "999", " million", "×10^", "İ"])).map("".join)
)
def test_any_text_gets_a_grade(text):
    assert graded(text, "1").startswith(("passed", "failed"))


@pytest.mark.parametrize(
    "piece", ["1", "1,", "111,", "11,", "1 ", " ", r"\frac{", r"\boxed{", "²", " million"]
)
def test_a_reply_that_repeats_itself_is_read_quickly(piece):
    started = time.process_time()
    graded("x 1" + piece * 20_000, "1")
    assert time.process_time() - started < 3


@pytest.mark.parametrize(
    ("answer", "passes"), [(r"\boxed{2^{1} = 2}", True), (r"\boxed{2x}", False), ("2x faster", True)]
)
def test_a_box_is_read_after_its_last_equals_sign_and_a_term_is_no_number(answer, passes):
    grade = Number(type="number", value=2).grade(item(answer))
    assert (grade.outcome == "passed") is passes
