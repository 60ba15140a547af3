"""Leases: what each process has claimed, holds and has spent while it works on a run.

A process writes only its own row, in the transaction in which it has read the others. So any number of
processes share a run's cases, its concurrency and its cap. A dead lease's claims lapse, and its holds stay
counted.

In one transaction, under the suite's lock, the runner writes the results that have arrived, reads the other
leases, and claims cases and holds money in what room is left. A call starts only after its claim and its hold
are committed, and its place is free only once its result is. Judges and the triage model go through the same
runner, with their replies kept under a hash of the question.
"""

import json
import os
import socket
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import psutil
import sqlalchemy as sa

from eval_pipeline.records.run import Halt, Purpose, Spending, Stopped
from eval_pipeline.records.values import digest
from eval_pipeline.store.schema import leases

SILENT_SECONDS = 30
"""A lease on another machine is dead if it has not written for this long, and is no longer connected."""

_UPDATE = leases.update().where(leases.c.id == sa.bindparam("lease"))
_NEIGHBOURS = sa.select(leases).where(
    leases.c.id != sa.bindparam("lease"),
    (leases.c.run == sa.bindparam("run")) | ((leases.c.suite == sa.bindparam("suite")) & leases.c.open),
)
_CONNECTED = sa.text("SELECT application_name FROM pg_stat_activity WHERE datname = current_database()")


def this_process() -> str:
    """Names this process for good: a later one may get its pid, but not its start time too."""
    return json.dumps([_machine(), os.getpid(), psutil.Process().create_time() - psutil.boot_time()])


def connection_name(process: str) -> str:
    """What the process calls its connections to PostgreSQL."""
    return f"eval-pipeline {digest(json.loads(process)[:2])}"


@dataclass(slots=True)
class Lease:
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
    """Whether its runner has more work than it has claimed."""
    held: float = 0.0
    spent: Spending = field(default_factory=Spending)
    held_for_user: float = 0.0
    """The part of `held` that is a simulated user's."""
    spent_on_user: Spending = field(default_factory=Spending)
    """What the simulated user spent, which `spent` does not include."""
    stopped: Stopped | None = None
    connected: bool = False
    """Whether its runner is silent, but PostgreSQL still has its connection: it may only be waiting for
    its turn to write."""

    @property
    def owner(self) -> str:
        machine, pid, _ = json.loads(self.process)
        return f"process {pid}" + ("" if machine == _machine() else f" on {machine.split()[0]}")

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
    def usd(self) -> float:
        """All that it is known to have paid."""
        return self.spent.paid_usd + self.spent_on_user.paid_usd

    @property
    def against_cap(self) -> float:
        unconfirmed = self.spent.unconfirmed_usd + self.spent_on_user.unconfirmed_usd
        return 0.0 if self.purpose is Purpose.RECORDED else self.usd + unconfirmed + self.held


def by_purpose(found: Iterable[Lease]) -> Iterator[Lease]:
    """Yields the leases, with what each spent on a simulated user as a lease of its own."""
    for lease in found:
        system = replace(lease, held_for_user=0.0, spent_on_user=Spending())
        yield replace(system, held=max(0.0, round(lease.held - lease.held_for_user, 12)))
        if system != lease:
            held, spent = lease.held_for_user, lease.spent_on_user
            yield replace(
                system, id=f"{lease.id}-user", purpose=Purpose.USER, held=held, spent=spent, stopped=None
            )


def add_lease(connection: sa.Connection, lease: Lease) -> None:
    fixed = {name: getattr(lease, name) for name in ("id", "suite", "run", "purpose", "process", "started")}
    connection.execute(leases.insert(), fixed | _changing(lease))


def save_lease(connection: sa.Connection, lease: Lease) -> None:
    connection.execute(_UPDATE, {"lease": lease.id, **_changing(lease)})


def neighbours(connection: sa.Connection, lease: Lease) -> list[Lease]:
    """The run's other leases, and the suite's other open ones."""
    rows = connection.execute(_NEIGHBOURS, {"lease": lease.id, "run": lease.run, "suite": lease.suite})
    return _leases(connection, rows.all())


def leases_of(connection: sa.Connection, run: str) -> list[Lease]:
    """Oldest first."""
    rows = connection.execute(sa.select(leases).where(leases.c.run == run).order_by(leases.c.started))
    return _leases(connection, rows.all())


def spent_since(connection: sa.Connection, suite: str, since: float) -> float:
    """Returns what counts against a cap, of all that the suite's runs began to spend from that time on."""
    rows = connection.execute(sa.select(leases).where(leases.c.suite == suite, leases.c.started >= since))
    return sum(_lease(row).against_cap for row in rows)


def _machine() -> str:
    # Containers can share a host name and still not see each other's processes.
    try:
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"  # noqa: PTH115
    except OSError:
        return socket.gethostname()


def _changing(lease: Lease) -> dict[str, Any]:
    stopped = lease.stopped and [lease.stopped.why, lease.stopped.message]
    state = {"claims": lease.claims, "waiting": lease.waiting, "held": lease.held, "stopped": stopped}
    if lease.held_for_user or lease.spent_on_user != Spending():
        state |= {"held_for_user": lease.held_for_user, "spent_on_user": lease.spent_on_user.to_json()}
    return {
        "beat": time.time(),
        "open": lease.open,
        "state": json.dumps(state | {"spent": lease.spent.to_json()}),
    }


def _leases(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[Lease]:
    found = [_lease(row) for row in rows]
    silent = [lease for lease in found if lease.silent]
    if silent and connection.dialect.name == "postgresql":
        names = set(connection.scalars(_CONNECTED))
        for lease in silent:
            lease.connected = connection_name(lease.process) in names
    return found


def _lease(row: sa.Row[Any]) -> Lease:
    columns = row._asdict()
    state = json.loads(columns.pop("state"))
    stopped = state["stopped"] and Stopped(Halt(state["stopped"][0]), state["stopped"][1])
    parsed = {"purpose": Purpose(columns["purpose"]), "spent": Spending(**state["spent"]), "stopped": stopped}
    parsed["spent_on_user"] = Spending(**state.get("spent_on_user", {}))
    return Lease(**(columns | state | parsed))
