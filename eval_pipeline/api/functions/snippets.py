"""Small pieces of Python source."""

import ast
from typing import Any

from eval_pipeline.api.functions import source


def parsed_expression(expression: str) -> ast.expr:
    return ast.parse(expression, mode="eval").body


def enclosed(maker: str, node: source.Def | ast.ClassDef, cells: dict[str, Any]) -> str:
    outer: Any = ast.parse(f"def {maker}({', '.join(cells)}): return {node.name}").body[0]
    outer.body.insert(0, node)
    return ast.unparse(outer)


def alias(name: str, bound: str) -> str:
    return "" if name == bound else f" as {bound}"


def is_literal(expression: str) -> bool:
    return not any(isinstance(n, ast.Name) for n in ast.walk(parsed_expression(expression)))
