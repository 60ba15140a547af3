import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eval_pipeline.expressions.words import has_word, is_unspaced, words_in_order, words_of
from eval_pipeline.grading.checks.answers import Contains, Exact, Regex
from eval_pipeline.grading.checks.scores import Overlap
from eval_pipeline_tests.support.items import item, value_of

WORDS = [
    ("日本の首都は東京です。", "東京", True),
    ("เมืองหลวงของไทยคือกรุงเทพครับ", "กรุงเทพ", True),
    ("한국의 수도는 서울입니다.", "서울", True),
    ("一共有15个苹果。", "15", True),
    ("一共有150个苹果。", "15", False),
    ("我们保证您不会亏损。", "保证", True),
    ("这是free的", "free", True),
    ("यह कमी की बात है", "कम", False),
    ("दाम कम है", "कम", True),
    ("un café noir", "café", True),
    ("les cafés", "café", False),
    ("un café noir", "caf", False),
    ("❤\ufe0ffree", "free", True),
    ("I know", "no", False),
    ("It is risk free.", "risk free", True),
]


@pytest.mark.parametrize(("text", "word", "found"), WORDS)
def test_checks_and_expressions_find_the_same_words(text, word, found):
    checks = [
        Contains(type="contains", value=word, whole_words=True),
        Regex(type="regex", pattern=rf"\b{word}\b"),
    ]
    assert [check.grade(item(text)).outcome == "passed" for check in checks] == [found] * 2
    banned = Contains(type="contains", value=word, whole_words=True, need="none")
    assert (banned.grade(item(text)).outcome == "failed") is found
    calls = rf"[has_word(t, w), regexp_matches(t, '\b{word}\b'), regexp_matches(t, '\b' || w || '\b')]"
    assert value_of(calls, t=text, w=word) == [found] * 3


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        (r"regexp_extract(t, '\w+', 0)", "Un"),
        (r"regexp_extract(t, 'un (\w+)', 1, 'i')", "café"),
        (r"regexp_extract(t, 'x\w')", ""),
        (r"regexp_extract_all(t, '\w+')", ["Un", "café", "noir"]),
        (r"regexp_split_to_array(t, '\W+')", ["Un", "café", "noir"]),
        (r"regexp_replace(t, '(\w)\w+', '\1', 'g')", "U c n"),
        (r"t similar to '[\w ]+'", True),
        (r"regexp_matches(t, '\bCAFÉ\b', 'i')", True),
        (r"regexp_matches(t, '\w\x{e9}')", True),
        (r"regexp_matches(NULL, '\bx')", None),
        (r"regexp_extract(t, '(\w+) ', ['first'])", {"first": "Un"}),
    ],
)
def test_an_expressions_patterns_know_every_letter(expression, value):
    assert value_of(expression, t="Un café noir") == value


def test_a_brace_in_a_pattern_is_a_brace():
    check = Regex(type="regex", pattern=r"boxed{d}")
    assert [check.grade(item(text)).outcome for text in ("boxed{d}", "boxe")] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [("STRASSE", "Straße", True), ("İZMİR", "izmir", True), ("KIRMIZI", "kırmızı", True),
     ("ΟΔΟΣ", "οδος", True), ("kır", "kir", False), ("resume", "résumé", False)],
)  # fmt: skip
def test_letter_case_is_ignored_in_any_language(one, other, alike):
    kinds = {"exact": Exact, "contains": Contains, "overlap": Overlap}
    for got, label in ((one, other), (other, one)):
        grades = [
            kind(type=name, value=label, ignore_case=True).grade(item(got)) for name, kind in kinds.items()
        ]
        assert [grade.outcome == "passed" for grade in grades] == [alike] * 3
        assert value_of("has_word(a, b)", a=got, b=label) is alike


@pytest.mark.parametrize("text", ["I can’t", "risk\u2011free", "guar\u00adantee", "ＧＵＡＲＡＮＴＥＥ"])
def test_typesetting_hides_no_forbidden_text(text):
    check = Contains(type="contains", value=["can't", "risk-free", "guarantee"], need="none")
    assert check.grade(item(text)).kind == "forbidden text"


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text("aÉß1 _-東京はー서울กรุงकमी\u0301"))
def test_a_text_has_each_of_its_words(text):
    assert [word for word in words_of(text) if not has_word(text, word)] == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("To be, to BE", "to be to be"),
        ("नमस्ते दुनिया", "नमस्ते दुनिया"),
        ("退款 iPhone手机", "退 款 iphone 手 机"),
    ],
)
def test_words_in_order_keep_their_marks_and_their_repeats(text, words):
    assert words_in_order(text) == words.split()


@given(st.text("aZ09 .\n-_İıß’ａ\u00ad\u0301\u0e31กー漢한²\u00a0🙂\ufe0f"))
def test_the_set_of_words_has_those_in_order_and_pairs_of_unspaced_letters(text):
    in_order = words_in_order(text)
    assert set(in_order) <= words_of(text)
    assert all(is_unspaced(word) for word in words_of(text) - set(in_order))
