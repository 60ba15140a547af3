"""Column names: matching a file's spelling to the suite's."""

import re
from collections.abc import Iterable, Sequence

from eval_pipeline.tables.cells import fold

_GAPS = re.compile(r"[ _-]+")


def name_key(name: str) -> str:
    """The key under which `is_scam`, `Is Scam` and `IS-SCAM` are one column."""
    return _GAPS.sub("", fold(name)) or name.strip()


def count_expected(names: Iterable[str], expect: Sequence[str]) -> int:
    """How many of the expected columns are among the names."""
    return len({name_key(name) for name in names if len(name) < 200} & set(map(name_key, expect)))


def respell(names: Sequence[str], expect: Sequence[str]) -> list[str]:
    """The names, trimmed, and spelled as expected unless the file also has that very spelling."""
    trimmed = [name if name in expect else name.strip() for name in names]
    wanted = {name_key(name): name for name in reversed(expect) if name not in trimmed}
    return [name if name in expect else wanted.get(name_key(name), name) for name in trimmed]
