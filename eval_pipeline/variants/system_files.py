"""The files behind a run's answers: which ones its code reads, and whether one has changed."""

import re
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from eval_pipeline.records.files import stamp
from eval_pipeline.store import annotations
from eval_pipeline.store.home import home
from eval_pipeline.variants.file_hashes import (
    content_hash,
    is_code,
    is_env_file,
    is_ignored,
    name_from,
    text_hash,
)

Reads = dict[str, Any]
"""By its path from the suite, each read file's `hash`, `stamp`, absolute `path` and the `time` of its first
read. None for one that the variant turned out to write.
"""

_POLLED_AT_EVERY_CALL = 50
_THERE = "there"
"""Stands for the hash of a file of which only its presence counts."""
_MOST_HASHED_BYTES = 200_000_000
"""Beyond this, a file that is only mentioned is known by its time and size."""
_KEPT_UP = {".log", ".db", ".sqlite", ".sqlite3", ".duckdb"}
"""The endings of files that a system writes to as it goes."""
_DOCUMENTS = {".md", ".txt", ".rst", ".jinja", ".j2", ".yaml", ".yml", ".toml", ".html", ".log", ".ipynb"}
"""No native library reads these, so Python sees whether they are read."""


class SystemFiles:
    """Tracks the files that a variant's code reads and writes during one start.

    A variant that runs the user's code reports here what that code opens.
    """

    def __init__(self, folder: Path, hashes: Mapping[str, str], reads: Reads, ignored: Iterable[str]) -> None:
        """`hashes` are the fingerprint's, and `reads` what the run is already known to read."""
        self.changed: str | None = None
        """The first file that was found to have changed."""
        self.calls_ended = 0
        self.new_reads: Reads = {}
        self.new_writes: dict[str, float] = {}
        """The writes that wait to be stored, as do the new reads."""
        self._folder, self._hashes, self._reads, self._ignored = folder, hashes, dict(reads), list(ignored)
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._databases: set[str] = set()
        self._named: set[str] = set()
        """The words of the commands that the code has run."""
        self._mentioned: list[Path] = []
        """What the source names, and would count if the code started a program."""
        self._unseen: set[str] = set()
        """The files that count as read, although their reading and writing would be out of sight."""
        self._looked_for: list[str] = []
        self._inputs: dict[Path, tuple[int, ...]] = {}
        self._started, self._next_poll = time.time_ns(), 0.0

    @property
    def remedy(self) -> str:
        return (
            f"{self.changed} changed during the run. Undo that, or start a new run. "
            "If the system itself writes it, list it under the variant's `ignore`."
        )

    def expect(self, mentioned: Iterable[Path], runs_a_program: bool) -> None:
        """Counts as read the files that the source mentions, if something other than Python may read them."""
        self._mentioned = sorted(mentioned)
        paths = self._mentioned
        if not runs_a_program:
            data = [p for p in paths if _may_be_read_natively(p)]
            paths = [*data, *{path.parent for path in data}.intersection(paths)]
        room = _MOST_HASHED_BYTES
        for path in paths:
            if (name := name_from(self._folder, path)) not in self._hashes and self._counts(path, name):
                self._unseen.add(name)
                if not self._is_noted(name):
                    room -= sum(stamp(path)[1:2])
                    self._read(path, name, content_hash(path) if room > 0 or is_code(path) else "not hashed")
        self._mentioned = [] if runs_a_program else self._mentioned

    def expect_presence(self, paths: Iterable[Path]) -> None:
        """Notes whether each file is there, or what matches a pattern, for the next start to look at."""
        for path in paths:
            name = name_from(self._folder, path)
            if name not in self._reads and name not in self._hashes and self._counts(path, name):
                self._read(path, name, _THERE if stamp(path) else content_hash(path))
                self._looked_for.append(name)

    def are_unchanged(self, names: Iterable[str]) -> bool:
        """Looks at files of the fingerprint."""
        for name in names:
            if (now := stamp(path := self._folder / name)) != self._stamps.get(name):
                if not now or text_hash(path)[0] != self._hashes[name]:
                    return self._found(name)
                self._stamps[name] = now
        return True

    def poll(self, names: list[str], inputs: Iterable[Path]) -> bool:
        """Like `are_unchanged`, with a case's input files. Many files are looked at only now and then."""
        for path in inputs:
            if (now := stamp(path)) != self._inputs.setdefault(path, now):
                return self._found(name_from(self._folder, path))
        if (started := time.monotonic()) >= self._next_poll:
            if not (self.are_unchanged(names) and self._unseen_are_unchanged()):
                return False
            if self.calls_ended and len(names) + len(self._unseen) > _POLLED_AT_EVERY_CALL:
                self._next_poll = started + 20 * (time.monotonic() - started)
        return True

    def note_write(self, message: Mapping[str, Any]) -> None:
        """Takes a worker's report of a file that the user's code opened.

        The report names a `written` file, or a `database` or a `command`, whose writes cannot be seen.
        """
        if message["op"] == "command":
            self._named.update(re.findall(r"[\w.-]+", message["path"]))
            self.expect(self._mentioned, runs_a_program=True)
        elif message["op"] == "database":
            self._databases.add(name_from(self._folder, Path(message["path"])))
        else:
            name = name_from(self._folder, Path(message["path"]))
            self._written(name)
            self._written(Path(name).parent.as_posix())

    def were_read(self, paths: Iterable[str], since: int) -> bool:
        """Takes note of what a call that began then has read. False if any of it has changed in this run."""
        self._excuse(self._databases)
        for path in map(Path, paths):
            name = name_from(self._folder, path)
            if name in self._hashes:
                if not self.are_unchanged([name]):
                    return False
            elif self._is_noted(name):
                self._excuse([name])
                if self._has_changed(name):
                    return self._found(name)
            elif self._counts(path, name):
                self._read(path, name, content_hash(path))
                if self._is_newer(name, since):
                    if not (self._named or name in self._databases or path.is_dir()):
                        return self._found(name)
                    self._written(name)
        return True

    def close(self) -> None:
        """Ends the tracking. Call it once the variant's processes have ended."""
        self._excuse(list(self._reads))
        self._unseen_are_unchanged()
        # What has appeared during the run is taken to be the system's own.
        for name in self._looked_for:
            state, path = self._reads[name], self._folder / name
            if state and not state["stamp"] and content_hash(path) != state["hash"]:
                self._written(name)

    def _unseen_are_unchanged(self) -> bool:
        """There is no telling who has changed one of these.

        What changes during the very first call is taken to be the system's own, and so are logs, databases
        and the listings of folders, which it may write only now and then.
        """
        for name in [name for name in self._unseen if self._has_changed(name)]:
            path = Path(name)
            is_kept_up = path.suffix in _KEPT_UP or name in self._databases or (self._folder / name).is_dir()
            if is_code(path) or (self.calls_ended and not is_kept_up):
                return self._found(name)
            self._written(name)
        return True

    def _is_noted(self, name: str) -> bool:
        return name in self._reads and (self._reads[name] or {}).get("hash") != _THERE

    def _read(self, path: Path, name: str, content: str) -> None:
        state = {"hash": content, "stamp": stamp(path), "path": str(path), "time": time.time()}
        self._reads[name] = self.new_reads[name] = state

    def _counts(self, path: Path, name: str) -> bool:
        is_ours = (
            name == "suite.yaml" or path.name.startswith(annotations.FILE) or path.is_relative_to(home())
        )
        # Reports and logs come and go in the suite's folder, so a listing of it tells nothing.
        holds_suite = (self._folder / "_").is_relative_to(path)
        return not (is_ours or holds_suite or path in self._inputs or is_ignored(name, self._ignored))

    def _is_newer(self, name: str, since: int) -> bool:
        """A database counts with its log, unless that is empty, as a reader leaves it."""
        own, log = stamp(self._folder / name), stamp(self._folder / f"{name}-wal")
        return any(since <= one[0] <= time.time_ns() for one in (own, log[1:2] != (0,) and log) if one)

    def _excuse(self, names: Iterable[str]) -> None:
        """Stops watching those that the code may have changed out of sight, and that have changed."""
        for name in names:
            is_exposed = name in self._databases or not self._named.isdisjoint(Path(name).parts[-2:])
            if is_exposed and self._reads.get(name) and self._is_newer(name, self._started):
                self._written(name)

    def _has_changed(self, name: str) -> bool:
        state, path = self._reads[name], self._folder / name
        if state is None or (now := stamp(path)) == tuple(state["stamp"]):
            return False
        if content_hash(path) != state["hash"]:
            return not is_ignored(name, self._ignored)
        self._reads[name] = state | {"stamp": now}
        return False

    def _written(self, name: str) -> None:
        if self._reads.get(name):
            self.new_reads[name] = None
        self._reads[name], self.new_writes[name] = None, time.time()

    def _found(self, name: str) -> bool:
        self.changed = self.changed or name
        return False


