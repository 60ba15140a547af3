"""What suite.yaml can say."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Union

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from eval_pipeline.grading.check import Check
from eval_pipeline.grading.checks.kinds import CHECKS
from eval_pipeline.grading.metrics.gates import Gate
from eval_pipeline.models.prices import Price
from eval_pipeline.records.settings import Settings
from eval_pipeline.records.values import as_text
from eval_pipeline.suite.follow import Follow, cases_or_follow, with_implied_keys
from eval_pipeline.suite.schedule import Schedule
from eval_pipeline.suite.value_types import Names
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.triage.model_proposer import TriageModel
from eval_pipeline.triage.modes import Mode
from eval_pipeline.triage.tools import EvidenceSettings
from eval_pipeline.variants.kinds import VARIANTS
from eval_pipeline.variants.turn_taking import user_of
from eval_pipeline.variants.variant import Variant

if TYPE_CHECKING:
    AnyCheck = Check
    AnyVariant = Variant
else:
    AnyCheck = Annotated[Union[CHECKS], Field(discriminator="type")]  # noqa: UP007
    AnyVariant = Annotated[Union[VARIANTS], Field(discriminator="type")]  # noqa: UP007

Expression = Annotated[
    str, BeforeValidator(lambda value: as_text(value) if isinstance(value, bool) else value)
]


class Column(Settings):
    """What a column of the labelled file must hold."""

    type: Literal["text", "bool", "int", "number", "date", "json"] = "text"
    optional: bool = False
    """A cell may be empty."""
    unique: bool = False
    """No two cells may be equal."""
    values: list[str | int | float | bool] | None = Field(default=None, min_length=1)
    """The vocabulary. A cell that differs from one of these only in letter case or spaces is read as it."""
    min_per_value: int | None = Field(default=None, ge=1)
    """Each value needs at least this many cases."""
    file: Literal["text", "path"] | None = None
    """Each cell names a file in the suite's folder. A variant gets the file's text, or its path."""


def _key_parts(key: Any) -> Any:
    return key.split("/") if isinstance(key, str) else key


class Cases(ReadOptions):
    """The labelled cases."""

    model_config = ConfigDict(json_schema_extra={"oneOf": [{"required": ["file"]}, {"required": ["asset"]}]})

    file: str = ""
    """The labelled file. Paths are relative to the suite's folder."""
    # Left out when it is not set, so that the hashes of a suite with a file stay as they are.
    asset: Annotated[list[str] | None, BeforeValidator(_key_parts)] = Field(
        default=None, min_length=1, exclude_if=lambda key: key is None
    )
    """In place of `file`: the key of your own Dagster asset, such as `[warehouse, tickets]` or
    `warehouse/tickets`."""
    id: str | None = None
    """The column of ids. By default the column `id`; without one, or under `null`, a hash of the inputs."""
    input: Names = Field(default_factory=list)
    """The only columns that a variant sees."""
    columns: dict[str, Annotated[Column, BeforeValidator(lambda value: value or {})]] = Field(
        default_factory=dict
    )
    """An undeclared column of a table is text, and may have empty cells."""
    rules: dict[str, Expression] = Field(default_factory=dict)
    """Expressions that must be true of every case, by name. NULL breaks a rule."""
    slices: Names = Field(default_factory=list)
    """Columns or expressions. The report gives the pass rates for each of their values. One that names a
    result's `tools` or the like is left out of comparisons."""
    holdout: float | str | None = None
    """Cases that are graded but never shown: a share such as 0.3, picked by id, or an expression such as
    `split = 'test'`."""

    @property
    def origin(self) -> str:
        """What messages call the file or the asset."""
        return f"the asset {'/'.join(self.asset)}" if self.asset else self.file

    @model_validator(mode="after")
    def _file_or_asset(self) -> Self:
        if bool(self.file) == bool(self.asset):
            raise ValueError("give either `file`, the labelled file, or `asset`, the key of a Dagster asset")
        if not all(self.asset or ()):
            raise ValueError(
                "a part of the asset's key is empty. Write it as in  asset: [warehouse, tickets]"
            )
        return self

    @field_validator("holdout", mode="before")
    @classmethod
    def _share_or_expression(cls, value: Any) -> Any:
        if isinstance(value, int | float) and not 0 < value < 1:
            raise ValueError(
                "give a share above 0 and below 1, such as 0.3, or an expression such as split = 'test'"
            )
        return value


