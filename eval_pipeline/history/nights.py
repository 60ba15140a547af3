"""The runs that a schedule started, and the ticks at which it started none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import dropwhile, islice, takewhile
from zoneinfo import ZoneInfo

from croniter import croniter

from eval_pipeline.history.schedule_status import FailedLaunch, ScheduleStatus
from eval_pipeline.records.run import Run
from eval_pipeline.suite.schedule import Schedule, night_date

_TIME_TO_START = timedelta(minutes=10)
_TICKS_SEARCHED = 30


def nights_of(runs: Sequence[Run], variant: str) -> list[Run]:
    """The variant's scheduled runs, the latest first: by their date, and within a day by when each began."""
    dated = [(day, run) for run in runs if run.variant == variant and (day := night_date(variant, run.name))]
    return [run for _, run in sorted(dated, key=lambda pair: (pair[0], pair[1].created), reverse=True)]


def nights_before(runs: Sequence[Run], run: Run) -> list[Run]:
    """The nights that came before this one, the latest first."""
    return list(dropwhile(lambda night: night.id != run.id, nights_of(runs, run.variant)))[1:]


def newer_night(runs: Sequence[Run], variant: str, name: str) -> Run | None:
    """The variant's newest night, if it is later than the night of this name, which may never have begun."""
    nights = nights_of(runs, variant)
    if any(night.name == name for night in nights):
        return None if nights[0].name == name else nights[0]
    return next((night for night in nights[:1] if night.name > name), None)


@dataclass(frozen=True)
class RecentNights:
    last: Run | None
    failed: FailedLaunch | None
    """The latest night that failed at launch, unless one has run since."""
    missed: list[datetime]
    """The recent ticks at which Dagster started nothing, the latest first. None is before the first night."""
    ticks: int
    """How many ticks were looked at."""
    next_tick: datetime | None
    """None while the schedule is switched off."""
    silent_since: datetime | None
    """When Dagster was last seen running, if that is some time ago."""


def recent_nights(
    schedule: Schedule, runs: Sequence[Run], variant: str, now: datetime, status: ScheduleStatus | None = None
) -> RecentNights:
    """`runs` are the suite's. Until its first night, the latest tick is missed if any run is older."""
    nights, local = nights_of(runs, variant), now.astimezone(ZoneInfo(schedule.timezone))
    last, is_on, failed = (
        next(iter(nights), None),
        not status or status.is_on,
        status.failed if status else [],
    )
    first = min((run.created for run in nights or runs), default=now.timestamp())
    oldest = max(first, status.in_force_since(schedule)) if status else first
    earlier = takewhile(
        lambda tick: is_on and tick.timestamp() > oldest, _ticks_before(schedule.cron, local - _TIME_TO_START)
    )
    ticks = list(islice(earlier, _TICKS_SEARCHED if nights else 1))
    started = {*(run.name for run in nights), *(launch.name for launch in failed)}
    newer = (launch for launch in failed if not last or launch.time > last.created)
    seen = datetime.fromtimestamp(status.seen, local.tzinfo) if status else local
    return RecentNights(
        last=last,
        failed=max(newer, key=lambda launch: launch.time, default=None),
        missed=[tick for tick in ticks if schedule.run_name(variant, tick) not in started],
        ticks=len(ticks),
        next_tick=croniter(schedule.cron, local).get_next(datetime) if is_on else None,
        silent_since=seen if now - seen > _TIME_TO_START else None,
    )


def _ticks_before(cron: str, moment: datetime) -> Iterator[datetime]:
    ticks = croniter(cron, moment)
    while True:
        yield ticks.get_prev(datetime)
