"""Writes text values, and keeps secrets out of them."""

import ast
import os
import re

from eval_pipeline.api.functions.draft import ModuleDraft
from eval_pipeline.runtime.secret_values import SHORTEST, is_secret_name
from eval_pipeline.runtime.secrets import MASK, without_keys, without_secrets

_RANDOM = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{20}")


def text_expression(draft: ModuleDraft, text: str, name: str) -> str:
    """A secret becomes an environment variable, and is outside the fingerprint.

    What may be a secret, or may be a setting, is followed by its hash and not written.
    """
    word = re.findall(r"\w[\w-]*", name or "secret")[-1:] or ["secret"]
    masked = without_keys(without_secrets(text, word[0]))
    if masked == MASK != text:
        known = sorted(key for key, value in os.environ.items() if value == text)
        variable = known[0] if known else word[0].upper().replace("-", "_")
        if draft.variables.setdefault(variable, text) not in (text, None):
            # Several under one name are more likely data, such as a column of tokens.
            return draft.missing(name, "which looks like a secret", text)
        return f"{draft.module('os')}.environ[{variable!r}]"
    if masked != text and text:
        return draft.missing(name, "which holds what looks like a secret", masked)
    is_named_so = is_secret_name(word[0]) and len(text) >= SHORTEST and re.search(r"\d", text)
    if (is_named_so or _RANDOM.search(text)) and not re.search(r"\s", text):
        return draft.missing(name, "which looks like a secret", text)
    return repr(text)


class SecretsInSource(ast.NodeTransformer):
    """Does the same for the text inside a definition."""

    def __init__(self, draft: ModuleDraft, owner: str) -> None:
        self._draft, self._owner = draft, owner
        self._names: dict[ast.AST, str] = {}

    def visit(self, node: ast.AST) -> ast.AST:
        match node:
            case (
                ast.keyword(arg=str(name), value=value)
                | ast.Assign(targets=[ast.Name(id=name) | ast.Attribute(attr=name)], value=value)
                | ast.Assign(targets=[ast.Subscript(slice=ast.Constant(value=str(name)))], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
            ):
                self._names[value] = name
            case ast.Dict(keys=keys, values=values):
                pairs = zip(keys, values, strict=True)
                self._names |= {v: str(k.value) for k, v in pairs if isinstance(k, ast.Constant)}
            case ast.JoinedStr(values=parts):
                node.values = [self._part(part) for part in parts]
                return node
            case ast.Constant(value=str(text)):
                name = self._names.get(node, f"a text in {self._owner}'s code")
                written = text_expression(self._draft, text, name)
                return node if written == repr(text) else ast.parse(written, mode="eval").body
        return self.generic_visit(node)

    def _part(self, part: ast.expr) -> ast.expr:
        new = self.visit(part)
        assert isinstance(new, ast.expr)
        if isinstance(new, ast.Constant | ast.FormattedValue):
            return new
        # By a name, since Python 3.11 allows few quotes inside an f-string.
        self._draft.statements.append(f"{(name := self._draft.pick('_text'))} = {ast.unparse(new)}")
        return ast.FormattedValue(ast.Name(name), -1, None)
