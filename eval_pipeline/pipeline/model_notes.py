"""What can be said about a suite's models before any is called."""

from collections.abc import Iterable, Iterator

from eval_pipeline.grading.check import CostlyCheck
from eval_pipeline.models.ask import ModelChoice
from eval_pipeline.records.problems import BadInput, Problem
from eval_pipeline.running.budget import Cap
from eval_pipeline.suite.suite import Suite
from eval_pipeline.variants.openai import OpenAIVariant
from eval_pipeline.variants.prompted import PromptedVariant
from eval_pipeline.variants.turn_taking import user_of
from eval_pipeline.variants.variant import Variant


def unpriced_models(suite: Suite, variants: Iterable[Variant]) -> list[str]:
    """Of these variants and their simulated users, the judges and the triage model."""
    checks = (check for check in suite.settings.checks.values() if isinstance(check, CostlyCheck))
    users: list[Variant | CostlyCheck | ModelChoice] = [
        *(part for variant in variants for part in (variant, user_of(variant)) if part),
        *checks,
        *filter(None, [suite.settings.triage]),
    ]
    found = []
    for user in users:
        prices = (
            user.endpoint.prices(suite.prices)
            if isinstance(user, PromptedVariant | ModelChoice)
            else suite.prices
        )
        found += [model for model in user.models() if not prices.knows(model)]
    return list(dict.fromkeys(found))


def how_to_price(model: str) -> str:
    return f'Add to suite.yaml, in dollars a million tokens:  prices: {{"{model}": {{input: 1, output: 5}}}}'


def refuse_unpriced_judge(judge: ModelChoice, suite: Suite, cap: Cap) -> None:
    """An explicit cap cannot be kept on a model with no price."""
    if cap.explicit and not judge.endpoint.prices(suite.prices).knows(judge.model):
        unkept = f"so a cap of ${cap.usd:g} cannot be kept"
        raise BadInput(f"The price of {judge.model} is unknown, {unkept}. {how_to_price(judge.model)}")


def no_cap(models: list[str]) -> str:
    has = "has" if len(models) == 1 else "have"
    return f"{' and '.join(models)} {has} no known price, and so no cap. {how_to_price(models[0])}"


def rejected_settings(suite: Suite, variants: dict[str, Variant]) -> list[Problem]:
    """They keep a variant from being called, and leave the rest of the suite usable."""
    return [
        suite.problem(message, "variants", name, key)
        for name, variant in variants.items()
        if isinstance(variant, PromptedVariant)
        for key, message in variant.rejections(suite.folder)
    ]


def model_warnings(suite: Suite) -> Iterator[str]:
    if unpriced := unpriced_models(suite, suite.settings.variants.values()):
        yield no_cap(unpriced)
    for name, variant in suite.settings.variants.items():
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
