"""Keeps what was computed from one run's results, for as long as they and their grades stay the same."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    """Values by key. What depends on modes or on people's decisions must have them in its key."""

    def __init__(self) -> None:
        self.values: dict[Hashable, Any] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Returns the value under `key`, which is computed on first use."""
        if key not in self.values:
            self.values[key] = compute()
        value: T = self.values[key]
        return value
