"""What a provider would reject, or silently empty, in every request. Each message gives the remedy."""

import re
from collections.abc import Iterator
from typing import Any

from eval_pipeline.models import anthropic_api, openai_api, responses_api
from eval_pipeline.models.model_names import claude_version, gpt_version
from eval_pipeline.models.provider import Endpoint, RequestSettings
from eval_pipeline.models.schemas import (
    COMBINATIONS,
    dangling_references,
    is_object,
    is_recursive,
    is_union,
    parts_of,
    takes_anything,
)
from eval_pipeline.records.problems import suggest
from eval_pipeline.records.values import Json

_OWN_PARAMS = {"model", "messages", "system", "tools", "stream", "n", "max_tokens", "max_completion_tokens"}
_SAMPLING = {"temperature", "top_p", "top_k"}
_LEAST_BUDGET = 1024
# The models that answer each type of thinking with status 400.
_REFUSED_THINKING = {
    "enabled": re.compile(r"claude-([a-z]+-[5-9]|opus-4-[78])"),
    "disabled": re.compile(r"claude-(fable|mythos|(opus|sonnet)-5-5)"),
    "adaptive": re.compile(r"claude-[a-z]+-4-[015]\b"),
}
_NO_EFFORT = re.compile(r"claude-(haiku|sonnet)-4-5")
_OPENAIS_OWN = re.compile(r"gpt-(?!oss)|o\d\b")
_FIXED_SAMPLING = re.compile(r"o\d\b|gpt-5(-mini|-nano)?(-20|$)")
_ALWAYS_REASONS = re.compile(r"gpt-[\d.]+-astra")


def own_params_problems(params: Json) -> list[str]:
    return [
        f'"{name}" is not set through params. Remove it there.' for name in sorted(_OWN_PARAMS & set(params))
    ]


def rejections(endpoint: Endpoint, ask: RequestSettings) -> Iterator[tuple[str, str]]:
    """Yields each setting that the provider would reject, by its key."""
    is_own = endpoint.is_providers_own
    is_claude = endpoint.provider == "anthropic" and is_own and "claude" in endpoint.model
    is_openais = endpoint.provider == "openai" and is_own and _OPENAIS_OWN.match(endpoint.model)
    if ask.schema is not None:
        problems = [*dangling_references(ask.schema)]
        problems += _emptied(ask.schema) if endpoint.provider == "anthropic" else ()
        problems += _of_claudes_schema(endpoint.model, ask.schema) if is_claude else ()
        problems += _of_openais_schema(ask.schema) if is_openais else ()
        yield from (("output_schema", problem) for problem in problems)
    if is_claude:
        yield from (("params", message) for message in _of_claude(endpoint, ask))
    if is_openais:
        yield from _of_openai(endpoint, ask)


def _of_claudes_schema(model: str, schema: Json) -> Iterator[str]:
    if is_recursive(schema):
        yield "Anthropic's API takes no schema that refers to itself. Write out the levels."
    # Later models have other limits, which the API checks at no cost.
    if claude_version(model) > (5, 5):
        return
    objects = [part for _, part in parts_of(schema) if "properties" in part]
    optional = sum(len(set(part["properties"]) - set(part.get("required", ()))) for part in objects)
    unions = sum(is_union(field) for part in objects for field in part["properties"].values())
    yield from _past_limits(
        model,
        (optional, 24, "optional properties", "List more of them under `required`"),
        (unions, 16, "properties with a choice of types", "Give more of them one type, without null"),
    )


def _of_openais_schema(schema: Json) -> Iterator[str]:
    if schema.get("type") != "object":
        yield "OpenAI takes only an object at the top. Make this one of its properties."
    if not openai_api.is_strict(openai_api.fit_schema(schema)):
        return
    paths, parts = zip(*parts_of(schema), strict=True)
    fields = [name for part in parts for name in part.get("properties", ())]
    enums = [part["enum"] for part in parts if "enum" in part]
    names = [*fields, *schema.get("$defs", ()), *(part.get("const") for part in parts)]
    plain_text = "Make it a plain string, and list the values in the prompt"
    yield from _past_limits(
        "OpenAI",
        (len(fields), 5000, "properties", "Ask for fewer"),
        (max(path.count(".") + 1 for path in paths), 10, "levels of nesting", "Flatten it"),
        (sum(map(len, enums)), 1000, "enum values", plain_text),
        (
            max((_characters(values) for values in enums if len(values) > 250), default=0),
            15_000,
            "characters in an enum of over 250 values",
            plain_text,
        ),
        (sum(map(_characters, [names, *enums])), 120_000, "characters of names and values", "Shorten them"),
    )


