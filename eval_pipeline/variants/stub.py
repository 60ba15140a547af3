"""The `stub` variant."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

from pydantic import JsonValue

from eval_pipeline.models.prices import Prices
from eval_pipeline.records.result import Answer, Usage
from eval_pipeline.variants.variant import Call, Caller, Setting, Variant


class StubVariant(Variant):
    """Answers nothing real, to try a suite's wiring. It needs `--allow-stub`, and its runs prove nothing."""

    type: Literal["stub"]
    output: JsonValue = "stub"
    """What it answers to every case."""

    @property
    def is_free(self) -> bool:
        return True

    def worst_case(self, call: Call, folder: Path, prices: Prices) -> float | None:
        return 0.0

    @asynccontextmanager
    async def open(self, setting: Setting) -> AsyncIterator[Caller]:
        async def call(call: Call) -> Answer:
            setting.budget.settle(0.0, nothing := Usage(usd=0.0))
            return Answer(self.output, usage=[nothing])

        yield call
