"""The variant of a suite that follows a folder: one day's traces."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import ClassVar

from eval_pipeline.models.prices import Prices
from eval_pipeline.records.problems import CallError, NoAnswer
from eval_pipeline.records.result import Answer
from eval_pipeline.store.followed_traces import open_intake
from eval_pipeline.variants.charges import counted_answer
from eval_pipeline.variants.variant import Call, Caller, Setting, Variant


class FollowedVariant(Variant):
    """Replays traces from the intake. Its fingerprint never changes, so a late trace joins its day's run."""

    type: str = "recorded"
    suite: str
    day: str | None
    """None until a trace has come."""

    outside_fingerprint: ClassVar[frozenset[str]] = Variant.outside_fingerprint | {"suite", "day"}
    is_recorded: ClassVar[bool] = True

    def worst_case(self, call: Call, folder: Path, prices: Prices) -> float | None:
        return 0.0

    @asynccontextmanager
    async def open(self, setting: Setting) -> AsyncIterator[Caller]:
        with open_intake(self.suite) as intake:

            async def call(call: Call) -> Answer:
                ending = intake.ending(self.day or "", call.case_id)
                if ending is None or call.repeat:
                    raise NoAnswer
                error = ending.pop("error", None)
                answer = counted_answer(setting, Answer.from_json(ending))
                if error:
                    raise CallError(error, partial=answer)
                return answer

            yield call
