"""One question to a model, for judges and triage."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from eval_pipeline.models.budget import RunBudget
from eval_pipeline.models.client import PROVIDERS, ModelClient, open_client, request_bound
from eval_pipeline.models.concurrency import Concurrency
from eval_pipeline.models.model_names import reply_limit
from eval_pipeline.models.platforms import platform_problem
from eval_pipeline.models.prices import Prices
from eval_pipeline.models.provider import (
    BaseUrl,
    Endpoint,
    OpenAIApi,
    Platform,
    RequestSettings,
    VariableName,
)
from eval_pipeline.models.recorder import Recordings
from eval_pipeline.models.rejections import own_params_problems, rejections
from eval_pipeline.models.responses import Response
from eval_pipeline.records.problems import CallError
from eval_pipeline.records.result import Stop
from eval_pipeline.records.settings import MAY_HOLD_SECRETS, Settings
from eval_pipeline.records.values import Json, json_in


class ModelChoice(Settings):
    """The model that is asked."""

    model: str = Field(min_length=1)
    """The model's name at the provider."""
    provider: Literal["anthropic", "openai"] = "anthropic"
    """The API that it speaks. `openai` is for any compatible server."""
    base_url: BaseUrl | None = None
    """The server. The default is `ANTHROPIC_BASE_URL` or `OPENAI_BASE_URL`, else the provider's own."""
    api_key_env: VariableName | None = None
    """The environment variable that holds the key. The default is `ANTHROPIC_API_KEY` or `OPENAI_API_KEY`,
    and no key for another server that `base_url` names."""
    max_tokens: int = Field(default=500, gt=0)
    """The longest reply, with its thinking. Left out, a model that thinks gets 8,000 more."""
    platform: Platform | None = None
    """The cloud that serves it: `bedrock` or `vertex` for Claude, `azure` for OpenAI's models."""
    api: OpenAIApi | None = None
    """Which of OpenAI's APIs to use. The default is `chat`, and `responses` where a model needs it."""
    params: Annotated[dict[str, Any], MAY_HOLD_SECRETS] = Field(default_factory=dict)
    """Further fields of the request, sent as they are, such as `thinking` or `reasoning_effort`."""
    timeout: float = Field(default=300, gt=0)
    """Seconds until a request counts as hung."""

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        ask = RequestSettings(self.reply_limit, params=self.params)
        problems = [platform_problem(self.endpoint), *own_params_problems(self.params)]
        if self.api and self.provider != "openai":
            problems.append("`api` goes with openai. Add `provider: openai`, or remove it.")
        problems += [message for _, message in rejections(self.endpoint, ask)]
        if problem := next(filter(None, problems), None):
            raise ValueError(problem.rstrip("."))
        return self

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(
            self.provider, self.model, self.base_url, self.api_key_env, self.timeout, self.platform, self.api
        )

    @property
    def reply_limit(self) -> int:
        return reply_limit(self.model, self.params, self.max_tokens, "max_tokens" in self.model_fields_set)

    @property
    def further_settings(self) -> dict[str, Any]:
        """Returns the settings that decide a reply besides the model and its server.

        Empty by default, so old keys hold.
        """
        return self.model_dump(mode="json", include={"platform", "params", "api"}, exclude_defaults=True)

    def models(self) -> list[str]:
        return [self.model]


@dataclass(frozen=True, slots=True)
class ModelReply:
    text: str
    value: Any
    """The text as JSON, or None if it is unreadable. It has not been checked against the schema."""
    stop: Stop


class Model:
    """An open connection to a `ModelChoice`."""

    def __init__(self, choice: ModelChoice, client: ModelClient) -> None:
        self._choice = choice
        self._client = client

    async def ask(
        self,
        system: str,
        prompt: str,
        schema: Json | None = None,
        cache: bool = False,
        recordings: Recordings | None = None,
        is_usable: Callable[[Response], bool] = lambda _: True,
    ) -> ModelReply:
        """Raises `CallError`, as for a cut-off reply, `Fatal` or `CapReached`.

        `cache` is for a `system` that other questions share. With `recordings`, a reply that `is_usable` is
        replayed.
        """
        fitted = None if schema is None else self._client.provider.fit_schema(schema)
        exchange = await self._client.send(
            _body(self._choice, system, prompt, fitted, cache), recordings or Recordings(), is_usable
        )
        if exchange.response.stop == Stop.TRUNCATED:
            limit = self._choice.reply_limit
            raise CallError(
                f"the reply of {self._choice.model} was cut off at {limit:,} tokens. Raise its max_tokens"
            )
        if exchange.fault:
            raise CallError(exchange.fault)
        text = exchange.response.text
        return ModelReply(text, json_in(text), Stop(exchange.response.stop))


@asynccontextmanager
async def open_model(
    choice: ModelChoice, budget: RunBudget, prices: Prices, concurrency: Concurrency
) -> AsyncIterator[Model]:
    """Raises `Fatal` when the key or the SDK is missing."""
    async with open_client(choice.endpoint, budget, prices, concurrency) as client:
        yield Model(choice, client)


def worst_case(
    choice: ModelChoice, system: str, prompt: str, schema: Json | None, prices: Prices, cache: bool = False
) -> float | None:
    """The most that `ask` can cost, found with no network. None when the price is unknown."""
    body = _body(choice, system, prompt, schema, cache)
    return request_bound(choice.endpoint, body, choice.reply_limit, prices)


def _body(choice: ModelChoice, system: str, prompt: str, schema: Json | None, cache: bool) -> Json:
    provider = PROVIDERS[choice.provider]
    ask = RequestSettings(
        choice.reply_limit, system, schema, cache="5m" if cache else None, params=choice.params
    )
    return provider.body(choice.endpoint, ask, [provider.user(prompt, [])])
