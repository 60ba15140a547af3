"""What suite.yaml tells of a suite's models before any is called: which cost money, and at what price."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from eval_pipeline.grading.check import CostlyCheck
from eval_pipeline.models.ask import ModelChoice
from eval_pipeline.models.prices import how_to_price
from eval_pipeline.records.problems import CallError, Problem
from eval_pipeline.records.values import counted
from eval_pipeline.suite.suite import Suite
from eval_pipeline.suite.suite_file import SuiteFile
from eval_pipeline.variants.openai import OpenAIVariant
from eval_pipeline.variants.prompted import PromptedVariant
from eval_pipeline.variants.turn_taking import TurnTakingVariant, user_of
from eval_pipeline.variants.variant import Call, Variant


def unpriced_models(suite: Suite, variants: Iterable[Variant]) -> list[str]:
    """Returns the models without a price, among those of these variants and their simulated users, the
    judges and the triage model."""
    checks = (check for check in suite.settings.checks.values() if isinstance(check, CostlyCheck))
    users: list[Variant | CostlyCheck | ModelChoice] = [
        *(part for variant in variants for part in (variant, user_of(variant)) if part),
        *checks,
        *filter(None, [suite.settings.triage]),
    ]
    found = []
    for user in users:
        prices = (
            user.endpoint.prices(suite.prices, user.params)
            if isinstance(user, PromptedVariant | ModelChoice)
            else suite.prices
        )
        found += [model for model in user.models() if not prices.knows(model)]
    return list(dict.fromkeys(found))


def rejected_settings(suite: Suite, variants: dict[str, Variant]) -> list[Problem]:
    """Returns the settings that a provider would reject.

    They keep a variant from being called, and leave the rest of the suite usable.
    """
    return [
        suite.problem(message, "variants", name, key)
        for name, variant in variants.items()
        if isinstance(variant, PromptedVariant)
        for key, message in variant.rejections(suite.folder)
    ]


def model_warnings(suite: Suite) -> Iterator[str]:
    yield from map(how_to_price, unpriced_models(suite, suite.settings.variants.values()))
    for name, variant in suite.settings.variants.items():
        if isinstance(variant, PromptedVariant):
            yield from _unsendable_files(suite, name, variant)
        if (
            isinstance(variant, OpenAIVariant)
            and variant.base_url
            and variant.tools
            and variant.output_schema
        ):
            yield (
                f"{name} has both tools and an output_schema. With both, vLLM never calls a tool. "
                "If that is the server, describe the answer in the prompt instead."
            )


def _unsendable_files(suite: Suite, name: str, variant: PromptedVariant) -> Iterator[str]:
    ids = defaultdict(list)
    for case in (case for case in suite.cases if case.paths or variant.messages):
        try:
            variant.check_files(Call.of(case, 0, suite.folder), suite.folder)
        except CallError as error:
            ids[error.cause].append(case.id)
    for cause, cases in ids.items():
        yield f"{name} cannot send {counted(len(cases), 'case')}, such as {cases[0]}: {cause}."


def paid_parts(suite: SuiteFile, variant: str) -> list[str]:
    """Names each part, for a sentence. Empty only if nothing can cost money."""
    system = suite.settings.variants[variant]
    own = ", ".join(system.models()) or "whatever it calls"
    is_free = system.is_system_free if isinstance(system, TurnTakingVariant) else system.is_free
    parts = [] if is_free else [f"the variant {variant} ({own})"]
    if (user := user_of(system)) and not user.free:
        parts.append(f"the simulated user ({user.model or 'whatever it calls'})")
    return [*parts, *paid_graders(suite)]


def paid_graders(suite: SuiteFile) -> list[str]:
    """The judges and the triage model."""
    return [*paid_judges(suite).values(), *paid_triage(suite)]


def paid_judges(suite: SuiteFile) -> dict[str, str]:
    """Returns the model of each judge that costs money, by the name of its check."""
    checks = suite.settings.checks
    judges = {name: check.models() for name, check in checks.items() if isinstance(check, CostlyCheck)}
    return {name: f"the judge {name} ({', '.join(models)})" for name, models in judges.items() if models}


def paid_triage(suite: SuiteFile) -> list[str]:
    return [f"the triage model ({triage.model})"] if (triage := suite.settings.triage) else []
