"""What a sweep would cost, and how it went."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from eval_pipeline.records.run import Halt
from eval_pipeline.report.cost import Cost
from eval_pipeline.report.forecast import Forecast, joint_bound
from eval_pipeline.report.report import FORMAT, Report, worst_exit_code
from eval_pipeline.report.system_names import SystemName


def cap_sentence(cap: float) -> str:
    return f"The cap is ${cap:g} for all the runs together."


@dataclass(frozen=True)
class SweepForecast:
    forecasts: list[Forecast]
    systems: list[SystemName]
    cap: float

    @property
    def spent_usd(self) -> float:
        return sum(one.spent_usd for one in self.forecasts)

    @property
    def known_usd(self) -> float:
        return sum(one.known_usd for one in self.forecasts)

    @property
    def may_reach_cap(self) -> bool:
        alone = any(one.may_reach_cap for one in self.forecasts)
        return alone or self.spent_usd + self.known_usd > self.cap

    def to_json(self) -> dict[str, Any]:
        pairs = zip(self.forecasts, self.systems, strict=True)
        runs = [one.to_json() | {"system": asdict(system)} for one, system in pairs]
        return {
            "format": FORMAT,
            "dry_run": True,
            "done": sum(one.done for one in self.forecasts),
            "to_run": sum(one.to_run for one in self.forecasts),
            "max_usd": joint_bound(self.forecasts),
            "known_usd": self.known_usd,
            "unbounded": list(dict.fromkeys(why for run in runs for why in run["unbounded"])),
            "spent_usd": self.spent_usd,
            "max_cost": self.cap,
            "runs": runs,
        }


@dataclass(frozen=True)
class SweptRun:
    report: Report
    system: SystemName


@dataclass(frozen=True)
class NotRun:
    """A combination that gave no report."""

    suite: str
    variant: str
    model: str | None
    why: str
    capped: bool


@dataclass(frozen=True)
class SweepReport:
    runs: list[SweptRun]
    not_run: list[NotRun]
    cap: float
    unreported: Cost
    """What the runs without a report have spent."""

    @property
    def cost(self) -> Cost:
        costs = [*(one.report.cost for one in self.runs), self.unreported]
        return replace(Cost.together(costs), cap=self.cap)

    @property
    def reached_cap(self) -> bool:
        stops = (stop for one in self.runs for stop in one.report.stopped.values())
        return any(stop.why is Halt.CAP for stop in stops) or any(one.capped for one in self.not_run)

    def exit_code(self, gate: bool) -> int:
        return worst_exit_code([*(one.report.exit_code(gate) for one in self.runs), 3 if self.not_run else 0])

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "reports": [one.report.to_json() | {"system": asdict(one.system)} for one in self.runs],
            "not_run": [asdict(one) for one in self.not_run],
            "cost": self.cost.to_json(),
        }
