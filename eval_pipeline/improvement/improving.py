"""`improve`: searches for a better prompt on the shown cases, and verifies the best on the holdout.

The holdout is used once in each search. Twice the cost of one run is kept back from the cap for the proof.
"""

import difflib
import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from eval_pipeline.comparison.comparing import target_named
from eval_pipeline.comparison.regrading import regraded
from eval_pipeline.comparison.verification.called_variant import CalledVariant
from eval_pipeline.comparison.verification.judging import Further, VerifyOptions, judge_fix
from eval_pipeline.export.briefing import brief_of
from eval_pipeline.grading.check import CostlyCheck
from eval_pipeline.improvement.prompt_slot import PromptSlot
from eval_pipeline.improvement.refusals import Refusals
from eval_pipeline.improvement.rewriter import Rewriter, rewriter_choice
from eval_pipeline.labels.source import source_of
from eval_pipeline.models.prices import how_to_price
from eval_pipeline.pipeline.analysis import Analysis
from eval_pipeline.pipeline.calling import plan_start
from eval_pipeline.pipeline.options import RunOptions
from eval_pipeline.pipeline.reporting import build_report, cost_of, spent_by_purpose, ungraded_cases
from eval_pipeline.pipeline.spending import Listener, SpendingLimits, bought_under, cap_less
from eval_pipeline.pipeline.view import CasePart
from eval_pipeline.records.problems import BadInput
from eval_pipeline.records.run import Halt, Purpose, Spending
from eval_pipeline.records.values import counted, digest
from eval_pipeline.report.brief_markdown import brief_markdown, without_proof
from eval_pipeline.report.improvement import Improvement, SearchForecast
from eval_pipeline.report.phrases import dollars
from eval_pipeline.store.database import open_store
from eval_pipeline.store.leases import Lease, leases_of
from eval_pipeline.suite.held_out_text import without_held_out_text
from eval_pipeline.suite.suite import Suite
from eval_pipeline.variants.variant import Call

ROUNDS = 10
_SET_ASIDE = 0.4
_FEWEST_TO_PROVE = 6
"""A gain of fewer cases may be chance, even if none breaks."""
_PROOF_FACTOR = 2
"""A rewrite may be twice as long, and some cases are rechecked."""


@dataclass(frozen=True)
class ImproveOptions:
    rewriter: str
    provider: str | None = None
    base_url: str | None = None
    mode: str | None = None
    text: str | None = None
    """The key of the variant's text to rewrite."""
    rounds: int = ROUNDS
    """The most rewrites to ask for."""
    apply: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.rounds, int) and self.rounds > 0):
            raise BadInput("--rounds must be a whole number, 1 or more.")


