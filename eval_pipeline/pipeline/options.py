"""What one start of a run may ask for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeGuard

from eval_pipeline.models.concurrency import ConcurrencySetting
from eval_pipeline.records.case import Case
from eval_pipeline.records.problems import BadInput, suggest
from eval_pipeline.records.values import digest
from eval_pipeline.suite.settings import MOST
from eval_pipeline.suite.suite import Suite
from eval_pipeline.variants.anthropic import AnthropicVariant
from eval_pipeline.variants.turn_taking import user_of
from eval_pipeline.variants.variant import Variant


@dataclass(frozen=True)
class RunOptions:
    """The flags of `run`. None leaves the choice to suite.yaml."""

    model: str | None = None
    cases: Sequence[str] = ()
    limit: int | None = None
    repeats: int | None = None
    concurrency: ConcurrencySetting | None = None
    name: str | None = None
    fresh: bool = False
    redo: bool = False
    mix: bool = False
    max_cost: float | None = None
    batch: bool = False
    allow_stub: bool = False

    def __post_init__(self) -> None:
        problems = [
            f"--{name} must be 1 or more."
            for name in ("limit", "repeats", "concurrency")
            if isinstance(value := getattr(self, name), int) and value < 1
        ]
        problems += [
            f"--{name} must be at most {MOST[name]:,}."
            for name in ("repeats", "concurrency")
            if isinstance(value := getattr(self, name), int) and value > MOST[name]
        ]
        if isinstance(self.concurrency, str) and self.concurrency != "auto":
            problems.append(f'--concurrency must be a whole number or auto, not "{self.concurrency}".')
        if self.max_cost is not None and not 0 <= self.max_cost < float("inf"):
            problems.append("--max-cost must be a number of US dollars, 0 or more.")
        if self.name is not None and not self.name.strip():
            problems.append("--name is empty. Give a name, or leave it out.")
        if self.model is not None and not self.model.strip():
            problems.append("--model is empty. Give a model, or leave it out.")
        if problems:
            raise BadInput(*problems)

    def select(self, suite: Suite) -> list[Case]:
        """A limit takes the cases whose ids hash lowest, so a larger one only adds to a smaller one."""
        cases = suite.cases
        if wanted := {case_id.strip() for case_id in self.cases}:
            ids = [case.id for case in suite.shown_cases]
            if unknown := sorted(wanted.difference(ids, suite.holdout)):
                raise BadInput(
                    *(f'{suite.name} has no case "{name}". {suggest(name, ids)}' for name in unknown)
                )
            for case_id in sorted(wanted):
                suite.refuse_held_out(case_id)
            cases = [case for case in cases if case.id in wanted]
        if self.limit is not None and self.limit < len(cases):
            sample = set(sorted((case.id for case in cases), key=digest)[: self.limit])
            cases = [case for case in cases if case.id in sample]
        return cases

    def variant(self, suite: Suite, name: str | None) -> tuple[str, Variant]:
        """The variant as these options set it up. Raises `BadInput` if it must not be run so."""
        name, variant = suite.variant(name)
        if self.model is not None:
            variant = variant.with_model(self.model)
            if problems := variant.problems(suite.folder, suite.settings.cases.input):
                raise BadInput(*(f"--model cannot reach {name}: {message}" for _, message in problems))
        if variant.type == "stub" and not self.allow_stub:
            raise BadInput(
                f"{name} is a stub, which answers nothing real. Add --allow-stub to run it anyway."
            )
        if self.batch and not can_batch(variant):
            why = "has tools or turns" if variant.type == "anthropic" else f"is of the type {variant.type}"
            why = "has a simulated user" if user_of(variant) else why
            why = f"is on {platform}" if (platform := getattr(variant, "platform", None)) else why
            raise BadInput(
                f"--batch takes an anthropic variant that makes one request a case, and {name} {why}. "
                "Leave --batch out."
            )
        if self.batch and can_batch(variant) and variant.params.get("speed") == "fast":
            raise BadInput(f"{name} asks for fast mode, which batches lack. Leave out --batch, or `speed`.")
        return name, variant


def can_batch(variant: Variant) -> TypeGuard[AnthropicVariant]:
    return isinstance(variant, AnthropicVariant) and variant.is_single_request and not variant.platform
