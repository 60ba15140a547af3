"""The measurement of a mode's judge, and how it reads in the terminal and in the app."""

from dataclasses import asdict, dataclass
from typing import Any

from eval_pipeline.grading.checks.judge import Judge
from eval_pipeline.records.grade import UNASKED, Grade, Outcome
from eval_pipeline.records.values import counted, digest
from eval_pipeline.report.forecast import Part, at_most
from eval_pipeline.stats.corrected_counts import FEWEST_MEASURED, JudgeQuality, JudgeRates
from eval_pipeline.stats.estimate import Estimate
from eval_pipeline.triage.judge_drafts import DecidedResult
from eval_pipeline.triage.mode_judges import MeasuredVerdict

_WIDE = 0.3


@dataclass(frozen=True)
class JudgeMeasurement:
    mode: str
    name: str
    """The name of the judge's check."""
    check: Judge
    results: list[tuple[DecidedResult, Grade]]
    """Each measuring case, and what the judge said of it."""
    rates: dict[bool, JudgeRates]
    """The judge's rates on the results that failed a check, under True, and on the others."""
    left_out: list[str]
    to_buy: Part
    """The verdicts that measuring still lacks."""
    a_run: Part
    """The verdicts on a run like this one, if none were stored."""
    cap: float
    has_passes: bool
    stopped: str = ""
    """Why buying stopped short."""
    accepted: bool = False
    """suite.yaml has this very judge, and annotations.jsonl this very measurement."""

    @property
    def overall(self) -> JudgeRates:
        return self.rates[True] + self.rates[False]

    @property
    def verdicts(self) -> list[MeasuredVerdict]:
        return [
            MeasuredVerdict(one.row.output_key, one.failed, grade.outcome is Outcome.FAILED)
            for one, grade in self.results
            if grade.is_verdict
        ]

    @property
    def is_complete(self) -> bool:
        """Whether the judge has given a verdict on every measuring case to which it applies."""
        return bool(self.verdicts) and all(grade.outcome is not Outcome.UNGRADED for _, grade in self.results)

    @property
    def version(self) -> str:
        """Differs once the judge or its rates do."""
        return digest([self.check.identity, repr(self.rates)])

    @property
    def differing(self) -> list[tuple[DecidedResult, Grade]]:
        """The mode's cases that it missed come first."""
        wrong = (
            (one, grade)
            for one, grade in self.results
            if grade.is_verdict and (grade.outcome is Outcome.FAILED) != one.has_mode
        )
        return sorted(wrong, key=lambda pair: not pair[0].has_mode)

    @property
    def rate_lines(self) -> list[tuple[str, Estimate, str]]:
        """Returns each rate's name, its value and its counts in words."""
        both, failed, passed = self.overall, self.rates[True], self.rates[False]
        kinds = (
            f"{failed.cleared:,} of {counted(failed.lacking, 'failure')} with other modes, and "
            f"{passed.cleared:,} of {passed.lacking:,} that passed their checks"
        )
        having, lacking = counted(both.having, "case"), counted(both.lacking, "case")
        return [
            ("True-fail rate", both.true_fail, f"It failed {both.caught:,} of {having} that have the mode."),
            (
                "True-pass rate",
                both.true_pass,
                f"It passed {both.cleared:,} of {lacking} without it: {kinds}.",
            ),
        ]

    @property
    def conclusion(self) -> str:
        both, uncorrected = self.overall, "so it cannot correct the count"
        if both.quality is JudgeQuality.NEAR_CHANCE:
            return f"It is little or no better than chance, {uncorrected}. Change its rubric or model."
        if both.quality is JudgeQuality.UNCLEAR:
            return f"The intervals are too wide to tell if it beats chance, {uncorrected}. Decide more."
        rates = {"with the mode": both.true_fail, "without it": both.true_pass}
        wide = " and ".join(
            kind for kind, rate in rates.items() if (rate.high or 0) - (rate.low or 0) > _WIDE
        )
        more = f", but the corrected count will be rough. To narrow it, decide more cases {wide}"
        return f"It is better than chance{more if wide else ''}."

    @property
    def warnings(self) -> list[str]:
        found = [*filter(None, [self.stopped]), *self.left_out]
        if any(grade.kind != UNASKED for _, grade in self.results):
            lacking = [(one, grade) for one, grade in self.results if not grade.is_verdict]
            found += [
                f"It gave no verdict on {counted(len(lacking), 'case')}. "
                f"Case {one.row.case.id}: {_why(grade).rstrip('.')}."
                for one, grade in lacking[:1]
            ]
        read = sum(not (one.failed or one.has_mode) for one, _ in self.results)
        if self.has_passes and read < FEWEST_MEASURED:
            found.append(
                f"It is measured on {counted(read, 'passed case')}, so its false alarms among passed results "
                "are all but unknown. Read the random passed cases in `eval-pipeline review`."
            )
        if (self.a_run.max_usd or 0) > self.cap:
            found.append(f"On a whole run it could reach `run.max_cost`, which is ${self.cap:g}.")
        return found

    @property
    def cost_to_measure(self) -> str:
        if not self.to_buy.calls:
            return "Its verdicts are stored, so measuring it unchanged costs nothing."
        return f"Measuring asks {self.check.model} for {_calls(self.to_buy)}"

    @property
    def cost_a_run(self) -> str:
        return f"On a run like this one, with every output new, it gives {_calls(self.a_run)}"

    def to_json(self) -> dict[str, Any]:
        differing = [
            {
                "case": one.row.case.id,
                "run": one.run,
                "repeat": one.row.repeat,
                "person": "fail" if one.has_mode else "pass",
                "person_reason": one.reason,
                "judge": "pass" if one.has_mode else "fail",
                "judge_reason": grade.reason,
            }
            for one, grade in self.differing
        ]
        return {
            "mode": self.mode,
            "check": self.name,
            "model": self.check.model,
            "rubric": self.check.rubric,
            "examples": [one.model_dump(mode="json", exclude_defaults=True) for one in self.check.examples],
            "measuring": [one.row.case.id for one, _ in self.results],
            **_rates(self.overall),
            "on_failed": _rates(self.rates[True]),
            "on_passed": _rates(self.rates[False]),
            "quality": self.overall.quality if self.verdicts else None,
            "differing": differing,
            "to_buy": asdict(self.to_buy),
            "a_run": asdict(self.a_run),
            "accepted": self.accepted,
            "warnings": self.warnings,
        }


def _why(grade: Grade) -> str:
    return "it was not asked" if grade.kind == UNASKED else grade.reason or "the check does not apply"


def _calls(part: Part) -> str:
    cost = f"at an unknown price. {part.note}" if part.max_usd is None else f"for {at_most(part.max_usd)}."
    return f"{counted(part.calls, 'verdict')}, {cost}"


def _rates(rates: JudgeRates) -> dict[str, Any]:
    return {
        "true_pass_rate": asdict(rates.true_pass) | {"hits": rates.cleared, "n": rates.lacking},
        "true_fail_rate": asdict(rates.true_fail) | {"hits": rates.caught, "n": rates.having},
    }
