"""Tells a model's address from a service's, in the source of a program whose requests are out of sight."""

import re

ADDRESS_VARIABLE = re.compile(
    r"\w*(OPENAI|ANTHROPIC|GEMINI|GROQ|MISTRAL|OPENROUTER|DEEPSEEK|TOGETHER|OLLAMA|LLM|MODEL)\w*"
    r"_(BASE_URL|API_BASE|ENDPOINT)"
)
"""Matches the name of a variable that holds a model's address."""
PROVIDER = re.compile(
    r"api\.(openai|anthropic|groq|mistral|deepseek|together|x)\.\w+|openrouter\.ai|.*\.openai\.azure\.com"
    r"|.*(generativelanguage|aiplatform)\.googleapis\.com|bedrock-runtime\..*"
)
"""Matches the host of a provider of models."""
_ADDRESS = re.compile(r"\w://(?:[^\s/@\"']*@)?(\w[\w.-]*(?::\d+)?)")


def addresses_in(text: str) -> set[str]:
    """Returns the host and port of each URL, unless its line names a variable for a model's address."""
    lines = (line for line in text.splitlines() if "://" in line)
    return {
        address
        for line in lines
        if not any(map(ADDRESS_VARIABLE.fullmatch, re.findall(r"\w+", line)))
        for address in _ADDRESS.findall(line)
    }
