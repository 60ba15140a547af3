"""What Dagster knows of a variant's schedule. Its sensor writes that down for the front page."""

import time
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from eval_pipeline.records.files import replacing
from eval_pipeline.records.values import digest
from eval_pipeline.store.home import home
from eval_pipeline.suite.schedule import Schedule


@dataclass(frozen=True)
class FailedLaunch:
    """A night that Dagster tried to start, and that ended before it had a run in the store."""

    name: str
    time: float
    cause: str


@dataclass(frozen=True)
class ScheduleStatus:
    timing: str
    """The cron expression and the time zone."""
    is_on: bool
    since: float
    """When the timing or the switch last changed. No night was due by this schedule before then."""
    seen: float
    """When the sensor last looked."""
    failed: list[FailedLaunch]

    def in_force_since(self, schedule: Schedule) -> float:
        """An edit that the sensor has not seen was made after it last looked."""
        return self.since if self.timing == _timing(schedule) else self.seen


def load_status(suite: str, variant: str) -> ScheduleStatus | None:
    """Returns None if no sensor has looked from this home folder."""
    try:
        return _STATUS.validate_json(_path(suite, variant).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def save_status(
    suite: str, variant: str, schedule: Schedule, is_on: bool, failed: list[FailedLaunch]
) -> None:
    since = 0.0
    if earlier := load_status(suite, variant):
        since = earlier.in_force_since(schedule) if earlier.is_on else earlier.seen
    with replacing(_path(suite, variant)) as scratch:
        scratch.write_bytes(
            _STATUS.dump_json(ScheduleStatus(_timing(schedule), is_on, since, time.time(), failed))
        )


_STATUS = TypeAdapter(ScheduleStatus)


def _timing(schedule: Schedule) -> str:
    return f"{schedule.cron} {schedule.timezone}"


def _path(suite: str, variant: str) -> Path:
    return home() / "schedules" / f"{digest([suite, variant])}.json"
