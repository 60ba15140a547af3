"""The `openai` variant."""

from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from pydantic import Field

from eval_pipeline.models.provider import Endpoint, OpenAIApi, RequestSettings
from eval_pipeline.variants.prompted import PromptedVariant


class OpenAIVariant(PromptedVariant):
    """Asks a model of OpenAI's, or of a compatible server such as vLLM, Ollama or llama.cpp."""

    type: Literal["openai"]
    temperature: float | None = Field(default=None, ge=0)
    """The sampling temperature. By default the server's own."""
    api: OpenAIApi | None = None
    """Which of OpenAI's APIs to use. The default is `chat`, and `responses` where a model needs it."""

    @property
    def endpoint(self) -> Endpoint:
        return replace(super().endpoint, api=self.api)

    def problems(self, folder: Path, inputs: list[str]) -> list[tuple[str, str]]:
        found = super().problems(folder, inputs)
        if find_spec("openai") is None:
            found.append(("type", "OpenAI's SDK is not installed. Run: pip install openai"))
        return found

    def _ask(self, folder: Path) -> RequestSettings:
        sampling = {} if self.temperature is None else {"temperature": self.temperature}
        return replace(super()._ask(folder), params=self.params | sampling)
