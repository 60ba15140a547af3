"""A variant's `output_schema`, which is given inline or by a file's name."""

from pathlib import Path
from typing import Any

from eval_pipeline.runtime.responses import Json, json_in
from eval_pipeline.variants.prompt_files import file_problem, read_file


def read_schema(folder: Path, given: Json | str | None) -> Any:
    return json_in(read_file(folder, given)) if isinstance(given, str) else given


def schema_problem(folder: Path, given: Json | str | None) -> str | None:
    if given is None:
        return None
    if isinstance(given, str) and (problem := file_problem(folder, given)):
        return problem
    from jsonschema import Draft202012Validator, SchemaError

    schema = read_schema(folder, given)
    if not isinstance(schema, dict) or not {"type", "anyOf", "oneOf", "allOf", "enum", "$ref"} & set(schema):
        return "this is no JSON Schema. Write it like {type: object, properties: {verdict: {type: string}}}."
    try:
        Draft202012Validator.check_schema(schema)
    except SchemaError as error:
        return f"{'.'.join(map(str, error.path))} is not valid JSON Schema: {error.message}."
    return None
