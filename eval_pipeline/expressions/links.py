"""What counts as a link in a text."""

import re

_NAME = r"(?:[A-Za-z0-9](?:[A-Za-z0-9-]*[A-Za-z0-9])?\.)+"
_REST = r"""[^\s<>"`|]*"""
_ENDINGS = (
    "com|net|org|edu|gov|biz|io|ai|co|xyz|icu|cc|tk|ly|gg|tv|eu|uk|sg|au|nz|ca|cn|hk|tw|jp|kr|ph|vn|th|"
    "de|fr|nl|es|ch|se|dk|fi|ie|pt|br|mx|ru|ua|za|ng|ke|example|invalid"
)
# These are words too, so "Sold out.Shop closes at six" needs the capital to tell it from a link.
_WORD_ENDINGS = "info|app|dev|top|shop|store|site|online|link|live|click|club|vip|tech|cloud|page|blog|test"
_BARE = rf"{_NAME}(?:(?:(?i:{_ENDINGS})|{_WORD_ENDINGS})(?::\d+)?(?:[/?#]{_REST})?|[a-z]{{2,}}/\w{_REST})"

URL_PATTERN = (
    rf"(?:^|[^\w@.-]|\.\.)((?i:https?://|ftp://|www\.)[^\s<>\"`|.]{_REST}|{_BARE})"
    r"(?:$|[^\w@.-]|\.(?:$|\W))|\b((?i:https?://)\w" + _REST + ")"
)
"""A link's pattern, for both Python and RE2 (DuckDB).

It finds bare domains, and passes over mail addresses and file names.
"""

_URL = re.compile(URL_PATTERN, re.ASCII)


def find_links(text: str) -> list[str]:
    """Returns each link as it is written, without the punctuation that follows it."""
    links, position = [], 0
    while match := _URL.search(text, position):
        group = 1 if match[1] else 2
        links.append(_trimmed(match[group]))
        position = match.end(group)
    return links


def has_link(text: str) -> bool:
    # The pattern is slow, and a link has no space.
    return bool(_URL.search(" ".join([piece for piece in text.split(" ") if "." in piece or ":" in piece])))


def _trimmed(link: str) -> str:
    link = re.split(r"\]\(|[。，、）！？”\u00a0]", link)[0]
    while link[-1] in ".,;:!?'*]}’…" or (link[-1] == ")" and link.count(")") > link.count("(")):
        link = link[:-1]
    return link
