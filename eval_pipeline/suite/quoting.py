"""Writes a value as YAML."""

import json
import re
from typing import Any

_PLAIN = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n)$)[^\W\d][\w./()'-]*(?: [\w./()'-]+)*")


def inline(value: Any, bare: bool = True) -> str:
    """Returns one line of YAML that reads back as the value in any position.

    Unless `bare`, all text is quoted.
    """
    if bare and isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key)}: {inline(inner)}" for key, inner in value.items()) + "}"
    if bare and isinstance(value, list):
        return f"[{', '.join(map(inline, value))}]"
    if bare and isinstance(value, str) and _PLAIN.fullmatch(value):
        return value
    # JSON, but with YAML's escapes: it reads JSON's surrogate pair as two characters.
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
