"""An upper bound on what a start would still spend. It uses no network, and stores nothing."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from eval_pipeline.grading.check import CostlyCheck, Item
from eval_pipeline.grading.engine import items_for
from eval_pipeline.grading.rows import Row
from eval_pipeline.models.concurrency import Concurrency
from eval_pipeline.models.prices import BATCH_SHARE
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.calling import Plan, plan_start
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.spending import Listener, SpendingLimits
from eval_pipeline.pipeline.view import CasePart, RunView, Scope, repeats_of
from eval_pipeline.records.case import Case
from eval_pipeline.records.grade import Grade, Outcome
from eval_pipeline.records.problems import CallError, CapReached, NoAnswer
from eval_pipeline.records.result import Answer, Trace, Usage
from eval_pipeline.records.values import counted
from eval_pipeline.report.forecast import Forecast, Part, at_most
from eval_pipeline.store.database import Store, open_store
from eval_pipeline.store.leases import leases_of
from eval_pipeline.store.results import Slot, load_results
from eval_pipeline.suite.suite import Suite
from eval_pipeline.triage.proposals import WITHOUT_MODEL
from eval_pipeline.variants.prompted import PromptedVariant
from eval_pipeline.variants.python import PythonVariant
from eval_pipeline.variants.turn_taking import TurnTakingVariant, user_of
from eval_pipeline.variants.variant import Call, Setting, Variant

_BYTES_A_TOKEN = 5
"""What `CostlyCheck.worst_case` allows for each token of an output."""
_ASSUMED_TOKENS = 1000

PROBED_CASES = 3


def forecast(suite: Suite, variant: str | None, options: RunOptions, probe: bool = False) -> Forecast:
    """The variant's own code runs only under `probe`. Raises `BadInput` for a start that would be refused."""
    store = open_store()
    with store.reading() as connection:
        plan = plan_start(connection, suite, variant, options)
        spent = sum(lease.against_cap for lease in leases_of(connection, plan.choice.run.id))
    bounds = _Bounds(store, suite, plan)
    parts = [bounds.variant(options.batch, probe), *bounds.user(), *bounds.judges(), *bounds.triage()]
    return Forecast(
        suite=suite.name,
        variant=plan.variant_name,
        run=plan.choice.run.name,
        new_run=plan.choice.new,
        why=plan.choice.why,
        stub=plan.choice.run.stub,
        done=len(plan.done),
        to_run=len(plan.to_call),
        parts=parts,
        spent_usd=spent,
        max_cost=SpendingLimits.of(suite, options.max_cost, options.concurrency, Listener()).cap.usd,
    )


