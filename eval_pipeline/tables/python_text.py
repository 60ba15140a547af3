"""Lists and objects as Python and numpy print them, which is how pandas writes them into a cell."""

import ast
import re
import warnings
from typing import Any

from eval_pipeline.runtime.call_log import plain
from eval_pipeline.tables import limits

_TOKEN = re.compile(
    r"""\s*+(?:(?P<value>u?'(?:[^'\\\n]|\\.)*+'|u?"(?:[^"\\\n]|\\.)*+"|(?:True|False|None|true|false|null)\b"""
    r"|(?:np\.)?(?:nan|True_|False_)\b|-?(?:0|[1-9][0-9]*+)(?:\.[0-9]*+)?+(?:e[-+]?[0-9]+)?+(?![\w.-]))"
    r"|(?P<open>[\[{(]|(?:(?:np\.)?array|np\.(?:str_|u?int\d+|float\d+)|(?:frozen)?set)\()"
    r"|(?P<close>[\]})])|(?P<dtype>,\s*dtype=[\w'<>|]+)|[,:])"
)
_NAMES = {"true": True, "True_": True, "false": False, "False_": False, "null": None, "nan": None}
_NOT_PRINTED = "this is not a list or an object as Python prints one"


def parse_printed(text: str) -> list[Any] | dict[str, Any]:
    """The list or object as a JSON value. Tuples, sets and arrays are lists. Raises ValueError."""
    try:
        with warnings.catch_warnings(action="ignore"):
            value = plain(_value(ast.parse(_with_commas(text.strip()), mode="eval").body))
    except (SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError(_NOT_PRINTED) from None
    if not isinstance(value, list | dict):
        raise ValueError(_NOT_PRINTED)
    return value


def _with_commas(text: str) -> str:
    """numpy puts only spaces between items, and Python would read `['a' 'b']` as `['ab']`."""
    source: list[str] = []
    opened: list[str] = []
    at, after_item = 0, False
    while at < len(text):
        token = _TOKEN.match(text, at)
        if token is None or len(opened) > limits.DEPTH or not (opened or (at == 0 and token["open"])):
            raise ValueError(_NOT_PRINTED)
        if after_item and (token["value"] or token["open"]):
            if opened[-1] != "[" or not token[0][0].isspace():
                raise ValueError(_NOT_PRINTED)
            source.append(",")
        if token["open"]:
            opened.append(token["open"])
        elif token["close"]:
            opened.pop()
        if not token["dtype"]:
            source.append(token[0].strip())
        at, after_item = token.end(), bool(token["value"] or token["close"])
    return "".join(source)


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items):
            return [_value(item) for item in items]
        case ast.Set(items):
            return sorted(map(_value, items), key=repr)
        case ast.Dict(keys, values):
            value = {str(_value(key)): _value(item) for key, item in zip(keys, values, strict=True)}
            if len(value) < len(keys):
                raise ValueError(_NOT_PRINTED)
            return value
        case ast.Call(args=[]):
            return []
        case ast.Call(args=[inner]):
            return _value(inner)
        case ast.Name(name) | ast.Attribute(attr=name) if name in _NAMES:
            return _NAMES[name]
        case ast.Constant() | ast.UnaryOp():
            return ast.literal_eval(node)
    raise ValueError(_NOT_PRINTED)
