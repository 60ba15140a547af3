"""What tokens cost."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from pydantic import Field

from eval_pipeline.models.model_names import names_open_weights
from eval_pipeline.models.price_terms import REGIONAL_PREMIUM, Terms
from eval_pipeline.records.result import Usage
from eval_pipeline.records.settings import Settings

MILLION = 1_000_000
BATCH_SHARE = 0.5
_CLOUDS = {"bedrock": "aws", "vertex": "google", "azure": "azure"}
_CLOSED_MAKERS = ("anthropic/", "openai/", "google/gemini", "x-ai/")
_OLLAMA = ":11434"
_EMBEDS = re.compile(r"embed|voyage")
_RATES = ("input", "output", "cache_read", "cache_write", "cache_write_1h")
# OpenAI's responses say "priority" for both.
_OTHER_NAME = {("service_tier", "priority"): "fast", ("service_tier", "fast"): "priority"}


class Price(Settings):
    """A model's price, in US dollars per million tokens."""

    input: float = Field(ge=0)
    """Tokens sent, other than cached ones."""
    output: float = Field(ge=0)
    """Tokens generated, thinking included."""
    cache_read: float | None = Field(default=None, ge=0)
    """Tokens read from the prompt cache. The default is the `input` price."""
    cache_write: float | None = Field(default=None, ge=0)
    """Tokens cached for five minutes. The default is 1.25 times the `input` price."""
    cache_write_1h: float | None = Field(default=None, ge=0)
    """Tokens cached for an hour. The default is twice the `input` price."""


@dataclass(frozen=True, slots=True)
class _Tier:
    """The rates of a request that has more than `above` input tokens."""

    above: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float


@dataclass(frozen=True, slots=True)
class _Listing:
    tiers: list[_Tier]
    context_window: int | None = None


class Prices:
    """The suite's own prices, then the list that ships with genai-prices. It needs no network."""

    def __init__(
        self,
        overrides: Mapping[str, Price] | None = None,
        server: str | None = None,
        terms: Terms | None = None,
    ) -> None:
        self._overrides, self._server, self._terms = dict(overrides or {}), server, terms or Terms()
        self._listings: dict[str, _Listing | None] = {}
        self._elsewhere: dict[tuple[str, Terms | None], Prices] = {}

    def at(self, server: str, terms: Terms | None = None) -> "Prices":
        """The prices at a server, given by its URL or as a cloud's name. The suite's hold on any terms."""
        if (server, terms) not in self._elsewhere:
            self._elsewhere[server, terms] = Prices(self._overrides, server, terms)
        return self._elsewhere[server, terms]

    def knows(self, model: str | None) -> bool:
        return self._listing(model) is not None

    def is_on_sale(self, model: str | None) -> bool:
        """Whether its price is a provider's listed one, and not the suite's own."""
        return model not in self._overrides and self.knows(model)

    def priced(self, usage: Usage) -> Usage:
        """The usage with its `usd`: as it was if already set, and None if the price is unknown."""
        if usage.usd is not None or (listing := self._listing(usage.model)) is None:
            return usage
        tier = next(tier for tier in reversed(listing.tiers) if usage.all_input_tokens > tier.above)
        micro_usd = (
            usage.input_tokens * tier.input
            + usage.output_tokens * tier.output
            + usage.cache_read_tokens * tier.cache_read
            + usage.cache_write_tokens * tier.cache_write
            + usage.cache_write_1h_tokens * tier.cache_write_1h
        )
        return replace(usage, usd=round(micro_usd * (BATCH_SHARE if usage.batch else 1) / MILLION, 12))

    def worst_case(
        self, model: str | None, input_tokens: int, output_tokens: int, *, caching: bool = True
    ) -> float | None:
        """The most that a request within these counts can cost. `caching` says that it may write a cache."""
        return (
            self.at_most(model, input_tokens, output_tokens, caching=caching) if self.knows(model) else None
        )

    def at_most(
        self, model: str | None, input_tokens: int, output_tokens: int, *, caching: bool = True
    ) -> float:
        """Like `worst_case`, but a model with no price counts at the dearest that is known."""
        listing = self._listing(model) or self._dearest
        # A longer request is refused, and free.
        input_tokens = min(input_tokens, listing.context_window or input_tokens)
        reachable = [tier for tier in listing.tiers if input_tokens > tier.above]
        rates = [rate for tier in reachable for rate in (tier.input, tier.cache_read)]
        if caching:
            rates += [rate for tier in reachable for rate in (tier.cache_write, tier.cache_write_1h)]
        return (input_tokens * max(rates) + output_tokens * max(tier.output for tier in reachable)) / MILLION

    @cached_property
    def _dearest(self) -> _Listing:
        from genai_prices.data_snapshot import get_snapshot

        now = datetime.now(UTC)
        listed = [model.get_prices(now) for seller in get_snapshot().providers for model in seller.models]
        own = self._overrides.values()
        sent = max([*(_rate_above(p.input_mtok or 0, 10**9) for p in listed), *(p.input for p in own)])
        generated = max([*(_rate_above(p.output_mtok or 0, 10**9) for p in listed), *(p.output for p in own)])
        return _Listing([_Tier(-1, sent, generated, sent, sent, sent)])

    def _listing(self, model: str | None) -> _Listing | None:
        if not model:
            return None
        if model not in self._listings:
            own = self._overrides.get(model)
            self._listings[model] = _overridden(own) if own else _published(model, self._server, self._terms)
        return self._listings[model]


