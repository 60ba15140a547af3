"""What every kind of variant has in common."""

import os
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from eval_pipeline.models.budget import RunBudget
from eval_pipeline.models.concurrency import Concurrency
from eval_pipeline.models.prices import Prices
from eval_pipeline.models.recorder import Recordings
from eval_pipeline.records.case import Case
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.result import Answer
from eval_pipeline.records.settings import Settings
from eval_pipeline.variants.surroundings import Surroundings
from eval_pipeline.variants.system_files import SystemFiles


@dataclass(frozen=True, slots=True)
class Call:
    """One repeat of one case. It holds no label."""

    case_id: str
    repeat: int
    inputs: dict[str, Any]
    """A path input is a `Path`, and absolute; all else is JSON."""
    recordings: Recordings = field(default_factory=Recordings)
    user_inputs: dict[str, Any] = field(default_factory=dict)
    """What only a simulated user may see."""

    @classmethod
    def of(cls, case: Case, repeat: int, folder: Path, recordings: Recordings | None = None) -> Self:
        paths = {name: folder / case.inputs[name] for name in case.paths}
        inputs = case.inputs | paths
        for_user = {name: inputs.pop(name) for name in case.for_user}
        return cls(case.id, repeat, inputs, recordings or Recordings(), for_user)


Caller = Callable[[Call], Awaitable[Answer]]
"""Makes one call within the variant's `timeout`, or raises `CallError`, `Fatal` or `CapReached`."""


@dataclass(frozen=True)
class Setting:
    """What a variant may use while it runs."""

    folder: Path
    concurrency: Concurrency
    prices: Prices
    budget: RunBudget
    """Usage that was settled here is priced in the `Answer` too; the runner adds none of it again."""
    files: SystemFiles | None = None
    """Is told of the files that the user's code opens."""
    surroundings: Surroundings | None = None
    """Is told of the variables and libraries that it uses."""
    words: Collection[str] = ()
    """The words in the system's source and `.env` files."""
    start_up: Callable[[], Recordings] = Recordings
    """Gives the recordings for the requests that the user's code makes as it is imported."""
    user_budget: RunBudget | None = None
    """Like `budget` and under the same cap, for what a simulated user spends."""
    is_for_user: bool = False
    """This is the simulated user's own setting."""


class Variant(Settings):
    """One set-up of the system under test."""

    type: str
    watch: list[str] = Field(default_factory=list)
    """Globs of further files that the system reads, such as a knowledge base. A change starts a new run."""
    ignore: list[str] = Field(default_factory=list)
    """Globs of files that it reads, and whose change starts no new run, such as a cache."""
    version: str | None = None
    """Any text, such as an endpoint's release. A change starts a new run, and replays nothing."""
    timeout: float = Field(default=300, gt=0)
    """Seconds until a call counts as hung."""

    outside_fingerprint: ClassVar[frozenset[str]] = frozenset({"timeout", "watch", "ignore"})
    secret: ClassVar[frozenset[str]] = frozenset()
    """Keys that may hold a secret. They are never stored, and are outside the fingerprint."""
    is_recorded: ClassVar[bool] = False
    """Whether the variant calls nothing, and gives what was recorded elsewhere."""

    @model_validator(mode="before")
    @classmethod
    def _can_have_a_user(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("user") and "user" not in cls.model_fields:
            raise ValueError(
                f"a {data.get('type')} variant cannot take turns, so it can have no `user`. "
                "Remove that, or use the type python, http, command, anthropic or openai"
            )
        return data

    def open(self, setting: Setting) -> AbstractAsyncContextManager[Caller]:
        """Gets ready to make calls. Raises `Fatal` if none could succeed."""
        raise NotImplementedError

    def problems(self, folder: Path, inputs: list[str]) -> list[tuple[str, str]]:
        """(key, message) for all that is wrong, found with no network and without running the user's code."""
        return []

    def files(self, folder: Path) -> list[Path]:
        """The source and prompt files that the fingerprint covers, besides `watch`."""
        return []

    def program(self) -> list[str]:
        """The program that each call starts, with its arguments. It reads its files anew, unseen."""
        return []

    def variables(self) -> list[str]:
        """The environment variables that these settings read."""
        return []

    def environment(self, folder: Path) -> Mapping[str, str]:
        """The environment that the system gets."""
        return os.environ

    @property
    def may_change_unseen(self) -> bool:
        """Whether nothing would show a change of the system, so that a finished run is not today's."""
        return False

    @property
    def is_beyond_the_cap(self) -> bool:
        """Whether its settings show that no cap can be kept on it."""
        return False

    def functions(self) -> list[str]:
        """The Python functions that the fingerprint covers, as `agent.py:check`."""
        return []

    def models(self) -> list[str]:
        """The models that these settings name."""
        return []

    @property
    def is_free(self) -> bool:
        """Whether its settings rule out any cost."""
        return self.is_recorded

    def held_repeats(self, folder: Path, cases: Sequence[Case]) -> dict[str, int]:
        """By case id, how many repeats a variant that `is_recorded` holds."""
        return {}

    def with_model(self, model: str) -> Self:
        """This variant under `--model`."""
        raise BadInput(
            f"--model cannot reach a {self.type} variant. Leave it out, or pick another --variant."
        )

    def worst_case(self, call: Call, folder: Path, prices: Prices) -> float | None:
        """The most that the call can cost, found with no network. None if there is no telling."""
        return None
