"""Recordings. Any run may replay another's, of any suite, since a key says all that was asked."""

import time
import zlib
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from eval_pipeline.records.recording import REPLAYED_FOR_SECONDS, Recording
from eval_pipeline.store.schema import recordings

_c = recordings.c
_OWN = _c.run == sa.bindparam("run")
_FIND = (
    sa.select(_c.body, _c.began, _c.seconds, _c.bought_by, _c.run)
    .where(
        _c.key == sa.bindparam("key"),
        _c.began
        >= sa.case(
            (_OWN, sa.bindparam("own", type_=sa.Double)), else_=sa.bindparam("others", type_=sa.Double)
        ),
    )
    .order_by(_OWN.desc(), (_c.run == sa.bindparam("previous")).desc(), _c.id.desc())
    .limit(1)
)
_NEVER = 1e18


@dataclass(frozen=True)
class Replayable:
    """Which recordings one start of a run may replay."""

    run: str
    since: float
    """The run's own count from this time on."""
    from_other_runs: bool
    previous: str = ""
    """The run whose draws come next after its own, so that a comparison of the two is of the same draws."""

    def find(self, connection: sa.Connection, key: str) -> Recording | None:
        others = time.time() - REPLAYED_FOR_SECONDS if self.from_other_runs else _NEVER
        given = {"key": key, "run": self.run, "previous": self.previous, "own": self.since, "others": others}
        row = connection.execute(_FIND, given).first()
        try:
            return Recording(zlib.decompress(row[0]), *row[1:]) if row else None
        except zlib.error:
            return None


def recording_row(run: str, key: str, recording: Recording) -> dict[str, Any]:
    return {
        "key": key,
        "run": run,
        "bought_by": recording.bought_by or run,
        "began": recording.began,
        "seconds": recording.seconds,
        "body": zlib.compress(recording.body, 1),
    }
