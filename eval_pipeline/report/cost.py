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
    is_recorded: bool = False
    """Whether those results were read from a file, and so cost the run nothing."""

    @classmethod
    def together(cls, costs: "list[Cost]") -> "Cost":
        spent: dict[Purpose, Spending] = {}
        for purpose, spending in (item for cost in costs for item in cost.by_purpose.items()):
            spent[purpose] = spent.get(purpose, Spending()) + spending
        unseen, cap = sum(cost.unseen for cost in costs), sum(cost.cap for cost in costs)
        return cls(spent, unseen, cap, not any(cost._pays_unseen for cost in costs))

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
        own = self._own
        is_unknown = own.unpriced_calls and own.replayed_calls < own.calls
        return None if is_unknown or self._pays_unseen else own.paid_usd

    @property
    def is_capped(self) -> bool:
        return not self._pays_unseen and self._own.unpriced_calls == self._own.bounded_calls

    @property
    def _own(self) -> Spending:
        """The spending without imported costs, which were paid elsewhere."""
        own = (spent for purpose, spent in self.by_purpose.items() if purpose is not Purpose.RECORDED)
        return sum(own, Spending())

    @property
    def _pays_unseen(self) -> bool:
        return bool(self.unseen) and not self.is_recorded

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
