"""Shifts: what each process has claimed, holds and has spent while it works on a run.

A process writes only its own row, in the transaction in which it has read the others. So any number of
processes share a run's cases, its concurrency and its cap.
"""

import json
import os
import socket
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import psutil
import sqlalchemy as sa

from eval_pipeline.records.run import Halt, Purpose, Spending, Stopped
from eval_pipeline.records.values import digest
from eval_pipeline.store.schema import shifts

SILENT_SECONDS = 30
"""A shift on another machine is dead if it has not written for this long, and is no longer connected."""

_UPDATE = shifts.update().where(shifts.c.id == sa.bindparam("shift"))
_NEIGHBOURS = sa.select(shifts).where(
    shifts.c.id != sa.bindparam("shift"),
    (shifts.c.run == sa.bindparam("run")) | ((shifts.c.suite == sa.bindparam("suite")) & shifts.c.open),
)
_CONNECTED = sa.text("SELECT application_name FROM pg_stat_activity WHERE datname = current_database()")


def this_process() -> str:
    """Names this process for good: a later one may get its pid, but not its start time too."""
    return json.dumps([_machine(), os.getpid(), psutil.Process().create_time() - psutil.boot_time()])


def connection_name(process: str) -> str:
    """What the process calls its connections to PostgreSQL."""
    return f"eval-pipeline {digest(json.loads(process)[:2])}"


@dataclass(slots=True)
class Shift:
    suite: str
    run: str
    purpose: Purpose
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    process: str = field(default_factory=this_process)
    started: float = field(default_factory=time.time)
    beat: float = field(default_factory=time.time)
    open: bool = True
    claims: list[str] = field(default_factory=list)
    """The work in flight."""
    waiting: bool = False
    """It has more work than it has claimed."""
    held: float = 0.0
    spent: Spending = field(default_factory=Spending)
    stopped: Stopped | None = None
    connected: bool = False
    """It is silent, but PostgreSQL still has its connection: it may only be waiting for its turn to write."""

    @property
    def silent(self) -> bool:
        return self.open and time.time() - self.beat >= SILENT_SECONDS

    @property
    def alive(self) -> bool:
        if not self.open:
            return False
        machine, pid, since_boot = json.loads(self.process)
        if machine != _machine():
            return self.connected or not self.silent
        try:
            process = psutil.Process(pid)
            same = abs(process.create_time() - psutil.boot_time() - since_boot) < 2
            return bool(same and process.status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            return True

    @property
    def against_cap(self) -> float:
        return (
            0.0
            if self.purpose is Purpose.RECORDED
            else self.spent.usd + self.spent.unconfirmed_usd + self.held
        )


def add_shift(connection: sa.Connection, shift: Shift) -> None:
    fixed = {name: getattr(shift, name) for name in ("id", "suite", "run", "purpose", "process", "started")}
    connection.execute(shifts.insert(), fixed | _changing(shift))


def save_shift(connection: sa.Connection, shift: Shift) -> None:
    connection.execute(_UPDATE, {"shift": shift.id, **_changing(shift)})


def neighbours(connection: sa.Connection, shift: Shift) -> list[Shift]:
    """The run's other shifts, and the suite's other open ones."""
    rows = connection.execute(_NEIGHBOURS, {"shift": shift.id, "run": shift.run, "suite": shift.suite})
    return _shifts(connection, rows.all())


def shifts_of(connection: sa.Connection, run: str) -> list[Shift]:
    """Oldest first."""
    rows = connection.execute(sa.select(shifts).where(shifts.c.run == run).order_by(shifts.c.started))
    return _shifts(connection, rows.all())


def _machine() -> str:
    # Containers can share a host name and still not see each other's processes.
    try:
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"  # noqa: PTH115
    except OSError:
        return socket.gethostname()


def _changing(shift: Shift) -> dict[str, Any]:
    stopped = shift.stopped and [shift.stopped.why, shift.stopped.message]
    state = {"claims": shift.claims, "waiting": shift.waiting, "held": shift.held, "stopped": stopped}
    return {
        "beat": time.time(),
        "open": shift.open,
        "state": json.dumps(state | {"spent": shift.spent.to_json()}),
    }


def _shifts(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[Shift]:
    found = [_shift(row) for row in rows]
    silent = [shift for shift in found if shift.silent]
    if silent and connection.dialect.name == "postgresql":
        names = set(connection.scalars(_CONNECTED))
        for shift in silent:
            shift.connected = connection_name(shift.process) in names
    return found


def _shift(row: sa.Row[Any]) -> Shift:
    columns = row._asdict()
    state = json.loads(columns.pop("state"))
    stopped = state["stopped"] and Stopped(Halt(state["stopped"][0]), state["stopped"][1])
    parsed = {"purpose": Purpose(columns["purpose"]), "spent": Spending(**state["spent"]), "stopped": stopped}
    return Shift(**(columns | state | parsed))
