"""The base of everything that suite.yaml can say."""

import ast
import inspect
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic import AfterValidator, BaseModel, ConfigDict

from eval_pipeline.runtime import secrets


def _with_secrets(value: Any) -> Any:
    secrets.register_settings(value := secrets.revealed(value))
    return value


MAY_HOLD_SECRETS = AfterValidator(_with_secrets)
"""Marks a key whose secrets a snapshot conceals. Reading the snapshot puts back those of today's suite."""


class Settings(BaseModel):
    """A frozen record whose fields are suite.yaml keys. Its docstrings are its manual entry."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )


def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """Returns each key's docstring.

    Pydantic could read them too, but would parse every class at every start.
    """
    parents = (parent for parent in reversed(model.__mro__) if issubclass(parent, Settings))
    return {name: text for parent in parents for name, text in _own_descriptions(parent).items()}


@cache
def _own_descriptions(model: type[Settings]) -> dict[str, str]:
    found = {}
    [definition] = ast.parse(inspect.getsource(model)).body
    for key, below in pairwise(getattr(definition, "body", ())):
        match key, below:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = inspect.cleandoc(text)
    return found
