"""docs/suite-yaml.md, from the settings' docstrings: `python -m eval_pipeline.suite.reference`."""

import inspect
import json
import re
import typing
from collections import defaultdict
from collections.abc import Iterator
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

Every key that a suite can set. A key takes text unless its entry says otherwise. An unknown key is an error.

For an editor that uses yaml-language-server, `init` writes `{SCHEMA_FILE}` and starts `suite.yaml` with
`{MODELINE}`. After an upgrade, `eval-pipeline schema > {SCHEMA_FILE}` renews it."""
_WORDS = {str: "text", int: "whole number", float: "number", bool: "true or false"}
_Listed = dict[str, str]


def reference() -> str:
    """The page."""
    listed: _Listed = {}
    parts = [_INTRODUCTION, *_section("##", "Top level", SuiteSettings, listed, about="")]
    parts += _inner_sections(SuiteSettings, "", "##", listed)
    reading = f"{_about(ReadOptions)} See [labelled files](files.md)."
    parts += _section("##", "Reading a file", ReadOptions, listed, about=reading)
    for title, base, kinds in (("variants", Variant, VARIANTS), ("checks", Check, CHECKS)):
        about = f"{_about(base)} Each has a `type`, and can have these keys."
        parts += _section("##", f"`{title}`", base, listed, about=about)
        for kind in kinds:
            tag = typing.get_args(kind.model_fields["type"].annotation)[0]
            parts += _section("###", f"`type: {tag}`", kind, listed, base=base)
            parts += _inner_sections(kind, "", "####", listed)
    return "\n\n".join(filter(None, parts)) + "\n"


def _inner_sections(model: type[BaseModel], path: str, heading: str, listed: _Listed) -> Iterator[str]:
    for name, field in model.model_fields.items():
        inner = list(models_in(field.annotation))
        # A section that several kinds share, such as `user`, is listed under the first.
        if len(inner) == 1 and (section := f"{inner[0]} as {name}") not in listed:
            listed[section] = name
            key = (
                f"{path}{field.alias or name}{'.NAME' if typing.get_origin(field.annotation) is dict else ''}"
            )
            yield from _section(heading, f"`{key}`", inner[0], listed)
            yield from _inner_sections(inner[0], f"{key}.", f"{heading}#", listed)


def _section(
    heading: str,
    title: str,
    model: type[BaseModel],
    listed: _Listed,
    about: str | None = None,
    base: type[BaseModel] | None = None,
) -> Iterator[str]:
    """Describes the model's keys. One that an earlier section has in the same words is only named.

    `listed` has the title under which each key was described. The keys of `base` are left out.
    """
    yield f"{heading} {title}"
    yield _about(model) if about is None else about
    reads = issubclass(model, ReadOptions) and model is not ReadOptions
    own, elsewhere = [], defaultdict(list)
    for name, field in model.model_fields.items():
        owner = next(parent for parent in model.__mro__ if name in inspect.get_annotations(parent))
        is_tag = name == "type" and issubclass(model, Check | Variant)
        if is_tag or owner is base or (reads and owner is ReadOptions):
            continue
        meaning = descriptions(model).get(name) or ("See below." if any(models_in(field.annotation)) else "")
        item = _item(name, field, meaning)
        if (first := listed.setdefault(item if meaning else f"{owner}{item}", title)) == title:
            own.append(item)
        else:
            elsewhere[first].append(f"`{field.alias or name}`")
    yield "\n".join(own)
    if elsewhere:
        shared = (f"{', '.join(names)} from {_link(first)}" for first, names in elsewhere.items())
        yield f"It {'also ' * bool(own)}takes {', and '.join(shared)}."
    if reads:
        yield "It also takes the keys for [reading a file](#reading-a-file)."


def _link(title: str) -> str:
    anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
    return f"[{title.replace('type: ', '')}](#{anchor})"


def _about(model: type[BaseModel]) -> str:
    return " ".join((model.__doc__ or "").split())


def _item(name: str, field: FieldInfo, meaning: str) -> str:
    default = _default(field)
    # A default such as `false` or `300` shows the kind of value by itself.
    is_plain = default.startswith("default") and field.annotation in (bool, int, str)
    kind = "" if is_plain or _kind(field.annotation) == "text" else _kind(field.annotation)
    value = "; ".join(filter(None, [kind, default]))
    head = f"- `{field.alias or name}` ({value})".removesuffix(" ()")
    return " ".join(f"{head}{':' * bool(meaning)} {meaning}".split())


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if value is None or isinstance(value, BaseModel) or value in ("", [], {}, ()):
        return ""
    return f"default `{value if isinstance(value, str) else json.dumps(value)}`"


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
