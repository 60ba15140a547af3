"""The check that an answer came cheaply enough."""

from typing import Literal, Self

from pydantic import Field, model_validator

from eval_pipeline.grading.check import Check, Item
from eval_pipeline.records.grade import Grade


class Limits(Check):
    """Passes when the result took no more than each limit. A figure that was not reported is ungraded."""

    type: Literal["limits"]
    steps: int | None = Field(default=None, ge=0)
    tokens: int | None = Field(default=None, ge=0)
    """Input and output together."""
    cost: float | None = Field(default=None, ge=0)
    """The most that a result may cost, in US dollars."""
    seconds: float | None = Field(default=None, ge=0)

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if not self._limits():
            raise ValueError("give at least one of steps, tokens, cost and seconds")
        return self

    def _limits(self) -> dict[str, float]:
        limits = {"steps": self.steps, "tokens": self.tokens, "cost": self.cost, "seconds": self.seconds}
        return {name: limit for name, limit in limits.items() if limit is not None}

    def grade(self, item: Item) -> Grade:
        result, limits = item.result, self._limits()
        tokens = None if result.input_tokens is None else result.input_tokens + (result.output_tokens or 0)
        used = {"steps": result.steps, "tokens": tokens, "cost": result.cost, "seconds": result.seconds}
        over = {
            name: f"{name} {round(amount, 6):,} is over the limit of {limit:,}"
            for name, limit in limits.items()
            if (amount := used[name]) is not None and amount > limit
        }
        if over:
            return Grade.failed("; ".join(over.values()), f"over the limit on {next(iter(over))}")
        if result.queued and "seconds" in limits:
            return Grade.ungraded(
                "it waited in the server's queue. Use --redo with a --concurrency that fits"
            )
        if unknown := [name for name in limits if used[name] is None]:
            return Grade.ungraded(f"the variant did not report its {' or '.join(unknown)}")
        return Grade.passed()