class _Bounds:
    def __init__(self, store: Store, suite: Suite, plan: Plan) -> None:
        self._store, self._suite, self._plan = store, suite, plan
        line = {case.id: n for n, case in enumerate(suite.cases)}
        in_order = sorted(plan.to_call, key=lambda pair: (pair[1], line[pair[0].id]))
        self._calls = [Call.of(case, repeat, suite.folder) for case, repeat in in_order]
        checks = suite.settings.checks.items()
        self._judges = {
            name: check for name, check in checks if isinstance(check, CostlyCheck) and check.models()
        }

    def variant(self, batch: bool, probe: bool) -> Part:
        variant, suite = self._plan.variant, self._suite
        usd = (
            0.0
            if variant.is_recorded
            else _sum([variant.worst_case(c, suite.folder, suite.prices) for c in self._calls])
        )
        if isinstance(variant, PromptedVariant):
            loops = ", every tool loop at max_steps" if variant.tools else ""
            note = f"Every reply at max_tokens{loops}{', at the batch price' if batch else ''}."
            note = _unpriced(variant.model) if usd is None else note
        elif usd is None:
            free = "`free: true`" if isinstance(variant, PythonVariant) else "`max_cost_per_call: 0`"
            note = f"Its cost cannot be seen beforehand. Give it `max_cost_per_call`, or {free}."
        else:
            note = ""
        shown = [call for call in self._calls if call.case_id not in suite.holdout]
        if user := user_of(variant):
            note = f"Every conversation at max_turns ({user.max_turns}). {note}" * bool(usd) or note
            note += " It is not probed, since it has a simulated user." * probe
        elif probe and shown and isinstance(variant, PythonVariant):
            note = f"{note} {_probe(suite, variant, shown)}".strip()
        share = BATCH_SHARE if batch else 1
        return Part("variant", len(self._calls), usd and usd * share, note.strip() if self._calls else "")

    def user(self) -> Iterator[Part]:
        variant = self._plan.variant
        if not (isinstance(variant, TurnTakingVariant) and (user := variant.user)):
            return
        usd = _sum([variant.users_worst_case(call, self._suite.prices) for call in self._calls])
        if user.function:
            note = "Its cost cannot be seen beforehand. If it has none, give `user` `free: true`." * (
                usd is None
            )
        else:
            longest = "Every conversation at max_turns, and every message at its longest."
            note = _unpriced(user.model) if usd is None else longest * bool(self._calls)
        yield Part("simulated user", len(self._calls) * (user.max_turns + 1), usd, note)

    def judges(self) -> Iterator[Part]:
        for name, check in self._judges.items():
            sized = list(self._to_judge(name, check))
            prices, label = self._suite.prices, f"judge {name}"
            usd = _sum([check.worst_case(case, tokens or _ASSUMED_TOKENS, prices) for case, tokens in sized])
            if usd is None:
                yield Part(label, len(sized), None, _unpriced(check.models()[0]))
            elif any(tokens is None for _, tokens in sized):
                guess = f"at {_ASSUMED_TOKENS:,} tokens each, it is {at_most(usd)}"
                yield Part(label, len(sized), None, f"What it reads has no known size yet; {guess}.")
            else:
                yield Part(label, len(sized), usd)

    def triage(self) -> Iterator[Part]:
        if not self._suite.settings.triage or (model := self._analysis.proposers.triage_model) is None:
            return
        analysis, prices = self._analysis, self._suite.prices
        # A verdict that is still to come changes what triage is shown, and so asks it anew.
        unknown = {
            row.key: row
            for row, graded in zip(analysis.view.rows, analysis.grades, strict=True)
            if not row.answered
            or any(graded.grades[name].outcome is Outcome.UNGRADED for name in self._costly)
        }
        asked = {
            (p.case_id, p.repeat)
            for p in analysis.proposed_modes
            if p.proposer in (*WITHOUT_MODEL, model.choice.model)
        }
        known = [f for f in analysis.failures if f.key in asked and f.key not in unknown]
        lacking = model.lacks(analysis.proposers.transcripts(known), analysis.context.ask)
        bounds = [model.worst_case(one, prices) for one in lacking] + [model.worst_case(None, prices)] * len(
            unknown
        )
        usd, note = _sum(bounds), ""
        if unknown:
            note = (
                f"As if every result to come fails, and fills triage.max_bytes ({model.choice.max_bytes:,})."
            )
        yield Part("triage", len(bounds), usd, _unpriced(model.choice.model) if usd is None else note)

    @cached_property
    def _costly(self) -> list[str]:
        return [name for name, check in self._suite.settings.checks.items() if isinstance(check, CostlyCheck)]

    @cached_property
    def _analysis(self) -> Analysis:
        """Analyses what is stored, without the results that are to be called again."""
        plan, run = self._plan, self._plan.choice.run
        with self._store.reading() as connection:
            stored = load_results(connection, run.id, plan.planned_at)
        for case, repeat in plan.to_call:
            stored.latest.pop(Slot(case.id, case.input_hash, repeat), None)
        slots = [*stored.latest, *(Slot(case.id, case.input_hash, n) for case, n in plan.to_call)]
        rows = [
            Row(case, n, stored.latest.get(Slot(case.id, case.input_hash, n)))
            for case, n in repeats_of(plan.selected, plan.repeats, slots)
        ]
        scope = Scope(run.id, run.snapshot, plan.planned_at, plan.repeats)
        return Analysis(RunView(self._store, self._suite, run, scope, rows))

    def _to_judge(self, name: str, check: CostlyCheck) -> Iterator[tuple[Case, int | None]]:
        """Yields each result that may need a verdict, and the most tokens of it that the judge reads."""
        analysis, with_trace = self._analysis.of_part(CasePart.ALL), getattr(check, "show_trace", False)
        items = items_for(name, check, analysis.view.rows, analysis.context)
        for row, graded, item in zip(analysis.view.rows, analysis.grades, items, strict=True):
            if graded.grades[name].outcome is not Outcome.UNGRADED:
                continue
            if not isinstance(item, Item):
                if not row.answered:
                    yield row.case, self._coming_tokens(row, with_trace)
            elif not isinstance(check.question(item), Grade):
                yield row.case, _tokens(item.values, item.trace if with_trace else None)

    def _coming_tokens(self, row: Row, with_trace: bool) -> int | None:
        variant = self._plan.variant
        if isinstance(variant, PromptedVariant) and not with_trace:
            return variant.max_tokens * variant.most_turns(row.case.inputs) or 1
        return self._recorded_tokens.get(row.key)

    @cached_property
    def _recorded_tokens(self) -> dict[tuple[str, int], int]:
        variant = self._plan.variant
        if not (variant.is_recorded or self._plan.choice.run.stub):
            return {}
        answers = free_answers(self._suite, variant, self._calls)
        return {
            (call.case_id, call.repeat): _tokens(answer.turns or answer.output, answer.trace) if answer else 1
            for call, answer in zip(self._calls, answers, strict=True)
        }