def _may_be_read_natively(path: Path) -> bool:
    is_document = is_code(path) or is_env_file(path) or path.suffix in _DOCUMENTS
    return not is_document and path.is_file() and path.stat().st_size > 0


def files_read(reads: Reads) -> list[str]:
    """Returns the names of the files whose content counts for a run."""
    return [name for name, state in reads.items() if state and state["stamp"] and state["hash"] != _THERE]


def changed_reads(
    folder: Path,
    reads: Reads,
    writes: Mapping[str, float],
    ignored: Iterable[str],
    hash_of: Callable[[Path], str],
) -> dict[str, str]:
    """Returns each file that has changed since a run read it, and not by the variant, with its hash.

    The hash is empty if the file is gone.
    """
    watched = {
        name: state
        for name, state in reads.items()
        if state and writes.get(name, 0) < state["time"] and not is_ignored(name, ignored)
    }
    # A file outside the suite's folder stays behind when that folder moves.
    paths = {
        name: Path(state["path"])
        if name.startswith("../") and not (folder / name).exists()
        else folder / name
        for name, state in watched.items()
    }

    def may_differ(name: str, state: dict[str, Any]) -> bool:
        """A pattern has no stamp, and nor has a file that is not there."""
        now = stamp(paths[name])
        return not now or (state["hash"] != _THERE and now != tuple(state["stamp"]))

    touched = (name for name, state in watched.items() if may_differ(name, state))
    return {name: now for name in touched if (now := hash_of(paths[name])) != watched[name]["hash"]}
