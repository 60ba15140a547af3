"""A sweep: every combination of some variants and some models, each a run, under one cap."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

from eval_pipeline.pipeline.calling import Plan, plan_start
from eval_pipeline.pipeline.choosing import next_name
from eval_pipeline.pipeline.dry_run import forecast
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.spending import LeftOfDefaultCap, Listener, SpendingLimits
from eval_pipeline.records.problems import BadInput, Fatal, Problem, StoreFault
from eval_pipeline.records.run import Run
from eval_pipeline.report.cost import Cost
from eval_pipeline.report.forecast import Forecast
from eval_pipeline.report.phrases import dollars
from eval_pipeline.report.report import Report
from eval_pipeline.report.sweep import NotRun, SweepForecast, SweepReport, SweptRun
from eval_pipeline.report.system_names import SystemName
from eval_pipeline.running.budget import Cap
from eval_pipeline.store.database import open_store
from eval_pipeline.store.leases import Lease, by_purpose, leases_of
from eval_pipeline.store.runs import list_runs
from eval_pipeline.suite.suite import Suite

StartRun = Callable[[Suite, str, RunOptions], Report]


@dataclass(frozen=True, eq=False)
class Combination:
    suite: Suite
    variant: str
    options: RunOptions

    def __str__(self) -> str:
        model = self.options.model
        return f"{self.suite.name}, variant {self.variant}" + (f", model {model}" if model else "")

    def plan(self) -> Plan:
        with open_store().reading() as connection:
            return plan_start(connection, self.suite, self.variant, self.options)


class Sweep:
    """All the runs share `--max-cost` or the default cap. `run.max_cost` is for those of its suite."""

    def __init__(
        self,
        suites: Sequence[Suite],
        variants: Sequence[str | None],
        models: Sequence[str | None],
        options: RunOptions,
    ) -> None:
        """Calls nothing. Raises `BadInput` with the problems of every combination."""
        self._suites, self._max_cost = suites, options.max_cost
        self._plans: dict[Combination, Plan] = {}
        problems: list[Problem] = []
        for suite, variant, model in product(suites, [*variants] or [None], [*models] or [None]):
            try:
                one = _combination(suite, variant, replace(options, model=model))
                self._plans[one] = one.plan()
            except BadInput as bad:
                problems += bad.problems
        names = Counter((one.suite.name, one.options.name) for one in self._plans if one.options.name)
        problems += [
            Problem(f"--name would give two runs of the sweep the name {name}. Leave --name out.")
            for (_, name), count in names.items()
            if count > 1
        ]
        if problems:
            raise BadInput(*dict.fromkeys(problems))
        if options.fresh or options.redo:
            self._plans = _without_what_was_drawn(self._plans)

    @property
    def combinations(self) -> list[Combination]:
        return list(self._plans)

    @property
    def cap(self) -> float:
        """The most that all the runs can spend, over all their starts."""
        return sum({self._cap_owner(suite): self._cap(suite).usd for suite in self._suites}.values())

    def forecast(self, probe: bool) -> SweepForecast:
        forecasts: list[Forecast] = []
        coming: list[Run] = []
        for one, plan in self._plans.items():
            found = forecast(one.suite, one.variant, one.options, probe)
            if found.new_run and not one.options.name:
                # The sweep's earlier runs are not stored, but will have taken their names by then.
                taken = [*plan.runs, *(run for run in coming if run.suite == one.suite.name)]
                found = replace(found, run=next_name(one.variant, taken))
                coming.append(replace(plan.choice.run, name=found.run))
            forecasts.append(found)
        systems = [SystemName.of(plan.fingerprint) for plan in self._plans.values()]
        return SweepForecast(forecasts, systems, self.cap)

    def run(self, one: Combination, start: StartRun) -> SweptRun | NotRun:
        """Runs it within what the others have left of the cap. A fault of its own does not end the sweep."""
        try:
            plan, options = one.plan(), one.options
            cap = self._cap(one.suite)
            if others := self._spent_by_others(one, plan.choice.run):
                left = max(0.0, round(cap.usd - others, 9))
                options = replace(options, max_cost=left if cap.explicit else LeftOfDefaultCap(left))
                # A system that tells its cost only afterwards would pass even a cap of 0.
                if not options.max_cost and plan.to_call and not plan.variant.is_free:
                    return _not_run(
                        one, f"The other runs have spent {dollars(others)} of the cap.", capped=True
                    )
            return SweptRun(start(one.suite, one.variant, options), SystemName.of(plan.fingerprint))
        except StoreFault:
            raise
        except (BadInput, Fatal) as fault:
            return _not_run(one, str(fault), capped=False)

    def report(self, outcomes: Sequence[SweptRun | NotRun]) -> SweepReport:
        runs = [one for one in outcomes if isinstance(one, SweptRun)]
        leases = self._leases(self.combinations, but={one.report.run.id for one in runs})
        unreported = Cost.together([Cost({lease.purpose: lease.spent}, 0, 0) for lease in by_purpose(leases)])
        return SweepReport(runs, [one for one in outcomes if isinstance(one, NotRun)], self.cap, unreported)

    def _cap(self, suite: Suite) -> Cap:
        return SpendingLimits.of(suite, self._max_cost, None, Listener()).cap

    def _cap_owner(self, suite: Suite) -> str | None:
        """The suite's name, if it has a cap of its own."""
        return suite.name if self._max_cost is None and self._cap(suite).explicit else None

    def _spent_by_others(self, one: Combination, own: Run) -> float:
        """Over all their starts, of the sweep's other runs that share this one's cap."""
        sharing = [
            other for other in self._plans if self._cap_owner(other.suite) == self._cap_owner(one.suite)
        ]
        return sum(lease.against_cap for lease in self._leases(sharing, but={own.id}))

    def _leases(self, combinations: Sequence[Combination], but: set[str]) -> list[Lease]:
        """Returns the leases of the runs that these were to continue, and of those that their variants
        have started since."""
        ids = set()
        with open_store().reading() as connection:
            for one in combinations:
                plan, runs = self._plans[one], list_runs(connection, one.suite.name)
                known = {run.id for run in plan.runs}
                started = (run.id for run in runs if run.variant == one.variant and run.id not in known)
                ids |= {plan.choice.run.id, *started}
            return [lease for run in sorted(ids - but) for lease in leases_of(connection, run)]


def _without_what_was_drawn(plans: dict[Combination, Plan]) -> dict[Combination, Plan]:
    """Where this very sweep was cut short, the runs before that one have had their new draws."""
    ones = list(plans)
    resumed = max((place for place, one in enumerate(ones) if plans[one].resumes_command), default=0)
    drawn = [replace(one, options=replace(one.options, fresh=False, redo=False)) for one in ones[:resumed]]
    return {one: one.plan() for one in drawn} | {one: plans[one] for one in ones[resumed:]}


def _combination(suite: Suite, variant: str | None, options: RunOptions) -> Combination:
    if suite.settings.follow:
        raise BadInput(
            f"{suite.name} follows a folder, so it has nothing to sweep. Leave out --variant and --model."
        )
    variant, _ = suite.variant(variant)
    if options.name is not None:
        model = re.sub(r"[^\w.-]+", "-", options.model or "")
        options = replace(options, name="-".join(filter(None, [options.name, variant, model])))
    return Combination(suite, variant, options)


def _not_run(one: Combination, why: str, capped: bool) -> NotRun:
    return NotRun(one.suite.name, one.variant, one.options.model, why, capped)