def _tokens(value: Any, trace: Trace | None) -> int:
    text = json.dumps(
        [value, [step.to_json(with_definitions=False) for step in trace or ()]],
        ensure_ascii=False,
        default=str,
    )
    return len(text.encode(errors="replace")) // _BYTES_A_TOKEN + 1


def _sum(bounds: Sequence[float | None]) -> float | None:
    return None if None in bounds else sum(bound or 0.0 for bound in bounds)


def _unpriced(model: str) -> str:
    return f"The price of {model} is unknown. Add it to `prices:` in suite.yaml."


@dataclass
class _NoBudget:
    asked: list[float]
    stopped: asyncio.Event = field(default_factory=asyncio.Event)
    is_explicit: bool = True
    times_short: int = 0

    async def reserve(self, usd: float) -> None:
        if usd:
            self.asked.append(usd)
            raise CapReached("A dry run sends no request.")

    def settle(self, reserved: float, usage: Usage | None, at_most: float | None = None) -> None:
        pass


def free_answers(suite: Suite, variant: Variant, calls: Sequence[Call]) -> list[Answer | None]:
    """The answers of a variant that runs nothing: a file of outputs, or a stub."""
    endings = asyncio.run(_endings(suite, variant, calls, _NoBudget([])))
    return [ending if isinstance(ending, Answer) else None for ending in endings]


def _probe(suite: Suite, variant: PythonVariant, calls: Sequence[Call]) -> str:
    """Runs the user's function on a few cases, refusing every model request, and says what it did."""
    budget, unbounded = _NoBudget([]), variant.model_copy(update={"max_cost_per_call": None})
    endings: list[Answer | Exception] = []
    for call in calls[:PROBED_CASES]:
        try:
            endings += asyncio.run(_endings(suite, unbounded, [call], budget))
        except CapReached:
            return f"Probed: it calls a model as it starts, which costs {at_most(max(budget.asked))}."
        if not isinstance(endings[-1], CapReached):
            # Whatever it calls is out of sight, and may be paid for: once is enough.
            break
    if isinstance(last := endings[-1], CallError):
        return f"Probed: it fails with {last.cause}."
    if not budget.asked:
        return "Probed: it answered a case, and no model request was seen."
    return (
        f"Probed on {counted(len(endings), 'case')}: a first request reserves {at_most(max(budget.asked))}."
    )


async def _endings(
    suite: Suite, variant: Variant, calls: Sequence[Call], budget: _NoBudget
) -> list[Answer | Exception]:
    endings: list[Answer | Exception] = []
    async with variant.open(Setting(suite.folder, Concurrency(1), suite.prices, budget)) as caller:
        for call in calls:
            try:
                endings.append(await caller(call))
            except (CallError, CapReached, NoAnswer) as ending:
                endings.append(ending)
    return endings
