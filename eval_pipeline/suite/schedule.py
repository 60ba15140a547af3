"""The `schedule` section of suite.yaml."""

import os
import re
from datetime import datetime
from zoneinfo import ZoneInfo

from croniter import croniter
from pydantic import Field, SecretStr, field_validator

from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.settings import Settings
from eval_pipeline.runtime import secrets
from eval_pipeline.suite.value_types import Names, TimeZone

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_FIELDS = ("minute", "hour", "day of the month", "month", "day of the week")
_PLAIN_FIELD = re.compile(r"([0-9*/,-]|[a-z]{3})+")
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_URL = re.compile(r"https?://[^\s/]+\S*")


def night_date(variant: str, run_name: str) -> str | None:
    """Returns the date in a name that `Schedule.run_name` gives, and None for any other name."""
    found = re.fullmatch(re.escape(variant) + r"-(\d{4}-\d\d-\d\d)(-\d{4}b?)?", run_name)
    return found[1] if found else None


def is_night(variant: str, run_name: str) -> bool:
    return night_date(variant, run_name) is not None


class Schedule(Settings):
    """When Dagster starts a fresh run, named by date. A cron expression alone will do."""

    cron: str
    """Minute, hour, day of the month, month and day of the week, such as `0 2 * * *`."""
    timezone: TimeZone = "UTC"
    """Such as `Asia/Singapore`."""
    variants: Names = Field(default_factory=list)
    """The variants that run each night. By default the first."""
    webhook: SecretStr | None = None
    """A Slack-compatible URL that is told how each run went. `${NAME}` reads an environment variable."""

    @field_validator("cron")
    @classmethod
    def _valid_cron(cls, text: str) -> str:
        fields = _SHORTHANDS.get(text.strip().lower(), text).lower().split()
        if len(fields) != len(_FIELDS):
            raise ValueError(f'"{text}" is not a cron expression of five fields. 02:00 daily is "0 2 * * *"')
        for place, (field, what) in enumerate(zip(fields, _FIELDS, strict=True)):
            if not _PLAIN_FIELD.fullmatch(field) or not croniter.is_valid(
                f"{'* ' * place}{field}{' *' * (4 - place)}"
            ):
                raise ValueError(f'"{field}" is no {what}. Use *, or a list, range or step of them')
        if not croniter.is_valid(" ".join([*fields[:4], "*"]), strict=True):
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
        """Names a run by the local date, and by the time too if there can be two ticks a day."""
        daily = all(field.isdigit() for field in self.cron.split()[:2])
        # By the timestamp, since croniter sets `fold` on times that occur only once.
        local = datetime.fromtimestamp(tick.timestamp(), ZoneInfo(self.timezone))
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
