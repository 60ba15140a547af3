"""Every kind of variant that suite.yaml can name."""

from eval_pipeline.variants.anthropic import AnthropicVariant
from eval_pipeline.variants.command import CommandVariant
from eval_pipeline.variants.http import HttpVariant
from eval_pipeline.variants.openai import OpenAIVariant
from eval_pipeline.variants.python import PythonVariant
from eval_pipeline.variants.recorded import RecordedVariant
from eval_pipeline.variants.stub import StubVariant
from eval_pipeline.variants.variant import Variant

VARIANTS: tuple[type[Variant], ...] = (
    PythonVariant,
    AnthropicVariant,
    OpenAIVariant,
    HttpVariant,
    CommandVariant,
    RecordedVariant,
    StubVariant,
)