class Improver:
    """One search, with its proof. Making it calls nothing, and raises `BadInput` for what cannot work."""

    def __init__(
        self,
        suite: Suite,
        variant: str | None,
        options: ImproveOptions,
        run_options: RunOptions,
        listener: Listener,
    ) -> None:
        if not importlib.util.find_spec("gepa"):
            raise BadInput('improve needs gepa. Install it with: pip install "eval-pipeline[improve]"')
        if not source_of(suite).labelled:
            raise BadInput(f"{suite.name} follows a folder, so it has no system to improve.")
        self._is_set_aside = not suite.holdout
        self._suite = suite = _with_holdout(suite)
        self._slot = slot = PromptSlot.of(suite, variant, options.text)
        self._options, self._run_options, self._listener = options, run_options, listener
        self._store = open_store()
        self._refusals = Refusals(slot.text, suite.shown_cases)
        self._choice = rewriter_choice(
            options.rewriter, options.provider, options.base_url, self._refusals.longest
        )
        self._limits = SpendingLimits.of(suite, run_options.max_cost, run_options.concurrency, listener)
        with self._store.reading() as connection:
            self._plan = plan_start(connection, suite, slot.name, run_options)
        self._id = "improve " + digest(
            [suite.name, self._plan.fingerprint.hash, slot.key, options.mode, options.rewriter]
        )
        self._trials: dict[str, CalledVariant] = {}
        if min(len(suite.holdout), len(suite.shown_cases)) < _FEWEST_TO_PROVE:
            inputs = counted(len({case.input_hash for case in suite.cases}), "distinct input")
            raise self._too_few(
                f"of {len(suite.cases):,} cases with {inputs}, {len(suite.holdout):,} would be held out"
            )
        unpriced = [self._choice.model] * (
            not self._choice.endpoint.prices(suite.prices, {}).knows(self._choice.model)
        )
        self._price_notes = [
            how_to_price(model) for model in dict.fromkeys([*self._plan.unpriced, *unpriced])
        ]
        for note in self._price_notes:
            listener.say(note)

    def forecast(self) -> SearchForecast:
        from eval_pipeline.improvement.search import BATCH, MOST_SCORED

        suite, stored, rounds = self._suite, self._stored_baseline, self._options.rounds
        mode = self._target(stored) if stored else None
        per_round = 2 * BATCH + min(MOST_SCORED, len(suite.shown_cases))
        calls = len(self._plan.to_call) + (rounds * per_round + len(suite.cases)) * self._plan.repeats
        return SearchForecast(
            suite=suite.name,
            variant=self._slot.name,
            place=self._slot.place,
            mode=mode,
            shown=len(suite.shown_cases),
            held_out=len(suite.holdout),
            rewrites=rounds,
            most_calls=calls,
            usd_a_call=self._usd_a_call(stored) if stored else None,
            spent_usd=self._spent(),
            max_cost=self._limits.cap.usd,
        )

    def run(self) -> Improvement:
        from eval_pipeline.improvement.search import Search, SearchCases

        slot, suite, everything = self._slot, self._suite, [case.id for case in self._suite.cases]
        original = self._called(slot.text, self._run_options)
        if (baseline := self._stored_baseline) is None:
            self._listener.say(f"Running {slot.name} as it is, on {counted(len(everything), 'case')}.")
            baseline = original.answer(everything)
        elif ungraded_cases(baseline):
            baseline = original.with_verdicts(baseline)
        self._require_complete(baseline)
        mode = self._target(baseline)
        row = next((row for row in baseline.ranking.rows if row.mode == mode), None)
        failing = row.cases if row else [failure.case_id for failure in baseline.failures]

        searching = replace(self._run_options, max_cost=cap_less(self._limits.cap, self._kept_back(baseline)))

        def trial(text: str, cases: Sequence[str]) -> Analysis:
            if text == slot.text:
                return baseline
            if text not in self._trials:
                self._trials[text] = self._called(text, searching)
            return self._trials[text].answer(cases)

        held = f"{len(suite.holdout):,} are {'set aside' if self._is_set_aside else 'held out'} for the proof"
        self._listener.say(
            f"Searching on {counted(len(suite.shown_cases), 'case')}, for {mode or 'any gain'}; {held}."
        )
        found = Search(
            original=slot.text,
            cases=SearchCases.of(baseline, failing),
            mode=mode,
            trial=trial,
            rewriter=self._rewriter(baseline, mode, searching),
            refusal=lambda text: slot.problem(text) or self._refusals.reason(text),
            rounds=self._options.rounds,
            listener=self._listener,
        ).run()
        cut_short = found.fault or (self._stop() if found.is_cut_short else None)

        asked = VerifyOptions(mode=mode, is_fitted=True)
        if (best := found.best) is None:
            judged, today = judge_fix(None, _Answered(baseline), everything, asked), baseline
            why = "no rewrite beat the prompt on the shown cases" if found.rewrites else "no rewrite was made"
            judged = replace(judged, reason=f"no gain was shown, since {why}")
        else:
            self._listener.say("Verifying the best rewrite on every case.")
            system = self._called(best, self._run_options)
            judged, today = judge_fix(baseline, system, everything, asked), system.today
        cost = replace(cost_of(today.view, self._leases(self._id)), cap=self._limits.cap.usd)
        improvement = Improvement(
            verification=judged.with_report(build_report(today), asked),
            prompt=best,
            place=slot.place,
            diff=_diff(slot.text, best) if best else [],
            rewrites=len(found.rewrites),
            refused=found.refused,
            cut_short=cut_short,
            cost=cost,
        )
        if not (self._options.apply and best and improvement.exit_code() == 0):
            return improvement
        try:
            slot.save(best)
        except BadInput as bad:
            return replace(improvement, not_saved=str(bad))
        return replace(improvement, applied=True)

    @cached_property
    def _stored_baseline(self) -> Analysis | None:
        """The variant's own run, if that is of today's system and lacks no answer."""
        plan = self._plan
        return (
            None
            if plan.choice.new or plan.to_call or plan.may_be_stale
            else regraded(self._suite, plan.choice.run)
        )

    def _called(self, text: str, options: RunOptions) -> CalledVariant:
        return CalledVariant(
            self._slot.with_text(text), self._slot.name, options, self._listener, search=self._id
        )

    def _require_complete(self, baseline: Analysis) -> None:
        report = build_report(baseline)
        if report.incomplete:
            causes = [stop.message for stop in report.stopped.values()] or [
                e.cause for e in report.errors[:1]
            ]
            why = (
                f"Nothing could be proven against {self._slot.name} as it is: {'; '.join(report.incomplete)}."
            )
            raise BadInput(" ".join([why, *causes, "Finished calls are kept."]))

    def _target(self, baseline: Analysis) -> str | None:
        """Returns the row to aim at. Raises `BadInput` if no rewrite could be found or proven."""
        named = self._options.mode
        mode = baseline.headline.mode if named is None else target_named(baseline, named, "--mode")
        if not any(mode in (None, row.mode) for row in baseline.ranking.rows):
            raise BadInput(
                f"No shown case {f'has {mode}' if mode else 'fails'}, so there is nothing to improve."
            )
        held = baseline.of_part(CasePart.HOLDOUT)
        found = (
            key
            for key, modes in (held.coded_modes.counted | held.coded_modes.judged).items()
            if mode in modes
        )
        ids = {failure.case_id for failure in held.failures} | {case for case, _ in found}
        failing = {case.input_hash for case in self._suite.cases if case.id in ids}
        if len(failing) < _FEWEST_TO_PROVE:
            raise self._too_few(
                f"only {len(failing):,} of the {len(self._suite.holdout):,} held-out cases fail"
            )
        return mode

    def _too_few(self, fact: str) -> BadInput:
        return BadInput(
            f"No gain could be proven: {fact}, and a proof needs {_FEWEST_TO_PROVE} to be fixed there. "
            "Add cases like those that fail, or fix it by hand from `eval-pipeline brief`."
        )

    def _kept_back(self, baseline: Analysis) -> float:
        """Returns the proof's share of the cap. Raises `BadInput` if that leaves the search nothing."""
        suite, variant = self._suite, self._plan.variant
        # A call starts only if its worst case fits.
        in_flight = max(
            variant.worst_case(Call.of(case, 0, suite.folder), suite.folder, suite.prices) or 0
            for case in suite.cases[:20]
        )
        proof = _PROOF_FACTOR * (len(baseline.view.all_rows) * self._usd_a_call(baseline) + in_flight)
        if proof and proof >= self._limits.cap.usd:
            raise BadInput(
                f"The proof alone may take {dollars(proof)}, and the cap is {dollars(self._limits.cap.usd)}. "
                "Raise --max-cost. `--dry-run` shows what the search may add.",
                *self._price_notes,
            )
        return proof

    def _usd_a_call(self, baseline: Analysis) -> float:
        """What one case takes of the cap, to answer and to judge, as far as that is known."""
        rows, checks = baseline.view.all_rows, baseline.settings.checks.values()
        spent = spent_by_purpose(self._leases(baseline.view.run.payer))
        own, judging = (spent.get(purpose, Spending()) for purpose in (Purpose.VARIANT, Purpose.JUDGES))
        judges = sum(isinstance(check, CostlyCheck) and bool(check.models()) for check in checks)
        answers = sum((row.result and row.result.cost) or 0 for row in rows) / len(rows)
        # A call with no price counts at its worst.
        unpriced = own.unconfirmed_usd / max(1, own.calls)
        return answers + unpriced + judges * (judging.usd + judging.unconfirmed_usd) / max(1, judging.calls)

    def _rewriter(self, baseline: Analysis, mode: str | None, options: RunOptions) -> Rewriter:
        limits = SpendingLimits.of(self._suite, options.max_cost, 1, self._listener)
        ask = bought_under(
            self._store, self._suite, lambda: Lease(self._suite.name, self._id, Purpose.REWRITER), limits
        )
        kept = ", ".join(sorted(self._slot.placeholders))
        rules = f"Write at most {self._refusals.longest:,} characters. "
        rules += f"Keep these placeholders, and add none: {kept}" if kept else "Add no placeholder in braces."
        # A rewrite is kept under a hash of its question, which must be the same wherever the suite is.
        brief = without_proof(brief_markdown(brief_of(baseline, mode, Path())))
        return Rewriter(self._choice, ask, brief, rules)

    def _leases(self, payer: str) -> list[Lease]:
        with self._store.reading() as connection:
            return leases_of(connection, payer)

    def _spent(self) -> float:
        return sum(lease.against_cap for lease in self._leases(self._id))

    def _stop(self) -> str:
        stopped = [lease for lease in self._leases(self._id) if lease.stopped]
        stop = max(stopped, key=lambda lease: lease.started).stopped if stopped else None
        if stop is None or stop.why is Halt.CAP:
            left = dollars(max(0, self._limits.cap.usd - self._spent()))
            full = (
                f"the {left} left of the cap cannot hold both the proof and the worst case of the next call."
            )
            return " ".join([full, "Raise --max-cost to go on from there.", *self._price_notes])
        return stop.message.rstrip(".")


@dataclass(frozen=True)
class _Answered:
    """A system whose answers are all there."""

    run: Analysis
    can_be_asked = False

    def answer(self, cases: Sequence[str], further: Further) -> Analysis:
        return self.run

    def ask_again(self, cases: Sequence[str], draws: int) -> dict[str, Sequence[bool]]:
        return {}


def _with_holdout(suite: Suite) -> Suite:
    """Cases with the same input are held out together, or a prompt that learnt one would pass the other."""
    held = {case.input_hash for case in suite.cases if case.id in suite.holdout} or {
        case.input_hash for case in suite.cases if int(digest(case.input_hash)[:8], 16) < _SET_ASIDE * 16**8
    }
    ids = frozenset(case.id for case in suite.cases if case.input_hash in held)
    return suite if ids == suite.holdout else without_held_out_text(replace(suite, held_today=ids))


def _diff(before: str, after: str) -> list[str]:
    return list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm=""))[2:]
