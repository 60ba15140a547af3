"""Keeps secrets out of everything that is stored or shown.

An answer is graded as it is stored, so `redact` removes only what cannot be there by chance. Errors, source
code and settings are not graded, and lose whatever may be a secret. What a fingerprint leaves out is a third,
narrow rule, since widening it would make every such system a new one.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import quote

from eval_pipeline.runtime.secret_values import (
    ASSIGNMENT,
    PLACEHOLDER,
    SHORTEST,
    URL_PASSWORD,
    WORDS,
    Secrecy,
    is_secret_name,
    names_a_credential,
    secrecy,
    secrets_in,
)

MASK = "[redacted]"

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
_API_KEY = re.compile(r"sk-(?<![A-Za-z0-9]sk-)(?=[\w-]*\d)(?=[\w-]*[A-Z])[\w-]{20,}", re.ASCII)
_BEARER = re.compile(r"(earer (?<=[Bb]earer ))(?=[\w.~+/-]*\d)[\w.~+/-]{16,}=*", re.ASCII)
# Documentation has examples of these, so an answer may hold one that is no secret.
_OTHER_KEYS = re.compile(
    r"\b(?:AIza|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|gsk_|xai-|[sr]k_live_|eyJ)(?=[\w.-]*\d)[\w.-]{20,}"
    r"|\bA[KS]IA[A-Z0-9]{16}\b|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]+",
    re.ASCII,
)
_CODE = re.compile(r"[A-Za-z_.]+|.*[(\[{$].*")
_HASHED = re.compile(r"\[hash [0-9a-f]{6}\]$")
_SHORTEST_IN_AN_ERROR = 6

_distinct: tuple[str, ...] = ()
_ordinary: tuple[str, ...] = ()
_outside_fingerprints: tuple[str, ...] = ()
_settings_by_hash: dict[str, str] = {}
_environment: dict[str, str] = {}


def register(secret: str | None) -> None:
    """Has `redact` remove this key from now on, and fingerprints leave it out."""
    _leave_out(secret := (secret or "").strip())
    _add(secret, secrecy("api_key", secret))


def register_variable(name: str, value: str) -> None:
    """Has `redact` remove the secrets in a variable or a setting from now on."""
    for secret, kind in secrets_in(name, value):
        _add(secret, kind)


def register_environment(environment: Mapping[str, str | None]) -> None:
    for name, value in environment.items():
        register_variable(name, value := value or "")
        for secret in URL_PASSWORD.findall(value) + [value] * is_secret_name(name):
            if not PLACEHOLDER.fullmatch(secret):
                _leave_out(secret.strip())


def notice_environment() -> None:
    """Registers the secrets of this process's variables, which a notebook may have changed."""
    global _environment
    if (now := dict(os.environ)) != _environment:
        register_environment(now)
        _environment = now


def register_settings(value: Any) -> None:
    """Registers each text in JSON settings that its own key shows to be a secret."""

    def note(name: str, text: str) -> str:
        if names_a_credential(name) and not _HASHED.search(text):
            _add(text, secrecy(name, text))
        return text

    _mapped(value, "", note)


def redact(text: str, name: str = "") -> str:
    """An answer without the secrets that we know of, bearer tokens and API keys.

    A secret that is an ordinary word goes only where it is given as one: in `password=sunflowers`, in a URL,
    or as the whole of a value whose `name` says so.
    """
    _notice_variables()
    for secret in _distinct:
        if secret in text:
            text = text.replace(secret, MASK)
    if _ordinary and (words := [word for word in _ordinary if word in text]):
        if text in words and names_a_credential(name):
            return MASK
        text = _without_values(
            text, lambda m: m["value"].rstrip(".!?") in words and names_a_credential(m["name"])
        )
        for word in words:
            text = text.replace(f":{word}@", f":{MASK}@")
    return _without_known_shapes(text)


def redact_source(text: str) -> str:
    """Code or a prompt, without the secrets that `redact` removes and those that it assigns to a name."""

    def is_secret(found: re.Match[str]) -> bool:
        is_literal = found["quote"] or not _CODE.fullmatch(found["value"])
        return bool(is_literal and secrecy(found["name"], found["value"]))

    return _without_url_secrets(_without_values(_OTHER_KEYS.sub(MASK, redact(text)), is_secret))


def redact_error(text: str) -> str:
    """Like `redact_source`, and a secret that is an ordinary word goes wherever it stands."""
    text = redact_source(text)
    for word in _ordinary:
        if len(word) >= _SHORTEST_IN_AN_ERROR and word in text:
            text = re.sub(rf"(?<!\w){re.escape(word)}(?!\w)", MASK, text)
    return text


def concealed(value: Any) -> Any:
    """JSON settings as they are stored. A text that loses a secret ends in its hash, to show a change."""

    def conceal(name: str, text: str) -> str:
        masked = MASK if secrecy(name, text) else redact_source(text)
        return text if masked == text or _HASHED.search(text) else f"{masked} {_hashed(text)}"

    return _mapped(value, "", conceal)


