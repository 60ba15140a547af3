"""The `openai` variant."""

from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from eval_pipeline.variants.prompted import PromptedVariant


class OpenAIVariant(PromptedVariant):
    """Asks a model behind OpenAI's chat completions API, as served by OpenAI, vLLM, Ollama or llama.cpp."""

    type: Literal["openai"]

    def problems(self, folder: Path, inputs: list[str]) -> list[tuple[str, str]]:
        found = super().problems(folder, inputs)
        if find_spec("openai") is None:
            found.append(("type", "OpenAI's SDK is not installed. Run: pip install 'eval-pipeline[openai]'"))
        return found
