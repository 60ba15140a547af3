"""Jinja templates over a case's inputs: sandboxed, and strict about names."""

from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from jinja2 import StrictUndefined, TemplateError, TemplateSyntaxError, Undefined, meta, nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.visitor import NodeTransformer

from eval_pipeline.records.problems import CallError, suggest
from eval_pipeline.records.values import as_text

if TYPE_CHECKING:
    from jinja2 import Environment, Template


def render(source: str, values: Mapping[str, Any], *, in_url: bool = False) -> str:
    """A value is never read as a template. It shows as text, a list or an object as JSON, a file by name."""
    if "{" not in source:
        return source
    try:
        return _compiled(source, in_url).render({"inputs": values, **values})
    except Exception as error:
        raise CallError(f"the template cannot be filled in: {error}") from None


def names_in(source: str) -> set[str]:
    """The variables that the template uses; none if it cannot be read."""
    try:
        return meta.find_undeclared_variables(_environment(False).parse(source))
    except TemplateError:
        return set()


def columns_in(source: str) -> set[str]:
    """The columns that the template names, as `{{ goal }}` or as `{{ inputs["the goal"] }}`."""
    if "inputs" not in (names := names_in(source)):
        return names
    tree, inputs = _environment(False).parse(source), nodes.Name("inputs", "load")
    methods = [call.node for call in tree.find_all(nodes.Call)]
    dotted = {n.attr for n in tree.find_all(nodes.Getattr) if n.node == inputs and n not in methods}
    keys = (n.arg for n in tree.find_all(nodes.Getitem) if n.node == inputs)
    return (names - {"inputs"}) | dotted | {str(key.value) for key in keys if isinstance(key, nodes.Const)}


def template_problems(source: str, names: Iterable[str]) -> list[str]:
    try:
        _compiled(source, False)
    except TemplateSyntaxError as error:
        return [
            f"line {error.lineno} of the template: {str(error.message).rstrip('.')}. Write an input as "
            '{{ name }} or {{ inputs["a name"] }}, and put literal braces between {% raw %} and {% endraw %}.'
        ]
    known, used = list(names), names_in(source)
    problems = [
        f'"{name}" is not an input, and a variant sees only cases.input. {suggest(name, known)}'
        for name in sorted(used - {*known, "inputs"})
    ]
    if not used:
        problems += [
            f"{{{n}}} would be sent as it stands. Write {{{{ {n} }}}}." for n in known if f"{{{n}}}" in source
        ]
    return problems


def _shown(value: Any) -> Any:
    if isinstance(value, Undefined):
        return str(value)
    if callable(value):
        name = getattr(value, "__name__", "it")
        raise ValueError(f"{name} is a method, and no key of the input. To call it, write {name}().")
    return value.name if isinstance(value, Path) else as_text(value)


@cache
def _environment(in_url: bool) -> "Environment":
    class KeysOnly(ImmutableSandboxedEnvironment):
        def getitem(self, obj: Any, argument: Any) -> Any:
            if isinstance(obj, dict) and isinstance(argument, str) and argument not in obj:
                return self.undefined(obj=obj, name=argument)
            return super().getitem(obj, argument)

    shown = (lambda value: quote(_shown(value), safe="")) if in_url else _shown
    environment = KeysOnly(undefined=StrictUndefined, finalize=shown, keep_trailing_newline=True)
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    return environment


@lru_cache(maxsize=256)
def _compiled(source: str, in_url: bool) -> "Template":
    """`order.items` is compiled as `order["items"]`, and only `order.items()` as the method."""
    environment = _environment(in_url)
    tree = environment.parse(source)
    methods = {id(call.node) for call in tree.find_all(nodes.Call)}

    class DotsAsKeys(NodeTransformer):
        def visit(self, node: nodes.Node, *args: Any, **kwargs: Any) -> nodes.Node:
            self.generic_visit(node)
            if not isinstance(node, nodes.Getattr) or id(node) in methods:
                return node
            return nodes.Getitem(node.node, nodes.Const(node.attr), node.ctx, lineno=node.lineno)

    DotsAsKeys().visit(tree)
    return environment.from_string(tree.set_environment(environment))  # type: ignore[arg-type]
