"""What a run cost."""

from dataclasses import dataclass
from typing import Any

from eval_pipeline.records.run import Purpose, Spending


@dataclass(frozen=True)
class Cost:
    """What the whole run has spent, over all its starts and attempts."""

    by_purpose: dict[Purpose, Spending]
    unseen: int
    """Results whose system reported no usage."""
    cap: float

    @classmethod
    def together(cls, costs: "list[Cost]") -> "Cost":
        spent: dict[Purpose, Spending] = {}
        for purpose, spending in (item for cost in costs for item in cost.by_purpose.items()):
            spent[purpose] = spent.get(purpose, Spending()) + spending
        return cls(spent, sum(cost.unseen for cost in costs), sum(cost.cap for cost in costs))

    @property
    def total(self) -> Spending:
        return sum(self.by_purpose.values(), Spending())

    @property
    def usd(self) -> float | None:
        """The total cost, or None unless all of it is known."""
        return None if self.unseen or self.total.unpriced_calls else self.total.usd

    @property
    def paid_usd(self) -> float | None:
        """What the run itself has paid, without replays and imported costs. None if it is unknown."""
        own = sum(
            (spent for purpose, spent in self.by_purpose.items() if purpose is not Purpose.RECORDED),
            Spending(),
        )
        is_unknown = own.unpriced_calls and own.replayed_calls < own.calls
        return (
            None if is_unknown or (self.unseen and Purpose.RECORDED not in self.by_purpose) else own.paid_usd
        )

    @property
    def is_capped(self) -> bool:
        return not self.unseen and self.total.unpriced_calls == self.total.bounded_calls

    def to_json(self) -> dict[str, Any]:
        parts = {
            purpose: {**spent.to_json(), "usd": None if spent.unpriced_calls else spent.usd}
            for purpose, spent in self.by_purpose.items()
        }
        known = {
            "usd": self.usd,
            "paid_usd": self.paid_usd,
            "known_usd": self.total.usd,
            "max_cost": self.cap,
            "cap_enforced": self.is_capped,
        }
        return {**self.total.to_json(), **known, "by_purpose": parts}
