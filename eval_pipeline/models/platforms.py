"""Connects to a provider's models in another company's cloud, through the SDK's own client for it."""

import os
from types import ModuleType
from typing import Any

from eval_pipeline.models.provider import Endpoint, Platform
from eval_pipeline.records.problems import Fatal

PROVIDER_OF: dict[Platform, str] = {"bedrock": "anthropic", "vertex": "anthropic", "azure": "openai"}
SET_UP: dict[Platform, str] = {
    "bedrock": "Set AWS_REGION, and AWS_BEARER_TOKEN_BEDROCK or your usual AWS credentials, which need "
    "`pip install anthropic[bedrock]`.",
    "vertex": "Set CLOUD_ML_REGION and ANTHROPIC_VERTEX_PROJECT_ID, and sign in with Google's application "
    "default credentials, which need `pip install anthropic[vertex]`.",
    "azure": "Set AZURE_OPENAI_ENDPOINT, OPENAI_API_VERSION and AZURE_OPENAI_API_KEY.",
}


def connect(sdk: ModuleType, endpoint: Endpoint, key: str | None, options: dict[str, Any]) -> Any:
    assert endpoint.platform
    try:
        if endpoint.platform == "azure":
            address = endpoint.base_url or os.environ.get("AZURE_OPENAI_ENDPOINT")
            return sdk.AsyncAzureOpenAI(api_key=key, azure_endpoint=address, **options)
        if endpoint.platform == "vertex":
            return sdk.AsyncAnthropicVertex(access_token=key, base_url=endpoint.base_url, **options)
        return sdk.AsyncAnthropicBedrock(api_key=key, base_url=endpoint.base_url, **options)
    except Exception as error:
        raise not_set_up(endpoint, error) from None


def not_set_up(endpoint: Endpoint, error: Exception) -> Fatal:
    """The clouds' libraries raise errors of many unrelated types for absent or expired credentials."""
    assert endpoint.platform
    said = " ".join(str(error).split()).rstrip(".")
    return Fatal(f"Cannot use {endpoint.model} on {endpoint.platform} ({said}). {SET_UP[endpoint.platform]}")


def platform_problem(endpoint: Endpoint) -> str | None:
    if endpoint.platform is None or (provider := PROVIDER_OF[endpoint.platform]) == endpoint.provider:
        return None
    return f"{endpoint.platform} goes with {provider}. Write that in place of {endpoint.provider}."
