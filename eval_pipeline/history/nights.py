"""The runs that a schedule started, and the ticks at which it started none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from croniter import croniter

from eval_pipeline.records.run import Run
from eval_pipeline.suite.schedule import Schedule, is_night

_TIME_TO_START = timedelta(minutes=10)
_TICKS_SEARCHED = 30


def nights_of(runs: Sequence[Run], variant: str) -> list[Run]:
    """The variant's scheduled runs, the latest tick first, whenever each was made."""
    own = (run for run in runs if run.variant == variant and is_night(variant, run.name))
    return sorted(own, key=lambda run: run.name, reverse=True)


def newer_night(runs: Sequence[Run], variant: str, name: str) -> Run | None:
    """The variant's newest night, if it is of a later tick than the night of this name."""
    return next((night for night in nights_of(runs, variant)[:1] if night.name > name), None)


@dataclass(frozen=True)
class RecentNights:
    last: Run | None
    missed: list[datetime]
    """The recent ticks that have no run, the latest first. None of them is from before the first night."""
    ticks: int
    """How many ticks were looked at."""
    next_tick: datetime


def recent_nights(schedule: Schedule, runs: Sequence[Run], variant: str, now: datetime) -> RecentNights:
    """`runs` are the suite's. Until its first night, the latest tick is missed if any run is older."""
    nights, local = nights_of(runs, variant), now.astimezone(ZoneInfo(schedule.timezone))
    oldest = datetime.fromtimestamp(
        min((run.created for run in nights or runs), default=now.timestamp()), UTC
    )
    earlier = takewhile(lambda tick: tick > oldest, _ticks_before(schedule.cron, local - _TIME_TO_START))
    ticks, names = list(islice(earlier, _TICKS_SEARCHED if nights else 1)), {run.name for run in nights}
    return RecentNights(
        last=next(iter(nights), None),
        missed=[tick for tick in ticks if schedule.run_name(variant, tick) not in names],
        ticks=len(ticks),
        next_tick=croniter(schedule.cron, local).get_next(datetime),
    )


def _ticks_before(cron: str, moment: datetime) -> Iterator[datetime]:
    ticks = croniter(cron, moment)
    while True:
        yield ticks.get_prev(datetime)
