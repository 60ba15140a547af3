"""What is said to a model for one case."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eval_pipeline.models.provider import Attachment, Provider
from eval_pipeline.models.responses import text_of
from eval_pipeline.records.problems import CallError
from eval_pipeline.records.values import Json, as_text, json_in
from eval_pipeline.variants.templates import render

_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "application/pdf": rb"%PDF-",
}


@dataclass(frozen=True)
class Script:
    system: str
    turns: list[list[Json]]
    """For each turn, the messages that are added before the model is asked."""


@dataclass(frozen=True)
class Prompts:
    """A variant's templates, and the inputs that hold a conversation."""

    system: str | None
    prompt: str | None
    messages: str | None
    turns: str | None

    def script(self, inputs: dict[str, Any], provider: Provider, said: Sequence[Any] = ()) -> Script:
        """`said` replaces the turns that the inputs list. Raises `CallError` if there is no request."""
        files = [attachment(value) for value in inputs.values() if isinstance(value, Path)]
        values = {name: value.name if isinstance(value, Path) else value for name, value in inputs.items()}
        given = _messages_in(inputs, self.messages) if self.messages else []
        systems = [
            text_of(message["content"]) for message in given if message["role"] in ("system", "developer")
        ]
        system = "\n\n".join(filter(None, [render(self.system or "", values), *systems]))
        history = [message for message in given if message["role"] not in ("system", "developer")]
        if self.turns:
            said = said or turns_in(inputs, self.turns)
            texts = [
                render(self.prompt, values | {self.turns: t}) if self.prompt else as_text(t) for t in said
            ]
        elif self.prompt:
            texts = [render(self.prompt, values)]
        elif history and not files:
            return Script(system, [history])
        else:
            texts = [self._plain(inputs)]
        if not all(text.strip() or (files and index == 0) for index, text in enumerate(texts)):
            raise CallError("the prompt is empty for this case")
        first, *later = texts
        return Script(
            system, [[*history, provider.user(first, files)], *([provider.user(t, [])] for t in later)]
        )

    def _plain(self, inputs: dict[str, Any]) -> str:
        texts = {n: as_text(v) for n, v in inputs.items() if n != self.messages and not isinstance(v, Path)}
        if len(texts) == 1:
            return next(iter(texts.values()))
        return "\n\n".join(f"{name}: {text}" for name, text in texts.items())


def attachment(path: Path) -> Attachment:
    """An image or a PDF, known by its first bytes."""
    content = read_input(path)
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, content, re.DOTALL):
            return Attachment(media_type, base64.b64encode(content).decode())
    cause = (
        "an input file is not a PNG, JPEG, GIF, WebP or PDF; pass a text file by its content, not its path"
    )
    raise CallError(cause, path.name)


def read_input(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise CallError(f"an input file cannot be read: {error.strerror}", path.name) from None


def turns_in(inputs: dict[str, Any], name: str) -> list[Any]:
    """The user turns that an input lists, each as it is, or as the content of its message."""
    turns = _list_in(inputs, name, 'turns, such as ["Hi", "Thanks"]')
    return [
        t["content"] if isinstance(t, dict) and t.get("role") == "user" and "content" in t else t
        for t in turns
    ]


def _messages_in(inputs: dict[str, Any], name: str) -> list[Json]:
    messages = _list_in(inputs, name, "messages")
    if not all(isinstance(message, dict) and isinstance(message.get("role"), str) for message in messages):
        raise CallError(f'each message of the input {name} must be like {{"role": "user", "content": "Hi"}}')
    return [{"content": None, **message} for message in messages]


def _list_in(inputs: dict[str, Any], name: str, of: str) -> list[Any]:
    value = inputs[name]
    value = json_in(value) if isinstance(value, str) else value
    if not isinstance(value, list) or not value:
        raise CallError(f"the input {name} is not a JSON list of {of}")
    return value
