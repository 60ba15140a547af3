"""The money side of one call of the user's own code."""

from collections.abc import Awaitable
from dataclasses import replace
from itertools import count
from typing import Any

from eval_pipeline.models.prices import Prices
from eval_pipeline.records.problems import CallError, CapReached, Fatal, RunStopped
from eval_pipeline.records.result import Answer, Usage
from eval_pipeline.variants.variant import Setting


class CallCharges:
    """Serves `meter`'s requests during a call, and settles what the code reported by itself."""

    def __init__(self, setting: Setting) -> None:
        self._prices, self._budget = setting.prices, setting.budget
        self._holds: dict[int, tuple[float | None, Prices]] = {}
        self._numbers = count()
        self._metered: list[Usage] = []
        self._reported: list[Usage] = []
        self._overall = 0.0
        self.refusal: CapReached | Fatal | None = None
        """Why a model call was refused. The user's code may have swallowed that, but its answer is void."""

    async def hold(self, usd: float) -> None:
        """Reserves for the call as a whole, until `meter` takes over with a reservation for each request."""
        await self._budget.reserve(usd)
        self._overall = usd

    async def serve(self, request: dict[str, Any]) -> dict[str, Any]:
        if request["op"] == "reserve":
            self._release()
            prices = self._prices.at(request["url"])
            usd = prices.worst_case(request["model"], request["input_tokens"], request["output_tokens"])
            try:
                await self._budget.reserve(usd)
            except (CapReached, Fatal) as refusal:
                self.refusal = refusal
                return {"refused": str(refusal)}
            self._holds[hold := next(self._numbers)] = usd, prices
            return {"hold": hold}
        if request["hold"] not in self._holds:
            return {}
        reserved, prices = self._holds.pop(request["hold"])
        if request["op"] == "forfeit":
            self._budget.forfeit(reserved, answered := request.get("answered", False))
            self._metered += [Usage()] * answered
        elif request["usage"] is None:
            self._budget.settle(reserved, None)
        else:
            self._metered.append(usage := prices.priced(Usage(**request["usage"])))
            self._budget.settle(reserved, usage)
        return {}

    def report(self, usage: Usage) -> None:
        """Counts what the code says that it spent."""
        self._reported.append(usage := self._prices.priced(usage))
        self._budget.settle(0.0, usage)

    @property
    def reported_usd(self) -> float:
        return sum(usage.usd or 0.0 for usage in self._reported)

    async def of(self, call: Awaitable[Answer], is_ceiling: bool = False) -> tuple[Answer, CallError | None]:
        """Awaits a call of the user's code, and settles it. Returns as much as it gave, and its fault."""
        answer, failure, was_cut_off = Answer(), None, True
        try:
            answer, was_cut_off = await call, False
        except CallError as error:
            answer, failure, was_cut_off = error.partial or answer, error, error.partial is None
        except (RunStopped, Fatal):
            was_cut_off = is_ceiling = False
            raise
        finally:
            answer = self.close(answer, is_ceiling=is_ceiling, was_cut_off=was_cut_off)
        if self.refusal:
            raise self.refusal
        return answer, failure

    def close(self, answer: Answer, *, is_ceiling: bool = False, was_cut_off: bool = False) -> Answer:
        """The answer with all of its usage, priced.

        The hold stays counted if the call was cut off, or if it `is_ceiling` and no cost is told.
        """
        while self._holds:
            self._budget.forfeit(self._holds.popitem()[1][0])
        for usage in answer.usage:
            self.report(usage)
        untold = not self._reported or any(usage.usd is None for usage in self._reported)
        if (was_cut_off or (is_ceiling and untold)) and self._overall > self.reported_usd:
            self._budget.forfeit(self._overall)
            self._overall = 0.0
        self._release()
        return replace(answer, usage=self._metered + self._reported)

    def _release(self) -> None:
        self._budget.settle(self._overall, None)
        self._overall = 0.0
