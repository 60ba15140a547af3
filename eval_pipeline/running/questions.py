"""Asking a judge, a triage model or a program, as work for the runner."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from eval_pipeline.models.prices import Prices
from eval_pipeline.records.problems import CallError
from eval_pipeline.running.runner import Doer, Done, Runner
from eval_pipeline.runtime.secrets import redact_error
from eval_pipeline.store import schema
from eval_pipeline.store.replies import reply_ids, reply_row
from eval_pipeline.variants.variant import Setting

Answerer = Callable[[Setting], AbstractAsyncContextManager[Callable[[Any], Awaitable[Any]]]]
"""Opens a function from a question to its reply, both JSON. It raises `CallError` when it has none."""


@dataclass(frozen=True, slots=True)
class Reply:
    """What is stored for a question. One with an `error` is asked again next time."""

    value: Any = None
    error: str | None = None


Ask = Callable[[str, Mapping[str, Any], Answerer], Mapping[str, Reply]]
"""A function from a topic and questions by key, to the replies that are stored or, where allowed, newly
bought."""


class Questions:
    stops_on_errors = False

    def __init__(
        self,
        suite: str,
        topic: str,
        questions: Mapping[str, Any],
        answerer: Answerer,
        folder: Path,
        prices: Prices,
        planned_at: int,
    ) -> None:
        self._suite, self._topic, self._questions, self._answerer = suite, topic, questions, answerer
        self._folder, self._prices, self._seen = folder, prices, planned_at
        self.keys: Sequence[str] = list(questions)

    @asynccontextmanager
    async def open(self, runner: Runner) -> AsyncIterator[Doer]:
        async with self._answerer(
            Setting(self._folder, runner.concurrency, self._prices, runner.budget)
        ) as ask:

            async def do(key: str) -> Done:
                try:
                    reply = {"value": await ask(self._questions[key])}
                except CallError as error:
                    reply = {"error": redact_error(error.cause)}
                row = reply_row(self._suite, self._topic, key, reply)
                return Done(schema.replies, row, reply.get("error"))

            yield do

    def stored_since(self, connection: sa.Connection) -> Iterable[str]:
        new = reply_ids(connection, self._suite, self._topic, after=self._seen)
        self._seen = max(new.values(), default=self._seen)
        return new
