import duckdb
import pytest

from eval_pipeline.expressions.links import URL_PATTERN, find_links, has_link

TEXTS = {
    "Go to https://bank.example/login?id=3.": ["https://bank.example/login?id=3"],
    "see www.shop.sg, or call": ["www.shop.sg"],
    "Pay at parcel-fees.top now": ["parcel-fees.top"],
    "VISIT LIONPOST.COM.SG!": ["LIONPOST.COM.SG"],
    "a.com b.org": ["a.com", "b.org"],
    "(bit.ly/3xYz) and t.me/jobs": ["bit.ly/3xYz", "t.me/jobs"],
    "[docs](https://x.example/a_(b))": ["https://x.example/a_(b)"],
    "请点击abc.com。": ["abc.com"],
    "hurry...win.xyz": ["win.xyz"],
    "now.http://10.0.0.1/x": ["http://10.0.0.1/x"],
    "It ends at shop.example.": ["shop.example"],
    "Write to mei@mail.example.com or li.sg@post.com": [],
    "Open report.pdf, e.g. at 7.30pm for $1.99": [],
    "Sold out.Shop closes at six.Come early": [],
    "tickets.company policy, and/or 3.5/5": [],
    "": [],
}


@pytest.mark.parametrize(("text", "links"), TEXTS.items())
def test_finds_links_bare_domains_included(text, links):
    assert find_links(text) == links


def test_duckdb_reads_the_pattern_as_python_does():
    query = "select list_transform(?, lambda text: regexp_matches(text, ?))"
    assert duckdb.execute(query, [list(TEXTS), URL_PATTERN]).fetchone()[0] == [
        bool(x) for x in TEXTS.values()
    ]


@pytest.mark.parametrize(("text", "links"), TEXTS.items())
def test_a_text_has_a_link_if_one_is_found(text, links):
    assert has_link(f"one two {text}") == has_link(text) == bool(links)
