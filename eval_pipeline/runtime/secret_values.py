"""Tells a secret from a setting, by its name and by how it looks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum

SHORTEST = 8
"""A shorter value, such as the `EMPTY` that local servers take, would mask ordinary words."""

URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
# Words, short numbers and such as `v2`, with only spaces or marks like `_` and `<|` between them.
_WORD = r"(?:(?:[A-Z]?[^\W\d_A-Z]{1,14}|(?:[A-Z][a-z]{1,14}){2,4}|[A-Z]{1,14})\d{0,2}|\d{1,4})"
_MARKS = r"[ ,'_./:<>|#\[\]-]"
WORDS = re.compile(rf"{_MARKS}*(?:{_WORD}(?:{_MARKS}+|$))*")
PLACEHOLDER = re.compile(r"[a-z_-]{1,11}|\d{1,11}")
"""Such as `password`, `not-needed` or `12345678`."""

ASSIGNMENT = re.compile(
    r"""(?<![\w-])(?P<flag>--)?(?P<name>[A-Za-z_][\w-]{0,80})(?:\\?["'])?\]?(?:: ?str)?"""
    r"""(?: ?(?:=|:(?!//)) ?| is:? |(?(flag) |(?!)))(?:Bearer |Basic )?(?P<quote>\\?["'`])?"""
    r"""(?=(?P<value>(?(quote)[^"'`\\\n]{1,4000}|[^\s"'`;,&\\)}]{1,4000})))"""
)
"""A name and its value: in code, JSON, a header, a query, a command, a connection string or a sentence."""

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:(?:API)?KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|AUTH|AUTHORIZATION|COOKIE|SIG|SIGNATURE)"
    r"(?:$|[_-](?:KEY|TOKEN|VALUE|\d+)$)",
    re.IGNORECASE,
)
_CREDENTIAL = re.compile(
    r"(passw(or)?d|passphrase|_pass|_pwd?|_secret|_authorization|api_?key|(access|private|account|secret)_?key"
    r"|_(auth|access|api|bearer|bot|refresh|session)_?token)s?_"
)
_MAY_HOLD_A_KEY = re.compile(
    rf"_(keys?|tokens?|auth|credentials?|cookies?|webhook|dsn)_|{_CREDENTIAL.pattern}"
)
_ABOUT_A_SECRET = re.compile(
    r"_(file|path|dir|url|uri|name|id|env|var|header|type|mode|model|version|field|column|prompt|policy|rate"
    r"|threshold|length|label|message|pattern|regex|hint)s?_$"
)
_RANDOM = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16}")
_NO_VALUE = re.compile(
    r"true|false|none|null|empty|not[ _-]\w+|.{0,3}|.*(\$\{|\{\{|\[redacted).*", re.I | re.S
)
_PASSPHRASE = 20


class Secrecy(Enum):
    DISTINCT = "It occurs in no text by chance."
    ORDINARY = "It reads like a word or a number, and so may occur in an answer by chance."


def is_secret_name(name: str) -> bool:
    """Whether a variable, header or query parameter of this name is likely to hold a secret."""
    return _SECRET_NAME.search(name) is not None


def names_a_credential(name: str) -> bool:
    """Whether whatever has this name is a secret: true of `PGPASSWORD`, and not of `SORT_KEY`."""
    words = _words(name)
    return bool(_CREDENTIAL.search(words)) and not _ABOUT_A_SECRET.search(words)


def secrecy(name: str, value: str) -> Secrecy | None:
    """Returns what kind of secret a named value is, or None if it is a setting."""
    if name == "PWD" or _NO_VALUE.fullmatch(value):
        return None
    are_words = len(value) < 200 and WORDS.fullmatch(value)
    is_ordinary = len(value) < SHORTEST or PLACEHOLDER.fullmatch(value)
    if names_a_credential(name):
        return Secrecy.ORDINARY if is_ordinary or (are_words and value.isalpha()) else Secrecy.DISTINCT
    if is_secret_name(name) and not is_ordinary and (not are_words or len(value) >= _PASSPHRASE):
        return Secrecy.DISTINCT
    return None


def secrets_in(name: str, value: str) -> Iterator[tuple[str, Secrecy]]:
    """Yields a variable's value if it is a secret, and the secrets inside it, as in a connection string."""
    named = [(name, value.strip()), *(("password", found) for found in URL_PASSWORD.findall(value))]
    named += [(found["name"], found["value"]) for found in ASSIGNMENT.finditer(value)]
    yield from ((text, kind) for label, text in named if (kind := secrecy(label, text)))
    if _MAY_HOLD_A_KEY.search(_words(name)):
        yield from ((part, Secrecy.DISTINCT) for part in re.findall(r"[\w-]+", value) if _RANDOM.search(part))


def _words(name: str) -> str:
    """`AccountKey` and `ACCOUNT-KEY` become `_account_key_`."""
    return "_" + re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower() + "_"