def conceals(stored: Any, value: Any) -> bool:
    """Whether `stored` is what `concealed` made of this text, in whatever environment."""
    return isinstance(stored, str) and isinstance(value, str) and stored.endswith(f" {_hashed(value)}")


def revealed(value: Any) -> Any:
    """Undoes `concealed`, for each text that has passed through here in this process."""

    def reveal(_: str, text: str) -> str:
        if found := _HASHED.search(text):
            return _settings_by_hash.get(found[0], text)
        _settings_by_hash[_hashed(text)] = text
        return text

    return _mapped(value, "", reveal)


def without_keys(text: str) -> str:
    """A text in a function, without what the function's fingerprint leaves out."""
    _notice_variables()
    for secret in _outside_fingerprints:
        text = text.replace(secret, MASK)
    return _without_known_shapes(text)


def register_url(url: str) -> None:
    """Registers a URL's password, and the keys in its query."""
    for secret in (*URL_PASSWORD.findall(url), *(value for _, value in _URL_SECRET.findall(url))):
        register(secret)


def without_secrets(value: Any, name: str = "") -> Any:
    """JSON settings as a fingerprint has them. A name alone makes no secret of a value."""
    if isinstance(value, dict):
        return {key: without_secrets(item, str(key)) for key, item in value.items()}
    if isinstance(value, list):
        return [without_secrets(item) for item in value]
    if not isinstance(value, str):
        return value
    if _SECRET_SETTING.search(name) and "{{" not in value:
        if "${" in value or (len(value) >= SHORTEST and not WORDS.fullmatch(value)):
            register(value if "${" not in value else None)
            return MASK
        if not name.lower().endswith("token"):
            # It may be a weak password, or a setting whose change matters.
            return _hashed(value)
    return _without_known_shapes(_without_url_secrets(value))


def lasting_value(name: str, value: str | None) -> str:
    """Returns what of a variable's or a header's value bears on a system's answers. A key does not."""
    is_key = is_secret_name(name) and not WORDS.fullmatch(value or "")
    return "" if is_key or not value or _SURELY_SECRET.search(name) else str(without_secrets(value))


def _without_known_shapes(text: str) -> str:
    if "sk-" in text:
        text = _API_KEY.sub(MASK, text)
    if "earer " in text:
        text = _BEARER.sub(rf"\1{MASK}", text)
    return text


def _without_url_secrets(text: str) -> str:
    text = URL_PASSWORD.sub(lambda found: found[0].replace(f":{found[1]}@", f":{MASK}@"), text)
    return _URL_SECRET.sub(rf"\1{MASK}", text)


def _without_values(text: str, is_secret: Callable[[re.Match[str]], bool]) -> str:
    parts, end = [], 0
    for found in ASSIGNMENT.finditer(text):
        if found.start("value") >= end and is_secret(found):
            parts += [text[end : found.start("value")], MASK]
            end = found.end("value")
    return "".join([*parts, text[end:]])


def _hashed(text: str) -> str:
    return f"[hash {hashlib.sha256(text.encode(errors='replace')).hexdigest()[:6]}]"


def _notice_variables() -> None:
    """Comparing the whole environment would take longer than redacting a text."""
    if len(os.environ) != len(_environment):
        notice_environment()


def _add(secret: str, kind: Secrecy | None) -> None:
    global _distinct, _ordinary
    if kind is Secrecy.DISTINCT and secret not in _distinct:
        _distinct = _with_forms(_distinct, secret)
    elif kind is Secrecy.ORDINARY and secret not in _ordinary:
        _ordinary = _with_forms(_ordinary, secret)


def _leave_out(secret: str) -> None:
    global _outside_fingerprints
    if len(secret) >= SHORTEST and secret not in _outside_fingerprints:
        _outside_fingerprints = _with_forms(_outside_fingerprints, secret)


def _with_forms(secrets: tuple[str, ...], secret: str) -> tuple[str, ...]:
    """Adds a secret, also as it reads inside JSON or a URL. The longest come first."""
    forms = {secret, json.dumps(secret)[1:-1], quote(secret, safe="", errors="replace")}
    return tuple(sorted({*secrets, *forms}, key=len, reverse=True))


def _mapped(value: Any, name: str, change: Callable[[str, str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _mapped(item, str(key), change) for key, item in value.items()}
    if isinstance(value, list):
        return [_mapped(item, _name_of(value, at, name), change) for at, item in enumerate(value)]
    return change(name, value) if isinstance(value, str) else value


def _name_of(items: list[Any], at: int, name: str) -> str:
    """An item of a list goes by the flag before it, as in a command, or else by the list's name."""
    return items[at - 1] if at and str(items[at - 1]).startswith("--") else name