def _characters(values: list[Any]) -> int:
    return sum(len(value) for value in values if isinstance(value, str))


def _past_limits(taker: str, *measures: tuple[int, int, str, str]) -> Iterator[str]:
    """Each measure is what the schema has, the most that is taken, its unit and the remedy."""
    for found, most, unit, remedy in measures:
        if found > most:
            yield f"it has {found:,} {unit}, and {taker} takes up to {most:,}. {remedy}."


def _of_openai(endpoint: Endpoint, ask: RequestSettings) -> Iterator[tuple[str, str]]:
    model, effort = endpoint.model, responses_api.effort(ask.params)
    reasons = gpt_version(model) >= (5, 6) and effort != "none"
    if _FIXED_SAMPLING.match(model) or (reasons and openai_api.is_at_openai(endpoint)):
        for name in sorted(name for name in _SAMPLING if ask.params.get(name, 1) != 1):
            yield "params", f"{model} takes no {name} while it reasons. Remove it."
    if _ALWAYS_REASONS.match(model) and effort in ("none", "minimal"):
        yield "params", f'{model} has no reasoning effort "{effort}". Its least is "low".'
    if openai_api.uses_responses(endpoint, ask.params, bool(ask.tools)):
        through = f"{model} is asked through the Responses API"
        for name in sorted(responses_api.UNSENDABLE_PARAMS & set(ask.params)):
            yield "params", f'{through}, where "{name}" cannot be set. Remove it.'
        if ask.max_tokens < responses_api.LEAST_TOKENS:
            yield "max_tokens", f"{through}, which takes no max_tokens under {responses_api.LEAST_TOKENS}."


def _emptied(schema: Json) -> Iterator[str]:
    """Anthropic's structured output allows an object only the properties that it lists."""
    for path, part in parts_of(schema):
        where = f'"{path}"' if path else "the answer"
        combined = next((key for key in COMBINATIONS if key in part), None)
        if not re.fullmatch(r"#(/(\$defs|definitions)/[^/]+)?", part.get("$ref", "#")):
            yield f"the $ref of {where} must name an entry of $defs. Move what it names there."
        elif takes_anything(part):
            yield f"{where} has no type, which Anthropic's API demands. Give it one."
        elif combined and "properties" in part:
            yield f"the properties of {where} would be lost beside its {combined}. Move them into it."
        elif is_object(part) and not combined and "$ref" not in part and _has_free_keys(part):
            yield (
                f"{where} is an object with free keys, which Claude would have to leave out. "
                "List its properties, or make it an array of {key, value} objects."
            )


def _has_free_keys(part: Json) -> bool:
    further = part.get("additionalProperties")
    listed = bool(part.get("properties")) or further is False
    return not listed or bool(part.get("patternProperties")) or (isinstance(further, dict) and bool(further))


def _of_claude(endpoint: Endpoint, ask: RequestSettings) -> Iterator[str]:
    model = endpoint.model
    if anthropic_api.api_version(endpoint, ask.params) != anthropic_api.OLD_BEDROCK_VERSION:
        for name in sorted(_SAMPLING & set(ask.params)):
            yield f"Anthropic's API no longer takes {name}, whatever its value. Remove it."
    usual = {"thinking", "output_config", "speed", "anthropic_beta"}
    usual |= {"anthropic_version"} if endpoint.platform else set()
    # Importing the SDK takes seconds, so the usual parameters do without.
    if others := set(ask.params) - _SAMPLING - _OWN_PARAMS - usual:
        from anthropic.types.message_create_params import MessageCreateParamsBase

        known = set(MessageCreateParamsBase.__annotations__) - _OWN_PARAMS
        for name in sorted(others - known):
            yield f'Anthropic\'s API has no parameter "{name}". {suggest(name, sorted(known))}'
    if _NO_EFFORT.search(model) and "effort" in (ask.params.get("output_config") or {}):
        yield f"{model} takes no effort. Remove it."
    thinking = ask.params.get("thinking", {"type": ""})
    kind = thinking.get("type") if isinstance(thinking, dict) else None
    if not isinstance(kind, str):
        yield "thinking needs a type. Write it like {type: adaptive}."
    elif kind in _REFUSED_THINKING and _REFUSED_THINKING[kind].search(model):
        remedy = "Remove it" + (
            "" if kind == "adaptive" else ", and steer it with output_config: {effort: low}"
        )
        yield f'{model} does not take thinking of the type "{kind}". {remedy}.'
    elif kind == "enabled" and thinking.get("budget_tokens") not in range(_LEAST_BUDGET, ask.max_tokens):
        yield f"thinking.budget_tokens must be at least {_LEAST_BUDGET}, and less than max_tokens."
