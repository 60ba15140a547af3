"""Walks the JSON Schema of a model's answer."""

from collections.abc import Iterator
from typing import Any

from eval_pipeline.records.values import Json

COMBINATIONS = ("anyOf", "oneOf", "allOf")


def parts_of(schema: Any, path: str = "") -> Iterator[tuple[str, Json]]:
    """Every schema inside this one, itself included, each with the path of the field that it describes."""
    if not isinstance(schema, dict):
        return
    yield path, schema
    for key in ("properties", "$defs", "definitions"):
        for name, part in schema.get(key, {}).items():
            yield from parts_of(part, f"{path}.{name}".lstrip("."))
    for key in ("items", "additionalProperties"):
        yield from parts_of(schema.get(key), path)
    for part in (part for key in (*COMBINATIONS, "prefixItems") for part in schema.get(key, ())):
        yield from parts_of(part, path)


def is_object(schema: Json) -> bool:
    kind = schema.get("type")
    return "object" in (kind if isinstance(kind, list) else [kind])


def is_union(schema: Any) -> bool:
    """Whether it allows a choice of types. A list of values is no such choice."""
    if not isinstance(schema, dict) or {"enum", "const"} & set(schema):
        return False
    return isinstance(schema.get("type"), list) or bool({"anyOf", "oneOf"} & set(schema))


def takes_anything(schema: Json) -> bool:
    return not {"type", "enum", "const", "$ref", *COMBINATIONS} & set(schema)


def dangling_references(schema: Json) -> Iterator[str]:
    for reference in _references(schema):
        if _named(schema, reference) is None:
            yield f"the $ref {reference} names nothing in the schema. Define it under $defs."


def is_recursive(schema: Json) -> bool:
    def returns(part: Any, path: tuple[str, ...]) -> bool:
        return any(ref in path or returns(_named(schema, ref), (*path, ref)) for ref in _references(part))

    return returns(schema, ("#",))


def _references(schema: Any) -> list[str]:
    return list(dict.fromkeys(part["$ref"] for _, part in parts_of(schema) if "$ref" in part))


def _named(schema: Json, reference: str) -> Any:
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        return Registry().resolver_with_root(DRAFT202012.create_resource(schema)).lookup(reference).contents
    except Unresolvable:
        return None
