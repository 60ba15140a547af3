"""The traces taken in from a followed folder, kept so that the folder may be emptied."""

import json
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.values import digest
from eval_pipeline.store.home import home

FORMAT = 2
"""A file of format 1 has no number, and no table `pruned`."""
_SCHEMA = f"""
pragma journal_mode = wal;
create table if not exists files (name text primary key, stamp text, problems text);
create table if not exists spans (trace text, id text, body blob, primary key (trace, id));
create table if not exists waiting (trace text primary key, file text, until real);
create table if not exists traces (
    day text, id text, key text, revision text, cells text, ending blob, primary key (day, id));
create index if not exists traces_by_key on traces (key);
create table if not exists days (day text primary key, due integer);
create table if not exists pruned (name text primary key);
pragma user_version = {FORMAT};
"""


@dataclass(frozen=True)
class Taken:
    """One trace, as a case and its result."""

    day: str
    id: str
    key: str
    """The same for every copy of the trace."""
    cells: dict[str, Any]
    ending: dict[str, Any]
    """An `Answer` as JSON, with its `error` if it has one."""


class Intake:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._run = connection.execute
        self._connection = connection

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction, which one process holds at a time."""
        self._run("begin immediate")
        with self._connection:
            yield

    def stamps(self) -> dict[str, str]:
        """Returns each file's size and time when it was last read."""
        return dict(self._run("select name, stamp from files"))

    def mark_read(self, name: str, stamp: str) -> None:
        self._run("replace into files values (?, ?, '[]')", (name, stamp))

    def add_problems(self, name: str, problems: list[str]) -> None:
        query = (
            "update files set problems = json_insert(problems, '$[#]', :problem) "
            "where name = :name and :problem not in (select value from json_each(problems))"
        )
        for problem in problems:
            self._run(query, {"problem": problem, "name": name})

    def forget(self, name: str) -> None:
        """Forgets a file that is gone, and keeps its traces."""
        self._run("delete from files where name = ?", (name,))

    def problems(self) -> list[str]:
        rows = self._run("select problems from files where problems <> '[]' order by name")
        return list(dict.fromkeys(problem for (text,) in rows for problem in json.loads(text)))

    def add_span(self, trace: str, span: str, body: Any) -> bool:
        """Whether it is new."""
        return bool(
            self._run("insert or ignore into spans values (?, ?, ?)", (trace, span, _packed(body))).rowcount
        )

    def spans(self, trace: str) -> list[Any]:
        return [_unpacked(body) for (body,) in self._run("select body from spans where trace = ?", (trace,))]

    def hold(self, trace: str, file: str, until: float) -> None:
        """Lets a trace's spans wait for the rest."""
        self._run("replace into waiting values (?, ?, ?)", (trace, file, until))

    def release(self, now: float, most: int) -> list[tuple[str, str]]:
        """The id and the file of traces that have waited long enough."""
        rows = self._run("select trace, file from waiting where until <= ? limit ?", (now, most)).fetchall()
        for trace, _ in rows:
            self._run("delete from waiting where trace = ?", (trace,))
        return rows

    def waiting(self) -> int:
        return int(self._run("select count(*) from waiting").fetchone()[0])

    def with_key(self, key: str) -> list[Taken]:
        rows = self._run("select day, id, cells, ending from traces where key = ?", (key,))
        return [Taken(day, name, key, json.loads(cells), _unpacked(end)) for day, name, cells, end in rows]

    def put(self, taken: Taken) -> None:
        """Adds or replaces a trace, and makes its day due. One that was pruned, or whose day was, is
        dropped.
        """
        revision = digest([taken.cells["input"], taken.ending])
        names = taken.day, digest([taken.key, revision, taken.cells["time"]])
        if self._run("select 1 from pruned where name in (?, ?)", names).fetchone():
            self._run("delete from spans where trace = ?", (taken.id,))
            return
        row = (taken.day, taken.id, taken.key, revision, json.dumps(taken.cells), _packed(taken.ending))
        self._run("replace into traces values (?, ?, ?, ?, ?, ?)", row)
        self._run("replace into days values (?, 1)", (taken.day,))

    def prune(self, days: Sequence[str]) -> None:
        """Removes their traces for good: files that still hold them bring them back no more."""
        with self.writing():
            for day in days:
                # A trace with no time of its own would come back on the day when its file next grows.
                for key, revision, cells in self._run(
                    "select key, revision, cells from traces where day = ?", (day,)
                ).fetchall():
                    self._run(
                        "replace into pruned values (?)",
                        (digest([key, revision, json.loads(cells)["time"]]),),
                    )
                self._run("delete from spans where trace in (select id from traces where day = ?)", (day,))
                self._run("delete from traces where day = ?", (day,))
                self._run("delete from days where day = ?", (day,))
                self._run("replace into pruned values (?)", (day,))
        self._run("vacuum")

    def days(self, only_due: bool = False) -> list[str]:
        """Oldest first."""
        return [day for (day,) in self._run("select day from days where due >= ? order by day", (only_due,))]

    def mark_graded(self, day: str) -> None:
        self._run("update days set due = 0 where day = ?", (day,))

    def revisions(self, day: str) -> dict[str, str]:
        return dict(self._run("select id, revision from traces where day = ?", (day,)))

    def cases(self, day: str) -> list[tuple[str, str, dict[str, Any]]]:
        """The id, revision and cells of each."""
        rows = self._run("select id, revision, cells from traces where day = ?", (day,))
        return [(case_id, revision, json.loads(cells)) for case_id, revision, cells in rows]

    def ending(self, day: str, case_id: str) -> dict[str, Any] | None:
        row = self._run("select ending from traces where day = ? and id = ?", (day, case_id)).fetchone()
        return _unpacked(row[0]) if row else None


@contextmanager
def open_intake(suite: str) -> Iterator[Intake]:
    folder = home() / "intake"
    folder.mkdir(exist_ok=True)
    path = folder / f"{digest(suite)}.db"
    with closing(sqlite3.connect(path, timeout=120, isolation_level=None)) as connection:
        if (found := connection.execute("pragma user_version").fetchone()[0]) > FORMAT:
            raise BadInput(f"{path} has format {found}, from a newer eval-pipeline. Upgrade this one.")
        if found < FORMAT:
            connection.executescript(_SCHEMA)
        connection.execute("pragma synchronous = full")
        yield Intake(connection)


def _packed(value: Any) -> bytes:
    return zlib.compress(json.dumps(value).encode(), 1)


def _unpacked(data: bytes) -> Any:
    return json.loads(zlib.decompress(data))
