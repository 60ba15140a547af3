"""What a request's price depends on besides its model and its tokens: the speed, the tier and the region.

Audio tokens in a chat completion, a 12-hour cache write and a background `completion_window` have no listed
price, so they make the cost unknown.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from eval_pipeline.models.model_names import claude_version, gpt_version
from eval_pipeline.records.values import Json

REGIONAL_PREMIUM = 1.1
"""Anthropic, Google and OpenAI all add this much to keep a request in one region. No price list has it."""

# A batch has its own discount, and `on_demand` is Groq's standard tier.
_STANDARD = re.compile(r"auto|default|standard(_only)?|on_demand|batch|soonest|.*unspecified")
_VERTEX_REGION = re.compile(r"/locations/(?!global\b)")
_OPENAI_REGION = re.compile(r"https://[a-z]{2}\.api\.openai\.com\b")


@dataclass(frozen=True)
class Terms:
    """The terms on which a request is served. The default is the standard ones."""

    options: frozenset[tuple[str, str]] = field(default_factory=frozenset)
    """Each has a price of its own, such as `("speed", "fast")`. The names are those of genai-prices."""
    is_regional: bool = False

    @classmethod
    def asked(cls, body: Json, model: str | None, address: str) -> Self:
        """Returns the terms that a request asks for."""
        window = _part(body, "background_options").get("completion_window")
        in_region = (_VERTEX_REGION.search(address) and claude_version(model or "") >= (4, 5)) or (
            _OPENAI_REGION.match(address) and gpt_version(model or "") >= (5, 4)
        )
        stated = _stated(body) | ({"completion_window": str(window)} if window else {})
        return cls(is_regional=bool(in_region)).served(stated)

    def served(self, stated: Mapping[str, str]) -> Self:
        """Returns the terms after a response has had its say, since a provider may serve on other ones."""
        options = dict(self.options) | dict(stated)
        is_regional = options.pop("inference_geo", None) == "us" or self.is_regional
        special = frozenset(pair for pair in options.items() if not _STANDARD.fullmatch(pair[1]))
        return replace(self, options=special, is_regional=is_regional)


def stated_terms(data: Json) -> dict[str, str]:
    """Returns what a response of any API says of its terms, and of tokens that have rates of their own."""
    usage = _part(data, "usage") or _part(data, "usageMetadata")
    stated = _stated(data) | _stated(usage)
    if _part(_part(usage, "input_tokens_details"), "cache_write_tokens_details").get("ttl_12h_tokens"):
        stated["cache_ttl"] = "12h"
    if any(_part(usage, f"{side}_tokens_details").get("audio_tokens") for side in ("prompt", "completion")):
        stated["modality"] = "audio"
    return stated


def _stated(holder: Json) -> dict[str, str]:
    given = {name: holder.get(name) for name in ("speed", "inference_geo")}
    given["service_tier"] = holder.get("service_tier") or holder.get("serviceTier")
    return {name: value.lower() for name, value in given.items() if value and isinstance(value, str)}


def _part(holder: Json, key: str) -> dict[str, Any]:
    return part if isinstance(part := holder.get(key), dict) else {}
