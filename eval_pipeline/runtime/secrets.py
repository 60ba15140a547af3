"""Keeps keys out of everything that is stored or shown."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

MASK = "[redacted]"
SHORTEST = 8
"""A shorter value, such as the `EMPTY` that local servers take, would mask ordinary words."""

_SECRET_NAME = re.compile(
    r"(?:^|[_-])(?:(?:API)?KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|AUTH|AUTHORIZATION|COOKIE|SIG|SIGNATURE)"
    r"(?:$|[_-](?:KEY|TOKEN|VALUE|\d+)$)",
    re.IGNORECASE,
)
# Narrower, since what it hides is left out of a fingerprint: `sort_key` is a setting.
_SECRET_SETTING = re.compile(
    r"(?:^|[_-])(?:(?:api|access|secret|private)[_-]?key|token|secret|password|passwd|authorization|cookie)$",
    re.IGNORECASE,
)
_SURELY_SECRET = re.compile(r"(api|access)[_-]?key|passw|secret|authorization|cookie", re.IGNORECASE)
_URL_SECRET = re.compile(
    r"([?&](?:[\w-]*(?:token|secret|password|api[_-]?key)|key|sig|signature)=)(?![${])([^&#\s\"\\]{8,})",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
# Words, short numbers and such as `v2`, with only spaces or marks like `_` and `<|` between them.
_WORD = r"(?:(?:[A-Z]?[^\W\d_A-Z]{1,14}|(?:[A-Z][a-z]{1,14}){2,4}|[A-Z]{1,14})\d{0,2}|\d{1,4})"
_MARKS = r"[ ,'_./:<>|#\[\]-]"
_WORDS = re.compile(rf"{_MARKS}*(?:{_WORD}(?:{_MARKS}+|$))*")
_API_KEY = re.compile(r"sk-(?<![A-Za-z0-9]sk-)(?=[\w-]*\d)(?=[\w-]*[A-Z])[\w-]{20,}", re.ASCII)
_BEARER = re.compile(r"(earer (?<=[Bb]earer ))(?=[\w.~+/-]*\d)[\w.~+/-]{16,}=*", re.ASCII)

_secrets: tuple[str, ...] = ()
_variables_seen = -1


def is_secret_name(name: str) -> bool:
    """Whether a variable, header or query parameter of this name is likely to hold a secret."""
    return _SECRET_NAME.search(name) is not None


def register(secret: str | None) -> None:
    """Has `redact` remove this value from now on, also as it reads inside JSON or a URL."""
    global _secrets
    secret = (secret or "").strip()
    if len(secret) < SHORTEST or secret in _secrets:
        return
    forms = {secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace")}
    _secrets = tuple(sorted({*_secrets, *forms}, key=len, reverse=True))


def register_environment(environment: Mapping[str, str | None]) -> None:
    """Registers the values of secret-looking variables, and the passwords in URLs."""
    for name, value in environment.items():
        found = _URL_PASSWORD.findall(value or "")
        if value and is_secret_name(name):
            found.append(value)
        for secret in found:
            # Masking a placeholder such as `password` or `not-needed` would change real outputs.
            if not re.fullmatch(r"[a-z_-]{1,11}|\d{1,11}", secret):
                register(secret)


def redact(text: str) -> str:
    """The text without registered secrets, those of the environment, bearer tokens and API keys."""
    global _variables_seen
    if len(os.environ) != _variables_seen:
        _variables_seen = len(os.environ)
        register_environment(dict(os.environ))
    for secret in _secrets:
        if secret in text:
            text = text.replace(secret, MASK)
    return _without_known_shapes(text)


def register_url(url: str) -> None:
    """Registers a URL's password, and the keys in its query."""
    for secret in (*_URL_PASSWORD.findall(url), *(value for _, value in _URL_SECRET.findall(url))):
        register(secret)


def without_secrets(value: Any, name: str = "") -> Any:
    """A copy of JSON settings with keys and passwords masked. A name alone makes no secret of a value."""
    if isinstance(value, dict):
        return {key: without_secrets(item, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    if not isinstance(value, str):
        return value
    if _SECRET_SETTING.search(name) and "{{" not in value:
        if "${" in value or (len(value) >= SHORTEST and not _WORDS.fullmatch(value)):
            register(value if "${" not in value else None)
            return MASK
        if not name.lower().endswith("token"):
            # It may be a weak password, or a setting whose change matters.
            return f"[hash {hashlib.sha256(value.encode(errors='replace')).hexdigest()[:6]}]"
    value = _URL_PASSWORD.sub(lambda found: found[0].replace(f":{found[1]}@", f":{MASK}@"), value)
    return _without_known_shapes(_URL_SECRET.sub(rf"\1{MASK}", value))


def lasting_value(name: str, value: str | None) -> str:
    """Returns what of a variable's or a header's value bears on a system's answers. A key does not."""
    is_key = is_secret_name(name) and not _WORDS.fullmatch(value or "")
    return "" if is_key or not value or _SURELY_SECRET.search(name) else str(without_secrets(value))


def _without_known_shapes(text: str) -> str:
    if "sk-" in text:
        text = _API_KEY.sub(MASK, text)
    if "earer " in text:
        text = _BEARER.sub(rf"\1{MASK}", text)
    return text
