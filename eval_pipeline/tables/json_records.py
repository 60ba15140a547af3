"""Reads a large JSON file a record at a time, so that its text is never in memory whole."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TextIO, TypeVar, overload

from eval_pipeline.tables import limits
from eval_pipeline.tables.json_text import JsonText

T = TypeVar("T")

_SPACE = re.compile(r"\s*")
_LONGEST_RECORD = 16 * limits.MIB
_CHANGED = "the file changed while it was read. Try again."


class RecordPlace(NamedTuple):
    """Where a record is in its file. `start` and `end` count bytes."""

    line: int
    start: int
    end: int
    checksum: int

    def read(self, path: Path) -> Any:
        """Raises `ValueError` if the record is no longer there."""
        [value] = _read_again(path, [self])
        return value


def _read_again(path: Path, places: Iterable[RecordPlace]) -> Iterator[Any]:
    source = JsonText("")
    try:
        with path.open("rb") as file:
            for place in places:
                file.seek(place.start)
                if zlib.crc32(content := file.read(place.end - place.start)) != place.checksum:
                    raise ValueError(_CHANGED)
                source.text = content.decode()
                yield source.decode(0)[0]
    except FileNotFoundError:
        raise ValueError(_CHANGED) from None


@dataclass(frozen=True)
class RecordsInFile(Sequence[tuple[int, Any]]):
    """The line and the value of each record, which is parsed whenever it is asked for."""

    path: Path
    places: list[RecordPlace]

    def __len__(self) -> int:
        return len(self.places)

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        return zip((place.line for place in self.places), _read_again(self.path, self.places), strict=True)

    @overload
    def __getitem__(self, index: int) -> tuple[int, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> "RecordsInFile": ...
    def __getitem__(self, index: int | slice) -> "tuple[int, Any] | RecordsInFile":
        if isinstance(index, slice):
            return RecordsInFile(self.path, self.places[index])
        return self.places[index].line, self.places[index].read(self.path)


def scan_records(path: Path, keep: Callable[[Any, RecordPlace], T]) -> tuple[list[T], list[str]] | None:
    """Returns what `keep` makes of each record of a large file, and notes on what had to be mended.

    The file must be JSON Lines or one array, in UTF-8 and without a fault. For any other, and for a small
    one, it returns None: the caller reads that whole, which also finds the words for a fault.
    """
    if not limits.is_large(path):
        return None
    for records_of in (_Scanner.items, _Scanner.documents):
        with path.open(encoding="utf-8", newline="") as file:
            try:
                scanner = _Scanner(file)
                kept = [keep(value, place) for value, place in records_of(scanner)]
            except ValueError:
                continue
        # Lines that end in a bare carriage return were not counted.
        if len(kept) > 1 and (scanner.line > 1 or not scanner.has_returns):
            return kept, scanner.json.notes
    return None


class _Scanner:
    """Moves a window of text through a file. Raises `ValueError` at whatever it does not expect."""

    def __init__(self, file: TextIO) -> None:
        self.json, self.line, self.has_returns = JsonText(""), 1, False
        self._file, self._at, self._byte, self._commas = file, 0, 0, 0
        if self._peek() == "\ufeff":
            self._move_to(self._at + 1)

    def documents(self) -> Iterator[tuple[Any, RecordPlace]]:
        while self._peek():
            yield self._record()

    def items(self) -> Iterator[tuple[Any, RecordPlace]]:
        mark = "["
        while self._peek() == mark:
            self._move_to(self._at + 1)
            yield self._record()
            mark = ","
        if self._peek() != "]":
            raise ValueError("this is no array")
        self._move_to(self._at + 1)
        if self._peek():
            raise ValueError("something follows the array")

    def _record(self) -> tuple[Any, RecordPlace]:
        # A number that the window cuts off would look whole.
        if self._peek() not in ("{", "["):
            raise ValueError("this is no record")
        while True:
            try:
                value, end = self.json.decode(self._at)
            except ValueError:
                if len(self.json.text) > _LONGEST_RECORD or not self._read_on():
                    raise
            else:
                line, start = self.line, self._byte
                checksum = zlib.crc32(self._move_to(end))
                return value, RecordPlace(line, start, self._byte, checksum)

    def _peek(self) -> str:
        """Skips white space, and returns the next character. At the file's end that is empty."""
        while True:
            if (space := _SPACE.match(self.json.text, self._at)) and space[0]:
                self._move_to(space.end())
            if self._at < len(self.json.text) or not self._read_on():
                return self.json.text[self._at : self._at + 1]

    def _move_to(self, offset: int) -> bytes:
        """Returns what it has passed."""
        passed = self.json.text[self._at : offset].encode()
        self._at, self._byte, self.line = offset, self._byte + len(passed), self.line + passed.count(b"\n")
        return passed

    def _read_on(self) -> bool:
        """Drops what has been passed, and at least doubles the rest. False at the file's end."""
        rest = self.json.text[self._at :]
        more = self._file.read(max(len(rest), limits.LARGE_BYTES // 16))
        self.json.text, self._at = rest + more, 0
        self.has_returns |= "\r" in more
        self._commas += more.count(",") + more.count("\n")
        if self._commas > limits.CELLS:
            raise ValueError("the file may hold too many values")
        return bool(more)
