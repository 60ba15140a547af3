"""The runs of one command, under one cap. In a sweep they are every combination of variants and models."""

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

from eval_pipeline.pipeline.calling import Plan, plan_start
from eval_pipeline.pipeline.choosing import next_name
from eval_pipeline.pipeline.dry_run import forecast
from eval_pipeline.pipeline.finishing import Start
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.spending import Listener, SpendingLimits, cap_less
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
from eval_pipeline.store.leases import Lease, by_purpose, leases_of, spent_since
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


class RunGroup:
    """The runs of one command, which share `--max-cost`. Without that, each suite has its own cap."""

    def __init__(self, combinations: Sequence[Combination], max_cost: float | None) -> None:
        """Calls nothing. Raises `BadInput` with the problems of every combination."""
        self._max_cost, self._began = max_cost, time.time()
        self.combinations = _without_what_was_drawn(combinations)
        self._plans: dict[Combination, Plan] = {}
        problems: list[Problem] = []
        # A lone run is planned when it starts, and the days of a followed folder are not known yet.
        for one in self.combinations if len(combinations) > 1 else ():
            try:
                if not one.suite.settings.follow:
                    self._plans[one] = one.plan()
            except BadInput as bad:
                problems += bad.problems
        if problems:
            raise BadInput(*dict.fromkeys(problems))

    def start(self, one: Combination, start: StartRun) -> Report | NotRun:
        """Runs it within what the others have left of the cap."""
        sharing = [o for o in self.combinations if self._cap_owner(o.suite) == self._cap_owner(one.suite)]
        if sharing == [one]:
            return start(one.suite, one.variant, one.options)
        plan, options = one.plan() if one in self._plans else None, one.options
        if others := self._spent(sharing, but={plan.choice.run.id} if plan else set()):
            options = replace(options, max_cost=cap_less(self._cap(one.suite), others))
            # A system that tells its cost only afterwards would pass even a cap of 0.
            if not options.max_cost and plan and plan.to_call and not plan.variant.is_free:
                return _not_run(one, f"The other runs have spent {dollars(others)} of the cap.", capped=True)
        return start(one.suite, one.variant, options)

    def _cap(self, suite: Suite) -> Cap:
        return SpendingLimits.of(suite, self._max_cost, None, Listener()).cap

    def _cap_owner(self, suite: Suite) -> str | None:
        """The suite's name, if it has a cap of its own."""
        return suite.name if self._max_cost is None else None

    def _spent(self, combinations: Sequence[Combination], but: set[str]) -> float:
        """Counts a run over all its starts, and a followed folder since this command began."""
        followed = {one.suite.name for one in combinations if one not in self._plans}
        with open_store().reading() as connection:
            on_days = sum(spent_since(connection, suite, self._began) for suite in followed)
        planned = [one for one in combinations if one in self._plans]
        return on_days + sum(lease.against_cap for lease in self._leases(planned, but))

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


class Sweep(RunGroup):
    """All the runs share `--max-cost` or the default cap. `run.max_cost` is for those of its suite."""

    def __init__(
        self,
        suites: Sequence[Suite],
        variants: Sequence[str | None],
        models: Sequence[str | None],
        options: RunOptions,
    ) -> None:
        """Calls nothing. Raises `BadInput` with the problems of every combination."""
        self._suites = suites
        combinations: list[Combination] = []
        problems: list[Problem] = []
        for suite, variant, model in product(suites, [*variants] or [None], [*models] or [None]):
            try:
                combinations.append(_combination(suite, variant, replace(options, model=model)))
            except BadInput as bad:
                problems += bad.problems
        names = Counter((one.suite.name, one.options.name) for one in combinations if one.options.name)
        problems += [
            Problem(f"--name would give two runs of the sweep the name {name}. Leave --name out.")
            for (_, name), count in names.items()
            if count > 1
        ]
        try:
            super().__init__(combinations, options.max_cost)
        except BadInput as bad:
            problems[:0] = bad.problems
        if problems:
            raise BadInput(*dict.fromkeys(problems))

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
        """Like `start`, but a fault of its own does not end the sweep."""
        try:
            outcome = self.start(one, start)
            system = SystemName.of(self._plans[one].fingerprint)
            return outcome if isinstance(outcome, NotRun) else SweptRun(outcome, system)
        except StoreFault:
            raise
        except (BadInput, Fatal) as fault:
            return _not_run(one, str(fault), capped=False)

    def report(self, outcomes: Sequence[SweptRun | NotRun]) -> SweepReport:
        runs = [one for one in outcomes if isinstance(one, SweptRun)]
        leases = self._leases(self.combinations, but={one.report.run.id for one in runs})
        unreported = Cost.together([Cost({lease.purpose: lease.spent}, 0, 0) for lease in by_purpose(leases)])
        return SweepReport(runs, [one for one in outcomes if isinstance(one, NotRun)], self.cap, unreported)

    def _cap_owner(self, suite: Suite) -> str | None:
        return super()._cap_owner(suite) if self._cap(suite).explicit else None


def _without_what_was_drawn(combinations: Sequence[Combination]) -> list[Combination]:
    """Where this very `--fresh` or `--redo` was cut short, its finished runs are not drawn again."""
    if len(combinations) == 1:
        return list(combinations)
    begun = {one: _begun_by(one) for one in combinations}
    last = max((place for place, found in enumerate(begun.values()) if found and found[1]), default=0)
    kept = list(combinations)
    for place, one in enumerate(combinations[:last]):
        if (found := begun[one]) and not found[1]:
            kept[place] = replace(one, options=replace(one.options, fresh=False, redo=False, name=found[0]))
    return kept


def _begun_by(one: Combination) -> tuple[str, bool] | None:
    """Returns the name of the run that the same `--fresh` or `--redo` began, and whether it was cut short."""
    if not (one.options.fresh or one.options.redo) or one.suite.settings.follow:
        return None
    with open_store().reading() as connection, suppress(BadInput):
        # A plain start under `--redo` finds the run that the command would go on with, and refuses no name.
        finding = replace(one.options, fresh=False, redo=True)
        plan = plan_start(connection, one.suite, one.variant, finding)
        run = next((run for run in plan.runs if run.id == plan.choice.run.id), None)
        start = Start(connection, one.suite, plan.variant, one.options, plan.selected, is_partial=False)
        if run and run.command and run.command.flags == start.flags:
            return run.name, start.continues_command(run)
    return None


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