def how_to_price(model: str) -> str:
    """Returns the sentences that say what it means that a model has no price, and how to give it one."""
    return (
        f"{model} has no known price, so the cap counts it at the dearest known. "
        f'Add to suite.yaml, in dollars a million tokens:  prices: {{"{model}": {{input: 1, output: 5}}}}'
    )


def _overridden(price: Price) -> _Listing:
    def given(rate: float | None, times_input: float) -> float:
        return price.input * times_input if rate is None else rate

    cache = given(price.cache_read, 1), given(price.cache_write, 1.25), given(price.cache_write_1h, 2)
    return _Listing([_Tier(-1, price.input, price.output, *cache)])


def _sellers(model: str, server: str | None) -> list[str | None]:
    """The price lists to look in. None stands for that of the model's maker."""
    from genai_prices.data_snapshot import get_snapshot

    if server in _CLOUDS:
        return [_CLOUDS[server]]
    with suppress(LookupError):
        return [get_snapshot().find_provider(None, None, server or "").id]
    # It may be a gateway, which passes the maker's price on, or a server of the user's own.
    if names_open_weights(model) or _OLLAMA in (server or ""):
        return []
    cloud = "aws" if "anthropic." in model else "google" if "@" in model else None
    return [cloud, "litellm", "openrouter"] if model.startswith(_CLOSED_MAKERS) else [cloud, "openai"]


def _list_price(model: str, server: str | None, context: dict[str, str]) -> Any:
    """Returns genai-prices' entry from the first seller that lists the model, or None."""
    import genai_prices

    for seller in _sellers(model, server):
        with suppress(LookupError):
            usage = genai_prices.Usage(input_tokens=1)
            return genai_prices.calc_price(usage, model, provider_id=seller, price_context=context)
    return None


def _listed_options(model: str, server: str | None, terms: Terms) -> dict[str, str] | None:
    """Returns the options as the list spells them, or None if it has no price for one of them.

    For an option that it does not know, genai-prices gives the standard price.
    """

    def rates(context: dict[str, str]) -> list[Any]:
        found = _list_price(model, server, context)
        return [found and getattr(found.model_price, f"{key}_mtok") for key in _RATES]

    listed = {}
    for name, value in terms.options:
        spellings = (value, _OTHER_NAME.get((name, value), value))
        if not (known := [one for one in spellings if rates({name: one}) != rates({})]):
            return None
        listed[name] = known[0]
    return listed


def _published(model: str, server: str | None, terms: Terms) -> _Listing | None:
    model = model.removeprefix("models/")
    options = _listed_options(model, server, terms)
    if options is None or (found := _list_price(model, server, options)) is None:
        return None
    listed = [getattr(found.model_price, f"{key}_mtok") for key in _RATES]
    if listed[0] is None or (listed[1] is None and not _EMBEDS.search(model)):
        return None
    listed[1] = listed[1] or 0
    if listed[4] is None and "claude" in model and not hasattr(listed[0], "tiers"):
        listed[4] = 2 * listed[0]
    listed = [listed[0] if rate is None else rate for rate in listed]
    starts = sorted({-1} | {tier.start for rate in listed for tier in getattr(rate, "tiers", ())})
    premium = REGIONAL_PREMIUM if terms.is_regional else 1
    tiers = [_Tier(start, *(premium * _rate_above(rate, start) for rate in listed)) for start in starts]
    # Other providers' windows are often out of date, and a tier at the window shows that it can be widened.
    window = found.model.context_window if found.provider.id in ("anthropic", "openai") else None
    return _Listing(tiers, window if window and window > starts[-1] else None)


def _rate_above(rate: Any, start: int) -> float:
    if not hasattr(rate, "tiers"):
        return float(rate)
    return float(next((tier.price for tier in reversed(rate.tiers) if tier.start <= start), rate.base))
