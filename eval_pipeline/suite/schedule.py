"""The `schedule` section of suite.yaml."""

import os
import re
from datetime import datetime
from zoneinfo import ZoneInfo

from pydantic import Field, SecretStr, field_validator

from eval_pipeline.models import secrets
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.settings import Settings
from eval_pipeline.suite.value_types import Names, TimeZone

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_DAYS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_FIELDS = (
    ("minute", 0, 59, ()),
    ("hour", 0, 23, ()),
    ("day of the month", 1, 31, ()),
    ("month", 1, 12, _MONTHS),
    ("day of the week", 0, 7, ("sun", "mon", "tue", "wed", "thu", "fri", "sat")),
)
_TERM = re.compile(r"(?:\*|(\w+)(?:-(\w+))?)(?:/([1-9]\d*))?", re.ASCII)
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_URL = re.compile(r"https?://[^\s/]+\S*")


class Schedule(Settings):
    """When Dagster starts a fresh run, named by date. A cron expression alone will do."""

    cron: str
    """Minute, hour, day of the month, month and day of the week, such as `0 2 * * *`."""
    timezone: TimeZone = "UTC"
    """Such as `Asia/Singapore`."""
    variants: Names = Field(default_factory=list)
    """By default the first."""
    webhook: SecretStr | None = None
    """A Slack-compatible URL that is told how each run went. `${NAME}` reads an environment variable."""

    @field_validator("cron")
    @classmethod
    def _valid_cron(cls, text: str) -> str:
        fields = _SHORTHANDS.get(text.strip().lower(), text).lower().split()
        if len(fields) != len(_FIELDS):
            raise ValueError(f'"{text}" is not a cron expression of five fields. 02:00 daily is "0 2 * * *"')
        _, _, days, months, _ = (_values(f, *rule) for f, rule in zip(fields, _FIELDS, strict=True))
        if min(days) > max(_MONTH_DAYS[month - 1] for month in months):
            raise ValueError(f'"{text}" names a day that never comes. Pick another day or month')
        return " ".join(fields)

    @field_validator("webhook")
    @classmethod
    def _url_or_variable(cls, webhook: SecretStr | None) -> SecretStr | None:
        if webhook is not None and not _VARIABLE.search(url := webhook.get_secret_value()):
            if not _URL.fullmatch(url):
                raise ValueError('this is not a URL. Write https://…, or "${NAME}" to read a variable')
            secrets.register(url)
        return webhook

    def run_name(self, variant: str, tick: datetime) -> str:
        """By the date in this time zone, and by the time too if there can be two ticks a day."""
        daily = all(field.isdigit() for field in self.cron.split()[:2])
        local = tick.astimezone(ZoneInfo(self.timezone))
        # The hour that the end of summer time repeats has two ticks for each time.
        again = "b" if local.fold else ""
        return f"{variant}-{local:%Y-%m-%d}" + ("" if daily else f"-{local:%H%M}{again}")

    def webhook_url(self) -> str | None:
        """Raises `BadInput` if its variable is not set or holds no URL."""
        if self.webhook is None:
            return None
        text = self.webhook.get_secret_value()
        if unset := [name for name in _VARIABLE.findall(text) if not os.environ.get(name)]:
            raise BadInput(f"schedule.webhook reads {unset[0]}, which is not set. Set it where Dagster runs.")
        url = _VARIABLE.sub(lambda match: os.environ[match[1]].strip(), text)
        secrets.register(url)
        if not _URL.fullmatch(url):
            raise BadInput("The variable in schedule.webhook holds no URL. It must start with https://.")
        return url


def _values(field: str, what: str, least: int, most: int, names: tuple[str, ...]) -> set[int]:
    def number(word: str) -> int:
        return least + names.index(word) if word in names else int(word) if word.isdigit() else -1

    values: set[int] = set()
    for term in field.split(","):
        first, last, step = least, most, 1
        if match := _TERM.fullmatch(term):
            step = int(match[3] or 1)
            if match[1]:
                first = number(match[1])
                last = number(match[2]) if match[2] else most if match[3] else first
                last = most if match[2] == "sun" else last
        if not match or not least <= first <= last <= most:
            raise ValueError(f'"{term}" is no {what}. Use *, or {least} to {most} in a list, range or step')
        values.update(range(first, last + 1, step))
    return values
