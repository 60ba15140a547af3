"""Values as YAML that needs no context."""

import json
from typing import Any


def quoted(value: Any) -> str:
    """JSON, but with YAML's escapes: it reads JSON's surrogate pair as two characters."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