LARGEST_SETTING = 10**9
MOST = {"repeats": 10_000, "concurrency": 10_000, "partitions": 100_000, "minutes": 1_000_000}
"""The keys that have a lower limit than `LARGEST_SETTING`."""


class RunSettings(Settings):
    """How cases are run."""

    concurrency: Literal["auto"] | Annotated[int, Field(ge=1)] = "auto"
    """Calls in flight at once, over all the processes that work on the suite. `auto` finds what the model's
    provider allows."""
    repeats: int = Field(default=1, ge=1)
    """How often each case is run."""
    must_pass: int | None = Field(default=None, ge=1)
    """Adds the metric `must_pass`: the share of cases that passed at least this many of their repeats."""
    max_cost: float = Field(default=5, ge=0)
    """US dollars for one run, over all its resumes, judges and triage included."""
    partitions: Literal["case"] | Annotated[int, Field(ge=1)] | None = None
    """`case`, or a number of hash buckets. By default a partition a case up to 500 cases, and 32 beyond."""


def _valid_gate(text: str) -> str:
    Gate.parse(text)
    return text


class SuiteSettings(Settings):
    """A suite."""

    model_config = ConfigDict(json_schema_extra=cases_or_follow)

    name: str | None = Field(default=None, min_length=1)
    """The suite's name. Its runs are stored under this. By default the folder's name."""
    cases: Cases
    variants: dict[str, AnyVariant] = Field(default_factory=dict)
    """The set-ups of the system under test. The first is the default, and the baseline."""
    checks: dict[str, AnyCheck] = Field(default_factory=dict)
    """Together they decide whether a result passes."""
    failure_types: dict[str, Expression] = Field(default_factory=dict)
    """Names for what went wrong, each with its condition. The first that matches wins."""
    modes: dict[str, Annotated[Mode, BeforeValidator(lambda value: value or {})]] = Field(
        default_factory=dict
    )
    """The vocabulary of causes."""
    gates: list[Annotated[str, AfterValidator(_valid_gate)]] = Field(default_factory=list)
    """Bounds such as `verdict.recall.scam >= 0.9`, or `low(pass_rate) >= 0.6` for the end of an interval."""
    run: RunSettings = Field(default_factory=RunSettings)
    triage: TriageModel | None = None
    """The model that proposes modes. Without one, shared words suggest one, free."""
    evidence: EvidenceSettings = Field(default_factory=EvidenceSettings)
    schedule: Schedule | None = None
    follow: Follow | None = None
    """A folder of traces, in place of `cases` and `variants`."""
    regressions: str | None = None
    """For an imported log, the folder of the labelled suite that right answers are added to."""
    prices: dict[str, Price] = Field(default_factory=dict)
    """Prices by model, in place of the built-in prices."""

    @property
    def user_columns(self) -> list[str]:
        """The columns that simulated users see, and the system does not."""
        users = filter(None, map(user_of, self.variants.values()))
        return sorted({name for user in users for name in user.columns} - set(self.cases.input))

    @property
    def grades_seconds(self) -> bool:
        """Whether a gate or a check goes by how long a call took."""
        checks = self.checks.values()
        texts = [*self.gates, *(text for check in checks for text in check.expressions().values())]
        has_limit = any(getattr(check, "seconds", None) is not None for check in checks)
        return has_limit or any(re.search(r"(?<![.\w])seconds\b", text) for text in texts)

    @model_validator(mode="before")
    @classmethod
    def _implied_by_follow(cls, data: Any) -> Any:
        return with_implied_keys(data)

    @field_validator("schedule", mode="before")
    @classmethod
    def _cron_alone(cls, value: Any) -> Any:
        return {"cron": value} if isinstance(value, str) else value

    @field_validator(
        "variants", "checks", "failure_types", "modes", "gates", "run", "prices", "evidence", mode="before"
    )
    @classmethod
    def _empty_section(cls, value: Any, info: Any) -> Any:
        return ([] if info.field_name == "gates" else {}) if value is None else value
