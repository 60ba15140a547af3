import pytest

from eval_pipeline.records.problems import CallError
from eval_pipeline.variants.templates import render

INPUTS = {"order": {"items": ["fig"], "values": {"keys": 2}}, "empty": {}, "items": "own", "name": "ada"}


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{{ order.items }} {{ order.values.keys }} {{ inputs.items }}", '["fig"] 2 own'),
        ("{% for item in order.items %}{{ loop.index }}. {{ item.upper() }}{% endfor %}", "1. FIG"),
        ("{% for key, _ in order.items() %}{{ key }} {% endfor %}", "items values "),
        ("{{ empty.items is defined }} {{ empty.items | default('none') }}", "false none"),
        ("{% set n = namespace(a=1) %}{% set n.a = n.a + 1 %}{{ n.a }}", "2"),
    ],
)
def test_a_dot_names_a_key_unless_it_is_called(template, text):
    assert render(template, INPUTS) == text


@pytest.mark.parametrize(
    ("template", "message"),
    [("{{ empty.items }}", "no attribute 'items'"), ("{{ name.title }}", r"write title\(\)")],
)
def test_a_method_is_never_sent_as_text(template, message):
    with pytest.raises(CallError, match=message):
        render(template, INPUTS)
