"""What a model's name says about it."""

import re

from eval_pipeline.records.values import Json

THINKING_TOKENS = 8000
"""What a model that thinks gets on top of the default `max_tokens`."""

_THINKS = re.compile(
    r"claude-[a-z]+-[5-9]|claude-mythos|(^|/)o\d\b|gpt-([5-9]|oss)|gemini-(2\.5|[3-9]|.*latest)|grok-(3-mini|[4-9])"
    r"|deepseek-(r1|v[4-9])|qwq|qwen-?[3-9]|glm-(4\.[5-9]|[5-9])|kimi-k(2\.[5-9]|[3-9])|minimax-m|magistral"
    r"|think|reason|codex-mini|gpt-(daybreak|rosalind)",
    re.IGNORECASE,
)
_THINKING_PARAMS = {"thinking", "reasoning", "reasoning_effort"}
_DOWNLOADED = re.compile(r"(?<!-v\d):|[-_/x]\d+(\.\d+)?b\b|gguf|gpt-oss", re.IGNORECASE)


def reply_limit(model: str, params: Json, max_tokens: int, is_given: bool) -> int:
    """Thinking counts against `max_tokens`, so the default leaves room for it."""
    if is_given or not (_THINKS.search(model) or _THINKING_PARAMS & set(params)):
        return max_tokens
    budget = params["thinking"].get("budget_tokens") if isinstance(params.get("thinking"), dict) else None
    return max_tokens + (budget if isinstance(budget, int) else THINKING_TOKENS)


def claude_version(model: str) -> tuple[int, ...]:
    """Returns (4, 5) for any platform's name of Claude Haiku 4.5, and () if the name gives no version."""
    return _version(re.search(r"claude-(?:[a-z]+-)?(\d)(?:[-.](\d)(?!\d))?", model))


def gpt_version(model: str) -> tuple[int, ...]:
    """Returns (5, 4) for `gpt-5.4-mini`, and () for a name that is not OpenAI's own for a GPT model."""
    return _version(re.match(r"gpt-(\d)(?:\.(\d+))?", model))


def is_openais_reasoner(model: str) -> bool:
    """Whether it is OpenAI's own name for one of its reasoning models."""
    return bool(re.match(r"o\d\b|gpt-([5-9]|daybreak|rosalind)|codex-", model))


def _version(found: re.Match[str] | None) -> tuple[int, ...]:
    return tuple(map(int, found.groups("0"))) if found else ()


def names_open_weights(model: str) -> bool:
    """Such as `deepseek-r1:8b` or `Qwen/Qwen3-32B`. Anyone may serve these, at any price."""
    return bool(_DOWNLOADED.search(model)) and not model.startswith(("ft:", "arn:", "gemini"))
