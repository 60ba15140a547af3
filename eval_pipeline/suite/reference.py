"""docs/suite-yaml.md, from the settings' docstrings: `python -m eval_pipeline.suite.reference`."""

import json
import typing
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from eval_pipeline.grading.check import Check
from eval_pipeline.grading.checks.kinds import CHECKS
from eval_pipeline.records.settings import descriptions
from eval_pipeline.suite.json_schema import MODELINE, SCHEMA_FILE
from eval_pipeline.suite.settings import SuiteSettings
from eval_pipeline.suite.suite_file import models_in
from eval_pipeline.tables.options import ReadOptions
from eval_pipeline.variants.kinds import VARIANTS
from eval_pipeline.variants.variant import Variant

PAGE = Path(__file__).parents[2] / "docs" / "suite-yaml.md"

_INTRODUCTION = f"""\
<!-- Generated from the settings' docstrings by `python -m eval_pipeline.suite.reference`. Edit those. -->
# suite.yaml

Every key that a suite can set. An unknown key is an error, which `eval-pipeline check` reports.

For completion and checking in an editor that uses yaml-language-server, `init` writes `{SCHEMA_FILE}` and
starts `suite.yaml` with the line below. After an upgrade, `eval-pipeline schema > {SCHEMA_FILE}` renews it.

```yaml
{MODELINE}
```
"""
_WORDS = {str: "text", int: "whole number", float: "number", bool: "true or false"}


def reference() -> str:
    """The page."""
    parts = [_INTRODUCTION, "## Top level\n", _table(SuiteSettings)]
    parts += _sections(SuiteSettings, "", "##")
    parts += ["## Reading a file\n", f"{_about(ReadOptions)} See [files](files.md).\n", _table(ReadOptions)]
    for title, base, kinds in (("variants", Variant, VARIANTS), ("checks", Check, CHECKS)):
        parts += [
            f"## `{title}`\n",
            f"{_about(base)} Each has a `type`, and can have these keys.\n",
            _table(base),
        ]
        shown: set[str] = set()
        for kind in kinds:
            tag = typing.get_args(kind.model_fields["type"].annotation)[0]
            parts += [f"### `type: {tag}`\n", f"{_about(kind)}\n", _table(kind, base)]
            # A section that several kinds share, such as `user`, is given under the first.
            if (sections := "\n".join(filter(None, _sections(kind, "", "####")))) not in shown:
                shown.add(sections)
                parts.append(sections)
    return "\n".join(filter(None, parts))


def _sections(model: type[BaseModel], path: str, heading: str) -> Iterator[str]:
    for name, field in model.model_fields.items():
        inner = list(models_in(field.annotation))
        if len(inner) == 1:
            key = (
                f"{path}{field.alias or name}{'.NAME' if typing.get_origin(field.annotation) is dict else ''}"
            )
            yield from (f"{heading} `{key}`\n", f"{_about(inner[0])}\n", _table(inner[0]))
            yield from _sections(inner[0], f"{key}.", f"{heading}#")


def _about(model: type[BaseModel]) -> str:
    return " ".join((model.__doc__ or "").split())


def _about_inner(field: FieldInfo) -> str:
    return "".join(map(_about, models_in(field.annotation)))


def _table(model: type[BaseModel], base: type[BaseModel] | None = None) -> str:
    """The model's keys, but for those that it has unchanged from `base` or from ReadOptions."""
    reads = issubclass(model, ReadOptions) and model is not ReadOptions
    parents = [parent for parent in (base, ReadOptions if reads else None) if parent]
    about = {kind: descriptions(kind) for kind in (model, *parents)}
    shared = {
        (name, about[parent].get(name), repr(field.default))
        for parent in parents
        for name, field in parent.model_fields.items()
    }
    rows = [
        _row(
            [
                f"`{field.alias or name}`",
                _kind(field.annotation),
                _default(field),
                about[model].get(name) or _about_inner(field),
            ]
        )
        for name, field in model.model_fields.items()
        if not (name == "type" and issubclass(model, Check | Variant))
        and (name, about[model].get(name), repr(field.default)) not in shared
    ]
    table = "\n".join(["| Key | Value | Default | Meaning |", "|---|---|---|---|", *rows, ""]) if rows else ""
    return table + ("\nIt also takes the keys for [reading a file](#reading-a-file).\n" if reads else "")


def _row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value is None or isinstance(value, BaseModel) or value in ("", [], {}, ()):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _kind(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _kind(arguments[0])
    if origin is Literal:
        return ", ".join(f"`{argument}`" for argument in arguments)
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(_kind(part) for part in arguments if part is not NoneType))
    if origin in (list, tuple):
        return "list"
    if origin is dict or next(models_in(annotation), None):
        return "mapping"
    return _WORDS.get(annotation, "any")


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
